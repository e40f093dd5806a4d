"""Tilery's loops and atomics. In a kernel they are compiled; these definitions are what they mean."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tilery._interpreter import loops

Extent = int | tuple[int, int]


def bounds_of(extents: tuple[Any, ...]) -> tuple[tuple[Any, Any], ...]:
    if not extents or any(isinstance(extent, tuple | list) and len(extent) != 2 for extent in extents):
        raise ValueError("give one or more extents, each a number or (start, stop); for a shape, write *x.shape")
    return tuple((extent[0], extent[1]) if isinstance(extent, tuple | list) else (0, extent) for extent in extents)


def sizes_of(size: Any, count: int) -> tuple[int, ...]:
    """A tile size for each extent, with 0 where the compiler chooses."""
    sizes = tuple(size) if isinstance(size, tuple | list) else (size,) * count
    if len(sizes) != count or not all(n is None or (isinstance(n, int | np.integer) and 0 < n < 2**31) for n in sizes):
        raise ValueError(f"size must be a positive integer below 2**31, or one for each extent, not {size!r}")
    return tuple(int(n or 0) for n in sizes)


def tile(
    *extents: Extent, size: int | tuple[int | None, ...] | None = None, independent: bool = False
) -> Iterator[Any]:
    """Loops over tiles, which index like slices and have `.begin`, `.end`, `.size` and `.index`.

    An extent is `n` or `(start, stop)`. `size` pins the tile size. An outermost loop runs in parallel, and
    `independent=True` promises that its iterations do not conflict.
    """
    return loops.tiles(bounds_of(extents), sizes_of(size, len(extents)), independent)


def grid(*extents: Extent, independent: bool = False) -> Iterator[Any]:
    """Loops over elements, in parallel. `independent=True` promises that the iterations do not conflict."""
    return loops.elements(bounds_of(extents), independent)


def static(value: Any) -> Any:
    """Makes a size or numeric argument a constant, at the price of compiling again for each value."""
    return value


ATOMICS: dict[Callable[..., Any], str] = {}


def _atomic(name: str, ufunc: str) -> Callable[[Any, Any, Any], Any]:
    def atomic(array: Any, index: Any, value: Any) -> Any:
        return loops.atomic(array, index, getattr(np, ufunc) if ufunc else lambda old, new: new, value)

    atomic.__name__ = atomic.__qualname__ = f"atomic_{name}"
    action = f"combines array[index] with value by np.{ufunc}" if ufunc else "sets array[index] to value"
    atomic.__doc__ = f"Atomically {action}, and returns what it held."
    ATOMICS[atomic] = ufunc
    return atomic


atomic_add = _atomic("add", "add")
atomic_min = _atomic("min", "minimum")
atomic_max = _atomic("max", "maximum")
atomic_and = _atomic("and", "bitwise_and")
atomic_or = _atomic("or", "bitwise_or")
atomic_xor = _atomic("xor", "bitwise_xor")
atomic_exchange = _atomic("exchange", "")


def atomic_cas(array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Atomically sets array[index] to value if it has the bits of `expected`, and returns what it held."""
    return loops.atomic(array, index, _swapped_if_same, expected, value)


def _swapped_if_same(old: Any, expected: Any, new: Any) -> Any:
    return new if old.tobytes() == expected.tobytes() else old
