"""Joining, splitting, repeating and picking."""

import functools
from typing import Any

import numpy as np

from tilery._trace.expressions import Expressions as Tracer
from tilery._trace.library import SUBSCRIPTED, implements
from tilery._trace.numpy_library.arguments import (
    along,
    axes_or_none,
    axis_or_none,
    dtype_name,
    extents,
    integer,
    into,
    shape_of,
    text,
)
from tilery._trace.values import is_array, is_sequence


def _rank(t: Tracer, a: Any) -> int:
    return len(shape_of(t, a))


@implements(np.concatenate)
def _concatenate(t: Tracer, arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None) -> Any:
    if is_array(axis):
        t.refuse("the second argument is the axis; give the arrays in one list, as in [a, b]", "TypeError")
    return into(t, out, t.e.concatenate(t.items(arrays), axis_or_none(t, axis), dtype_name(t, dtype)))


@implements(np.stack)
def _stack(t: Tracer, arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None) -> Any:
    parts = t.items(arrays)
    if not parts:
        t.refuse("need at least one array to stack", "ValueError")
    return into(t, out, t.e.stack(parts, integer(t, axis, "axis"), dtype_name(t, dtype)))


def _stack_at_least(rank: int, axis: int, t: Tracer, tup: Any, *, dtype: Any = None) -> Any:
    return _concatenate(t, [t.e.at_least(a, rank) for a in t.items(tup)], axis, dtype=dtype)


@implements(np.hstack)
def _hstack(t: Tracer, tup: Any, *, dtype: Any = None) -> Any:
    parts = t.items(tup)
    return _stack_at_least(1, int(bool(parts) and _rank(t, parts[0]) > 1), t, parts, dtype=dtype)


def _as_column(t: Tracer, a: Any) -> Any:
    return a if _rank(t, a) > 1 else t.e.reverse_axes(t.e.at_least(a, 2))


@implements(np.block)
def _block(t: Tracer, arrays: Any) -> Any:
    def survey(part: Any) -> tuple[int, int]:
        """How deep its lists nest, and the highest rank in them."""
        if isinstance(part, tuple):
            t.refuse("np.block takes nested lists, not tuples", "TypeError")
        if not isinstance(part, list):
            return 0, _rank(t, part)
        found = [survey(each) for each in part]
        if len({depth for depth, _ in found}) != 1:
            t.refuse("np.block's lists must not be empty, and must nest equally deep", "ValueError")
        return found[0][0] + 1, max(rank for _, rank in found)

    def join(part: Any, depth: int) -> Any:
        if depth == 0:
            return t.e.with_rank(t.e.at_least(part, 0), max(levels, rank))
        return _concatenate(t, [join(each, depth - 1) for each in part], -depth)

    levels, rank = survey(arrays)
    return join(arrays, levels) if levels else t.e.array(arrays, None)


def slice_as_range(t: Tracer, item: slice) -> Any:
    """What a slice stands for in np.r_ and np.mgrid: an imaginary step counts points."""
    start = 0 if item.start is None else item.start
    if isinstance(item.step, complex):
        return t.e.linspace(start, item.stop, int(abs(item.step)), True)
    return t.e.arange(start, item.stop, 1 if item.step is None else item.step, None)


def _join_items(as_columns: bool, t: Tracer, items: tuple[Any, ...]) -> Any:
    parts = [slice_as_range(t, item) if isinstance(item, slice) else item for item in items]
    # Python's numbers give way to the arrays' type.
    dtype = t.e.result_type(parts)
    parts = [t.e.at_least(a if _rank(t, a) else t.e.astype(a, dtype), 1) for a in parts]
    return _concatenate(t, [_as_column(t, a) for a in parts], -1) if as_columns else _concatenate(t, parts)


