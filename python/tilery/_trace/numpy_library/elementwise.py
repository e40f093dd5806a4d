"""Ufuncs, their methods, and other functions of one element at a time."""

import functools
from typing import Any

import numpy as np

from tilery import _core, _vocabulary
from tilery._trace.expressions import Expressions as Tracer
from tilery._trace.expressions import index_items
from tilery._trace.library import UFUNC_METHODS, implements
from tilery._trace.numpy_library.arguments import dtype_name, integer, into, over, shape_of


def _ufunc(name: str, arity: int, t: Tracer, *operands: Any, out: Any = None) -> Any:
    if len(operands) == arity + 1:
        operands, out = operands[:-1], operands[-1]
    return into(t, out, t.e.ufunc(name, operands))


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
    _REDUCERS[_ufunc_name(t, ufunc, _REDUCERS)], array, over(t, axis, keepdims), dtype_name(t, dtype)
)
UFUNC_METHODS["outer"] = lambda t, ufunc, a, b: t.e.ufunc(
    _ufunc_name(t, ufunc), [t.e.get_item(a, [..., *[None] * len(shape_of(t, b))]), b]
)

implements(np.where)(lambda t, condition, x, y: t.e.where(condition, x, y))
implements(np.round, np.around, method="round")(
    lambda t, a, decimals=0: t.e.round_to(a, integer(t, decimals, "decimals"))
)


@implements(np.clip, method="clip")
def _clip(
    t: Tracer, a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    return into(t, out, t.e.clip(a, min if a_min is None else a_min, max if a_max is None else a_max))
