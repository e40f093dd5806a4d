"""Views, and what an array says of itself."""

import ast
import functools
from typing import Any

import numpy as np

from tilery._trace.expressions import Expressions as Tracer
from tilery._trace.library import PROPERTIES, implements
from tilery._trace.numpy_library.arguments import (
    axes_or_none,
    dtype_name,
    dtype_of,
    extents,
    integer,
    integers,
    order_of,
    pair,
    shape_of,
)
from tilery._trace.values import is_array, is_numeric


@implements(np.transpose, np.permute_dims)
def _transpose(t: Tracer, a: Any, axes: Any = None) -> Any:
    return t.e.reverse_axes(a) if axes is None else t.e.transpose(a, integers(t, axes, "axes"))


@implements(np.swapaxes, method="swapaxes")
def _swapaxes(t: Tracer, a: Any, axis1: Any, axis2: Any) -> Any:
    return t.e.swap_axes(a, *integers(t, [axis1, axis2], "an axis"))


@implements(np.moveaxis)
def _moveaxis(t: Tracer, a: Any, source: Any, destination: Any) -> Any:
    return t.e.move_axes(a, integers(t, source, "an axis"), integers(t, destination, "an axis"))


@implements(np.flip)
def _flip(t: Tracer, m: Any, axis: Any = None) -> Any:
    return functools.reduce(t.e.flip, range(len(shape_of(t, m))) if axis is None else integers(t, axis, "axis"), m)


@implements(np.rot90)
def _rot90(t: Tracer, m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    return t.e.rotate(m, integer(t, t.operate(ast.Mod, k, 4), "k"), *integers(t, pair(t, axes, "axes"), "axes"))


@implements(np.expand_dims)
def _expand_dims(t: Tracer, a: Any, axis: Any) -> Any:
    places = integers(t, axis, "axis")
    return t.e.move_axes(t.e.get_item(a, [*[None] * len(places), ...]), list(range(len(places))), places)


def _at_least(rank: int, t: Tracer, *arys: Any) -> Any:
    views = tuple(t.e.at_least(a, rank) for a in arys)
    return views[0] if len(views) == 1 else views


@implements(np.broadcast_arrays)
def _broadcast_arrays(t: Tracer, *args: Any) -> Any:
    shape = t.e.broadcast_shape(args)
    return tuple(t.e.broadcast_to(a, shape) for a in args)


@implements(np.lib.stride_tricks.sliding_window_view)
def _sliding_window_view(t: Tracer, x: Any, window_shape: Any, axis: Any = None) -> Any:
    axes = list(range(len(shape_of(t, x)))) if axis is None else integers(t, axis, "axis")
    return t.e.sliding_windows(x, extents(t, window_shape), axes)


@implements(np.reshape)
def _reshape(t: Tracer, a: Any, shape: Any, order: Any = "C") -> Any:
    if order_of(t, order, "CF") == "C":
        return t.e.reshape(a, extents(t, shape))
    return t.e.reverse_axes(t.e.reshape(t.e.reverse_axes(a), extents(t, shape)[::-1]))


@implements(method="reshape")
def _reshape_method(t: Tracer, a: Any, *shape: Any, order: Any = "C") -> Any:
    return _reshape(t, a, shape[0] if len(shape) == 1 else shape, order)


@implements(np.ravel, method="ravel")
def _ravel(t: Tracer, a: Any, order: Any = "C") -> Any:
    return t.e.ravel(a if order_of(t, order, "CF") == "C" else t.e.reverse_axes(a))


@implements(np.diagonal, method="diagonal")
def diagonal(t: Tracer, a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    return t.e.diagonal_view(a, offset, *integers(t, [axis1, axis2], "an axis"))


@implements(np.size)
def _size(t: Tracer, a: Any, axis: Any = None) -> Any:
    if axis is not None:
        return t.get_item(shape_of(t, a), axis)
    return functools.reduce(functools.partial(t.operate, ast.Mult), shape_of(t, a), 1)


for _rank in (1, 2, 3):
    implements(getattr(np, f"atleast_{_rank}d"))(functools.partial(_at_least, _rank))
implements(method="transpose")(lambda t, a, *axes: _transpose(t, a, axes[0] if len(axes) == 1 else axes or None))
implements(np.matrix_transpose, np.linalg.matrix_transpose)(lambda t, x: t.e.swap_axes(x, -1, -2))
implements(np.linalg.diagonal)(lambda t, x, *, offset=0: diagonal(t, x, offset, -2, -1))
implements(np.isscalar)(
    lambda t, element: isinstance(element, str | complex) or (is_numeric(element) and not is_array(element))
)
implements(np.flipud)(lambda t, m: t.e.flip(m, 0))
implements(np.fliplr)(lambda t, m: t.e.flip(m, 1))
implements(np.squeeze, method="squeeze")(lambda t, a, axis=None: t.e.squeeze(a, axes_or_none(t, axis)))
implements(np.broadcast_to)(lambda t, array, shape: t.e.broadcast_to(array, extents(t, shape)))
implements(method="flatten")(lambda t, a, order="C": t.e.array(_ravel(t, a, order), None))
implements(method="view")(lambda t, a, dtype=None: t.e.reinterpret(a, dtype_name(t, dtype, t.e.result_type([a]))))

PROPERTIES.update(
    shape=implements(np.shape)(lambda t, a: shape_of(t, a)),
    size=_size,
    ndim=implements(np.ndim)(lambda t, a: len(shape_of(t, a))),
    dtype=dtype_of,
    itemsize=lambda t, a: dtype_of(t, a).itemsize,
    nbytes=lambda t, a: t.operate(ast.Mult, _size(t, a), dtype_of(t, a).itemsize),
    T=_transpose,
    mT=lambda t, a: t.e.swap_axes(a, -1, -2),
    flat=lambda t, a: t.e.flat_iterator(a),
)
