"""Complex numbers."""

import cmath
import itertools

import numpy as np
import pytest

import tilery as ty

COMPLEX = [np.complex64, np.complex128]
FUNCTIONS = [
    "sqrt",
    "exp",
    "exp2",
    "log",
    "log2",
    "log10",
    "sin",
    "cos",
    "tan",
    "sinh",
    "cosh",
    "tanh",
    "arcsin",
    "arccos",
    "arctan",
    "arcsinh",
    "arccosh",
    "arctanh",
    "absolute",
    "angle",
    "sign",
    "rint",
    "conjugate",
    "negative",
    "isnan",
    "isinf",
    "isfinite",
    "logical_not",
]
runs_everywhere = pytest.mark.parametrize("backend", ["cpu", "opencl", "cuda"], indirect=True)


def sample(dtype, *shape, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)).astype(dtype)


def grid_of(dtype, parts):
    return np.array([complex(x, y) for x, y in itertools.product(parts, repeat=2)], dtype)


def assert_close(got, want, ulps):
    """Each number errs little beside its own size; infinities and NaN match part by part."""
    assert got.dtype == want.dtype
    if want.dtype.kind == "b":
        np.testing.assert_array_equal(got, want)
        return
    info = np.finfo(want.dtype)
    size = np.maximum(*(np.nan_to_num(np.abs(part), posinf=0) for part in (want.real, want.imag)))
    for a, b in ((got.real, want.real), (got.imag, want.imag)):
        with np.errstate(all="ignore"):
            close = np.abs(a - b) <= ulps * (info.eps * size + info.smallest_subnormal)
        # Beside a NaN, C leaves the sign of an infinity open.
        close |= (a == b) | (np.isnan(a) & np.isnan(b)) | (np.isnan(want) & (a == -b))
        assert close.all(), (np.flatnonzero(~close), got[~close], want[~close])


@pytest.mark.parametrize("dtype", COMPLEX)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_over_the_whole_plane(cpu, name, dtype):
    function, info = getattr(np, name), np.finfo(dtype)
    sizes = [0.0, float(info.smallest_subnormal) * 4, 1e-30, 1e-5, 0.5, 1, 1 + 1e-5, 2, 30, 1e20, float(info.max) / 2]
    sizes += [np.inf] + ([] if name == "exp2" else [float(np.log(info.max)) + 0.25])
    z = np.concatenate([grid_of(dtype, [*sizes, *(-x for x in sizes), np.nan]), sample(dtype, 500) * 2])
    with np.errstate(all="ignore"):
        want = function(z)
    assert_close(cpu.kernel(lambda z: function(z))(z), want, 4)


@runs_everywhere
@pytest.mark.parametrize("dtype", COMPLEX)
def test_functions(backend, dtype):
    def f(z, x):
        return np.sqrt(z), np.log(z), np.tanh(z), np.arccos(z), np.expm1(z), np.log1p(z), abs(z), np.exp(2j * x)

    backend.agrees(f, sample(dtype, 70), sample(dtype, 70).real)


@pytest.mark.parametrize("dtype", COMPLEX)
def test_signed_zeros_choose_the_side_of_a_cut(cpu, dtype):
    def f(z):
        return np.sqrt(z), np.log(z), np.arcsin(z), np.arccos(z), np.arccosh(z), np.arctanh(z), np.exp(z), np.sin(z)

    z = grid_of(dtype, [0.0, -0.0, 3, -3])
    with np.errstate(all="ignore"):
        for got, want in zip(cpu.kernel(f)(z), f(z), strict=True):
            np.testing.assert_array_equal(np.signbit(got.view(z.real.dtype)), np.signbit(want.view(z.real.dtype)))


@pytest.mark.parametrize("dtype", COMPLEX)
def test_division_and_order_of_special_values(cpu, dtype):
    def f(z, w):
        return z / w, z + w, z == w, z != w, z < w, z >= w, np.maximum(z, w), np.minimum(z, w), np.where(z, w, 1)

    huge = float(np.finfo(dtype).max) / 4
    z = grid_of(dtype, [0.0, -1, 3, huge, 16 / huge, np.inf, np.nan])
    with np.errstate(all="ignore"):
        for got, want in zip(cpu.kernel(f)(z[:, None], z), f(z[:, None], z), strict=True):
            assert_close(got, want, 4)


