"""Running totals, and reductions and scans by a function of the user's."""

import numpy as np
import pytest

import tilery as ty

rng = np.random.default_rng(0)


def cumsum(x, axis):
    return np.cumsum(x, axis)


def test_every_level_of_blocks(backend):
    for n in (0, 1, 127, 128, 255, 256, 257, 300, 511, 512, 2048, 2049, 4097, 8191, (1 << 18) + 5):
        backend.agrees(cumsum, rng.integers(-99, 99, n), 0)
        backend.agrees(cumsum, rng.integers(-99, 99, (n, 2)), 0)


def test_spans_of_several_tiles(backend):
    def totals(x):
        return np.cumsum(x, 1), ty.scan(lambda a, b: a if b % 4096 else b, x, 1, reverse=True)

    x = rng.integers(0, 1 << 20, (300, 13_000))
    sums, latest = backend.kernel(totals)(x)
    np.testing.assert_array_equal(sums, x.cumsum(1))
    places = np.where(x % 4096 == 0, np.arange(13_000), 12_999)
    np.testing.assert_array_equal(latest, np.take_along_axis(x, np.minimum.accumulate(places[:, ::-1], 1)[:, ::-1], 1))


@pytest.mark.parametrize(
    ("shape", "axis"), [((50, 300), 0), ((50, 300), 1), ((1000, 3), 0), ((1000, 3), -1), ((4, 140, 20), 1)]
)
def test_along_any_axis(backend, shape, axis):
    backend.agrees(cumsum, rng.standard_normal(shape), axis)


def test_a_long_row_carries_from_round_to_round(cpu):
    def totals(x):
        return np.cumsum(x), np.cumsum(x.reshape(-1, 2), 0), np.cumsum(x[::-1])

    for n in (1 << 20, (1 << 20) + 2, 1_700_002):
        cpu.agrees(totals, rng.integers(-99, 99, n))
    steps = rng.random(1_700_000) * (rng.random(1_700_000) < 0.5)
    assert (np.diff(cpu.kernel(cumsum)(steps, 0)) >= 0).all()


def test_a_few_long_rows(cpu):
    x = rng.integers(0, 9, (3, 300_000), dtype=np.int8)
    for view, axis in ((x, 1), (x.T, 0), (x.T.copy(), 0), (x[:, ::-1], None)):
        cpu.agrees(cumsum, view, axis)


def test_without_reordering_the_bits_are_numpys(backend):
    backend.agrees(cumsum, rng.standard_normal(300_000), 0, tolerance=0, reorder=False)


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint16, np.float16, np.complex64])
def test_types(cpu, dtype):
    def totals(x):
        return x.cumsum(), np.cumprod(x[:6]), np.cumsum(x, dtype=x.dtype), np.logical_xor.accumulate(x.real)

    cpu.agrees(totals, rng.integers(0, 3, 100).astype(dtype))


def test_ufuncs_accumulate(backend):
    def totals(x):
        return np.maximum.accumulate(x), np.subtract.accumulate(x), np.nancumsum(x)

    x = rng.standard_normal(500)
    x[400] = np.nan
    backend.agrees(totals, x)


def test_initial_and_out(cpu):
    def totals(x):
        first = np.cumulative_sum(x, axis=1, include_initial=True)
        np.cumsum(x, axis=0, out=x)
        return first

    cpu.agrees(totals, rng.standard_normal((20, 30)))


def test_reduceat(backend):
    def segments(x, starts):
        return np.add.reduceat(x, starts), np.maximum.reduceat(x[:, 0], starts)

    for starts in ([0, 5, 5, 90, 3, 99], [0, 100], [-1, 3]):
        backend.agrees(segments, rng.standard_normal((100, 20)), np.array(starts))


def compose(first, second):
    """Of the maps h -> a * h + b, which do not commute."""
    return first[0] * second[0], first[1] * second[0] + second[1]


@pytest.mark.parametrize("reverse", [False, True])
def test_a_linear_recurrence(backend, reverse):
    def solve(a, b, reverse):
        return ty.scan(compose, (a, b), reverse=reverse)[1]

    a, b = rng.uniform(0.5, 1, (2, 3, 700))
    want, state = np.empty_like(b), 0
    for k in range(700)[:: -1 if reverse else 1]:
        want[:, k] = state = a[:, k] * state + b[:, k]
    np.testing.assert_allclose(solve(a, b, reverse), want)
    np.testing.assert_allclose(backend.kernel(solve)(a, b, reverse), want)


def first_largest(left, right):
    if right[0] > left[0]:
        return right
    return left


def test_a_reduction_keeps_its_order(backend):
    def argmax(x):
        return ty.reduce(first_largest, (x, np.arange(x.shape[-1])), axis=-1)

    for shape in [(1,), (300,), (20_000,), (40, 50)]:
        x = rng.integers(0, 200, shape)
        for values, places in (argmax(x), backend.kernel(argmax)(x)):
            np.testing.assert_array_equal(values, x.max(-1))
            np.testing.assert_array_equal(places, x.argmax(-1))


def test_axes_of_a_reduction(cpu):
    def totals(x):
        return ty.reduce(np.add, x), ty.reduce(max, x, (0, 2), keepdims=True), ty.reduce(lambda a, b: a ^ b, x, 1)

    x = rng.integers(0, 200, (5, 20, 30))
    for got, want in zip(totals(x), (x.sum(), x.max((0, 2), keepdims=True), np.bitwise_xor.reduce(x, 1)), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
    cpu.agrees(totals, x)
    cpu.agrees(totals, x[:0])


def test_within_tiles(backend):
    def rows(x):
        out, top = np.empty_like(x), np.empty(len(x))
        for i in ty.tile(len(x)):
            out[i] = ty.scan(lambda a, b: a + b, x[i], 1) + np.cumsum(x[i], axis=1)
            top[i] = ty.reduce(np.maximum, x[i], 1)
        return out, top

    backend.agrees(rows, rng.standard_normal((70, 45)))


def test_a_function_that_returns_too_much_is_refused():
    with pytest.raises(ValueError, match="must return 1 value"):
        ty.kernel(lambda x: ty.scan(lambda a, b: (a, b), x))(np.ones(3))
