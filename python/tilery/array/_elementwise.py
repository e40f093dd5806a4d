"""Functions of one element at a time. All of them fuse."""

from collections.abc import Callable

from tilery import _core
from tilery.array._creation import astype, zeros_like
from tilery.array._support import Array, Number


def _unary(name: str, in_numpy: str | None = None) -> Callable[[Array], Array]:
    code, apply = _core.operation(in_numpy or name), _core.unary

    def function(x: Array, /) -> Array:
        return apply(code, x)

    function.__name__ = function.__qualname__ = name
    return function


def _binary(name: str, in_numpy: str | None = None) -> Callable[[Array | Number, Array | Number], Array]:
    code, apply = _core.operation(in_numpy or name), _core.binary

    def function(x1: Array | Number, x2: Array | Number, /) -> Array:
        return apply(code, x1, x2)

    function.__name__ = function.__qualname__ = name
    return function


abs = _unary("abs", "absolute")
acos = _unary("acos", "arccos")
acosh = _unary("acosh", "arccosh")
asin = _unary("asin", "arcsin")
asinh = _unary("asinh", "arcsinh")
atan = _unary("atan", "arctan")
atanh = _unary("atanh", "arctanh")
bitwise_invert = _unary("bitwise_invert", "invert")
ceil = _unary("ceil")
conj = _unary("conj", "conjugate")
cos = _unary("cos")
cosh = _unary("cosh")
exp = _unary("exp")
expm1 = _unary("expm1")
floor = _unary("floor")
isfinite = _unary("isfinite")
isinf = _unary("isinf")
isnan = _unary("isnan")
log = _unary("log")
log1p = _unary("log1p")
log2 = _unary("log2")
log10 = _unary("log10")
logical_not = _unary("logical_not")
negative = _unary("negative")
positive = _unary("positive")
reciprocal = _unary("reciprocal")
round = _unary("round")
sign = _unary("sign")
signbit = _unary("signbit")
sin = _unary("sin")
sinh = _unary("sinh")
square = _unary("square")
sqrt = _unary("sqrt")
tan = _unary("tan")
tanh = _unary("tanh")
trunc = _unary("trunc")

add = _binary("add")
atan2 = _binary("atan2", "arctan2")
bitwise_and = _binary("bitwise_and")
bitwise_left_shift = _binary("bitwise_left_shift", "left_shift")
bitwise_or = _binary("bitwise_or")
bitwise_right_shift = _binary("bitwise_right_shift", "right_shift")
bitwise_xor = _binary("bitwise_xor")
copysign = _binary("copysign")
divide = _binary("divide")
equal = _binary("equal")
floor_divide = _binary("floor_divide")
greater = _binary("greater")
greater_equal = _binary("greater_equal")
hypot = _binary("hypot")
less = _binary("less")
less_equal = _binary("less_equal")
logaddexp = _binary("logaddexp")
logical_and = _binary("logical_and")
logical_or = _binary("logical_or")
logical_xor = _binary("logical_xor")
maximum = _binary("maximum")
minimum = _binary("minimum")
multiply = _binary("multiply")
nextafter = _binary("nextafter")
not_equal = _binary("not_equal")
pow = _binary("pow", "power")
remainder = _binary("remainder")
subtract = _binary("subtract")

_WHERE = _core.operation("where")


def where(condition: Array, x1: Array | Number, x2: Array | Number, /) -> Array:
    return _core.ternary(_WHERE, condition, x1, x2)


def clip(x: Array, /, min: Array | float | None = None, max: Array | float | None = None) -> Array:
    """The result has the dtype of `x`, whatever those of the bounds."""
    result = x
    for bound, limit in ((min, maximum), (max, minimum)):
        if isinstance(bound, int) and x.dtype.kind in "iu":
            bits = 8 * x.dtype.itemsize - (x.dtype.kind == "i")
            bound = sorted((-(1 << bits) if x.dtype.kind == "i" else 0, bound, (1 << bits) - 1))[1]
        result = result if bound is None else limit(result, bound)
    return astype(result, x.dtype, copy=result is x)


def real(x: Array, /) -> Array:
    return _core.complex_part(x, False)


def imag(x: Array, /) -> Array:
    return _core.complex_part(x, True) if x.dtype.kind == "c" else zeros_like(x)
