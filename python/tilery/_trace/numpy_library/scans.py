"""Running totals, and reductions and scans by a function of the user's."""

import functools
from typing import Any

import numpy as np

from tilery import _combining, _core
from tilery._trace.expressions import Expressions as Tracer
from tilery._trace.library import UFUNC_METHODS, implements
from tilery._trace.numpy_library.arguments import along, dtype_name, flag, integer, into, over, shape_of
from tilery._trace.values import is_sequence

_IDENTITIES = {"add": False, "multiply": True}


def _running(name: str, t: Tracer, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    a, axis = along(t, t.e.at_least(a, 1), axis)
    return into(t, out, t.e.running(name, a, axis, dtype_name(t, dtype)))


def _running_without_nan(name: str, t: Tracer, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return _running(name, t, t.e.where(t.e.ufunc("isnan", [a]), _IDENTITIES[name], a), axis, dtype, out)


def _cumulative(
    name: str, t: Tracer, x: Any, *, axis: Any = None, dtype: Any = None, out: Any = None, include_initial: Any = False
) -> Any:
    if axis is None and len(shape_of(t, x)) > 1:
        t.refuse("for an array with more than one axis, `axis` is required", "ValueError")
    totals = _running(name, t, x, axis, dtype)
    if flag(t, include_initial, "include_initial"):
        axis = integer(t, 0 if axis is None else axis, "axis")
        shape = list(totals.shape)
        shape[axis] = 1
        totals = t.e.concatenate([t.e.full(shape, _IDENTITIES[name], totals.dtype), totals], axis, None)
    return into(t, out, totals)


for _name, _short in (("add", "sum"), ("multiply", "prod")):
    implements(getattr(np, f"cum{_short}"), method=f"cum{_short}")(functools.partial(_running, _name))
    implements(getattr(np, f"nancum{_short}"))(functools.partial(_running_without_nan, _name))
    if hasattr(np, f"cumulative_{_short}"):  # From NumPy 2.1.
        implements(getattr(np, f"cumulative_{_short}"))(functools.partial(_cumulative, _name))


def _binary(t: Tracer, ufunc: np.ufunc) -> str:
    if ufunc.__name__ not in _core.UFUNCS or ufunc.nin != 2:
        t.refuse(f"this method of np.{ufunc.__name__} is not supported in a kernel; write it as a loop")
    return ufunc.__name__


UFUNC_METHODS["accumulate"] = lambda t, ufunc, array, axis=0, dtype=None, out=None: into(
    t, out, t.e.running(_binary(t, ufunc), array, integer(t, axis, "axis"), dtype_name(t, dtype))
)
UFUNC_METHODS["reduceat"] = lambda t, ufunc, array, indices, axis=0, dtype=None, out=None: into(
    t, out, t.e.reduce_at(_binary(t, ufunc), array, indices, integer(t, axis, "axis"), dtype_name(t, dtype))
)


def _by_function(t: Any, method: Any, combine: Any, x: Any, *options: Any) -> Any:
    def traced(left: list[Any], right: list[Any]) -> Any:
        result = t.call(combine, [tuple(left), tuple(right)] if isinstance(x, tuple) else [*left, *right], {})
        return result if is_sequence(result) else [result]

    results = method(x if isinstance(x, tuple) else [x], *options, traced)
    return tuple(results) if isinstance(x, tuple) else results[0]


@implements(_combining.reduce)
def _reduce(t: Tracer, combine: Any, x: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _by_function(t, t.e.fold, combine, x, over(t, axis, keepdims))


@implements(_combining.scan)
def _scan(t: Tracer, combine: Any, x: Any, axis: Any = -1, *, reverse: Any = False) -> Any:
    return _by_function(t, t.e.scan, combine, x, integer(t, axis, "axis"), flag(t, reverse, "reverse"))
