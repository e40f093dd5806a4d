"""Sorting, order statistics, searching and histograms."""

import numpy as np
import pytest

rng = np.random.default_rng(0)
SPECIAL = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 5e-324, 1e-42]


def awkward(shape, dtype=np.float64):
    x = rng.standard_normal(shape) * 50
    x.flat[::3] = np.round(x.flat[::3])
    if np.dtype(dtype).kind == "f":
        x.flat[::7] = rng.choice(SPECIAL, len(x.flat[::7]))
        return x.astype(dtype)
    return x.astype(np.int64).astype(dtype)


def sorts(x, axis):
    return np.sort(x, axis), np.argsort(x, axis, kind="stable")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_lengths(backend, dtype):
    for n in (0, 1, 7, 8, 9, 17, 100, 129, 512, 513, 5000, 40_000):
        backend.agrees(sorts, awkward(n, dtype), 0, tolerance=1e-9)


@pytest.mark.parametrize(("shape", "axis"), [((100, 5), 1), ((100, 5), 0), ((3, 40, 20), 1), ((30, 40), None)])
def test_along_any_axis(backend, shape, axis):
    backend.agrees(sorts, awkward(shape, np.int64), axis)


@pytest.mark.parametrize("length", [2, 3, 7, 12, 16])
def test_networks_sort_every_row_of_bits(cpu, length):
    cpu.agrees(sorts, (np.arange(2**length)[:, None] >> np.arange(length) & 1).astype(np.int32), 1)


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint8, np.int32, np.uint32, np.uint64, np.float16])
def test_types(cpu, dtype):
    cpu.agrees(sorts, awkward(1000, dtype)[::-1], 0, tolerance=1e-9)


def test_arrays_larger_than_the_caches(cpu):
    def orders(x):
        ordered = np.sort(x)
        return ordered, np.argsort(x, stable=True), np.median(x[x > 0]), np.searchsorted(ordered, x[::9]).cumsum()

    cpu.agrees(orders, rng.standard_normal(1_200_000))


def test_rows_of_a_constant_length_in_a_loop(cpu):
    def orders(x):
        for i in range(len(x)):
            x[i, :40] = np.sort(x[i, :40])

    cpu.agrees(orders, awkward((100, 50)))


def test_patterns_that_defeat_pivots(cpu):
    def orders(x):
        return *sorts(x, 0), np.median(x)

    n = 50_000
    close = np.r_[-(2**62), 2**62, rng.integers(0, 3000, n)]
    for x in (np.zeros(n, int), np.arange(n), np.arange(n) % 2, np.full(n, 2**63 - 1), close):
        cpu.agrees(orders, x)


def test_stable_zeros_in_place_and_lexsort(backend):
    def order(x, keys):
        x.sort(kind="stable")
        return np.lexsort((keys[0], keys[1]))

    backend.agrees(order, awkward(300), rng.integers(0, 5, (2, 200)), tolerance=0)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_partition(backend, dtype):
    def split(x, k):
        return np.partition(x, k), np.argpartition(x, k)

    for n, k in ((50, 3), (3000, -1), (3000, 1500), (40_000, 10)):
        x = rng.integers(0, 900, n).astype(dtype)
        x[:2] = -(2**62), 2**62
        values, order = backend.kernel(split)(x, k)
        assert sorted(order) == list(range(n))
        for got in (values, x[order]):
            np.testing.assert_array_equal(np.sort(got), np.sort(x))
            assert got[:k].max() <= got[k] == np.sort(x)[k] == got[k:].min()
    backend.agrees(split, x, n)


def test_quantiles(backend):
    def summary(x, q):
        return np.median(x), np.percentile(x, [5, 50, 100], axis=0), np.quantile(x, q, axis=1, keepdims=True)

    x = rng.standard_normal((40, 300)).astype(np.float32)
    backend.agrees(summary, x, 0.3)
    backend.agrees(summary, x, 1.5)
    x[3, 4] = np.nan
    backend.agrees(summary, x, 0.0)


