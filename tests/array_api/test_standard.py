"""Each function of the namespace beside array-api-strict, the standard's reference implementation."""

import inspect

import array_api_strict as strict
import numpy as np
import pytest

import tilery as ty
import tilery.array as xp
from conftest import assert_same, leaves
from language.samples import integers, normal

REALS, WHOLE, FLAGS = normal(3, 20, dtype=np.float64), integers(1, 9, 3, 20, dtype=np.int16), normal(3, 20) > 0
SPECIAL = np.array([0.0, -0.0, 0.5, -2.5, np.inf, -np.inf, np.nan, 1, -1], np.float32)
COMPLEX = (REALS + 1j * REALS[::-1]).astype(np.complex64)
SQUARE = normal(2, 5, 5, dtype=np.float64) + 4 * np.eye(5)
TALL = normal(2, 7, 4, dtype=np.float64)
ELEMENTWISE = sorted(
    set(dir(strict._elementwise_functions)) & set(dir(xp._elementwise)) & set(strict.__all__) - {"clip"}
)


def agree(device, function, *arrays):
    with np.errstate(all="ignore"):
        want = function(strict, *(strict.asarray(a, copy=True) for a in arrays))
    got = function(xp, *(xp.asarray(a, device=device, copy=True) for a in arrays))
    assert getattr(got, "_fields", None) == getattr(want, "_fields", None)
    for ours, theirs in zip(leaves(got), leaves(want), strict=True):
        assert ours.device.startswith(device)
        assert_same(ty.to_device(ours, "cpu"), np.from_dlpack(theirs))


def test_every_name_and_parameter_of_the_standard():
    for ours, theirs in ((xp, strict), (xp.linalg, strict.linalg)):
        for name in (name for name in theirs.__all__ if name != "fft" and "strict" not in name.lower()):
            reference = getattr(theirs, name)
            if inspect.isfunction(reference):
                parameters = [inspect.signature(f).parameters.values() for f in (getattr(ours, name), reference)]
                named = [{(p.name, p.kind) for p in each if p.kind != p.POSITIONAL_ONLY} for each in parameters]
                assert named[0] == named[1], name
            elif name != "__version__":
                assert hasattr(ours, name), name


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_elementwise(device, name):
    arity = len(inspect.signature(getattr(strict, name)).parameters)
    floats = SPECIAL[[0, 2, 3, 7]] if name == "floor_divide" else SPECIAL
    samples = [(floats[:, None], floats), (WHOLE, WHOLE[0]), (FLAGS, FLAGS[::-1]), (COMPLEX, COMPLEX[1])]
    accepted = 0
    for sample in (
        [samples[1]] if "shift" in name else samples[: 4 if device == "cpu" else 2 + name.startswith("logical")]
    ):
        try:
            agree(device, lambda m, *x: getattr(m, name)(*x), *sample[:arity])
            accepted += 1
        except TypeError as error:
            assert "dtypes are allowed" in str(error)
    assert accepted or name == "imag"


def assign(m, x, key, value):
    x[key] = value
    return x


def in_place(m, x, y):
    view = x[1:, ::2]
    view += y[1:, ::2]
    view **= 2
    x //= 3
    return x


