"""The methods of lists, dicts and strings, and the functions that make them."""

import ast
import copy
import functools
from typing import Any

import numpy as np

from tilery._trace.comprehensions import Comprehensions as Tracer
from tilery._trace.containers import copy_of
from tilery._trace.library import DICT_METHODS, FOLDED, LIST_METHODS, STRING_METHODS, Function, implements
from tilery._trace.numpy_library.arguments import integer
from tilery._trace.traced import MISSING
from tilery._trace.values import (
    Iterator,
    RunTimeList,
    Series,
    is_array,
    is_container,
    is_numeric,
    is_static,
    map_leaves,
)

# Lists.


def _extend(t: Tracer, items: Any, iterable: Any) -> None:
    if t.is_short(iterable):
        for item in t.items(iterable):
            t.append(items, item)
        return
    series = t.series(iterable)
    grown = items if isinstance(items, RunTimeList) else t.grow(t.changeable(items), t.place)
    t.repeat(t.count_of(series), lambda k: t.append(grown, t.item_of(series, k)))


def _shorten(t: Tracer, items: RunTimeList, length: Any) -> None:
    for column in t.changeable(items).columns:
        t.e.shorten_list(column, length)
    items.resizes += 1


def _pop(t: Tracer, items: Any, index: Any = -1) -> Any:
    if not isinstance(items, RunTimeList):
        return t.change(items, list.pop, t.position(index))
    item = t.get_from_list(items, index)
    length = t.length_of(items)
    if not isinstance(index, int) or index != -1:
        first = t.operate(ast.Mod, index, length)

        def move_down(k: Any) -> None:
            position = t.operate(ast.Add, first, k)
            t.set_in_list(items, position, t.get_from_list(items, t.operate(ast.Add, position, 1)))

        t.repeat(t.operate(ast.Sub, t.operate(ast.Sub, length, first), 1), move_down)
    _shorten(t, items, t.operate(ast.Sub, length, 1))
    return item


def _insert(t: Tracer, items: Any, index: Any, item: Any) -> None:
    if not isinstance(items, RunTimeList):
        t.change(items, list.insert, t.position(index), item)
        return
    length = t.length_of(items)
    later = t.get_item(t.e.arange(0, length, 1, None), slice(index, None)).shape[0]
    t.append(items, item)

    def move_up(k: Any) -> None:
        position = t.operate(ast.Sub, length, k)
        t.set_in_list(items, position, t.get_from_list(items, t.operate(ast.Sub, position, 1)))

    t.repeat(later, move_up)
    t.set_in_list(items, t.operate(ast.Sub, length, later), item)


def _reverse(t: Tracer, items: Any) -> None:
    if not isinstance(items, RunTimeList):
        t.change(items, list.reverse)
        return
    for column in t.changeable(items).columns:
        t.e.reverse_list(column)


def _search(method: str, t: Tracer, items: Any, value: Any) -> Any:
    if is_static([items, value]) and value in items:
        return getattr(items, method)(value)
    equal = t.operate(ast.Eq, t.e.array(t.operand(items), None), value)
    if equal.rank != 1:
        t.refuse(f"'.{method}' searches only numbers at run time; compare arrays instead")
    if method == "count":
        return t.e.python_item(t.e.reduce("sum", equal, (None, False), None))
    t.e.raise_unless(t.e.reduce("any", equal, (None, False), None), "ValueError", ["the value is not in the list"])
    return t.e.python_item(t.e.find_extreme("max", equal, (None, False)))


@implements(sorted)
def _sorted(t: Tracer, iterable: Any, *, reverse: Any = False) -> Any:
    items = t.list_of(iterable)
    if is_static(items):
        ordered = sorted(items)
    else:
        first = items.model if isinstance(items, RunTimeList) else items[0]
        if not is_numeric(first) or is_array(first):
            t.refuse("a kernel sorts only lists of numbers; use np.argsort on the keys")
        array = t.call(np.sort, [t.e.array(t.operand(items), None)], {})
        ordered = _to_list(t, array) if getattr(first, "weak", True) else t.list_of(array)
    if t.constant(reverse, "reverse"):
        _reverse(t, ordered)
    return ordered


def _sort(t: Tracer, items: Any, *, reverse: Any = False) -> None:
    ordered = _sorted(t, items, reverse=reverse)
    _clear(t, items)
    _extend(t, items, ordered)


def _clear(t: Tracer, items: Any) -> None:
    _shorten(t, items, 0) if isinstance(items, RunTimeList) else t.changeable(items).clear()


