"""A reduction of a product: the assignment step of k-means."""

import numpy as np

import tilery as ty


@ty.kernel
def nearest_centre(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """A point's own squared length is the same for every centre, so it is left out of the distance."""
    return np.argmin((centres * centres).sum(axis=1) - 2 * points @ centres.T, axis=1)
