"""ty.random: the same numbers everywhere, and numbers that pass for random."""

import math

import numpy as np
import pytest

import tilery as ty

FLOATS = pytest.mark.parametrize("dtype", [np.float32, np.float64])
COUNT = 1 << 20


@pytest.mark.parametrize(
    ("key", "counter", "published"),
    [
        ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
        ((0xFFFFFFFF,) * 2, (0xFFFFFFFF,) * 2, (0x1CB996FC, 0xBB002BE7)),
        ((0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_the_cipher_is_threefry(key, counter, published):
    words = ty.random._threefry(*(np.array(pair, np.uint32)[:, None] for pair in (key, counter)))
    assert np.ravel(words).tolist() == list(published)


def exact_draws(seed, counters, low, high):
    return (
        ty.random.uniform(seed, counters),
        ty.random.uniform(seed, (7, counters), low, high, size=3, dtype=np.float32),
        ty.random.uniform(seed, size=(5, len(counters)), low=low, high=high),
        ty.random.integers(seed, counters, -3, 1000),
        ty.random.integers(seed, (counters, -1), -(2**63), 2**63 - 1),
        ty.random.integers(seed, counters, 256, dtype=np.uint8),
        ty.random.uniform(seed),
    )


def test_uniform_numbers_and_integers_are_exact(backend):
    counters = np.arange(-50, 51) * 3**25
    for seed in (0, -5, 2**40 + 1):
        backend.agrees(exact_draws, seed, counters, -0.3, 7.7, tolerance=0)


@FLOATS
def test_normal_numbers(backend, dtype):
    backend.agrees(lambda loc: ty.random.normal(3, 4, loc, 2.5, (301, 3), loc.dtype), np.array([0, 1, -1], dtype))


def test_each_element_of_a_grid_draws_what_the_whole_array_does(backend):
    def by_elements(out, seed, step):
        for i, j in ty.grid(*out.shape):
            out[i, j] = ty.random.uniform(seed, (step, i, j), dtype=out.dtype)

    out = np.zeros((301, 1001), np.float32)
    backend.kernel(by_elements)(out, 1, 2)
    np.testing.assert_array_equal(out, ty.random.uniform(1, 2, size=out.shape, dtype=np.float32))


def test_tiles_and_narrow_counters(cpu):
    def by_tiles(out, seed):
        for i in ty.tile(len(out)):
            out[i] = ty.random.integers(seed, (i.index.astype(np.int8), np.uint64(2**63)), 1, i.index + 2)

    cpu.agrees(by_tiles, np.zeros(1000, np.int64), np.uint16(9))


def test_draws_run_in_lanes():
    report = ty.kernel(lambda n: ty.random.normal(0, size=n, dtype=np.float32)).explain(1000, target="cpu:x86-64-v4")
    assert "32 lanes" in str(report)


@pytest.mark.parametrize(
    ("draw", "error"),
    [
        (lambda n: ty.random.uniform(0.5), TypeError),
        (lambda n: ty.random.uniform(0, n / 2), TypeError),
        (lambda n: ty.random.uniform(0, dtype=np.int32), TypeError),
        (lambda n: ty.random.uniform(0, size=-n), ValueError),
        (lambda n: ty.random.uniform(0, n, np.zeros(3)), ValueError),
        (lambda n: ty.random.uniform(0, (np.arange(n), np.arange(3))), ValueError),
        (lambda n: ty.random.normal(0, scale=-n), ValueError),
        (lambda n: ty.random.integers(0, 0, n, n), ValueError),
        (lambda n: ty.random.integers(0, 0, 2.5), TypeError),
        (lambda n: ty.random.integers(0, 0, 100 * n, dtype=np.uint8), ValueError),
        (lambda n: ty.random.integers(0, 0, -n, n, dtype=np.uint64), ValueError),
    ],
)
def test_bad_arguments(cpu, draw, error):
    for function in (draw, cpu.kernel(draw)):
        with pytest.raises(error):
            function(5)


GENERATOR = np.random.default_rng(0)


@pytest.mark.parametrize(
    "draw", [lambda: np.random.rand(3), lambda: np.random.default_rng(0).normal(), lambda: GENERATOR.random()]
)
def test_numpy_s_generators_point_here(cpu, draw):
    with pytest.raises(ty.CompileError, match=r"ty\.random"):
        cpu.kernel(draw)()


def assert_even(cells, count):
    """Pearson's statistic lies within five deviations of its mean."""
    expected = cells.size / count
    statistic = ((np.bincount(cells.ravel(), minlength=count) - expected) ** 2).sum() / expected
    assert abs(statistic - (count - 1)) < 5 * math.sqrt(2 * (count - 1))


@FLOATS
def test_uniform_numbers_are_even_and_independent(cpu, dtype):
    def neighbours(i):
        keys = (0, (i, 0)), (0, (i, 1)), (1, (i, 0)), (0, (0, i + 1)), (i, (1, 1)), (0, i)
        return tuple(ty.random.uniform(seed, counter, dtype=dtype) for seed, counter in keys)

    first, *others = cpu.kernel(neighbours)(np.arange(COUNT))
    assert first.min() >= 0 and first.max() < 1
    assert_even((first * 4096).astype(int), 4096)
    assert_even((first * 2 ** (np.finfo(dtype).nmant + 1)).astype(int) % 4096, 4096)
    for other in (np.roll(first, 1), *others):
        assert_even((first * 64).astype(int) * 64 + (other * 64).astype(int), 4096)


@FLOATS
def test_normal_numbers_follow_the_bell_curve(cpu, dtype):
    x, u = cpu.kernel(lambda n: (ty.random.normal(5, size=n, dtype=dtype), ty.random.uniform(5, size=n)))(COUNT)
    quantiles = (1 + ty.erf(x.astype(np.float64) / math.sqrt(2))) / 2
    assert_even((quantiles * 4096).astype(int), 4096)
    assert_even((quantiles * 64).astype(int) * 64 + (u * 64).astype(int), 4096)
    beyond = COUNT * math.erfc(3.5 / math.sqrt(2))
    assert abs(np.count_nonzero(abs(x) > 3.5) - beyond) < 5 * math.sqrt(beyond)


def test_integers_are_even(cpu):
    draw = cpu.kernel(lambda low, high: ty.random.integers(2, (), low, high, COUNT))
    assert_even(draw(-3, 4) + 3, 7)
    wide = draw(0, 1000 << 40)
    assert_even(wide >> 40, 1000)
    assert_even(wide % 1000, 1000)
