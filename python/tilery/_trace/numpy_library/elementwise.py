"""Ufuncs, their methods, and other functions of one element at a time."""

import functools
import math
from typing import Any

import numpy as np

from tilery import _beyond_numpy, _core
from tilery._trace.expressions import Expressions as Tracer
from tilery._trace.expressions import index_items
from tilery._trace.library import UFUNC_METHODS, implements
from tilery._trace.numpy_library.arguments import dtype_name, flag, integer, into, pair, shape_of
from tilery._trace.numpy_library.reductions import reduce_by


def _ufunc(
    name: str, arity: int, t: Tracer, *operands: Any, out: Any = None, where: Any = True, dtype: Any = None
) -> Any:
    if len(operands) == arity + 1:
        operands, out = operands[:-1], operands[-1]
    result = t.e.ufunc(name, operands) if dtype is None else t.e.ufunc_as(name, operands, dtype_name(t, dtype))
    return into(t, out, result, where)


for _name in _core.UFUNCS:
    if hasattr(np, _name):
        implements(getattr(np, _name))(functools.partial(_ufunc, _name, getattr(np, _name).nin))
implements(_beyond_numpy.rsqrt)(functools.partial(_ufunc, "rsqrt", 1))
implements(_beyond_numpy.erf)(functools.partial(_ufunc, "erf", 1))


def _ufunc_name(t: Tracer, ufunc: np.ufunc, arity: int = 2) -> str:
    if ufunc.__name__ not in _core.UFUNCS or ufunc.nin != arity:
        t.refuse(f"this method of np.{ufunc.__name__} is not supported in a kernel; write it as a loop")
    return ufunc.__name__


def _at(t: Tracer, ufunc: np.ufunc, a: Any, indices: Any, b: Any = None) -> None:
    t.e.update_at(t.writable(a), index_items(indices), _ufunc_name(t, ufunc, 1 if b is None else 2), b)


def _reduce(
    t: Tracer,
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return reduce_by(_ufunc_name(t, ufunc), t, array, axis, dtype, out, keepdims, initial, where)


def _outer(t: Tracer, ufunc: np.ufunc, a: Any, b: Any, **options: Any) -> Any:
    return _ufunc(_ufunc_name(t, ufunc), 2, t, t.e.get_item(a, [..., *[None] * len(shape_of(t, b))]), b, **options)


UFUNC_METHODS.update(at=_at, reduce=_reduce, outer=_outer)


def _into_each(t: Tracer, out: Any, results: Any) -> Any:
    return tuple(into(t, *each) for each in zip(pair(t, out, "out"), results, strict=True))


implements(np.modf)(lambda t, x, *, out=(None, None): _into_each(t, out, t.e.modf(x)))
implements(np.frexp)(lambda t, x, *, out=(None, None): _into_each(t, out, t.e.frexp(x)))


@implements(np.divmod)
def _divmod(t: Tracer, x1: Any, x2: Any, *, out: Any = (None, None)) -> Any:
    return _into_each(t, out, [t.e.ufunc(name, [x1, x2]) for name in ("floor_divide", "remainder")])


@implements(np.isclose)
def _isclose(t: Tracer, a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False) -> Any:
    return t.e.astype(t.e.is_close(a, b, rtol, atol, flag(t, equal_nan, "equal_nan")), "bool")


@implements(np.allclose)
def _allclose(t: Tracer, a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False) -> Any:
    return t.truth(t.e.reduce("all", _isclose(t, a, b, rtol, atol, equal_nan), (None, False), None))


@implements(np.nan_to_num)
def _nan_to_num(t: Tracer, x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    return into(t, None if flag(t, copy, "copy") or not shape_of(t, x) else x, t.e.nan_to_num(x, nan, posinf, neginf))


implements(np.array_equal)(lambda t, a1, a2, equal_nan=False: t.e.are_equal(a1, a2, flag(t, equal_nan, "equal_nan")))
implements(np.isposinf)(lambda t, x, out=None: into(t, out, t.e.ufunc("equal", [x, math.inf])))
implements(np.isneginf)(lambda t, x, out=None: into(t, out, t.e.ufunc("equal", [x, -math.inf])))
implements(np.fix)(lambda t, x, out=None: into(t, out, t.e.ufunc("trunc", [x])))
implements(np.sinc)(lambda t, x: t.e.sinc(x))
implements(np.select)(
    lambda t, condlist, choicelist, default=0: t.e.select_first(t.items(condlist), t.items(choicelist), default)
)
implements(np.where)(
    lambda t, condition, x=None, y=None: (
        tuple(t.e.nonzero(condition)) if x is None and y is None else t.e.where(condition, x, y)
    )
)
implements(np.round, np.around, method="round")(
    lambda t, a, decimals=0, out=None: into(t, out, t.e.round_to(a, integer(t, decimals, "decimals")))
)


@implements(np.clip, method="clip")
def _clip(
    t: Tracer, a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    return into(t, out, t.e.clip(a, min if a_min is None else a_min, max if a_max is None else a_max))
