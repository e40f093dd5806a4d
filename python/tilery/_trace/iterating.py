"""Iterables as Series, which read their lists and dicts as those stand when each item is taken."""

import ast
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tilery._trace.records import Records
from tilery._trace.reporting import Reporting
from tilery._trace.values import (
    Guard,
    Iterator,
    RunTimeList,
    Series,
    Space,
    Value,
    describe_type,
    is_array,
    is_sequence,
    resolve,
)

MOST_ITEMS = 256
_LENGTH = "the length of what is unpacked or collected"


def sizes_of(series: Series) -> list[tuple[bool, int]]:
    """For each of its lists, a mark that differs once that may have been resized."""
    lists = map(resolve, series.lists)
    return [(True, each.resizes) if isinstance(each, RunTimeList) else (False, len(each)) for each in lists]


class Iterating(Reporting):
    def operate(self, op: type, *operands: Any) -> Any:
        raise NotImplementedError

    def get_item(self, container: Any, index: Any) -> Any:
        raise NotImplementedError

    def count_of(self, series: Series) -> Any:
        return self.e.make_steps(series.start, series.stop, series.step).count

    def item_of(self, series: Series, position: Any) -> Any:
        value = self.operate(ast.Add, series.start, self.operate(ast.Mult, position, series.step))
        return series.item(value) if series.item else value

    def has_item(self, series: Series, position: Any) -> Any:
        return series.has_item(position) if series.has_item else self.operate(ast.Lt, position, self.count_of(series))

    def unchanging(self, things: Sequence[Any], what: str) -> Guard:
        """Guards some arrays, lists and dicts against any change."""

        def marks() -> list[int]:
            every = (*things, *map(resolve, things))
            return [each.last_write if isinstance(each, Value) else self.changes[id(each)] for each in every]

        first = marks()
        message = f"this loop changes what {what} is reading; collect the items in a list first, or loop over indices"
        return Guard(lambda: marks() != first, message)

    def check_guards(self, series: Series) -> None:
        for guard in series.guards:
            if guard.is_broken():
                self.refuse(guard.message)

    def begin(self, thing: Any) -> Any:
        """Starts on an Iterator. Python would go on where an earlier use left off, which a Series cannot."""
        if not isinstance(thing, Iterator):
            return resolve(thing)
        if thing.is_used:
            message = "this iterator has been run over already; make it again, or keep its items in a list"
            self.e.raise_unless(self.negate(thing.is_used[0]), "RuntimeError", [message])
            thing.is_used[0] = True
        return thing.start()

    def alongside(self, parts: Sequence[Series], item: Callable[[Any], Any], computes: bool = False) -> Series:
        """A series that keeps step with others, until one of them ends."""

        def has_item(position: Any) -> Any:
            tests = [self.has_item(part, position) for part in parts]
            return functools.reduce(functools.partial(self.operate, ast.BitAnd), tests)

        return Series(
            0,
            functools.reduce(lambda a, b: self.e.operator("python_min", [a, b]), map(self.count_of, parts)),
            1,
            item,
            is_unrolled=all(part.is_unrolled for part in parts),
            computes=computes or any(part.computes for part in parts),
            sources=tuple(source for part in parts for source in part.sources),
            has_item=has_item,
            guards=tuple(guard for part in parts for guard in part.guards),
        )

    def entries_of(self, entries: dict[Any, Any], item: Callable[[Any], Any]) -> Series:
        """`item(key) for key in entries`."""
        keys = list(entries)
        message = "this loop changes the size of the dict that it runs over; loop over a list of its keys"
        return Series(
            0,
            len(keys),
            1,
            lambda k: self.get_item([item(key) for key in keys], k) if isinstance(k, Value) else item(keys[k]),
            is_unrolled=True,
            sources=(entries,),
            guards=(Guard(lambda: list(entries) != keys, message),),
        )

    def _series_of_list(self, items: Any) -> Series:
        def length() -> Any:
            return self.length_of(now) if isinstance(now := resolve(items), RunTimeList) else len(now)

        return Series(
            0,
            length(),
            1,
            lambda k: self.get_item(resolve(items), k),
            is_unrolled=isinstance(items, list),
            sources=(items,),
            has_item=lambda k: self.operate(ast.Lt, k, length()),
        )

    def series(self, iterable: Any) -> Series:
        iterable = resolve(self.settle(iterable))
        if isinstance(iterable, Series):
            return iterable
        if isinstance(iterable, list | RunTimeList):
            return self._series_of_list(iterable)
        if type(iterable) is dict:
            return self.entries_of(iterable, lambda key: key)
        if isinstance(iterable, Records):
            if iterable.outline.rank:
                return Series(0, iterable.outline.shape[0], 1, functools.partial(self.get_item, iterable))
            iterable = tuple(iterable.get_item(self, name) for name in iterable.dtype.names or ())
        if isinstance(iterable, range):
            return Series(iterable.start, iterable.stop, iterable.step)
        if isinstance(iterable, tuple | str | frozenset):
            item = functools.partial(self.get_item, tuple(iterable))
            return Series(0, len(iterable), 1, item, is_unrolled=not isinstance(iterable, frozenset))
        if is_array(iterable) and iterable.rank > 0:
            sources = (iterable,) if iterable.rank == 1 else ()  # A row is a view, which shows later changes.
            return Series(0, iterable.shape[0], 1, lambda k: self.e.get_item(iterable, [k]), sources=sources)
        if isinstance(iterable, Space):
            self.refuse("ty.tile and ty.grid can only be looped over directly, by a for statement")
        self.refuse(f"{describe_type(iterable)} is not iterable; use range, an array or a tuple", "TypeError")

    def known_count(self, series: Series, expected: int | None = None) -> int:
        """The length of a series, which must be known while tracing, or be `expected`."""
        count = self.count_of(series)
        if expected is not None and not series.is_unrolled:
            message = [f"expected {expected} values to unpack, got ", count]
            self.e.raise_unless(self.operate(ast.Eq, count, expected), "ValueError", message)
            count = expected
        known: int = self.constant(count, _LENGTH)
        if known > MOST_ITEMS and not series.is_unrolled:
            self.refuse(f"this would unroll {known} items, and the limit is {MOST_ITEMS}; use a for loop or an array")
        return known

    def each(self, series: Series, expected: int | None = None) -> Iterable[Any]:
        """The items, each taken once the last has been used."""
        count = self.known_count(series, expected)
        k, sizes = 0, sizes_of(series)
        while k < count if sizes_of(series) == sizes else self.constant(self.has_item(series, k), _LENGTH):
            yield self.item_of(series, k)
            self.check_guards(series)
            k += 1

    def items(self, iterable: Any, expected: int | None = None) -> list[Any]:
        iterable = resolve(self.settle(iterable))
        return list(iterable if is_sequence(iterable) else self.each(self.series(iterable), expected))