@pytest.mark.parametrize("dtype", COMPLEX)
def test_powers(cpu, dtype):
    def f(z, w, n):
        return z**2, z**3, z**-2, z**0.5, z**0, z**w, z**n, 2**z, z**1.5, z ** np.arange(len(z), dtype=np.int8)[::-1]

    z = sample(dtype, 9)
    z[0] = 0
    for n in (5, -3, 0.25, 1j):
        cpu.agrees(f, z, sample(dtype, 9, seed=1), n)


@pytest.mark.parametrize("dtype", COMPLEX)
def test_arithmetic_in_every_layout(backend, dtype):
    def f(z, w, c):
        w += z * c
        return (z * w - 2j) / (z.conj() + 3), z.real * w.imag

    z = sample(dtype, 37, 41)
    backend.agrees(f, z, sample(dtype, 37, 41, seed=1), 0.5 - 2j)
    backend.agrees(f, z[::-1, ::2], sample(dtype, 21, 37, seed=1).T, dtype(1j))


@pytest.mark.parametrize("dtype", COMPLEX)
def test_unusual_memory(cpu, dtype):
    def f(z):
        z *= 1j
        z.imag[::2] = 4
        return z + 1, z.imag

    packed = np.zeros(20, [("pad", "u1"), ("z", dtype)])["z"]
    packed[:] = sample(dtype, 20)
    for z in (packed, sample(dtype, 20).astype(np.dtype(dtype).newbyteorder())):
        cpu.agrees(f, z)


OTHERS = [True, 2, 1.5, 2j, *(t(1) for t in (np.int8, np.int16, np.int32, np.uint64, np.float16, np.float64, *COMPLEX))]


@pytest.mark.parametrize("dtype", [bool, np.int16, np.float16, np.float32, np.float64, *COMPLEX])
def test_promotion(cpu, dtype):
    cpu.agrees(lambda x, others: tuple([x * other + 1j for other in others]), np.ones(3, dtype), tuple(OTHERS))


@runs_everywhere
def test_parts_are_views(backend):
    def f(z, x):
        out = np.zeros(len(z), np.complex128)
        out.real[:] = x
        imaginary = out.imag
        imaginary += z.real
        z.real[1:] *= 2
        for i in ty.grid(len(z)):
            z.imag[i] = x[i]
        return out, out.imag, z.imag, x.real, x.imag, z[1].real, z[2].conjugate()

    backend.agrees(f, sample(np.complex64, 50), np.arange(50.0))


def test_a_returned_part_shares_its_argument():
    z = sample(np.complex128, 5)
    ty.kernel(lambda z: z.imag[1:])(z)[0] = 7
    assert z[1].imag == 7


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_conversions_and_creation(cpu):
    def f(z, x):
        x[1:] = z[1:]
        made = np.array([1, 2j, z[0]]), np.full(3, 1j), np.eye(2, dtype=complex), np.linspace(0, 1j, 5)
        tests = np.iscomplex(z), np.isreal(z), np.iscomplexobj(z), np.angle(x, deg=True), np.round(z, 1)
        return z.astype(float), z.astype(np.int32), z.astype(bool), x.astype(complex), np.complex64(x[0]), made, tests

    cpu.agrees(f, sample(np.complex128, 6) * 5, np.arange(6.0))


@runs_everywhere
@pytest.mark.parametrize("dtype", COMPLEX)
def test_reductions(backend, dtype):
    def f(z):
        norms = np.linalg.norm(z), np.linalg.norm(z, 1, axis=0)
        return z.sum(), z.sum(0), z.mean(1), z.var(), z.std(1), z[:9].prod(0), z[0].prod(), z.max(), z.argmin(1), norms

    backend.agrees(f, sample(dtype, 300, 45))


@pytest.mark.parametrize("dtype", COMPLEX)
def test_matrix_products(backend, dtype):
    backend.agrees(lambda a, b: a @ b.conj().T + 1j, sample(dtype, 2, 70, 45), sample(dtype, 33, 45, seed=1))


