"""Tilery compiles NumPy functions into vectorised, threaded CPU code and GPU kernels."""

from tilery import array, random
from tilery._beyond_numpy import bfloat16, erf, rsqrt
from tilery._combining import reduce, scan
from tilery._config import Choice, Config
from tilery._core import Compilation, CompileError, DeviceArray, RaceError, synchronize
from tilery._device import to_device
from tilery._inspect import Accesses, Report
from tilery._kernel import Kernel, kernel
from tilery._schedule import Schedule
from tilery._tuning import Tuning
from tilery._vocabulary import (
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_exchange,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_xor,
    grid,
    static,
    tile,
)

__version__ = "0.1.0"

__all__ = [
    "Accesses",
    "Choice",
    "Compilation",
    "CompileError",
    "Config",
    "DeviceArray",
    "Kernel",
    "RaceError",
    "Report",
    "Schedule",
    "Tuning",
    "array",
    "atomic_add",
    "atomic_and",
    "atomic_cas",
    "atomic_exchange",
    "atomic_max",
    "atomic_min",
    "atomic_or",
    "atomic_xor",
    "bfloat16",
    "erf",
    "grid",
    "kernel",
    "random",
    "reduce",
    "rsqrt",
    "scan",
    "static",
    "synchronize",
    "tile",
    "to_device",
]
