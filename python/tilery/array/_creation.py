"""New arrays, and arrays from other libraries."""

import functools
from typing import Any, Literal

import numpy as np

from tilery import _core
from tilery._device import borrow, moved, number_of
from tilery.array._support import Array, DType, Number, Shape, checked, compiled, dtype_or


def astype(x: Array, dtype: DType, /, *, copy: bool = True, device: str | None = None) -> Array:
    there = x if device is None else moved(checked(x), device)
    return there if there.dtype == dtype and (not copy or there is not x) else _core.astype(there, dtype)


def _adapted(
    shared: Array, dtype: DType | None, device: str | None, copy: bool | None, error: type[Exception]
) -> Array:
    result = astype(shared, shared.dtype if dtype is None else dtype, copy=bool(copy), device=device)
    if copy is False and result is not shared:
        raise error("another dtype or device needs a copy. Leave out copy=False.")
    return result


def asarray(obj: Any, /, *, dtype: DType | None = None, device: str | None = None, copy: bool | None = None) -> Array:
    """Operations on memory that stays shared with another library run one at a time. With copy=True they fuse."""
    if isinstance(obj, Array):
        return _adapted(obj, dtype, device, copy, ValueError)
    if hasattr(obj, "__dlpack__") and not isinstance(obj, np.ndarray):
        return _adapted(from_dlpack(obj), dtype, device, copy, ValueError)
    if isinstance(obj, list | tuple):
        found: list[Array] = []
        obj = _on_host(obj, found)
        device = found[0].device if found and device is None else device
    if isinstance(obj, list | int | float | complex | np.generic):
        if copy is False:
            raise ValueError(f"a {type(obj).__name__} can only be copied into an array. Leave out copy=False.")
        return _core.transferred(_core.from_numpy(np.asarray(obj, dtype)), number_of(device))
    host = np.asarray(obj, copy=False if copy is False else None)
    if not host.dtype.isnative or not _core.takes_dtype(host.dtype):
        host = np.asarray(host, dtype_or(dtype, host.dtype.newbyteorder("=")), copy=False if copy is False else None)
    return _adapted(_core.from_numpy(host), dtype, device, copy, ValueError)


def _on_host(items: Any, found: list[Array]) -> Any:
    """Nested lists, with NumPy's arrays in place of ours, which are noted."""
    if isinstance(items, Array):
        found.append(items)
        return _core.to_numpy(moved(items, "cpu"))
    if not isinstance(items, list | tuple):
        return items
    return [_on_host(item, found) for item in items] if set(map(type, items)) - {int, float} else list(items)


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Array:
    return _adapted(x if isinstance(x, Array) else borrow(x), None, device, copy, BufferError)


def _extents(shape: Shape) -> Any:
    return shape if isinstance(shape, tuple | list) else (shape,)


def empty(shape: Shape, *, dtype: DType | None = None, device: str | None = None) -> Array:
    return _core.empty(_extents(shape), np.dtype(dtype), number_of(device))


def full(shape: Shape, fill_value: Number, *, dtype: DType | None = None, device: str | None = None) -> Array:
    if isinstance(fill_value, Array):
        filled = empty(shape, dtype=dtype_or(dtype, fill_value.dtype), device=device or fill_value.device)
        filled[...] = moved(fill_value, filled.device)
        return filled
    # NumPy says whether the value fits.
    value = np.asarray(fill_value, dtype)[()]
    return _core.full(_extents(shape), value, value.dtype, number_of(device))


def zeros(shape: Shape, *, dtype: DType | None = None, device: str | None = None) -> Array:
    return _core.full(_extents(shape), False, np.dtype(dtype), number_of(device))


def ones(shape: Shape, *, dtype: DType | None = None, device: str | None = None) -> Array:
    return _core.full(_extents(shape), True, np.dtype(dtype), number_of(device))


def _like(x: Array, dtype: DType | None, device: str | None) -> dict[str, Any]:
    return {"dtype": x.dtype if dtype is None else dtype, "device": device or x.device}


def empty_like(x: Array, /, *, dtype: DType | None = None, device: str | None = None) -> Array:
    return empty(x.shape, **_like(x, dtype, device))


def full_like(x: Array, /, fill_value: Number, *, dtype: DType | None = None, device: str | None = None) -> Array:
    return full(x.shape, fill_value, **_like(x, dtype, device))


def zeros_like(x: Array, /, *, dtype: DType | None = None, device: str | None = None) -> Array:
    return zeros(x.shape, **_like(x, dtype, device))


def ones_like(x: Array, /, *, dtype: DType | None = None, device: str | None = None) -> Array:
    return ones(x.shape, **_like(x, dtype, device))


@functools.cache
def _marker(device: str | None) -> Array:
    """Tells a kernel that has no other array where to run."""
    return _core.empty((), np.int8, number_of(device))


_arange = compiled(lambda _, start, stop, step, dtype: np.arange(start, stop, step, dtype=dtype))
_linspace = compiled(lambda _, start, stop, num, endpoint, dtype: np.linspace(start, stop, num, endpoint, dtype=dtype))
_eye = compiled(lambda _, rows, columns, k, dtype: np.eye(rows, columns, k, dtype))
_tril = compiled(lambda x, k: np.tril(x, k))
_triu = compiled(lambda x, k: np.triu(x, k))


def _number(value: Any) -> Any:
    return _core.to_numpy(moved(value, "cpu")).item() if isinstance(value, Array) else value


def _diagonal(k: int) -> int:
    """One that is as far beyond any array, but fits a kernel's integers."""
    return max(-(1 << 61), min(k, 1 << 61))


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: DType | None = None,
    device: str | None = None,
) -> Array:
    bounds = [_number(each) for each in ((0, start, step) if stop is None else (start, stop, step))]
    if all(isinstance(each, int) for each in bounds) and max(map(abs, bounds)) >= 1 << 61:
        return asarray(list(range(*bounds)), dtype=dtype_or(dtype, np.int64), device=device)
    return _arange(_marker(device), *bounds, dtype)


def linspace(
    start: Number,
    stop: Number,
    /,
    num: int,
    *,
    dtype: DType | None = None,
    device: str | None = None,
    endpoint: bool = True,
) -> Array:
    first, last = (each * 1.0 for each in (_number(start), _number(stop)))
    if isinstance(first + last, complex):
        real, imaginary = (
            linspace(getattr(first, part), getattr(last, part), num, device=device, endpoint=endpoint)
            for part in ("real", "imag")
        )
        return astype(real + 1j * imaginary, dtype_or(dtype, np.complex128), copy=False)
    return _linspace(_marker(device), first, last, num, bool(endpoint), dtype)


def eye(
    n_rows: int, n_cols: int | None = None, /, *, k: int = 0, dtype: DType | None = None, device: str | None = None
) -> Array:
    return _eye(_marker(device), n_rows, n_rows if n_cols is None else n_cols, _diagonal(k), dtype)


def meshgrid(*arrays: Array, indexing: Literal["xy", "ij"] = "xy") -> tuple[Array, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError("indexing must be 'xy' or 'ij'")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = [arrays[axis].size for axis in axes]
    spread = (x[(..., *[None] * (len(axes) - 1 - axis))] for x, axis in zip(arrays, axes, strict=True))
    return tuple(_core.astype(_core.broadcast(x, shape), x.dtype) for x in spread)


def tril(x: Array, /, *, k: int = 0) -> Array:
    return _tril(checked(x), _diagonal(k))


def triu(x: Array, /, *, k: int = 0) -> Array:
    return _triu(checked(x), _diagonal(k))
