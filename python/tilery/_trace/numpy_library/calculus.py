"""Differences, integrals, convolutions and polynomials."""

from typing import Any

import numpy as np

from tilery._trace.expressions import Expressions as Tracer
from tilery._trace.library import implements
from tilery._trace.numpy_library.arguments import integer, integers, shape_of, text


@implements(np.diff)
def _diff(t: Tracer, a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    return t.e.diff(a, integer(t, n, "n"), integer(t, axis, "axis"), prepend, append)


@implements(np.gradient)
def _gradient(t: Tracer, f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    axes = range(len(shape_of(t, f))) if axis is None else integers(t, axis, "axis")
    spacings = varargs or (1.0,)
    if len(spacings) == 1 and not shape_of(t, spacings[0]):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        t.refuse("np.gradient takes one distance, or a spacing for each axis", "TypeError")
    order = integer(t, edge_order, "edge_order")
    slopes = tuple(t.e.gradient(f, spacing, k, order) for spacing, k in zip(spacings, axes, strict=True))
    return slopes[0] if len(slopes) == 1 else slopes


@implements(np.unwrap)
def _unwrap(t: Tracer, p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * np.pi) -> Any:
    return t.e.unwrap(p, discont, integer(t, axis, "axis"), period)


implements(np.ediff1d)(lambda t, ary: _diff(t, t.e.flattened(ary)))
implements(np.trapezoid)(lambda t, y, x=None, dx=1.0, axis=-1: t.e.trapezoid(y, x, dx, integer(t, axis, "axis")))
implements(np.convolve)(lambda t, a, v, mode="full": t.e.convolve(a, v, text(t, mode, "mode")))
implements(np.correlate)(lambda t, a, v, mode="valid": t.e.correlate(a, v, text(t, mode, "mode")))
implements(np.polyval)(lambda t, p, x: t.e.polyval(t.items(t.e.value(p)), x))
