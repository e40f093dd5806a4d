"""Maths functions stay within 4 ULP over their whole range, and 16-bit conversions are exact."""

import numpy as np
import pytest

import tilery as ty
from bench.accuracy import LIMIT, every_function, largest_errors, samples


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions(backend, dtype):
    errors = largest_errors(backend.kernel(every_function), samples(dtype, 0), samples(dtype, 1))
    assert {name: error for name, error in errors.items() if error > LIMIT} == {}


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
