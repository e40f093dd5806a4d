"""What the namespace's modules share."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tilery import _core
from tilery._kernel import Kernel

Array: TypeAlias = _core.DeviceArray
DType: TypeAlias = Any  # Whatever np.dtype takes.
Number: TypeAlias = bool | int | float | complex
Axes: TypeAlias = int | tuple[int, ...] | None
Shape: TypeAlias = int | Sequence[int]


def compiled(function: Callable[..., Any]) -> Callable[..., Array]:
    """An operation that does not fuse with its neighbours is a kernel of its own."""
    return Kernel(function, interpret=False)


def viewed(x: Array, make_view: Callable[[Any], Any]) -> Array:
    """`make_view` is given a NumPy array with the same layout, and must not copy it."""
    view = _core.view(x, make_view)
    assert view is not None
    return view


def checked(x: Any) -> Array:
    if not isinstance(x, Array):
        raise TypeError(f"expected an array of tilery.array, not a {type(x).__name__}. Convert it with asarray.")
    return x


def dtype_or(dtype: DType | None, default: DType) -> np.dtype[Any]:
    chosen: np.dtype[Any] = np.dtype(default if dtype is None else dtype)
    return chosen


def compiled_to_several(function: Callable[..., Any]) -> Callable[..., tuple[Array, ...]]:
    return Kernel(function, interpret=False)
