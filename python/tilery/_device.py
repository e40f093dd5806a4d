"""Moving arrays between the CPU and GPUs, for users who have no other GPU library."""

import re
from typing import Any

import numpy as np

from tilery import _core


def to_device(array: Any, device: str) -> Any:
    """Gives an array on "cpu" as a NumPy array, or on "cuda" or "cuda:N" as a `DeviceArray`.

    An array that is there already is returned as it is; any other is copied.
    """
    named = re.fullmatch(r"cpu|cuda(?::([0-9]{1,4}))?", str(device))
    if not named:
        raise ValueError(f"there is no device {device!r}. Choose 'cpu', 'cuda' or 'cuda:N'.")
    gpu = None if named[0] == "cpu" else int(named[1] or 0)

    if isinstance(array, _core.DeviceArray):
        if named[0] == "cuda" or array.device == f"cuda:{gpu}":
            return array
        array = np.require(_core.to_host(array), requirements="W")
    elif isinstance(array, list | tuple | int | float | complex | np.generic):
        array = np.asarray(array)
    elif not isinstance(array, np.ndarray):
        raise TypeError(f"to_device takes a NumPy array, not a {type(array).__name__}. A tensor moves with its .to().")
    if gpu is None:
        return array

    _core.describe(array)  # Refuses what np.asarray would strip of its meaning.
    order: Any = "F" if array.flags.f_contiguous else "C"
    return _core.to_gpu(np.asarray(array, array.dtype.newbyteorder("="), order), gpu)
