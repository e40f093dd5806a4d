"""Reshapes, ravels and diagonals share memory exactly where NumPy's do."""

import numpy as np
import pytest

import tilery as ty
from language.samples import integers, whole

LAYOUTS = {
    "C": lambda: whole(18, 20),
    "Fortran": lambda: np.asfortranarray(whole(18, 20)),
    "every other column": lambda: whole(18, 40)[:, ::2],
    "inset": lambda: whole(18, 23)[:, 1:21],
    "reversed": lambda: whole(18, 20)[::-1, ::-1],
    "one column": lambda: whole(18, 20)[:, 3:4],
    "empty": lambda: whole(0, 20),
}
REARRANGEMENTS = {
    "merged": lambda x: x.reshape(-1),
    "raveled": lambda x: x.ravel(),
    "transposed and raveled": lambda x: x.T.ravel(),
    "split": lambda x: x.reshape(2, len(x) // 2, 1, x.shape[1]),
    "regrouped": lambda x: x.reshape(x.shape[1] * 2, len(x) // 2)[1:, ::2],
    "in Fortran's order": lambda x: x.reshape(-1, order="F"),
    "split and merged again": lambda x: x.reshape(3, len(x) // 3, x.shape[1])[::-1, ::-1].reshape(x.shape),
    "flattened": lambda x: x.flatten(),
    "contiguous": lambda x: np.ascontiguousarray(x),
    "a slice of flat": lambda x: x.flat[1::3],
}


@pytest.mark.parametrize("name", REARRANGEMENTS)
def test_writes_show_through_views_and_not_through_copies(cpu, name):
    rearranged = REARRANGEMENTS[name]

    def write(x):
        local = x * 2
        of_argument, of_local = rearranged(x), rearranged(local)
        of_argument += 1
        of_local[...] = 7
        x *= 3
        return of_argument, of_local, local

    for layout in LAYOUTS.values():
        cpu.agrees(write, layout(), tolerance=0)
        x = layout()
        shared = np.shares_memory(cpu.kernel(rearranged)(x), x)
        assert shared == np.shares_memory(rearranged(x), x)


def test_new_arrays_have_numpys_layout(cpu):
    def write(x):
        made = np.zeros_like(x), x.copy(), np.copy(x), np.ones(x.shape, order="F"), np.roll(x, 1, 0), np.pad(x, 1)
        for array in made:
            array.ravel()[:5] = 9
        return made

    for layout in ("C", "Fortran"):
        cpu.agrees(write, LAYOUTS[layout](), tolerance=0)
        x = LAYOUTS[layout]()
        assert [a.strides for a in cpu.kernel(write)(x)[:4]] == [a.strides for a in write(x)[:4]]


def test_writing_through_views(backend):
    def write(x, y, keys):
        x.reshape(len(x) // 2, 2, -1)[:, 1] = 5
        x.ravel()[keys] += 1
        y.flat[:: y.shape[1] + 1] = -1
        np.einsum("ii->i", y[:, :18])[2:] *= 2
        x.view(np.int32)[0] ^= -(2**31)
        return x.reshape(9, 2, 10, 2).max(axis=(1, 3)), x.ravel() @ y.ravel(), y.diagonal(1)

    backend.agrees(write, whole(18, 20), np.asfortranarray(whole(18, 20, seed=1)), integers(-360, 360, 50), tolerance=0)


def test_a_raveled_array_is_written_in_parallel(backend):
    def number(x):
        flat = x.reshape(-1)
        for p in ty.grid(len(flat)):
            flat[p] += p

    for shape in ((18, 20), (17, 18, 19), (40, 3, 3)):
        backend.agrees(number, whole(*shape), tolerance=0)


def test_overlapping_views_are_read_before_they_are_written(backend):
    def shift(x):
        x.ravel()[3:] = x.ravel()[:-3]
        x[...] = x.reshape(x.shape[::-1]).T

    backend.agrees(shift, whole(18, 20), tolerance=0)


def test_contiguous_arrays_need_no_division():
    kernel = ty.kernel(lambda x, y: (x.ravel() @ y.ravel(), x.ravel()[1:] * 2, x.reshape(17, -1, 2).max(axis=2)))
    body = kernel.compile(whole(17, 18, 19), whole(18, 19, 17)).ir("flatten")
    assert not any(" mod " in line for line in body.splitlines() if line.startswith("    "))


def test_diagonals_are_read_only():
    with pytest.raises(ValueError, match="read-only"):
        ty.kernel(lambda x: x.diagonal().fill(0))(whole(3, 3))


@pytest.mark.parametrize("shape", [(7, -1), (-1, -1), (0, -1), (361,), (2**61, 8, 2**61 + 45)])
def test_wrong_sizes(cpu, shape):
    cpu.agrees(lambda x, shape: x.reshape(shape), whole(18, 20), shape)


def test_a_tile_that_may_or_may_not_be_a_view_is_not_written_through():
    def clear(x):
        for i, j in ty.tile(*x.shape):
            x[i, j].reshape(-1)[0] = 0

    with pytest.raises(ty.CompileError, match="copy"):
        ty.kernel(clear)(whole(18, 20))
