"""Arrays that lie across each other are walked in tiles."""

import numpy as np

import tilery as ty


@ty.kernel
def add_transposed(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a + b.T
