"""Devices, and moving arrays between them."""

import functools
import re
from typing import Any

import numpy as np

from tilery import _core

CPU, OPENCL = -1, -2  # Other numbers are those of CUDA devices.
_DLPACK_CUDA, _DEFAULT_STREAM = 2, 1


class Device(str):
    """Where an array lives. It equals its name: "cpu", "cuda:N" or "opencl"."""

    __slots__ = ()


@functools.cache
def device_numbered(number: int) -> Device:
    return Device({CPU: "cpu", OPENCL: "opencl"}.get(number, f"cuda:{number}"))


@functools.cache
def number_of(device: object) -> int:
    """Raises if this machine has no such device. None is the CPU."""
    if device is None or device == "cpu":
        return CPU
    named = re.fullmatch(r"cpu|opencl|cuda(?::([0-9]{1,4}))?", str(device))
    if not named:
        raise ValueError(f"there is no device {device!r}. Choose 'cpu', 'cuda', 'cuda:N' or 'opencl'.")
    number = {"cpu": CPU, "opencl": OPENCL}.get(named[0], int(named[1] or 0))
    _core.check_device(number)
    return number


def borrow(producer: Any) -> _core.DeviceArray:
    """An array over another library's memory, through DLPack."""
    options = {"stream": _DEFAULT_STREAM} if producer.__dlpack_device__()[0] == _DLPACK_CUDA else {}
    try:
        capsule = producer.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # The protocol's way to reach a producer from before version 1.
        capsule = producer.__dlpack__(**options)
    array = _core.from_capsule(capsule)
    number_of(array.device)
    return array


def moved(array: _core.DeviceArray, device: object) -> _core.DeviceArray:
    """The array itself if it is there already, and else a dense copy."""
    if (device == "cuda" and array.device.startswith("cuda")) or number_of(array.device) == number_of(device):
        return array
    if not _core.is_dense(array):
        array = _core.astype(array, array.dtype)
    return _core.transferred(array, number_of(device))


def to_device(array: Any, device: str) -> Any:
    """Gives an array on "cpu" as a NumPy array, or on "cuda", "cuda:N" or "opencl" as a `DeviceArray`.

    An array that is there already keeps its memory; any other is copied.
    """
    on_cpu = number_of(device) == CPU
    if isinstance(array, _core.DeviceArray):
        return _core.to_numpy(moved(array, device)) if on_cpu else moved(array, device)
    if isinstance(array, list | tuple | int | float | complex | np.generic):
        array = np.asarray(array)
    elif not isinstance(array, np.ndarray):
        raise TypeError(f"to_device takes a NumPy array, not a {type(array).__name__}. A tensor moves with its .to().")
    if on_cpu:
        return array
    _core.describe(array)  # Refuses what np.asarray would strip of its meaning.
    order: Any = "F" if array.flags.f_contiguous else "C"
    return moved(_core.from_numpy(np.asarray(array, order=order)), device)
