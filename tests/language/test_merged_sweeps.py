"""Reductions down a matrix's columns that share a sweep with work along its rows."""

import numpy as np
import pytest

import tilery as ty

MERGED = {"merge_sweeps": 1}


def arguments(rows, columns, dtype=np.float64):
    rng = np.random.default_rng(0)
    return [rng.integers(-3, 4, shape).astype(dtype) for shape in ((rows, columns), columns, rows)]


def is_merged(function, *args, **options):
    return "during an earlier statement's sweep" in str(ty.kernel(function, **options).explain(*args))


def gradient(a, w, y):
    residuals = np.tanh(a @ w) - y
    return (residuals * residuals).sum(), a.T @ residuals / len(a)


def both_ways(a, w, y):
    return a @ w, y @ a


def margins(a, w, y):
    centred = a * w - a.max(axis=1, keepdims=True)
    return centred, (centred * w).sum(axis=0), a.min(axis=0)


def rounds(a, w, y):
    for _ in range(len(w) // 16 % 3 + 1):
        w = np.sign(a.T @ (a @ w - y))
    return w


def row_scaled(a, w, y):
    return (a * a.sum(axis=1)[:, None] + w).max(axis=0), (a * y[:, None]).sum(axis=0)


@pytest.mark.parametrize("shape", [(33, 19), (701, 263), (300, 1024)])
@pytest.mark.parametrize("function", [gradient, both_ways, rounds, row_scaled])
def test_merged(backend, function, shape):
    assert is_merged(function, *arguments(*shape), config=MERGED)
    backend.agrees(function, *arguments(*shape), config=MERGED)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8, np.int64, np.bool_, np.complex64])
def test_types(backend, dtype):
    backend.agrees(both_ways, *arguments(130, 67, dtype), config=MERGED)


def normalised_first(a, w, y):
    t = a @ w
    return a.T @ (t - t.max())


def shifted(a, w, y):
    return a.T @ (a @ w)[::-1]


def overwritten_between(a, w, y):
    t = a @ w
    a[0] = 7
    return t @ a


def overwrites_its_rows(a, w, y):
    a -= a.max(axis=1, keepdims=True)
    return y @ a


def checked_between(a, w, y):
    t = a @ w
    row = int(t[0]) + 10**6
    return (a * a[row]).sum(axis=0)


@pytest.mark.parametrize(
    "function", [margins, normalised_first, shifted, overwritten_between, overwrites_its_rows, checked_between]
)
def test_columns_wait_for_what_they_need(backend, function):
    backend.agrees(function, *arguments(301, 70), config=MERGED)


@pytest.mark.parametrize("target", ["cpu", "cuda:sm_90a"])
def test_only_large_matrices_are_merged(target):
    def choice(rows):
        args = [np.empty(shape, np.float32) for shape in ((rows, 1000), 1000, rows)]
        return ty.kernel(gradient).compile(*args, target=target).config["choices"]["merge_sweeps"].value

    assert (choice(100), choice(20_000)) == (0, 1)


def test_sums_keep_their_order_without_reordering():
    assert not is_merged(both_ways, *arguments(2000, 1000), reorder=False)
