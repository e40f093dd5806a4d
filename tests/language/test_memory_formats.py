"""What each back end spells its own way: atomics of every width, unaligned elements, and casts out of range."""

import numpy as np
import pytest

import tilery as ty
from language.samples import integers, normal


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.int64, np.uint64, np.float16, ty.bfloat16, float])
def test_neighbouring_elements_update_atomically(backend, dtype):
    def scatter(keys, values, sums, lows, highs):
        for i in ty.grid(len(keys)):
            sums[keys[i]] += values[i]
            lows[keys[i]] = np.minimum(lows[keys[i]], values[i])
            highs[keys[i]] = np.maximum(highs[keys[i]], values[i])

    # Sums stay below 256, so that every order is exact in every type.
    keys, values = integers(0, 51, 3000), integers(-2, 3, 3000).astype(dtype)
    backend.agrees(scatter, keys, values, *(np.ones(51, dtype) for _ in range(3)), tolerance=0)


def test_atomics_keep_subnormals_and_nan(backend):
    def scatter(keys, values, sums, highs):
        for i in ty.grid(len(keys)):
            sums[keys[i]] += values[i]
            highs[keys[i]] = np.maximum(highs[keys[i]], values[i])

    values = np.array([1e-45, 3e-45, 1, np.nan, 2, -1], np.float32)
    backend.agrees(scatter, np.arange(6) // 2, values, np.zeros(3, np.float32), np.zeros(3, np.float32), tolerance=0)


def test_bools_are_any_non_zero_byte(backend):
    flags = integers(0, 4, 99, dtype=np.uint8).view(np.bool_)
    backend.agrees(lambda x: (~x, x.astype(np.int32), np.where(x, 1.0, 2.0), x.sum()), flags)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int64])
@pytest.mark.parametrize("padding", [0, 1])
def test_elements_that_are_not_aligned(backend, dtype, padding):
    def double(x, out):
        out[:] = x + x

    size = np.dtype(dtype).itemsize + padding
    x, out = (np.ndarray(99, dtype, np.zeros(1 + 99 * size, np.uint8), 1, size) for _ in range(2))
    x[:] = 99 * normal(99)
    backend.agrees(double, x, out, tolerance=0)


def test_a_gpu_reads_unaligned_elements_by_bytes():
    x = np.zeros(401, np.uint8)[1:].view(np.float32)
    assert "f32*" not in ty.kernel(lambda x: np.negative(x, out=x)).compile(x, target="cuda:sm_80").source


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_out_of_an_integers_range_convert_as_on_x86(backend, dtype):
    def convert(x):
        return x.astype(np.int8), x.astype(np.uint16), x.astype(np.int32), x.astype(np.int64), x.astype(np.uint64)

    x = np.array([-1.5, 300.7, 70000, -70000, 3e9, -3e9, 2**63, 1.5 * 2**63, -1e30, np.inf, np.nan], dtype)
    backend.agrees(convert, x)
