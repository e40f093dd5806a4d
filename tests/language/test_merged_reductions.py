"""Reductions that share a pass over memory with each other, or with one that they depend on."""

import numpy as np
import pytest

import tilery as ty

SHAPES = [((70_001,), None), ((301, 233), None), ((1201, 101), 0), ((3, 1401, 50), 1), ((40, 5003), 1)]
SEVERAL_AXES = [((130, 5, 9, 34), (0, 2)), ((3, 290, 4, 19, 20), (1, 3)), ((18, 19, 20, 21), (0, 1, 3))]


def normal(shape, dtype=np.float32):
    return np.random.default_rng(1).standard_normal(shape).astype(dtype)


def moments(x, axis):
    return x.mean(axis), x.std(axis), x.min(axis), x.max(axis)


def standardised(x, axis):
    d = x - x.mean(axis, keepdims=True)
    return d / np.sqrt((d * d).mean(axis, keepdims=True))


def kurtosis(x, axis):
    d = x - x.mean(axis, keepdims=True)
    return (d**4).mean(axis) / (d * d).mean(axis) ** 2, x.max(axis)


def log_sum_exp(x, axis):
    top = x.max(axis, keepdims=True)
    return np.log(np.exp(x - top).sum(axis, keepdims=True)) + top


def positions(x, axis):
    return x.argmax(axis), x.argmin(axis)


def variance(x, axis):
    return x.var(axis)


@pytest.mark.parametrize("function", [moments, standardised, kurtosis, log_sum_exp, positions])
@pytest.mark.parametrize(("shape", "axis"), SHAPES)
@pytest.mark.parametrize("backend", ["cpu", "opencl", "cuda"], indirect=True)
def test_agree(backend, function, shape, axis):
    backend.agrees(function, normal(shape, np.float64) + 1, axis)


@pytest.mark.parametrize("function", [moments, log_sum_exp, positions])
@pytest.mark.parametrize(("shape", "axis"), [((5, 40_003), 1), ((70, 131_076), 0)])
@pytest.mark.parametrize("backend", ["opencl", "cuda"], indirect=True)
def test_long_rows_and_many_columns_on_devices(backend, function, shape, axis):
    x = normal(shape) + 1
    x[1, 7], x[2, 9000], x[3, 9:5000] = np.nan, np.inf, -np.inf
    backend.agrees(function, x, axis)


@pytest.mark.parametrize(("shape", "axis"), SHAPES[::2])
def test_a_large_mean_costs_no_accuracy(backend, shape, axis):
    x = normal(shape) + np.float32(30_000)
    x[: len(x) // 10] += 3
    got = backend.kernel(variance)(x, axis)
    np.testing.assert_allclose(got, x.astype(np.float64).var(axis), rtol=1e-3)


@pytest.mark.parametrize("function", [variance, log_sum_exp, positions])
@pytest.mark.parametrize(("shape", "axis"), [SHAPES[0], SHAPES[2]])
def test_special_values(backend, function, shape, axis):
    for value in (np.nan, np.inf, -np.inf):
        for where in (slice(-700, -699), slice(0, len(normal(shape)) // 2), slice(None)):
            x = normal(shape, np.float64)
            x[where] = value
            backend.agrees(function, x, axis)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64, np.float16, np.bool_])
@pytest.mark.parametrize(("shape", "axis"), [SHAPES[0], SHAPES[2]])
def test_the_first_of_equal_extremes_wins(backend, dtype, shape, axis):
    x = np.ones(shape, dtype)
    x[len(x) // 2 :: 7] = 0
    x[len(x) // 3 :: 5] = 2
    backend.agrees(positions, x, axis)


@pytest.mark.parametrize("function", [variance, moments, standardised, log_sum_exp, positions])
@pytest.mark.parametrize("axis", [None, 0])
def test_what_shares_a_pass(function, axis):
    x = np.empty((100_000, 100), np.float32)
    assert "shares one pass over memory" in str(ty.kernel(function).explain(x, axis))
    assert "shares one pass over memory" not in str(ty.kernel(function, reorder=False).explain(x, axis))


@pytest.mark.parametrize(("shape", "axes"), SEVERAL_AXES)
@pytest.mark.parametrize("function", [variance, log_sum_exp])
def test_axes_that_are_not_neighbours(backend, function, shape, axes):
    backend.agrees(function, normal(shape) + 3, axes)