CASES = {
    "operators": (
        lambda m, a, b: (a + b, 2 - a, a / 3, -a, abs(b), a**2, 2.0**b, a % b, a <= b, a @ b.T),
        REALS,
        REALS[::-1],
    ),
    "bit operators": (lambda m, a: (a & 3, 1 << a, a >> 1, ~a, a ^ a[0, :], a // 2, a**a, a == 4), WHOLE),
    "promotion": (
        lambda m, a, b, z: (a * m.astype(a, m.uint8), b * 1j, z + m.astype(b, m.float64)[0]),
        WHOLE,
        SPECIAL,
        COMPLEX,
    ),
    "in place": (in_place, WHOLE, WHOLE[::-1]),
    "basic index": (lambda m, a: (a[1, -2], a[..., None, ::-3], a[:0, :], a[-1, 2:9], a.mT), REALS),
    "index arrays": (lambda m, a, i: (a[i % 3, i], a[a > 0], a[1, i[0, :]]), REALS, WHOLE.astype(np.int64)),
    "assignment": (lambda m, a, b: assign(m, assign(m, a, (0, slice(None)), b[2, :]), a < 0, 7), REALS, REALS),
    "clip": (
        lambda m, a, b: (m.clip(a, -1, 0.5), m.clip(b, b[0, :], 99999), m.clip(a), m.where(a > 0, a, 0)),
        REALS,
        WHOLE,
    ),
    "like": (
        lambda m, a: (m.zeros_like(a), m.ones_like(a, dtype=m.bool), m.full_like(a, 3), m.tril(a, k=2), m.triu(a)),
        WHOLE,
    ),
    "ranges": (
        lambda m, a: (
            m.arange(2, 30, 3, device=a.device),
            m.arange(1.5, dtype=m.float32, step=0.25, device=a.device),
            m.linspace(0, 1 + 2j, 7, endpoint=False, device=a.device),
            m.eye(3, 4, k=1, device=a.device),
            m.full((2, 1), 2.5, device=a.device),
            m.meshgrid(a[0, :], a[:, 0], a[1, :2]),
        ),
        REALS,
    ),
    "views": (
        lambda m, a: (
            m.reshape(a, (6, -1)),
            m.reshape(a.T, (60,)),
            m.permute_dims(m.expand_dims(a, axis=1), (2, 0, 1)),
            m.squeeze(a[:1, :], axis=0),
            m.flip(a, axis=1),
            m.moveaxis(a, 0, -1),
            m.broadcast_arrays(a[:, :1], a[0, :]),
            m.unstack(a),
        ),
        REALS,
    ),
    "joining": (
        lambda m, a: (
            m.concat((a, a[:, :2]), axis=1),
            m.concat([a, a], axis=None),
            m.stack((a, -a), axis=-1),
            m.roll(a, 7),
        ),
        WHOLE,
    ),
    "repeating": (
        lambda m, a: (
            m.tile(a, (2, 1, 3)),
            m.repeat(a, 2),
            m.repeat(a, a[:, 0], axis=0),
            m.roll(a, (1, -3), axis=(0, 1)),
        ),
        WHOLE,
    ),
    "reductions": (
        lambda m, a, b: (
            *(m.sum(b), m.prod(a, axis=0), m.min(a, axis=1, keepdims=True), m.max(b), m.mean(a, axis=(0, 1))),
            *(m.var(a, axis=1, correction=1), m.std(a), m.any(a > 2, axis=0), m.all(b), m.count_nonzero(b - 1, axis=1)),
            *(m.argmax(a), m.argmin(b, axis=0), m.sum(a[:0, :], axis=0), m.sum(b, dtype=m.int8)),
        ),
        REALS,
        WHOLE,
    ),
    "running": (
        lambda m, a: (
            m.cumulative_sum(a, axis=1, include_initial=True),
            m.cumulative_prod(a[:, 0]),
            m.diff(a, n=2, append=a),
        ),
        WHOLE,
    ),
    "sorting": (
        lambda m, a: (m.sort(a), m.sort(a, axis=0, descending=True), m.argsort(a), m.argsort(a, descending=True)),
        WHOLE,
    ),
    "searching": (
        lambda m, a, i: (
            *(m.nonzero(a > 4), m.searchsorted(m.sort(a[0, :]), a, side="right"), m.isin(a, a[0, :2]), m.isin(3, a)),
            *(m.take(a, i[0, :], axis=1), m.take_along_axis(a, i)),
        ),
        WHOLE,
        WHOLE.astype(np.int64),
    ),
    "sets": (lambda m, a: m.unique_all(a), WHOLE),
    "complex sets": (lambda m, z: m.unique_inverse(m.round(z)), COMPLEX),
    "empty mask": (lambda m, a: a[a[:0, 0] > 0], REALS),
    "sets with NaN": (lambda m, a: m.unique_counts(m.concat((a, a))), SPECIAL[1:]),
    "products": (
        lambda m, a, z: (
            m.tensordot(a, a, axes=((0, 2), (0, 1))),
            m.vecdot(z, z[0, :]),
            m.linalg.outer(z[0, :], z[:, 0]),
        ),
        SQUARE,
        COMPLEX,
    ),
    "solving": (
        lambda m, a: (
            *(m.linalg.inv(a), m.linalg.det(a), m.linalg.solve(a, a[0, 0, :]), m.linalg.matrix_power(a, -3)),
            *(
                m.linalg.cholesky(a @ a.mT, upper=True),
                m.linalg.trace(a, offset=1),
                m.linalg.cross(a[..., :3], a[..., 2:]),
            ),
        ),
        SQUARE,
    ),
    "slogdet": (lambda m, a: m.linalg.slogdet(a), SQUARE),
    "spectra": (
        lambda m, a: (
            m.linalg.svdvals(a),
            m.linalg.pinv(a.mT),
            m.linalg.matrix_rank(a @ a.mT),
            m.linalg.eigvalsh(a.mT @ a),
        ),
        TALL,
    ),
    "norms": (
        lambda m, a: (
            *(m.linalg.matrix_norm(a, ord=order) for order in ("fro", "nuc", 1, -2, m.inf)),
            *(m.linalg.vector_norm(a, axis=(0, 2), ord=order) for order in (0, 1, 2, 3.5, -m.inf)),
        ),
        TALL,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_functions(device, name):
    agree(device, *CASES[name])


@pytest.mark.parametrize("name", CASES)
def test_functions_whose_operands_are_pending(always_lazy, name):
    function, *arrays = CASES[name]
    agree("cpu", lambda m, *x: function(m, *(+a for a in x)), *arrays)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_decompositions_rebuild_their_matrices(device, dtype):
    a = (TALL + 1j * TALL[::-1] if dtype is np.complex128 else TALL).astype(dtype)
    a[1, :, 2] = a[1, :, 0]
    x = xp.asarray(a, device=device)

    def assert_near(got, want):
        np.testing.assert_allclose(ty.to_device(got, "cpu"), want, atol=300 * np.finfo(dtype).eps)

    u, s, vh = xp.linalg.svd(x)
    q, r = xp.linalg.qr(x)
    values, vectors = xp.linalg.eigh(xp.conj(x.mT) @ x - 3)
    assert_near(u[..., :4] * s[:, None] @ vh, a)
    assert_near(q @ xp.triu(r), a)
    assert_near(vectors * values[:, None] @ xp.conj(vectors.mT), a.mT.conj() @ a - 3)
    for basis in (u, vh, q, vectors):
        assert_near(xp.conj(basis.mT) @ basis, np.stack([np.eye(basis.shape[-1])] * 2))


def test_eig_is_complex_and_only_on_the_cpu():
    values, vectors = xp.linalg.eig(xp.asarray(SQUARE))
    assert_same(np.asarray(vectors * values[:, None]), SQUARE @ np.asarray(vectors))
    with pytest.raises(NotImplementedError, match="only on the CPU"):
        xp.linalg.eigvals(xp.asarray(SQUARE, device="opencl"))


def test_types_and_inspection():
    info, reference = xp.__array_namespace_info__(), strict.__array_namespace_info__()
    assert list(info.dtypes(kind="integral")) == list(reference.dtypes(kind="integral"))
    assert (info.default_device(), info.default_dtypes()["indexing"]) == ("cpu", xp.int64)
    assert {"cpu", "opencl"} <= set(info.devices())
    assert (xp.finfo(xp.complex64).eps, xp.iinfo(xp.zeros(1, dtype=xp.int8)).min) == (2.0**-23, -128)
    assert xp.result_type(xp.uint8, xp.zeros(1, dtype=xp.int8), 3) == xp.int16
    assert xp.isdtype(xp.bfloat16, "real floating") and not xp.can_cast(xp.int64, xp.int32)
    assert xp.zeros(1).__array_namespace__(api_version="2025.12") is xp
