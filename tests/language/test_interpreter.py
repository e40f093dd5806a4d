import inspect

import numpy as np
import pytest

import tilery as ty
from language.samples import integers, normal

interpreted = ty.kernel(interpret=True)


def block_product(a, b, i, j):
    return a[i, :] @ b[..., j]


@pytest.mark.filterwarnings("error")
def test_the_environment_turns_it_on(monkeypatch, capsys):
    monkeypatch.setenv("TILERY_INTERPRET", "1")

    @ty.kernel
    def product(a, b):
        print(inspect.currentframe().f_lineno - product.__wrapped__.__code__.co_firstlineno)
        out = np.empty((len(a), b.shape[1]))
        for i, j in ty.tile(*out.shape):
            out[i, j] = block_product(a, b, i, j)
        return out

    a, b = normal(21, 5), normal(5, 13)
    np.testing.assert_allclose(product(a, b), a @ b, atol=1e-5)
    assert capsys.readouterr().out == "2\n"


@pytest.mark.filterwarnings("error")
def test_the_second_run_leaves_no_trace():
    calls = np.zeros(1)

    @interpreted
    def bump(x, alias):
        calls[0] += 1
        for i in ty.tile(len(x)):
            x[i] += 1
        alias *= 2

    x = np.zeros(10)
    bump(x, x[5:])
    assert (x.tolist(), calls[0]) == ([1] * 5 + [2] * 5, 1)


@pytest.mark.filterwarnings("error")
def test_dependence_on_the_tile_size_is_reported():
    @interpreted
    def centre(x, size):
        for i in ty.tile(len(x), size=size):
            x[i] -= x[i].mean()

    centre(normal(20), 4)
    with pytest.warns(RuntimeWarning, match="centre depends on the tile size"):
        centre(normal(20), None)


def test_a_broken_promise_of_independence_is_reported():
    @interpreted
    def scatter(out, keys, counts):
        for i in ty.grid(len(keys), independent=True):
            scratch = np.zeros(2)
            scratch[0] = i
            out[keys[i]] = scratch.sum()
            counts[0] += 1
            counts[1] = counts[1] + 2

    counts = np.zeros(2)
    scatter(np.zeros(4), np.array([2, 0, 1]), counts)
    assert counts.tolist() == [3, 6]
    with pytest.raises(ty.RaceError, match=r"(?s)Iteration 0 writes.*out\[keys\[i\]\].*Iteration 2 writes"):
        scatter(np.zeros(4), np.array([2, 0, -2]), counts)


def test_reads_through_views_are_watched():
    @interpreted
    def rows(x, shift):
        for i in ty.tile((1, len(x)), independent=True):
            everything = x[:]
            x[i] = np.sqrt(everything[i - shift])

    rows(np.ones((9, 2)), 0)
    with pytest.raises(ty.RaceError, match="reads"):
        rows(np.ones((9, 2)), 1)


def test_atomics():
    @interpreted
    def ranks(keys, counts):
        return ty.atomic_add(counts, keys, 1), ty.atomic_exchange(counts, 0, 9)

    keys, counts = integers(0, 3, 10), np.zeros(3, np.int32)
    old, first = ranks(keys, counts)
    assert old.tolist() == [list(keys[:k]).count(key) for k, key in enumerate(keys)]
    assert [first, *counts] == [np.sum(keys == 0), 9, np.sum(keys == 1), np.sum(keys == 2)]


def test_tensors_come_back_as_tensors():
    torch = pytest.importorskip("torch")

    @interpreted
    def double(x):
        for i in ty.tile(len(x)):
            x[i] *= 2
        return np.maximum(x, 3), x.sum()

    for dtype in (torch.float32, torch.bfloat16):
        x = torch.arange(4, dtype=dtype)
        clipped, total = double(x)
        assert (x.tolist(), clipped.tolist(), total.item()) == ([0, 2, 4, 6], [3, 3, 4, 6], 12)
        assert (clipped.dtype, total.dtype) == (dtype, dtype)
