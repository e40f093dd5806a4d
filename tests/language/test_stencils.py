"""Chains of stencils and time loops, on grids that are large enough to be cut into overlapping tiles."""

import os
import random

import numpy as np
import pytest

import tilery as ty
from language.test_random_programs import define


def grid(*shape, dtype=np.float64, seed=0):
    return np.random.default_rng(seed).random(shape).astype(dtype)


def shrinking(u):
    for _ in range(5):
        u = 0.2 * (u[1:-1, 1:-1] + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


def corners(image):
    dx = np.tanh(image[1:-1, 2:] - image[1:-1, :-2])
    dy = np.tanh(image[2:, 1:-1] - image[:-2, 1:-1])

    def box(a):
        return sum(a[i : i + a.shape[0] - 2, j : j + a.shape[1] - 2] for i in range(3) for j in range(3))

    return box(dx * dx) * box(dy * dy) - box(dx * dy), dx


def framed(u):
    smooth = np.zeros_like(u)
    smooth[1:-1, 1:-1] = u[:-2, 1:-1] + u[2:, 1:-1]
    smooth[0, :] = 7
    out = np.empty_like(u)
    out[:-1] = smooth[1:] - smooth[:-1]
    out[-1] = smooth[-1]
    return out


def jacobi(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def insulated(u, steps):
    for t in range(steps):
        u[1:-1, 1:-1] += 0.1 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1])
        u[0, :] = u[1, :]
        u[:, -1] = u[:, -2]
        u[-1, :] = 0.01 * t
        u[len(u) // 2, 40] += 1


def staggered(e, steps):
    hx, hy, energy = np.zeros_like(e), np.zeros_like(e), np.zeros_like(e)
    for _ in range(steps):
        hx[:, :-1] -= 0.5 * (e[:, 1:] - e[:, :-1])
        hy[:-1] += 0.5 * (e[1:] - e[:-1])
        e[1:, 1:] += 0.5 * (hy[1:, 1:] - hy[:-1, 1:] - hx[1:, 1:] + hx[1:, :-1])
        energy += e * e
    return energy, hx


def by_loops(u, steps):
    v = u.copy()
    for _ in range(steps):
        for i in range(1, u.shape[0] - 1):
            for j in range(2, u.shape[1]):
                v[i, j] = 0.5 * (u[i - 1, j] + u[i + 1, j - 2])
        u[...] = v


def by_slices(u, steps):
    for _ in range(steps):
        u[1:-1, 2:] = 0.5 * (u[:-2, 2:] + u[2:, :-2])


def line(u, steps):
    for _ in range(steps):
        u[3:-1] = 0.5 * (u[:-4] + u[4:])
        u[0] = 2


def cube(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1, 1:-1] = (u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, 1:-1, :-2] + u[2:, :-2, 2:]) / 4


def periodic(u, steps):
    for _ in range(steps):
        u[1:-1] = 0.5 * (u[:-2] + u[2:])
        u[0] = u[-2]


def is_tiled(function, *args):
    return "overlapping tiles" in str(ty.kernel(function).explain(*args))


@pytest.mark.parametrize("function", [shrinking, corners, framed])
@pytest.mark.parametrize("layout", ["C", "F", "reversed"])
def test_chains(cpu, function, layout):
    u = grid(811, 1303)
    u = {"C": u, "F": np.asfortranarray(u), "reversed": u[::-1, ::-1]}[layout]
    cpu.agrees(function, u)


@pytest.mark.parametrize("function", [jacobi, insulated, staggered, periodic])
@pytest.mark.parametrize(("shape", "steps"), [((701, 1103), 37), ((20011, 43), 5), ((19, 41003), 4)])
def test_time_loops(cpu, function, shape, steps):
    cpu.agrees(function, grid(*shape), steps)


def test_other_ranks_and_channels(cpu):
    cpu.agrees(line, grid(1_500_007, dtype=np.float32), 41)
    cpu.agrees(cube, grid(67, 71, 203), 9)
    cpu.agrees(jacobi, grid(601, 503, 3), 6)
    cpu.agrees(shrinking, grid(601, 903, 3, dtype=np.float32))


def test_plain_loops(cpu):
    u = grid(701, 1103)
    want = u.copy()
    by_slices(want, 11)
    cpu.kernel(by_loops)(u, 11)
    np.testing.assert_array_equal(u, want)


