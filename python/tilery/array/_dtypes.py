"""Data types, which are NumPy's, and what the namespace says of itself."""

import contextlib
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from tilery import _core
from tilery._device import CPU, OPENCL, Device, device_numbered, number_of
from tilery.array._support import Array, DType, Number

_STANDARD = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128"


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


def _dtype_of(thing: Any) -> Any:
    return thing.dtype if isinstance(thing, Array) else thing


def finfo(type: DType | Array, /) -> FloatInfo:
    found = ml_dtypes.finfo(_dtype_of(type))  # type: ignore[no-untyped-call]  # It knows NumPy's types too.
    return FloatInfo(found.bits, *map(float, (found.eps, found.max, found.min, found.smallest_normal)), found.dtype)  # type: ignore[call-arg]


def iinfo(type: DType | Array, /) -> "np.iinfo[Any]":
    return np.iinfo(_dtype_of(type))


def can_cast(from_: DType | Array, to: DType, /) -> bool:
    return np.can_cast(_dtype_of(from_), to)


def isdtype(dtype: DType, kind: Any) -> bool:
    if dtype == ml_dtypes.bfloat16:
        return any(
            each in (dtype, "real floating", "numeric") for each in (kind if isinstance(kind, tuple) else (kind,))
        )
    return np.isdtype(dtype, kind)


def result_type(*arrays_and_dtypes: Array | Number | DType) -> np.dtype[Any]:
    return np.result_type(*map(_dtype_of, arrays_and_dtypes))


class Info:
    """The standard's inspection namespace."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 16}

    def default_device(self) -> Device:
        return device_numbered(CPU)

    def devices(self) -> tuple[Device, ...]:
        numbers = [CPU, *range(_core.gpu_count())]
        with contextlib.suppress(RuntimeError):
            number_of("opencl")
            numbers.append(OPENCL)
        return tuple(map(device_numbered, numbers))

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        number_of(device)
        names = {"real floating": "float64", "complex floating": "complex128", "integral": "int64", "indexing": "int64"}
        return {kind: np.dtype(name) for kind, name in names.items()}

    def dtypes(self, *, device: str | None = None, kind: Any = None) -> dict[str, DType]:
        number_of(device)
        return {name: np.dtype(name) for name in _STANDARD.split() if kind is None or isdtype(np.dtype(name), kind)}


def __array_namespace_info__() -> Info:
    return Info()
