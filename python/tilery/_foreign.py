"""Arrays of JAX, CuPy and any other library that DLPack can share, as arguments and results."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tilery import _core, _trees
from tilery._device import borrow

_IMMUTABLE = ("jax", "jaxlib", "tensorflow")


def _find_package(kind: type) -> str | None:
    """None unless it is a foreign array's type."""
    read_directly = np.ndarray, _core.DeviceArray, getattr(sys.modules.get("torch"), "Tensor", np.ndarray)
    if not hasattr(kind, "__dlpack__") or issubclass(kind, read_directly):
        return None
    return kind.__module__.partition(".")[0]


_package_of: Callable[[type], str | None] = functools.lru_cache(256)(_find_package)


def is_among(arguments: Any) -> bool:
    return any(_package_of(type(leaf)) for leaf in _trees.leaves(arguments))


def _is_on_our_stream(thing: Any) -> bool:
    """CuPy reuses memory in the order of its current stream, which is mostly the default one, as ours is."""
    return _package_of(type(thing)) == "cupy" and sys.modules["cupy"].cuda.get_current_stream(thing.device.id).ptr == 0


def borrowed(thing: Any) -> Any:
    """A DeviceArray over a foreign array's memory. Anything else is returned as it is."""
    if not (package := _package_of(type(thing))):
        return thing
    if package not in _IMMUTABLE:
        array = borrow(thing)
        if _is_on_our_stream(thing):
            _core.keep_to_stream(array)
        return array
    if type(thing).__name__.endswith("Tracer"):
        raise TypeError(
            "a kernel needs an array's memory, which it has not under jax.jit, grad or vmap. Call the kernel outside, "
            "or through jax.pure_callback."
        )
    return _core.read_only(borrow(thing))


def _like(model: Any, array: _core.DeviceArray) -> Any:
    package = _package_of(type(model))
    library = model.__array_namespace__() if hasattr(model, "__array_namespace__") else sys.modules.get(package or "")
    if not library or not hasattr(library, "from_dlpack"):
        return array
    if package in _IMMUTABLE and not (_core.is_dense(array) and _core.is_fresh(array)):
        array = _core.astype(array, array.dtype)
    if _core.is_fresh(array) and _is_on_our_stream(model):
        _core.keep_to_stream(array)
    return library.from_dlpack(array)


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
        return lent[id(thing)][0] if id(thing) in lent else _like(next(iter(lent.values()))[0], thing)

    result = function(_trees.converted(take, arguments))
    return _trees.converted(give_back, result) if lent else result
