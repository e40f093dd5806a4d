"""Loops that read the array that they write, some iterations ahead or behind."""

import numpy as np
import pytest

import tilery as ty

AVX512 = "cpu:x86-64-v4"


def numbers(*shape):
    return np.random.default_rng(0).integers(-9, 10, shape)


def differences(v):
    for j in range(len(v) - 2):
        v[j] = v[j + 1] - v[j] + v[j + 2]


def pascal(v):
    for j in range(len(v) - 1, 0, -1):
        v[j] += v[j - 1]


def raise_to_next(v):
    for j in range(len(v) - 1):
        if v[j + 1] > v[j]:
            v[j] = v[j + 1]


def running_total(v):
    for j in range(1, len(v)):
        v[j] += v[j - 1]


def back_substitution(v):
    for j in range(len(v) - 2, -1, -1):
        v[j] = (v[j] - 3 * v[j + 1]) % 11


def both_ways(v):
    for j in range(1, len(v) - 1):
        v[j] = max(v[j - 1] - 1, v[j + 1])


def write_then_read(v):
    seen = np.zeros_like(v)
    for j in range(1, len(v) - 1):
        v[j] = j % 7
        seen[j] = v[j + 1] + 100 * v[j - 1]
    return seen


def read_ahead_late(v):
    seen = np.zeros_like(v)
    for j in range(len(v) - 1):
        v[j] = j % 7
        seen[j] = v[j + 1]
    return seen


AHEAD = [differences, pascal, raise_to_next]
BEHIND = [running_total, back_substitution, both_ways, write_then_read]


@pytest.mark.parametrize("function", [*AHEAD, *BEHIND, read_ahead_late])
def test_each_iteration_sees_what_those_before_left(backend, function):
    for length in (0, 1, 40, 1003):
        backend.agrees(function, numbers(length))
    backend.agrees(function, numbers(301).astype(np.int8)[::-1])
    backend.agrees(function, numbers(301).astype(np.float32)[::3])


def test_they_get_vectors_or_a_variable():
    for functions, words in (AHEAD, "vectorised"), (BEHIND, "kept in a variable"):
        for function in functions:
            assert words in str(ty.kernel(function).explain(numbers(1003), target=AVX512))


def test_a_recursive_filter_takes_its_newest_term_last(backend):
    def forwards(y, a):
        for n in range(len(a), len(y)):
            for k in range(len(a)):
                y[n] += a[k] * y[n - 1 - k]

    def backwards(y, a):
        for n in range(len(y) - len(a) - 1, -1, -1):
            peak = y[n]
            for k in range(1, len(a)):
                peak = max(peak, y[n + k] - a[k])
            y[n] = peak

    for function in (forwards, backwards):
        for order in (0, 1, 5, 16, 43):
            backend.agrees(function, np.arange(150) * 7919 % 31, np.arange(order) % 5 - 2)
        assert "summed backwards" in str(ty.kernel(function).explain(np.ones(150), np.ones(20), target=AVX512))


def test_arguments_that_overlap_are_read_again(backend):
    def two_arrays(v, w):
        for j in range(1, len(v) - 1):
            v[j] = v[j - 1] + 1
            w[j] = -j

    def one_ahead(v, w):
        for j in range(len(v) - 1):
            v[j] = v[j + 1] + w[j]

    memory = numbers(203)
    for function in (two_arrays, one_ahead):
        for v, w in (memory, memory), (memory[1:], memory[:-1]), (memory[:-1], memory[1:]):
            backend.agrees(function, v, w)


def test_a_loop_that_does_not_run_reads_nothing(backend):
    def from_afar(v, start, stop):
        for j in range(start, stop):
            v[j] = v[j - 1] * 2

    for bounds in (10**12, 10**12), (10**12, 10**12 + 50), (3, 60), (0, 60):
        backend.agrees(from_afar, numbers(100), *bounds)
