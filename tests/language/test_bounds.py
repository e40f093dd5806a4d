"""Every index is proven in range, tested once per launch, or checked where it is used."""

import re

import numpy as np
import pytest

import tilery as ty


def copy(x, y, k):
    for i in range(len(x)):
        y[i] = x[i]


def shifted(x, y, k):
    for i in ty.grid(len(y)):
        y[i] = x[i + k]


def every_other(x, y, k):
    for i in range(len(y)):
        y[i] = x[2 * i + 1]


def reverse(x, y, k):
    for i in range(len(y)):
        y[i] = x[-1 - i]


def strided(x, y, k):
    for i in range(len(y)):
        y[i] = x[i * k]


def periodic(x, y, k):
    for i in range(len(y)):
        y[i] = x[(i + k) % len(x)] - x[i - 1]


def guarded(x, y, k):
    for i in range(len(y)):
        if 0 <= i + k < len(x):
            y[i] = x[i + k]


def triangle(x, y, k):
    for i in range(len(y)):
        for j in range(i + 1, len(y)):
            y[i] += x[j - i]


def window(x, y, k):
    for i in ty.grid(len(y)):
        for j in range(k):
            y[i] += x[i + j]


def flat_matrix(x, y, k):
    for i in range(len(y)):
        for j in range(k):
            y[i] += x[i * k + j]


def by_tile_index(x, y, k):
    for t in ty.tile(len(y)):
        y[t] = x[t.index]


def by_arange(x, y, k):
    y[:] = x[np.arange(len(y))]


AFFINE = [
    copy, shifted, every_other, reverse, strided, periodic, guarded, triangle, window, flat_matrix, by_tile_index,
    by_arange,
]  # fmt: skip


def arguments(length_x, length_y, k):
    return np.arange(length_x) ** 2, np.zeros(length_y, np.int64), k


def checks_left(function, *args):
    text = ty.kernel(function).compile(*args).ir("resolve_races")
    return len(re.findall(r"^ *(?:%\d+ = subscript|check) ", text, re.MULTILINE))


@pytest.mark.parametrize("function", AFFINE)
def test_one_kernel_agrees_with_numpy_on_both_sides_of_each_bound(backend, function):
    for call in [
        (60, 20, 3),
        (22, 20, 3),
        (23, 20, 3),
        (40, 20, 2),
        (39, 20, 2),
        (20, 20, -1),
        (19, 20, 1),
        (20, 0, 50),
    ]:
        backend.agrees(function, *arguments(*call))


@pytest.mark.parametrize("function", AFFINE)
def test_affine_subscripts_leave_no_check(function):
    x, y = np.zeros(20 if function is copy else 60), np.zeros(20)
    assert checks_left(function, x, y, 3) == 0


@pytest.mark.parametrize("k", [2**63 - 1, 2**63 - 20, -(2**63), 2**62])
@pytest.mark.parametrize("function", [shifted, strided])
def test_enormous_offsets_do_not_pass_the_launch_test(backend, function, k):
    backend.agrees(function, *arguments(60, 20, 3))
    with pytest.raises((IndexError, OverflowError)):
        backend.kernel(function)(*arguments(60, 20, k))


def test_the_error_names_index_shape_and_line(backend):
    with pytest.raises(IndexError, match=r"(?s)index 22 is out of bounds.*'x'.*\(22,\).*y\[i\] = x\[i \+ k\]"):
        backend.kernel(shifted)(np.zeros(22), np.zeros(20), 3)


def test_nothing_is_written_past_a_view(backend):
    whole = np.zeros(64)
    with pytest.raises(IndexError):
        backend.kernel(copy)(np.ones(40), whole[8:40], 0)
    assert not whole[:8].any() and not whole[40:].any()


def gather(table, keys, out):
    for i in ty.grid(len(keys)):
        out[i] = table[keys[i]]


def test_a_gather_keeps_only_its_own_check(backend):
    table, out = np.arange(50.0), np.zeros(100)
    keys = np.arange(100) - 50
    assert checks_left(gather, table, keys, out) == 1
    kernel = backend.kernel(gather)
    kernel(table, keys, out)
    np.testing.assert_array_equal(out, table[keys])
    for bad in (50, -51, 2**62):
        keys[77] = bad
        with pytest.raises(IndexError, match=f"index {bad} "):
            kernel(table, keys, out)


def test_bytes_need_no_check_in_a_table_of_256(backend):
    keys, out = np.arange(256, dtype=np.uint8), np.zeros(256)
    assert checks_left(gather, np.zeros(256), keys, out) == 0
    kernel = backend.kernel(gather)
    kernel(np.arange(256.0), keys, out)
    np.testing.assert_array_equal(out, keys)
    with pytest.raises(IndexError, match="index 255 "):
        kernel(np.arange(255.0), keys, out)


def test_an_index_that_wraps_in_its_own_dtype_is_not_taken_for_affine(backend):
    def narrow(x):
        return x[np.arange(len(x)).astype(np.int8)]

    x = np.arange(300.0)
    np.testing.assert_array_equal(backend.kernel(narrow)(x), narrow(x))
