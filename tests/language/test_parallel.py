import numpy as np
import pytest

import tilery as ty
from language.samples import integers, normal


def test_tiled_product_with_an_epilogue(backend):
    def linear_relu(x, w, bias):
        out = np.empty((x.shape[0], w.shape[1]), x.dtype)
        for i, j in ty.tile(x.shape[0], w.shape[1]):
            acc = np.zeros((i.size, j.size), np.float32)
            for k in ty.tile(x.shape[1]):
                acc += x[i, k] @ w[k, j]
            out[i, j] = np.maximum(acc + bias[j], 0)
        return out

    for m, k, n in [(67, 131, 45), (1, 17, 200)]:
        backend.agrees(linear_relu, normal(m, k), normal(k, n), normal(n))


def test_running_softmax_over_tiles(backend):
    def log_sum_exp(x):
        out = np.empty(len(x), x.dtype)
        for i in ty.tile(len(x)):
            top, total = np.full(i.size, -np.inf, x.dtype), np.zeros(i.size, x.dtype)
            for j in ty.tile(x.shape[1]):
                higher = np.maximum(top, x[i, j].max(axis=1))
                total = total * np.exp(top - higher) + np.exp(x[i, j] - higher[:, None]).sum(axis=1)
                top = higher
            out[i] = top + np.log(total)
        return out

    backend.agrees(log_sum_exp, normal(37, 301) - 5)


def test_a_name_bound_only_under_a_compile_time_condition(cpu):
    def row_sums(x, out, mode):
        for i in ty.tile(len(x)):
            for j in ty.tile(x.shape[1]):
                if mode == "lower":
                    mask = i.index[:, None] >= j.index
                part = x[i, j]
                if mode == "lower":
                    part = np.where(mask, part, 0)
                out[i] += part.sum(axis=1)

    for mode in ("lower", "all"):
        cpu.agrees(row_sums, normal(40, 50), np.zeros(40, np.float32), mode)


def test_pinned_tiles_and_their_attributes(backend):
    def describe(x, out):
        for i in ty.tile((3, len(x)), size=8):
            out[0, i] = x[i].mean()
            out[1, i] = i.index + 100 * i.size
            out[2, i] = i.end - 2 * i.begin

    backend.agrees(describe, normal(45), np.zeros((3, 45), np.float32))


def test_shifted_tiles_are_checked(backend):
    def smooth(x, out, start):
        for i in ty.tile((start, len(x) - 1)):
            out[i] = x[i - 1] + x[i] + x[1 + i]

    for start in (1, 0):
        backend.agrees(smooth, normal(100), np.zeros(100, np.float32), start)


def test_tiles_clip_like_slices(backend):
    def fill(out, n):
        for i in ty.tile(n):
            out[i] = 1

    for n in (70, 200, 0):
        backend.agrees(fill, np.zeros(100)[:90], n)


def test_jagged_inner_tiles(backend):
    def row_sums(offsets, values, out):
        for row in ty.grid(len(out)):
            total = 0.0
            for k in ty.tile((offsets[row], offsets[row + 1])):
                total += values[k].sum()
            out[row] = total

    offsets = np.concatenate([[0], integers(0, 40, 30).cumsum()])
    backend.agrees(row_sums, offsets, normal(offsets[-1]), np.zeros(30, np.float32))


def test_a_matrix_per_element(backend):
    def deform(f, c, mass, cell, density, dt):
        for p in ty.grid(len(f)):
            f[p] = (np.eye(3, dtype=f.dtype) + dt * c[p]) @ f[p]
            density[cell[p]] += mass[p] / np.linalg.det(f[p])

    f = np.eye(3, dtype=np.float32) + 0.1 * normal(203, 3, 3)
    backend.agrees(deform, f, normal(203, 3, 3, seed=1), normal(203), integers(0, 9, 203), normal(9), 0.01)


def test_local_arrays_with_run_time_indices(backend):
    def most_common(x, out):
        for p in ty.grid(len(x)):
            counts = np.zeros(4, np.int32)
            for k in range(x.shape[1]):
                counts[x[p, k]] += 1
            out[p] = counts.argmax()

    backend.agrees(most_common, integers(0, 4, 50, 21), np.zeros(50, np.int64))


def test_grids_of_several_extents(backend):
    def stencil(u, out):
        for i, j in ty.grid((1, u.shape[0] - 1), (1, u.shape[1] - 1)):
            out[i, j] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
        for index in ty.grid(*u.shape):
            out[index] -= u[index]

    backend.agrees(stencil, normal(35, 50), np.zeros((35, 50), np.float32))


