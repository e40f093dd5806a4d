"""Reductions along axes."""

import functools
from typing import Any

import numpy as np

from tilery._trace.expressions import Expressions as Tracer
from tilery._trace.library import implements
from tilery._trace.numpy_library.arguments import dtype_name, flag, into, over


def reduce_by(
    function: str,
    t: Tracer,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    name = dtype_name(t, dtype)
    if out is not None and dtype is None and not function.startswith("logical"):
        name = t.e.result_type([a, out])
    mask = None if where is True else where
    return _stored(t, out, t.e.reduce_by(function, a, over(t, axis, keepdims), name, initial, mask))


def _stored(t: Tracer, out: Any, result: Any) -> Any:
    """A reduction converts to its `out` whatever the kinds."""
    return result if out is None else into(t, out, t.e.astype(result, t.e.result_type([out])))


def _extreme(
    function: str,
    t: Tracer,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return reduce_by(function, t, a, axis, None, out, keepdims, initial, where)


def _logical(
    function: str, t: Tracer, a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    return reduce_by(function, t, a, axis, None, out, keepdims, None, where)


def _position(
    finder: str, name: str, t: Tracer, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False
) -> Any:
    return into(t, out, getattr(t.e, finder)(name, a, over(t, None if axis is None else [axis], keepdims)))


def _numbers(t: Tracer, a: Any, where: Any) -> Any:
    """The mask that also leaves out NaN."""
    return t.e.ufunc("bitwise_and", [t.e.ufunc("equal", [a, a]), where])


def _without_nan(
    function: str,
    t: Tracer,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return reduce_by(function, t, a, axis, dtype, out, keepdims, initial, _numbers(t, a, where))


for _name, _function in (("sum", "add"), ("prod", "multiply")):
    implements(getattr(np, _name), method=_name)(functools.partial(reduce_by, _function))
    implements(getattr(np, "nan" + _name))(functools.partial(_without_nan, _function))
for _name, _function in (("any", "logical_or"), ("all", "logical_and")):
    implements(getattr(np, _name), method=_name)(functools.partial(_logical, _function))
for _name in ("min", "max"):
    implements(getattr(np, _name), getattr(np, "a" + _name), method=_name)(functools.partial(_extreme, _name + "imum"))
    implements(getattr(np, "nan" + _name))(functools.partial(_extreme, "f" + _name))
    implements(getattr(np, "arg" + _name), method="arg" + _name)(functools.partial(_position, "find_extreme", _name))
    implements(getattr(np, "nanarg" + _name))(functools.partial(_position, "find_extreme_number", _name))


def _mean(
    skips_nan: bool,
    t: Tracer,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Any:
    given = a, over(t, axis, keepdims), dtype_name(t, dtype)
    mask = _numbers(t, a, where) if skips_nan else where
    return _stored(t, out, t.e.mean(*given) if mask is True else t.e.mean_where(*given, mask))


def _spread(
    skips_nan: bool,
    root: bool,
    t: Tracer,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Any:
    given = a, over(t, axis, keepdims), dtype_name(t, dtype), ddof
    mask = _numbers(t, a, where) if skips_nan else where
    variance = t.e.variance(*given) if mask is True else t.e.variance_where(*given, mask, skips_nan)
    return _stored(t, out, t.e.ufunc("sqrt", [variance]) if root else variance)


implements(np.mean, method="mean")(functools.partial(_mean, False))
implements(np.var, method="var")(functools.partial(_spread, False, False))
implements(np.std, method="std")(functools.partial(_spread, False, True))
implements(np.nanmean)(functools.partial(_mean, True))
implements(np.nanvar)(functools.partial(_spread, True, False))
implements(np.nanstd)(functools.partial(_spread, True, True))


@implements(np.count_nonzero)
def _count_nonzero(t: Tracer, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return reduce_by("add", t, t.e.astype(a, "bool"), axis, keepdims=keepdims)


@implements(np.ptp)
def _ptp(t: Tracer, a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    ends = [reduce_by(function, t, a, axis, keepdims=keepdims) for function in ("maximum", "minimum")]
    return into(t, out, t.e.ufunc("subtract", ends))


@implements(np.average)
def _average(
    t: Tracer, a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = False
) -> Any:
    average, total = t.e.weighted_average(a, over(t, axis, keepdims), weights)
    return (average, total) if flag(t, returned, "returned") else average


@implements(np.cov)
def _cov(t: Tracer, m: Any, y: Any = None, rowvar: Any = True, bias: Any = False, ddof: Any = None) -> Any:
    ddof = int(not flag(t, bias, "bias")) if ddof is None else ddof
    return t.e.covariance([m] if y is None else [m, y], flag(t, rowvar, "rowvar"), ddof)


@implements(np.corrcoef)
def _corrcoef(t: Tracer, x: Any, y: Any = None, rowvar: Any = True) -> Any:
    return t.e.correlation([x] if y is None else [x, y], flag(t, rowvar, "rowvar"))
