"""NumPy's signatures, mapped onto the front end."""

import ast
import functools
from typing import Any

import ml_dtypes
import numpy as np

from tilery import _core, _vocabulary
from tilery._trace.expressions import Expressions as Tracer
from tilery._trace.expressions import index_items
from tilery._trace.library import FOLDED, PROPERTIES, UFUNC_METHODS, implements
from tilery._trace.values import Value, is_array, is_sequence


def dtype_name(t: Tracer, dtype: Any, default: str | None = None) -> str | None:
    if dtype is None:
        return default
    try:
        resolved = np.dtype(dtype)
    except TypeError:
        t.refuse(f"{dtype!r} is not a dtype; use one such as np.float32 or x.dtype", "TypeError")
    if not resolved.isnative:
        t.refuse("a kernel makes only native-endian arrays; convert its result outside")
    return str(resolved.name)


def _dtype_of(t: Tracer, a: Any) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(t.e.result_type([a]))
    return dtype


def _shape_of(t: Tracer, a: Any) -> Any:
    return getattr(t.e.value(a), "shape", ())


def _extents(t: Tracer, shape: Any) -> Any:
    return t.items(shape) if is_sequence(shape) or (is_array(shape) and shape.rank > 0) else [shape]


def _integers(t: Tracer, given: Any, what: str) -> list[int]:
    numbers = t.constant(list(given) if is_sequence(given) else [given], what)
    if not all(isinstance(number, int) and abs(number) < 2**31 for number in numbers):
        t.refuse(f"{what} must be a small integer, not {given!r}", "TypeError")
    return [int(number) for number in numbers]


def _integer(t: Tracer, given: Any, what: str) -> int:
    return _integers(t, [given], what)[0]


def _over(t: Tracer, axis: Any, keepdims: Any) -> tuple[list[int] | None, bool]:
    return None if axis is None else _integers(t, axis, "axis"), bool(t.constant(keepdims, "keepdims"))


def _into(t: Tracer, out: Any, result: Any) -> Any:
    if out is None:
        return result
    out = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    t.e.write_out(t.writable(out), result)
    return out


# Elementwise functions.


def _ufunc(name: str, arity: int, t: Tracer, *operands: Any, out: Any = None) -> Any:
    if len(operands) == arity + 1:
        operands, out = operands[:-1], operands[-1]
    return _into(t, out, t.e.ufunc(name, operands))


for _name in _core.UFUNCS:
    if hasattr(np, _name):
        implements(getattr(np, _name))(functools.partial(_ufunc, _name, getattr(np, _name).nin))
implements(_vocabulary.rsqrt)(functools.partial(_ufunc, "rsqrt", 1))
implements(_vocabulary.erf)(functools.partial(_ufunc, "erf", 1))


def _ufunc_name(t: Tracer, ufunc: np.ufunc, known: Any = _core.UFUNCS) -> str:
    if ufunc.__name__ not in known or ufunc.nin != 2:
        t.refuse(f"this method of np.{ufunc.__name__} is not supported in a kernel; write it as a loop")
    return ufunc.__name__


_REDUCERS = {
    "add": "sum",
    "multiply": "prod",
    "minimum": "min",
    "maximum": "max",
    "logical_or": "any",
    "logical_and": "all",
}
UFUNC_METHODS["at"] = lambda t, ufunc, a, indices, b: t.e.update_at(
    t.writable(a), index_items(indices), _ufunc_name(t, ufunc), b
)
UFUNC_METHODS["reduce"] = lambda t, ufunc, array, axis=0, dtype=None, *, keepdims=False: t.e.reduce(
    _REDUCERS[_ufunc_name(t, ufunc, _REDUCERS)], array, _over(t, axis, keepdims), dtype_name(t, dtype)
)
UFUNC_METHODS["outer"] = lambda t, ufunc, a, b: t.e.ufunc(
    _ufunc_name(t, ufunc), [t.e.get_item(a, [..., *[None] * len(_shape_of(t, b))]), b]
)

implements(np.where)(lambda t, condition, x, y: t.e.where(condition, x, y))
implements(np.round, np.around, method="round")(
    lambda t, a, decimals=0: t.e.round_to(a, _integer(t, decimals, "decimals"))
)


