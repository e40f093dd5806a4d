"""Views, and arrays that are joined from others."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tilery import _core
from tilery._device import number_of
from tilery.array._support import Array, Axes, checked, compiled, viewed


def broadcast_shapes(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    return np.broadcast_shapes(*shapes)


def broadcast_to(x: Array, /, shape: Sequence[int]) -> Array:
    """A read-only view."""
    return _core.broadcast(x, shape)


def broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    shape = np.broadcast_shapes(*(x.shape for x in arrays))
    return tuple(x if x.shape == shape else _core.broadcast(x, shape) for x in arrays)


def permute_dims(x: Array, /, axes: Sequence[int]) -> Array:
    return viewed(x, lambda layout: layout.transpose(axes))


def matrix_transpose(x: Array, /) -> Array:
    return x.mT


def moveaxis(x: Array, source: int | tuple[int, ...], destination: int | tuple[int, ...], /) -> Array:
    return viewed(x, lambda layout: np.moveaxis(layout, source, destination))


def expand_dims(x: Array, /, axis: int | tuple[int, ...] = 0) -> Array:
    rank = x.ndim + (len(axis) if isinstance(axis, tuple | list) else 1)
    added = normalize_axis_tuple(axis, rank)
    return x[tuple([None if place in added else slice(None) for place in range(rank)])]


def squeeze(x: Array, /, axis: int | tuple[int, ...]) -> Array:
    return viewed(x, lambda layout: layout.squeeze(axis))


def flip(x: Array, /, *, axis: Axes = None) -> Array:
    flipped = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    return x[tuple([slice(None, None, -1 if each in flipped else 1) for each in range(x.ndim)])]


def reshape(x: Array, /, shape: Sequence[int], *, copy: bool | None = None) -> Array:
    view = None if copy else _core.view(x, lambda layout: layout.reshape(shape))
    if view is not None:
        return view
    if copy is False:
        raise ValueError("this array's strides allow no view of that shape. Leave out copy=False.")
    dense = _core.empty(x.shape, x.dtype, number_of(x.device))
    dense[...] = x
    return viewed(dense, lambda layout: layout.reshape(shape))


def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
    return tuple(moveaxis(x, axis, 0))


def concat(arrays: Sequence[Array], /, *, axis: int | None = 0) -> Array:
    return _core.concatenate(arrays, axis) if axis is not None else concat([reshape(x, (-1,)) for x in arrays])


def stack(arrays: Sequence[Array], /, *, axis: int = 0) -> Array:
    if any(x.shape != arrays[0].shape for x in arrays):
        raise ValueError("all input arrays must have the same shape")
    return concat([expand_dims(x, axis) for x in arrays], axis=axis)


_roll = compiled(lambda x, shift, axis: np.roll(x, shift, axis))


def roll(x: Array, /, shift: int | tuple[int, ...], *, axis: Axes = None) -> Array:
    return _roll(checked(x), shift, axis)


def tile(x: Array, repetitions: Sequence[int], /) -> Array:
    counts = [*[1] * (x.ndim - len(repetitions)), *repetitions]
    x = x[(None,) * (len(counts) - x.ndim)]
    shape = [count * extent for count, extent in zip(counts, x.shape, strict=True)]
    tiled = _core.empty(shape, x.dtype, number_of(x.device))
    if math.prod(shape) > 0:
        # Unit axes are left out, since an array has at most sixteen.
        parts = [(n, moves) for pair in zip(counts, x.shape, strict=True) for moves, n in enumerate(pair) if n != 1]
        reshape(tiled, [n for n, _ in parts])[...] = reshape(x, [n if moves else 1 for n, moves in parts])
    return tiled


_repeat = compiled(lambda x, repeats, axis: np.repeat(x, repeats, axis))


def repeat(x: Array, repeats: int | Array, /, *, axis: int | None = None) -> Array:
    if isinstance(repeats, Array):
        repeats = int(repeats) if repeats.size == 1 else _core.astype(repeats, np.int64)
    return _repeat(reshape(x, (-1,)), repeats, 0) if axis is None else _repeat(checked(x), repeats, axis)
