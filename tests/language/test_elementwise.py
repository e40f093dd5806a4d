import math
import re

import numpy as np
import pytest

import tilery as ty
from language.samples import DTYPES, FLOATS, INTEGERS, all_pairs, edge_values, normal


def comparisons(a, b):
    return a == b, a != b, a < b, a <= b, a > b, a >= b


def integer_operators(a, b):
    arithmetic = a + b, a - b, a * b, a // b, a % b, np.fmod(a, b), a / b, -a, abs(a), np.sign(a), a**3
    bits = a & b, a | b, a ^ b, ~a, a << b, a >> b
    return arithmetic, bits, np.minimum(a, b), np.maximum(a, b), a ** (b & 15), comparisons(a, b)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.int64, np.uint64])
def test_integer_operators(backend, dtype):
    backend.agrees(integer_operators, *all_pairs(dtype, dtype), tolerance=0)


def exact_float_functions(a, b):
    arithmetic = a + b, a - b, a * b, a / b, a // b, a % b, np.fmod(a, b), -a, abs(a), np.sqrt(a), np.copysign(a, b)
    rounding = np.floor(a), np.ceil(a), np.trunc(a), np.rint(a), np.round(a)
    tests = np.isnan(a), np.isinf(a), np.isfinite(a), np.signbit(a), np.logical_and(a, b), np.logical_not(a)
    return arithmetic, rounding, tests, comparisons(a, b), a**2, np.reciprocal(a), np.where(a > b, a, b)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exact_float_functions(backend, dtype):
    backend.agrees(exact_float_functions, *all_pairs(dtype, dtype), tolerance=0)


def test_extremes_treat_nan_as_numpy_does(backend):
    def extremes(a, b):
        return np.minimum(a, b), np.maximum(a, b), np.fmin(a, b), np.fmax(a, b), np.clip(a, -2, 5), np.sign(a)

    backend.agrees(extremes, *all_pairs(np.float32, np.float32), tolerance=0.5)


def maths(a, b):
    exponential = np.exp(a), np.exp2(a), np.expm1(a), np.log(a), np.log2(a), np.log10(a), np.log1p(a), np.cbrt(a)
    circular = np.sin(a), np.cos(a), np.tan(a), np.arcsin(a), np.arccos(a), np.arctan(a), np.degrees(a)
    hyperbolic = np.sinh(a), np.cosh(a), np.tanh(a), np.arcsinh(a), np.arccosh(a), np.arctanh(a)
    return exponential, circular, hyperbolic, a**b, np.arctan2(a, b), np.hypot(a, b), ty.erf(a), ty.rsqrt(a)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_maths_functions(backend, dtype):
    a, b = (np.concatenate([x, 3 * normal(99, dtype=dtype, seed=k)]) for k, x in enumerate(all_pairs(dtype, dtype)))
    backend.agrees(maths, a, b, tolerance=8)


def test_bool_arithmetic(backend):
    def logic(a, b):
        return a + b, a * b, a & b, a | b, a ^ b, ~a, a // b, a**2, a + 1, a * 0.5, np.maximum(a, b), comparisons(a, b)

    backend.agrees(logic, *all_pairs(np.bool_, np.bool_), tolerance=0)


@pytest.mark.parametrize("first", DTYPES)
def test_promotion(cpu, first):
    def mix(a, others):
        return tuple((a + b, a / b, a < b) for b in others), a * 2, a * 2.5, a + True, np.sqrt(a)

    others = tuple(np.arange(1, 6).astype(second) for second in DTYPES)
    cpu.agrees(mix, np.arange(5).astype(first), others, tolerance=1)


def test_mixed_integers_compare_by_value(backend):
    def compare(a, b, n):
        return comparisons(a, b), comparisons(b, a), comparisons(b, n), b < -1, a < 2**63, b == 2**64 - 1

    backend.agrees(compare, *all_pairs(np.int64, np.uint64), -3)


def test_python_numbers_are_weak_and_numpy_scalars_are_not(backend):
    def scale(x, t):
        return x * (t * t + 2), x * np.floor(t + 1), x * math.floor(t + 1), x[0] * t

    for t in (0.5, 2, True, np.float64(0.5), np.float32(0.5), np.int16(3), np.array(0.5)):
        backend.agrees(scale, np.array([1, 2], np.float32), t)


def test_python_int_must_fit_an_array(backend):
    def add(x, n):
        return x + n, x < 200, np.clip(x, 0, 1000), x / 1000

    for n in (100, 128, -129):
        backend.agrees(add, np.array([-5, 100], np.int8), n)


def test_negative_integer_power(backend):
    for exponents in ([1, 0], [1, -1]):
        backend.agrees(lambda a, b: a**b, np.array([2, 3]), np.array(exponents))


@pytest.mark.parametrize("source", [np.bool_, np.int8, np.uint32, np.int64, *FLOATS])
def test_astype(backend, source):
    def convert(x):
        return tuple(x.astype(dtype) for dtype in DTYPES)

    backend.agrees(convert, np.array([0, 1, 2.75, 100.5, 127, 0.3] * 6).astype(source), tolerance=0)


