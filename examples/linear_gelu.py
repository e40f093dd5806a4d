"""A product with an epilogue: the bias and the activation are applied while a tile of sums is in registers."""

import numpy as np

import tilery as ty


def gelu(h: np.ndarray) -> np.ndarray:
    return 0.5 * h * (1 + np.tanh(0.7978845608028654 * (h + 0.044715 * h * h * h)))


@ty.kernel
def linear_gelu(x: np.ndarray, w: np.ndarray, bias: np.ndarray) -> np.ndarray:
    return gelu(x @ w + bias)
