"""The names, lists and dicts whose values cross from one iteration of a loop to the next."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tilery._trace.containers import Watch, must_grow
from tilery._trace.flow import RESULT
from tilery._trace.merging import (
    UNBOUND,
    Carried,
    Merging,
    Mismatch,
    Names,
    Writes,
    entry_of,
    example_of,
    map_new,
    same,
    with_flags,
    zip_leaves,
)
from tilery._trace.values import Tile, Variable, is_array, is_numeric

_LONGEST_ROTATION = 4

# Begins a loop and fills it. It calls its argument on entering each of the loop's regions, which brings the names in.
Iteration = Callable[[Callable[[], None]], None]


class BetterUnrolled(Exception):
    """A loop's body rebinds the name of an array, or changes the length of a list."""


class BuffersRotate(Exception):
    """A loop's body passes arrays round among their names, which are back in place after `period` iterations."""

    def __init__(self, period: int, sources: dict[str, str]) -> None:
        self.period = period
        self.sources = sources  # For each of those names, the one whose array it gets.


@dataclass
class _Loop:
    """What is known so far of the values that a loop carries."""

    watch: Watch
    depth: int
    before: Names
    others: Names  # The names that it leaves alone.
    types: Names  # As `before`, with Carried for the leaves that change.
    ambiguous: set[str] = field(default_factory=set)
    rebinds_array: bool = False
    changes_shape: bool = False


def _check_rotation(head: Names, end: Names) -> None:
    owners = {id(entry): name for name, entry in head.items() if not isinstance(entry, Variable) and is_array(entry)}
    source = {name: owners[id(end[name])] for name in owners.values() if id(end.get(name)) in owners}
    source = {name: origin for name, origin in source.items() if name != origin}
    if not source or set(source) != set(source.values()):
        return
    holder = dict(source)
    for period in range(1, _LONGEST_ROTATION + 1):
        if all(name == origin for name, origin in holder.items()):
            raise BuffersRotate(period, source)
        holder = {name: source[origin] for name, origin in holder.items()}


class Carrying(Merging):
    def loop(
        self,
        node: Any,
        iteration: Iteration,
        unrolls: Callable[[int, bool], bool] = lambda operations, changes_shape: False,
        may_rotate: bool = False,
        parallel: bool = False,
    ) -> None:
        """Traces `iteration` until the types that it carries settle.

        `unrolls` is asked whether to raise BetterUnrolled, given the body's size and whether a shape changes in it.
        """
        e, frame = self.e, self.frame
        self.check_nesting()
        loop = self._first_guess(node, parallel)
        while True:
            self.at(node)
            attempt_began, operations = e.now(), e.op_count()
            head = self._enter(loop)
            began = e.now()
            shared = frame.shared
            frame.shared = shared | {k: v for k, v in head.items() if isinstance(v, Variable)} if parallel else shared
            enter = functools.partial(self.install, head, loop.watch, loop.ambiguous, loop.others)
            try:
                end = self.attempt(functools.partial(iteration, enter), frame.names, loop.watch)
            finally:
                frame.shared = shared
            self.at(node)
            if end is None:
                writes: Writes | None = []
                break
            if may_rotate:
                _check_rotation(head, end)
            changed = loop.watch.changed(end)
            growing = {name for name in changed if must_grow(loop.watch.before[name], end[name])}
            writes = None if growing or self._carry(loop, changed) else self._back_edge(loop, head, end)
            if (growing or loop.rebinds_array) and unrolls(e.op_count() - operations, loop.changes_shape):
                raise BetterUnrolled
            if writes is not None:
                break
            e.abandon(loop.depth, attempt_began)
            if growing:
                self.grow_lists(loop.watch, node, [end], growing)
                loop = self._first_guess(node, parallel)
        self.write(writes or [], began)
        while e.depth() > loop.depth:
            e.end()
        enter()

    def _first_guess(self, node: Any, parallel: bool) -> _Loop:
        frame = self.frame
        assigned = frame.definition.loops[node].assigned
        # A name that the loop binds first is each iteration's own, unless a sequential loop is seen to pass it on.
        outliving = {name for owner, name in self.lessons.outliving if owner is frame.definition.node and not parallel}
        carried = with_flags(assigned & (frame.names.keys() | outliving | {RESULT}), frame.definition.live[node])
        before = {name: entry_of(frame.names, name) for name in carried}
        others = {name: entry for name, entry in frame.names.items() if name.removesuffix("?") not in assigned}
        watch = self.watch()
        # Most arrays are updated in place and most bound flags stay true, so those are carried only once they change.
        types = {
            name: entry if entry is True and name.endswith("?") else map_new(self._carry_number, entry, watch)
            for name, entry in before.items()
        }
        return _Loop(watch, self.e.depth(), before, others, types)

    def _carry_number(self, leaf: Any, held: bool) -> Any:
        example = example_of(leaf)
        is_number = is_numeric(example) and not is_array(example)
        return Carried(self.e.common_type(example, example, 0, "")) if is_number and not held else leaf

    def _carry(self, loop: _Loop, changed: set[str]) -> bool:
        """Carries the contents of the lists and dicts that have changed. Returns whether any is new."""
        new = sorted(changed - loop.before.keys())
        for name in new:
            loop.before[name] = loop.types[name] = loop.watch.before[name]
        return bool(new)

    def _enter(self, loop: _Loop) -> Names:
        writes: Writes = []

        def enter(name: str, leaf: Any, kind: Any) -> Any:
            if not isinstance(kind, Carried):
                return kind
            writes.append((self.variable_for(name, [leaf], kind.like, loop.depth), leaf))
            return writes[-1][0]

        head = {}
        for name, entry in loop.before.items():
            met: list[Any] = []
            head[name] = zip_leaves(functools.partial(enter, name), entry, loop.types[name], loop.watch, met)
            if name not in loop.watch.containers and self.is_ambiguous(met, [*loop.before.values(), loop.others]):
                loop.ambiguous.add(name)
        self.write(writes)
        return head

    def _back_edge(self, loop: _Loop, head: Names, end: Names) -> Writes | None:
        """What to write at the end of an iteration; None if what the loop carries had to change."""
        writes: Writes = []
        widened = []

        def meet(name: str, start: Any, leaf: Any) -> Any:
            loop.rebinds_array |= is_array(leaf) and leaf is not start
            if not isinstance(start, Variable):
                if same(start, leaf) or (start is UNBOUND and isinstance(leaf, Tile)):
                    return start
                widened.append(name)
                if start is UNBOUND and not is_numeric(example_of(leaf)):
                    return self.outlasting(leaf, loop.depth)
            like = self.common_type(start, leaf, loop.depth, name)
            loop.changes_shape |= is_array(leaf) and not self.e.same_type(like, leaf)
            if isinstance(start, Variable):
                writes.append((start, leaf))
                if not self.e.same_type(like, start.held):
                    widened.append(name)
            return Carried(like)

        kept = [loop.others, *(end.get(name) for name in head)]
        for name, entry in head.items():
            met: list[Any] = []
            try:
                types = zip_leaves(functools.partial(meet, name), entry, entry_of(end, name), loop.watch, met)
            except Mismatch as mismatch:
                self.refuse_mismatch(name, mismatch)
            loop.types[name] = types
            if name not in loop.ambiguous and self.is_ambiguous(met, kept):
                loop.ambiguous.add(name)
                widened.append(name)
        return None if widened else writes
