"""Reductions along axes."""

import functools
from typing import Any

import numpy as np

from tilery._trace.expressions import Expressions as Tracer
from tilery._trace.library import implements
from tilery._trace.numpy_library.arguments import dtype_name, over


def _total(name: str, t: Tracer, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    return t.e.reduce(name, a, over(t, axis, keepdims), dtype_name(t, dtype))


def _extreme(name: str, t: Tracer, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return t.e.reduce(name, a, over(t, axis, keepdims), None)


def _position(name: str, t: Tracer, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return t.e.find_extreme(name, a, over(t, None if axis is None else [axis], keepdims))


for _name in ("sum", "prod"):
    implements(getattr(np, _name), method=_name)(functools.partial(_total, _name))
for _name in ("any", "all"):
    implements(getattr(np, _name), method=_name)(functools.partial(_extreme, _name))
for _name in ("min", "max"):
    implements(getattr(np, _name), getattr(np, "a" + _name), method=_name)(functools.partial(_extreme, _name))
    implements(getattr(np, "arg" + _name), method="arg" + _name)(functools.partial(_position, _name))


@implements(np.mean, method="mean")
def _mean(t: Tracer, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    return t.e.mean(a, over(t, axis, keepdims), dtype_name(t, dtype))


@implements(np.var, method="var")
def _var(t: Tracer, a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    return t.e.variance(a, over(t, axis, keepdims), dtype_name(t, dtype), ddof)


@implements(np.std, method="std")
def _std(t: Tracer, a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    return t.e.ufunc("sqrt", [_var(t, a, axis, dtype, ddof=ddof, keepdims=keepdims)])


@implements(np.count_nonzero)
def _count_nonzero(t: Tracer, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _total("sum", t, t.e.astype(a, "bool"), axis, keepdims=keepdims)
