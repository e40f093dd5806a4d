"""Joined, rolled and padded arrays: in every size, beside pages that fault, and within loops."""

import itertools

import numpy as np
import pytest

import tilery as ty
from language.samples import fenced, integers, whole


def periodic(u):
    return np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 2, 1) + np.roll(u, -1, 1) - 4 * u


def padded(mode):
    def stencil(u):
        p = np.pad(u, 1, mode)
        return p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2]

    return stencil


def periodic_loops(u):
    n, m = u.shape
    out = np.empty_like(u)
    for i in range(n):
        for j in range(m):
            out[i, j] = u[i - 1, j - 1] + u[(i + 1) % n, (j + 1) % m] + u[i, min(j + 2, m - 1)] + u[i, max(j - 3, 0)]
    return out


STRAIGHT = {
    "periodic": periodic,
    "periodic loops": periodic_loops,
    **{mode: padded(mode) for mode in ("constant", "edge", "wrap", "reflect", "symmetric")},
    "rolled twice": lambda u: np.roll(np.roll(u, 3, 1)[:, ::-1], -1, 1).sum(axis=1),
    "rolled by half": lambda u: np.roll(u, (len(u) // 2, u.shape[1] // 2), (0, 1)),
    "side by side": lambda u: np.concatenate([u, u[:, 1:] * 2, -u], axis=1) + 1,
    "one above another": lambda u: np.vstack([u * 2, u - 1]),
    "repeated": lambda u: np.repeat(u, 2, axis=1) + np.tile(u, 2)[:, :1],
    "tiled": lambda u: np.tile(u, 3),
    "raveled": lambda u: u[::-1].ravel() * 2,
}


@pytest.mark.parametrize("name", STRAIGHT)
def test_nothing_is_read_beyond_the_ends(backend, name):
    shapes = [(3, 1), (1, 2), (2, 17), (5, 67), (19, 128)] if backend.name == "cpu" else [(5, 67)]
    for shape, side in itertools.product(shapes, ("first", "last")):
        backend.agrees(STRAIGHT[name], fenced(whole(*shape), side), tolerance=0)


@pytest.mark.parametrize("name", STRAIGHT)
def test_they_fuse_and_read_neighbours(name):
    report = str(ty.kernel(STRAIGHT[name], target="cpu:x86-64-v3").explain(whole(100, 200)))
    assert " blocks" in report
    assert "gathered" not in report
    assert "temporary" not in report


def test_shifts_and_widths_are_run_time_values(backend):
    def shifted(x, k, before, after):
        return np.roll(x, k) - np.roll(x, -2 * k), np.pad(x, (before, after), "reflect"), np.pad(x, (after, before))

    for n, k in ((1, 3), (40, 0), (40, 7), (40, -39), (41, 1000), (0, 2)):
        backend.agrees(shifted, fenced(whole(n), "last") if n else whole(0), k, abs(k) % 50, 3, tolerance=0)
    backend.agrees(shifted, whole(40), 1, -1, 0)


def test_shifts_that_are_data(backend):
    def stream(f, shifts):
        for q in range(len(f)):
            f[q] = np.roll(f[q], shifts[q], axis=(0, 1))
        return sum(np.roll(f[0], shifts[q, 0], axis=1) for q in range(5))

    backend.agrees(stream, whole(9, 19, 37), integers(-50, 50, 9, 2), tolerance=0)


def test_parts_whose_lengths_vary(backend):
    def rotations(x):
        out = np.empty((len(x) + 1, len(x)), x.dtype)
        for i in range(len(x) + 1):
            out[i] = np.concatenate([x[i:], x[:i]]) + np.pad(x[:i], (0, len(x) - i))
        return out

    backend.agrees(rotations, fenced(whole(37), "last"), tolerance=0)


def test_products_are_joined(backend):
    backend.agrees(lambda a, b: np.hstack([np.maximum(a @ b, 0), a, a.sum(1)[:, None]]), whole(33, 20), whole(20, 19))


def test_within_tiles(backend):
    def rows(x, w):
        out = np.empty((len(x), 2 * x.shape[1] + 2), x.dtype)
        for i in ty.tile(len(x), size=8):
            both = np.concatenate([np.roll(x[i], 1, axis=1), np.einsum("ik,jk->ij", x[i], w)], axis=1)
            pairs = x[i].reshape(i.size, -1, 2).sum(axis=2)
            out[i] = np.pad(both + np.tile(np.repeat(pairs, 2, axis=1), 2), ((0, 0), (1, 1)), "edge")
        return out

    backend.agrees(rows, whole(29, 20), whole(20, 20), tolerance=0)


def test_on_small_matrices(backend):
    def each(f, v):
        out = np.empty((len(f), 4, 4), f.dtype)
        for p in ty.grid(len(f)):
            turned = np.einsum("ij,kj,k->i", f[p], np.triu(f[p]), np.roll(v[p], 1))
            upper = np.column_stack([f[p].T.ravel().reshape(3, 3) + np.diag(v[p]), turned])
            out[p] = np.vstack([upper, np.append(np.diff(v[p], prepend=np.trace(f[p])), np.float32(1))])
        return out

    backend.agrees(each, whole(70, 3, 3), whole(70, 3), tolerance=0)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_convolutions_of_every_length(cpu, mode):
    def both(a, v):
        return np.convolve(a, v, mode), np.correlate(a, v, mode)

    for n, m in ((1, 1), (50, 3), (4, 50), (50, 20), (21, 50), (33, 33), (0, 2)):
        cpu.agrees(both, whole(n), whole(m, seed=1), tolerance=0.5)
    cpu.agrees(both, whole(50) + 4, np.array([np.inf, 1, 2], np.float32), tolerance=0.5)


@pytest.mark.parametrize(
    "wrong",
    [
        lambda x: np.concatenate([x, x.T]),
        lambda x: np.concatenate([x, x[0]]),
        lambda x: np.split(x, 7)[0],
        lambda x: np.pad(x[:0], 1, "edge"),
        lambda x: np.repeat(x, -1),
        lambda x: np.take(x, [360]),
        lambda x: np.squeeze(x, 0),
        lambda x: np.einsum("ij,ij", x, x.T),
        lambda x: np.einsum("ii", x),
        lambda x: np.einsum("i", x),
        lambda x: np.einsum("ij->k", x),
        lambda x: np.einsum("i\N{GREEK SMALL LETTER ALPHA}", x),
        lambda x: np.tensordot(x, x[:1], (0, 0)),
        lambda x: np.unravel_index(x.size, x.shape),
        lambda x: np.gradient(x[:1]),
        lambda x: np.average(x, weights=x * 0),
        lambda x: np.nanargmax(x * np.nan),
        lambda x: x.max(where=x > 0),
    ],
)
def test_errors_are_numpys(cpu, wrong):
    with pytest.raises((ValueError, IndexError, ZeroDivisionError)) as expected:
        wrong(whole(18, 20))
    with pytest.raises(
        next(kind for kind in (IndexError, ValueError, ZeroDivisionError) if expected.errisinstance(kind))
    ):
        cpu.kernel(wrong)(whole(18, 20))
