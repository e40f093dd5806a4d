"""Runs a kernel as plain Python on NumPy, for TILERY_INTERPRET=1."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from types import FunctionType
from typing import Any

import numpy as np

from tilery._beyond_numpy import bfloat16
from tilery._interpreter.hooks import instrumented
from tilery._interpreter.state import Run, current
from tilery._interpreter.tensors import OnHost
from tilery._trees import converted, leaves

__all__ = ["interpret"]


def _leaves(tree: Any) -> Iterator[Any]:
    return (leaf for leaf in leaves(tree) if isinstance(leaf, np.ndarray | np.generic | int | float | complex))


def _alike(a: Any, b: Any, narrowest: int) -> bool:
    """Whether two outcomes differ by no more than sums in another order might, in floats of `narrowest` bytes."""
    if a.dtype.names:
        return all(_alike(a[name], b[name], narrowest) for name in a.dtype.names)
    if a.shape != b.shape or a.dtype.kind in "biuSUOMm":
        return bool(np.array_equal(a, b))
    tolerance = {2: 5e-2, 4: 3e-4, 8: 1e-8}[min(a.real.itemsize, narrowest)]
    a, b = a.astype(np.complex128), b.astype(np.complex128)
    scale = np.abs(a[np.isfinite(a)]).max(initial=0)
    return bool(np.allclose(a, b, 0, tolerance * scale, equal_nan=True))


def _call(run: Run, function: FunctionType, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    token = current.set(run)
    try:
        with np.errstate(all="ignore"):
            return instrumented(function)(*args, **keywords)
    finally:
        current.reset(token)


def interpret(function: FunctionType, /, *args: Any, **keywords: Any) -> Any:
    """Calls a kernel's function. If it leaves a tile size open, it runs again with another, and warns if that shows."""
    host = OnHost()
    result = _run_twice(function, *converted(host.to_numpy, (args, keywords)))
    return converted(host.from_numpy, result)


def _run_twice(function: FunctionType, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    first = Run()
    for leaf in _leaves([*args, *keywords.values()]):
        first.remember(leaf)
    result = _call(first, function, args, keywords)
    if not first.chose_tile_size:
        return result

    arrays = [array for array, _ in first.originals.values()]
    outcome = [np.array(leaf) for leaf in (*arrays, *_leaves(result))]
    for array, original in reversed(first.originals.values()):
        array[...] = original
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            again = _call(Run(is_repeat=True), function, args, keywords)
        repeated = [np.asarray(leaf) for leaf in (*arrays, *_leaves(again))]
        given = (np.asarray(leaf) for leaf in _leaves([*args, *keywords.values()]))
        narrowest = min(
            (leaf.real.itemsize for leaf in given if leaf.dtype.kind in "fc" or leaf.dtype == bfloat16), default=8
        )
        same = len(outcome) == len(repeated) and all(
            _alike(a, b, narrowest) for a, b in zip(outcome, repeated, strict=True)
        )
    finally:
        for array, final in zip(arrays, outcome, strict=False):
            array[...] = final
    if not same:
        code = function.__code__
        message = f"the result of {function.__name__} depends on the tile size; pin it with ty.tile(..., size=)"
        warnings.warn_explicit(message, RuntimeWarning, code.co_filename, code.co_firstlineno)
    return result
