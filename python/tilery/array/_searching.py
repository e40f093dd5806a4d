"""Picking, sorting, searching and sets."""

from typing import Any, Literal, NamedTuple

import numpy as np

from tilery.array._creation import asarray
from tilery.array._dtypes import result_type
from tilery.array._elementwise import imag, real, signbit
from tilery.array._manipulation import flip, reshape
from tilery.array._reductions import any
from tilery.array._support import Array, Number, checked, compiled, compiled_to_several

_WORTH_A_LOOK = 1 << 12

_take = compiled(lambda x, indices, axis: np.take(x, indices, axis))
_take_along_axis = compiled(lambda x, indices, axis: np.take_along_axis(x, indices, axis))
_nonzero = compiled_to_several(lambda x: np.nonzero(x))
_searchsorted = compiled(lambda x, values, side, sorter: np.searchsorted(x, values, side, sorter))
_isin = compiled(lambda x, among, invert: np.isin(x, among, invert=invert))
_sort = compiled(lambda x, axis, stable: np.sort(x, axis, stable=stable))
_argsort = compiled(lambda x, axis: np.argsort(x, axis, stable=True))


def take(x: Array, indices: Array, /, *, axis: int | None = None) -> Array:
    return _take(checked(x), indices, axis)


def take_along_axis(x: Array, indices: Array, /, *, axis: int = -1) -> Array:
    return _take_along_axis(checked(x), indices, axis)


def nonzero(x: Array, /) -> tuple[Array, ...]:
    return _nonzero(checked(x))


def _beside(x: Array | Number, other: Array | Number) -> Array:
    if isinstance(x, Array):
        return x
    return asarray(x, dtype=result_type(x, checked(other)), device=checked(other).device)


def searchsorted(
    x1: Array, x2: Array | float, /, *, side: Literal["left", "right"] = "left", sorter: Array | None = None
) -> Array:
    values = _beside(x2, x1)
    return reshape(_searchsorted(checked(x1), reshape(values, (-1,)), side, sorter), values.shape)


def isin(x1: Array | Number, x2: Array | Number, /, *, invert: bool = False) -> Array:
    x, among = _beside(x1, x2), _beside(x2, x1)
    return reshape(_isin(reshape(x, (-1,)), reshape(among, (-1,)), bool(invert)), x.shape)


def sort(x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    if descending:
        return asarray(flip(sort(flip(x, axis=axis), axis=axis, stable=stable), axis=axis), copy=True)
    if checked(x).dtype.kind == "c":
        return take_along_axis(x, argsort(x, axis=axis), axis=axis)
    if stable and x.dtype.kind == "f" and x.size > _WORTH_A_LOOK:
        # Only zeros can be equal and yet differ, and a stable sort takes twice as long.
        stable = bool(any(signbit(x) & (x == 0)))
    return _sort(x, axis, stable)


def argsort(x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    if descending:
        return x.shape[axis] - 1 - flip(argsort(flip(x, axis=axis), axis=axis), axis=axis)
    if checked(x).dtype.kind == "c":  # By real parts first.
        order = _argsort(imag(x), axis)
        return take_along_axis(order, _argsort(take_along_axis(real(x), order, axis=axis), axis), axis=axis)
    return _argsort(x, axis)


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


@compiled_to_several
def _unique(x: Any, order: Any) -> Any:
    """As unique_all, given the order of a vector. Without, as unique_counts. No NaN equals another."""
    ordered = np.sort(x, axis=None) if order is None else x[order]
    is_first = np.ones(len(ordered), np.bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    starts = np.flatnonzero(is_first)
    counts = np.diff(np.append(starts, len(ordered)))
    if order is None:
        return ordered[starts], counts
    numbers = np.empty_like(order)
    numbers[order] = np.cumsum(is_first) - 1
    return ordered[starts], order[starts], numbers, counts


def unique_all(x: Array, /) -> UniqueAll:
    flat = reshape(x, (-1,))
    values, indices, inverse, counts = _unique(flat, argsort(flat))
    return UniqueAll(values, indices, reshape(inverse, x.shape), counts)


def unique_counts(x: Array, /) -> UniqueCounts:
    if checked(x).dtype.kind == "c":  # Kernels do not sort these.
        found = unique_all(x)
        return UniqueCounts(found.values, found.counts)
    return UniqueCounts._make(_unique(x, None))


def unique_inverse(x: Array, /) -> UniqueInverse:
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)


def unique_values(x: Array, /) -> Array:
    return unique_counts(x).values
