"""New arrays, and conversions between types."""

import functools
from typing import Any

import ml_dtypes
import numpy as np

from tilery import _beyond_numpy
from tilery._trace.expressions import Expressions as Tracer
from tilery._trace.library import FOLDED, implements
from tilery._trace.numpy_library.arguments import dtype_name, dtype_of, extents, flag, integer, into, order_of, shape_of
from tilery._trace.values import Value, is_array


def _new(t: Tracer, fill: Any, shape: Any, dtype: Any, order: str, model: Any) -> Any:
    name = dtype_name(t, dtype, "float64")
    if fill is None:
        return t.e.empty(extents(t, shape), name, order, model)
    return t.e.full_in_order(extents(t, shape), fill, name, order, model)


def _filled(fill: Any, t: Tracer, shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return _new(t, fill, shape, dtype, order_of(t, order, "CF"), 0)


def _filled_like(fill: Any, t: Tracer, a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Any:
    shape, dtype = shape_of(t, a) if shape is None else shape, dtype_of(t, a) if dtype is None else dtype
    return _new(t, fill, shape, dtype, order_of(t, order), a)


for _name, _fill in (("empty", None), ("zeros", False), ("ones", True)):
    implements(getattr(np, _name))(functools.partial(_filled, _fill))
    implements(getattr(np, _name + "_like"))(functools.partial(_filled_like, _fill))


@implements(np.full)
def _full(t: Tracer, shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    return _filled(t.e.value(fill_value), t, shape, dtype_of(t, fill_value) if dtype is None else dtype, order)


@implements(np.full_like)
def _full_like(t: Tracer, a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Any:
    return _filled_like(t.e.value(fill_value), t, a, dtype, order, shape=shape)


@implements(np.arange)
def _arange(t: Tracer, start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (start, stop)
    return t.e.arange(start, stop, step, dtype_name(t, dtype))


@implements(np.linspace)
def _linspace(
    t: Tracer, start: Any, stop: Any, num: Any = 50, endpoint: Any = True, retstep: Any = False, dtype: Any = None
) -> Any:
    points, step = t.e.linspace_and_step(start, stop, num, flag(t, endpoint, "endpoint"))
    name = dtype_name(t, dtype, points.dtype)
    points = _astype(t, t.e.ufunc("floor", [points]) if "int" in str(name) else points, name, copy=False)
    return (points, step) if flag(t, retstep, "retstep") else points


@implements(np.logspace)
def _logspace(
    t: Tracer, start: Any, stop: Any, num: Any = 50, endpoint: Any = True, base: Any = 10.0, dtype: Any = None
) -> Any:
    return _asarray(t, t.e.ufunc("power", [base, _linspace(t, start, stop, num, endpoint)]), dtype)


@implements(np.geomspace)
def _geomspace(t: Tracer, start: Any, stop: Any, num: Any = 50, endpoint: Any = True, dtype: Any = None) -> Any:
    return _asarray(t, t.e.geomspace(start, stop, num, flag(t, endpoint, "endpoint")), dtype)


@implements(np.eye)
def _eye(t: Tracer, N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Any:
    return t.e.eye([N, N if M is None else M], k, dtype_name(t, dtype, "float64"))


def _has_order(t: Tracer, a: Any, order: str) -> bool:
    return order in "KA" or bool(t.e.is_contiguous(a if order == "C" else t.e.reverse_axes(a)))


@implements(np.astype, method="astype")
def _astype(t: Tracer, x: Any, dtype: Any, order: Any = "K", *, copy: Any = True) -> Any:
    name = dtype_name(t, dtype, "float64")
    if not is_array(x):
        return t.e.astype(x, name)
    return _array(t, x, name, copy=flag(t, copy, "copy") or None, order=order)


@implements(np.array)
def _array(t: Tracer, object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: Any = 0) -> Any:
    order, copy = order_of(t, order or "K"), t.constant(copy, "copy")
    a = object if is_array(object) else t.e.array(object, dtype_name(t, dtype))
    name = dtype_name(t, dtype, a.dtype)
    if (copy and a is object) or name != a.dtype or not _has_order(t, a, order):
        a = t.e.astype(a, name) if order == "K" else t.e.full_in_order(a.shape, a, name, order, a)
    if copy is False and a is not object:
        t.refuse("unable to avoid a copy while creating an array as requested; leave out copy=False", "ValueError")
    return t.e.with_rank(a, min(rank, 64)) if (rank := integer(t, ndmin, "ndmin")) > a.rank else a


@implements(np.asarray, np.asanyarray)
def _asarray(t: Tracer, a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    return _array(t, a, dtype, copy=copy, order=order)


@implements(np.copyto)
def _copyto(t: Tracer, dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if casting not in ("same_kind", "unsafe"):
        t.refuse("in a kernel, `casting` must be 'same_kind' or 'unsafe'", "ValueError")
    src = t.e.value(src)
    # One of Python's numbers takes the type that it would beside the array.
    weak = not isinstance(src, Value) or src.weak
    if casting == "unsafe" or weak:
        src = t.e.astype(src, t.e.result_type([dst] if casting == "unsafe" else [dst, src]))
    into(t, dst, src, where)


implements(np.identity)(lambda t, n, dtype=None: _eye(t, n, dtype=dtype))
implements(np.ascontiguousarray)(lambda t, a, dtype=None: _array(t, a, dtype, copy=None, order="C", ndmin=1))
implements(np.asfortranarray)(lambda t, a, dtype=None: _array(t, a, dtype, copy=None, order="F", ndmin=1))
implements(np.copy)(lambda t, a, order="K": _array(t, a, order=order))
implements(method="copy")(lambda t, a, order="C": _astype(t, a, dtype_of(t, a), order))
implements(method="fill")(lambda t, a, value: t.e.set_item(a, [...], value))
implements(method="item")(lambda t, a: t.e.python_item(a))

for _type in (*(np.dtype(code).type for code in "?bhilqBHILQefd"), _beyond_numpy.bfloat16):
    implements(_type)(
        functools.partial(lambda name, t, value=0: t.e.astype(t.e.value(value), name), np.dtype(_type).name)
    )
FOLDED.update(
    map(id, (np.dtype, np.finfo, np.iinfo, np.promote_types, np.issubdtype, np.can_cast, np.isdtype, ml_dtypes.finfo))
)


@implements(np.result_type)
def _result_type(t: Tracer, *things: Any) -> Any:
    typed = [x if isinstance(x, Value | int | float | complex) else t.e.astype(0, dtype_name(t, x)) for x in things]
    return np.dtype(t.e.result_type(typed))
