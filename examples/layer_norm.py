"""Whole arrays: the variance depends on the mean, and the weights broadcast over the rows."""

import numpy as np

import tilery as ty


@ty.kernel
def layer_norm(x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    d = x - x.mean(axis=-1, keepdims=True)
    return d / np.sqrt((d * d).mean(axis=-1, keepdims=True) + 1e-5) * weight + bias
