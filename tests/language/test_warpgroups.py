"""Products and chains of products that Hopper runs on warpgroups. Small sizes are sent there by their choices."""

import numpy as np
import pytest

import tilery as ty
from language.samples import integers, normal

pytestmark = pytest.mark.parametrize("backend", ["cuda"], indirect=True)
HALVES = [np.float16, ty.bfloat16]


def operand(*shape, dtype=ty.bfloat16, seed=0):
    return integers(-3, 4, *shape, dtype=dtype, seed=seed)


def widened(args):
    return [x.astype(np.float64) if getattr(x, "dtype", None) in HALVES else x for x in args]


def run(backend, function, args, choices):
    """Also shows that warpgroups do the work."""
    lowered = ty.kernel(function, config=choices).compile(*args, target="cuda:sm_90a")
    assert "group_fma" in lowered.ir("stream_rows" if "recompute_product" in choices else "lower_contractions")
    return backend.kernel(function, config=choices)(*args)


def assert_exact(backend, function, *args, columns=128, **choices):
    got = run(backend, function, args, {"warpgroups": 1, "tile_columns": columns, **choices})
    np.testing.assert_array_equal(got.astype(np.float64), function(*widened(args)).astype(got.dtype).astype(np.float64))


def assert_close(backend, function, *args, **choices):
    got = run(backend, function, args, {"recompute_product": 1, **choices})
    with np.errstate(all="ignore"):
        want = function(*widened(args))
    for ours, theirs in zip(*((x if isinstance(x, tuple) else (x,)) for x in (got, want)), strict=True):
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        np.testing.assert_allclose(ours.astype(np.float64), theirs, rtol=0.01, atol=0.008 * scale)


def product(a, b):
    return a @ b


@pytest.mark.parametrize("columns", [64, 128, 256])
@pytest.mark.parametrize(("m", "k", "n"), [(256, 640, 512), (200, 72, 328), (131, 67, 259), (2300, 136, 2056)])
def test_whole_ragged_and_unaligned_sizes(backend, columns, m, k, n):
    assert_exact(backend, product, operand(m, k), operand(k, n, seed=1), columns=columns)


@pytest.mark.parametrize(("m", "k", "n"), [(200, 72, 328), (2300, 456, 2056), (128, 64, 128)])
def test_warpgroups_that_take_tiles_in_turn(backend, m, k, n):
    for columns in (64, 128):
        assert_exact(backend, product, operand(m, k), operand(k, n, seed=1), columns=columns, take_turns=1)


@pytest.mark.parametrize(("columns", "take_turns"), [(128, 0), (256, 0), (128, 1)])
def test_pairs_of_groups(backend, columns, take_turns):
    a, b = operand(2400, 456), operand(456, 2056, seed=1)
    for args in ((a, b), (a[:300], b.T.copy().T)):
        assert_exact(backend, product, *args, columns=columns, take_turns=take_turns, paired_groups=1)


@pytest.mark.parametrize("take_turns", [0, 1])
def test_pieces_of_the_depth(backend, take_turns):
    assert_exact(backend, product, operand(2, 200, 9000), operand(9000, 136, seed=1), take_turns=take_turns)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("rows", [200, 201])
def test_transposed_operands(backend, dtype, rows):
    a, b = operand(136, rows, dtype=dtype), operand(136, 264, dtype=dtype, seed=1)
    assert_exact(backend, product, a.T, b, columns=256)
    assert_exact(backend, product, a.T.copy(), b.T.copy().T, columns=256)


def test_batches_that_broadcast_or_are_strided(backend):
    assert_exact(backend, product, operand(2, 3, 140, 72), operand(3, 72, 80))
    assert_exact(backend, product, operand(2, 140, 3, 72).swapaxes(1, 2), operand(2, 1, 72, 81))
    assert_exact(backend, product, operand(2, 3, 2, 3, 70, 24)[::-1], operand(2, 3, 2, 3, 24, 40))


def test_nothing_beyond_a_view_is_multiplied(backend):
    def inner(a, b, m, k, n):
        return (a[8:m, 8:k] @ b[8:k, 16:n]).astype(np.float32)

    a, b = operand(200, 96, dtype=np.float16), operand(96, 160, dtype=np.float16)
    a[:8], a[150:], a[:, :8], a[:, 75:], b[:8], b[75:], b[:, :16], b[:, 101:] = [np.nan] * 8
    assert_exact(backend, inner, a, b, 150, 75, 101)


