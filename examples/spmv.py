"""A sparse matrix times a vector. Each row's length is data, and each of its columns is checked as it is looked up."""

import numpy as np

import tilery as ty


@ty.kernel
def spmv(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The matrix is in CSR form, with SciPy's names for its three arrays."""
    y = np.empty(len(indptr) - 1, x.dtype)
    for row in ty.grid(len(y)):
        entries = slice(indptr[row], indptr[row + 1])
        y[row] = data[entries] @ x[indices[entries]]
    return y
