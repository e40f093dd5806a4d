"""A machine's peak rates, measured once per process with small kernels of Tilery's own."""

import functools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import tilery
from tilery import _core, _device

_CHAINS = 12  # Enough to hide the latency of two multiply-add units, and few enough for 16 registers.
_ITEMS_PER_CORE = 4096
_ROW = 1024
_TIMED_SECONDS = 0.004
_TIMINGS = 5
_SMALLEST_WORKING_SET = 1 << 14
_LARGEST_WORKING_SET = 1 << 30


class Machine(NamedTuple):
    target: str
    device: str  # Where its arrays live.
    cores: int


def _multiply_add(x: Any, a: Any, b: Any, repeats: int) -> None:
    for i in tilery.grid(len(x)):
        chains = tuple(x[i] + k for k in range(_CHAINS))
        for _ in range(repeats):
            chains = tuple(value * a + b for value in chains)
        x[i] = sum(chains)


def _scale(x: Any, a: Any, repeats: int) -> None:
    for _ in range(repeats):
        x *= a


def _add_rows(x: Any, sums: Any, repeats: int) -> None:
    for _ in range(repeats):
        sums += x.sum(axis=1)


def _repeats_per_second(machine: Machine, function: Callable[..., None], *args: Any) -> float:
    """The best of a few timings, each long enough to hide the call."""
    kernel = tilery.Kernel(function, target=machine.target, config={}, interpret=False)
    moved = [_device.to_device(arg, machine.device) if isinstance(arg, np.ndarray) else arg for arg in args]

    def timed(repeats: int) -> float:
        start = time.perf_counter()
        kernel(*moved, repeats)
        if machine.device != "cpu":
            _core.synchronize()
        return time.perf_counter() - start

    repeats = 1
    while min(timed(repeats), timed(repeats)) < _TIMED_SECONDS:
        repeats *= 4
    return repeats / min(timed(repeats) for _ in range(_TIMINGS))


@functools.cache
def peak_flops(machine: Machine, dtype: str) -> float:
    x = np.zeros(_ITEMS_PER_CORE * machine.cores, dtype)
    number = x.dtype.type
    return 2 * _CHAINS * len(x) * _repeats_per_second(machine, _multiply_add, x, number(0.5), number(1))


def working_set_for(footprint: float) -> int:
    """The power of two at or below a footprint, so that a cache which might hold that is counted on."""
    return 1 << (int(min(max(footprint, _SMALLEST_WORKING_SET), _LARGEST_WORKING_SET)).bit_length() - 1)


@functools.cache
def bandwidth(machine: Machine, working_set: int) -> float:
    """Bytes read and written per second: the better of updating an array in place and only reading it."""
    x = np.ones((working_set // (4 * _ROW), _ROW), np.float32)
    updates = _repeats_per_second(machine, _scale, x, np.float32(1))
    reads = _repeats_per_second(machine, _add_rows, x, np.zeros(len(x), np.float32))
    return working_set * max(2 * updates, reads)
