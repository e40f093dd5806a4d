"""Iterators: those of the builtins, of itertools and of NumPy."""

import ast
import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tilery._trace.comprehensions import Comprehensions as Tracer
from tilery._trace.iterating import sizes_of, unchanging
from tilery._trace.library import implements
from tilery._trace.numpy_library.arguments import extents, integer
from tilery._trace.values import Guard, Iterator, RunTimeList, Series

# These take their arguments' items one at a time, as their own are asked for.
STREAMING = set(map(id, (enumerate, zip, map, itertools.pairwise, itertools.chain)))

_USE_A_COPY = "give it a copy, or loop over indices"


def _over(series: Series) -> Iterator:
    return Iterator(lambda: series)


@implements(enumerate)
def _enumerate(t: Tracer, iterable: Any, start: Any = 0) -> Iterator:
    def numbered(series: Series) -> Series:
        return t.alongside([series], lambda k: (t.operate(ast.Add, start, k), t.item_of(series, k)))

    return Iterator(lambda: numbered(t.stream(iterable)))


def _zipped(t: Tracer, iterables: Sequence[Any], strict: bool) -> Series:
    every = [t.stream(iterable) for iterable in iterables]
    zipped = t.alongside(every, lambda k: tuple(t.item_of(series, k) for series in every))
    if not strict:
        return zipped
    for series in every[1:]:
        is_as_long = t.operate(ast.Eq, t.count_of(series), t.count_of(every[0]))
        t.e.raise_unless(is_as_long, "ValueError", ["zip() arguments differ in length"])
    sizes = sizes_of(zipped)
    message = "this loop may resize a list that a strict zip is reading; pass strict=False, or give it a copy"
    return replace(zipped, guards=(*zipped.guards, Guard(lambda: sizes_of(zipped) != sizes, message)))


@implements(zip)
def _zip(t: Tracer, first: Any, *others: Any, strict: Any = False) -> Iterator:
    return Iterator(lambda: _zipped(t, (first, *others), t.constant(strict, "strict")))


@implements(map)
def _map(t: Tracer, function: Any, iterable: Any, *others: Any) -> Iterator:
    def mapped(series: Series) -> Series:
        return t.alongside([series], lambda k: t.call(function, list(t.item_of(series, k)), {}), computes=True)

    return Iterator(lambda: mapped(_zipped(t, (iterable, *others), strict=False)))


@implements(reversed)
def _reversed(t: Tracer, iterable: Any) -> Iterator:
    series = t.series(iterable)
    last = t.operate(ast.Sub, t.count_of(series), 1)

    def has_item(k: Any) -> Any:
        return t.operate(ast.BitAnd, t.operate(ast.LtE, k, last), t.has_item(series, t.operate(ast.Sub, last, k)))

    item = functools.partial(t.item_of, series)
    return _over(replace(series, start=last, stop=-1, step=-1, item=item, factors=(), has_item=has_item))


def _fixed(t: Tracer, iterable: Any, what: str) -> tuple[Series, tuple[Guard, ...]]:
    """A series to be read in any order, and the guards of what it is read from."""
    source = t.stream(iterable)
    guards = (*source.guards, unchanging(source.sources, what, _USE_A_COPY))
    return t.series(t.list_of(source)) if source.computes else source, guards


@implements(itertools.pairwise)
def _pairwise(t: Tracer, iterable: Any) -> Iterator:
    def pairs() -> Series:
        series, guards = _fixed(t, iterable, "pairwise")

        def pair(k: Any) -> Any:
            return t.item_of(series, k), t.item_of(series, t.operate(ast.Add, k, 1))

        return Series(0, t.operate(ast.Sub, t.count_of(series), 1), 1, pair, guards=guards)

    return Iterator(pairs)


@implements(itertools.chain)
def _chain(t: Tracer, *iterables: Any) -> Iterator:
    def chained() -> Series:
        parts = [_fixed(t, iterable, "chain") for iterable in iterables]
        series = t.series(tuple(item for part, _ in parts for item in t.each(part)))
        return replace(series, guards=tuple(guard for _, guards in parts for guard in guards))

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
    guard = unchanging([source for factor in factors for source in factor.sources], "product", _USE_A_COPY)
    return _over(Series(0, total, 1, item, tuple(factors), combine, guards=(guard,)))


@implements(itertools.product)
def _cartesian(t: Tracer, *iterables: Any, repeat: Any = 1) -> Iterator:
    copies = [t.list_of(each) if isinstance(each, list | dict | RunTimeList) else each for each in iterables]
    return _product(t, [t.series(each) for each in copies] * integer(t, repeat, "repeat"))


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
