"""The standard's linear algebra extension.

On the CPU, LAPACK decomposes all but stacks of many small matrices. Everything else runs as Tilery's kernels.
"""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

import tilery.array as xp
from tilery import _core
from tilery.array._decompositions import householder, orthogonalise_rows
from tilery.array._manipulation import matrix_transpose
from tilery.array._products import matmul, tensordot, vecdot
from tilery.array._support import Array, Axes, DType, checked, compiled, compiled_to_several, viewed

# fmt: off
__all__ = [
    "cholesky", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "inv", "matmul", "matrix_norm",
    "matrix_power", "matrix_rank", "matrix_transpose", "outer", "pinv", "qr", "slogdet", "solve", "svd", "svdvals",
    "tensordot", "trace", "vecdot", "vector_norm",
]
# fmt: on

_LARGEST_SMALL = 4
_MANY = 1000


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def _matrices(x: Array, *, square: bool = False) -> Array:
    if checked(x).ndim < 2 or (square and x.shape[-1] != x.shape[-2]):
        raise np.linalg.LinAlgError(f"expected {'square ' if square else ''}matrices, not an array of shape {x.shape}")
    return x if x.dtype.kind in "fc" else xp.astype(x, xp.float64)


def _are_many_and_small(x: Array) -> bool:
    return (
        x.dtype.kind == "f"
        and 0 < min(x.shape[-2:]) <= max(x.shape[-2:]) <= _LARGEST_SMALL
        and math.prod(x.shape[:-2]) >= _MANY
    )


def _is_for_lapack(x: Array) -> bool:
    return x.device == "cpu" and not _are_many_and_small(x)


def _lapack(function: Callable[..., Any], *arrays: Array, **options: Any) -> Array:
    return _core.adopted(np.asarray(function(*map(np.asarray, arrays), **options)))


def _lapack_parts(function: Callable[..., Any], x: Array, **options: Any) -> list[Array]:
    return [_core.adopted(np.asarray(part)) for part in function(np.asarray(x), **options)]


def _adjoint(x: Array) -> Array:
    return xp.conj(x.mT) if x.dtype.kind == "c" else x.mT


def _stacked(x: Array) -> Array:
    return xp.reshape(x, (math.prod(x.shape[:-2]), *x.shape[-2:]))


def _unstacked(like: Array, *parts: Array) -> list[Array]:
    return [xp.reshape(part, like.shape[:-2] + part.shape[1:]) for part in parts]


_cholesky = compiled(lambda x, upper: np.linalg.cholesky(x, upper=upper))
_det = compiled(lambda x: np.linalg.det(x))
_slogdet = compiled_to_several(lambda x: np.linalg.slogdet(x))
_inv = compiled(lambda x: np.linalg.inv(x))
_solve = compiled(lambda x1, x2: np.linalg.solve(x1, x2))
_small_eigh = compiled_to_several(lambda x: np.linalg.eigh(x))
_small_svd = compiled_to_several(lambda x, full: np.linalg.svd(x, full))
_cross = compiled(lambda x1, x2: np.cross(x1, x2))


def cholesky(x: Array, /, *, upper: bool = False) -> Array:
    x = _matrices(x, square=True)
    return _lapack(np.linalg.cholesky, x, upper=upper) if _is_for_lapack(x) else _cholesky(x, bool(upper))


def det(x: Array, /) -> Array:
    x = _matrices(x, square=True)
    return _lapack(np.linalg.det, x) if _is_for_lapack(x) else _det(x)


def slogdet(x: Array, /) -> SlogdetResult:
    x = _matrices(x, square=True)
    return SlogdetResult(*(_lapack_parts(np.linalg.slogdet, x) if _is_for_lapack(x) else _slogdet(x)))


def inv(x: Array, /) -> Array:
    x = _matrices(x, square=True)
    return _lapack(np.linalg.inv, x) if _is_for_lapack(x) else _inv(x)


def solve(x1: Array, x2: Array, /) -> Array:
    x1 = _matrices(x1, square=True)
    return _lapack(np.linalg.solve, x1, x2) if _is_for_lapack(x1) else _solve(x1, checked(x2))


