"""What the tracer holds for an expression: a run-time Value, a compile-time object, or trees of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from tilery import _core

Value = _core.Value
Tile = _core.Tile
Variable = _core.Variable


class NeedsConstant(Exception):
    """A run-time value stands where a compile-time one must. Unrolling a loop around it may help."""


class Retrace(Exception):
    """Tracing has learnt something that it needed earlier."""


class Unreachable(Exception):
    """What is being traced has raised for certain."""


@dataclass(frozen=True, eq=False)
class Guard:
    """A change that a loop over a Series cannot follow."""

    is_broken: Callable[[], bool]
    message: str
    names: frozenset[tuple[Any, str]] = frozenset()  # With their frames: those that the loop may not bind.


@dataclass(frozen=True, eq=False)
class Series:
    """What a sequential loop runs over: `item(i) for i in range(start, stop, step)`."""

    start: Any
    stop: Any
    step: Any
    item: Callable[[Any], Any] | None = None
    # If it is a product: the series that nested loops would run over, and what makes an item of theirs.
    factors: tuple["Series", ...] = ()
    combine: Callable[[tuple[Any, ...]], Any] = tuple
    is_unrolled: bool = False  # Like a tuple, whose items may differ in kind.
    computes: bool = False  # Taking an item runs the user's code, so each is taken once, in order.
    sources: tuple[Any, ...] = ()  # The lists, dicts and vectors that its items are read from.
    has_item: Callable[[Any], Any] | None = None  # At a position, once its lists have been resized.
    guards: tuple[Guard, ...] = ()

    @property
    def lists(self) -> list[Any]:
        return [source for source in self.sources if isinstance(source, list | RunTimeList)]


@dataclass(eq=False)
class Iterator:
    """What Python works out only as it is run over."""

    start: Callable[[], Any]  # Gives a Series or a comprehensions.Generator.
    # In a list, so that it crosses loops and branches. None for the view of a dict, which is never used up.
    is_used: list[Any] | None = field(default_factory=lambda: [False])
    origin: Any = None  # The expression that made it.


@dataclass(frozen=True, eq=False)
class Space:
    """What ty.tile and ty.grid give."""

    bounds: tuple[tuple[Any, Any], ...]
    sizes: tuple[int, ...] | None  # Of tiles, with 0 for any; None for a grid.
    independent: bool


@dataclass(eq=False)
class RunTimeList:
    """A list whose length is found at run time. Its items are trees of one structure, with a column for each leaf."""

    key: Any  # Stands for it from one trace to the next.
    depth: int
    first_length: Any
    model: Any = None  # An item, of values that only have types; None until one is seen.
    columns: list[Any] = field(default_factory=list)
    resizes: int = 0  # How many changes of its length have been traced.


@dataclass(frozen=True, eq=False)
class Grown:
    """The only content of a list that has become a RunTimeList, through which all that refer to it find that."""

    into: RunTimeList


class Instance(dict[str, Any]):
    """An object that a kernel has made, or a dataclass that it is given, as its attributes."""

    def __init__(self, kind: type, attributes: Iterable[tuple[str, Any]] = ()) -> None:
        super().__init__(attributes)
        self.kind = kind


class Structure:
    """What records.Records is to the modules that it is built on."""

    description: str


@dataclass(frozen=True, eq=False)
class Field:
    value: Any  # From exporting.template_of.
    spec: str  # As in an f-string, or a whole % directive.
    conversion: Callable[[Any], str] | None = None


@dataclass(frozen=True, eq=False)
class Text:
    """A string that shows run-time values."""

    parts: tuple[str | Field, ...]


def is_sequence(thing: Any) -> bool:
    return isinstance(thing, tuple | list)


def is_numeric(thing: Any) -> bool:
    return isinstance(thing, Value | int | float | complex)


def is_array(thing: Any) -> bool:
    return isinstance(thing, Value) and bool(thing.is_array)


def is_container(thing: Any) -> bool:
    return isinstance(thing, list | dict)


def is_view(thing: Any) -> bool:
    return isinstance(thing, Iterator) and thing.is_used is None


def is_tree(thing: Any) -> bool:
    return isinstance(thing, tuple | list | dict)


def parts_of(tree: Any) -> Any:
    return tree.values() if isinstance(tree, dict) else tree


def is_static(thing: Any) -> bool:
    if is_tree(thing):
        return all(map(is_static, parts_of(thing)))
    return not isinstance(thing, Value | Tile | Series | Iterator | Space | RunTimeList | Grown | Text | Structure)


def resolve(thing: Any) -> Any:
    """The RunTimeList that a list has become, or else the thing itself."""
    return thing[0].into if isinstance(thing, list) and thing and isinstance(thing[0], Grown) else thing


def rebuild(model: Any, parts: Iterable[Any]) -> Any:
    """A tree of the model's type, which may be a named tuple, and with its keys."""
    if isinstance(model, dict):
        entries = zip(model, parts, strict=True)
        return Instance(model.kind, entries) if isinstance(model, Instance) else dict(entries)
    return model._make(parts) if hasattr(model, "_make") else list(parts) if isinstance(model, list) else tuple(parts)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """Lists and dicts are copied."""
    return rebuild(tree, [map_leaves(function, part) for part in parts_of(tree)]) if is_tree(tree) else function(tree)


def leaves_of(tree: Any) -> list[Any]:
    return [leaf for part in parts_of(tree) for leaf in leaves_of(part)] if is_tree(tree) else [tree]


def same_structure(a: Any, b: Any) -> bool:
    """Whether two trees have parts that correspond."""
    if isinstance(a, dict) and isinstance(b, dict):
        return list(a) == list(b) and getattr(a, "kind", None) is getattr(b, "kind", None)
    return is_sequence(a) and is_sequence(b) and len(a) == len(b)


def describe_type(thing: Any) -> str:
    """For a message: "an int", "a float32 array"."""
    thing = thing.held if isinstance(thing, Variable) else resolve(thing)
    if isinstance(thing, Value):
        name = f"{thing.dtype} array" if thing.is_array else thing.dtype
    elif is_sequence(thing):
        name = f"{type(thing).__name__} of length {len(thing)}"
    elif isinstance(thing, dict):
        name = f"{thing.kind.__name__ if isinstance(thing, Instance) else 'dict'} with {list(thing)}"
    elif isinstance(thing, Structure):
        name = thing.description
    elif isinstance(thing, RunTimeList | Grown):
        name = "list whose length is found at run time"
    else:
        name = "iterator" if isinstance(thing, Series | Iterator | Space) else type(thing).__name__
        name = "str" if isinstance(thing, Text) else name
    return "None" if thing is None else f"{'an' if name[0] in 'aeioAEIO' else 'a'} {name}"
