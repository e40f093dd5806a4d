"""np.linalg."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tilery._trace.expressions import Expressions as Tracer
from tilery._trace.library import implements
from tilery._trace.numpy_library.arguments import dtype_of, integers, over, shape_of


@functools.cache
def _result_class(function: Callable[..., Any]) -> Any:
    """The named tuple that a function returns, for which NumPy has no public name."""
    return type(function(np.eye(1)))


def _adjoint(t: Tracer, a: Any) -> Any:
    swapped = t.e.swap_axes(a, -1, -2) if len(shape_of(t, a)) >= 2 else a
    return t.e.conjugate(swapped) if dtype_of(t, a).kind == "c" else swapped


@implements(np.linalg.norm)
def _norm(t: Tracer, x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    rank = len(shape_of(t, x))
    axes = list(range(rank)) if axis is None else integers(t, axis, "axis")
    order = t.constant(ord, "ord")
    if len(axes) == 2 and order in ("fro", "f"):
        order = None
    if not isinstance(order, int | float | None) and (order != "nuc" or len(axes) != 2):
        t.refuse(f"Invalid norm order {order!r} for {'matrices' if len(axes) == 2 else 'vectors'}", "ValueError")
    if order is None or len(axes) == 1:
        return t.e.norm(x, order, over(t, axis, keepdims))
    if len(axes) != 2 or not all(-rank <= k < rank for k in axes) or (axes[0] - axes[1]) % rank == 0:
        t.refuse("a norm with an order needs one axis, or two different ones", "ValueError")
    axes = [k % rank for k in axes]
    matrices = t.e.transpose(x, [*(k for k in range(rank) if k not in axes), *axes])
    result = t.e.matrix_norm(matrices, None if order == "nuc" else order)
    return functools.reduce(t.e.expand_dims, sorted(axes) if t.constant(keepdims, "keepdims") else (), result)


@implements(np.linalg.matrix_norm)
def _matrix_norm(t: Tracer, x: Any, *, keepdims: Any = False, ord: Any = "fro") -> Any:
    return _norm(t, x, ord, (-2, -1), keepdims)


@implements(np.linalg.cholesky)
def _cholesky(t: Tracer, a: Any, *, upper: Any = False) -> Any:
    return _adjoint(t, t.e.cholesky(_adjoint(t, a))) if t.constant(upper, "upper") else t.e.cholesky(a)


@implements(np.linalg.svd)
def _svd(t: Tracer, a: Any, full_matrices: Any = True, compute_uv: Any = True) -> Any:
    parts = t.e.svd(a, bool(t.constant(full_matrices, "full_matrices")))
    return _result_class(np.linalg.svd)(*parts) if t.constant(compute_uv, "compute_uv") else parts[1]


@implements(np.linalg.eigh)
def _eigh(t: Tracer, a: Any, UPLO: Any = "L") -> Any:
    if UPLO not in ("L", "l", "U", "u"):
        t.refuse("UPLO argument must be 'L' or 'U'", "ValueError")
    return _result_class(np.linalg.eigh)(*t.e.eigh(_adjoint(t, a) if UPLO.upper() == "U" else a))


implements(np.cross, np.linalg.cross)(lambda t, a, b: t.e.cross(a, b))
implements(np.linalg.det)(lambda t, a: t.e.det(a))
implements(np.linalg.slogdet)(lambda t, a: _result_class(np.linalg.slogdet)(*t.e.slogdet(a)))
implements(np.linalg.inv)(lambda t, a: t.e.inv(a))
implements(np.linalg.solve)(lambda t, a, b: t.e.solve(a, b))
implements(np.linalg.svdvals)(lambda t, x: _svd(t, x, compute_uv=False))
implements(np.linalg.eigvalsh)(lambda t, a, UPLO="L": _eigh(t, a, UPLO).eigenvalues)
