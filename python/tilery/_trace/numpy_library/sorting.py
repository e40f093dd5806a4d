"""Sorting, quantiles and sets."""

import ast
import functools
from typing import Any

import numpy as np

from tilery._trace.expressions import Expressions as Tracer
from tilery._trace.library import implements
from tilery._trace.numpy_library.arguments import along, flag, integer, into, over, text

_KINDS = {None: False, "quicksort": False, "heapsort": False, "mergesort": True, "stable": True}


def _is_stable(t: Tracer, kind: Any, stable: Any) -> bool:
    if kind not in _KINDS:
        t.refuse("sort kind must be one of 'quicksort', 'heapsort', 'mergesort' or 'stable'", "ValueError")
    return _KINDS[kind] or flag(t, stable, "stable")


@implements(np.sort)
def _sort(t: Tracer, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return t.e.sort(*along(t, a, axis), _is_stable(t, kind, stable))


@implements(method="sort")
def _sort_in_place(t: Tracer, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> None:
    t.e.set_item(a, [...], _sort(t, a, integer(t, axis, "axis"), kind, stable=stable))


@implements(np.argsort, method="argsort")
def _argsort(t: Tracer, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    _is_stable(t, kind, stable)
    return t.e.argsort(*along(t, a, axis))


@implements(np.lexsort)
def _lexsort(t: Tracer, keys: Any, axis: Any = -1) -> Any:
    axis = integer(t, axis, "axis")
    if not (keys := t.items(keys)):
        t.refuse("need sequence of keys with len > 0 in lexsort", "TypeError")
    order = t.e.argsort(keys[0], axis)
    for key in keys[1:]:
        order = t.e.take_along_axis(order, t.e.argsort(t.e.take_along_axis(key, order, axis), axis), axis)
    return order


def _partition(indices: bool, t: Tracer, a: Any, kth: Any, axis: Any = -1) -> Any:
    a, axis = along(t, a, axis)
    return t.e.partition(a, kth, axis, indices)


implements(np.partition)(functools.partial(_partition, False))
implements(np.argpartition, method="argpartition")(functools.partial(_partition, True))
implements(method="partition")(
    lambda t, a, kth, axis=-1: t.e.set_item(a, [...], t.e.partition(a, kth, integer(t, axis, "axis"), False))
)


def _median(skips_nan: bool, t: Tracer, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return into(t, out, t.e.quantile(a, 0.5, over(t, axis, keepdims), "median", skips_nan))


def _quantile(
    whole: int,
    skips_nan: bool,
    t: Tracer,
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    *,
    method: Any = "linear",
    keepdims: Any = False,
) -> Any:
    fractions = t.operate(ast.Div, t.e.value(q), whole)
    return into(t, out, t.e.quantile(a, fractions, over(t, axis, keepdims), text(t, method, "method"), skips_nan))


for _prefix in ("", "nan"):
    implements(getattr(np, f"{_prefix}median"))(functools.partial(_median, bool(_prefix)))
    implements(getattr(np, f"{_prefix}quantile"))(functools.partial(_quantile, 1, bool(_prefix)))
    implements(getattr(np, f"{_prefix}percentile"))(functools.partial(_quantile, 100, bool(_prefix)))


@implements(np.unique)
def _unique(
    t: Tracer, ar: Any, return_index: Any = False, return_inverse: Any = False, return_counts: Any = False
) -> Any:
    index, inverse, counts = (flag(t, x, "what to return") for x in (return_index, return_inverse, return_counts))
    wanted = (True, index, inverse, counts) if index or inverse else (True, counts)
    results = tuple(result for result, kept in zip(t.e.unique(ar, index or inverse), wanted, strict=True) if kept)
    return results if len(results) > 1 else results[0]


@implements(np.isin)
def _isin(t: Tracer, element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False) -> Any:
    found = t.e.is_in(element, test_elements)
    return t.e.ufunc("logical_not", [found]) if flag(t, invert, "invert") else found


def _distinct_where(invert: bool, t: Tracer, ar1: Any, ar2: Any) -> Any:
    values = _unique(t, ar1)
    kept = t.e.get_item(values, [_isin(t, values, ar2, invert=invert)])
    return kept if invert else t.e.astype(kept, t.e.result_type([kept, t.e.flattened(ar2)]))


implements(np.intersect1d)(functools.partial(_distinct_where, False))
implements(np.setdiff1d)(functools.partial(_distinct_where, True))
implements(np.union1d)(lambda t, ar1, ar2: _unique(t, t.e.concatenate([ar1, ar2], None, None)))
