"""Lists and dicts. The tracer changes real ones, and watches which of them a loop or branch has changed."""

import collections
import functools
from collections.abc import Callable, Iterable
from typing import Any

from tilery import _core
from tilery._trace.library import Bound
from tilery._trace.scope import Closure, Frame, Scope
from tilery._trace.values import (
    Grown,
    Iterator,
    NeedsConstant,
    Retrace,
    RunTimeList,
    Value,
    describe_type,
    is_array,
    is_container,
    is_numeric,
    is_tree,
    leaves_of,
    map_leaves,
    parts_of,
    rebuild,
    resolve,
    same_structure,
)

_COPIED = "its items are copies, since a loop or branch has changed the list that held it; assign a whole item instead"


def find_containers(roots: Iterable[Any]) -> tuple[dict[int, Any], collections.Counter[int]]:
    """The lists and dicts that can be reached, by id, and the number of references to each."""
    found: dict[int, Any] = {}
    references: collections.Counter[int] = collections.Counter()
    frames: set[Frame] = set()
    pending = list(roots)
    while pending:
        thing = pending.pop()
        if isinstance(thing, Value):
            continue
        if isinstance(thing, tuple):
            pending += thing
        elif is_container(thing):
            references[id(thing)] += 1
            if id(thing) not in found:
                found[id(thing)] = thing
                pending += parts_of(thing)
        elif isinstance(thing, Frame) and thing not in frames:
            frames.add(thing)
            pending += [thing.parent, *thing.names.values(), *([thing.cells] if thing.cell_names else [])]
        elif isinstance(thing, Closure):
            pending += [thing.frame, *thing.defaults.values()]
        elif isinstance(thing, Bound):
            pending.append(thing.holder)
        elif isinstance(thing, Iterator):
            pending.append(thing.is_used)
    return found, references


def copy_of(container: Any) -> Any:
    return rebuild(container, parts_of(container))


def refill(container: Any, contents: Any) -> None:
    container.clear()
    container.update(contents) if isinstance(container, dict) else container.extend(contents)


class Watch:
    """The lists and dicts that exist as a loop or branch begins. Each has a name, under which its contents merge."""

    def __init__(self, frames: Iterable[Frame]) -> None:
        found, _ = find_containers(frames)
        self.ids = set(found)
        self.containers = {f".contents{k}": container for k, container in enumerate(found.values())}
        self.before = self.contents()

    def contents(self) -> dict[str, Any]:
        return {name: copy_of(container) for name, container in self.containers.items()}

    def restore(self) -> None:
        for name, container in self.containers.items():
            refill(container, self.before[name])

    def changed(self, contents: dict[str, Any]) -> set[str]:
        return {
            name
            for name, before in self.before.items()
            if not same_structure(before, contents[name])
            or any(a is not b for a, b in zip(parts_of(before), parts_of(contents[name]), strict=True))
        }


def must_grow(a: Any, b: Any) -> bool:
    """Whether the contents that a changed list has on two paths can only merge in a RunTimeList."""
    return isinstance(a, list) and (len(a) != len(b) or resolve(a) is not a or resolve(b) is not b)


