"""Strided views and records, placed against pages that fault, so that a vector that strays shows."""

import itertools

import numpy as np
import pytest

import tilery as ty
from language.samples import fenced, whole

SIDES = ("first", "last")


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_steps_stay_inside_the_array(backend, dtype):
    def combine(x, out):
        out[:] = x * 2
        return x.sum()

    steps = (
        [(1, 1), (-1, 1), (1, -1), (2, 1), (3, 2), (4, -1), (7, -5)] if backend.name.startswith("cpu") else [(-1, 2)]
    )
    for (read, write), n, side in itertools.product(steps, (17, 64, 131), SIDES):
        x, out = (fenced(whole((n - 1) * abs(step) + 1, dtype=dtype), side)[::step] for step in (read, write))
        backend.agrees(combine, x, out, tolerance=0)


def mirror(x, out):
    for i in ty.grid(len(x)):
        out[i] = x[i, ::-1, ::-1] + 1


@pytest.mark.parametrize("backend", ["cpu", "cpu:x86-64-v3"], indirect=True)
@pytest.mark.parametrize("record", [(1, 2), (3, 1), (2, 2), (1, 7), (3, 3), (3, 5), (8, 8)], ids=str)
def test_records(backend, record):
    for n, side in itertools.product((32, 53), SIDES):
        x = fenced(whole(n, *record), side)
        backend.agrees(mirror, x, fenced(np.zeros_like(x), side), tolerance=0)
        backend.agrees(mirror, x, x, tolerance=0)


def test_records_that_are_partly_used(backend):
    def middle(x, out):
        out[:, 1] = x[:, 0] - x[:, 2]

    for n, side in itertools.product((32, 45), SIDES):
        # The last record lacks its fourth field.
        x = np.lib.stride_tricks.as_strided(fenced(whole(4 * n - 1), side), (n, 3), (16, 4), writeable=False)
        backend.agrees(middle, x, whole(n, 3), tolerance=0)


def test_a_record_is_not_read_past_a_failing_check(backend):
    def pairs(x, out):
        for i in ty.grid(len(out)):
            out[i] = x[2 * i] + x[2 * i + 1]

    with pytest.raises(IndexError, match="index 127"):
        backend.kernel(pairs)(fenced(whole(127), "last"), whole(64))


def scattered(side):
    """Views of one shape that have no axis of a small stride."""
    x = fenced(whole(86, 120, 91), side)
    view = x[::5, ::7, ::5]
    yield view
    yield view[::-1, :, ::-1]
    yield x[::-5, ::-7, ::5].transpose(1, 0, 2)
    yield fenced(whole(18 * 18 * 19 * 6 - 5), side)[::6].reshape(18, 18, 19)
    yield fenced(whole(18 * 18 * 19 * 6 - 5), side)[::-6].reshape(19, 18, 18).T


@pytest.mark.parametrize("shape", [(33, 70), (65, 127), (128, 191)])
def test_ragged_tiles_of_a_transpose_are_written_once(backend, shape):
    def accumulate(a, b):
        a += b.T

    backend.agrees(accumulate, whole(*shape), whole(*shape[::-1]), tolerance=0)


def test_layouts_that_are_settled_at_launch(backend):
    def combine(x, y, out):
        out[:] = x - y
        return x * 2

    for x, out in zip(scattered("last"), reversed(list(scattered("first"))), strict=True):
        backend.agrees(combine, x, whole(18, 1, 19), out, tolerance=0)


@pytest.mark.parametrize("axis", [None, 0, 2, (0, 2), (1, 2)], ids=str)
def test_reductions_of_such_layouts(backend, axis):
    def total(x, axis):
        return x.sum(axis=axis)

    for x in scattered("last"):
        backend.agrees(total, x, axis, tolerance=0)


def test_three_arguments_in_one_array(backend):
    def combine(a, b, out):
        out[:] = a + 2 * b[::-1]

    x = whole(1000)
    views = [x, x[::-1]] if backend.name == "cpu" else [x]
    for args in itertools.product(views, repeat=3):
        backend.agrees(combine, *args, tolerance=0)


def test_one_array_thrice_is_no_race(cpu):
    def add(a, b, out):
        for i in ty.grid(len(out)):
            out[i] = a[i] + b[i]

    x = whole(100)
    cpu.agrees(add, x, x, x, tolerance=0)


def test_small_matrices_with_gaps_between_them(backend):
    def square(matrices):
        for p in range(len(matrices)):
            matrices[p] = matrices[p] @ matrices[p].T

    whole = np.arange(301 * 9).reshape(301, 3, 3) % 11
    for view in (whole[::2], whole[1::3], whole[::9], whole[:, :2, :2]):
        backend.agrees(square, view)
