"""Triangles, diagonals, grids of coordinates and windows."""

import functools
from typing import Any

import numpy as np

from tilery._trace.expressions import Expressions as Tracer
from tilery._trace.library import SUBSCRIPTED, implements
from tilery._trace.numpy_library.arguments import dtype_name, extents, flag, order_of, shape_of, text
from tilery._trace.numpy_library.joining import slice_as_range


@implements(np.tri)
def _tri(t: Tracer, N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Any:
    return t.e.tri([N, N if M is None else M], k, dtype_name(t, dtype, "float64"))


@implements(np.meshgrid)
def _meshgrid(t: Tracer, *xi: Any, copy: Any = True, sparse: Any = False, indexing: Any = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        t.refuse("`indexing` must be 'xy' or 'ij'", "ValueError")
    return tuple(t.e.mesh(xi, indexing == "xy", flag(t, sparse, "sparse"), flag(t, copy, "copy")))


def _grid_of(t: Tracer, vectors: list[Any], sparse: bool) -> Any:
    grids = t.e.mesh(vectors, False, sparse, not sparse)
    return tuple(grids) if sparse else t.e.stack(grids, 0, None)


@implements(np.indices)
def _indices(t: Tracer, dimensions: Any, dtype: Any = int, sparse: Any = False) -> Any:
    ranges = [t.e.arange(0, extent, 1, dtype_name(t, dtype)) for extent in t.items(dimensions)]
    return _grid_of(t, ranges, flag(t, sparse, "sparse"))


def _grid_items(sparse: bool, t: Tracer, items: tuple[Any, ...]) -> Any:
    if not items or not all(isinstance(item, slice) for item in items):
        t.refuse("np.mgrid and np.ogrid take slices, such as [0:n, 0:m]", "TypeError")
    ranges = [slice_as_range(t, item) for item in items]
    dtype = t.e.result_type(ranges)
    return ranges[0] if len(ranges) == 1 else _grid_of(t, [t.e.astype(each, dtype) for each in ranges], sparse)


@implements(np.ix_)
def _ix(t: Tracer, *args: Any) -> Any:
    if any(len(shape_of(t, a)) != 1 or t.e.result_type([a]) == "bool" for a in args):
        t.refuse("in a kernel np.ix_ takes vectors of integers; use np.flatnonzero on a mask", "ValueError")
    return _grid_of(t, list(args), True)


@implements(np.fromfunction)
def _fromfunction(t: Any, function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    ranges = [t.e.arange(0, extent, 1, dtype_name(t, dtype)) for extent in t.items(shape)]
    return t.call(function, t.e.mesh(ranges, False, False, True), kwargs)


def _step(t: Tracer, order: Any) -> int:
    return 1 if order_of(t, order, "CF") == "C" else -1


@implements(np.unravel_index)
def _unravel_index(t: Tracer, indices: Any, shape: Any, order: Any = "C") -> Any:
    step = _step(t, order)
    return tuple(t.e.unravel_index(indices, extents(t, shape)[::step])[::step])


@implements(np.ravel_multi_index)
def _ravel_multi_index(t: Tracer, multi_index: Any, dims: Any, mode: Any = "raise", order: Any = "C") -> Any:
    step = _step(t, order)
    return t.e.ravel_multi_index(t.items(multi_index)[::step], extents(t, dims)[::step], text(t, mode, "mode"))


implements(np.triu)(lambda t, m, k=0: t.e.triangle(m, k, True))
implements(np.tril)(lambda t, m, k=0: t.e.triangle(m, k, False))
implements(np.diag)(lambda t, v, k=0: t.e.diag_at(v, k))
implements(np.diagflat)(lambda t, v, k=0: t.e.diag_at(t.e.flattened(v), k))
implements(np.diag_indices)(
    lambda t, n, ndim=2: (t.e.arange(0, n, 1, None),) * len(t.items(range(t.constant(ndim, "ndim"))))
)
implements(np.fill_diagonal)(lambda t, a, val: t.e.fill_diagonal(t.writable(a), val))
implements(np.vander)(lambda t, x, N=None, increasing=False: t.e.vander(x, N, flag(t, increasing, "increasing")))
SUBSCRIPTED[id(np.mgrid)] = functools.partial(_grid_items, False)
SUBSCRIPTED[id(np.ogrid)] = functools.partial(_grid_items, True)
for _name in ("hanning", "hamming", "blackman", "bartlett"):
    implements(getattr(np, _name))(functools.partial(lambda name, t, M: t.e.window(name, M), _name))
