"""Maths functions stay within 4 ULP over their whole range, and 16-bit conversions are exact."""

import numpy as np
import pytest

import tilery as ty

UNARY = [np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p, np.sin, np.cos, np.tan]
UNARY += [np.arcsin, np.arccos, np.arctan, np.sinh, np.cosh, np.tanh, np.arcsinh, np.arccosh, np.arctanh, np.cbrt]
BINARY = [np.power, np.arctan2, np.hypot]


def samples(dtype, seed):
    """Special values, any bits, and the ranges where functions bend, overflow and underflow."""
    random, info = np.random.default_rng(seed), np.finfo(dtype)
    special = np.array([0, 1, 2, 0.5, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal], dtype)
    special = np.concatenate([special, -special])
    pairs = np.repeat(special, len(special)) if seed else np.tile(special, len(special))
    bits = np.frombuffer(random.bytes(4000 * info.bits // 8), dtype)
    ranges = [random.uniform(-limit, limit, 4000).astype(dtype) for limit in (1, 10, 0.85 * info.maxexp)]
    return np.concatenate([pairs, bits[np.isfinite(bits)][:3900], *ranges])


def assert_within_4_ulp(function, got, *args):
    with np.errstate(all="ignore"):
        exact = function(*(arg.astype(np.longdouble) for arg in args))
        rounded = exact.astype(got.dtype)
        error = np.abs(got - exact) / np.spacing(np.nextafter(np.abs(rounded), 0))
    same = np.where(np.isnan(rounded), np.isnan(got), (got == rounded) & (np.signbit(got) == np.signbit(rounded)))
    wrong = ~(same | ((error <= 4) & (got != rounded)))
    assert not wrong.any(), f"{function.__name__}{[arg[wrong][:3] for arg in args]} gave {got[wrong][:3]}"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions(backend, dtype):
    def every_function(x, y, out):
        for k, function in enumerate(UNARY):
            out[k] = function(x)
        for k, function in enumerate(BINARY):
            out[len(UNARY) + k] = function(x, y)

    x, y = samples(dtype, 0), samples(dtype, 1)
    out = np.empty((len(UNARY + BINARY), len(x)), dtype)
    backend.kernel(every_function)(x, y, out)
    for function, got in zip(UNARY + BINARY, out, strict=True):
        assert_within_4_ulp(function, got, *(x, y)[: function.nin])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floor_division_of_any_floats(backend, dtype):
    backend.agrees(lambda x, y: (x // y, x % y), samples(dtype, 0), samples(dtype, 1), tolerance=0)


@pytest.mark.parametrize("dtype", [np.float16, ty.bfloat16])
def test_every_16_bit_float_and_every_tie(backend, dtype):
    halves = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        backend.agrees(lambda x: x.astype(np.float32), halves, tolerance=0)
        singles = halves.astype(np.float32)
        ties = singles[:-1] + np.diff(singles) / 2
        near = np.concatenate([singles, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties), [65520, 3.4e38]])
    backend.agrees(lambda x: x.astype(dtype), near.astype(np.float32), tolerance=0)
