"""np.linalg: small matrices in registers, and larger ones in loops."""

import itertools
import re

import numpy as np
import pytest

import tilery as ty

THREE_KINDS = pytest.mark.parametrize("backend", ["cpu", "opencl", "cuda"], indirect=True)


def normal(*shape, dtype=np.float64):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def needing_pivots(*shape, dtype=np.float64):
    """Well conditioned, with the large entries off the diagonal."""
    size = shape[-1]
    return (0.3 * normal(*shape) / max(size, 1) ** 0.5 + np.roll(np.eye(size)[::-1], 1, 0)).astype(dtype)


def definite(*shape, dtype=np.float64):
    a = needing_pivots(*shape)
    return (a @ a.mT).astype(dtype)


def systems(a, b):
    return np.linalg.det(a), np.linalg.inv(a), np.linalg.solve(a, b), *np.linalg.slogdet(a)


def det(a):
    return np.linalg.det(a)


def slogdet(a):
    return np.linalg.slogdet(a)


def inv(a):
    return np.linalg.inv(a)


def solve(a, b):
    return np.linalg.solve(a, b)


def cholesky(a):
    return np.linalg.cholesky(a)


def svd(a):
    return np.linalg.svd(a)


def eigh(a):
    return np.linalg.eigh(a)


@pytest.mark.parametrize("size", [1, 2, 3, 5])
def test_small_systems(backend, size):
    backend.agrees(systems, 2 * needing_pivots(41, size, size), normal(size))


def test_one_system(cpu):
    cpu.agrees(systems, 2 * needing_pivots(8, 8, dtype=np.float32), normal(8, 2, dtype=np.float32))
    cpu.agrees(systems, np.array([[0, 2], [3, 1]]), np.array([1, 2]))
    cpu.agrees(systems, normal(2, 3), normal(2))
    cpu.agrees(solve, needing_pivots(3, 3), normal(3, 50))
    cpu.agrees(solve, needing_pivots(30, 30), normal(31))


@THREE_KINDS
def test_systems_in_loops(backend):
    for size in (0, 17, 50, 72, 73, 96, 131):
        backend.agrees(solve, needing_pivots(size, size), normal(size))
    backend.agrees(inv, needing_pivots(131, 131))
    backend.agrees(slogdet, 2 * needing_pivots(5, 20, 20))


def test_a_barrier_comes_before_each_loop_that_has_one():
    """Without it, PoCL lets idle threads make the first thread's stores, outside their arrays."""
    source = ty.kernel(solve).compile(np.eye(17), np.ones(17), target="opencl").source
    before = re.findall(r"(.*)\n *for .*\n *barrier", source)
    assert before and all("barrier" in line for line in before)


def test_systems_in_loops_of_other_shapes_and_types(cpu):
    cpu.agrees(systems, 2 * needing_pivots(37, 9, 9), normal(9, 2))
    cpu.agrees(solve, needing_pivots(2, 1, 20, 20), normal(3, 20, 21))
    cpu.agrees(inv, needing_pivots(2, 100, 100).mT)
    cpu.agrees(det, np.zeros((0, 0)))
    cpu.agrees(det, np.diag([1e200] * 10 + [-1e-200] * 11), tolerance=1e4)
    # Only double precision gets this near to NumPy's answer.
    cpu.agrees(solve, normal(200, 200, dtype=np.float32), normal(200, dtype=np.float32), tolerance=4)


@pytest.mark.parametrize("size", [3, 20, 100])
def test_complex_systems(cpu, size):
    a = 2 * needing_pivots(2, size, size) * (0.6 + 0.8j) + 0.01j * normal(2, size, size)
    cpu.agrees(systems, a, normal(size) * 1j, tolerance=None if size == 3 else 1e6)
    cpu.agrees(lambda a: np.linalg.cholesky(a, upper=True), a @ a.conj().mT)


def test_systems_whose_size_varies(cpu):
    def minors(a):
        out = np.empty(len(a))
        for k in range(len(a)):
            out[k] = np.linalg.det(a[:k, :k])
        return out

    cpu.agrees(minors, definite(20, 20))