@runs_everywhere
def test_other_products(backend):
    def f(a, v, small, x):
        return a @ v, v @ v, x @ a, small @ small, np.linalg.det(small), np.linalg.inv(small), a[:, :0] @ a[:0]

    dtype = np.complex128
    backend.agrees(f, sample(dtype, 40, 40), sample(dtype, 40), sample(dtype, 30, 2, 2), sample(dtype, 20, 40).real)


@runs_everywhere
def test_tiled_product(backend):
    def f(a, b):
        out = np.empty((a.shape[0], b.shape[1]), a.dtype)
        for i, j in ty.tile(*out.shape, size=32):
            acc = np.zeros((i.size, j.size), a.dtype)
            for k in ty.tile(a.shape[1], size=32):
                acc += a[i, k] @ b[k, j]
            out[i, j] = acc
        return out

    backend.agrees(f, sample(np.complex64, 50, 40), sample(np.complex64, 40, 35))


def test_variables_cross_loops(backend):
    def escape_times(points):
        out = np.zeros(len(points), np.int32)
        for i in ty.grid(len(points)):
            z = 0j
            while out[i] < 12 and abs(z) < 2:
                z = z * z + points[i]
                out[i] += 1
        return out

    backend.agrees(escape_times, sample(np.complex128, 99))


@runs_everywhere
@pytest.mark.parametrize("dtype", COMPLEX)
def test_accumulation_in_parallel_loops(backend, dtype):
    def f(z, keys):
        bins = np.zeros(30, z.dtype)
        total, product = 0.0, z[0]
        for i in ty.grid(len(z)):
            bins[keys[i]] += z[i]
            total += z[i]
        for i in ty.grid(20):
            product *= z[i]
        np.subtract.at(bins, keys, 1j)
        ty.atomic_add(bins, 0, total)
        return bins, total, product

    backend.agrees(f, sample(dtype, 3000), np.arange(3000) % 30)


@runs_everywhere
def test_python_numbers(backend):
    def f(c, x):
        d = complex(x, 2) if x > 1 else complex(c, c)
        return c * d, c / x, abs(c), c**2, -c, c == x, c.real, c.conjugate(), x.imag, isinstance(c, complex), bool(c)

    for x in (3.0, 0.5, 0.0):
        backend.agrees(f, 1 - 2j, x)


def test_cmath(cpu):
    def f(c):
        return cmath.exp(c), cmath.log(c), cmath.sqrt(c.real), cmath.polar(c), cmath.rect(2, c.imag), cmath.isnan(c)

    for c in (-1 + 2j, 0j, 1000 + 0j, complex(1, np.inf)):
        cpu.agrees(f, c)


SHIFT, TABLE = np.complex64(2j), sample(np.complex128, 4)


def test_captured_values(cpu):
    cpu.agrees(lambda x: (x * SHIFT, TABLE[::-1] + cmath.exp(1j)), np.ones(4, np.float32))


def test_a_new_value_compiles_nothing():
    kernel = ty.kernel(lambda z, c: z * c)
    for c in (1j, 2 + 0j, -3.5j):
        np.testing.assert_array_equal(kernel(np.ones(3), c), [c] * 3)
    assert kernel.variant_count == 1


def store_python_complex(z):
    z.real[0] = 1j


def add_to_real(z):
    real = z.real
    real += z


@pytest.mark.parametrize(
    "function",
    [
        lambda z: z // 2,
        lambda z: np.floor(z),
        lambda z: float(z[0]),
        lambda z: z[0].item() < 1,
        store_python_complex,
        add_to_real,
    ],
)
def test_what_complex_numbers_lack(function):
    with pytest.raises(TypeError, match="complex"):
        ty.kernel(function)(sample(np.complex128, 3))


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    kernel = ty.kernel(lambda z: (z * 1j, z.imag, z.sum()))
    for length in (5, 20_000):
        z = torch.from_numpy(sample(np.complex64, length))[1:]
        torch.testing.assert_close(kernel(z), (z * 1j, z.imag, z.sum()), rtol=1e-4, atol=1e-4)
    with pytest.raises(TypeError, match="resolve_conj"):
        kernel(z.conj())
