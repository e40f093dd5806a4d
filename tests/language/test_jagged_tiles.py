"""Tiles whose extents are data, and what else Helion does within a tile."""

import numpy as np
import pytest

import tilery as ty
from examples.jagged_softmax import jagged_softmax
from examples.spmv import spmv

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def offsets_of(count, longest):
    lengths = rng.integers(0, 9, count)
    lengths[[1, 5]] = 0, longest
    return np.r_[0, np.cumsum(lengths)]


@pytest.mark.parametrize("features", [(), (3,), (40,)])
def test_jagged_softmax(backend, features):
    offsets = offsets_of(50, 2500)
    backend.agrees(jagged_softmax.__wrapped__, normal(offsets[-1], *features), offsets)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_spmv(backend, index_type):
    indptr = offsets_of(200, 700).astype(index_type)
    indices = rng.integers(0, 90, indptr[-1]).astype(index_type)
    backend.agrees(spmv.__wrapped__, normal(indptr[-1]), indices, indptr, normal(90))
    backend.agrees(spmv.__wrapped__, normal(indptr[-1]), indices, indptr, normal(80))


def test_tiles_between_offsets(backend):
    def means(x, offsets):
        out = np.zeros((len(offsets) - 1, x.shape[1]), x.dtype)
        for s in ty.grid(len(out)):
            for j in ty.tile(x.shape[1]):
                total = np.zeros(j.size, np.float32)
                for k in ty.tile((offsets[s], offsets[s + 1])):
                    total += x[k, j].sum(axis=0)
                out[s, j] = total / max(offsets[s + 1] - offsets[s], 1)
        return out

    offsets = offsets_of(30, 300)
    backend.agrees(means, normal(offsets[-1], 70), offsets)


def test_a_tile_of_rows_runs_to_its_longest(backend):
    def sums(x, offsets):
        out = np.empty(len(offsets) - 1, x.dtype)
        for i in ty.tile(len(out)):
            starts = offsets[i]
            lengths = offsets[i + 1] - starts
            total = np.zeros(i.size, np.float32)
            for k in ty.tile(lengths.max()):
                within = k.index[None, :] < lengths[:, None]
                total += np.where(within, x[np.where(within, starts[:, None] + k.index, 0)], 0).sum(axis=1)
            out[i] = total
        return out

    offsets = offsets_of(100, 150)
    backend.agrees(sums, normal(offsets[-1]), offsets)


def test_a_product_for_each_group(backend):
    def grouped(x, offsets, weights):
        out = np.zeros((len(x), weights.shape[2]), x.dtype)
        for g in ty.grid(len(weights), independent=True):
            for i, j in ty.tile((offsets[g], offsets[g + 1]), weights.shape[2]):
                out[i, j] = x[i] @ weights[g, :, j]
        return out

    offsets = offsets_of(7, 150)
    backend.agrees(grouped, normal(offsets[-1], 33), offsets, normal(7, 33, 70))


def test_a_tile_within_a_tile(backend):
    def nested(x):
        out = np.empty_like(x)
        for outer in ty.tile(len(x), size=64):
            for inner in ty.tile((outer.begin, outer.end), size=10):
                out[inner] = x[inner] + outer.begin
        return out

    backend.agrees(nested, normal(300, 20))


def test_gathers(backend):
    def embed(table, ids, labels):
        out, picked = np.empty((len(ids), table.shape[1]), table.dtype), np.empty(len(ids), table.dtype)
        for i, j in ty.tile(len(ids), table.shape[1]):
            out[i, j] = table[ids[i], j]
        for i in ty.tile(len(ids)):
            picked[i] = out[i.index, labels[i]] + np.take_along_axis(out[i], labels[i][:, None], 1)[:, 0]
        return out, picked

    backend.agrees(embed, normal(50, 70), rng.integers(0, 50, 130), rng.integers(0, 70, 130))


def test_reshape_and_concatenate(backend):
    def rotate(x, y):
        out = np.empty((len(x), x.shape[1] + y.shape[1]), x.dtype)
        for i in ty.tile(len(x)):
            pairs = x[i].reshape(i.size, -1, 2)
            turned = np.stack([-pairs[..., 1], pairs[..., 0]], axis=-1).reshape(i.size, -1)
            out[i] = np.concatenate([turned, y[i]], axis=1)
        return out

    backend.agrees(rotate, normal(70, 40), normal(70, 25))


def test_sorting_within_a_tile_and_a_segment(backend):
    def order(x, offsets):
        top, middle = np.empty((len(x), 3), np.int64), np.zeros(len(offsets) - 1, x.dtype)
        for i in ty.tile(len(x)):
            top[i] = np.argsort(-x[i], axis=1)[:, :3]
        for s in ty.grid(len(middle)):
            if offsets[s] < offsets[s + 1]:
                middle[s] = np.median(x[offsets[s] : offsets[s + 1], 0])
        return top, middle

    offsets = offsets_of(20, 100)
    backend.agrees(order, normal(offsets[-1], 40), offsets)