@pytest.mark.parametrize("backend", ["opencl", "cuda"], indirect=True)
@pytest.mark.parametrize("function", [shrinking, corners, framed, jacobi, insulated, staggered, periodic, line])
def test_tiles_in_shared_memory(backend, function):
    u = grid(*((30_011,) if function is line else (211, 303)), dtype=np.float32)
    args = (u,) if function in (shrinking, corners, framed) else (u, 13)
    backend.agrees(function, *args, config={"stencil_tiles": 1})


def test_what_is_tiled_on_a_device():
    large = np.empty((4096, 4096), np.float32)
    for function, *args in ((shrinking,), (corners,), (jacobi, 100), (staggered, 100)):
        assert "overlapping tiles" in str(ty.kernel(function).explain(large, *args, target="cuda:sm_90a"))


def test_what_is_tiled():
    large = np.empty((8192, 8192), np.float32)
    assert is_tiled(shrinking, large) and is_tiled(corners, large) and is_tiled(framed, large)
    assert all(is_tiled(function, large, 100) for function in (jacobi, insulated, staggered, by_loops))
    assert not is_tiled(periodic, large, 100)
    assert not is_tiled(jacobi, large[:64, :64], 100)


def random_stencils(seed):
    """Updates of three integer grids from shifted slices, in a time loop or on fresh arrays."""
    pick = random.Random(seed)
    rank = pick.choice([1, 2, 2, 2, 3])
    reach = 1 if rank == 3 else 3

    def statement(targets, sources):
        trims = [pick.choice([None, *range(reach + 1), reach, reach]) for _ in range(rank)]
        rows = [pick.choice([1, -2, 9]) for _ in trims]

        def part(name):
            starts = [pick.randint(0, trim or 0) for trim in trims]
            subscripts = [
                f"{row + pick.randint(-1, 1)}" if trim is None else f"{start}:{start - trim or ''}"
                for trim, start, row in zip(trims, starts, rows, strict=True)
            ]
            return f"{name}[{', '.join(subscripts)}]"

        terms = [f"{pick.randint(1, 3)} * {part(pick.choice(sources))}" for _ in range(pick.randint(1, 3))]
        return f"{part(pick.choice(targets))} {pick.choice(['=', '+=', '^='])} {' - '.join(terms)} + t"

    if pick.random() < 0.6:
        body = [f"    {statement('abc'[: pick.randint(1, 3)], 'abc')}" for _ in range(pick.randint(1, 4))]
        lines = ["for t in range(2, steps):", *body]
    else:
        lines = ["t = steps", "u = a * 3", "v = np.zeros_like(b)", "w = a - b"]
        lines += [statement("uvw", "abuvw") for _ in range(pick.randint(2, 6))]
        lines += [statement("c", "uvw"), f"return {pick.choice(['None', 'u', 'v + w'])}"]
    shape = {1: (900_001,), 2: (pick.randint(500, 900), pick.randint(1100, 1300)), 3: (61, 53, 301)}[rank]
    return "def program(a, b, c, steps):\n" + "".join(f"    {line}\n" for line in lines), shape


@pytest.mark.parametrize("seed", range(int(os.environ.get("TILERY_TEST_PROGRAMS", "16"))))
def test_random_stencils(cpu, monkeypatch, seed):
    text, shape = random_stencils(seed)
    grids = [np.random.default_rng(k).integers(-99, 99, shape, np.int64) for k in range(3)]
    cpu.agrees(define(monkeypatch, text), *grids, 6 + seed % 3 * 7)


@pytest.mark.parametrize("backend", ["opencl", "cuda"], indirect=True)
@pytest.mark.parametrize("seed", range(int(os.environ.get("TILERY_TEST_PROGRAMS", "8"))))
def test_random_stencils_on_devices(backend, monkeypatch, seed):
    text, shape = random_stencils(seed)
    shape = [min(extent, 20_011 if len(shape) == 1 else 157) for extent in shape]
    grids = [np.random.default_rng(k).integers(-99, 99, shape, np.int32) for k in range(3)]
    backend.agrees(define(monkeypatch, text), *grids, 6 + seed % 3 * 7, config={"stencil_tiles": 1})


def test_a_walk_through_a_large_array_is_no_time_loop():
    def by_rows(a):
        for i in range(1, len(a)):
            a[i] = a[i - 1] * 0.5 + 1

    def by_elements(a):
        for j in range(1, a.shape[1]):
            a[1, j] = max(a[0, j], a[1, j - 1])

    def in_a_corner(a):
        for _ in range(a.shape[1]):
            a[:40, :40] = a[1:41, 1:41] / 2

    for function in (by_rows, by_elements, in_a_corner):
        assert "overlapping tiles" not in str(ty.kernel(function).explain(np.zeros((3000, 3000))))
