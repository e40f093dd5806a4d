"""The functions that a kernel may call. Each takes the tracer, and then the arguments of the one that it stands for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

Function = Callable[..., Any]
_F = TypeVar("_F", bound=Function)

# Keyed by id, since a callee need not be hashable. The libraries that own the keys keep them alive.
FUNCTIONS: dict[int, Function] = {}
FOLDED: set[int] = set()  # Called while tracing, if every argument is a compile-time value.
SUBSCRIPTED: dict[int, Function] = {}  # Objects such as np.mgrid, which take the items of a subscript.

METHODS: dict[str, Function] = {}
PROPERTIES: dict[str, Function] = {}
TILE_PROPERTIES: dict[str, Function] = {}
UFUNC_METHODS: dict[str, Function] = {}
LIST_METHODS: dict[str, Function] = {}
DICT_METHODS: dict[str, Function] = {}
STRING_METHODS: dict[str, Function] = {}


@dataclass(frozen=True, eq=False)
class Bound:
    function: Function
    holder: Any
    name: str


def implements(*originals: Any, method: str | None = None, folded: bool = False) -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        for original in originals:
            FUNCTIONS[id(original)] = function
            if folded:
                FOLDED.add(id(original))
        if method:
            METHODS[method] = function
        return function

    return register