def test_computed_operands_and_an_epilogue(backend):
    def layer(x, w, bias, skip):
        return np.maximum((x + 1) @ w[::-1] + bias, 0) + skip

    assert_exact(backend, layer, *(operand(*shape) for shape in [(190, 72), (72, 104), (104,), (190, 104)]))


def test_products_in_a_time_loop(backend):
    def steps(x, w):
        out = np.zeros((x.shape[1], w.shape[1]), np.float32)
        for t in range(len(x)):
            out *= 2
            out += x[t] @ w
        return out

    assert_exact(backend, steps, operand(20, 130, 40) // 3, operand(40, 72) // 3)


def softmax(scores):
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def distance(q, k):
    return np.arange(q.shape[-2])[:, None] - np.arange(k.shape[-2])


def attention(q, k, v):
    return softmax(q @ k.mT * 0.25) @ v


def causal(q, k, v):
    return softmax(np.where(distance(q, k) >= 0, q @ k.mT * 0.25, -np.inf)) @ v


def strictly_causal(q, k, v):
    """The first row is all masked out, and so NaN."""
    return softmax(np.where(distance(q, k) > 0, q @ k.mT * 0.25, -np.inf)) @ v


def sliding_window(q, k, v):
    return softmax(np.where(np.abs(distance(q, k)) < 170, q @ k.mT * 0.25, -np.inf)) @ v


def finitely_masked(q, k, v):
    return softmax(np.where(distance(q, k) > 0, q @ k.mT * 0.25, -3e4)) @ v


def capped_with_a_slope(q, k, v):
    return softmax(5 * np.tanh(q @ k.mT / 20) - np.abs(distance(q, k)).astype(q.dtype) / 50) @ v


def divided_last(q, k, v):
    scores = np.where(distance(q, k) >= 0, q @ k.mT * 0.25, -np.inf)
    top = scores.max(axis=-1, keepdims=True)
    weights = np.exp(scores - top)
    total = weights.sum(axis=-1, keepdims=True)
    return weights @ v / total, np.log(total) + top


def linear_attention(q, k, v):
    return np.where(distance(q, k) >= 0, q @ k.mT, 0) @ v


def two_layers(q, k, v):
    return np.maximum(q @ k.mT + v[..., None, :, 0], 0) @ v


def normalised_by_squares(q, k, v):
    scores = q @ k.mT
    return scores / np.sqrt((scores * scores).sum(axis=-1, keepdims=True)) @ v


def log_sum_exp(q, k, v):
    scores = q @ k.mT
    top = scores.max(axis=-1)
    return np.log(np.exp(scores - top[..., None]).sum(axis=-1)) + top


CHAINS = [attention, causal, strictly_causal, sliding_window, finitely_masked, capped_with_a_slope, divided_last]
CHAINS += [linear_attention, two_layers, normalised_by_squares, log_sum_exp]


def heads(batch, rows, columns, depth, width, dtype=ty.bfloat16):
    shapes = (rows, depth), (columns, depth), (columns, width)
    return [normal(*batch, *shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes)]


@pytest.mark.parametrize("function", CHAINS)
def test_chains(backend, function):
    assert_close(backend, function, *heads((3,), 640, 640, 64, 64))
    assert_close(backend, function, *heads((), 333, 401, 40, 24, np.float16))


@pytest.mark.parametrize(("depth", "width"), [(128, 128), (192, 128), (256, 256), (33, 19)])
def test_widths_of_heads(backend, depth, width):
    assert_close(backend, causal, *heads((2,), 300, 300, depth, width))


def test_more_blocks_than_multiprocessors(backend):
    assert_close(backend, causal, *heads((5, 30), 384, 384, 32, 32))


def test_heads_that_are_interleaved_or_share_their_keys(backend):
    q, k, v = normal(2, 200, 3, 64, dtype=ty.bfloat16).swapaxes(1, 2), *heads((2, 1), 200, 200, 64, 64)[1:]
    assert_close(backend, causal, q, k, v)
    assert_close(backend, causal, q, k.mT.copy().mT, v.mT.copy().mT)


@pytest.mark.parametrize("position", range(3))
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_what_is_not_finite_spreads_as_in_numpy(backend, position, value):
    args = heads((2,), 400, 400, 32, 32)
    args[position][1, 300, 5] = value
    assert_close(backend, causal, *args)


def test_masks_that_are_data_or_arguments(backend):
    def masked(q, k, v, bias, lengths, window):
        apart = distance(q, k)
        live = (apart >= 0) & (apart < window) & (np.arange(k.shape[-2]) < lengths[:, None, None])
        return softmax(np.where(live, q @ k.mT * 0.25 + bias, -np.inf)) @ v

    bias = normal(700, 700, dtype=ty.bfloat16)
    for window in (1, 300):
        assert_close(backend, masked, *heads((2,), 700, 700, 32, 32), bias, np.array([700, 555]), window)


@pytest.mark.parametrize("fill", [-1e9, -20.0, 3.0, -np.inf])
def test_a_finite_fill_is_skipped_only_where_it_adds_nothing(backend, fill):
    def filled(q, k, v, fill):
        return softmax(np.where(distance(q, k) >= 0, q @ k.mT * 0.25, fill)) @ v

    assert_close(backend, filled, *heads((2,), 700, 700, 32, 32), fill)


def flash(q, k, v):
    out = np.empty_like(q)
    for h, i in ty.tile(*q.shape[:2]):
        top = np.full((h.size, i.size, 1), -np.inf, np.float32)
        total = np.zeros_like(top)
        sums = np.zeros((h.size, i.size, q.shape[2]), np.float32)
        for j in ty.tile(i.end):
            scores = np.where(i.index[:, None] >= j.index, q[h, i] @ k[h, j].mT * 0.25, -np.inf)
            higher = np.maximum(top, scores.max(axis=-1, keepdims=True))
            weights, scale = np.exp(scores - higher), np.exp(top - higher)
            total = total * scale + weights.sum(axis=-1, keepdims=True)
            sums = sums * scale + weights.astype(v.dtype) @ v[h, j]
            top = higher
        out[h, i] = sums / total
    return out


def head_by_head(q, k, v):
    out = np.empty_like(q)
    for h in range(len(q)):
        out[h] = causal(q[h], k[h], v[h])
    return out


@pytest.mark.parametrize("function", [flash, head_by_head])
def test_attention_in_tiles_and_loops(backend, function):
    args = heads((3,), 500, 500, 64, 64)
    got = run(backend, function, args, {"recompute_product": 1})
    np.testing.assert_allclose(got.astype(np.float64), causal(*widened(args)), atol=0.03)


def test_heads_between_projections(backend):
    def layer(x, projections, merge):
        batch, length, width = x.shape
        q, k, v = ((x @ projections[n] / 10).reshape(batch, length, 3, width // 3).swapaxes(1, 2) for n in (0, 1, 2))
        return attention(q, k, v).swapaxes(1, 2).reshape(x.shape) @ merge

    shapes = (2, 200, 96), (3, 96, 96), (96, 96)
    assert_close(backend, layer, *(normal(*shape, dtype=ty.bfloat16) for shape in shapes))


def test_the_nearest_of_many(backend):
    def nearest(points, centres):
        return np.argmin((centres * centres).sum(axis=1) - 2 * (points @ centres.T), axis=1)

    points, centres = operand(500, 24), operand(301, 24, seed=1)
    got = run(backend, nearest, (points, centres), {"recompute_product": 1})
    np.testing.assert_array_equal(got, nearest(*widened((points, centres))))


@pytest.mark.parametrize(
    ("function", "passes", "skips"),
    [(causal, 1, True), (divided_last, 1, True), (finitely_masked, 1, True), (normalised_by_squares, 2, False)],
)
def test_what_shares_a_pass(backend, function, passes, skips):
    report = str(ty.kernel(function).explain(*heads((2,), 300, 300, 64, 64), target=f"{backend.name}:sm_90a"))
    assert f"on warpgroups, in {passes} pass" in report
    assert ("skips the columns" in report) == skips
