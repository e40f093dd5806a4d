"""Branches at run time, and the names, lists and dicts whose values cross them. carrying.py does the same for loops."""

import ast
import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NoReturn

from tilery._trace.containers import Containers, Watch, find_containers, must_grow, refill
from tilery._trace.desugar import walrus_targets
from tilery._trace.flow import RESULT
from tilery._trace.scope import bound_flag
from tilery._trace.values import (
    Iterator,
    Retrace,
    RunTimeList,
    Text,
    Unreachable,
    Value,
    Variable,
    describe_type,
    is_array,
    is_container,
    is_numeric,
    is_tree,
    parts_of,
    rebuild,
    resolve,
    same_structure,
)

UNBOUND: Any = object()
_TEMPORARY = ".value"
_DEEPEST_NESTING = 64
_AMBIGUOUS = (
    "a loop or branch chooses between it and another, and one of them has a second name; "
    "change it before the choice, or choose between copies"
)

Names = dict[str, Any]
Writes = list[tuple[Any, Any]]  # Variables, and their new values.


class Mismatch(Exception):
    """Two values that nothing at run time can stand for."""


@dataclass
class Carried:
    """Marks a leaf that needs a Variable."""

    like: Any  # From Emitter.common_type.


def same(a: Any, b: Any) -> bool:
    # By repr, which tells the zeros apart.
    return a is b or (type(a) is type(b) and isinstance(a, int | float | complex | str) and repr(a) == repr(b))


def zip_leaves(function: Callable[[Any, Any], Any], a: Any, b: Any, watch: Watch, met: list[Any] | None = None) -> Any:
    """A list or dict that is watched is a leaf, unless it meets another. Those that do are added to `met`."""
    a, b = resolve(a), resolve(b)
    kept = any(id(one) in watch.ids and (other is one or other is UNBOUND) for one, other in ((a, b), (b, a)))
    if kept or (not is_tree(a) and not is_tree(b)):
        return function(a, b)
    a = rebuild(b, [UNBOUND] * len(b)) if a is UNBOUND else a
    b = rebuild(a, [UNBOUND] * len(a)) if b is UNBOUND else b
    if not same_structure(a, b):
        raise Mismatch(a, b)
    if met is not None:
        met += filter(is_container, (a, b))
    parts = [zip_leaves(function, x, y, watch, met) for x, y in zip(parts_of(a), parts_of(b), strict=True)]
    return rebuild(b if isinstance(a, list) else a, parts)


def map_new(function: Callable[[Any, bool], Any], tree: Any, watch: Watch, held: bool = False) -> Any:
    """Maps leaves, as zip_leaves sees them, and tells `function` whether each is within a list or dict."""
    if not is_tree(tree) or id(tree) in watch.ids:
        return function(tree, held)
    return rebuild(tree, [map_new(function, part, watch, held or is_container(tree)) for part in parts_of(tree)])


def example_of(leaf: Any) -> Any:
    return leaf.held if isinstance(leaf, Variable) else leaf


def entry_of(names: Names, name: str) -> Any:
    if name.endswith("?") and name not in names:
        return name[:-1] in names
    return names.get(name, UNBOUND)


def with_flags(names: Iterable[str], live: set[str]) -> list[str]:
    """The live names, each after its bound flag. The names that tracing invents are never read unbound."""
    kept = sorted(live.intersection(names))
    return [bound_flag(name) for name in kept if not name.startswith(".")] + kept


def _title(name: str) -> str:
    if name.startswith(".contents"):
        return "a list, a dict, a nonlocal name or an item of one"
    return "the result" if name == RESULT else "this expression" if name.startswith(".") else f"'{name}'"


