"""Random numbers that are a function of a seed and a counter: the same on every target, and for any number of threads.

A counter is an integer, an array of them, or a tuple of either. The result has the shape of the counters broadcast
together, followed by `size`, whose indices count as further counters: `uniform(seed, step, size=n)[i]` is
`uniform(seed, (step, i))`. In a kernel these functions are compiled; the definitions here are what they mean.
"""

from typing import Any

import numpy as np
import numpy.typing as npt

__all__ = ["integers", "normal", "uniform"]

_Words = tuple[npt.NDArray[np.uint32], npt.NDArray[np.uint32]]  # The low half of 64 bits, and the high half.
_UNIFORM, _NORMAL, _INTEGERS = range(3)  # The first counter, so that draws of different kinds are independent.
_LOW_HALF = np.uint64(2**32 - 1)


def _threefry(key: _Words, counter: _Words) -> _Words:
    """Threefry-2x32 with 20 rounds."""
    keys: tuple[Any, ...] = *key, key[0] ^ key[1] ^ 0x1BD11BDA
    x, y = counter[0] + keys[0], counter[1] + keys[1]
    for injection in range(1, 6):
        for by in (13, 15, 26, 6) if injection % 2 else (17, 29, 16, 24):
            x = x + y
            y = (y << by | y >> 32 - by) ^ x
        x, y = x + keys[injection % 3], y + keys[(injection + 1) % 3] + injection
    return x, y


def _words(integer: Any) -> _Words:
    array = np.asarray(integer)
    if array.dtype.kind not in "iu":
        raise TypeError(f"a seed or counter must be an integer of up to 64 bits, not {integer!r}")
    bits = array.astype(np.uint64)
    return bits.astype(np.uint32), (bits >> 32).astype(np.uint32)


def _bits(distribution: int, seed: Any, counter: Any, size: Any) -> _Words:
    extents = () if size is None else tuple(size) if isinstance(size, tuple | list) else (size,)
    if any(extent < 0 for extent in extents):
        raise ValueError("negative dimensions are not allowed")
    with np.errstate(over="ignore"):
        bits = _threefry(_words(seed), _words(distribution))
        for part in counter if isinstance(counter, tuple) else (counter,):
            bits = _threefry(bits, _words(part))
        for extent in extents:
            bits = _threefry((bits[0][..., None], bits[1][..., None]), _words(np.arange(extent)))
    return bits


def _spread(bits: _Words, dtype: Any, *parameters: Any) -> list[Any]:
    return [np.broadcast_to(np.asarray(parameter).astype(dtype), bits[0].shape) for parameter in parameters]


def _real(dtype: Any) -> Any:
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise TypeError("random floats are float32 or float64; convert them with astype")
    return np.dtype(dtype).type


def uniform(
    seed: Any, counter: Any = (), low: Any = 0.0, high: Any = 1.0, size: Any = None, dtype: Any = np.float64
) -> Any:
    """Floats in [low, high). As in NumPy, rounding can give `high` itself, though not on [0, 1)."""
    real = _real(dtype)
    bits = _bits(_UNIFORM, seed, counter, size)
    low, high = _spread(bits, real, low, high)
    if real is np.float32:
        fraction = (bits[1] >> 8).astype(real) * 2**-24
    else:
        fraction = (bits[1] >> 5) * 2**-27 + (bits[0] >> 6) * 2**-53
    return low + fraction * (high - low)


def normal(
    seed: Any, counter: Any = (), loc: Any = 0.0, scale: Any = 1.0, size: Any = None, dtype: Any = np.float64
) -> Any:
    """Normal floats with mean `loc` and standard deviation `scale`. The tails end at 6.7 deviations."""
    real = _real(dtype)
    bits = _bits(_NORMAL, seed, counter, size)
    loc, scale = _spread(bits, real, loc, scale)
    if np.any(scale < 0):
        raise ValueError("scale < 0")
    radius = np.sqrt(-2 * np.log((bits[1].astype(real) + 0.5) * 2**-32))
    angle = (bits[0].astype(np.int32).astype(real) + 0.5) * (np.pi * 2**-32)
    return loc + scale * (radius * np.sin(angle))


def integers(
    seed: Any, counter: Any = (), low: Any = 0, high: Any = None, size: Any = None, dtype: Any = np.int64
) -> Any:
    """Integers in [low, high), or in [0, low) without `high`. Each one's chance is within 2**-64 of equal."""
    low, high = (0, low) if high is None else (low, high)
    if any(kind.kind not in "iu" for kind in (np.dtype(dtype), np.asarray(low).dtype, np.asarray(high).dtype)):
        raise TypeError("ty.random.integers needs integers for low, high and dtype")
    bits = _bits(_INTEGERS, seed, counter, size)
    first, end = _spread(bits, np.int64, low, high)
    if np.any(np.less(low, np.iinfo(dtype).min) | np.greater(low, 2**63 - 1) | (end - 1 > np.iinfo(dtype).max)):
        raise ValueError(f"low or high is out of bounds for {np.dtype(dtype)}")
    if np.any(first >= end):
        raise ValueError("low must be less than high, and high at most 2**63 - 1")
    with np.errstate(over="ignore"):
        # The top half of the product of 64 random bits and the span.
        span = (end - first).astype(np.uint64)
        middle = bits[1] * (span & _LOW_HALF) + (bits[0] * (span & _LOW_HALF) >> 32)
        carry = ((middle & _LOW_HALF) + bits[0] * (span >> 32)) >> 32
        return (first.astype(np.uint64) + bits[1] * (span >> 32) + (middle >> 32) + carry).astype(dtype)
