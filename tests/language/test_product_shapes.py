"""Each way in which a CPU cuts, packs and multiplies, at the edges of its tiles and of memory."""

import itertools
import re

import numpy as np
import pytest

import tilery as ty
from language.samples import fenced, integers, normal, whole

CPUS = pytest.mark.parametrize("backend", ["cpu", "cpu:x86-64", "cpu:x86-64-v3"], indirect=True)


def product(a, b):
    return a @ b


def laid_out(array, transposed):
    return fenced(array.T, "last").T if transposed else fenced(array, "last")


@CPUS
@pytest.mark.parametrize(("flip_left", "flip_right"), [*itertools.product([False, True], repeat=2)])
def test_every_width_of_the_last_panel(backend, flip_left, flip_right):
    shapes = [(m, 37, n) for m, n in zip(itertools.cycle(range(17, 24)), range(65, 129, 5))]
    for m, k, n in [*shapes, (301, 1100, 150), (3, 150, 300), (29, 4500, 19)]:
        a, b = laid_out(whole(m, k), flip_left), laid_out(whole(k, n, seed=1), flip_right)
        backend.agrees(product, a, b, tolerance=0)


def test_random_shapes(cpu):
    random = np.random.default_rng(0)
    sizes = [1, 2, 3, 7, 12, 17, 32, 49, 64, 130, 600]
    for _ in range(40):
        m, k, n = random.choice(sizes, 3)
        dtype = random.choice([np.float32, np.float64])
        a = laid_out(whole(m, k, dtype=dtype), random.integers(2))
        b = laid_out(whole(k, n, dtype=dtype, seed=1), random.integers(2))
        cpu.agrees(product, a, b, tolerance=0)


@CPUS
def test_vectors(backend):
    for m, n in [(70, 133), (19, 5000), (5000, 19)]:
        matrix = fenced(whole(m, n), "last")
        backend.agrees(product, matrix, fenced(whole(n), "last"), tolerance=0)
        backend.agrees(product, fenced(whole(m), "last"), matrix, tolerance=0)
    backend.agrees(product, whole(3, 40, 50), whole(3, 50, 1), tolerance=0)


def test_long_sums_keep_their_epilogue_and_batch(backend):
    def gram(x, bias):
        return np.maximum((x + 1).mT @ x - bias, 0)

    backend.agrees(gram, whole(2, 5000, 20), whole(20), tolerance=0)


@CPUS
def test_computed_operands_are_transposed(backend):
    def both(a, b):
        return (a + 1).T @ (2 * b).T

    backend.agrees(both, whole(700, 101), whole(45, 700), tolerance=0)


@pytest.mark.parametrize("total", [np.int16, np.int32, np.int64])
def test_narrow_integers_over_their_whole_range(cpu, total):
    def widened(a, b):
        return a.astype(total) @ b.astype(total)

    def sample(dtype, *shape):
        return integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, *shape, dtype=dtype)

    for left, right in [*itertools.product([np.int8, np.uint8], repeat=2), (np.int16, np.uint8), (np.uint16, np.int8)]:
        cpu.agrees(widened, fenced(sample(left, 21, 2103), "last"), fenced(sample(right, 2103, 70), "last"))
    cpu.agrees(widened, fenced(sample(np.uint8, 21, 68), "last"), laid_out(sample(np.int8, 68, 70), True))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
@pytest.mark.parametrize("depth", [67, 68])
def test_narrow_sums_wrap(cpu, dtype, depth):
    a, b = integers(0, 1 << 16, 21, depth, dtype=dtype), integers(0, 1 << 16, depth, 70, dtype=dtype)
    for flipped in (False, True):
        cpu.agrees(product, fenced(a, "last"), laid_out(b, flipped))


@pytest.mark.parametrize("dtype", [ty.bfloat16, np.int8])
def test_shapes_of_narrow_products(cpu, dtype):
    """Where there is AMX, these fill its matrix registers to every extent."""

    def widened(a, b):
        return (a @ b).astype(np.float32) if dtype is ty.bfloat16 else a.astype(np.int32) @ b.astype(np.int32)

    shapes = [(5, 16, 17), (17, 33, 31), (32, 64, 32), (70, 131, 100), (301, 1100, 150), (29, 4500, 19)]
    for (m, k, n), flip_left, flip_right in zip(shapes, [0, 1, 0, 1, 0, 1], [0, 0, 1, 1, 0, 0], strict=True):
        a, b = laid_out(whole(m, k, dtype=dtype), flip_left), laid_out(whole(k, n, dtype=dtype, seed=1), flip_right)
        np.testing.assert_array_equal(cpu.kernel(widened)(a, b), a.astype(np.float64) @ b.astype(np.float64))


def test_padding_never_meets_an_infinity(cpu):
    a, b = np.ones((20, 33), ty.bfloat16), np.ones((33, 20), ty.bfloat16)
    a[:, -1] = b[-1] = np.inf
    for right in (b, laid_out(b, True)):
        assert np.isposinf(cpu.kernel(product)(a, right).astype(np.float32)).all()


def test_subnormal_bfloat16_survives_without_reordering(cpu):
    a, b = np.full((20, 32), 2.0**-130, ty.bfloat16), np.full((32, 20), 2.0**100, ty.bfloat16)
    assert (cpu.kernel(product, reorder=False)(a, b) == 2.0**-25).all()


@pytest.mark.parametrize(("target", "sums"), [("cpu:x86-64-v3", 12), ("cpu:x86-64-v4", 24)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_inner_loop_does_not_spill(target, sums, dtype):
    a = normal(1024, 1024, dtype=dtype)
    assembly = ty.kernel(product).compile(a, a, target=target).assembly
    innermost = re.findall(r"^(\.LBB\w+):((?:(?!^\.LBB).)*?)^\s+j\w+\s+\1$", assembly, re.MULTILINE | re.DOTALL)
    busiest = max((body for _, body in innermost), key=lambda body: body.count("vfmadd"))
    assert busiest.count("vfmadd") in (sums, 2 * sums)
    assert not re.search(r"\(%rsp|vmov\w+\s+%[yz]mm", busiest), busiest
