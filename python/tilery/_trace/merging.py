"""Branches and loops at run time, and the names whose values cross them."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from tilery._trace.flow import RESULT
from tilery._trace.scope import Scope, bound_flag
from tilery._trace.values import (
    Tile,
    Unreachable,
    Value,
    Variable,
    describe_type,
    is_array,
    is_numeric,
    is_sequence,
    map_leaves,
    rebuild,
)

_UNBOUND: Any = object()
_TEMPORARY = ".value"
_DEEPEST_NESTING = 64
_LONGEST_ROTATION = 4

Names = dict[str, Any]
Writes = list[tuple[Any, Any]]  # Variables, and their new values.


class _Mismatch(Exception):
    """Two values that nothing at run time can stand for."""


class ArrayRebound(Exception):
    """A loop's body rebinds the name of an array."""


class BuffersRotate(Exception):
    """A loop's body passes arrays round among their names, which are back in place after `period` iterations."""

    def __init__(self, period: int) -> None:
        self.period = period


@dataclass
class _Carried:
    """Marks a leaf that needs a Variable."""

    like: Any  # From Emitter.common_type.


def _same(a: Any, b: Any) -> bool:
    # By repr, which tells the zeros apart.
    return a is b or (type(a) is type(b) and isinstance(a, int | float | complex | str) and repr(a) == repr(b))


