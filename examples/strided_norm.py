"""Views: nothing is copied, and the loops follow the order of memory rather than that of the axes."""

import numpy as np

import tilery as ty


@ty.kernel
def strided_norm(x: np.ndarray) -> np.ndarray:
    view = x.swapaxes(0, 2)[:, ::2, :]
    return np.sqrt((view * view).sum(axis=(0, 2)))