@pytest.mark.parametrize("size", [2, 20])
@THREE_KINDS
def test_singular_matrices(backend, size):
    matrices = np.tile(np.eye(size), (40, 1, 1))
    matrices[33, :2, :2] = [[1, 2], [2, 4]]
    matrices[7] = 0
    for function in (det, slogdet, inv):
        backend.agrees(function, matrices)


def test_large_matrices_that_are_singular_or_not_finite(cpu):
    a = needing_pivots(120, 120)
    a[:, 70] = 0
    cpu.agrees(solve, a, normal(120))
    a[:, 70] = np.nan
    assert np.isnan(cpu.kernel(solve)(a, normal(120))).any()


@pytest.mark.parametrize("shape", [(41, 3, 3), (6, 6), (3, 20, 20), (30, 30), (131, 131)], ids=str)
@THREE_KINDS
def test_cholesky(backend, shape):
    a = definite(*shape) + np.triu(np.full(shape, np.nan), 1)
    backend.agrees(cholesky, a)
    for last in (0, -1):
        a[..., -1, :] = 0
        a[..., -1, -1] = last
        backend.agrees(cholesky, a)


def test_upper_triangles(cpu):
    a = definite(5, 3, 3, dtype=np.float32) + np.tri(3, k=-1, dtype=np.float32)
    cpu.agrees(lambda a: (np.linalg.cholesky(a, upper=True), np.linalg.eigvalsh(a, "U"), np.linalg.eigvalsh(a)), a)


def hard_matrices(rows, columns, dtype):
    """Random ones, all those of -1, 0 and 1 or a sample, and singular, repeated, graded, tiny and huge values."""
    random, info, count = np.random.default_rng(0), np.finfo(dtype), min(rows, columns)
    values = np.array(list(itertools.product([1, -1, 1 + 4 * info.eps, 1e-3, info.eps, 1e-30, 0], repeat=3)))
    diagonal = np.zeros((len(values), rows, columns))
    diagonal[:, range(count), range(count)] = np.resize(values.T, (count, len(values))).T
    left, right = (np.linalg.qr(random.standard_normal((len(values), n, n))).Q for n in (rows, columns))
    turned = left @ diagonal @ (left.mT if rows == columns else right)
    parts = [normal(500, rows, columns), random.integers(-1, 2, (3000, rows, columns)), diagonal, turned]
    parts += [left @ diagonal @ right, normal(200, rows, columns) * 10 ** random.uniform(-25, 0, (200, rows, columns))]
    parts += [turned * scale for scale in (info.max / 16, info.max**0.5, info.tiny**0.5, info.tiny, info.tiny / 1024)]
    return np.concatenate(parts).astype(dtype)


def assert_within(got, want, matrices, epsilons):
    """Relative to each matrix's largest element, as LAPACK's bounds are."""
    info = np.finfo(matrices.dtype)
    scale = np.abs(matrices).max(axis=(1, 2)).astype(np.longdouble)
    off = np.abs(got.astype(np.longdouble) - want).reshape(len(got), -1).max(axis=1)
    assert np.all(off <= epsilons * (scale * info.eps + info.smallest_subnormal))


def assert_orthonormal(rows, epsilons):
    assert np.abs(rows @ rows.mT - np.eye(rows.shape[1])).max() <= epsilons * np.finfo(rows.dtype).eps


def assert_decomposes(kernel, a):
    u, s, vh = result = kernel(a)
    assert result._fields == ("U", "S", "Vh")
    assert [(x.shape, x.dtype) for x in result] == [(x.shape, x.dtype) for x in np.linalg.svd(a)]
    epsilons, count = 8 * max(a.shape[1:]), s.shape[1]
    assert not np.signbit(s).any() and np.all(s[:, 1:] <= s[:, :-1])
    assert_within(s, np.linalg.svdvals(a), a, epsilons)
    assert_within((u[:, :, :count] * s[:, None].astype(np.longdouble)) @ vh[:, :count], a, a, epsilons)
    assert_orthonormal(u, epsilons)
    assert_orthonormal(vh, epsilons)


