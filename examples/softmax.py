"""Whole arrays: the two reductions and the arithmetic around them fuse into one pass over each row."""

import numpy as np

import tilery as ty


@ty.kernel
def softmax(x: np.ndarray) -> np.ndarray:
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)
