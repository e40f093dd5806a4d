"""Variables that a loop carries, but that need not keep all of it in order."""

import numpy as np
import pytest

import tilery as ty
from language.samples import normal

AVX512 = "cpu:x86-64-v4"


def report(function, *args):
    return str(ty.kernel(function).explain(*args, target=AVX512))


def counted(x):
    out, k = np.zeros(2 * len(x) + 3), 1
    for i in range(len(x)):
        out[k] = x[i]
        k += 2
        out[k - 1] = i
    return out, k


def stepped(x):
    out, i, j = np.zeros_like(x), len(x) - 1, 0
    while i >= 1:
        out[j] = x[i] - x[i - 1]
        i -= 3
        j += 1
    return out, i, j


def from_both_ends(x):
    out, low, high = x.copy(), 0, len(x) - 1
    while low < high:
        out[low], out[high] = x[high], x[low]
        low += 1
        high -= 1
    return out, low, high


def changes(x):
    out, last = np.empty_like(x), np.float64(7)
    for i in range(len(x)):
        out[i] = x[i] - last
        last = x[i]
    return out, last


def rises(x):
    count, was_high = 0, True
    for value in x:
        if value > 0 and not was_high:
            count += 1
        was_high = bool(value > 0)
    return count, was_high


def flagged(x):
    out, found = np.empty_like(x), False
    for i in range(len(x)):
        out[i] = x[i] * 2
        if x[i] > 2:
            found = True
    return out, found


def read_afterwards(x):
    out, value, i = np.empty_like(x), np.float64(7), -1
    for i in range(len(x)):
        value = np.exp(x[i])
        out[i] = value
    return out, value, i


def extremes(x):
    low, high = np.float64(0.5), np.float64(0.5)
    for value in x:
        if value < low:
            low = value
        if high < value:
            high = value
    return low, high


FREED = [counted, stepped, changes, rises, flagged, read_afterwards, extremes]


def stale_extreme(x):
    high = np.float64(-9)
    for i in range(len(x) - 1):
        before = high
        if high < x[i]:
            high = x[i]
        if before < x[i + 1] / 2:
            high = x[i + 1] / 2
    return high


def either_extreme(x):
    low, high = np.float64(9), np.float64(-9)
    for value in x:
        if value < low:
            low = value
        elif value > high:
            high = value
    return low, high


def overwritten_last(x):
    last = np.float64(0)
    for i in range(len(x)):
        x[i], last = last, x[i]
    return last


def counted_too_far(x):
    k = 5
    for i in range(len(x)):
        x[k] = i
        k += 1


def counted_from_the_end(x):
    k = -3
    for i in range(len(x) + 3):
        x[k] += i
        k += 1


KEPT = [from_both_ends, stale_extreme, either_extreme, overwritten_last, counted_too_far, counted_from_the_end]


@pytest.mark.parametrize("function", FREED + KEPT)
def test_the_results_are_those_of_the_loop_in_order(backend, function):
    for length in (0, 1, 2, 1003):
        x = normal(length).astype(np.float64)
        backend.agrees(function, x)
    x[::7] = np.nan
    backend.agrees(function, x)


@pytest.mark.parametrize("function", FREED)
def test_the_loop_is_then_parallel(function):
    assert "its iterations may run in any order" in report(function, np.zeros(1003))


def test_without_reordering_the_first_of_equal_zeros_is_kept(backend):
    def greatest(x):
        best = -np.inf
        for value in x:
            if value > best:
                best = value
        return best

    x = np.r_[-np.ones(3), -0.0, np.zeros(1000)]
    assert np.signbit(backend.kernel(greatest, reorder=False)(x))


def test_a_counter_may_run_through_a_nest(backend):
    def flattened(a):
        out, k = np.zeros(a.size + len(a)), 0
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                out[k] = a[i, j]
                k += 1
            k += 1
        return out, k

    def upper_triangle(a):
        out, k = np.zeros(a.size), 0
        for i in range(a.shape[0]):
            for j in range(i, a.shape[1]):
                out[k] = a[i, j]
                k += 1
        return out, k

    for function in (flattened, upper_triangle):
        for shape in (0, 20), (20, 0), (40, 33):
            backend.agrees(function, normal(*shape))
        assert "loop j: its iterations may run in any order" in report(function, normal(40, 33))


def test_a_counter_that_a_grid_reads_is_still_a_race():
    def numbered(out):
        k = 0
        for i in ty.grid(len(out)):
            out[i] = k
            k += 1  # noqa: SIM113  (The counter is the race.)

    with pytest.raises(ty.RaceError):
        ty.kernel(numbered)(np.zeros(100))


def likelihood(x):
    variances, total = np.ones_like(x), np.float64(0)
    for t in range(1, len(x)):
        variances[t] = 0.1 + 0.1 * x[t - 1] ** 2 + 0.8 * variances[t - 1]
        total += np.log(variances[t]) + x[t] ** 2 / variances[t]
    return variances, total


def driven(x):
    out, state = np.empty_like(x), np.float64(0)
    for t in range(len(x)):
        state = 0.9 * state + np.sin(x[t])
        if state > 2:
            state = np.exp(-state)
        out[t] = np.tanh(state) * np.sin(x[t]) + t
    return out, state


@pytest.mark.parametrize("function", [likelihood, driven])
def test_functions_around_a_chain_run_on_vectors(backend, function):
    for length in (0, 1, 256, 1003):
        backend.agrees(function, normal(length).astype(np.float64))
    assert "run apart, on vectors" in report(function, np.zeros(1003))