def qr(x: Array, /, *, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    if mode not in ("reduced", "complete"):
        raise ValueError("mode must be 'reduced' or 'complete'")
    x = _matrices(x)
    if x.device == "cpu":
        return QRResult(*_lapack_parts(np.linalg.qr, x, mode=mode))
    return QRResult(*_unstacked(x, *householder(_stacked(x), x.shape[-2] if mode == "complete" else min(x.shape[-2:]))))


def _scale_of(x: Array) -> Array:
    """The size of each matrix's largest element, or 1."""
    largest = (
        xp.max(xp.abs(x), axis=(-2, -1), keepdims=True) if x.size else xp.abs(xp.sum(x, axis=(-2, -1), keepdims=True))
    )
    return xp.where(largest > 0, largest, 1)


def _by_rotations(x: Array) -> SVDResult:
    """Of a stack of tall matrices, but with the columns of U not yet scaled to length one."""
    scale = _scale_of(x)
    columns, turns = orthogonalise_rows((x / scale).mT, xp.finfo(x).eps * math.sqrt(x.shape[-2]))
    lengths = vector_norm(columns, axis=-1)
    order = xp.argsort(lengths, descending=True)
    columns, turns = (xp.take_along_axis(part, order[..., None], axis=1) for part in (columns, turns))
    return SVDResult(columns.mT, xp.take_along_axis(lengths, order) * scale[..., 0], xp.conj(turns))


def svd(x: Array, /, *, full_matrices: bool = True) -> SVDResult:
    x = _matrices(x)
    if _is_for_lapack(x):
        return SVDResult(*_lapack_parts(np.linalg.svd, x, full_matrices=full_matrices))
    if _are_many_and_small(x):
        return SVDResult(*_small_svd(x, bool(full_matrices)))
    if x.shape[-2] < x.shape[-1]:
        u, s, vh = svd(x.mT, full_matrices=full_matrices)
        return SVDResult(vh.mT, s, u.mT)
    columns, s, vh = _by_rotations(_stacked(x))
    # Reflections make the columns orthonormal even where a singular value is zero.
    u, r = qr(columns, mode="complete" if full_matrices else "reduced")
    signs = xp.sign(diagonal(r))
    u[..., : x.shape[-1]] *= xp.where(signs == 0, 1, signs)[:, None]
    return SVDResult(*_unstacked(x, u, s, vh))


def svdvals(x: Array, /) -> Array:
    x = _matrices(x)
    return _lapack(np.linalg.svdvals, x) if _is_for_lapack(x) else svd(x, full_matrices=False).S


def eigh(x: Array, /) -> EigResult:
    x = _matrices(x, square=True)
    if _is_for_lapack(x):
        return EigResult(*_lapack_parts(np.linalg.eigh, x))
    if _are_many_and_small(x):
        return EigResult(*_small_eigh(x))
    scale = _scale_of(xp.tril(_stacked(x)))
    lower = xp.tril(_stacked(x)) / scale
    whole = lower + _adjoint(xp.tril(lower, k=-1))
    # With no negative eigenvalue left, the singular vectors are the eigenvectors.
    shift = matrix_norm(whole, keepdims=True) * xp.eye(x.shape[-1], dtype=x.dtype, device=x.device)
    vectors = _adjoint(_by_rotations(whole + shift).Vh)
    values = xp.real(vecdot(vectors, whole @ vectors, axis=-2)) * scale[..., 0]
    order = xp.argsort(values)
    return EigResult(*_unstacked(x, xp.take_along_axis(values, order), xp.take_along_axis(vectors, order[:, None])))


def eigvalsh(x: Array, /) -> Array:
    x = _matrices(x, square=True)
    return _lapack(np.linalg.eigvalsh, x) if _is_for_lapack(x) else eigh(x).eigenvalues


def _for_eig(x: Array) -> tuple[Array, DType]:
    x = _matrices(x, square=True)
    if x.device != "cpu":
        raise NotImplementedError(
            f"eig and eigvals run only on the CPU, and this array is on {x.device}. Move it there."
        )
    return x, xp.result_type(x, xp.complex64)


def eig(x: Array, /) -> EigResult:
    x, dtype = _for_eig(x)
    return EigResult(*(xp.astype(part, dtype, copy=False) for part in _lapack_parts(np.linalg.eig, x)))


def eigvals(x: Array, /) -> Array:
    x, dtype = _for_eig(x)
    return xp.astype(_lapack(np.linalg.eigvals, x), dtype, copy=False)


def _are_significant(x: Array, s: Array, rtol: float | Array | None) -> Array:
    share = max(x.shape[-2:]) * xp.finfo(s).eps if rtol is None else rtol
    return s > (share[..., None] if isinstance(share, Array) else share) * s[..., :1]


def matrix_rank(x: Array, /, *, rtol: float | Array | None = None) -> Array:
    return xp.count_nonzero(_are_significant(x, svdvals(x), rtol), axis=-1)


def pinv(x: Array, /, *, rtol: float | Array | None = None) -> Array:
    u, s, vh = svd(x, full_matrices=False)
    return _adjoint(vh) * xp.where(_are_significant(x, s, rtol), 1 / s, 0)[..., None, :] @ _adjoint(u)


def matrix_power(x: Array, n: int, /) -> Array:
    _matrices(x, square=True)
    if n < 0:
        return matrix_power(inv(x), -n)
    if n <= 1:
        base = x if n else xp.broadcast_to(xp.eye(x.shape[-1], dtype=x.dtype, device=x.device), x.shape)
        return xp.asarray(base, copy=True)
    half = matrix_power(x, n // 2)
    return half @ half @ x if n % 2 else half @ half


def cross(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    return xp.moveaxis(_cross(xp.moveaxis(x1, axis, -1), xp.moveaxis(x2, axis, -1)), -1, axis)


def diagonal(x: Array, /, *, offset: int = 0) -> Array:
    """A view."""
    return viewed(x, lambda layout: layout.diagonal(offset, -2, -1))


def trace(x: Array, /, *, offset: int = 0, dtype: DType | None = None) -> Array:
    return xp.sum(diagonal(x, offset=offset), axis=-1, dtype=dtype)


def outer(x1: Array, x2: Array, /) -> Array:
    if x1.ndim != 1 or x2.ndim != 1:
        raise ValueError(f"outer takes two vectors, not arrays of shapes {x1.shape} and {x2.shape}")
    return x1[:, None] * x2


def _largest(sizes: Array, axis: Axes, keepdims: bool) -> Array:
    """Of numbers that are not negative; zero where there are none."""
    return xp.max(sizes, axis=axis, keepdims=keepdims) if sizes.size else xp.sum(sizes, axis=axis, keepdims=keepdims)


def vector_norm(x: Array, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> Array:
    sizes = xp.abs(x if x.dtype.kind not in "biu" else xp.astype(x, xp.float64))
    if math.isinf(ord):
        return _largest(sizes, axis, keepdims) if ord > 0 else xp.min(sizes, axis=axis, keepdims=keepdims)
    if ord == 0:
        return xp.sum(sizes != 0, axis=axis, dtype=sizes.dtype, keepdims=keepdims)
    return xp.sum(sizes**ord, axis=axis, keepdims=keepdims) ** (1 / ord)


def matrix_norm(x: Array, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] = "fro") -> Array:
    x = _matrices(x)
    if ord == "fro":
        return vector_norm(x, axis=(-2, -1), keepdims=keepdims)
    if ord in ("nuc", 2, -2):
        parts = svdvals(x)
    elif ord in (1, -1, math.inf, -math.inf):
        parts = xp.sum(xp.abs(x), axis=-2 if ord in (1, -1) else -1)
    else:
        raise ValueError(f"{ord!r} is not the order of a matrix norm")
    norm = vector_norm(parts, axis=-1, ord=1 if isinstance(ord, str) else math.copysign(math.inf, ord))
    return norm[..., None, None] if keepdims else norm
