"""Arrays of JAX, CuPy and any other library that DLPack can share, as arguments and results."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tilery import _core, _trees
from tilery._device import borrow, is_dense

_IMMUTABLE = ("jax", "jaxlib", "tensorflow")


def _package_of(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def is_foreign(kind: type) -> bool:
    read_directly = np.ndarray, _core.DeviceArray, getattr(sys.modules.get("torch"), "Tensor", np.ndarray)
    return hasattr(kind, "__dlpack__") and not issubclass(kind, read_directly)


def borrowed(thing: Any) -> Any:
    """A DeviceArray over a foreign array's memory. Anything else is returned as it is."""
    kind = type(thing)
    if not is_foreign(kind):
        return thing
    if _package_of(kind) not in _IMMUTABLE:
        return borrow(thing)
    if kind.__name__.endswith("Tracer"):
        raise TypeError(
            "a kernel needs an array's memory, which it has not under jax.jit, grad or vmap. Call the kernel outside, "
            "or through jax.pure_callback."
        )
    return _core.read_only(borrow(thing))


def call(function: Callable[[Any], Any], arguments: Any) -> Any:
    """Calls a function of a tree on borrowed arrays, and gives its results to the first foreign one's library."""
    lent: dict[int, tuple[Any, Any]] = {}

    def take(thing: Any) -> Any:
        if (array := borrowed(thing)) is not thing:
            lent[id(array)] = thing, array
        return array

    def give_back(thing: Any) -> Any:
        if not isinstance(thing, _core.DeviceArray):
            return thing
        if id(thing) in lent:
            return lent[id(thing)][0]
        first = next(iter(lent.values()))[0]
        package = _package_of(type(first))
        library = first.__array_namespace__() if hasattr(first, "__array_namespace__") else sys.modules.get(package)
        if package in _IMMUTABLE and not (is_dense(thing) and _core.is_fresh(thing)):
            thing = _core.astype(thing, thing.dtype)
        return library.from_dlpack(thing) if library and hasattr(library, "from_dlpack") else thing

    result = function(_trees.converted(take, arguments))
    return _trees.converted(give_back, result) if lent else result