@implements(method="tolist")
def _to_list(t: Tracer, array: Any) -> Any:
    if not is_array(array) or array.rank == 0:
        return t.e.python_item(array)
    return t.list_of(Series(0, array.shape[0], 1, lambda k: _to_list(t, t.e.get_item(array, [k]))))


implements(list)(lambda t, iterable=(): t.list_of(iterable))
LIST_METHODS.update(
    append=lambda t, items, item: t.append(items, item),
    extend=_extend,
    pop=_pop,
    insert=_insert,
    reverse=_reverse,
    sort=_sort,
    clear=_clear,
    copy=lambda t, items: t.list_of(items),
    index=functools.partial(_search, "index"),
    count=functools.partial(_search, "count"),
)

# NumPy's joining functions, on a RunTimeList.


def _stack(t: Tracer, arrays: RunTimeList, axis: Any = 0) -> Any:
    t.e.raise_unless(t.length_of(arrays), "ValueError", ["need at least one array to join"])
    return t.call(np.moveaxis, [t.operand(arrays), 0, axis], {})


def _concatenate(t: Tracer, arrays: RunTimeList, axis: Any = 0) -> Any:
    rank = t.operand(arrays).rank - 1
    if not -rank <= (axis := integer(t, axis, "axis")) < rank:
        t.refuse(f"axis {axis} is out of bounds for arrays of dimension {rank}", "ValueError")
    stacked = _stack(t, arrays, axis := axis % rank)
    shape = list(stacked.shape)
    shape[axis : axis + 2] = [t.operate(ast.Mult, *shape[axis : axis + 2])]
    return t.call(np.reshape, [stacked, tuple(shape)], {})


def _stack_along(axis: int, least_rank: int, t: Tracer, tup: RunTimeList) -> Any:
    rank = t.operand(tup).rank - 1
    if rank >= least_rank:
        return _concatenate(t, tup, min(axis, rank - 1))
    stacked = _stack(t, tup)
    stacked = t.e.expand_dims(stacked, 1) if stacked.rank < least_rank else stacked
    return t.e.swap_axes(stacked, 0, 1) if axis == 1 and least_rank == 2 else stacked


JOINS: dict[int, Function] = {
    id(np.stack): _stack,
    id(np.concatenate): _concatenate,
    id(np.vstack): functools.partial(_stack_along, 0, 2),
    id(np.hstack): functools.partial(_stack_along, 1, 1),
    id(np.column_stack): functools.partial(_stack_along, 1, 2),
}

# Dicts.


@implements(dict)
def _dict(t: Tracer, entries: Any = (), /, **keywords: Any) -> dict[Any, Any]:
    pairs = entries.items() if isinstance(entries, dict) else (t.items(pair, 2) for pair in t.items(entries))
    return {t.key(key): value for key, value in pairs} | keywords


def _pop_key(t: Tracer, entries: Any, key: Any, default: Any = MISSING) -> Any:
    return t.change(entries, dict.pop, t.key(key), *([] if default is MISSING else [default]))


def _view(t: Tracer, entries: Any, item: Function) -> Iterator:
    return Iterator(lambda: t.entries_of(entries, item), None)


DICT_METHODS.update(
    keys=lambda t, entries: _view(t, entries, lambda key: key),
    values=lambda t, entries: _view(t, entries, entries.get),
    items=lambda t, entries: _view(t, entries, lambda key: (key, entries[key])),
    get=lambda t, entries, key, default=None: entries.get(t.key(key), default),
    copy=lambda t, entries: copy_of(entries),
    pop=_pop_key,
    clear=_clear,
    update=lambda t, entries, other=(), /, **more: t.change(entries, dict.update, _dict(t, other, **more)),
    setdefault=lambda t, entries, key, default=None: t.change(entries, dict.setdefault, t.key(key), default),
)


def _copied(t: Tracer, leaf: Any) -> Any:
    return t.list_of(leaf) if isinstance(leaf, RunTimeList) else t.e.array(leaf, None) if is_array(leaf) else leaf


implements(copy.copy)(lambda t, x: copy_of(x) if is_container(x) else _copied(t, x))
implements(copy.deepcopy)(lambda t, x: map_leaves(functools.partial(_copied, t), x))

# Strings.

STRING_METHODS.update(
    format=lambda t, pattern, /, *args, **keywords: t.format_string(pattern, *args, **keywords),
    join=lambda t, gap, iterable: t.text([piece for part in t.items(iterable) for piece in (gap, part)][1:]),
)
FOLDED.update(map(id, (chr, ord, frozenset)))
