"""Values on their way out of a kernel, as results or to be printed."""

import functools
from collections.abc import Callable
from typing import Any

from tilery import _core, _device
from tilery._trace.containers import Containers
from tilery._trace.library import Bound
from tilery._trace.records import Records
from tilery._trace.scope import Closure
from tilery._trace.traced import Assembled
from tilery._trace.values import (
    Field,
    Instance,
    RunTimeList,
    Text,
    Value,
    describe_type,
    is_static,
    is_tree,
    parts_of,
    rebuild,
    resolve,
)


def template_of(t: Containers, thing: Any) -> Any:
    """Nested tuples and Assembled, whose leaves are Values and compile-time values."""
    thing = resolve(t.settle(thing))
    if isinstance(thing, Text):
        fields = tuple(part.value for part in thing.parts if isinstance(part, Field))
        pieces = [part if isinstance(part, str) else Field(None, part.spec, part.conversion) for part in thing.parts]
        return Assembled(functools.partial(_join, pieces), fields)
    if isinstance(thing, RunTimeList):
        if not thing.columns:
            return Assembled(list, ())
        model = map_template(lambda _: None, template_of(t, thing.model))
        assemble = functools.partial(_list_of_rows, model, [column.weak for column in thing.columns])
        return Assembled(assemble, tuple(map(t.e.list_as_array, thing.columns)))
    if isinstance(thing, Records):
        if not thing.is_of_argument or thing.outline.rank == 0:
            t.refuse(f"{describe_type(thing)} can leave a kernel only as a slice of an argument; return its fields")
        return thing.outline
    if not is_tree(thing):
        if not isinstance(thing, Value) and (not is_static(thing) or isinstance(thing, slice | Closure | Bound)):
            t.refuse(f"{describe_type(thing)} cannot leave a kernel; arrays, numbers, tuples, lists and dicts can")
        return thing
    parts = tuple(template_of(t, part) for part in parts_of(thing))
    if isinstance(thing, tuple):
        return rebuild(thing, parts)
    if isinstance(thing, list):
        return Assembled(list, parts)
    kind = thing.kind if isinstance(thing, Instance) else None
    return Assembled(functools.partial(_mapping, kind, tuple(thing)), parts)


def map_template(function: Callable[[Any], Any], template: Any, assemble: bool = False) -> Any:
    """Maps the leaves, and if `assemble`, makes the objects that the template stands for."""
    if isinstance(template, Assembled):
        parts = map_template(function, template.parts, assemble)
        return template.function(parts) if assemble else Assembled(template.function, parts)
    if isinstance(template, tuple):
        return rebuild(template, [map_template(function, part, assemble) for part in template])
    return function(template)


def values_in(template: Any) -> list[Any]:
    found: list[Any] = []
    map_template(lambda leaf: found.append(leaf) if isinstance(leaf, Value) else None, template)
    return found


def format_field(field: Field, value: Any) -> str:
    if field.spec.startswith("%"):
        return field.spec % (value,)
    return format(field.conversion(value) if field.conversion else value, field.spec)


def _join(pieces: list[str | Field], values: tuple[Any, ...]) -> str:
    given = iter(values)
    return "".join(piece if isinstance(piece, str) else format_field(piece, next(given)) for piece in pieces)


def _mapping(kind: type | None, keys: tuple[Any, ...], values: tuple[Any, ...]) -> Any:
    if kind is None:
        return dict(zip(keys, values, strict=True))
    made: Any = object.__new__(kind)
    for key, value in zip(keys, values, strict=True):
        object.__setattr__(made, key, value)
    return made


def _rows(weak: bool, column: Any) -> list[Any]:
    if not weak:
        return list(column)
    return list((_device.to_device(column, "cpu") if isinstance(column, _core.DeviceArray) else column).tolist())


def _list_of_rows(model: Any, weak: list[bool], columns: tuple[Any, ...]) -> list[Any]:
    if model is None:
        return _rows(weak[0], columns[0])
    rows = zip(*map(_rows, weak, columns), strict=True)
    return [map_template(functools.partial(lambda row, _: next(row), iter(row)), model, assemble=True) for row in rows]
