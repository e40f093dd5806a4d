"""Slices: sixteen five-point steps, each of which keeps the interior only."""

import numpy as np

import tilery as ty


@ty.kernel
def heat_2d(u: np.ndarray) -> np.ndarray:
    for _ in range(16):
        u = 0.2 * (u[1:-1, 1:-1] + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u
