"""Products of 16-bit matrices, which CUDA runs on tensor cores.

The operands are small integers, so that every order of summation gives the same bits.
"""

import numpy as np
import pytest

import tilery as ty
from language.samples import integers

HALVES = [np.float16, ty.bfloat16]


def operand(*shape, dtype=ty.bfloat16, seed=0):
    return integers(-3, 4, *shape, dtype=dtype, seed=seed)


def wide(x):
    return x.astype(np.float32)


def product(a, b):
    return (a @ b).astype(a.dtype)


def assert_product(backend, a, b):
    got = backend.kernel(product, config={"warpgroups": 0})(a, b)
    assert got.dtype == a.dtype
    np.testing.assert_array_equal(wide(got), wide((wide(a) @ wide(b)).astype(a.dtype)))


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(("m", "k", "n"), [(128, 320, 64), (70, 200, 136), (33, 67, 129)])
def test_whole_ragged_and_unaligned_sizes(backend, dtype, m, k, n):
    assert_product(backend, operand(m, k, dtype=dtype), operand(k, n, dtype=dtype, seed=1))


@pytest.mark.parametrize("rows", [72, 71])
def test_transposed_operands(backend, rows):
    assert_product(backend, operand(136, rows).T, operand(136, 40))
    assert_product(backend, operand(rows, 136), operand(40, 136).T)


def test_nothing_beyond_a_view_is_multiplied(backend):
    def inner(a, b, m, k, n):
        return (a[:m, :k] @ b[:k, :n]).astype(np.float32)

    a, b = operand(48, 80, dtype=np.float16), operand(80, 48, dtype=np.float16)
    a[35:], a[:, 67:], b[67:], b[:, 37:] = np.nan, np.nan, np.nan, np.nan
    np.testing.assert_array_equal(backend.kernel(inner)(a, b, 35, 67, 37), wide(a[:35, :67]) @ wide(b[:67, :37]))


def test_offset_and_strided_views(backend):
    def of_views(a, b):
        return (a[:, 1:41] @ b[::-2, ::3]).astype(a.dtype)

    backend.agrees(of_views, operand(50, 48, dtype=np.float16), operand(80, 96, dtype=np.float16), tolerance=0)


def test_no_depth_gives_zeros(backend):
    assert_product(backend, operand(64, 0), operand(0, 64))


def test_batches(backend):
    assert_product(backend, operand(2, 3, 40, 72), operand(3, 72, 80))


def test_computed_operand_and_epilogue(backend):
    def layer(x, w, bias):
        return np.maximum((x + 1) @ w + bias, 0)

    x, w, bias = (operand(*shape, dtype=np.float16) for shape in [(90, 72), (72, 104), (104,)])
    backend.agrees(layer, x, w, bias, tolerance=0)


def test_a_layer_between_products_is_kept_in_16_bits(backend):
    def two_layers(x, first, second):
        return (np.maximum(x @ first, 0) @ second).astype(np.float32)

    x, first, second = operand(40, 300) // 3, operand(300, 50) // 3, operand(50, 300, seed=1)
    want = wide(np.maximum(wide(x) @ wide(first), 0).astype(x.dtype)) @ wide(second)
    np.testing.assert_array_equal(backend.kernel(two_layers)(x, first, second), want)
    code = ty.kernel(two_layers).compile(x, first, second).ir("narrow_temporaries")
    assert [" bf16" in line for line in code.splitlines() if " alloc " in line] == [True, False]


# Enough of the larger tiles to fill a GPU, in more than one band.
@pytest.mark.parametrize(("m", "k", "n"), [(2304, 320, 2048), (2300, 72, 2056), (2101, 67, 1001), (2304, 64, 1024)])
def test_large_tiles(backend, m, k, n):
    if backend.name != "cuda":
        pytest.skip("only tensor cores choose these tiles")
    assert_product(backend, operand(m, k), operand(k, n, seed=1))


@pytest.mark.parametrize(
    ("target", "instructions"),
    [("cuda:sm_80", ("mma.sync.aligned.m16n8k16", "ldmatrix", "cp.async")), ("cuda:sm_90a", ("wgmma", "bulk.tensor"))],
)
def test_aligned_operands_are_copied_asynchronously_to_tensor_cores(target, instructions):
    a = np.empty((2048, 2048), ty.bfloat16)
    assembly = ty.kernel(product).compile(a, a, target=target).assembly
    for instruction in instructions:
        assert instruction in assembly
    assert ".local" not in assembly
