"""The code behind size classes. Each kernel is called with one size after another, so that a missing guard shows."""

import numpy as np
import pytest

import tilery as ty
from language.samples import integers, normal, whole


def test_work_is_cut_into_pieces(backend):
    def blend(x, y):
        return x * 2 + y

    for shape in [(3, 70_001), (20_011, 17), (2, 65_536)]:
        backend.agrees(blend, whole(*shape), whole(shape[1]), tolerance=0)


def test_reductions_to_one_number(backend):
    def summary(x):
        return x.sum(), x.min(), (x > 2).sum(), (x < 4).all(), x.argmax()

    for n in (16_384, 16_385, 300_007):
        x = whole(n)
        x[-1] = 4
        backend.agrees(summary, x, tolerance=0)


def test_reductions_down_columns(backend):
    def columns(x, out):
        out -= x.sum(axis=0) * 2
        return x.max(axis=0)

    for shape in [(64, 600), (65, 600), (513, 37), (3001, 3)]:
        backend.agrees(columns, whole(*shape), whole(shape[1]), tolerance=0)


def test_a_few_long_rows(backend):
    def centre(x):
        return x - x.sum(axis=1, keepdims=True)

    backend.agrees(centre, whole(2, 300_001), tolerance=0)


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


# Either side of the limits of a team, of a thread's registers and of a row that is worth keeping.
@pytest.mark.parametrize("lengths", [(128, 129, 512), (516, 2050), (32_768, 32_772, 140_000)], ids=str)
def test_rows_of_every_length(backend, lengths):
    for n in lengths:
        backend.agrees(softmax, normal(19 if n < 10_000 else 2, n))


def test_rows_in_place(backend):
    def normalise(x):
        x -= x.max(axis=1, keepdims=True)
        x[:] = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)

    for shape in [(21, 100), (17, 1500)]:
        backend.agrees(normalise, normal(*shape))


STREAMED = 20 << 20  # More than half of the cache that a named instruction set is taken to have.
on_named_cpus = pytest.mark.parametrize("backend", ["cpu:x86-64", "cpu:x86-64-v3", "cpu:x86-64-v4"], indirect=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
@on_named_cpus
def test_stores_that_bypass_the_cache(backend, dtype):
    def increment(x, out):
        out[:] = x + 1

    n = STREAMED // np.dtype(dtype).itemsize
    x = np.resize(integers(0, 100, 1009, dtype=dtype), n + 9)
    kernel = backend.kernel(increment)
    for start, length in [(0, n), (1, n + 1), (7, n + 2)]:
        memory = np.zeros(n + 20, dtype)
        kernel(x[:length], memory[start : start + length])
        assert np.array_equal(memory[start : start + length], x[:length] + 1)
        assert not memory[:start].any() and not memory[start + length :].any()


@on_named_cpus
def test_each_streamed_row_finds_its_own_alignment(backend):
    def outer(u, v):
        return u[:, None] + v

    for columns in (19, 1027):
        u, v = whole(STREAMED // 4 // columns), whole(columns)
        assert np.array_equal(backend.kernel(outer)(u, v), outer(u, v))


@on_named_cpus
def test_streamed_records(backend):
    def spread(x):
        out = np.empty((len(x), 3), x.dtype)
        for i in ty.grid(len(x)):
            out[i] = np.array([x[i], -x[i], 2 * x[i]])
        return out

    x = whole(STREAMED // 12 + 5)
    assert np.array_equal(backend.kernel(spread)(x), np.stack([x, -x, 2 * x], axis=1))


def rows_in_registers(x, weights):
    centred = x - x.max(axis=1, keepdims=True)
    return centred * weights - centred.min(axis=1, keepdims=True)


@pytest.mark.parametrize("backend", ["opencl", "cuda"], indirect=True)
@pytest.mark.parametrize(
    ("dtype", "length"), [(np.int8, 531), (np.float16, 257), (np.float16, 2055), (np.float32, 130), (np.float32, 1160)]
)
def test_rows_that_start_between_vectors(backend, dtype, length):
    random = np.random.default_rng(length)
    x, weights = (random.integers(-3, 4, shape).astype(dtype) for shape in [(1 + 66_000 // length, length), length])
    backend.agrees(lambda x, weights: x[:, 1:] * weights[:-1], x, weights, tolerance=0)
    backend.agrees(lambda x, weights: (x * weights).max(axis=1), x[:19], weights, tolerance=0)
    backend.agrees(rows_in_registers, x[:19], weights, tolerance=0)


def test_short_rows_that_lie_far_apart_are_fetched_ahead(cpu):
    def energies(x):
        return (x[:, ::2] * x[:, ::2]).sum(axis=(0, 2))

    x = np.random.default_rng(0).integers(-3, 4, (40, 6, 250)).astype(np.float32)
    spread = np.lib.stride_tricks.as_strided(np.zeros(40 << 20, np.float32), x.shape, (4 << 20, 1000, 4))
    spread[...] = x
    np.testing.assert_array_equal(cpu.kernel(energies)(spread), energies(x))
    assert " prefetch " not in ty.kernel(energies).compile(x).ir("prefetch_rows")
    # The rows span more than any CPU's cache.
    vast = np.lib.stride_tricks.as_strided(x, x.shape, (1 << 26, 1000, 4))
    assert " prefetch " in ty.kernel(energies).compile(vast).ir("prefetch_rows")


def placed(keys, table):
    for i in range(len(keys)):
        table[keys[i]] = table[keys[i]] // 2 + i % 100


def probed(keys, table):
    for key in keys:
        slot = key * 7919 % len(table)
        while table[slot] != 0:
            slot = (slot + 1) % len(table)
        table[slot] = 1


@pytest.mark.parametrize("function", [placed, probed])
def test_entries_of_a_large_table_are_fetched_ahead(cpu, function):
    keys, table = np.arange(5003) * 613 % 2999 - 1000, np.zeros(9000, np.int64)
    assert " prefetch " not in ty.kernel(function).compile(keys, table).ir("prefetch_lookups")
    # It is larger than any CPU's cache, but only the pages that are written take memory.
    vast, kernel = np.zeros(1 << 27, np.int64), cpu.kernel(function)
    assert " prefetch " in ty.kernel(function).compile(keys, vast).ir("prefetch_lookups")
    want = np.zeros(len(vast), np.int64)
    function(keys, want)
    kernel(keys, vast)
    np.testing.assert_array_equal(np.flatnonzero(vast), written := np.flatnonzero(want))
    np.testing.assert_array_equal(vast[written], want[written])


def test_a_wild_key_is_only_fetched(cpu):
    keys = np.r_[np.zeros(5000, np.int64), 2**62, np.zeros(70, np.int64)]
    with pytest.raises(IndexError, match=str(2**62)):
        cpu.kernel(placed)(keys, np.zeros(1 << 27, np.int64))
