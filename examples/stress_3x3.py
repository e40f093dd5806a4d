"""A matrix per element: each 3 x 3 becomes nine scalars, and vector lanes run across the elements."""

import numpy as np

import tilery as ty


@ty.kernel
def stress_3x3(f: np.ndarray) -> np.ndarray:
    """The neo-Hookean first Piola stress of each deformation gradient."""
    stress = np.empty_like(f)
    for p in ty.grid(len(f)):
        inverse_t = np.linalg.inv(f[p]).T
        stress[p] = 0.4 * (f[p] - inverse_t) + 0.6 * np.log(np.linalg.det(f[p])) * inverse_t
    return stress
