"""Reads the arguments that NumPy's functions share: dtypes, shapes, axes and `out`."""

from typing import Any

import numpy as np

from tilery._trace.expressions import Expressions as Tracer
from tilery._trace.values import is_array, is_sequence


def dtype_name(t: Tracer, dtype: Any, default: str | None = None) -> str | None:
    if dtype is None:
        return default
    try:
        resolved = np.dtype(dtype)
    except TypeError:
        t.refuse(f"{dtype!r} is not a dtype; use one such as np.float32 or x.dtype", "TypeError")
    if not resolved.isnative:
        t.refuse("a kernel makes only native-endian arrays; convert its result outside")
    return str(resolved.name)


def dtype_of(t: Tracer, a: Any) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(t.e.result_type([a]))
    return dtype


def shape_of(t: Tracer, a: Any) -> Any:
    return getattr(t.e.value(a), "shape", ())


def extents(t: Tracer, shape: Any) -> Any:
    return t.items(shape) if is_sequence(shape) or (is_array(shape) and shape.rank > 0) else [shape]


def integers(t: Tracer, given: Any, what: str) -> list[int]:
    numbers = t.constant(list(given) if is_sequence(given) else [given], what)
    if not all(isinstance(number, int) and abs(number) < 2**31 for number in numbers):
        t.refuse(f"{what} must be a small integer, not {given!r}", "TypeError")
    return [int(number) for number in numbers]


def integer(t: Tracer, given: Any, what: str) -> int:
    return integers(t, [given], what)[0]


def over(t: Tracer, axis: Any, keepdims: Any) -> tuple[list[int] | None, bool]:
    return None if axis is None else integers(t, axis, "axis"), bool(t.constant(keepdims, "keepdims"))


def into(t: Tracer, out: Any, result: Any) -> Any:
    if out is None:
        return result
    out = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    t.e.write_out(t.writable(out), result)
    return out
