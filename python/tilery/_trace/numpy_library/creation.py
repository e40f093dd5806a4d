"""New arrays, and conversions between types."""

import functools
from typing import Any

import ml_dtypes
import numpy as np

from tilery import _vocabulary
from tilery._trace.expressions import Expressions as Tracer
from tilery._trace.library import FOLDED, implements
from tilery._trace.numpy_library.arguments import dtype_name, dtype_of, extents, integer, shape_of
from tilery._trace.values import Value, is_array


def _filled(fill: Any, t: Tracer, shape: Any, dtype: Any = None) -> Any:
    lengths, name = extents(t, shape), dtype_name(t, dtype, "float64")
    return t.e.empty(lengths, name, None) if fill is None else t.e.full(lengths, fill, name)


def _filled_like(fill: Any, t: Tracer, a: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    dtype = dtype_of(t, a) if dtype is None else dtype
    if fill is None and shape is None:
        return t.e.empty(shape_of(t, a), dtype_name(t, dtype), a)
    return _filled(fill, t, shape_of(t, a) if shape is None else shape, dtype)


for _name, _fill in (("empty", None), ("zeros", False), ("ones", True)):
    implements(getattr(np, _name))(functools.partial(_filled, _fill))
    implements(getattr(np, _name + "_like"))(functools.partial(_filled_like, _fill))


@implements(np.full)
def _full(t: Tracer, shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return _filled(t.e.value(fill_value), t, shape, dtype_of(t, fill_value) if dtype is None else dtype)


@implements(np.full_like)
def _full_like(t: Tracer, a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return _filled_like(t.e.value(fill_value), t, a, dtype, shape=shape)


@implements(np.arange)
def _arange(t: Tracer, start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (start, stop)
    return t.e.arange(start, stop, step, dtype_name(t, dtype))


@implements(np.linspace)
def _linspace(t: Tracer, start: Any, stop: Any, num: Any = 50, endpoint: Any = True, *, dtype: Any = None) -> Any:
    points = t.e.linspace(start, stop, num, bool(t.constant(endpoint, "endpoint")))
    name = dtype_name(t, dtype, points.dtype)
    return _astype(t, t.e.ufunc("floor", [points]) if "int" in str(name) else points, name, copy=False)


@implements(np.eye)
def _eye(t: Tracer, N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Any:
    return t.e.eye([N, N if M is None else M], k, dtype_name(t, dtype, "float64"))


@implements(np.astype, method="astype")
def _astype(t: Tracer, x: Any, dtype: Any, *, copy: Any = True) -> Any:
    name = dtype_name(t, dtype, "float64")
    return x if not t.constant(copy, "copy") and is_array(x) and x.dtype == name else t.e.astype(x, name)


@implements(np.asarray, np.asanyarray)
def _asarray(t: Tracer, a: Any, dtype: Any = None) -> Any:
    return a if is_array(a) and dtype_name(t, dtype, a.dtype) == a.dtype else t.e.array(a, dtype_name(t, dtype))


implements(np.identity)(lambda t, n, dtype=None: _eye(t, n, dtype=dtype))
implements(np.array)(lambda t, object, dtype=None: t.e.array(object, dtype_name(t, dtype)))
implements(np.copy)(lambda t, a: t.e.array(a, None))
implements(method="copy")(lambda t, a: t.e.astype(a, t.e.result_type([a])))
implements(np.stack)(lambda t, arrays, axis=0: t.e.stack(t.items(arrays), integer(t, axis, "axis"), None))
implements(method="fill")(lambda t, a, value: t.e.set_item(a, [...], value))
implements(method="item")(lambda t, a: t.e.python_item(a))

for _type in (*(np.dtype(code).type for code in "?bhilqBHILQefd"), _vocabulary.bfloat16):
    implements(_type)(
        functools.partial(lambda name, t, value=0: t.e.astype(t.e.value(value), name), np.dtype(_type).name)
    )
FOLDED.update(map(id, (np.dtype, np.finfo, np.iinfo, np.promote_types, np.issubdtype, ml_dtypes.finfo)))


@implements(np.result_type)
def _result_type(t: Tracer, *things: Any) -> Any:
    typed = [x if isinstance(x, Value | int | float | complex) else t.e.astype(0, dtype_name(t, x)) for x in things]
    return np.dtype(t.e.result_type(typed))


implements(np.diag)(lambda t, v: t.e.diag(v))
