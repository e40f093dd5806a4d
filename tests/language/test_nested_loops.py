"""What lies between and inside parallel loops, at sizes that fill vectors, teams and several pieces."""

import numpy as np
import pytest

import tilery as ty
from language.samples import integers, whole


def test_a_value_read_before_the_loop_that_overwrites_it(backend):
    def shift(a):
        for i in ty.grid(a.shape[0]):
            first = a[i, 0]
            for j in range(a.shape[1]):
                a[i, j] += first

    backend.agrees(shift, whole(3, 9000) + 5, tolerance=0)


def test_a_check_before_an_empty_loop(backend):
    def fill(x, rows, out, n):
        for i in ty.grid(len(rows)):
            value = x[rows[i]]
            for j in range(n):
                out[i, j] = value

    for high, n in [(30, 40), (60, 0)]:
        backend.agrees(fill, whole(30), integers(0, high, 40), whole(40, 40), n)


def test_nothing_runs_after_a_failed_check(backend):
    def copy_row(x, rows, out):
        out[0] = 1
        row = rows[0]
        out[1] = x[row, 0]
        out[2:] = x[row, 2:]

    out = np.zeros(40, np.float32)
    with pytest.raises(IndexError, match="index 1000000000"):
        backend.kernel(copy_row)(whole(30, 40), np.array([10**9]), out)
    assert not out[1:].any()
    backend.agrees(copy_row, whole(30, 40), np.array([-3]), out)


def test_checks_in_teams_under_a_time_loop(backend):
    def wander(x, links, steps):
        for step in range(steps):
            x[:] = x[links + step].sum(axis=1) % 7

    for steps in (2, 5):
        backend.agrees(wander, whole(40, dtype=np.int64), integers(0, 38, 40, 100), steps)


def test_an_early_return_of_an_array_that_is_later_overwritten(backend):
    def maybe_add(x):
        out = x * 2
        if x[0] > 0:
            return out
        out += x
        return out

    for sign in (1, -1):
        backend.agrees(maybe_add, sign * (whole(100) + 5), tolerance=0)


@pytest.mark.parametrize("length", [5, 200, 13_000])
def test_local_arrays_of_every_size(backend, length):
    def fold(x, out):
        for i in ty.grid(len(x)):
            row = np.zeros(ty.static(x.shape[1]), x.dtype)
            row[1:] = x[i, :-1]
            row[int(x[i, 0])] += 9
            row[:] = row[::-1] - row
            out[i] = row * row.max()

    backend.agrees(fold, whole(37, length), whole(37, length), tolerance=0)


def test_lanes_that_diverge(backend):
    def collatz(seeds, table, counts):
        longest = seeds[0] * 0
        for i in ty.grid(len(seeds)):
            n, steps = seeds[i], seeds[i] * 0
            while n > 1:
                if n % 2 == 0:
                    n //= 2
                else:
                    for k in range(n % 3):
                        steps += table[n % 16 + k]
                    n = 3 * n + 1
                if steps > 90:
                    break
                steps += 1
            if steps > 10:
                counts[steps % 5] += 1
                longest = max(longest, steps)
            seeds[i] = steps
        return longest

    for n, entries in [(333, 17), (16, 17), (333, 16)]:
        backend.agrees(collatz, integers(0, 1000, n), integers(0, 3, entries), np.zeros(5, np.int64))


def test_jagged_rows(backend):
    def normalise(starts, values):
        for row in ty.grid(len(starts) - 1, independent=True):
            part = values[starts[row] : starts[row + 1]]
            part -= part.sum()

    starts = np.cumsum([0, 3, 0, 700, 1, 64, 0, 33] * 5)
    backend.agrees(normalise, starts, whole(starts[-1]), tolerance=0)


def test_time_steps_that_depend_on_a_reduction(backend):
    def relax(u):
        steps = 0
        while True:
            new = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) // 4
            change = np.abs(new - u[1:-1, 1:-1]).max()
            u[1:-1, 1:-1] = new
            steps += 1
            if change < 200:
                break
        return steps

    backend.agrees(relax, integers(0, 1000, 140, 150, dtype=np.int32))


def test_elimination(backend):
    def eliminate(a):
        for k in range(len(a) - 1):
            for i in ty.grid((k + 1, len(a))):
                factor = a[i, k]
                for j in range(k, a.shape[1]):
                    a[i, j] = (a[i, j] - factor * a[k, j]) % 11

    backend.agrees(eliminate, integers(0, 11, 20, 150))


def test_many_reductions_in_one_team(backend):
    def moments(x):
        out = np.empty(len(x), x.dtype)
        for i in ty.grid(len(x)):
            total = x[i, 0]
            for power in (1, 2, 3, 4, 5, 6) * 3:
                total += (x[i] * power + total).max() % 5
            out[i] = total
        return out

    backend.agrees(moments, whole(3, 2100, dtype=np.int64))


def test_a_tile_pinned_to_far_more_than_its_extent(backend):
    def flip(x):
        for i, j in ty.tile(*x.shape, size=60_000):
            block = x[i, j].copy()
            block[0, 0] += 1
            x[i, j] = block[::-1]

    backend.agrees(flip, whole(100, 90, dtype=np.float64), tolerance=0)
