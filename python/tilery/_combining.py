"""Reductions and scans by a function of the user's. In a kernel they are compiled; this is what they mean."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

Combine = Callable[[Any, Any], Any]


def _arrays_of(x: Any) -> list[Any]:
    return list(np.broadcast_arrays(*(x if isinstance(x, tuple) else (x,))))


def _totals(combine: Combine, rows: list[Any], as_tuples: bool) -> Iterator[tuple[Any, ...]]:
    def step(left: tuple[Any, ...], right: tuple[Any, ...]) -> tuple[Any, ...]:
        result = combine(left, right) if as_tuples else (combine(*left, *right),)
        return tuple(row.dtype.type(field) for row, field in zip(rows, result, strict=True))

    return itertools.accumulate(zip(*rows, strict=True), step)


def scan(combine: Combine, x: Any, axis: int = -1, *, reverse: bool = False) -> Any:
    """The running totals of `x` along an axis, by an associative `combine(total, element)` on numbers.

    If `x` is a tuple of arrays, `combine` takes two tuples and returns one, and so does this. Results keep their
    arrays' dtypes. `reverse=True` starts from the far end.
    """
    arrays = _arrays_of(x)
    results = [np.empty_like(array) for array in arrays]
    sources, targets = (
        [np.moveaxis(np.flip(a, axis) if reverse else a, axis, -1) for a in group] for group in (arrays, results)
    )
    for row in np.ndindex(sources[0].shape[:-1]):
        for k, total in enumerate(_totals(combine, [source[row] for source in sources], isinstance(x, tuple))):
            for target, field in zip(targets, total, strict=True):
                target[row][k] = field
    return tuple(results) if isinstance(x, tuple) else results[0]


def reduce(combine: Combine, x: Any, axis: int | tuple[int, ...] | None = None, *, keepdims: bool = False) -> Any:
    """The last of `scan`'s totals, over some axes or all, whose elements are taken in C's order."""
    arrays = _arrays_of(x)
    shape = arrays[0].shape
    axes = tuple(sorted(normalize_axis_tuple(tuple(range(len(shape))) if axis is None else axis, len(shape))))
    kept = [k for k in range(len(shape)) if k not in axes]
    length = math.prod(shape[k] for k in axes)
    if length == 0:
        raise ValueError("an empty axis cannot be reduced by a function of your own")
    rows = tuple(array.transpose(*kept, *axes).reshape(*(shape[k] for k in kept), length) for array in arrays)
    totals = scan(combine, rows) if isinstance(x, tuple) else (scan(combine, rows[0]),)
    results = tuple(np.expand_dims(total[..., -1], axes if keepdims else ()).copy()[()] for total in totals)
    return results if isinstance(x, tuple) else results[0]
