"""A use of every function that a kernel may call, for test_functions.py to compare with NumPy.

Each case takes two matrices of one shape and type. It counts for the functions, methods and attributes that it names.
"""

import cmath
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


class Case(NamedTuple):
    function: Callable
    kinds: str  # Of the dtypes that it takes: bool, signed, unsigned, float, half and complex.
    special: bool  # Whether NaN and infinities give one answer, whatever the order of a sum.


CASES = {}


def case(kinds="biufhc", special=True):
    def register(function):
        CASES[function.__name__] = Case(function, kinds, special)
        return function

    return register


# Views.


@case()
def moved_axes(a, b):
    c = np.expand_dims(a, (0, 2))
    swapped = a.T, a.mT, a.transpose(1, 0), np.permute_dims(c, (3, 0, 1, 2)), np.swapaxes(c, 1, -1), b.swapaxes(0, 1)
    return (
        swapped,
        np.transpose(a),
        np.matrix_transpose(c),
        np.moveaxis(c, (0, 1), (-1, 0)),
        np.squeeze(c),
        c.squeeze(2),
    )


@case()
def flips(a, b):
    return np.flip(a), np.flip(a, 1), np.flipud(a), np.fliplr(b), np.rot90(a), np.rot90(a, 2), np.rot90(b, -1, (1, 0))


@case()
def more_axes(a, b):
    wider = np.atleast_1d(a), np.atleast_2d(a.T[0], b), np.atleast_3d(a), np.atleast_3d(a.T[0])
    return wider, np.broadcast_to(a, (2, *a.shape)), np.broadcast_arrays(a[:, :1], b[:, None])


@case()
def about_arrays(a, b):
    sizes = a.shape, a.size, a.ndim, a.itemsize, a.nbytes, np.shape(a), np.size(a), np.size(a, 1), np.ndim(a)
    return sizes, a.dtype, np.result_type(a, 1.5), a[0, 1].item(), tuple(a[0, :2].tolist())