class Merging(Containers):
    def common_type(self, a: Any, b: Any, depth: int, name: str) -> Any:
        a, b = example_of(b if a is UNBOUND else a), example_of(a if b is UNBOUND else b)
        if not is_numeric(a) or not is_numeric(b):
            raise Mismatch(a, b)
        return self.e.common_type(a, b, depth, _title(name))

    def refuse_mismatch(self, name: str, mismatch: Mismatch) -> NoReturn:
        if origins := {side.origin for side in mismatch.args if isinstance(side, Iterator)} - self.lessons.eager:
            self.lessons.eager |= origins
            raise Retrace
        a, b = (describe_type(side) for side in mismatch.args)
        remedy = "give both paths such a value"
        if all(isinstance(side, list | RunTimeList) for side in mismatch.args):
            remedy = "change one list with append or by item, or use arrays"
        self.refuse(
            f"{_title(name)} is {a} on one path and {b} on another, but only numbers and arrays of one "
            f"type can merge at run time; {remedy}"
        )

    def outlasting(self, leaf: Any, depth: int) -> Any:
        """A compile-time object that only one path binds, and that the others leave unread."""
        if isinstance(leaf, Text) or (isinstance(leaf, RunTimeList) and leaf.depth > depth):
            self.refuse(
                f"{describe_type(leaf)} that is made in this loop or branch is used after it; make it beforehand"
            )
        return leaf

    def write(self, writes: Writes, loop_began: int | None = None) -> None:
        # An array that is left unbound keeps its zeros.
        kept = [(v, x) for v, x in writes if x is not v and not (x is UNBOUND and v.held.is_array)]
        values = [False if x is UNBOUND else self.read(x) for _, x in kept]
        self.e.write_variables([variable for variable, _ in kept], values, loop_began)

    def install(self, names: Names, watch: Watch, ambiguous: set[str], others: Names) -> None:
        """Gives the frame its merged names, and the watched lists and dicts their merged contents."""

        def settle(leaf: Any, held: bool) -> Any:
            # Numbers stay in their Variables, where they can accumulate; a buffer becomes an ordinary array.
            if not isinstance(leaf, Variable):
                return leaf
            return self.read(leaf) if held or leaf.changes_shape else leaf.held if leaf.held.is_array else leaf

        self.frame.names = dict(others)
        for name, entry in names.items():
            entry = map_new(settle, entry, watch)
            for key, container in find_containers([entry] if name in ambiguous else [])[0].items():
                if key not in watch.ids:
                    self.freeze(container, _AMBIGUOUS)
            if name in watch.containers:
                refill(watch.containers[name], entry)
            elif entry is not UNBOUND and not (name.endswith("?") and entry is True):
                self.frame.names[name] = entry

    def is_ambiguous(self, met: list[Any], *sides: Iterable[Any]) -> bool:
        """Whether changes to the lists and dicts that a merge has copied could show through another name."""
        if not met:
            return False
        outside = [*self.callers, self.frame.parent, self.frame.cells]
        counts = [find_containers([*outside, *side])[1] for side in sides]
        shared = [container for container in met if any(count[id(container)] > 1 for count in counts)]
        ambiguous = bool(shared) or any(id(container) in self.frozen for container in met)
        for container in shared:
            self.freeze(container, _AMBIGUOUS)
        return ambiguous

    def negate(self, test: Any) -> Any:
        return self.e.operator("logical_not", [test])

    def check_nesting(self) -> None:
        if self.e.depth() > _DEEPEST_NESTING:
            self.refuse(f"loops and branches nest more than {_DEEPEST_NESTING} deep here; flatten them")

    def attempt(self, body: Callable[[], Any], before: Names, watch: Watch) -> Names | None:
        """The names and contents after one side of a branch, unless it raises. Then all is as it was before."""
        frame = self.frame
        frame.names = dict(before)
        try:
            body()
            return frame.names | watch.contents()
        except Unreachable:
            return None
        finally:
            frame.names = before
            watch.restore()

    def grow_lists(self, watch: Watch, node: Any, ends: list[Names], names: Iterable[str]) -> None:
        for name in sorted(names):
            self.grow(watch.containers[name], (node, name), [end[name] for end in ends])

    def branch(
        self, test: Any, then: Callable[[], Any], otherwise: Callable[[], Any], live: set[str], node: Any
    ) -> None:
        if not isinstance(test, Value):
            (then if test else otherwise)()
            return
        e = self.e
        before, depth, began, watch = self.frame.names, e.depth(), e.now(), self.watch()
        self.check_nesting()
        e.begin_if(test)
        first = self.attempt(then, before, watch)
        if first is None:
            # The other side is all that can follow, so it needs no branch.
            e.end()
            otherwise()
            return
        e.enter(1)
        second = self.attempt(otherwise, before, watch)
        self.at(node)
        if second is None:
            e.abandon(depth, began)
            self.branch(self.negate(test), otherwise, then, live, node)
            return
        changed = watch.changed(first) | watch.changed(second)
        if e.is_decidable(test) and not self._only_numbers_differ(first, second, live | changed, watch):
            e.abandon(depth, began)
            (then if self.constant(test, "this condition") else otherwise)()
        elif growing := {name for name in changed if must_grow(first[name], second[name])}:
            e.abandon(depth, began)
            self.grow_lists(watch, node, [first, second], growing)
            self.branch(test, then, otherwise, live, node)
        else:
            self._merge(test, first, second, live | changed, depth, began, watch)

    def _only_numbers_differ(self, first: Names, second: Names, live: set[str], watch: Watch) -> bool:
        def compare(a: Any, b: Any) -> None:
            sides = [example_of(side) for side in (a, b) if side is not UNBOUND]
            numbers = all(is_numeric(side) and not is_array(side) for side in sides)
            dtypes = {side.dtype for side in sides if isinstance(side, Value) and not side.weak}
            if not same(a, b) and (not numbers or len(dtypes) > 1):
                raise Mismatch

        met: list[Any] = []
        try:
            for name in live:
                zip_leaves(compare, entry_of(first, name), entry_of(second, name), watch, met)
        except Mismatch:
            return False
        return not any(id(container) in watch.ids for container in met)

    def _merge(
        self, test: Any, first: Names, second: Names, live: set[str], depth: int, began: int, watch: Watch
    ) -> None:
        e = self.e
        differing: list[tuple[str, Any, Any, Any]] = []

        def compare(name: str, a: Any, b: Any) -> Any:
            if same(a, b):
                return a
            if (a is UNBOUND or b is UNBOUND) and not is_numeric(example_of(b if a is UNBOUND else a)):
                return self.outlasting(b if a is UNBOUND else a, depth)
            differing.append((name, a, b, self.common_type(a, b, depth, name)))
            return Carried(differing[-1][3])

        merged, ambiguous = {}, set()
        kept = with_flags(first.keys() | second.keys(), live)
        changed = {id(watch.containers[name]) for name in kept if name in watch.containers}
        for name in kept:
            met: list[Any] = []
            sides = entry_of(first, name), entry_of(second, name)
            try:
                merged[name] = zip_leaves(functools.partial(compare, name), *sides, watch, met)
            except Mismatch as mismatch:
                self.refuse_mismatch(name, mismatch)
            if any(id(container) in changed for container in met):
                self.refuse(f"this branch both changes a list or dict and rebinds {_title(name)} to or from it")
            if self.is_ambiguous(met, *([side.get(each) for each in kept] for side in (first, second))):
                ambiguous.add(name)

        plain = all(is_numeric(side) and not is_array(side) for _, a, b, _ in differing for side in (a, b))
        if plain and e.is_idle_branch():
            e.abandon(depth, began)
            results = [e.select_number(test, a, b, like) for _, a, b, like in differing]
        else:
            results = [self.variable_for(name, (a, b), like, depth) for name, a, b, like in differing]
            for region in (1, 0):
                e.enter(region)
                self.write([(variable, sides[1 + region]) for variable, sides in zip(results, differing, strict=True)])
            e.end()
        ordered = iter(results)
        filled = {
            name: map_new(lambda leaf, _: next(ordered) if isinstance(leaf, Carried) else leaf, entry, watch)
            for name, entry in merged.items()
        }
        self.install(filled, watch, ambiguous, {})

    def variable_for(self, name: str, entries: Iterable[Any], like: Any, depth: int) -> Any:
        """A Variable that already holds the name, or a new one."""
        for entry in entries:
            if isinstance(entry, Variable) and entry.depth <= depth and self.e.same_type(entry.held, like):
                return entry
        variable = self.e.declare(like, depth, name.lstrip("."))
        if name == RESULT and like.is_array:
            self.e.seal(variable.held, True)
            self.frame.sealed.append(variable.held)
        return variable

    def choose(self, test: Any, then: Callable[[], Any], otherwise: Callable[[], Any], node: Any) -> Any:
        """A conditional expression."""
        if not isinstance(test, Value):
            return (then if test else otherwise)()
        live = {_TEMPORARY, *(name for name in self.frame.names if not name.endswith("?"))}
        live |= walrus_targets(node) if isinstance(node, ast.expr) else set()
        self.branch(test, lambda: self.bind(_TEMPORARY, then()), lambda: self.bind(_TEMPORARY, otherwise()), live, node)
        return self.read(self.frame.names.pop(_TEMPORARY))
