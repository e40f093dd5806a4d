"""Boolean masks, and other selections whose size depends on the data."""

import numpy as np
import pytest

import tilery as ty

rng = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def lists_positions(function, *args):
    """Packing the mask into words is the only use of an `or` of 32-bit integers."""
    return "u32" in ty.kernel(function).compile(*args).ir("fuse")


def zero_negatives(x, y):
    x[x < 0] = 0


def flip_negatives(x, y):
    x[x < 0] = -x[x < 0]


def combine_selected(x, y):
    m = x > y
    out = np.zeros_like(x)
    out[m] = np.sqrt(x[m] - y[m]) * 2
    out[~m] = y[~m]
    return out


def add_selected(x, y):
    m = y > 0.5
    x[m] += y[m]


def summarise_selected(x, y):
    chosen = x[y > -1]
    return chosen.sum(), chosen.mean(), chosen.max(), chosen.std(), (chosen > 0).any(), len(chosen)


@pytest.mark.parametrize(
    "function", [zero_negatives, flip_negatives, combine_selected, add_selected, summarise_selected]
)
def test_common_idioms_need_no_list(backend, function):
    for shape in [(1000,), (37, 41)]:
        backend.agrees(function, normal(*shape), normal(*shape))
        assert not lists_positions(function, normal(*shape), normal(*shape))


def centroids(points, labels, count):
    centres = np.empty((count, points.shape[1]))
    for k in range(count):
        centres[k] = points[labels == k].mean(axis=0)
    return centres


@pytest.mark.parametrize("width", [3, 40])
def test_rows_by_a_mask_in_a_loop(backend, width):
    arguments = normal(500, width, dtype=np.float64), rng.integers(0, 20, 500), 20
    backend.agrees(centroids, *arguments)
    assert lists_positions(centroids, *arguments) == (width == 40)


def select(x, m):
    return x[m]


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 1])
def test_selection_is_returned(backend, share):
    for n in (0, 1, 31, 32, 33, 5000, 70_001):
        backend.agrees(select, normal(n), rng.random(n) < share, tolerance=0)


@pytest.mark.parametrize("target", ["cpu", "cpu:x86-64", "cpu:x86-64-v3"])
def test_words_of_every_density(target):
    kernel = ty.kernel(select, target=target)
    for size in (31, 64, 4099):
        x, mask = normal(size), np.random.default_rng(0).random(size) < np.linspace(-0.1, 1.1, size)
        np.testing.assert_array_equal(kernel(x, mask), x[mask])


def test_masks_among_other_indices(backend):
    def index(x, rows, plane):
        return x[rows], x[:, plane], x[rows, 1, 1:], x[..., plane[0]], x[None, rows, :, 2], x[x > 1]

    backend.agrees(index, normal(20, 30, 5), rng.random(20) < 0.5, rng.random((30, 5)) < 0.5, tolerance=0)


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.float16, np.uint64, np.complex64, ">f4"])
def test_every_type_and_layout(cpu, dtype):
    def rewrite(x, m):
        before = x[m]
        x[~m] = x[0, 0]
        x[m] = before[::-1]
        return before.astype(np.complex128)

    x = (normal(40, 60) * 3).astype(dtype)
    cpu.agrees(rewrite, x.T[::2], rng.random((30, 40)) < 0.5)


def test_a_mask_is_read_when_it_is_used(backend):
    def change(x, m):
        first = x[m]
        m[::2] = False
        x[x > 0] = -1
        return first.sum() + x[m].sum(), x[x > 0].size, first

    backend.agrees(change, normal(100), rng.random(100) < 0.5)


def test_unselected_elements_raise_nothing(backend):
    def look_up(table, keys, out):
        valid = keys < len(table)
        out[valid] = table[keys[valid]]
        np.add.at(table, keys[valid], 1)
        return table[keys[valid]].sum()

    backend.agrees(look_up, normal(50), rng.integers(0, 100, 300), np.zeros(300, np.float32))


def test_errors(cpu):
    def assign(x, m, values):
        x[m] = values

    def largest(x):
        return x[x > 100].max()

    cpu.agrees(select, normal(20), np.ones(21, bool))
    cpu.agrees(assign, normal(20), np.arange(20) < 5, normal(6))
    cpu.agrees(assign, normal(20), np.arange(20) < 5, normal(5))
    cpu.agrees(assign, normal(20), np.arange(20) < 5, normal(1))
    cpu.agrees(largest, normal(20))


def test_masks_without_axes(cpu):
    for flag in (True, False):
        cpu.agrees(select, normal(20), np.bool_(flag))


def test_masks_within_parallel_loops(backend):
    def rows(x, out):
        for i in ty.grid(len(x)):
            kept = x[i][x[i] > 0]
            out[i, : len(kept)] = kept
        for i in ty.tile(len(x)):
            block = x[i]
            block[block < 0] *= 2

    backend.agrees(rows, normal(50, 70), np.zeros((50, 70), np.float32))


def test_positions(backend):
    def positions(x):
        return *np.nonzero(x > 1), np.flatnonzero(x > 0), np.argwhere(x < -1), np.where(x[0])[0]

    backend.agrees(positions, normal(9, 40, 3))


def test_functions_that_select(cpu):
    def choose(x, n):
        y = x.copy()
        np.putmask(y, x > 0, x[0, :3])
        kept = np.compress(x[0] > 0, x, axis=1), np.extract(x > 0, x), y
        deleted = np.delete(x, [1, -1, 1], axis=0), np.delete(x, 3), np.delete(x, x[0] > 0, -1)
        return *kept, *deleted, *np.triu_indices(n, 1), *np.tril_indices_from(x, -2)

    cpu.agrees(choose, normal(20, 30), 7)


def test_repeat_with_counts(backend):
    def repeat(x, counts):
        return np.repeat(x, counts, axis=0)

    for counts in (rng.integers(0, 4, 300), np.zeros(300, int), np.r_[5000, np.zeros(298, int), 2], np.full(300, -1)):
        backend.agrees(repeat, normal(300, 2), counts)


def test_scatter_keeps_the_last(backend):
    def scatter(a, b, i, j, v):
        a[i] = v
        b[i, :, j] = v[:, None]

    for n in (10, 300_000, 3000):
        i, j = rng.integers(-50, 50, n), rng.integers(0, 20, n)
        backend.agrees(scatter, normal(50), normal(50, 3, 20), i, j, normal(n), tolerance=0)
    backend.agrees(scatter, normal(40), normal(50, 3, 20), i, j, normal(n))
