"""Tilery compiles NumPy functions into vectorised, threaded CPU code and GPU kernels."""

from tilery._core import Compilation, CompileError, DeviceArray, RaceError, synchronize
from tilery._device import to_device
from tilery._kernel import Kernel, kernel

__version__ = "0.1.0"

__all__ = [
    "Compilation",
    "CompileError",
    "DeviceArray",
    "Kernel",
    "RaceError",
    "kernel",
    "synchronize",
    "to_device",
]
