"""Products and row-wise work that a CPU runs by blocks of rows, leaving out what a mask rules out."""

import numpy as np
import pytest

import tilery as ty
from language.samples import fenced, normal, whole

# Enough rows for several blocks on each of many threads.
ROWS = 6150
BLOCKED = "only a block of its rows exists at a time"
SKIPS = "skips the columns that a mask rules out"


def says(text, function, *args):
    return text in str(ty.kernel(function).explain(*args))


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def attention(mask, fill):
    def attend(q, k, v):
        i, j = np.arange(q.shape[-2])[:, None], np.arange(k.shape[-2])
        return softmax(np.where(mask(i, j), q @ k.mT / 4, fill)) @ v

    return attend


def heads(queries=301, keys=301):
    return normal(24, queries, 20), fenced(normal(24, keys, 20, seed=1), "last"), fenced(normal(24, keys, 33), "last")


def causal(i, j):
    return i >= j


def window(i, j):
    return (j <= i) & (i - j < 70)


def both_ways(i, j):
    return abs(i - j) <= 40


def later(i, j):
    return ~(2 * j < i)


def steep(i, j):
    return j < 3 * i - 200  # The first rows see nothing, and give NaN.


def test_nearest_centres(backend):
    def nearest(points, centres):
        return np.argmin((centres * centres).sum(axis=1) - 2 * points @ centres.T, axis=1)

    args = whole(ROWS, 16), whole(130, 16, seed=1)
    backend.agrees(nearest, *args)
    assert says(BLOCKED, nearest, *args)


def test_layers_and_a_loss(backend):
    def loss(x, first, second, y):
        hidden = np.maximum((x - x.max(axis=1, keepdims=True)) @ first, -5)
        return np.abs(hidden @ second - y).max()

    args = whole(ROWS, 20), whole(20, 130), whole(130, 40), whole(ROWS, 40)
    backend.agrees(loss, *args, tolerance=0)
    assert says(BLOCKED, loss, *args)


def test_rows_that_meet_other_rows_are_not_blocked(cpu):
    def mixed(x, w):
        s = x @ w
        return (s + s[::-1]).sum(axis=1), (x @ w).T @ x

    def overwrites(x, w):
        s = x @ w
        x[:, 0] = s.sum(axis=1)
        w[0] = s[:130].max(axis=1)

    for function in (mixed, overwrites):
        cpu.agrees(function, whole(ROWS, 20), whole(20, 130), tolerance=0)
    x = whole(ROWS, 130)
    cpu.agrees(overwrites, x[:, :20], x[-20:], tolerance=0)


def test_a_bad_index_in_a_block_is_raised(cpu):
    def picked(x, w, labels):
        s = x @ w
        return s.max(axis=1) - s[np.arange(len(x)), labels]

    for last in (129, 130):
        cpu.agrees(picked, whole(ROWS, 20), whole(20, 130), np.array([3] * (ROWS - 1) + [last]), tolerance=0)


def test_causal_attention(backend):
    backend.agrees(attention(causal, -np.inf), *heads())


@pytest.mark.parametrize("mask", [causal, window, both_ways, later, steep])
def test_affine_masks(cpu, mask):
    attend = attention(mask, -np.inf)
    for lengths in [(301, 301), (400, 128), (150, 400)]:
        cpu.agrees(attend, *heads(*lengths))
    assert says(SKIPS, attend, *heads())


@pytest.mark.parametrize("fill", [-1e9, -3.0, 0.0, np.nan])
def test_masked_columns_count_if_they_are_not_zero(cpu, fill):
    cpu.agrees(attention(steep, fill), *heads())


@pytest.mark.parametrize("special", [np.inf, np.nan])
@pytest.mark.parametrize("operand", [0, 1, 2])
def test_what_is_not_finite_spreads_as_in_numpy(cpu, special, operand):
    args = heads()
    args[operand][3, 290, 5] = special
    cpu.agrees(attention(causal, -np.inf), *args)


def test_masked_weights_that_are_returned_are_whole(cpu):
    def with_weights(q, k, v):
        weights = softmax(np.where(np.tril(np.ones((301, 301))) == 0, -np.inf, q @ k.mT))
        return weights, weights @ v

    cpu.agrees(with_weights, *heads())


def test_triangles(backend):
    def of_result(a, b):
        return np.tril(a @ b, 3)

    def of_operand(a, b):
        return np.triu(a, -2) @ b

    def of_both(a, b):
        return np.tril(a @ a.mT) @ b

    def added(a, b, out):
        out += np.triu(a @ b)
        out += np.tril(a) @ b

    a, b = whole(24, 150, 150), whole(24, 150, 150, seed=1)
    for function in (of_result, of_operand, of_both):
        backend.agrees(function, a, b, tolerance=0)
        assert says(SKIPS, function, a, b)
    backend.agrees(added, a, b, whole(24, 150, 150, seed=2), tolerance=0)
    b[5, 2, 7] = np.inf
    backend.agrees(of_operand, a, b, tolerance=0)
