import math
import sys

import numpy as np
import pytest

import tilery as ty


def test_ints(backend):
    def ints(a, b):
        arithmetic = a + b, a - b, a * b, a // b, a % b, a / b, -a, abs(a), a**2, min(a, b), max(a, b, 3), divmod(a, b)
        return arithmetic, a & b, a | b, a ^ b, ~a, a << 3, a >> 1, a < b, 0 < a <= b, not a, a and b, a or b

    for a, b in [(7, 2), (-7, 2), (7, -2), (0, 5), (5, 0), (3_000_000_000, 7)]:
        backend.agrees(ints, a, b)


def test_floats(backend):
    def floats(a, b):
        whole = int(a), round(a), math.floor(a), math.ceil(a)
        return a + b, a / b, a // b, a % b, abs(a) ** b, min(a, b), max(a, b), bool(a), whole

    for a, b in [(2.5, 2.0), (-7.5, 2.0), (1.0, 0.0), (0.0, -1.0), (math.nan, 1.0), (math.inf, 1.0)]:
        backend.agrees(floats, a, b)


@pytest.mark.parametrize("name", ["sqrt", "log", "exp", "acos", "atanh", "sin", "tanh", "log1p", "erf", "isnan"])
def test_math_raises_as_python_does(cpu, name):
    function = getattr(math, name)

    def apply(x):
        return function(x)

    for x in (0.5, 0.0, -1.0, 1.0, 2.0, 1000.0, math.inf, math.nan, 3, np.float32(0.25)):
        cpu.agrees(apply, x)


@pytest.mark.parametrize(
    ("function", "fits", "too_large"),
    [
        (lambda n: n + 1, 2**63 - 2, 2**63 - 1),
        (lambda n: n - 1, 1 - 2**63, -(2**63)),
        (lambda n: -n, 1 - 2**63, -(2**63)),
        (lambda n: n * n, 3037000499, 3037000500),
        (lambda n: n // -1, 5, -(2**63)),
        (lambda n: 1 << n, 62, 63),
        (lambda n: 3**n, 39, 40),
        (lambda n: int(n * 1e10), 10**8, 10**9),
    ],
)
def test_ints_overflow_past_64_bits(cpu, function, fits, too_large):
    cpu.agrees(function, fits)
    with pytest.raises(OverflowError):
        cpu.kernel(function)(too_large)


def in_a_while(a, starts):
    i = k = 0
    while k < len(starts):
        i += 50
        if i < len(a):
            a[i] = 7
        if starts[k] >= 0:
            i = int(starts[k])
        k += 1
    return i


def in_a_for(a, starts):
    i = 0
    for start in starts:
        i -= 1
        a[0] = i % 9
        i = -int(start) - 1
    return i


def in_a_parallel_loop(a, starts):
    i = 0
    for start in starts:
        for k in ty.grid(len(a)):
            i += int(a[k] == 0)
        a[0] = i % 9
        i = int(start)
    return i


@pytest.mark.parametrize("function", [in_a_while, in_a_for, in_a_parallel_loop])
def test_a_small_step_overflows_from_what_its_loop_stores_later(backend, function):
    backend.agrees(function, np.zeros(10), np.array([2**62, 0]))
    with pytest.raises(OverflowError):
        backend.kernel(function)(np.zeros(10), np.array([2**63 - 1, 0]))


def test_ints_overflow_in_loops(backend):
    def factorial(n):
        product = 1
        for k in range(2, n + 1):
            product *= k
        return product

    def total(x):
        result = 0
        for i in ty.grid(len(x)):
            result += int(x[i])
        return result

    backend.agrees(factorial, 20)
    backend.agrees(total, np.arange(5000) * 10**11)
    with pytest.raises(OverflowError):
        backend.kernel(factorial)(21)
    with pytest.raises(OverflowError):
        backend.kernel(total)(np.full(5000, 2**60))


def test_counting_past_64_bits(cpu):
    def count(start, n):
        for _ in range(n):
            start += 1
        return start

    cpu.agrees(count, 2**63 - 101, 100)
    with pytest.raises(OverflowError):
        cpu.kernel(count)(2**63 - 101, 101)


def test_counts_near_the_largest_int(backend):
    def lengths(x, n):
        return len(range(0, n, 3)), len(range(5, n, 1000)), len(range(n, 0, -7)), x[:n:7], x[3:n:n], x[::-n]

    def first_past(x, n):
        for i in range(0, n, 3):
            if i > x[50]:
                return i
        return -1

    def halvings(x, n):
        old, new = x * 1.0, x * 0.0
        for i in range(n):
            new[:] = old / 2
            old, new = new, old
            if old[9] < 1e-3:
                return i
        return -1

    for function in (lengths, first_past, halvings):
        backend.agrees(function, np.arange(100), sys.maxsize)


def test_a_parallel_loop_of_the_largest_count_is_not_skipped(cpu):
    def endless(n):
        for i in ty.grid(n):
            assert i < 10000

    def nested(n):
        for i in range(n):
            for j in range(n):
                assert i + j < 10000

    for function in (endless, nested):
        with pytest.raises(AssertionError):
            cpu.kernel(function)(sys.maxsize)


def test_a_range_that_cannot_be_counted_is_not_empty(cpu):
    with pytest.raises(OverflowError):
        cpu.kernel(lambda n: len(range(n, -n, -n)))(2**62)


@pytest.mark.parametrize(
    "flatten",
    [
        lambda x: x.ravel()[5],
        lambda x: x.reshape(-1)[5],
        lambda x: np.cumsum(x)[5],
        lambda x: np.sort(x, axis=None)[5],
        lambda x: x[x > 1],
    ],
)
def test_an_array_whose_size_would_wrap_is_too_big(backend, flatten):
    kernel = backend.kernel(lambda x, n: flatten(np.broadcast_to(x, (n, 4))))
    for count in (2**62, 2**62 + 1):
        with pytest.raises((ValueError, MemoryError), match=r"too (big|large)"):
            kernel(np.arange(4), count)


def test_ints_and_floats_compare_exactly(cpu):
    def compare(n, x):
        return n == x, n < x, n >= x, x < n, x != n

    for n in (2**53 + 1, -(2**53) - 1, 2**53, 2**63 - 1, -(2**63), 5):
        cpu.agrees(compare, n, float(n))
    cpu.agrees(compare, 2**60, math.nan)


def test_a_constant_past_64_bits_can_meet_a_float(cpu):
    cpu.agrees(lambda x: (x * 10**30, 2**100 / 2**99), np.ones(3))


def test_an_error_that_is_not_reached_is_not_raised(cpu):
    def guarded(x):
        if x[0] > 0:
            x[1] = 1 // 0
        return x[0]

    cpu.agrees(guarded, np.array([0, 0]))
    cpu.agrees(guarded, np.array([1, 0]))


def test_storing_a_number_that_does_not_fit(cpu):
    def store(x, value):
        x[0] = value

    def add(x, value):
        x[0] += value

    for value in (np.int64(27), np.int64(28), 1.5):
        cpu.agrees(add, np.full(1, 100, np.int8), value)
    for value in (100, 300, 2.7, 300.0, math.nan, np.int64(300), np.int64(-3), np.float32(2.5)):
        cpu.agrees(store, np.zeros(1, np.int8), value)


def test_gamma_raises_as_python_does(cpu):
    for x in (0.5, -2.5, 171.0, 172.0, 0.0, -3.0, 1e308, math.inf, -math.inf, math.nan):
        cpu.agrees(lambda x: math.gamma(x), x)
        cpu.agrees(lambda x: math.lgamma(x), x)
