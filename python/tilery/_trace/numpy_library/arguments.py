"""Reads the arguments that NumPy's functions share: dtypes, shapes, axes and `out`."""

from typing import Any

import numpy as np

from tilery._trace.expressions import Expressions as Tracer
from tilery._trace.values import describe_type, is_array, is_numeric, is_sequence


def dtype_name(t: Tracer, dtype: Any, default: str | None = None) -> str | None:
    if dtype is None:
        return default
    remedy = "use one such as np.float32 or x.dtype, and give a shape as one tuple"
    if is_numeric(dtype):
        t.refuse(f"{describe_type(dtype)} is not a dtype; {remedy}", "TypeError")
    try:
        resolved = np.dtype(dtype)
    except TypeError:
        t.refuse(f"{dtype!r} is not a dtype; {remedy}", "TypeError")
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


def axis_or_none(t: Tracer, axis: Any) -> int | None:
    return None if axis is None else integer(t, axis, "axis")


def axes_or_none(t: Tracer, axis: Any) -> list[int] | None:
    return None if axis is None else integers(t, axis, "axis")


def flag(t: Tracer, given: Any, what: str) -> bool:
    return bool(t.constant(given, what))


def text(t: Tracer, given: Any, what: str) -> str:
    if not isinstance(given, str):
        t.refuse(f"in a kernel, {what} must be a string, not {describe_type(given)}", "TypeError")
    return given


def pair(t: Tracer, given: Any, what: str) -> list[Any]:
    if len(parts := t.items(given)) != 2:
        t.refuse(f"{what} must be a pair", "ValueError")
    return parts


def order_of(t: Tracer, order: Any, allowed: str = "CFAK") -> str:
    if (letter := text(t, order, "order").upper()) not in tuple(allowed):
        t.refuse(f"in a kernel, this order must be one of {', '.join(allowed)}", "ValueError")
    return letter


def over(t: Tracer, axis: Any, keepdims: Any) -> tuple[list[int] | None, bool]:
    return axes_or_none(t, axis), flag(t, keepdims, "keepdims")


def into(t: Tracer, out: Any, result: Any, where: Any = True) -> Any:
    if out is None:
        return result
    out = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if where is True:
        t.e.write_out(t.writable(out), result)
    else:
        t.e.write_out_where(t.writable(out), result, where)
    return out


def along(t: Tracer, a: Any, axis: Any) -> tuple[Any, int]:
    """With no axis, NumPy works on the flattened array."""
    return (t.e.flattened(a), 0) if axis is None else (a, integer(t, axis, "axis"))
