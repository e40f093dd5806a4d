"""A reduction down columns: the array is still read along its rows."""

import numpy as np

import tilery as ty


@ty.kernel
def column_variance(x: np.ndarray) -> np.ndarray:
    return x.var(axis=0)
