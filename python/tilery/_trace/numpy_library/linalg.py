"""np.linalg."""

from typing import Any

import numpy as np

from tilery._trace.expressions import Expressions as Tracer
from tilery._trace.library import implements
from tilery._trace.numpy_library.arguments import over


@implements(np.linalg.norm)
def _norm(t: Tracer, x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    order = None if ord in (None, "fro") else t.constant(ord, "ord")
    if not isinstance(order, int | float | None):
        t.refuse(f"the norm of order {order!r} is not supported in a kernel; compute it outside")
    return t.e.norm(x, order, over(t, axis, keepdims))


implements(np.cross, np.linalg.cross)(lambda t, a, b: t.e.cross(a, b))
implements(np.linalg.det)(lambda t, a: t.e.det(a))
implements(np.linalg.inv)(lambda t, a: t.e.inv(a))
implements(np.linalg.solve)(lambda t, a, b: t.e.solve(a, b))
