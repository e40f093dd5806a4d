"""The dtype and the functions that NumPy lacks."""

import math
from typing import Any

import ml_dtypes
import numpy as np

bfloat16 = ml_dtypes.bfloat16


def rsqrt(x: Any) -> Any:
    """1 / sqrt(x)."""
    return 1 / np.sqrt(x)


def erf(x: Any) -> Any:
    """The error function, elementwise."""
    return np.vectorize(math.erf, otypes=[np.float64])(x).astype(np.fabs(x).dtype)[()]
