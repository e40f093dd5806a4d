"""Complex numbers: their parts, the builtin `complex` and the cmath module."""

import ast
import cmath
import functools
import math
from typing import Any

import numpy as np

from tilery._trace.expressions import Expressions as Tracer
from tilery._trace.library import PROPERTIES, implements
from tilery._trace.numpy_library.arguments import dtype_of, into
from tilery._trace.values import Value

PROPERTIES.update(
    real=implements(np.real)(lambda t, val: t.e.real_of(val)),
    imag=implements(np.imag)(lambda t, val: t.e.imaginary_of(val)),
)


def _is_python_number(thing: Any) -> bool:
    return isinstance(thing, int | float | complex) or (isinstance(thing, Value) and thing.weak)


def _is_complex(t: Tracer, x: Any) -> bool:
    return dtype_of(t, x).kind == "c"


@implements(method="conjugate")
@implements(method="conj")
def _conjugate(t: Tracer, a: Any) -> Any:
    if not _is_complex(t, a):
        return t.e.real_of(a)
    return t.e.python_item(t.e.conjugate(a)) if _is_python_number(a) else t.e.conjugate(a)


@implements(np.angle)
def _angle(t: Tracer, z: Any, deg: Any = False) -> Any:
    angle = t.e.angle(z)
    return t.operate(ast.Mult, angle, 180 / math.pi) if t.constant(deg, "deg") else angle


implements(np.conjugate)(lambda t, x, out=None: into(t, out, t.e.conjugate(x)))
implements(np.iscomplexobj)(_is_complex)
implements(np.isrealobj)(lambda t, x: not _is_complex(t, x))
implements(np.iscomplex)(lambda t, x: t.e.ufunc("not_equal", [t.e.imaginary_of(x), 0]))
implements(np.isreal)(lambda t, x: t.e.ufunc("equal", [t.e.imaginary_of(x), 0]))


def _scalar(name: str, t: Tracer, real: Any = 0, imag: Any = None) -> Any:
    return t.e.astype(real if imag is None else t.e.python_complex(real, imag), name)


for _type in (np.complex64, np.complex128):
    implements(_type)(functools.partial(_scalar, _type.__name__))
implements(complex, folded=True)(lambda t, real=0, imag=None: t.e.python_complex(real, imag))


# The cmath module.


def _cmath(name: str, t: Tracer, z: Any) -> Any:
    return t.e.cmath_function(name, z)


_CIRCULAR = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_CMATH = {name: name for name in ("sqrt", "exp", "log10", "isnan", "isinf", "isfinite", *_CIRCULAR)}
for _name, _ufunc in (_CMATH | {"a" + name: "arc" + name for name in _CIRCULAR}).items():
    implements(getattr(cmath, _name), folded=True)(functools.partial(_cmath, _ufunc))


@implements(cmath.log, folded=True)
def _log(t: Tracer, z: Any, base: Any = None) -> Any:
    return _cmath("log", t, z) if base is None else t.operate(ast.Div, _cmath("log", t, z), _cmath("log", t, base))


@implements(cmath.phase, folded=True)
def _phase(t: Tracer, z: Any) -> Any:
    return t.e.python_item(t.e.angle(t.e.python_complex(z, None)))


@implements(cmath.polar, folded=True)
def _polar(t: Tracer, z: Any) -> Any:
    return t.e.operator("absolute", [t.e.python_complex(z, None)]), _phase(t, z)


@implements(cmath.rect, folded=True)
def _rect(t: Tracer, r: Any, phi: Any) -> Any:
    parts = (t.operate(ast.Mult, t.e.python_float(r), t.e.math_function(name, [phi])) for name in ("cos", "sin"))
    return t.e.python_complex(*parts)
