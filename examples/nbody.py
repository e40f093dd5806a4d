"""All pairs: the n x n x 3 differences are never stored, and vector lanes run across the bodies."""

import numpy as np

import tilery as ty


@ty.kernel
def nbody(position: np.ndarray) -> np.ndarray:
    """The acceleration of each body under the softened gravity of all the others."""
    d = position[None, :, :] - position[:, None, :]
    r2 = (d * d).sum(axis=-1, keepdims=True) + 0.01
    inverse = ty.rsqrt(r2)  # Division and sqrt are rounded correctly, which takes several times as long.
    return (d * (inverse * inverse * inverse)).sum(axis=1)
