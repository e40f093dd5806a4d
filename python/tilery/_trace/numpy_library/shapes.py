"""Views, and what an array says of itself."""

import ast
import functools
from typing import Any

import numpy as np

from tilery._trace.expressions import Expressions as Tracer
from tilery._trace.library import PROPERTIES, implements
from tilery._trace.numpy_library.arguments import dtype_of, extents, integer, integers, shape_of


@implements(np.transpose, np.permute_dims)
def _transpose(t: Tracer, a: Any, axes: Any = None) -> Any:
    return t.e.transpose(a, list(range(len(shape_of(t, a))))[::-1] if axes is None else integers(t, axes, "axes"))


@implements(np.swapaxes, method="swapaxes")
def _swapaxes(t: Tracer, a: Any, axis1: Any, axis2: Any) -> Any:
    return t.e.swap_axes(a, *integers(t, [axis1, axis2], "an axis"))


@implements(np.flip)
def _flip(t: Tracer, m: Any, axis: Any = None) -> Any:
    return functools.reduce(t.e.flip, range(len(shape_of(t, m))) if axis is None else integers(t, axis, "axis"), m)


def _size(t: Tracer, a: Any) -> Any:
    return functools.reduce(functools.partial(t.operate, ast.Mult), shape_of(t, a), 1)


implements(method="transpose")(lambda t, a, *axes: _transpose(t, a, axes[0] if len(axes) == 1 else axes or None))
implements(np.matrix_transpose)(lambda t, x: t.e.swap_axes(x, -1, -2))
implements(np.expand_dims)(lambda t, a, axis: t.e.expand_dims(a, integer(t, axis, "axis")))
implements(np.broadcast_to)(lambda t, array, shape: t.e.broadcast_to(array, extents(t, shape)))
implements(np.reshape)(lambda t, a, shape: t.e.reshape(a, extents(t, shape)))
implements(method="reshape")(lambda t, a, *shape: t.e.reshape(a, extents(t, shape[0] if len(shape) == 1 else shape)))
implements(np.ravel, method="ravel")(lambda t, a: t.e.reshape(a, [-1]))
implements(method="flatten")(lambda t, a: t.e.array(t.e.reshape(a, [-1]), None))
implements(np.diagonal, method="diagonal")(lambda t, a: t.e.diagonal(a))

PROPERTIES.update(
    shape=implements(np.shape)(shape_of),
    size=implements(np.size)(_size),
    ndim=implements(np.ndim)(lambda t, a: len(shape_of(t, a))),
    dtype=dtype_of,
    itemsize=lambda t, a: dtype_of(t, a).itemsize,
    T=_transpose,
    mT=lambda t, a: t.e.swap_axes(a, -1, -2),
)
