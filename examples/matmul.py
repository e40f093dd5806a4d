"""Tiles: the compiler picks their sizes for the target and masks the edges."""

import numpy as np

import tilery as ty


@ty.kernel
def matmul(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    assert a.shape[1] == b.shape[0], "the inner dimensions differ"
    out = np.empty((a.shape[0], b.shape[1]), a.dtype)
    for i, j in ty.tile(a.shape[0], b.shape[1]):
        acc = np.zeros((i.size, j.size), np.float64 if a.dtype == np.float64 else np.float32)
        for k in ty.tile(a.shape[1]):
            acc += a[i, k] @ b[k, j]
        out[i, j] = acc
    return out