def assert_diagonalises(kernel, a):
    values, vectors = result = kernel(a)
    assert result._fields == ("eigenvalues", "eigenvectors") and values.dtype == vectors.dtype == a.dtype
    a, epsilons = np.tril(a) + np.tril(a, -1).mT, 8 * a.shape[1]
    assert np.all(values[:, 1:] >= values[:, :-1])
    assert_within(values, np.linalg.eigvalsh(a), a, epsilons)
    assert_within((vectors * values[:, None].astype(np.longdouble)) @ vectors.mT, a, a, epsilons)
    assert_orthonormal(vectors, epsilons)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [2, 3])
def test_decompositions_of_hard_matrices(backend, size, dtype):
    a = hard_matrices(size, size, dtype)
    assert_decomposes(backend.kernel(svd), a)
    assert_diagonalises(backend.kernel(eigh), a)


@pytest.mark.parametrize("shape", [(1, 1), (3, 1), (2, 3), (4, 2), (5, 5)], ids=str)
def test_decompositions_of_other_shapes(cpu, shape):
    a = hard_matrices(*shape, np.float32)
    assert_decomposes(cpu.kernel(svd), a)
    if shape[0] == shape[1]:
        assert_diagonalises(cpu.kernel(eigh), a)


def test_forms_of_svd(cpu):
    def forms(a):
        u, s, vh = np.linalg.svd(a, full_matrices=False)
        return (u * s) @ vh, u.shape, vh.shape, np.linalg.svd(a, compute_uv=False), np.linalg.svdvals(a.T)

    cpu.agrees(forms, normal(4, 2))
    cpu.agrees(forms, np.array([[1, 2, 3], [4, 5, 6]]))


def test_a_decomposition_does_not_depend_on_its_neighbours(cpu):
    a = hard_matrices(3, 3, np.float32)
    for whole, part in zip(cpu.kernel(svd)(a), cpu.kernel(svd)(a[::-7].copy()), strict=True):
        np.testing.assert_array_equal(whole[::-7], part)


@THREE_KINDS
def test_decompositions_of_what_is_not_finite(backend):
    a = normal(40, 3, 3)
    a[5, 1, 0], a[6, 2, 2] = np.inf, -np.inf
    for values in (backend.kernel(svd)(a).S, backend.kernel(eigh)(a).eigenvalues):
        assert np.isnan(values[5:7]).all() and np.isfinite(np.delete(values, [5, 6], axis=0)).all()
    a[9, 1, 1] = np.nan
    assert np.isnan(backend.kernel(eigh)(a).eigenvalues[9]).all()
    with pytest.raises(np.linalg.LinAlgError, match="did not converge"):
        backend.kernel(svd)(a)


def polar_rotations(f):
    out = np.empty_like(f)
    for p in ty.grid(len(f)):
        u, _, vh = np.linalg.svd(f[p])
        out[p] = u @ vh
    return out


def test_decompositions_in_a_loop(backend):
    backend.agrees(polar_rotations, needing_pivots(101, 3, 3, dtype=np.float32))


def test_decompositions_run_in_lanes():
    assert "lanes; f interleaved" in str(ty.kernel(polar_rotations).explain(normal(101, 3, 3)))


def test_matrix_norms(cpu):
    def norms(a):
        return tuple(np.linalg.norm(a, order, (1, 2)) for order in (1, -1, 2, -2, np.inf, -np.inf, "fro", "nuc"))

    cpu.agrees(norms, needing_pivots(7, 3, 3))
    cpu.agrees(lambda a: (np.linalg.norm(a, 1, (2, 0), True), np.linalg.matrix_norm(a, ord=np.inf)), normal(20, 3, 30))
    cpu.agrees(lambda a: np.linalg.norm(a, 3), normal(3, 3))
    cpu.agrees(lambda a: np.linalg.norm(a, "nuc"), normal(3))
    cpu.agrees(lambda a: np.linalg.norm(a, 1), normal(3, 3, 3))


def test_large_decompositions_are_refused(cpu):
    for function in (svd, eigh):
        with pytest.raises(ty.CompileError, match="1 to 8 rows"):
            cpu.kernel(function)(normal(9, 9))