def _zip_leaves(function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    if not is_sequence(a) and not is_sequence(b):
        return function(a, b)
    a, b = [_UNBOUND] * len(b) if a is _UNBOUND else a, [_UNBOUND] * len(a) if b is _UNBOUND else b
    if not is_sequence(a) or not is_sequence(b) or len(a) != len(b):
        raise _Mismatch(a, b)
    return rebuild(b if isinstance(a, list) else a, [_zip_leaves(function, x, y) for x, y in zip(a, b, strict=True)])


def _example(leaf: Any) -> Any:
    return leaf.held if isinstance(leaf, Variable) else leaf


def _entry(names: Names, name: str) -> Any:
    if name.endswith("?") and name not in names:
        return name[:-1] in names
    return names.get(name, _UNBOUND)


def _with_flags(names: Iterable[str], live: set[str]) -> list[str]:
    """The live names, each after its bound flag. The names that tracing invents are never read unbound."""
    kept = sorted(live.intersection(names))
    return [bound_flag(name) for name in kept if not name.startswith(".")] + kept


def _rotation_period(head: Names, end: Names) -> int:
    """1 if the names do not exchange their arrays, or do not get them back soon."""
    owners = {id(entry): name for name, entry in head.items() if not isinstance(entry, Variable) and is_array(entry)}
    source = {name: owners[id(end[name])] for name in owners.values() if id(end.get(name)) in owners}
    if set(source) != set(source.values()):
        return 1
    holder = dict(source)
    for period in range(1, _LONGEST_ROTATION + 1):
        if all(name == origin for name, origin in holder.items()):
            return period
        holder = {name: source[origin] for name, origin in holder.items()}
    return 1


def _tidy(names: Names) -> Names:
    return {k: v for k, v in names.items() if v is not _UNBOUND and not (k.endswith("?") and v is True)}


def _title(name: str) -> str:
    return "the result" if name == RESULT else "this expression" if name == _TEMPORARY else f"'{name}'"


class Merging(Scope):
    def _common_type(self, a: Any, b: Any, depth: int, name: str) -> Any:
        a, b = _example(b if a is _UNBOUND else a), _example(a if b is _UNBOUND else b)
        if not is_numeric(a) or not is_numeric(b):
            raise _Mismatch(a, b)
        return self.e.common_type(a, b, depth, _title(name))

    def _refuse_mismatch(self, name: str, mismatch: _Mismatch) -> None:
        a, b = (describe_type(side) for side in mismatch.args)
        self.refuse(
            f"{_title(name)} is {a} on one path and {b} on another, but only numbers and arrays of one "
            "type can merge at run time; give both paths such a value"
        )

    def _write(self, writes: Writes, loop_began: int | None = None) -> None:
        # An array that is left unbound keeps its zeros.
        kept = [(v, x) for v, x in writes if x is not v and not (x is _UNBOUND and v.held.is_array)]
        values = [False if x is _UNBOUND else self.read(x) for _, x in kept]
        self.e.write_variables([variable for variable, _ in kept], values, loop_began)

    def _settled(self, entry: Any) -> Any:
        """Numbers stay in their Variables, where they can accumulate; a buffer becomes an ordinary array."""
        return map_leaves(lambda leaf: leaf.held if isinstance(leaf, Variable) and leaf.held.is_array else leaf, entry)

    def negate(self, test: Any) -> Any:
        return self.e.operator("logical_not", [test])

    def _check_nesting(self) -> None:
        if self.e.depth() > _DEEPEST_NESTING:
            self.refuse(f"loops and branches nest more than {_DEEPEST_NESTING} deep here; flatten them")

    def _attempt(self, body: Callable[[], Any], before: Names) -> Names | None:
        """The names after one side of a branch, unless it raises."""
        frame = self.frame
        frame.names = dict(before)
        try:
            body()
        except Unreachable:
            return None
        return frame.names

    def branch(
        self, test: Any, then: Callable[[], Any], otherwise: Callable[[], Any], live: set[str], node: Any
    ) -> None:
        if not isinstance(test, Value):
            (then if test else otherwise)()
            return
        e, frame = self.e, self.frame
        before, depth, began = frame.names, e.depth(), e.now()
        self._check_nesting()
        e.begin_if(test)
        first = self._attempt(then, before)
        if first is None:
            # The other side is all that can follow, so it needs no branch.
            e.end()
            frame.names = before
            otherwise()
            return
        e.enter(1)
        second = self._attempt(otherwise, before)
        self.at(node)
        if second is None or (e.is_decidable(test) and not self._only_numbers_differ(first, second, live)):
            e.abandon(depth, began)
            frame.names = before
            if second is None:
                self.branch(self.negate(test), otherwise, then, live, node)
            else:
                (then if self.constant(test, "this condition") else otherwise)()
            return
        self._merge(test, first, second, live, depth, began)

    def _only_numbers_differ(self, first: Names, second: Names, live: set[str]) -> bool:
        def compare(a: Any, b: Any) -> None:
            sides = [_example(side) for side in (a, b) if side is not _UNBOUND]
            numbers = all(is_numeric(side) and not is_array(side) for side in sides)
            dtypes = {side.dtype for side in sides if isinstance(side, Value) and not side.weak}
            if not _same(a, b) and (not numbers or len(dtypes) > 1):
                raise _Mismatch

        try:
            for name in live:
                _zip_leaves(compare, _entry(first, name), _entry(second, name))
        except _Mismatch:
            return False
        return True

    def _merge(self, test: Any, first: Names, second: Names, live: set[str], depth: int, began: int) -> None:
        e = self.e
        differing: list[tuple[str, Any, Any, Any]] = []

        def compare(name: str, a: Any, b: Any) -> Any:
            if _same(a, b):
                return a
            if (a is _UNBOUND or b is _UNBOUND) and not is_numeric(_example(b if a is _UNBOUND else a)):
                return b if a is _UNBOUND else a
            differing.append((name, a, b, self._common_type(a, b, depth, name)))
            return _Carried(differing[-1][3])

        merged = {}
        for name in _with_flags(first.keys() | second.keys(), live):
            try:
                merged[name] = _zip_leaves(functools.partial(compare, name), _entry(first, name), _entry(second, name))
            except _Mismatch as mismatch:
                self._refuse_mismatch(name, mismatch)

        plain = all(is_numeric(side) and not is_array(side) for _, a, b, _ in differing for side in (a, b))
        if plain and e.is_idle_branch():
            e.abandon(depth, began)
            results = [e.select_number(test, a, b, like) for _, a, b, like in differing]
        else:
            results = [self._variable_for(name, (a, b), like, depth) for name, a, b, like in differing]
            for region in (1, 0):
                e.enter(region)
                self._write([(variable, sides[1 + region]) for variable, sides in zip(results, differing, strict=True)])
            e.end()
        ordered = iter(self._settled(results))
        self.frame.names = _tidy(
            {
                name: map_leaves(lambda leaf: next(ordered) if isinstance(leaf, _Carried) else leaf, entry)
                for name, entry in merged.items()
            }
        )

    def _variable_for(self, name: str, entries: Iterable[Any], like: Any, depth: int) -> Any:
        """A Variable that already holds the name, or a new one."""
        for entry in entries:
            if isinstance(entry, Variable) and entry.depth <= depth and self.e.same_type(entry.held, like):
                return entry
        return self.e.declare(like, depth, name.lstrip("."))

    def choose(self, test: Any, then: Callable[[], Any], otherwise: Callable[[], Any], node: Any) -> Any:
        """A conditional expression."""
        live = {_TEMPORARY, *(name for name in self.frame.names if not name.endswith("?"))}
        self.branch(test, lambda: self.bind(_TEMPORARY, then()), lambda: self.bind(_TEMPORARY, otherwise()), live, node)
        return self.read(self.frame.names.pop(_TEMPORARY))

    def loop(
        self,
        node: Any,
        iteration: Callable[[], None],
        may_unroll: bool = False,
        may_rotate: bool = False,
        parallel: bool = False,
    ) -> None:
        """Traces `iteration`, which begins a loop and fills it, until the types that it carries settle."""
        e, frame = self.e, self.frame
        assigned = frame.definition.loops[node].assigned
        # A name that the loop binds first is each iteration's own, unless a sequential loop is seen to pass it on.
        outliving = {
            RESULT,
            *(name for owner, name in self.outliving if owner is frame.definition.node and not parallel),
        }
        carried = _with_flags(assigned & (frame.names.keys() | outliving), frame.definition.live[node])
        before = {name: _entry(frame.names, name) for name in carried}
        others = {name: entry for name, entry in frame.names.items() if name.removesuffix("?") not in assigned}
        # Most arrays are updated in place and most bound flags stay true, so those are carried only once they change.
        types = {
            name: entry if entry is True and name.endswith("?") else map_leaves(self._first_guess, entry)
            for name, entry in before.items()
        }
        depth = e.depth()
        self._check_nesting()
        while True:
            self.at(node)
            attempt_began = e.now()
            head = self._enter_loop(before, types, depth)
            began = e.now()
            shared = frame.shared
            frame.shared = shared | {k: v for k, v in head.items() if isinstance(v, Variable)} if parallel else shared
            try:
                end = self._attempt(
                    iteration, others | _tidy({name: self._settled(entry) for name, entry in head.items()})
                )
            finally:
                frame.shared = shared
            self.at(node)
            if may_rotate and end is not None and (period := _rotation_period(head, end)) > 1:
                raise BuffersRotate(period)
            writes = [] if end is None else self._back_edge(head, end, types, depth, may_unroll)
            if writes is not None:
                break
            e.abandon(depth, attempt_began)
        self._write(writes, began)
        while e.depth() > depth:
            e.end()
        frame.names = others | _tidy({name: self._settled(entry) for name, entry in head.items()})

    def _first_guess(self, leaf: Any) -> Any:
        example = _example(leaf)
        return (
            _Carried(self.e.common_type(example, example, 0, ""))
            if is_numeric(example) and not is_array(example)
            else leaf
        )

    def _enter_loop(self, before: Names, types: Names, depth: int) -> Names:
        writes: Writes = []

        def enter(name: str, leaf: Any, kind: Any) -> Any:
            if not isinstance(kind, _Carried):
                return kind
            writes.append((self._variable_for(name, [leaf], kind.like, depth), leaf))
            return writes[-1][0]

        head = {name: _zip_leaves(functools.partial(enter, name), entry, types[name]) for name, entry in before.items()}
        self._write(writes)
        return head

    def _back_edge(self, head: Names, end: Names, types: Names, depth: int, may_unroll: bool) -> Writes | None:
        """What to write at the end of an iteration; None if `types` had to change."""
        writes: Writes = []
        widened = []

        def meet(name: str, start: Any, leaf: Any) -> Any:
            if may_unroll and is_array(leaf) and leaf is not start:
                raise ArrayRebound
            if isinstance(start, Variable):
                like = self._common_type(start, leaf, depth, name)
                writes.append((start, leaf))
                if self.e.same_type(like, start.held):
                    return _Carried(like)
            elif _same(start, leaf) or (start is _UNBOUND and isinstance(leaf, Tile)):
                return start
            widened.append(name)
            if start is _UNBOUND and not is_numeric(_example(leaf)):
                return leaf
            return _Carried(self._common_type(start, leaf, depth, name))

        for name, entry in head.items():
            try:
                types[name] = _zip_leaves(functools.partial(meet, name), entry, _entry(end, name))
            except _Mismatch as mismatch:
                self._refuse_mismatch(name, mismatch)
        return None if widened else writes