@pytest.mark.parametrize("source", [np.int64, np.uint64, np.float64])
def test_astype_at_the_edges(cpu, source):
    targets = (np.bool_, *FLOATS, *(INTEGERS if source in INTEGERS else ()))
    cpu.agrees(lambda x: tuple(x.astype(dtype) for dtype in targets), edge_values(source), tolerance=0)


@pytest.mark.parametrize("dtype", [np.float16, ty.bfloat16])
def test_sixteen_bit_floats_round_only_at_stores_and_astype(backend, dtype):
    def cancel(big, small):
        stored = np.zeros_like(big)
        stored[:] = big + small
        return (big + small) - big, (big + small).astype(big.dtype) - big, stored - big

    kept, cast, stored = backend.kernel(cancel)(np.full(37, 4096, dtype), np.ones(37, dtype))
    assert kept.dtype == dtype
    assert (kept.tolist(), cast.tolist(), stored.tolist()) == ([1] * 37, [0] * 37, [0] * 37)


def test_broadcasting_is_settled_per_call(backend):
    def add(a, b):
        return a + b

    for left, right in [((20, 30), (20, 30)), ((1, 30), (20, 1)), ((20, 30), (21, 30)), ((0, 30), (1, 30))]:
        backend.agrees(add, normal(*left), normal(*right, seed=1))


def test_three_operands_broadcast(cpu):
    def choose(c, a, b):
        return np.where(c > 0, a, b)

    for sizes in [(1, 1, 5), (5, 1, 1), (1, 5, 5), (1, 1, 1), (5, 1, 4), (0, 1, 1)]:
        cpu.agrees(choose, *(normal(n, seed=k) for k, n in enumerate(sizes)))


def test_out_and_in_place_operators(backend):
    def update(x, y, counts):
        np.multiply(x, 2, out=y)
        y -= x[::-1]
        y /= 3
        y += np.float64(0.25)
        counts *= 3
        counts //= 2
        counts |= 8
        return np.exp(x, x)

    backend.agrees(update, normal(45), normal(45, seed=1), np.arange(45, dtype=np.int16))


def test_creation(backend):
    def create(x, n):
        filled = np.zeros(n), np.ones((2, n), np.int8), np.full(n, 2.5), np.full_like(x, 7), np.zeros_like(x, bool)
        ranges = np.arange(n), np.arange(n, -3, -2), np.arange(0.5, n, 0.75), np.linspace(-1, 2, n)
        written = np.array([[1, n], [x[0], 2.5]]), np.array([x, 2 * x]), np.stack([x, -x], axis=1), np.array(n)
        return filled, ranges, written, np.eye(n, 4, 1), np.diag(x), x.copy()

    for n in (19, 1, 0, -1):
        backend.agrees(create, normal(5), n)


NEGATIONS = {
    "minus": lambda x: -x,
    "from zero": lambda x: 0 - x,
    "complement": lambda x: ~x + 1,
    "quotient": lambda x: x // -1,
    "wider": lambda x: (-x.astype(np.int32)).astype(np.int16),
}


@pytest.mark.parametrize("name", NEGATIONS)
def test_the_least_int16_stays_negative(backend, name):
    negate = NEGATIONS[name]

    def uses(x):
        unsigned = -x.astype(np.uint16)
        return negate(x).astype(np.int32), negate(x) > 3, np.sort(negate(x)), unsigned.view(np.int16).astype(np.int32)

    x = np.array([[-32768, 1, 0, -3]] * 8, np.int16)
    backend.agrees(uses, x)
    if backend.name == "cuda":  # ptxas does not wrap this instruction's result.
        assert "neg.s16" not in ty.kernel(lambda x: negate(x) > 3).compile(x, target="cuda:sm_90a").assembly


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
@pytest.mark.parametrize("name", NEGATIONS)
def test_extremes_of_negated_integers(backend, name, dtype):
    negate = NEGATIONS[name]

    def extremes(x):
        y = negate(x)
        a, b, c = y[:, 0], y[:, 1], y[:, 2]
        larger = np.where(a > b, a, b)
        return y * y.max(axis=1, keepdims=True), y.min(axis=1), np.where(larger > c, larger, c), np.clip(a, b, c)

    x = (np.arange(31 * 16).reshape(31, 16) * 7919 % 23 - 11).astype(dtype)
    backend.agrees(extremes, x)
    if backend.name == "cuda":  # ptxas may lose a negation that an extreme takes.
        code = ty.kernel(extremes).compile(x, target="cuda:sm_90a").assembly
        for kernel in code.split(".entry"):
            taken = re.findall(r"%r\d+", "".join(re.findall(r"(?:min|max)\.[su]32.*", kernel)))
            assert not set(re.findall(r"neg\.s32\s+(%r\d+)", kernel)) & set(taken)
