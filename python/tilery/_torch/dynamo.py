"""What Dynamo sees of a kernel's call: one node of its graph, and code that gives the results their containers."""

import dataclasses
from typing import Any

import torch

from tilery import _kernel
from tilery._torch.shapes import SYMBOLIC

_last_outline: list[Any] = [None]  # Dynamo traces on one thread at a time.
_classes: list[type] = []


def _kind_of(container: Any) -> Any:
    """A name or a place in `_classes`, since Dynamo cannot hold a class as a constant."""
    if (kind := type(container)) in (tuple, list, dict):
        return kind.__name__
    if kind not in _classes:
        _classes.append(kind)
    return _classes.index(kind)


def _outline_of(thing: Any, leaves: list[Any]) -> Any:
    if isinstance(thing, (torch.Tensor, *SYMBOLIC)):
        leaves.append(thing)
        return len(leaves) - 1
    if isinstance(thing, tuple | list):
        return _kind_of(thing), None, tuple(_outline_of(part, leaves) for part in thing)
    if isinstance(thing, dict) or dataclasses.is_dataclass(type(thing)):
        parts = thing if isinstance(thing, dict) else vars(thing)
        return _kind_of(thing), tuple(parts), tuple(_outline_of(part, leaves) for part in parts.values())
    return (thing,)


def _rebuilt(outline: Any, leaves: Any) -> Any:
    if isinstance(outline, int):
        return leaves[outline]
    if len(outline) == 1:
        return outline[0]
    kind, keys, outlines = outline
    parts = [_rebuilt(part, leaves) for part in outlines]
    named = {key: parts[k] for k, key in enumerate(keys or ())}
    if isinstance(kind, str):
        return {"tuple": tuple(parts), "list": parts, "dict": named}[kind]
    return _classes[kind](*parts) if keys is None else _classes[kind](**named)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _flat_call(key: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """Dynamo records this as it is, and runs it on fake tensors, which the dispatcher hands to `adapted`."""
    leaves: list[Any] = []
    _last_outline[0] = _outline_of(_kernel.BY_KEY[key](*args, **kwargs), leaves)
    return tuple(leaves)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _outline() -> Any:
    return _last_outline[0]


def call(key: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    leaves = _flat_call(key, args, kwargs)
    return _rebuilt(_outline(), leaves)
