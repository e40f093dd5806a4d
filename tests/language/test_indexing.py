import itertools

import numpy as np
import pytest

import tilery as ty
from language.samples import integers, normal


def unaligned(values):
    array = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    array[...] = values
    return array


def field(values):
    records = np.zeros(values.shape, [("tag", np.uint8), ("value", values.dtype)])
    records["value"] = values
    return records["value"]


LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda x: x[::-1, ::-1],
    "stepped": lambda x: x[1::2, ::3],
    "inset": lambda x: x[1:-1, 3:-2],
    "broadcast": lambda x: np.broadcast_to(x[0], x.shape),
    "byte_swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "unaligned": unaligned,
    "field": field,
    "one_row": lambda x: x[2:3],
    "empty": lambda x: x[:0],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_read_and_written(backend, layout):
    def both(x, out):
        out += 2 * x
        return x + 1, x.sum(axis=0)

    backend.agrees(both, LAYOUTS[layout](normal(23, 61)), LAYOUTS[layout](normal(23, 61, seed=1)))


def test_results_keep_the_order_of_their_operands(cpu):
    x = np.asfortranarray(normal(20, 30))
    assert cpu.kernel(lambda x: x * 2 + x[0])(x).flags.f_contiguous
    assert cpu.kernel(lambda x, y: x + y)(x, normal(20, 30)).flags.c_contiguous


def test_views(backend):
    def views(x):
        sliced = x[1], x[-1, 2:], x[:, ::-2, None], x[..., 1:-1], x[None, 2:1], x[::2][1:, 3][::-1], x[1, 2, 3]
        turned = x.T, x.mT, x.transpose(1, 0, 2), np.swapaxes(x, 0, 1), np.flip(x, 1), np.expand_dims(x, -1)
        copied = x.reshape(-1, 5), x.T.ravel(), np.broadcast_to(x[0, 0], (3, 5)), np.diagonal(x)
        return sliced, turned, copied, x.shape, x.size, x.ndim, len(x), x.dtype

    backend.agrees(views, normal(6, 4, 5))


def test_returned_views_share_memory(cpu):
    def views(x):
        y = np.zeros(6)
        y[0] = 1
        z = x + 1
        return x, x[1::2], y, y[2:], z, z[::-1]

    x = normal(9).astype(">f4")
    cpu.agrees(views, x)
    same, view, y, tail, z, flipped = cpu.kernel(views)(x)
    assert np.shares_memory(z, flipped)
    assert same is x
    assert np.shares_memory(view, x)
    assert np.shares_memory(y, tail)


def test_slices_clip(cpu):
    def by_arguments(x, start, stop, step):
        return x[start:stop:step]

    def by_elements(x, bounds):
        return x[bounds[0] : bounds[1]], x[bounds[0] : bounds[1] : -2], x[bounds[0] :: 3].sum()

    for start, stop in itertools.product([-9, -5, -1, 0, 2, 5, 9], repeat=2):
        cpu.agrees(by_elements, np.arange(5), np.array([start, stop]))
        for step in (1, 2, -1, 0):
            cpu.agrees(by_arguments, np.arange(5), start, stop, step)


def test_slices_that_vary_in_a_loop(backend):
    def windows(x, out):
        for i in range(len(out)):
            out[i] = x[max(i - 2, 0) : i + 3].sum() + x[:i].sum()

    backend.agrees(windows, normal(40), np.zeros(44, np.float32))


def test_indices_wrap_or_raise(backend):
    def element(x, i, j):
        x[j, i] = x[i, j] + 1

    for i, j in [(0, 1), (-1, -3), (3, 0), (0, 4), (-5, 0), (2**40, 0)]:
        backend.agrees(element, normal(4, 3), i, j)


def test_index_error_names_line_index_and_shape(backend):
    def gather(table, keys):
        return table[:, keys]

    with pytest.raises(IndexError, match=r"(?s)index 77 .* axis 1 of 'table' with shape \(2, 50\).*table\[:, keys\]"):
        backend.kernel(gather)(normal(2, 50), np.array([1, 77, 3]))


def test_gathers(backend):
    def gathers(x, i, j):
        return x[i], x[:, j], x[i, j], x[i[:, None], j], x[i, :, j], x[1, :, j], x[..., j, None], x[[0, -1]]

    backend.agrees(gathers, normal(6, 5, 5), integers(-6, 6, 7), integers(0, 5, 7, dtype=np.uint8))


