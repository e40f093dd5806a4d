import numpy as np
import pytest

import tilery as ty
from language.samples import DTYPES, integers, normal


def reductions(x, axis, keepdims):
    moments = x.mean(axis, keepdims=keepdims), x.var(axis, ddof=1, keepdims=keepdims)
    return x.sum(axis, keepdims=keepdims), x.max(axis, keepdims=keepdims), moments, (x > 2).any(axis)


@pytest.mark.parametrize(("axis", "keepdims"), [(None, False), (0, False), (-1, True), ((0, 2), True)])
def test_axes(backend, axis, keepdims):
    backend.agrees(reductions, normal(19, 21, 37) + 1, axis, keepdims)


def test_an_axis_argument_is_specialised_on(cpu):
    for axis in (0, 1, -1, (), (1, 0), 2, (0, 0)):
        if axis in (2, (0, 0)):
            with pytest.raises(ValueError, match="axis"):
                cpu.kernel(reductions)(normal(3, 20), axis, False)
        else:
            cpu.agrees(reductions, normal(3, 20) + 1, axis, axis == 1)


@pytest.mark.parametrize("dtype", DTYPES)
def test_result_types(cpu, dtype):
    def every(x):
        extremes = x.min(), x.max(), x.argmin(), x.argmax(), np.count_nonzero(x)
        return x.sum(), x[:5].prod(), x.mean(), x.sum(dtype=np.int8), x.all(), x.any(), extremes

    cpu.agrees(every, integers(0, 4, 50, dtype=dtype))


def test_zero_and_one_rows(backend):
    def sums(x):
        return x * 2, x.sum(axis=0), x.prod(axis=0), x.mean(axis=0), x.max(axis=1), (x > 0).all()

    for rows in (0, 1, 2):
        backend.agrees(sums, normal(rows, 3))
        backend.agrees(lambda x: x.max(axis=0), normal(rows, 3))


def test_nan_and_ties(backend):
    def extremes(x):
        return x.argmax(), x.argmin(), x.max(), x.min()

    for values in ([2, np.nan, 7, np.nan], [1, 7, 7] * 40, [-np.inf] * 33, [0] * 70 + [np.nan], []):
        backend.agrees(extremes, np.array(values, np.float32))


def test_positions_along_an_axis(backend):
    def positions(x):
        return x.argmax(0), x.argmin(1, keepdims=True), x.T.argmax()

    backend.agrees(positions, integers(-9, 9, 35, 50, dtype=np.int32))


def test_a_dot_product_shorter_than_a_vector(backend):
    for n in (0, 1, 3):
        backend.agrees(lambda x: x @ x, normal(n))


def test_ragged_lengths(backend):
    def variance(x):
        d = x - x.mean()
        return (d * d).mean(), np.exp(-x).sum(), (-x).max()

    for n in (1, 5, 17, 63, 1025, 70_001):
        backend.agrees(variance, normal(n) + 10)


@pytest.mark.parametrize(
    "shape",
    [(300, 7), (40_001, 27), (3, 700, 5, 130), (70, 3, 601, 12), (2, 4, 150_000, 4), (2, 5, 140_001), (45, 3, 9001)],
)
@pytest.mark.parametrize("dtype", [np.float64, np.uint8])
def test_kept_and_reduced_axes_in_turn(backend, shape, dtype):
    def totals(x):
        axes = tuple(range(0, x.ndim, 2))
        return x.sum(axes), x.max(axes) + 1, x.var(axes)

    backend.agrees(totals, integers(0, 200, *shape, dtype=dtype), tolerance=10_000)


def test_a_small_matrix_of_long_totals(backend):
    def meets(x):
        out = np.zeros((x.shape[1], x.shape[1]), np.bool_)
        for i, j in ty.tile(*out.shape, size=32):
            for k in ty.tile(len(x)):
                out[i, j] += x[k, i].T @ x[k, j]
        return out

    backend.agrees(meets, integers(0, 20, 257, 16) == 0)


def test_many_totals_in_one_team(backend):
    backend.agrees(lambda x: (x[:, :, None] * x[:, None]).sum(axis=0), normal(257, 5))


def test_columns_and_rows_in_one_expression(backend):
    backend.agrees(lambda x: (x.sum(0) + x.sum(1), x.min(0) - x.max(0), x.sum(0)[::-1]), normal(150, 150))