def _split(equal: bool, t: Tracer, ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    if _rank(t, indices_or_sections) > 0:
        return t.e.split_at(ary, t.items(indices_or_sections), integer(t, axis, "axis"))
    return t.e.split_into(
        ary, integer(t, indices_or_sections, "the number of sections"), integer(t, axis, "axis"), equal
    )


def _split_at_least(rank: int, axis: int, t: Tracer, ary: Any, indices_or_sections: Any) -> Any:
    if _rank(t, ary) < rank:
        t.refuse(f"this split needs an array with at least {rank} axes", "ValueError")
    return _split(True, t, ary, indices_or_sections, min(axis, _rank(t, ary) - 1))


def _per_side(t: Tracer, given: Any, rank: int) -> list[Any]:
    """Broadcasts np.pad's pairs to one for each axis, and lays them end to end."""

    def spread(thing: Any, count: int) -> list[Any]:
        parts = extents(t, thing)
        if len(parts) not in (1, count):
            t.refuse(f"np.pad needs a number, a pair, or a pair for each of {rank} axes", "ValueError")
        return list(parts) * count if len(parts) == 1 else list(parts)

    nested = any(map(is_sequence, given)) if is_sequence(given) else _rank(t, given) > 1
    return [side for pair in spread(given if nested else [given], rank) for side in spread(pair, 2)]


@implements(np.pad)
def _pad(t: Tracer, array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = None) -> Any:
    if constant_values is not None and mode != "constant":
        t.refuse("`constant_values` goes only with the mode 'constant'", "ValueError")
    constants = _per_side(t, 0 if constant_values is None else constant_values, _rank(t, array))
    return t.e.pad(array, _per_side(t, pad_width, _rank(t, array)), text(t, mode, "mode"), constants)


@implements(np.repeat, method="repeat")
def _repeat(t: Tracer, a: Any, repeats: Any, axis: Any = None) -> Any:
    if _rank(t, repeats) > 0:
        a, axis = along(t, t.e.at_least(a, 1), axis)
        return t.e.repeat_by_counts(a, repeats, axis)
    return t.e.repeat_each(a, repeats, axis_or_none(t, axis))


@implements(np.take, method="take")
def _take(t: Tracer, a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    a, axis = along(t, a, axis)
    return into(t, out, t.e.take_from(a, indices, axis, text(t, mode, "mode")))


@implements(np.take_along_axis)
def _take_along_axis(t: Tracer, arr: Any, indices: Any, axis: Any = -1) -> Any:
    arr, axis = along(t, arr, axis)
    return t.e.take_along_axis(arr, indices, axis)


@implements(np.put_along_axis)
def _put_along_axis(t: Tracer, arr: Any, indices: Any, values: Any, axis: Any) -> None:
    arr, axis = along(t, t.writable(arr), axis)
    t.e.put_along_axis(arr, indices, values, axis)


@implements(np.put, method="put")
def _put(t: Tracer, a: Any, ind: Any, v: Any) -> None:
    ind = t.e.flattened(ind)
    t.e.set_item(t.e.flattened(t.writable(a)), [ind], t.e.cycled(v, ind.shape) if _rank(t, v) else v)


@implements(np.insert)
def _insert(t: Tracer, arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    arr, axis = along(t, arr, axis)
    return t.e.insert(arr, obj, values, axis)


implements(np.vstack)(functools.partial(_stack_at_least, 2, 0))
implements(np.dstack)(functools.partial(_stack_at_least, 3, 2))
implements(np.column_stack)(lambda t, tup: _concatenate(t, [_as_column(t, a) for a in t.items(tup)], 1))
implements(np.append)(lambda t, arr, values, axis=None: _concatenate(t, [arr, values], axis))
SUBSCRIPTED[id(np.r_)] = functools.partial(_join_items, False)
SUBSCRIPTED[id(np.c_)] = functools.partial(_join_items, True)

implements(np.split)(functools.partial(_split, True))
implements(np.array_split)(functools.partial(_split, False))
implements(np.hsplit)(functools.partial(_split_at_least, 1, 1))
implements(np.vsplit)(functools.partial(_split_at_least, 2, 0))
implements(np.dsplit)(functools.partial(_split_at_least, 3, 2))
if hasattr(np, "unstack"):  # From NumPy 2.1.
    implements(np.unstack)(lambda t, x, *, axis=0: tuple(t.items(t.e.move_axes(x, [integer(t, axis, "axis")], [0]))))

implements(np.roll)(lambda t, a, shift, axis=None: t.e.roll(a, extents(t, shift), axes_or_none(t, axis)))
implements(np.tile)(lambda t, A, reps: t.e.tile(A, extents(t, reps)))
implements(np.kron)(lambda t, a, b: t.e.kron(a, b))
implements(np.resize)(lambda t, a, new_shape: t.e.cycled(a, extents(t, new_shape)))
implements(np.choose, method="choose")(lambda t, a, choices: t.e.choose_among(a, t.items(choices)))
