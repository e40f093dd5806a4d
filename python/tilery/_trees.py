"""The tuples, lists, dicts and dataclasses that hold a call's arrays."""

import copy
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any


def _parts(thing: Any) -> dict[Any, Any]:
    if isinstance(thing, tuple | list):
        return dict(enumerate(thing))
    if dataclasses.is_dataclass(thing) and not isinstance(thing, type):
        return {field.name: getattr(thing, field.name) for field in dataclasses.fields(thing)}
    return thing if isinstance(thing, dict) else {}


def leaves(tree: Any) -> Iterator[Any]:
    if not (parts := _parts(tree)):
        yield tree
    for part in parts.values():
        yield from leaves(part)


def converted(convert: Callable[[Any], Any], tree: Any) -> Any:
    """Maps the leaves. A container is copied only if something in it changes."""
    if not (before := _parts(tree)):
        return convert(tree)
    after = {key: converted(convert, part) for key, part in before.items()}
    if all(after[key] is part for key, part in before.items()):
        return tree
    if isinstance(tree, tuple | list):
        return getattr(tree, "_make", type(tree))(after.values())
    if isinstance(tree, dict):
        return after
    copied = copy.copy(tree)
    for name, part in after.items():
        object.__setattr__(copied, name, part)
    return copied
