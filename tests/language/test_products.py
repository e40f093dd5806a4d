"""Matrix products on either side of their blocks' edges."""

import numpy as np
import pytest

import tilery as ty
from language.samples import fenced, integers, normal, whole


def product(a, b):
    return a @ b


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
def test_shapes(backend, dtype):
    for m, k, n in [(33, 257, 65), (17, 20, 530), (800, 17, 18), (40, 0, 40), (3, 600, 70), (70, 30, 1)]:
        backend.agrees(product, whole(m, k, dtype=dtype), whole(k, n, dtype=dtype), tolerance=0)


def test_layouts(backend):
    a, b = fenced(whole(45, 45), "last"), fenced(whole(45, 45, seed=1), "first")
    for left, right in [(a, b), (a.T, b.T), (a[::-1, ::2], b[::2, ::-1])]:
        backend.agrees(product, left, right, tolerance=0)


def test_batches_broadcast(backend):
    for left, right in [((5, 20, 33), (5, 33, 18)), ((5, 20, 33), (1, 33, 18)), ((1, 20, 33), (19, 33, 18))]:
        backend.agrees(product, whole(*left), whole(*right), tolerance=0)


def test_operands_and_epilogues_are_fused(backend):
    def layer(x, w, bias, out):
        out += np.maximum((x - 1) @ (w * 2).T + bias, 0) * x[:, :1]

    backend.agrees(layer, whole(70, 300), whole(35, 300), whole(35), whole(70, 35), tolerance=0)


def test_a_product_may_overwrite_its_operand(backend):
    def square(a):
        a[:] = a @ a
        a[20:, 20:] -= a[20:, :20] @ np.sign(a[:20, 20:])

    backend.agrees(square, whole(300, 300), tolerance=0)


def test_gathered_rows_are_checked(backend):
    def lookup(table, rows, w):
        return table[rows] @ w

    for last in (-50, 50):
        backend.agrees(lookup, whole(50, 40), np.array([*range(30), last]), whole(40, 20), tolerance=0)


@pytest.mark.parametrize("size", [None, 24])
def test_attention_with_a_running_softmax(backend, size):
    def attention(q, k, v):
        out = np.empty((len(q), v.shape[1]), q.dtype)
        for i in ty.tile(len(q), size=size):
            top, total = np.full(i.size, -np.inf, q.dtype), np.zeros(i.size, q.dtype)
            acc = np.zeros((i.size, v.shape[1]), q.dtype)
            for j in ty.tile(i.end, size=size):
                scores = np.where(i.index[:, None] >= j.index, q[i] @ k[j].T / 4, -np.inf)
                higher = np.maximum(top, scores.max(axis=1))
                weights, fade = np.exp(scores - higher[:, None]), np.exp(top - higher)
                total = total * fade + weights.sum(axis=1)
                acc = acc * fade[:, None] + weights @ v[j]
                top = higher
            out[i] = acc / total[:, None]
        return out

    for n in (131, 25):
        backend.agrees(attention, normal(n, 20), normal(n, 20, seed=1), normal(n, 33))


@pytest.mark.parametrize("backend", ["opencl", "cuda"], indirect=True)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.int64])
def test_the_larger_tiles_of_a_device(backend, dtype):
    random = np.random.default_rng(0)
    for m, k, n in [(150, 37, 131), (148, 44, 132)]:
        a, b = (random.integers(-3, 4, shape).astype(dtype) for shape in [(2, m, k), (k, n)])
        for left, right in ((a, b), (a.mT.copy().mT, b.T.copy().T)):
            backend.agrees(lambda a, b: a @ b + b[0], left, right, tolerance=0, config={"thread_sums": 8})


def test_a_shallow_product_that_is_also_reduced(backend):
    def any_overlap(x, n):
        scaled = x * n
        pairs = scaled @ (scaled * n).mT
        _unused = pairs @ x
        found = pairs.any(None, keepdims=True)
        return (found > found.sum(1)[:, None]).any(0)

    backend.agrees(any_overlap, integers(0, 2, 67, 3, dtype=np.float32), 4)


def test_a_product_that_is_reshaped_stays_tiled(backend):
    def merged_heads(weights, values):
        return (weights @ values).swapaxes(0, 1).reshape(weights.shape[1], -1) + 1

    random = np.random.default_rng(0)
    args = [random.integers(-3, 4, shape).astype(np.float32) for shape in [(3, 50, 40), (3, 40, 30)]]
    backend.agrees(merged_heads, *args, tolerance=0)
    assert "sums in registers" in str(ty.kernel(merged_heads).explain(*args))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, ty.bfloat16])
@pytest.mark.parametrize("shapes", [((20, 5003), (5003, 30)), ((2, 64, 4096), (4096, 72))])
def test_deep_products_with_few_results(backend, dtype, shapes):
    def layer(x, w, bias):
        return np.maximum((x @ w).astype(np.float64), bias)

    x, w = (integers(-1, 2, *shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes))
    bias = np.linspace(-9, 9, w.shape[1])
    np.testing.assert_array_equal(backend.kernel(layer)(x, w, bias), layer(x.astype(float), w.astype(float), bias))
    assert "pieces of its depth" in str(
        ty.kernel(layer).explain(x, w, bias, target="opencl" if backend.name == "opencl" else "cuda:sm_80")
    )


@pytest.mark.parametrize(
    ("term", "finish", "matters"),
    [
        (lambda a, b, i, j, k: a[i, k] @ b[k, j], lambda sums, i, j: np.maximum(sums, i.index[:, None]), False),
        (lambda a, b, i, j, k: a[i, k] @ b[k, j], lambda sums, i, j: sums - sums.max(axis=0), True),
        (lambda a, b, i, j, k: a[i, k] @ b[k, j], lambda sums, i, j: sums + j.begin, True),
        (lambda a, b, i, j, k: a[i, k] @ b[k, j], lambda sums, i, j: sums[::-1], True),
        (lambda a, b, i, j, k: a[i, k] @ b[k, j], lambda sums, i, j: sums + np.arange(j.size), True),
        (lambda a, b, i, j, k: a[i, k] @ b[k, j] + 1, lambda sums, i, j: sums, True),
        (lambda a, b, i, j, k: np.abs(a[i, k] @ b[k, j]), lambda sums, i, j: sums, True),
        (lambda a, b, i, j, k: a[i, k] @ (b[k, j] * k.size), lambda sums, i, j: sums, True),
    ],
)
@pytest.mark.parametrize("backend", ["cpu", "opencl", "cuda"], indirect=True)
def test_pinned_tiles_stay_where_their_size_matters(backend, term, finish, matters):
    def tiled(a, b):
        out = np.empty((a.shape[0], b.shape[1]), a.dtype)
        for i, j in ty.tile(*out.shape, size=(64, 32)):
            sums = np.zeros((i.size, j.size), a.dtype)
            for k in ty.tile(a.shape[1], size=32):
                sums += term(a, b, i, j, k)
            out[i, j] = finish(sums, i, j)
        return out

    args = whole(131, 70), whole(70, 97, seed=1)
    backend.agrees(tiled, *args)
    assert ("as pinned" in str(ty.kernel(tiled).explain(*args, target="opencl"))) == matters
