import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilery as ty

pytestmark = pytest.mark.parametrize("target", ["cpu", "opencl"])


def test_each_kind_of_result_has_numpys_type(target):
    def f(x, n):
        return x, (x.sum(), n + 1, n / 2, n > 0), None, "done", x.shape

    x = np.arange(6, dtype=np.float32)
    same, numbers, *constants = ty.kernel(f, target=target)(x, 3)
    assert same is x
    assert [(type(n), n) for n in numbers] == [(np.float32, 15), (int, 4), (float, 1.5), (bool, True)]
    assert constants == [None, "done", (6,)]


@pytest.mark.parametrize("n", [0, 5, 700_000])
def test_a_fresh_result_owns_its_memory(target, n):
    y = ty.kernel(lambda x: x + 1, target=target)(np.arange(n))
    assert y.base is None
    assert y.flags.owndata and y.flags.writeable and y.flags.c_contiguous
    y.resize(n + 3, refcheck=False)
    assert_array_equal(y, [*range(1, n + 1), 0, 0, 0])


def test_memory_is_reused_only_once_its_last_view_is_dead(target):
    kernel = ty.kernel(lambda x, by: x + by, target=target)
    x = np.zeros(700_000)
    view = kernel(x, 1)[10:]
    second = kernel(x, 2)
    address = second.ctypes.data
    del second
    assert kernel(x, 3).ctypes.data == address
    assert (view == 1).all()


def test_views_share_memory_with_what_they_view(target):
    def f(x):
        y = x + 1
        y[0, 0] = 7
        return y[::-2, 1:], y, y.T, x[1:, ::-1]

    x = np.arange(12, dtype=np.int32).reshape(3, 4)
    results = ty.kernel(f, target=target)(x)
    for got, want in zip(results, f(x), strict=True):
        assert_array_equal(got, want, strict=True)
    part, whole, transposed, of_argument = results
    assert np.shares_memory(part, whole) and np.shares_memory(transposed, whole) and np.shares_memory(of_argument, x)


def test_a_view_of_a_read_only_array_is_read_only(target):
    assert not ty.kernel(lambda x: x[1:], target=target)(np.frombuffer(bytes(32))).flags.writeable


@pytest.mark.parametrize("n", [2**50, 2**62])
def test_too_large_a_result_is_a_memory_error(target, n):
    kernel = ty.kernel(lambda n: np.zeros(n), target=target)
    with pytest.raises((MemoryError, ValueError)):
        kernel(n)
    assert_array_equal(kernel(100), np.zeros(100))
