"""Structured arrays, which the tracer holds as an array for each field."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tilery import _core, _records
from tilery._trace.values import Structure, Value, describe_type, is_array, is_numeric

if TYPE_CHECKING:
    from tilery._trace.scope import Scope

Items = tuple[Any, ...]


def _view(t: "Scope", array: Any, items: Items, inner_axes: int) -> Any:
    """Indexes all but the last few axes, and gives an array even if none is left."""
    rest = () if any(item is ... for item in items) else (...,)
    return t.e.get_item(array, [*items, *rest, *[slice(None)] * inner_axes])


class Records(Structure):
    """An array of records or, with no axes, one record."""

    def __init__(self, dtype: np.dtype[Any], outline: Any, fields: dict[_records.Path, Any], attributes: bool) -> None:
        self.description = "structured array" if outline.rank else "record"
        self.dtype = dtype
        self.outline = outline  # An array of its shape.
        self.attributes = attributes  # Whether its fields are attributes too, as a recarray's are.
        self.is_of_argument = False  # Whether `outline` is the view that the caller would be given.
        self._fields = fields
        # Each with the rank that it applies to. They wait until a field is used, which spares the others their checks.
        self._subscripts: tuple[tuple[Items, int], ...] = ()

    @classmethod
    def of_argument(cls, t: "Scope", name: str, array: np.ndarray[Any, Any], outline: Any, add: Any) -> "Records":
        """`add(name, view)` makes each block a run-time argument."""
        fields = {}
        for block, view in zip(_records.blocks_in(array.dtype), _core.blocks_of(array), strict=True):
            value = add(f"{name}.{'_'.join('.'.join(field.path) for field in block.fields)}", view)
            *leading, _ = value.shape
            t.constant(value.shape[array.ndim :], "the size of a record")
            for path, start, shape in block.fields:
                part = t.e.get_item(value, [..., slice(start, start + math.prod(shape)) if shape else start])
                fields[path] = t.e.reshape(part, [*leading, *shape]) if len(shape) > 1 else part
        records = cls(array.dtype, outline, fields, isinstance(array, np.recarray))
        records.is_of_argument = True
        return records

    def has_attribute(self, name: str) -> bool:
        """Whether a field goes by this attribute. NumPy's own attributes come first."""
        return self.attributes and name in (self.dtype.names or ()) and not hasattr(np.ndarray, name)

    def _column(self, t: "Scope", path: _records.Path) -> Any:
        array = self._fields[path]
        for items, rank in self._subscripts:
            array = _view(t, array, items, array.rank - rank)
        return array

    def field(self, t: "Scope", name: str) -> Any:
        """A view: an array, or more Records."""
        if name not in (self.dtype.names or ()):
            t.refuse(f"no field of name {name}; there are {', '.join(self.dtype.names or ())}", "ValueError")
        if (name,) in self._fields:
            return self._column(t, (name,))
        dtype = self.dtype[name]
        inner = {path[1:]: self._column(t, path) for path in self._fields if path[0] == name}
        if not inner:
            t.refuse(f"field '{name}' has dtype {dtype}, which kernels do not support; use it outside")
        widened = t.e.get_item(self.outline, [..., *[None] * dtype.ndim])
        outline = t.e.broadcast_to(widened, [*self.outline.shape, *dtype.shape])
        return Records(dtype.base, outline, inner, self.attributes)

    def get_item(self, t: "Scope", index: Any) -> Any:
        if isinstance(index, str):
            found = self.field(t, index)
            return t.e.get_item(found, []) if is_array(found) and found.rank == 0 else found
        items = self._items(t, index)
        rank = self.outline.rank
        result = Records(self.dtype, _view(t, self.outline, items, 0), self._fields, self.attributes)
        result._subscripts = (*self._subscripts, (items, rank))
        # Index arrays copy, so the fields are read now.
        if any(is_array(item) or isinstance(item, list | tuple) for item in items):
            fields = {path: result._column(t, path) for path in self._fields}
            return Records(self.dtype, result.outline, fields, self.attributes)
        result.is_of_argument = self.is_of_argument
        return result

    def _items(self, t: "Scope", index: Any) -> Items:
        if isinstance(index, list) and any(isinstance(item, str) for item in index):
            t.refuse("a kernel takes one field at a time; index with each name by itself")
        return index if isinstance(index, tuple) else (index,)

    def place(self, t: "Scope", index: Any) -> tuple[Any, Items]:
        """The array and subscripts that `self[index] += ...` updates."""
        found = self.field(t, index) if isinstance(index, str) else None
        if not isinstance(found, Value):
            t.refuse("records have no arithmetic; update one field at a time", "TypeError")
        return found, (...,) if found.rank else ()

    def set_item(self, t: "Scope", index: Any, value: Any) -> None:
        if not isinstance(index, str):
            self._assign(t, self._items(t, index), value)
        elif isinstance(found := self.field(t, index), Records):
            found._assign(t, (...,), value)
        else:
            t.e.set_item(*self.place(t, index), value)

    def _assign(self, t: "Scope", items: Items, value: Any) -> None:
        """Fields are matched by their positions, as in NumPy."""
        names = self.dtype.names or ()
        if isinstance(value, Records):
            parts = [value.get_item(t, name) for name in value.dtype.names or ()]
        elif isinstance(value, tuple):
            parts = list(value)
        elif is_numeric(value) and not is_array(value):
            parts = [value] * len(names)
        else:
            t.refuse(f"records can be assigned records, a tuple or a number, not {describe_type(value)}", "TypeError")
        if len(parts) != len(names):
            t.refuse(f"cannot assign {len(parts)} values to a record of {len(names)} fields", "ValueError")
        rest = () if any(item is ... for item in items) else (...,)
        for k, (name, part) in enumerate(zip(names, parts, strict=True)):
            if isinstance(value, Records) and value.dtype[k].shape != self.dtype[name].shape:
                t.refuse(f"field '{name}' has another shape in the records assigned; assign it by itself", "ValueError")
            target, whole = self.field(t, name), (*items, *rest, *[slice(None)] * self.dtype[name].ndim)
            if isinstance(target, Records):
                target._assign(t, whole, part)
            else:
                t.e.set_item(target, whole, part)

    def copy(self, t: "Scope") -> "Records":
        fields = {path: t.e.array(self._column(t, path), None) for path in self._fields}
        return Records(self.dtype, self.outline, fields, self.attributes)
