"""The functions of the math module that are not simply a ufunc."""

import math
from typing import Any

from tilery._trace.expressions import Expressions as Tracer
from tilery._trace.library import FOLDED, implements


@implements(math.isclose, folded=True)
def _isclose(t: Tracer, a: Any, b: Any, *, rel_tol: Any = 1e-09, abs_tol: Any = 0.0) -> Any:
    return t.e.math_isclose(a, b, rel_tol, abs_tol)


implements(math.gcd, folded=True)(lambda t, *integers: t.e.math_divisor("gcd", integers))
implements(math.lcm, folded=True)(lambda t, *integers: t.e.math_divisor("lcm", integers))
implements(math.isqrt, folded=True)(lambda t, n: t.e.math_isqrt(n))
implements(math.ldexp, folded=True)(lambda t, x, i: t.e.math_ldexp(x, i))
implements(math.frexp, folded=True)(lambda t, x: tuple(map(t.e.python_item, t.e.frexp(t.e.python_float(x)))))
implements(math.modf, folded=True)(lambda t, x: tuple(map(t.e.python_item, t.e.modf(t.e.python_float(x)))))
implements(math.nextafter, folded=True)(lambda t, x, y: t.e.math_function("nextafter", [x, y]))
implements(math.erfc, folded=True)(lambda t, x: t.e.math_function("erfc", [x]))
implements(math.gamma, folded=True)(lambda t, x: t.e.math_gamma("gamma", x))
implements(math.lgamma, folded=True)(lambda t, x: t.e.math_gamma("lgamma", x))
FOLDED.update(map(id, (math.comb, math.factorial, math.perm)))
