"""Selections whose size depends on the data."""

import functools
from typing import Any

import numpy as np

from tilery._trace.expressions import Expressions as Tracer
from tilery._trace.library import implements
from tilery._trace.numpy_library.arguments import along, shape_of


@implements(np.nonzero, method="nonzero")
def nonzero(t: Tracer, a: Any) -> Any:
    return tuple(t.e.nonzero(a))


@implements(np.flatnonzero)
def _flatnonzero(t: Tracer, a: Any) -> Any:
    return t.e.nonzero(t.e.flattened(a))[0]


@implements(np.compress)
def _compress(t: Tracer, condition: Any, a: Any, axis: Any = None) -> Any:
    if len(shape_of(t, condition)) != 1:
        t.refuse("condition must be a 1-d array", "ValueError")
    a, axis = along(t, a, axis)
    return t.e.take_from(a, _flatnonzero(t, condition), axis, "raise")


implements(np.argwhere)(lambda t, a: t.e.stack(t.e.nonzero(a), 1, None))
implements(np.extract)(lambda t, condition, arr: _compress(t, t.e.flattened(condition), arr))
implements(method="compress")(lambda t, a, condition, axis=None: _compress(t, condition, a, axis))


@implements(np.delete)
def _delete(t: Tracer, arr: Any, obj: Any, axis: Any = None) -> Any:
    arr, axis = along(t, arr, axis)
    kept = t.e.full([shape_of(t, t.e.move_axes(arr, [axis], [0]))[0]], True, "bool")
    t.e.set_item(kept, [obj], False)
    return t.e.get_item(arr, [*[slice(None)] * (axis % len(shape_of(t, arr))), kept])


@implements(np.putmask)
def _putmask(t: Tracer, a: Any, mask: Any, values: Any) -> None:
    flat = t.e.flattened(t.writable(a))
    cycled = t.e.take_from(t.e.flattened(values), t.e.arange(0, flat.shape[0], 1, None), 0, "wrap")
    flags = t.e.astype(t.e.flattened(mask), "bool")
    t.e.set_item(flat, [flags], t.e.get_item(cycled, [flags]))


def _triangle_indices(upper: bool, t: Tracer, n: Any, k: Any = 0, m: Any = None) -> Any:
    return nonzero(t, t.e.triangle(t.e.full([n, n if m is None else m], True, "bool"), k, upper))


def _triangle_indices_from(upper: bool, t: Tracer, arr: Any, k: Any = 0) -> Any:
    if len(shape := shape_of(t, arr)) != 2:
        t.refuse("input array must be 2-d", "ValueError")
    return _triangle_indices(upper, t, shape[0], k, shape[1])


for _name, _upper in (("triu", True), ("tril", False)):
    implements(getattr(np, f"{_name}_indices"))(functools.partial(_triangle_indices, _upper))
    implements(getattr(np, f"{_name}_indices_from"))(functools.partial(_triangle_indices_from, _upper))
