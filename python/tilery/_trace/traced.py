"""What tracing gives to the dispatcher."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple


class Kind(enum.IntEnum):
    NUMBER = 0  # A Python bool, int or float, held in the result's `offset`.
    SCALAR = 1  # A NumPy scalar, held in an output of rank 0.
    ARRAY = 2  # A view of an output or of an argument.
    ARGUMENT = 3  # An array argument itself; no result is filled.


class Base(NamedTuple):
    """The memory that a result views: an output's slot, or the number of a run-time argument."""

    is_output: bool
    number: int


class Slot:
    """A run-time value in the template of a kernel's result. Not a tuple, since templates nest in tuples."""

    __slots__ = ("base", "dtype", "index", "kind", "rank", "returned")

    def __init__(self, returned: Any, dtype: str, rank: int) -> None:
        self.returned = returned
        self.index = returned.slot  # Into TyCall.results; -1 for Kind.ARGUMENT.
        self.kind = Kind(returned.form)
        self.dtype = dtype  # NumPy's name; for Kind.NUMBER, "bool", "int" or "float64".
        self.rank = rank
        self.base = None if self.kind == Kind.NUMBER else Base(returned.in_output, returned.base)


@dataclass(frozen=True, eq=False)
class Assembled:
    """Stands in a template for `function(parts)`: a list, a dict or a string, made once the parts have their values."""

    function: Callable[[tuple[Any, ...]], Any]
    parts: tuple[Any, ...]


MISSING: Any = object()


class Dependency(NamedTuple):
    """A name that was read, and the object seen.

    `holder` is a dict (the value is `holder.get(name, MISSING)`), a closure's cell (its contents), or any other
    object (`getattr(holder, name)`).
    """

    holder: Any
    name: str
    value: Any


class Traced(NamedTuple):
    program: Any  # A _core.Program.
    result: Any  # Nested tuples of Slots, Assembled and compile-time values.
    captured: tuple[Any, ...]  # Global and closure arrays: run-time arguments that follow the call's own.
    dependencies: tuple[Dependency, ...]
    written: tuple[int, ...]  # The run-time arguments that the kernel may write.
    reporter: Callable[[bytes], None]  # Is handed what the kernel prints, as it runs.
