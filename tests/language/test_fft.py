"""np.fft."""

import numpy as np
import pytest

import tilery as ty
from language.samples import fenced, normal

runs_everywhere = pytest.mark.parametrize("backend", ["cpu", "opencl", "cuda"], indirect=True)


def signal(*shape, dtype=np.complex128):
    return (normal(*shape, dtype=np.float64) + 1j * normal(*shape, dtype=np.float64, seed=1)).astype(dtype)


def forward(z):
    return np.fft.fft(z)


# Every radix as the first pass and as a later one, other small factors, and large primes.
@pytest.mark.parametrize(
    "n", [1, 2, 3, 4, 6, 13, 25, 32, 49, 98, 128, 4096, 768, 840, 1001, 976, 67, 97, 4099, 2**17, 3**9]
)
def test_lengths_and_accuracy(cpu, n):
    z = signal(n)
    exact = np.fft.fft(z.astype(np.clongdouble))
    error = np.linalg.norm(cpu.kernel(forward)(fenced(z, "last")) - exact) / np.linalg.norm(exact)
    assert error < 4 * np.finfo(float).eps


@pytest.mark.parametrize("shape", [(3, 8192), (3, 101), (40, 8)])
def test_batches(backend, shape):
    backend.agrees(forward, signal(*shape, dtype=np.complex64))


@runs_everywhere
@pytest.mark.parametrize("n", [2, 45, 88, 134, 10_000])
def test_real_transforms(backend, n):
    backend.agrees(lambda x, z: (np.fft.rfft(x), np.fft.irfft(z, len(x))), signal(n).real, signal(n // 2 + 1))


@runs_everywhere
def test_several_axes(backend):
    backend.agrees(lambda z: np.fft.ifft2(z), signal(67, 20, dtype=np.complex64))
    backend.agrees(lambda x: np.fft.irfftn(np.fft.rfftn(x) * 1j, norm="ortho"), signal(6, 20, 18).real.T)


@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
def test_keywords(cpu, norm):
    def f(z, n, norm):
        return np.fft.ifft(z, n, 0, norm), np.fft.hfft(z[0], n=n, norm=norm), np.fft.ihfft(z.real, n, norm=norm)

    for n in (32, 8):
        cpu.agrees(f, signal(20, 20), n, norm)


def test_shapes_and_out(cpu):
    def f(x, out):
        return np.fft.rfft2(x, s=(4, -1), axes=(1, 0)), np.fft.fftn(x, axes=(0,), out=out)

    cpu.agrees(f, signal(8, 3).real, signal(8, 3))


@pytest.mark.parametrize("dtype", [bool, np.int16, np.float16, np.float32])
def test_dtypes(cpu, dtype):
    cpu.agrees(lambda x: (np.fft.fft(x), np.fft.irfft(x)), np.arange(5).astype(dtype))


@runs_everywhere
def test_in_loops(backend):
    def f(z, frames):
        for _ in range(frames):
            z = np.fft.fft(z, norm="ortho") * 1j
        out = np.zeros((frames, 32))
        for i in ty.grid(frames):
            out[i] = abs(np.fft.fft(z[i : i + 32], 32))
        return out

    backend.agrees(f, signal(64), 6)


def test_a_length_that_varies(cpu):
    def f(z):
        out = np.zeros((len(z), len(z)))
        for i in range(1, len(z)):
            out[i, :i] = np.fft.irfft(z[:i], i)
        return out

    cpu.agrees(f, signal(20))


def test_helpers(cpu):
    def f(x, d):
        shifted = np.fft.fftshift(x), np.fft.ifftshift(x), np.fft.fftshift(x, axes=1)
        return np.fft.fftfreq(len(x), d), np.fft.fftfreq(x.shape[1]), np.fft.rfftfreq(len(x), d=d), shifted

    for d in (0.1, 0.0):
        cpu.agrees(f, signal(5, 20), d)


def test_errors_and_empty_batches(cpu):
    for shape in ((0,), (0, 4)):
        cpu.agrees(forward, signal(*shape))
    cpu.agrees(lambda z: np.fft.fft(z, norm="unit"), signal(4))
    cpu.agrees(lambda z: np.fft.irfft(z), signal(1))
    with pytest.raises(TypeError, match="real"):
        cpu.kernel(lambda z: np.fft.rfft(z))(signal(4))
    with pytest.raises(ValueError, match="at most"):
        cpu.kernel(lambda z: np.fft.fft(z, 2**40))(signal(4))


def test_powers_of_two_share_their_code():
    kernel = ty.kernel(forward)
    for n in (2**13, 2**14, 2**15):
        kernel(signal(n))
    assert kernel.variant_count == 1