@pytest.mark.parametrize("method", ["linear", "lower", "higher", "midpoint", "nearest"])
def test_methods_of_quantiles(cpu, method):
    def summary(x, q):
        return np.quantile(x, q, axis=(0, 2), method=method), np.percentile(x, 25, method=method)

    cpu.agrees(summary, rng.integers(0, 999, (7, 4, 3)), np.linspace(0, 1, 41))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_medians_of_what_is_left(cpu):
    def medians(x):
        return np.nanmedian(x, axis=1), np.nanpercentile(x, 30), np.median(x[x > 0]), np.median(x[x > 9])

    x = rng.standard_normal((20, 30))
    x[x < -1] = x[2] = np.nan
    cpu.agrees(medians, x)


def test_unique(backend):
    def distinct(x):
        return *np.unique(x, return_index=True, return_inverse=True, return_counts=True), np.unique(x)

    backend.agrees(distinct, awkward((20, 30)))
    backend.agrees(distinct, np.zeros((0, 30)))


def test_sets(backend):
    def sets(x, y):
        return np.isin(x, y), np.isin(x, [1, 2, 50], invert=True), np.setdiff1d(x, y)

    for n in (0, 60):
        backend.agrees(sets, awkward((20, 30), np.int64), awkward(n, np.int32))


def test_searchsorted(backend):
    def search(a, v):
        return np.searchsorted(a, v), a.searchsorted(v, side="right"), np.searchsorted(a, 1.5)

    for n in (0, 1, 2, 64, 1000):
        backend.agrees(search, np.sort(awkward(n, np.float32)), awkward((20, 30)))


def test_digitize(backend):
    def digitize(x, bins):
        return np.digitize(x, bins), np.digitize(x, bins, right=True), np.digitize(x, [-1, 0, 7])

    bins = np.arange(-40.0, 40, 3)
    for each in (bins, bins[::-1].copy(), np.sin(bins)):
        backend.agrees(digitize, awkward(300), each)


def test_interp(backend):
    def interpolate(x, xp, fp):
        return np.interp(x, xp, fp), np.interp(x, xp, fp, left=-1, right=2), np.interp(0.5, xp, fp)

    for n in (0, 1, 2, 41):
        backend.agrees(interpolate, awkward(300), np.linspace(-40, 40, n), rng.standard_normal(n))


def test_bincount(backend):
    def count(x, w):
        return np.bincount(x), np.bincount(x, w, minlength=70)

    for x in (rng.integers(0, 50, 1000), rng.integers(0, 90, 70_000), np.zeros(0, int), np.array([3, -1])):
        backend.agrees(count, x, rng.standard_normal(len(x))) if len(x) else backend.agrees(lambda x: np.bincount(x), x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_samples_on_the_edges_of_even_bins(backend, dtype):
    def count(x, bins):
        return *np.histogram(x, bins), *np.histogram(x, bins, range=(-3, 4.0))

    for bins in (1, 7, 70):
        backend.agrees(count, np.round(rng.standard_normal(50_000) * 3, 1).astype(dtype), bins, tolerance=0)


def test_edges_weights_and_density(backend):
    def count(x, w, edges):
        return *np.histogram(x, edges, weights=w), np.histogram(x, 9, (-50, 50), density=True)[0]

    for edges in (np.arange(-30.0, 30, 2), np.arange(30.0)[::-1]):
        backend.agrees(count, awkward((30, 40)), rng.random((30, 40)), edges)


def test_ranges_that_numpy_mends_or_refuses(cpu):
    for x in ([], [2.0, 2.0], [1.0, np.nan], [1.0, np.inf]):
        cpu.agrees(lambda x: np.histogram(x, 4), np.array(x))


def test_histogram2d(backend):
    def count(x, y):
        return *np.histogram2d(x, y, (5, 8)), np.histogram2d(x, y, 4, [[0, 1], [-1, 1]], density=True)[0]

    backend.agrees(count, rng.random(2000), rng.standard_normal(2000))