@implements(np.clip, method="clip")
def _clip(
    t: Tracer, a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    return _into(t, out, t.e.clip(a, min if a_min is None else a_min, max if a_max is None else a_max))


# Reductions and products.


def _total(name: str, t: Tracer, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    return t.e.reduce(name, a, _over(t, axis, keepdims), dtype_name(t, dtype))


def _extreme(name: str, t: Tracer, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return t.e.reduce(name, a, _over(t, axis, keepdims), None)


def _position(name: str, t: Tracer, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return t.e.find_extreme(name, a, _over(t, None if axis is None else [axis], keepdims))


for _name in ("sum", "prod"):
    implements(getattr(np, _name), method=_name)(functools.partial(_total, _name))
for _name in ("any", "all"):
    implements(getattr(np, _name), method=_name)(functools.partial(_extreme, _name))
for _name in ("min", "max"):
    implements(getattr(np, _name), getattr(np, "a" + _name), method=_name)(functools.partial(_extreme, _name))
    implements(getattr(np, "arg" + _name), method="arg" + _name)(functools.partial(_position, _name))


@implements(np.mean, method="mean")
def _mean(t: Tracer, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    return t.e.mean(a, _over(t, axis, keepdims), dtype_name(t, dtype))


@implements(np.var, method="var")
def _var(t: Tracer, a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    return t.e.variance(a, _over(t, axis, keepdims), dtype_name(t, dtype), ddof)


@implements(np.std, method="std")
def _std(t: Tracer, a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    return t.e.ufunc("sqrt", [_var(t, a, axis, dtype, ddof=ddof, keepdims=keepdims)])


@implements(np.count_nonzero)
def _count_nonzero(t: Tracer, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _total("sum", t, t.e.astype(a, "bool"), axis, keepdims=keepdims)


@implements(np.linalg.norm)
def _norm(t: Tracer, x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    order = None if ord in (None, "fro") else t.constant(ord, "ord")
    if not isinstance(order, int | float | None):
        t.refuse(f"the norm of order {order!r} is not supported in a kernel; compute it outside")
    return t.e.norm(x, order, _over(t, axis, keepdims))


implements(np.matmul, np.linalg.matmul)(lambda t, x1, x2, out=None: _into(t, out, t.e.matmul(x1, x2)))
implements(np.dot, method="dot")(lambda t, a, b, out=None: _into(t, out, t.e.dot(a, b)))
implements(np.outer)(lambda t, a, b: t.e.outer(a, b))
implements(np.cross, np.linalg.cross)(lambda t, a, b: t.e.cross(a, b))
implements(np.trace, method="trace")(lambda t, a: _total("sum", t, t.e.diagonal(a), -1))
implements(np.diagonal, method="diagonal")(lambda t, a: t.e.diagonal(a))
implements(np.diag)(lambda t, v: t.e.diag(v))
implements(np.linalg.det)(lambda t, a: t.e.det(a))
implements(np.linalg.inv)(lambda t, a: t.e.inv(a))
implements(np.linalg.solve)(lambda t, a, b: t.e.solve(a, b))


# New arrays.


def _filled(fill: Any, t: Tracer, shape: Any, dtype: Any = None) -> Any:
    extents, name = _extents(t, shape), dtype_name(t, dtype, "float64")
    return t.e.empty(extents, name, None) if fill is None else t.e.full(extents, fill, name)


def _filled_like(fill: Any, t: Tracer, a: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    dtype = _dtype_of(t, a) if dtype is None else dtype
    if fill is None and shape is None:
        return t.e.empty(_shape_of(t, a), dtype_name(t, dtype), a)
    return _filled(fill, t, _shape_of(t, a) if shape is None else shape, dtype)


for _name, _fill in (("empty", None), ("zeros", False), ("ones", True)):
    implements(getattr(np, _name))(functools.partial(_filled, _fill))
    implements(getattr(np, _name + "_like"))(functools.partial(_filled_like, _fill))


@implements(np.full)
def _full(t: Tracer, shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return _filled(t.e.value(fill_value), t, shape, _dtype_of(t, fill_value) if dtype is None else dtype)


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
implements(np.stack)(lambda t, arrays, axis=0: t.e.stack(t.items(arrays), _integer(t, axis, "axis"), None))
implements(method="fill")(lambda t, a, value: t.e.set_item(a, [...], value))
implements(method="item")(lambda t, a: t.e.python_item(a))

for _type in (*(np.dtype(code).type for code in "?bhilqBHILQefd"), _vocabulary.bfloat16):
    implements(_type)(
        functools.partial(lambda name, t, value=0: t.e.astype(t.e.value(value), name), np.dtype(_type).name)
    )
FOLDED.update(map(id, (np.dtype, np.finfo, np.iinfo, np.promote_types, np.issubdtype, ml_dtypes.finfo)))


@implements(np.result_type)
def _result_type(t: Tracer, *things: Any) -> Any:
    typed = [x if isinstance(x, Value | int | float) else t.e.astype(0, dtype_name(t, x)) for x in things]
    return np.dtype(t.e.result_type(typed))


# Views.


@implements(np.transpose, np.permute_dims)
def _transpose(t: Tracer, a: Any, axes: Any = None) -> Any:
    return t.e.transpose(a, list(range(len(_shape_of(t, a))))[::-1] if axes is None else _integers(t, axes, "axes"))


@implements(np.swapaxes, method="swapaxes")
def _swapaxes(t: Tracer, a: Any, axis1: Any, axis2: Any) -> Any:
    return t.e.swap_axes(a, *_integers(t, [axis1, axis2], "an axis"))


@implements(np.flip)
def _flip(t: Tracer, m: Any, axis: Any = None) -> Any:
    return functools.reduce(t.e.flip, range(len(_shape_of(t, m))) if axis is None else _integers(t, axis, "axis"), m)


def _size(t: Tracer, a: Any) -> Any:
    return functools.reduce(functools.partial(t.operate, ast.Mult), _shape_of(t, a), 1)


implements(method="transpose")(lambda t, a, *axes: _transpose(t, a, axes[0] if len(axes) == 1 else axes or None))
implements(np.matrix_transpose)(lambda t, x: t.e.swap_axes(x, -1, -2))
implements(np.expand_dims)(lambda t, a, axis: t.e.expand_dims(a, _integer(t, axis, "axis")))
implements(np.broadcast_to)(lambda t, array, shape: t.e.broadcast_to(array, _extents(t, shape)))
implements(np.reshape)(lambda t, a, shape: t.e.reshape(a, _extents(t, shape)))
implements(method="reshape")(lambda t, a, *shape: t.e.reshape(a, _extents(t, shape[0] if len(shape) == 1 else shape)))
implements(np.ravel, method="ravel")(lambda t, a: t.e.reshape(a, [-1]))
implements(method="flatten")(lambda t, a: t.e.array(t.e.reshape(a, [-1]), None))

PROPERTIES.update(
    shape=implements(np.shape)(_shape_of),
    size=implements(np.size)(_size),
    ndim=implements(np.ndim)(lambda t, a: len(_shape_of(t, a))),
    dtype=_dtype_of,
    itemsize=lambda t, a: _dtype_of(t, a).itemsize,
    T=_transpose,
    mT=lambda t, a: t.e.swap_axes(a, -1, -2),
)
