"""The tuples, lists, dicts and dataclasses that hold a call's arrays."""

import copy
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any


def _is_container(kind: type) -> bool:
    return issubclass(kind, tuple | list | dict) or hasattr(kind, "__dataclass_fields__")


def _parts(thing: Any) -> dict[Any, Any]:
    if isinstance(thing, tuple | list):
        return dict(enumerate(thing))
    if isinstance(thing, dict):
        return thing
    return {field.name: getattr(thing, field.name) for field in dataclasses.fields(thing)}


def leaves(tree: Any) -> Iterator[Any]:
    if not _is_container(type(tree)):
        yield tree
        return
    for part in _parts(tree).values():
        yield from leaves(part)


def converted(convert: Callable[[Any], Any], tree: Any) -> Any:
    """Maps the leaves. A mutable container is copied only if something in it changes."""
    if not _is_container(type(tree)):
        return convert(tree)
    if type(tree) is tuple:
        return tuple([converted(convert, part) for part in tree])
    before = _parts(tree)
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