class Containers(Scope):
    def watch(self) -> Watch:
        return Watch([self.frame, *self.callers])

    def changeable(self, container: Any) -> Any:
        if id(container) in self.frozen:
            kind = getattr(container, "kind", type(container))
            self.refuse(f"this {kind.__name__} cannot be changed: {self.frozen[id(container)][1]}")
        self.changes[id(container)] += 1
        return container

    def settle(self, thing: Any) -> Any:
        """The items of an Iterator, as a tuple, a list or a Series that may be read in any order. Else the thing."""
        raise NotImplementedError

    def grow(self, container: list[Any], key: Any, versions: Iterable[Any] = ()) -> RunTimeList:
        """Makes a list a RunTimeList here. `versions` are contents that it will have, which show the items' type."""
        grown = RunTimeList(key, self.e.depth(), len(container))
        seen = [resolve(version) for version in (container, *versions)]
        examples = [item for v in seen for item in ([v.model] if isinstance(v, RunTimeList) else v) if item is not None]
        self._declare(grown, examples)
        for position, item in enumerate(container):
            self.set_in_list(grown, position, item)
        container[:] = [Grown(grown)]
        return grown

    def collect(self, count: Any, item: Callable[[Any], Any]) -> RunTimeList:
        """`[item(k) for k in range(count)]`, where `item` changes nothing."""
        collected = RunTimeList(self.place, self.e.depth(), count)
        self.repeat(count, lambda k: self.set_in_list(collected, k, item(k)))
        return collected

    def repeat(self, count: Any, body: Callable[[Any], None]) -> None:
        """A loop across which no name is carried."""
        body(self.e.begin_for(self.e.make_steps(0, count, 1), _core.Mode.SERIAL, ""))
        self.e.end()

    def _declare(self, grown: RunTimeList, examples: list[Any]) -> None:
        if not examples:
            return
        for example in examples:
            self._check_item(examples[0], example)
        likes = []
        for column, leaves in enumerate(zip(*map(leaves_of, examples), strict=True)):
            like = self._common_item(grown, leaves[0], leaves[0])
            if is_array(like) and not self.e.same_type(like, leaves[0]):
                raise NeedsConstant(
                    "a list that grows in a loop or branch holds arrays of one shape, but the shape of this one "
                    "varies; write them into slices of one array"
                )
            if not is_array(like):
                like = functools.reduce(functools.partial(self._common_item, grown), leaves, like)
            if like.weak and (met := self.lessons.item_types.get((grown.key, column))):
                zero = self.e.astype(0, "int64" if met[0] == "int" else met[0])
                like = self._common_item(grown, like, self.e.python_item(zero) if met[1] else zero)
            likes.append(like)
        grown.columns = [self.e.declare_list(like, grown.first_length, grown.depth) for like in likes]
        grown.model = map_leaves(lambda _: likes.pop(0), examples[0])

    def _common_item(self, grown: RunTimeList, a: Any, b: Any) -> Any:
        return self.e.common_type(a, b, grown.depth, "an item of this list")

    def _check_item(self, model: Any, item: Any) -> None:
        if is_tree(model) and same_structure(model, item) and len(model) > 0:
            for a, b in zip(parts_of(model), parts_of(item), strict=True):
                self._check_item(a, b)
        elif not is_numeric(model) or not is_numeric(item) or is_array(model) != is_array(item):
            kinds = " and ".join(dict.fromkeys(map(describe_type, (model, item))))
            raise NeedsConstant(
                "a list whose length or index is found at run time holds numbers, arrays or tuples of them, all of "
                f"one type, not {kinds}; keep each kind in a list or array of its own"
            )

    def _columns_for(self, grown: RunTimeList, item: Any) -> list[tuple[Any, Any]]:
        if grown.model is None:
            self._declare(grown, [item])
        self._check_item(grown.model, item)
        pairs = list(zip(grown.columns, leaves_of(item), strict=True))
        for k, ((column, leaf), model) in enumerate(zip(pairs, leaves_of(grown.model), strict=True)):
            if not self.e.list_can_hold(column, leaf):
                like = self._common_item(grown, model, leaf)
                if self.lessons.item_types.get((grown.key, k)) == (like.dtype, like.weak):
                    self.refuse(f"this list cannot also hold {describe_type(leaf)}; convert its items to one type")
                self.lessons.item_types[grown.key, k] = like.dtype, like.weak
                raise Retrace
        return pairs

    def set_in_list(self, grown: RunTimeList, position: Any, item: Any) -> None:
        for column, leaf in self._columns_for(grown, item):
            self.e.set_list_item(column, position, leaf)

    def append(self, target: Any, item: Any) -> None:
        if not isinstance(target, RunTimeList):
            self.changeable(target).append(item)
            return
        for column, leaf in self._columns_for(self.changeable(target), item):
            self.e.append_to_list(column, leaf)
        target.resizes += 1

    def length_of(self, grown: RunTimeList) -> Any:
        return self.e.list_length(grown.columns[0]) if grown.columns else grown.first_length

    def get_from_list(self, grown: RunTimeList, position: Any) -> Any:
        if not grown.columns:
            self.fail("IndexError", "list index out of range")
        columns = iter(grown.columns)
        item = map_leaves(lambda _: self.e.list_item(next(columns), position), grown.model)
        for container in find_containers([item])[0].values():
            self.freeze(container, _COPIED)
        return item

    def operand(self, thing: Any) -> Any:
        """What NumPy makes of a thing, if that is or holds a RunTimeList."""
        thing = resolve(thing)
        if isinstance(thing, tuple | list):
            parts = [self.operand(part) for part in thing]
            return thing if all(a is b for a, b in zip(parts, thing, strict=True)) else rebuild(thing, parts)
        if not isinstance(thing, RunTimeList):
            return thing
        columns = iter(thing.columns)

        def stacked(model: Any) -> Any:
            if isinstance(model, dict):
                self.refuse("a list of dicts is not an array; collect each key in a list of its own")
            if is_tree(model):
                return self.e.stack([stacked(part) for part in model], 1, None)
            return self.e.list_as_array(next(columns))

        return stacked(thing.model) if thing.columns else self.e.full([0], 0.0, "float64")
