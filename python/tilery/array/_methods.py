"""The array's members that are written in Python. Its operators, views and attributes are C++."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from tilery import _core
from tilery._device import CPU, OPENCL, Device, moved, number_of, to_device
from tilery.array._creation import asarray
from tilery.array._products import matmul
from tilery.array._support import Array, compiled

VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
_DLPACK_TYPES = {CPU: 1, OPENCL: 4}
_DLPACK_CUDA = 2

_get = compiled(lambda x, key: x[key])


@compiled
def _set(x: Any, key: Any, value: Any) -> None:
    x[key] = value


def _on_device_of(x: Array, key: Any) -> tuple[Any, ...]:
    items = key if isinstance(key, tuple) else (key,)
    return tuple(
        asarray(item, device=x.device, dtype=None if np.size(item) else np.int64)
        if isinstance(item, list | np.ndarray | bool | np.bool)
        else item
        for item in items
    )


def get_advanced(x: Array, key: Any) -> Array:
    return _get(x, key if type(key) is Array else _on_device_of(x, key))


def set_advanced(x: Array, key: Any, value: Any) -> None:
    _set(x, _on_device_of(x, key), asarray(value, device=x.device) if isinstance(value, list | np.ndarray) else value)


def _namespace(x: Array, /, *, api_version: str | None = None) -> Any:
    if api_version not in (None, *VERSIONS):
        raise ValueError(f"version {api_version!r} of the array API standard is not one of {', '.join(VERSIONS)}")
    return sys.modules["tilery.array"]


def _to_device(x: Array, device: str, /, *, stream: None = None) -> Any:
    """As tilery.to_device: the name "cpu" gives a NumPy array. Another array's `device` always gives one of these."""
    if stream is not None:
        raise ValueError("these arrays belong to their device's default stream. Leave out `stream`.")
    return moved(x, device) if isinstance(device, Device) else to_device(x, device)


def _to_numpy(x: Array, /, dtype: Any = None, copy: bool | None = None) -> Any:
    if x.device != "cpu":
        raise TypeError(f"this array is on {x.device}. Copy it to NumPy with .to_device('cpu').")
    return np.asarray(_core.to_numpy(x), dtype, copy=copy)


def _dlpack_device(x: Array, /) -> tuple[int, int]:
    number = number_of(x.device)
    return _DLPACK_TYPES.get(number, _DLPACK_CUDA), max(number, 0)


def _dlpack(
    x: Array,
    /,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    kind, number = dl_device or _dlpack_device(x)
    if kind not in (_DLPACK_TYPES[CPU], _DLPACK_CUDA):
        raise BufferError("only arrays on the CPU or a CUDA device can be shared. Move it with to_device.")
    there = moved(x, f"cuda:{number}" if kind == _DLPACK_CUDA else "cpu")
    if there is not x and copy is False:
        raise BufferError("an array must be copied to reach another device. Leave out copy=False.")
    return _core.to_capsule(_core.astype(x, x.dtype) if copy and there is x else there, stream, max_version)


def _repr(x: Array, /) -> str:
    options = np.get_printoptions()
    edge, shown = options["edgeitems"], x
    # Only the edges of a large array leave its device.
    for axis in range(x.ndim if x.size > options["threshold"] and x.device != "cpu" else 0):
        if x.shape[axis] > 2 * edge + 1:
            shown = shown[(*[slice(None)] * axis, list(range(edge)) + list(range(-edge - 1, 0)))]
    prefix = "DeviceArray("
    threshold = None if shown is x else 0
    elements = np.array2string(to_device(shown, "cpu"), separator=", ", prefix=prefix, threshold=threshold)
    shape = f", shape={x.shape}" if x.size == 0 or x.size > options["threshold"] else ""
    return f"{prefix}{elements}{shape}, dtype={x.dtype}, device='{x.device}')"


def _rows(x: Array, /) -> Iterator[Array]:
    return (x[row] for row in range(len(x)))


def _matmul(x: Array, other: Any, /) -> Any:
    return matmul(x, asarray(other)) if isinstance(other, Array | np.ndarray) else NotImplemented


def _matmul_in_place(x: Array, other: Array, /) -> Array:
    product = matmul(x, other)
    if product.shape != x.shape or not np.can_cast(product.dtype, x.dtype, "same_kind"):
        raise ValueError(f"a product of shape {product.shape} and dtype {product.dtype} cannot replace this array")
    x[...] = product
    return x


def _rebuilt(elements: Any, device: str) -> Array:
    return asarray(elements, device=device, copy=True)


def _format(x: Array, spec: str, /) -> str:
    return format(to_device(x, "cpu"), spec) if spec else str(x)


for _name, _member in {
    "__array_namespace__": _namespace,
    "to_device": _to_device,
    "__array__": _to_numpy,
    "__dlpack__": _dlpack,
    "__dlpack_device__": _dlpack_device,
    "__repr__": _repr,
    "__format__": _format,
    "__iter__": _rows,
    "__matmul__": _matmul,
    "__rmatmul__": lambda x, other, /: _matmul(asarray(other), x) if isinstance(other, np.ndarray) else NotImplemented,
    "__imatmul__": _matmul_in_place,
    "__reduce__": lambda x: (_rebuilt, (to_device(x, "cpu"), str(x.device))),
}.items():
    setattr(Array, _name, _member)