def test_accumulations(backend):
    def gather_up(x, keys, sums, peaks, row):
        total, count, low, high, bits = 0.0, 0, np.inf, -np.inf, np.int64(0)
        for i in ty.grid(len(x)):
            total += x[i]
            low = min(low, x[i])
            high = max(x[i], high)
            bits |= 1 << keys[i]
            if x[i] > 0:
                count += 1
            sums[keys[i]] = sums[keys[i]] + x[i]
            peaks[keys[i]] = np.maximum(peaks[keys[i]], x[i])
            row -= x[i]
        return total, count, low, high, bits

    x = integers(-50, 99, 5000, dtype=np.float32)
    backend.agrees(gather_up, x, integers(0, 9, 5000), *(np.zeros(n, np.float32) for n in (9, 9, 3)))


def test_accumulating_over_tiles(backend):
    def histogram(keys, counts):
        total = 0
        for i in ty.tile(len(keys)):
            np.add.at(counts, keys[i], 1)
            total += keys[i].sum()
        return total

    backend.agrees(histogram, integers(0, 11, 3001), np.zeros(11, np.int32))


def test_accumulating_by_rebinding_an_array(backend):
    def column_statistics(x, start):
        top, total = start, 0.0
        for i in ty.tile(len(x)):
            top = np.maximum(top, x[i].max(axis=0))
            for _ in range(2):
                total = total + x[i].sum(axis=0)
        return top, total

    def looks_too_early(x, total):
        for i in ty.grid(len(x)):
            before = total
            total = total + x[i]
            x[i] = before

    backend.agrees(column_statistics, integers(-99, 99, 301, 20, dtype=np.float32), normal(20))
    with pytest.raises(ty.RaceError):
        backend.kernel(looks_too_early)(normal(1, 20), normal(20))


def test_atomics_return_the_old_value(backend):
    def compact(x, count, out, state):
        for i in ty.grid(len(x), independent=True):
            if x[i] % 3 == 0:
                out[ty.atomic_add(count, 0, 1)] = x[i]
            ty.atomic_min(state, 0, x[i])
            ty.atomic_max(state, 1, x[i])
            ty.atomic_and(state, 2, x[i] | 4)
            ty.atomic_or(state, 3, x[i])
            ty.atomic_xor(state, 4, x[i])
        return ty.atomic_exchange(count, 0, -1)

    x, count, out = np.arange(1, 901, dtype=np.int32), np.zeros(1, np.int32), np.zeros(300, np.int32)
    state = np.array([99, 0, -1, 0, 0], np.int32)
    assert backend.kernel(compact)(x, count, out, state) == 300
    assert count[0] == -1
    assert sorted(out) == list(range(3, 901, 3))
    assert state.tolist() == [1, 900, 4, 1023, np.bitwise_xor.reduce(x)]


def test_long_histograms(backend):
    def tally(image, weights, counts, sums, peaks):
        for i, j in ty.grid(*image.shape):
            counts[image[i, j]] += 1
            sums[image[i, j] % 5, j % 3] += weights[j]
            peaks[image[i, j]] = max(peaks[image[i, j]], i - j)

    image = integers(0, 100, 701, 203, dtype=np.uint8)
    totals = np.arange(100) << 33, np.ones((5, 3), np.float32), np.full(100, -7, np.int32)
    backend.agrees(tally, image, integers(-4, 5, 203, dtype=np.float32), *totals)
    backend.agrees(lambda keys: np.bincount(keys), image.ravel())
    assert "shared memory" in str(ty.kernel(lambda keys: np.bincount(keys)).explain(image.ravel(), target="cuda:sm_80"))
    image[-1, -1] = 100
    backend.agrees(tally, image, np.ones(203, np.float32), *totals)


def test_a_scatter_beside_a_name_that_one_iteration_sets(backend):
    def counted(keys):
        counts, fifth = np.zeros(10, np.int64), -1
        for i in range(len(keys)):
            counts[keys[i]] += 1
            if i == 5:
                fifth = keys[i]
        return counts, int(fifth)

    for length in (0, 3, 200_003):
        backend.agrees(counted, np.arange(length) * 7 % 10)


def test_accumulating_whole_vectors(backend):
    def deposit(cells, amounts, grid):
        for p in ty.grid(len(cells)):
            grid[cells[p]] += amounts[p]

    cells, amounts = integers(0, 300, 999), integers(-9, 9, 999, 4, dtype=np.float32)
    memory = np.zeros(1201, np.float32)
    for grid in (memory[:-1], memory[1:]):
        backend.agrees(deposit, cells, amounts, grid.reshape(300, 4))
