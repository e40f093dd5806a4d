"""ty.tile, ty.grid and the atomics in plain Python."""

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilery._interpreter.races import Watch
from tilery._interpreter.state import current, note

Bounds = tuple[tuple[int, int], ...]


@dataclass(frozen=True, repr=False)
class Tile:
    begin: int
    end: int
    shifted: bool = False

    __array_ufunc__ = None  # Lets NumPy's integers shift a tile from the left.

    @property
    def size(self) -> int:
        return self.end - self.begin

    @property
    def index(self) -> Any:
        return np.arange(self.begin, self.end)

    def __add__(self, distance: int) -> "Tile":
        return Tile(self.begin + operator.index(distance), self.end + operator.index(distance), True)

    __radd__ = __add__

    def __sub__(self, distance: int) -> "Tile":
        return self + -operator.index(distance)

    def __repr__(self) -> str:
        return f"{self.begin}:{self.end}"


def with_slices(array: Any, index: Any) -> Any:
    """An index with a slice for each tile."""
    items = list(index) if isinstance(index, tuple) else [index]
    if not any(isinstance(item, Tile) for item in items):
        return index
    axis = 0
    for k, item in enumerate(items):
        if isinstance(item, Tile):
            if item.shifted and axis < array.ndim and not 0 <= item.begin <= item.end <= array.shape[axis]:
                raise IndexError(f"the shifted tile {item} is out of bounds for axis {axis} with shape {array.shape}")
            items[k] = slice(item.begin, item.end)
        axis = (
            array.ndim - sum(rest is not None for rest in items[k + 1 :]) if item is ... else axis + (item is not None)
        )
    return tuple(items)


def _iterate(axes: list[Iterable[Any]], independent: bool) -> Iterator[Any]:
    points = (point[0] if len(point) == 1 else point for point in itertools.product(*axes))
    run = current.get()
    if not run or not independent:
        yield from points
        return
    watch = Watch()
    run.watches.append(watch)
    try:
        for watch.iteration in points:
            yield watch.iteration
    finally:
        run.watches.remove(watch)


def elements(bounds: Bounds, independent: bool) -> Iterator[Any]:
    return _iterate([range(start, stop) for start, stop in bounds], independent)


def tiles(bounds: Bounds, sizes: tuple[int, ...], independent: bool) -> Iterator[Any]:
    run = current.get()
    axes: list[Iterable[Any]] = []
    for (start, stop), size in zip(bounds, sizes, strict=True):
        span = range(start, stop)
        if run and not size:
            run.chose_tile_size = True
        # Few tiles keep interpreting quick, and these two sizes differ for any extent above 1.
        size = size or (len(span) // 5 if run and run.is_repeat else len(span) // 2) + 1
        axes.append([Tile(begin, min(begin + size, span.stop)) for begin in span[::size]])
    return _iterate(axes, independent)


def atomic(array: Any, index: Any, combine: Callable[..., Any], *operands: Any) -> Any:
    index = with_slices(array, index)
    note("update", array, index)
    old = np.array(array[index])
    places = [np.broadcast_to(axis, array.shape)[index] for axis in np.indices(array.shape, sparse=True)]
    values = [np.broadcast_to(np.array(operand, array.dtype), old.shape) for operand in operands]
    for k in np.ndindex(old.shape):
        place = tuple(axis[k] for axis in places)
        old[k] = array[place]
        array[place] = combine(old[k], *(value[k] for value in values))
    return old[()]
