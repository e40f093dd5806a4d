"""Loops that are left early, or whose rounds mostly change nothing."""

import numpy as np
import pytest

import tilery as ty
from language.samples import normal

AVX512 = "cpu:x86-64-v4"


def first_above(x, limit):
    for i in range(len(x)):
        if x[i] > limit:
            return i
    return -1


def last_looked_at(x, limit):
    i = -1
    for i in range(len(x) - 1, -1, -1):
        if x[i] > limit:
            break
    return i


def last_peak(x, limit):
    best, at, i = x.dtype.type(limit - 2), -1, -1
    for i in range(len(x)):
        if abs(x[i]) >= best:
            best, at = abs(x[i]), i
    return at, i


def crossings(x, limit):
    out, count = np.zeros(len(x), np.int64), 0
    for i in range(len(x)):
        if x[i] > limit and i + 1 < len(x) and x[i + 1] <= limit:
            out[count] = i
            count += 1
    return out


def damp_after_spikes(x, limit):
    for i in range(len(x) - 1):
        if x[i] > limit:
            x[i + 1] = 2 * x[i] - x[i + 1] if i % 2 else 0


SEARCHES = [first_above, last_looked_at, last_peak, crossings, damp_after_spikes]


@pytest.mark.parametrize("dtype", [np.float64, np.int8])
@pytest.mark.parametrize("function", SEARCHES)
def test_every_round_that_matters_is_run(backend, function, dtype):
    for length in (0, 128, 3001):
        for spikes in ([], [0], [31, 32], [63], [127], [-1], slice(None), slice(5, None, 211)):
            x = np.zeros(length, dtype)
            x[spikes if length else []] = 9
            backend.agrees(function, x, 5)


@pytest.mark.parametrize("function", SEARCHES)
def test_a_cpu_tests_them_on_vectors(function):
    assert "vectors pass over" in str(ty.kernel(function).explain(normal(3001), 5, target=AVX512))


def test_a_search_may_rely_on_stopping_before_the_end(backend):
    def until_zero(x, most):
        for i in range(most):
            if x[i] == 0:
                return i
        return -1

    def until_told(x, most):
        at = -1
        for i in range(most):
            if i >= len(x):
                break
            if x[i] == 0:
                at = i
        return at

    for function in (until_zero, until_told):
        for x in (np.arange(200)[::-1].copy(), np.ones(200, np.int64)):
            backend.agrees(function, x, 10**9)


def dominated_by(points):
    out = np.full(len(points), -1)
    for i in range(len(points)):
        for j in range(len(points)):
            if points[j, 0] < points[i, 0] and points[j, 1] < points[i, 1]:
                out[i] = j
                break
    return out


def stopped_at(points):
    out = np.empty(len(points), np.int64)
    for i in range(len(points)):
        j = 0
        for j in range(i % 40):
            if points[j, 0] < points[i, 0]:
                break
        k = 0
        while k < 30 and points[k, 1] > points[i, 1]:
            k += 1
        out[i] = 100 * j + k
    return out


def test_lanes_that_leave_at_different_times_share_their_count(backend):
    for function in (dominated_by, stopped_at):
        backend.agrees(function, normal(203, 2))
    assert "gathered" not in str(ty.kernel(dominated_by).explain(normal(203, 2), target=AVX512))


def test_a_round_is_judged_the_same_whether_or_not_vectors_test_it(backend):
    def last_best(x):
        best, at = np.log10(x[0]), 0
        for i in range(len(x)):
            if np.log10(x[i]) >= best:
                best, at = np.log10(x[i]), i
        return at

    def find_product(x, y, wanted):
        for i in range(len(x)):
            product = x[i] * y[i]
            if product - wanted == 0:
                return i, product
        return -1, x[0]

    for value in np.arange(9, 20) / 16:
        backend.agrees(last_best, np.where(np.arange(1000) < 700, value, 0.25))
    backend.agrees(find_product, np.where(np.arange(1000) == 500, 0.1, 0), np.full(1000, 0.3), 0.1 * 0.3)
