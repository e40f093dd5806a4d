"""Iterators: those of the builtins, of itertools and of NumPy."""

import ast
import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tilery._trace.comprehensions import Comprehensions as Tracer
from tilery._trace.iterating import sizes_of
from tilery._trace.library import implements
from tilery._trace.numpy_library.arguments import extents, integer
from tilery._trace.values import Guard, Iterator, RunTimeList, Series, Value, is_array

# These take their arguments' items one at a time, as their own are asked for, or not at all.
STREAMING = set(map(id, (enumerate, zip, map, itertools.pairwise, itertools.chain, isinstance, callable, bool)))


def _over(series: Series) -> Iterator:
    return Iterator(lambda: series)


def _of_one_size(series: Series, what: str) -> Series:
    sizes = sizes_of(series)
    message = f"this loop may resize a list that {what} is reading; give it a copy"
    return replace(series, guards=(*series.guards, Guard(lambda: sizes_of(series) != sizes, message)))


@implements(enumerate)
def _enumerate(t: Tracer, iterable: Any, start: Any = 0) -> Iterator:
    def numbered(series: Series) -> Series:
        return t.alongside([series], lambda k: (t.operate(ast.Add, start, k), t.item_of(series, k)))

    return Iterator(lambda: numbered(t.stream(iterable)))


def _zipped(t: Tracer, iterables: Sequence[Any], strict: bool) -> Series:
    every = [t.stream(iterable) for iterable in iterables]
    if not all(series.is_unrolled for series in every):
        every = [t.collected(each, "zip") if each.computes and each.is_unrolled else each for each in every]
    zipped = t.alongside(every, lambda k: tuple(t.item_of(series, k) for series in every))
    if zipped.is_unrolled and not zipped.computes and len(set(map(t.count_of, every))) > 1:
        zipped = t.unrolled_if_short(replace(zipped, is_unrolled=False))  # Such as a long table, and its own tail.
    if not strict:
        return zipped
    for series in every[1:]:
        is_as_long = t.operate(ast.Eq, t.count_of(series), t.count_of(every[0]))
        t.e.raise_unless(is_as_long, "ValueError", ["zip() arguments differ in length"])
    return _of_one_size(zipped, "a strict zip")


@implements(zip)
def _zip(t: Tracer, first: Any, *others: Any, strict: Any = False) -> Iterator:
    return Iterator(lambda: _zipped(t, (first, *others), t.constant(strict, "strict")))


@implements(map)
def _map(t: Tracer, function: Any, iterable: Any, *others: Any) -> Iterator:
    def mapped(series: Series) -> Series:
        return t.alongside([series], lambda k: t.call(function, list(t.item_of(series, k)), {}), computes=True)

    return Iterator(lambda: mapped(t.unrolled_if_short(_zipped(t, (iterable, *others), strict=False))))


@implements(reversed)
def _reversed(t: Tracer, iterable: Any) -> Iterator:
    series = t.series(iterable)
    last = t.operate(ast.Sub, t.count_of(series), 1)

    def has_item(k: Any) -> Any:
        return t.operate(ast.BitAnd, t.operate(ast.LtE, k, last), t.has_item(series, t.operate(ast.Sub, last, k)))

    item = functools.partial(t.item_of, series)
    return _over(replace(series, start=last, stop=-1, step=-1, item=item, factors=(), has_item=has_item))


@implements(itertools.pairwise)
def _pairwise(t: Tracer, iterable: Any) -> Iterator:
    def pairs() -> Series:
        series = t.stream(iterable)
        guard = t.unchanging(series.sources, "pairwise")
        series = t.collected(series, "pairwise") if series.computes else series

        def pair(k: Any) -> Any:
            return t.item_of(series, k), t.item_of(series, t.operate(ast.Add, k, 1))

        return Series(0, t.operate(ast.Sub, t.count_of(series), 1), 1, pair, guards=(*series.guards, guard))

    return Iterator(pairs)


@implements(itertools.chain)
def _chain(t: Tracer, *iterables: Any) -> Iterator:
    def chained() -> Series:
        parts = [t.stream(iterable) for iterable in iterables]
        places = [(part, k) for part in parts for k in range(t.known_count(part))]

        def item(position: Any) -> Any:
            if isinstance(position, Value):
                return t.get_item([t.item_of(*place) for place in places], position)
            return t.item_of(*places[position])

        whole = t.alongside(parts, item) if parts else Series(0, 0, 1)
        return _of_one_size(replace(whole, stop=len(places), is_unrolled=True, has_item=None), "chain")

    return Iterator(chained)


def _product(t: Tracer, factors: list[Series], combine: Any = tuple) -> Iterator:
    counts = [t.count_of(factor) for factor in factors]

    def item(position: Any) -> Any:
        items = []
        for factor, count in zip(factors[::-1], counts[::-1], strict=True):
            items.append(t.item_of(factor, t.operate(ast.Mod, position, count)))
            position = t.operate(ast.FloorDiv, position, count)
        return combine(items[::-1])

    total = functools.reduce(functools.partial(t.operate, ast.Mult), counts, 1)
    guard = t.unchanging([source for factor in factors for source in factor.sources], "product")
    return _over(Series(0, total, 1, item, tuple(factors), combine, guards=(guard,)))


@implements(itertools.product)
def _cartesian(t: Tracer, *iterables: Any, repeat: Any = 1) -> Iterator:
    def copy_of(iterable: Any) -> Any:
        if is_array(iterable) and iterable.rank == 1:
            return t.e.array(iterable, None)
        return t.list_of(iterable) if isinstance(iterable, list | dict | RunTimeList) else iterable

    return _product(t, [t.series(copy_of(iterable)) for iterable in iterables] * integer(t, repeat, "repeat"))


@implements(np.ndindex)
def _ndindex(t: Tracer, *shape: Any) -> Iterator:
    lengths = extents(t, shape[0]) if len(shape) == 1 else shape
    for length in lengths:
        t.e.raise_unless(t.operate(ast.GtE, length, 0), "ValueError", ["negative dimensions are not allowed"])
    return _product(t, [Series(0, length, 1) for length in lengths])


@implements(np.ndenumerate)
def _ndenumerate(t: Tracer, arr: Any) -> Iterator:
    array = t.e.value(arr)
    factors = [Series(0, extent, 1) for extent in array.shape]
    return _product(t, factors, lambda index: (tuple(index), t.e.get_item(array, index)))


@implements(itertools.count)
def _count(t: Tracer, start: Any = 0, step: Any = 1) -> Iterator:
    return _over(Series(0, 2**61, 1, lambda k: t.operate(ast.Add, start, t.operate(ast.Mult, k, step))))


@implements(itertools.combinations)
def _combinations(t: Tracer, iterable: Any, r: Any) -> Iterator:
    return _over(t.series(tuple(itertools.combinations(t.items(iterable), integer(t, r, "r")))))
