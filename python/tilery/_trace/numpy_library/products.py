"""Products of vectors, matrices and tensors."""

from typing import Any

import numpy as np

from tilery._trace.expressions import Expressions as Tracer
from tilery._trace.library import implements
from tilery._trace.numpy_library.arguments import dtype_name, integer, integers, into, pair, text
from tilery._trace.numpy_library.shapes import diagonal
from tilery._trace.values import is_sequence


@implements(np.einsum)
def _einsum(
    t: Tracer, subscripts: Any, *operands: Any, out: Any = None, dtype: Any = None, optimize: Any = None
) -> Any:
    return into(t, out, t.e.einsum(text(t, subscripts, "einsum's first argument"), operands, dtype_name(t, dtype)))


@implements(np.tensordot, np.linalg.tensordot)
def _tensordot(t: Tracer, a: Any, b: Any, axes: Any = 2) -> Any:
    if not is_sequence(axes):
        count = len(t.items(range(integer(t, axes, "axes"))))
        axes = list(range(-count, 0)), list(range(count))
    return t.e.tensordot(a, b, *(integers(t, side, "axes") for side in pair(t, axes, "axes")))


@implements(np.outer)
def _outer(t: Tracer, a: Any, b: Any, out: Any = None) -> Any:
    return into(t, out, t.e.ufunc("multiply", [t.e.expand_dims(t.e.flattened(a), 1), t.e.flattened(b)]))


@implements(np.trace, method="trace")
def _trace(t: Tracer, a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None) -> Any:
    return t.e.reduce("sum", diagonal(t, a, offset, axis1, axis2), ([-1], False), dtype_name(t, dtype))


implements(np.matmul, np.linalg.matmul)(lambda t, x1, x2, out=None: into(t, out, t.e.matmul(x1, x2)))
implements(np.dot, method="dot")(lambda t, a, b, out=None: into(t, out, t.e.dot(a, b)))
implements(np.linalg.trace)(lambda t, x, *, offset=0, dtype=None: _trace(t, x, offset, -2, -1, dtype))
implements(np.inner)(lambda t, a, b: t.e.inner(a, b))
implements(np.vdot)(lambda t, a, b: t.e.vdot(a, b))
implements(np.vecdot, np.linalg.vecdot)(lambda t, x1, x2, *, axis=-1: t.e.vecdot(x1, x2, integer(t, axis, "axis")))
implements(np.linalg.multi_dot)(lambda t, arrays, *, out=None: into(t, out, t.e.multi_dot(t.items(arrays))))
implements(np.linalg.matrix_power)(lambda t, a, n: t.e.matrix_power(a, integer(t, n, "the exponent")))
if hasattr(np, "matvec"):  # From NumPy 2.2.
    implements(np.matvec)(lambda t, x1, x2, out=None: into(t, out, t.e.matvec(x1, x2)))
    implements(np.vecmat)(lambda t, x1, x2, out=None: into(t, out, t.e.vecmat(x1, x2)))
