"""Products of vectors, matrices and tensors."""

import numpy as np

from tilery._trace.library import implements
from tilery._trace.numpy_library.arguments import into

implements(np.matmul, np.linalg.matmul)(lambda t, x1, x2, out=None: into(t, out, t.e.matmul(x1, x2)))
implements(np.dot, method="dot")(lambda t, a, b, out=None: into(t, out, t.e.dot(a, b)))
implements(np.outer)(lambda t, a, b: t.e.outer(a, b))
implements(np.trace, method="trace")(lambda t, a: t.e.reduce("sum", t.e.diagonal(a), ([-1], False), None))