@case()
def reshaping(a, b):
    n, m = a.shape
    return a.reshape(m, n) + b.T, np.reshape(a, (2, n // 2, m)), a.reshape(m, n, order="F"), a.reshape(1, -1, 1)


@case()
def raveling(a, b):
    return a.ravel() * np.ravel(b, "F"), a.flatten(), a.flat[3::7], a.T.ravel()


@case()
def diagonals(a, b):
    views = a.diagonal(), np.diagonal(a, 2), np.diagonal(a[None], -3, 2, 1), np.diag(a, 1), np.diagonal(a, 99)
    return views, np.diag(b.T[0]), np.diag(b.T[1], -2), np.diagflat(a[:2, :3], 1)


@case("iufh")
def bits_as_another_type(a, b):
    bits = a.view((np.int8, np.int16, np.int32, None, np.int64)[a.itemsize // 2])
    return bits, bits >> 1, (bits & -2).view(a.dtype)


@case()
def windows(a, b):
    return sliding_window_view(a, (2, 3)), sliding_window_view(b, 4, axis=1).max(axis=-1)


# Joining.


@case()
def concatenation(a, b):
    two = np.concatenate([a, b]), np.concatenate((a, b[:, 3:]), axis=-1), np.concat([a, b[1:]], axis=None)
    return two, np.concatenate([a, b, a[:0], b, a, b[:2]]), np.append(a, 1), np.append(a, b, 0)


@case()
def stacks(a, b):
    u, v = a.T[0], b.T[1]
    flat = np.hstack([u, 1, v]), np.vstack([u, v]), np.column_stack([u, a]), np.stack([u, v], axis=1)
    return flat, np.hstack((a, b)), np.dstack([a, b])


@case()
def blocks(a, b):
    return np.block([[a, b], [b[:2], a[:2]]]), np.r_[a.T[0], 0, 1, b.T[1]], np.r_[1:5, 7], np.c_[a.T[0], b]


@case()
def splits(a, b):
    even = np.split(a, 2), np.vsplit(a, 3), np.dsplit(a.T[None], 2), np.unstack(a[:, :2], axis=1)
    uneven = np.array_split(b, 4, axis=1), np.split(a, [2, -3, 99], axis=1), np.hsplit(a, (4,))
    return tuple(tuple(parts) for parts in (*even, *uneven))


@case()
def rolls(a, b):
    return (
        np.roll(a, 1, axis=1) + np.roll(b, -2, 1),
        np.roll(a, (1, -100), (0, 1)),
        np.roll(a, 5),
        np.roll(b, len(a), 1),
    )


@case()
def constant_pads(a, b):
    return np.pad(a, 1), np.pad(b, ((0, 2), (3, 1)), constant_values=((1, 0), (0, 1))), np.pad(a.T[0], (2, 0))


@case()
def other_pads(a, b):
    return tuple(np.pad(a, (2, 3), mode) for mode in ("edge", "wrap", "reflect", "symmetric"))


@case()
def pads_wider_than_the_array(a, b):
    return tuple(np.pad(a[:3, :1], (7, 9), mode=mode) for mode in ("wrap", "reflect", "symmetric"))


@case()
def repeats(a, b):
    repeated = np.repeat(a, 2), a.repeat(3, axis=1), np.repeat(a, len(b), 0)
    return repeated, np.tile(a, 2), np.tile(b.T[0], (2, 3)), np.kron(a[:3], b[:, :2])


@case()
def takes(a, b):
    picks = (np.arange(len(a))[:, None] * np.arange(3)) % 7 - 2
    modes = a.take(picks * 9, 1, mode="wrap"), np.take(b, picks * 9, axis=1, mode="clip")
    return np.take(a, picks), np.take(a, 2, axis=1), modes, np.take_along_axis(a, picks, axis=1)


@case()
def puts(a, b):
    np.put_along_axis(a, np.arange(len(a))[:, None] % 5, b[:, :1], axis=1)
    np.put(a, [7, -1], 1)
    a.put(np.arange(3) * 2, b[0, :3])
    np.fill_diagonal(b, a[0, :4])
    np.fill_diagonal(b[1:], 1)


# New arrays.


@case()
def filled(a, b):
    plain = (
        np.zeros(a.shape),
        np.ones((2, 3), a.dtype, order="F"),
        np.full(len(a), 2.5),
        np.eye(3, 4, 1),
        np.identity(2),
    )
    like = np.zeros_like(a), np.ones_like(a, np.int8, shape=4), np.full_like(a, 1, order="C")
    c, d = np.empty(a.shape, a.dtype), np.empty_like(a)
    c.fill(1)
    np.copyto(d, b)
    np.copyto(d, a, where=a != b)
    return plain, like, c, d


@case()
def conversions(a, b):
    copies = np.array(a, ndmin=3), np.copy(a), a.copy(), np.array([a.T[0], b.T[0]]), np.asarray([1, 2.5])
    layouts = np.ascontiguousarray(a), np.asfortranarray(a), np.asanyarray(a, order="C")
    return copies, layouts, a.astype(bool), np.astype(a, np.complex128)


@case("bu")
def scalar_types(a, b):
    x = a[0, 0] & True
    signed = np.int8(x), np.int16(x), np.int32(x), np.int64(x)
    return (
        np.bool(x),
        signed,
        np.uint8(x),
        np.uint16(x),
        np.uint32(x),
        np.uint64(x),
        np.float16(x),
        np.float32(x),
        np.float64(x),
    )


@case("f", special=False)
def ranges(a, b):
    n = len(a)
    even = np.arange(n), np.arange(0.5, n, 0.75), np.linspace(0, 2, n), np.linspace(1, 2, n + 1, False, retstep=True)
    return (
        even,
        np.logspace(0, 2, n),
        np.logspace(1, 3, n, base=2),
        np.geomspace(1, 50, n),
        np.geomspace(-2, -9, n, False),
    )


@case()
def triangles(a, b):
    return (
        np.triu(a),
        np.tril(b, -2),
        np.triu(a[None], 3),
        np.tril(a.T[0]),
        np.tri(len(a), 4, 1),
        a[np.diag_indices(len(a))],
    )


@case()
def grids(a, b):
    n, m = a.shape
    meshes = np.meshgrid(a.T[0], b.T[1, :4]), np.meshgrid(a.T[0], b.T[1], [1, 2], indexing="ij", sparse=True)
    return meshes, np.mgrid[:n, 1:m:2], np.ogrid[0:1:5j, :m], np.mgrid[2:9], np.indices(a.shape)


@case()
def from_indices(a, b):
    places = np.unravel_index(np.arange(a.size)[::5], a.shape)
    back = np.ravel_multi_index(places, a.shape, order="F"), np.ravel_multi_index((7, -1), (3, 4), mode="wrap")
    return places, back, a[np.ix_([0, 2], np.arange(3))], np.fromfunction(lambda i, j: i - 2 * j, a.shape)


@case("f", special=False)
def window_functions(a, b):
    return np.hanning(len(a)), np.hamming(len(a) + 1), np.blackman(len(a)), np.bartlett(len(a) + 1), np.hanning(1)


# Products.


@case(special=False)
def matrix_products(a, b):
    return np.matmul(a, b.T), np.dot(a.T, b), a.dot(b.T[:, :3]), np.outer(a.T[0], b[:2]), np.trace(a), a.trace(1)


@case(special=False)
def vector_products(a, b):
    ones = np.ones(a.shape[1], a.dtype)
    return (
        np.inner(a, b),
        np.vdot(a, b),
        np.vecdot(a, b),
        np.vecdot(a, b, axis=0),
        np.matvec(a, ones),
        np.vecmat(b.T[0], a),
    )


@case(special=False)
def einsum_of_one(a, b):
    square = a[:, : len(a)]
    diagonal = np.einsum("ii", square), np.einsum("ii->i", square)
    return diagonal, np.einsum("ji", a), np.einsum("ij->", a), np.einsum("...j->...", a), np.einsum("i...", a)


@case(special=False)
def einsum_of_two(a, b):
    products = np.einsum("ik,jk", a, b), np.einsum("ki, kj -> ji", a, b), np.einsum("i,j", a.T[0], b.T[1])
    return (
        products,
        np.einsum("ij,ij->i", a, b),
        np.einsum("ij,ij", a, b),
        np.einsum("ij,kl->il", a, b),
        np.einsum("ij,ij->ij", a[:, :1], b),
    )


@case("biufc", special=False)
def einsum_of_stacks(a, b):
    x, y = (each.reshape(2, len(a) // 2, a.shape[1]) for each in (a, b))
    several = np.einsum("ik,jk,jl->il", a, b, a, optimize=True)
    return np.einsum("...ik,...jk", x, y), np.einsum("abk,cdk->cadb", x, y), np.einsum("abi,abj->ij", x, y), several


@case("biufc", special=False)
def chains_of_products(a, b):
    square = a[:, : len(a)]
    powers = np.linalg.matrix_power(square, 3), np.linalg.matrix_power(square, 0)
    return np.tensordot(a, b), np.tensordot(a, b[None], (0, 1)), np.linalg.multi_dot([a, b.T, a.T[0]]), powers


# Calculus.


@case()
def differences(a, b):
    return np.diff(a), np.diff(a, 2, axis=0), np.diff(a, prepend=b[:, :2]), np.diff(a, axis=0, append=True)


@case("ifc", special=False)
def gradients(a, b):
    places = np.arange(a.shape[1]) ** 1.5
    uneven = np.gradient(a, places, axis=1), np.gradient(b, places, axis=-1, edge_order=2)
    return np.gradient(a), np.gradient(a, 0.5, 3, edge_order=2), uneven


@case("iufc", special=False)
def integrals(a, b):
    return np.trapezoid(a), np.trapezoid(a, dx=0.25, axis=0), np.trapezoid(a, b), np.trapezoid(a, b.T[0], axis=0)


@case(special=False)
def convolutions(a, b):
    return tuple(np.convolve(a.T[0], b.T[1, :4], mode) for mode in ("full", "same", "valid")), np.convolve(
        b[0, :3], a[1]
    )


@case(special=False)
def correlations(a, b):
    return np.correlate(a[0], b[1], "full"), np.correlate(a.T[0], b.ravel(), "same"), np.correlate(a.ravel(), b[0])


@case("iufc", special=False)
def polynomials(a, b):
    return (
        np.polyval([2, -1.5, 3], a),
        np.polyval(b.T[0, :3], a),
        np.vander(a.T[0], 4),
        np.vander(b.T[0, :3], increasing=True),
    )


@case("iuf", special=False)
def linear_algebra(a, b):
    square = a.T @ a + 1000 * np.eye(a.shape[1])
    small = square[:3, :3]
    return (
        (np.linalg.det(small), *np.linalg.slogdet(small), np.linalg.inv(small), np.linalg.solve(square, b.T)),
        (np.linalg.cholesky(small), np.linalg.eigh(small).eigenvalues, np.linalg.eigvalsh(small)),
        (np.linalg.svd(small).S, np.linalg.svdvals(small), np.linalg.matrix_norm(square, ord=1)),
    )


# Elementwise functions.


@case("biuf")
def sums_and_products(a, b):
    return np.add(a, b), np.multiply(a, b), np.divide(a, b), np.square(a), np.absolute(a), np.conjugate(a * 1j).conj()


@case("iufh")
def signs(a, b):
    return (
        np.subtract(a, b),
        np.negative(a),
        np.positive(a),
        np.sign(a),
        np.fabs(a),
        np.copysign(a, b),
        np.heaviside(a, b),
    )


@case("iuf")
def quotients(a, b):
    return np.floor_divide(a, b), np.remainder(a, b), np.fmod(a, b), np.divmod(a, b), np.reciprocal(a * 1.0)


@case("iuf")
def powers(a, b):
    x = a * 1.0
    return np.power(a, 3), np.float_power(a, b), np.sqrt(a), np.cbrt(a), x**1.5, x**-1.5, x**-0.5, x**2.5, x**-2


@case("biufh")
def extremes(a, b):
    bounded = np.clip(a, b, 2), a.clip(max=b), np.where(a > b, a, b), np.select([a > b, a < b], [a, b], 1)
    return np.minimum(a, b), np.maximum(a, b), np.fmin(a, b), np.fmax(a, b), bounded


@case("iufh")
def rounding(a, b):
    return np.floor(a), np.ceil(a), np.trunc(a), np.fix(a), np.rint(a), np.round(a), np.around(a), a.round(), np.modf(a)


@case("iufh")
def float_fields(a, b):
    exponents = (np.arange(a.shape[1], dtype=np.int32) - 10) ** 3
    return np.frexp(a), np.ldexp(a, exponents), np.nextafter(a, b), np.spacing(a), np.nan_to_num(a, nan=1)


@case("iuf")
def exponentials(a, b):
    logs = np.log(a), np.log2(a), np.log10(a), np.log1p(a), np.logaddexp(a, b), np.logaddexp2(a, b)
    return np.exp(a), np.exp2(a), np.expm1(a), logs


@case("iuf")
def circular(a, b):
    angles = np.degrees(a), np.radians(a), np.rad2deg(a), np.deg2rad(a), np.arctan2(a, b), np.hypot(a, b)
    return np.sin(a), np.cos(a), np.tan(a), np.arcsin(a), np.arccos(a), np.arctan(a), np.sinc(a / 4), angles


@case("iuf")
def hyperbolic(a, b):
    return np.sinh(a), np.cosh(a), np.tanh(a), np.arcsinh(a), np.arccosh(a), np.arctanh(a)


@case("biu")
def bits(a, b):
    shifts = np.left_shift(a, b), np.right_shift(a, b)
    return np.bitwise_and(a, b), np.bitwise_or(a, b), np.bitwise_xor(a, b), np.invert(a), np.bitwise_count(a), shifts


@case("iu")
def divisors(a, b):
    return np.gcd(a, b), np.lcm(a, b), np.gcd.reduce(a * 6, axis=1), np.lcm.reduce(a[:, :3], axis=1, initial=2)


@case()
def comparisons(a, b):
    ordered = np.less(a, b), np.less_equal(a, b), np.greater(a, b), np.greater_equal(a, b)
    logic = np.logical_and(a, b), np.logical_or(a, b), np.logical_xor(a, b), np.logical_not(a)
    return np.equal(a, b), np.not_equal(a, b), ordered, logic


@case("biufh")
def classes(a, b):
    return np.isnan(a), np.isinf(a), np.isfinite(a), np.signbit(a), np.isposinf(a), np.isneginf(a)


@case()
def closeness(a, b):
    equal = np.array_equal(a, b), np.array_equal(a, a, equal_nan=True), np.array_equal(a, a[:, 1:])
    return np.isclose(a, b, 0.5), np.isclose(a, b, atol=1, equal_nan=True), np.allclose(a, b), np.allclose(a, a), equal


@case()
def complex_parts(a, b):
    z = a + 1j * b
    kinds = np.iscomplex(a), np.isreal(a), np.iscomplexobj(a), np.isrealobj(a), np.complex64(1), np.complex128(2j)
    return a.real, a.imag, np.real(z), np.imag(z), z.conjugate(), np.angle(z), kinds


@case("iuf")
def ufunc_options(a, b):
    quotient = np.divide(a, b, out=np.zeros(a.shape), where=b != 0)
    np.negative.at(a, ([1, 1, 2], 0))
    np.maximum.at(b, ([1, 1], [2, 2]), a[0, :2])
    return quotient, np.power(a, -300, dtype=np.float64), np.less(a, b, dtype=bool), np.subtract.outer(a.T[0], b[:2])


# Reductions.


@case(special=False)
def totals(a, b):
    tests = np.any(a, 0), a.any(), np.all(a, axis=1, keepdims=True), a.all(), np.count_nonzero(a, axis=0)
    return np.sum(a), a.sum(0, keepdims=True), np.prod(a[:, :3], axis=1), a[:2, :2].prod(), tests


@case("iufh")
def least_and_greatest(a, b):
    places = np.argmin(a), np.argmax(a, 0), a.argmin(1), a.argmax()
    return np.min(a), np.max(a, 0), np.amin(a, 1), np.amax(a), a.min(0), a.max(1), np.ptp(a, axis=1), places


@case("biufc", special=False)
def moments(a, b):
    return np.mean(a), a.mean(0), np.var(a, 1), a.var(ddof=1), np.std(a), a.std(0, keepdims=True)


@case("biuf", special=False)
def reduction_options(a, b):
    mask = b != 0
    masked = a.sum(1, where=mask), a.max(0, initial=1, where=mask), a.mean(1, where=mask), a.var(0, where=mask)
    return masked, a.min(initial=0), a.sum(0, initial=1), a.all(1, where=mask), a.sum(0, out=np.empty(a.shape[1]))


@case("biu")
def reductions_of_bits(a, b):
    return (
        np.bitwise_and.reduce(a),
        np.bitwise_or.reduce(a, 1),
        np.bitwise_xor.reduce(a, None),
        np.logical_xor.reduce(a),
    )


@case("f")
def reductions_by_ufuncs(a, b):
    scaled = np.logaddexp.reduce(a, 1), np.logaddexp2.reduce(a[:, :3], 1, keepdims=True), np.hypot.reduce(a[:, :3], 1)
    return scaled, np.subtract.reduce(a[:, :3], 1), np.fmax.reduce(a[:, :2], 1), np.add.reduce(a[:, :2], 1)


@case("if")
def reductions_without_nan(a, b):
    x = np.where(b == 1, np.nan, a.clip(-9, 9))
    ends = np.nanmin(a), np.nanmax(x[:, :2], 1), np.nanargmin(x), np.nanargmax(x, 0)
    return (
        ends,
        np.nansum(x, 0),
        np.nanprod(x[:, :3], 1),
        np.nanmean(x, 1),
        np.nanvar(x[:, :2], 1, ddof=1),
        np.nanstd(x),
    )


@case("biufc", special=False)
def statistics(a, b):
    averages = np.average(a), np.average(a, 0, np.arange(len(a)), True), np.average(a, weights=abs(b) + 1)
    return averages, np.cov(a), np.cov(a[0], b[0], bias=True), np.cov(a[1]), np.corrcoef(a, b, rowvar=False)


# The rest.


@case()
def resizing(a, b):
    inserted = np.insert(a, 1, b[0]), np.insert(a, -2, b.T[0], axis=1), np.insert(a, 0, 1, axis=0)
    chosen = np.choose(np.arange(a.shape[1]) % 3, [a, b, 1]), (a != b).choose((a, b))
    return np.resize(a, (7, 100)), np.resize(b, 5), inserted, chosen


@case("if", special=False)
def phases(a, b):
    return (
        np.unwrap(a * 2),
        np.unwrap(a, period=4, axis=0),
        np.unwrap(a, 3, period=3),
        np.ediff1d(a),
        np.linspace(a[:, 0], 9, 4),
    )


@case("if", special=False)
def linalg_names(a, b):
    norms = np.linalg.norm(a, axis=1), np.cross(a[:, :3], b[:, :3]), np.linalg.cross(a[:, :3], b[:, 3:6])
    products = np.linalg.matmul(a, np.linalg.matrix_transpose(b)), np.linalg.vecdot(a, b), np.linalg.tensordot(a, b)
    return norms, products, np.linalg.diagonal(a[None], offset=1), np.linalg.trace(a[None])


@case("f")
def about_types(a, b):
    relations = np.issubdtype(a.dtype, np.floating), np.can_cast(a.dtype, np.float32), np.isdtype(a.dtype, "integral")
    numbers = np.finfo(a.dtype).eps, np.iinfo(np.int8).max, np.longlong(1) * 1.0, np.ulonglong(1) * 1.0
    return relations, numbers, np.promote_types(a.dtype, np.dtype("int32")), np.isscalar(a), np.isscalar(a[0, 0])


@case("if", special=False)
def iteration(a, b):
    for (i, j), x in np.ndenumerate(a):
        b[i, j] += x * j
    for i, j in np.ndindex(a.shape):
        a[i, j] = i


@case("f", special=False)
def math_of_reals(a, b):
    x, y = float(a[0, 0]) / 4, abs(float(b[0, 1])) + 1.5
    circular = math.sin(x), math.cos(x), math.tan(x), math.asin(x), math.acos(x), math.atan(x), math.atan2(x, y)
    hyperbolic = math.sinh(x), math.cosh(x), math.tanh(x), math.asinh(x), math.acosh(y), math.atanh(x)
    powers = math.exp(x), math.exp2(x), math.expm1(x), math.pow(y, x), math.sqrt(y), math.cbrt(x), math.hypot(x, y)
    logs = math.log(y), math.log2(y), math.log10(y), math.log1p(x), math.degrees(x), math.radians(x)
    parts = math.floor(x), math.ceil(x), math.trunc(x), math.fabs(x), math.fmod(x, y), math.copysign(y, x), math.modf(y)
    tests = math.isnan(x), math.isinf(x), math.isfinite(x), math.isclose(x, y), math.isclose(y, y + 1, rel_tol=0.5)
    fields = math.frexp(y), math.ldexp(y, 1000), math.nextafter(x, y), math.prod((x, y))
    special = math.erf(x), math.erfc(x), math.gamma(y), math.lgamma(y + 2)
    return circular, hyperbolic, powers, logs, parts, tests, fields, special


@case("iu", special=False)
def math_of_integers(a, b):
    n = int(abs(a[0, 0])) + 3037000496
    roots = math.isqrt(n * n - 1), math.isqrt(n * n), math.isqrt(n)
    return roots, math.gcd(n, -12, b[0, 0]), math.lcm(-n, 6), math.comb(5, 2), math.perm(5, 2), math.factorial(4)


@case("fc", special=False)
def math_of_complex_numbers(a, b):
    z = complex(a[0, 0]) + 0.5 + 0.25j
    circular = cmath.sin(z), cmath.cos(z), cmath.tan(z), cmath.asin(z), cmath.acos(z), cmath.atan(z)
    hyperbolic = cmath.sinh(z), cmath.cosh(z), cmath.tanh(z), cmath.asinh(z), cmath.acosh(z), cmath.atanh(z)
    powers = cmath.exp(z), cmath.log(z), cmath.log10(z), cmath.sqrt(z), cmath.phase(z), cmath.rect(*cmath.polar(z))
    return circular, hyperbolic, powers, cmath.isnan(z), cmath.isinf(z), cmath.isfinite(z)


@case("biuf", special=False)
def scans(a, b):
    x, y = a[:, :4], np.where(b[:, :4] == 1, np.nan, 2.0)
    sums = (
        np.cumsum(a, 1),
        a.cumsum(),
        np.cumulative_sum(a, axis=0),
        np.nancumsum(y, 0),
        np.add.reduceat(a, [0, 5, 7], 1),
    )
    return (
        sums,
        np.cumprod(x, 1),
        x.cumprod(1),
        np.cumulative_prod(x, axis=1),
        np.nancumprod(y, 1),
        np.maximum.accumulate(a),
    )


@case("biuf")
def masks(a, b):
    places = np.nonzero(a), b.nonzero(), np.flatnonzero(a), np.argwhere(a)
    kept = np.compress(b.T[0] > 0, a, 0), a.compress(b.T[1] > 0, 0), np.extract(b > 0, a), np.delete(a, 2, 1)
    np.putmask(b, b > 0, 1)
    return places, kept


@case("f")
def triangle_indices(a, b):
    return np.triu_indices(len(a), 1), np.tril_indices(4), np.triu_indices_from(a), np.tril_indices_from(a, -1)


@case("iuf", special=False)
def sorts(a, b):
    orders = np.argsort(a, kind="stable"), a.argsort(0, kind="stable"), np.lexsort((a.T[0], b.T[0]))
    thirds = np.partition(a, 2)[:, 2], a[0, np.argpartition(a[0], 2)[2]], a[1, a[1].argpartition(2)[2]]
    b.partition(2)
    b.sort()
    return np.sort(a, 0), orders, thirds


@case("if", special=False)
def quantiles(a, b):
    x = np.where(b == 1, np.nan, a)
    without_nan = np.nanmedian(x, 1), np.nanpercentile(x[0], 30), np.nanquantile(x[0], 0.6)
    return np.median(a, 1), np.percentile(a, [10, 50], axis=1), np.quantile(a[0], 0.25), without_nan


@case("iuf", special=False)
def sets(a, b):
    u, v = a.T[0], b.T[0, :3]
    return np.unique(a), np.isin(a, v), np.intersect1d(u, v), np.union1d(u, v), np.setdiff1d(u, v)


@case("if", special=False)
def bins(a, b):
    edges = np.arange(-2, 3)
    found = (
        np.searchsorted(edges, a),
        edges.searchsorted(b, "right"),
        np.digitize(a, edges),
        np.interp(a, edges, edges**2),
    )
    counts = (
        np.bincount(abs(a.T[0]).astype(np.int64)),
        np.histogram(a, edges),
        np.histogram2d(a.T[0], b.T[0], 4, [(-3, 3)] * 2),
    )
    return found, counts, np.histogram_bin_edges(a, 4, (-3, 3))


@case("fc", special=False)
def fourier_transforms(a, b):
    helpers = np.fft.fftshift(a), np.fft.ifftshift(a, 1), np.fft.fftfreq(a.shape[1]), np.fft.rfftfreq(a.shape[1], 0.5)
    x = a[:4, :8]
    return np.fft.fft(a), np.fft.ifft(x), np.fft.fft2(x), np.fft.ifft2(x), np.fft.fftn(x), np.fft.ifftn(x), helpers


@case("f", special=False)
def fourier_transforms_of_reals(a, b):
    x = a[:4, :8]
    forward = np.fft.rfft(x), np.fft.ihfft(x), np.fft.rfft2(x), np.fft.rfftn(x)
    return forward, np.fft.irfft(x, 8), np.fft.hfft(x, 8), np.fft.irfft2(x, (4, 8)), np.fft.irfftn(x, (4, 8), (0, 1))
