"""Small inputs of kinds that users of other array compilers have reported wrong results for.

Each case is a plain function and the calls to make, in order, on one compiled kernel. The other files of this folder
cover each kind widely.
"""

import numpy as np
import pytest

CASES = []


def case(*calls):
    """Each call is a function that builds fresh arguments."""

    def register(function):
        CASES.append((function, calls))
        return function

    return register


def _overlapping():
    whole = np.arange(4)
    return whole[:3], whole[1:]


def _off_by_one_byte():
    x = np.zeros(129, np.uint8)[1:].view(np.float32)
    x[:] = 1
    return (x,)


@case(lambda: (np.arange(10, 15, dtype=np.float32),))
def ragged_tail(x):
    d = x - x.mean()
    return (d * d).mean()


@case(lambda: (np.ones((0, 3)),), lambda: (np.array([[4.0, 5, 6]]),), lambda: (np.ones((2, 3)),))
def zero_and_one_rows(x):
    return x * 2, x.sum(axis=0)


@case(lambda: (np.ones((0, 3)),))
def max_of_nothing(x):
    return x.max(axis=0)


@case(
    lambda: (np.arange(12).reshape(3, 4)[::2, ::-1],),
    lambda: (np.array([[1, 256]], "<i4"),),
    lambda: (np.array([[1, 256]], ">i4"),),
)
def reversed_and_byte_swapped(v):
    return v + 1


@case(lambda: (np.zeros(6, np.int32)[1::2],), lambda: (np.frombuffer(bytes(8), np.int32),))
def strided_then_read_only(v):
    for i in range(len(v)):
        v[i] = i + 1


@case(lambda: (np.arange(32, dtype=np.float32),), lambda: (np.arange(40, dtype=np.float32)[3:35],), _off_by_one_byte)
def misaligned(x):
    return x.sum()


@case(lambda: (np.full(30_000_000, 0.1, np.float32),))
def long_float32_sum(x):
    return x.sum()


@case(lambda: (np.arange(3), np.arange(3)), _overlapping)
def overlapping_arguments(a, b):
    a[:] += 10
    return b.sum()


@case(lambda: (np.arange(600),))
def overlapping_slices(a):
    a[2:] = a[:-2]


@case(lambda: (np.tile(np.arange(9.0).reshape(3, 3), (2000, 1, 1)),))
def transpose_in_place(matrices):
    for k in range(len(matrices)):
        matrices[k] = matrices[k].T


@case(lambda: (9.0,))
def two_names_one_vector(value):
    p = np.array([1.0, 2.0])
    q = np.zeros(2)
    q = p
    p[0] = value
    return q[0]


@case(lambda: (np.array([-9, 9, -9, 5, -(2**63)]), np.array([4, -4, -4, 0, -1])))
def floor_division(a, b):
    return a // b, a % b


@case(lambda: (np.array([2.0, np.nan, 7.0, np.nan]),), lambda: (np.array([1.0, 7.0, 7.0] * 40),))
def nan_and_ties(x):
    return x.argmax(), x.max()


@case(lambda: (np.array([1, 2], np.float32), 0.5), lambda: (np.array([1, 2], np.float32), np.float64(0.5)))
def weak_scalars(x, t):
    return x * (t * t + 2)


@case(lambda: (np.array([-5, 100], np.int8),))
def scalar_out_of_range(x):
    return x < 200


GAIN, TAPS = np.float64(0.25), np.array([1.5, -2.0])


@case(lambda: (np.array([4.0, 16.0]),))
def captured_constants(x):
    return x * GAIN + TAPS[1]


@case(lambda: (np.array([1, 2]),))
def two_carried_arrays(x):
    older, newer = x, x + 1
    for _ in range(4):
        total = older + newer
        older = newer
        newer = total
    return newer


@case(lambda: (np.arange(90000) % 3, np.zeros(3, np.int64), np.zeros(3, np.int64)))
def repeated_keys(keys, by_loop, by_index):
    for i in range(len(keys)):
        by_loop[keys[i]] += 1
    by_index[keys] += 1


@case(lambda: (np.arange(5.0), np.array([0, -5, 4])), lambda: (np.arange(5.0), np.array([0, 5])))
def gather_out_of_range(table, keys):
    return table[keys]


@case(lambda: (np.arange(64) * 49.0, 49.0))
def exact_division(x, width):
    return np.floor(x / width).astype(np.int64)


@case(lambda: (np.full(33, 0.1), np.full(33, 0.1), np.linspace(0.1, 9, 33)))
def difference_of_products(a, b, c):
    return np.sqrt((a * c) * (a * c) - (b * c) * (b * c))


@case(lambda: (np.array([1e8] + [1.0] * 100_003, np.float32),))
def compensated_sum(x):
    total = lost = np.float32(0)
    for i in range(len(x)):
        term = x[i] - lost
        bigger = total + term
        lost = (bigger - total) - term
        total = bigger
    return total, lost


@pytest.mark.parametrize(("function", "calls"), CASES, ids=[function.__name__ for function, _ in CASES])
def test_agrees_with_numpy(backend, function, calls):
    for make_arguments in calls:
        backend.agrees(function, *make_arguments())


def test_a_compensated_sum_is_exact(backend):
    backend.agrees(compensated_sum, np.array([1e8] + [1.0] * 10_003, np.float32), tolerance=0)
