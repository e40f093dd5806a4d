"""What the tracer holds for an expression: a run-time Value, a compile-time object, or tuples and lists of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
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
class Series:
    """What a sequential loop runs over: `item(i) for i in range(start, stop, step)`."""

    start: Any
    stop: Any
    step: Any
    item: Callable[[Any], Any] | None = None


@dataclass(frozen=True, eq=False)
class Space:
    """What ty.tile and ty.grid give."""

    bounds: tuple[tuple[Any, Any], ...]
    sizes: tuple[int, ...] | None  # Of tiles, with 0 for any; None for a grid.
    independent: bool


def is_sequence(thing: Any) -> bool:
    return isinstance(thing, tuple | list)


def is_numeric(thing: Any) -> bool:
    return isinstance(thing, Value | int | float | complex)


def is_array(thing: Any) -> bool:
    return isinstance(thing, Value) and bool(thing.is_array)


def is_static(thing: Any) -> bool:
    return all(map(is_static, thing)) if is_sequence(thing) else not isinstance(thing, Value | Tile | Series | Space)


def rebuild(model: Any, parts: Iterable[Any]) -> Any:
    """A sequence of the model's type, which may be a named tuple."""
    return model._make(parts) if hasattr(model, "_make") else list(parts) if isinstance(model, list) else tuple(parts)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    return rebuild(tree, [map_leaves(function, part) for part in tree]) if is_sequence(tree) else function(tree)


def describe_type(thing: Any) -> str:
    """For a message: "an int", "a float32 array"."""
    if isinstance(thing, Variable):
        thing = thing.held
    if isinstance(thing, Value):
        name = f"{thing.dtype} array" if thing.is_array else thing.dtype
    elif is_sequence(thing):
        name = f"{type(thing).__name__} of length {len(thing)}"
    else:
        name = "iterator" if isinstance(thing, Series | Space) else type(thing).__name__
    return "None" if thing is None else f"{'an' if name[0] in 'aeioAEIO' else 'a'} {name}"