def test_either_side_of_a_branch_accumulates(backend):
    def losses(x):
        total, mixed, peak = 0.0, 0, -9
        for i in range(len(x)):
            if x[i] > -5:
                if abs(x[i]) <= 2:
                    total += 0.5 * x[i] * x[i]
                else:
                    total -= i
            if x[i] % 2:
                mixed += 3
            else:
                mixed += x[i]
            peak = max(peak, i % 90) if x[i] == 3 else max(peak, x[i])
        return np.array([total, mixed, peak], np.float64)

    for length in (0, 5, 1003):
        backend.agrees(losses, np.arange(length) * 7 % 19 - 9)


def test_a_long_float32_sum_stays_accurate(backend):
    total = backend.kernel(lambda x: x.sum())(np.full(20_000_000, 0.1, np.float32))
    assert abs(total / 2e6 - 1) < 1e-5


def test_arithmetic_is_not_rewritten(backend):
    def exact(x, width, a, b):
        return np.floor(x / width).astype(np.int64), np.sqrt((a * x) * (a * x) - (b * x) * (b * x))

    backend.agrees(exact, np.arange(64) * 49.0, 49.0, np.full(64, 0.1), np.full(64, 0.1), tolerance=0)


def test_norms(backend):
    def norms(x):
        norm = np.linalg.norm
        return norm(x), norm(x, axis=1), norm(x[0], 1), norm(x, np.inf, 0), norm(x[1], 3), x.std(), np.trace(x)

    backend.agrees(norms, normal(20, 31, dtype=np.float64) + 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.bool_])
def test_matrix_product(backend, dtype):
    for m, k, n in [(37, 50, 41), (1, 19, 70), (20, 0, 20)]:
        backend.agrees(lambda a, b: a @ b, integers(0, 3, m, k, dtype=dtype), integers(0, 3, k, n, dtype=dtype))


@pytest.mark.parametrize("dtype", [np.float16, ty.bfloat16])
def test_sixteen_bit_products_accumulate_in_float32(backend, dtype):
    a, b = np.ones((33, 4104), dtype), np.ones((4104, 40), dtype)
    product = backend.kernel(lambda a, b: a @ b)(a, b)
    assert product.dtype == dtype
    np.testing.assert_array_equal(product, np.full((33, 40), 4104).astype(dtype))


def test_products_of_every_rank(backend):
    def products(v, m, stack):
        vectors = v @ v, m @ v, v @ m.T, stack @ v, np.outer(v, v), v.dot(2)
        return vectors, stack @ m.T, stack[:, None] @ stack.mT, np.dot(m, stack.mT)

    backend.agrees(products, normal(19), normal(18, 19), normal(3, 17, 19))


def test_mismatched_product(backend):
    with pytest.raises(ValueError, match=r"\(20, 30\) and \(31, 20\)"):
        backend.kernel(lambda a, b: a @ b)(normal(20, 30), normal(31, 20))


def test_cross(backend):
    backend.agrees(lambda a, b: (np.cross(a, b), np.cross(a[0], b)), normal(30, 3), normal(3))


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def attention(q, k, v):
    position = np.arange(q.shape[-2])
    scores = q @ k.mT * q.shape[-1] ** -0.5
    return softmax(np.where(position[:, None] >= position, scores, -float("inf"))) @ v


def cross_entropy(logits, labels):
    top = logits.max(axis=-1)
    return np.log(np.exp(logits - top[:, None]).sum(axis=-1)) + top - logits[np.arange(len(logits)), labels]


def pair_forces(position):
    d = position[None] - position[:, None]
    return (d / ((d * d).sum(axis=-1, keepdims=True) + 0.01) ** 1.5).sum(axis=1)


def nearest(points, centres):
    return np.argmin((centres * centres).sum(axis=1) - 2 * points @ centres.T, axis=1)


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (attention, [normal(2, 3, 45, 24, seed=k) for k in range(3)]),
        (cross_entropy, [normal(21, 333), integers(0, 333, 21)]),
        (pair_forces, [normal(67, 3)]),
        (nearest, [normal(301, 16, dtype=np.float64), normal(23, 16, dtype=np.float64)]),
    ],
    ids=lambda x: getattr(x, "__name__", ""),
)
def test_whole_programs(backend, function, args):
    backend.agrees(function, *args)
