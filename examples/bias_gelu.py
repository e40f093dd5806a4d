"""Whole arrays: a plain helper function is compiled with the kernel, and all of it is one pass."""

import numpy as np

import tilery as ty


def gelu(h: np.ndarray) -> np.ndarray:
    return 0.5 * h * (1 + np.tanh(0.7978845608028654 * (h + 0.044715 * h * h * h)))


@ty.kernel
def bias_gelu(x: np.ndarray, bias: np.ndarray) -> np.ndarray:
    return gelu(x + bias)