def test_gather_out_of_range(backend):
    def gather(table, keys):
        return table[keys]

    for last in (4, -5, 5, -6, 2**33):
        backend.agrees(gather, normal(5), np.array([0] * 40 + [last]))


def test_a_gather_that_is_partly_used_still_raises(cpu):
    def unused(table, keys):
        table[keys]

    def under_a_condition(table, keys):
        values = table[keys]
        return values.sum() if keys[0] > 0 else table[0]

    for function in (lambda table, keys: (table[keys] + 1)[:1], unused, under_a_condition):
        cpu.agrees(function, normal(5), np.array([0, 9]))


@pytest.mark.parametrize(("places", "picks"), [(500, 500), (500, 3000), (100_000, 70), (1_100_000, 1_100_000)])
def test_the_last_writer_wins(backend, places, picks):
    def scatter(keys, values, out, rows):
        out[keys] = values
        rows[:, keys] = values * np.arange(2)[:, None]

    keys = np.random.default_rng(0).permutation(max(places, picks))[:picks] % places
    for last in (keys[-1], keys[3], keys[3] - places):
        keys[-1] = last
        backend.agrees(scatter, keys, normal(picks), normal(places), normal(2, places))


def test_gathered_rows_that_are_transposed_or_summed(backend):
    def shuffle(x, keys):
        x[keys % len(x)] = x[keys % len(x)][::-1]

    def project(x, keys):
        rows = x[keys % len(x)]
        return rows.sum(axis=0) @ rows.T

    backend.agrees(shuffle, integers(0, 9, 32, 2, 100).transpose(1, 2, 0), integers(0, 9, 32))
    backend.agrees(project, integers(0, 9, 100, 6).T, integers(0, 9, 6))


def test_repeated_indices(backend):
    def scatter(keys, values, last, once, every, by_loop):
        last[keys] = values
        once[keys] += 1
        np.add.at(every, keys, values)
        for i in range(len(keys)):
            by_loop[keys[i]] += 1

    backend.agrees(scatter, integers(-7, 7, 3000), np.arange(3000), *(np.zeros(7, np.int64) for _ in range(4)))


def test_an_index_array_that_is_also_the_target(backend):
    def permute(a):
        a[a] = np.arange(len(a))

    backend.agrees(permute, np.random.default_rng(0).permutation(50))


def test_assignment_broadcasts_and_converts(backend):
    def assign(x, row):
        x[0] = row
        x[1:, 0] = 2.9
        x[2:4] = row[None, None] * 2
        x[-1, :3] = (1, 2, 3)

    for n in (20, 1, 19):
        backend.agrees(assign, np.zeros((6, 20), np.int32), 10 * normal(n))


def test_slices_of_one_array_are_read_before_they_are_written(backend):
    def shift(a, b, c, m):
        a[2:] = a[:-2]
        b[1:] += b[:-1]
        c[:] = c[::-1] - c[0]
        m += m.T

    backend.agrees(shift, np.arange(600), np.arange(600), np.arange(601), integers(0, 99, 33, 33))


def test_a_value_keeps_what_memory_held(backend):
    def later(x):
        doubled, view, first = 2 * x, x[1:], x[0]
        x[:] = -1
        return doubled, view + 0, first

    backend.agrees(later, normal(50))


def test_overlapping_arguments(backend):
    def mix(a, b):
        first = b[1]
        a[2] = 50
        second = b[1]
        a[:] += b
        return first, second, b.sum()

    whole = np.arange(101)
    for a, b in [(whole[:100], np.arange(100)), (whole[:100], whole[1:]), (whole[1:], whole[:100]), (whole, whole)]:
        backend.agrees(mix, a, b)


def test_two_names_for_one_local_array(backend):
    def alias(value):
        p = np.array([1.0, 2.0])
        q = p
        tail = p[1:]
        p[0] = value
        tail *= 3
        return q[0], q[1]

    backend.agrees(alias, 9.0)


def test_matrices_transposed_in_place(backend):
    def transpose(matrices):
        for k in range(len(matrices)):
            matrices[k] = matrices[k].T

    backend.agrees(transpose, normal(200, 3, 3))


def test_read_only_arrays_are_not_written(backend):
    def count(v):
        for i in range(len(v)):
            v[i] = i + 1

    backend.agrees(count, np.zeros(6, np.int32)[1::2])
    backend.agrees(count, np.frombuffer(bytes(8), np.int32))
    with pytest.raises(ValueError, match="read-only"):
        ty.kernel(lambda x: np.broadcast_to(x, (2, 3)).fill(1))(np.zeros(3))
