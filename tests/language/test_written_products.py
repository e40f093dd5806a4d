"""Products that are written out as loops or as reductions of a broadcast, which a CPU tiles like `@`."""

import numpy as np
import pytest

import tilery as ty
from language.samples import fenced, normal, whole


def by_dots(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += 2 * a[i, k] * b[k, j]


def by_rows(a, b, c):
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            for j in range(b.shape[1]):
                c[i, j] -= a[i, k] * b[k, j]


def by_outer_products(a, b, c):
    for k in range(a.shape[1]):
        c += a[:, k, None] * b[k]


def on_a_grid(a, b, c):
    for i, j in ty.grid(a.shape[0], b.shape[1]):
        total = c[i, j]
        for k in range(a.shape[1]):
            total += a[i, k] * b[k, j]
        c[i, j] = max(total, 0)


def row_by_row(a, b, c):
    for i in range(len(a)):
        c[i] = a[i] @ b


def squared_distances(a, b, c):
    c[:] = ((a[:, :, None] - b) ** 2).sum(axis=1)


def farthest_coordinates(a, b, c):
    c[:] = abs(a[:, :, None] - b).max(axis=1)


def shortest_detours(a, b, c):
    c[:] = (a[:, :, None] + b + 10).min(axis=1)


LOOPS = [by_dots, by_rows, by_outer_products, on_a_grid, row_by_row]
BROADCASTS = [squared_distances, farthest_coordinates, shortest_detours]


def is_tiled(function, *args):
    return "sums in registers" in str(ty.kernel(function).explain(*args))


@pytest.mark.parametrize("backend", ["cpu", "cpu:x86-64-v3"], indirect=True)
@pytest.mark.parametrize("function", LOOPS + BROADCASTS)
def test_they_are_tiled(backend, function):
    args = fenced(whole(19, 23), "last"), fenced(whole(23, 70), "last"), whole(19, 70)
    backend.agrees(function, *args, tolerance=0)
    assert is_tiled(function, *args)


@pytest.mark.parametrize("function", BROADCASTS)
@pytest.mark.parametrize("dtype", [np.float64, np.int32])
def test_long_reductions(cpu, function, dtype):
    for depth in (1200, 4200):
        a, b = whole(20, depth, dtype=dtype), whole(30, depth, dtype=dtype).T
        if dtype is np.float64:
            a[3, 7] = b[-1, 2] = np.nan
        cpu.agrees(function, a, b, whole(20, 30, dtype=dtype), tolerance=0)


@pytest.mark.parametrize("function", [by_dots, by_rows])
def test_a_result_that_is_an_operand_keeps_its_order(cpu, function):
    a = normal(18, 18, dtype=np.float64) / 50
    cpu.agrees(function, a, normal(18, 18, dtype=np.float64, seed=1) / 50, a)


@pytest.mark.parametrize("function", [by_dots, by_rows])
def test_order_and_signed_zeros_are_kept(cpu, function):
    cpu.agrees(function, normal(18, 20), normal(20, 18), normal(18, 18), tolerance=0, reorder=False)
    zeros = np.zeros((18, 18), np.float32)
    cpu.agrees(function, zeros, -zeros if function is by_dots else zeros.copy(), -zeros, tolerance=0)
