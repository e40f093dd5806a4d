"""Reductions, which fuse, and running totals."""

import numpy as np

from tilery import _core
from tilery.array._elementwise import sqrt
from tilery.array._manipulation import concat, reshape
from tilery.array._support import Array, Axes, DType, checked, compiled

_SUM, _PROD, _MIN, _MAX, _ANY, _ALL, _MEAN, _VAR, _ARGMIN, _ARGMAX = map(
    _core.operation, ("sum", "prod", "min", "max", "any", "all", "mean", "var", "argmin", "argmax")
)


def sum(x: Array, /, *, axis: Axes = None, dtype: DType | None = None, keepdims: bool = False) -> Array:
    return _core.reduce(_SUM, x, axis, keepdims, dtype, None)


def prod(x: Array, /, *, axis: Axes = None, dtype: DType | None = None, keepdims: bool = False) -> Array:
    return _core.reduce(_PROD, x, axis, keepdims, dtype, None)


def min(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    return _core.reduce(_MIN, x, axis, keepdims, None, None)


def max(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    return _core.reduce(_MAX, x, axis, keepdims, None, None)


def any(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    return _core.reduce(_ANY, x, axis, keepdims, None, None)


def all(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    return _core.reduce(_ALL, x, axis, keepdims, None, None)


def mean(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    return _core.reduce(_MEAN, x, axis, keepdims, None, None)


def var(x: Array, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False) -> Array:
    return _core.reduce(_VAR, x, axis, keepdims, None, float(correction))


def std(x: Array, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False) -> Array:
    return sqrt(_core.reduce(_VAR, x, axis, keepdims, None, float(correction)))


def count_nonzero(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    return _core.reduce(_SUM, x if x.dtype == np.bool else x != 0, axis, keepdims, None, None)


def _position(code: int, x: Array, axis: int | None, keepdims: bool) -> Array:
    if axis is not None or x.ndim <= 1:
        return _core.reduce(code, x, None if axis is None else (axis,), keepdims, None, None)
    found = _core.reduce(code, reshape(x, (-1,)), None, False, None, None)
    return found[(None,) * x.ndim] if keepdims else found


def argmin(x: Array, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    return _position(_ARGMIN, x, axis, keepdims)


def argmax(x: Array, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    return _position(_ARGMAX, x, axis, keepdims)


@compiled
def _running(running: np.ufunc, x: Array, axis: int, dtype: DType | None) -> Array:
    return running(x, axis=axis, dtype=dtype)  # type: ignore[no-any-return]


def _cumulative(is_sum: bool, x: Array, axis: int | None, dtype: DType | None, include_initial: bool) -> Array:
    if axis is None and checked(x).ndim > 1:
        raise ValueError("for an array with more than one axis, `axis` is required")
    totals = _running(np.cumsum if is_sum else np.cumprod, x, axis or 0, dtype)
    if not include_initial:
        return totals
    first = (sum if is_sum else prod)(
        totals[(*[slice(None)] * ((axis or 0) % totals.ndim), slice(0))], axis=axis, dtype=totals.dtype, keepdims=True
    )
    return concat((first, totals), axis=axis or 0)


def cumulative_sum(
    x: Array, /, *, axis: int | None = None, dtype: DType | None = None, include_initial: bool = False
) -> Array:
    return _cumulative(True, x, axis, dtype, include_initial)


def cumulative_prod(
    x: Array, /, *, axis: int | None = None, dtype: DType | None = None, include_initial: bool = False
) -> Array:
    return _cumulative(False, x, axis, dtype, include_initial)


def diff(
    x: Array, /, *, axis: int = -1, n: int = 1, prepend: Array | None = None, append: Array | None = None
) -> Array:
    if n < 0:
        raise ValueError(f"the order must not be negative, but is {n}")
    before = (slice(None),) * np.lib.array_utils.normalize_axis_index(axis, x.ndim)
    if prepend is not None or append is not None:
        x = concat([part for part in (prepend, x, append) if part is not None], axis=axis)
    for _ in range(n):
        later, earlier = x[(*before, slice(1, None))], x[(*before, slice(-1))]
        x = later != earlier if x.dtype == np.bool else later - earlier
    return x
