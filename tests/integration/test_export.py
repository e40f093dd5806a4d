"""Exported libraries, called from C and through ctypes."""

import ctypes
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tilery as ty
from bench.workloads import TOLERANCES, WORKLOADS, error
from conftest import assert_same, has_gpu
from examples.softmax import softmax
from test_examples import RAGGED

ROOT = Path(__file__).parents[2]
OK, MISMATCH, CHECK_FAILED, OUT_OF_MEMORY, UNSUPPORTED = 0, 1, 2, 3, 5


class Array(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("shape", ctypes.c_int64 * 16),
        ("strides", ctypes.c_int64 * 16),
        ("owner", ctypes.c_void_p),
    )


class Library:
    def __init__(self, exported, device="cpu"):
        self.on_gpu, library, name = device == "cuda", ctypes.CDLL(exported.library), exported.header.stem
        self.run, self.error, self.free = (getattr(library, name + ending) for ending in ("", "_error", "_free"))
        self.error.restype = ctypes.c_char_p

    def status(self, *args):
        """Arrays stay where they are. The rest are ctypes's."""

        def passed(x):
            if not isinstance(x, np.ndarray | ty.DeviceArray):
                return x
            address = x.ctypes.data if isinstance(x, np.ndarray) else x.__cuda_array_interface__["data"][0]
            return ctypes.byref(Array(address, x.shape, x.strides))

        return self.run(*map(passed, args), *[0, None] * self.on_gpu)

    def result(self, like, *args):
        out = Array()
        args = [ty._core.transferred(ty._core.from_numpy(x), 0) if self.on_gpu else x for x in args]
        assert self.status(*args, ctypes.byref(out)) == OK, self.error()
        shape, strides = tuple(out.shape[: like.ndim]), tuple(out.strides[: like.ndim])
        facts = {"data": (out.data, False), "shape": shape, "strides": strides, "typestr": like.dtype.str, "version": 3}
        lent = type("Lent", (), {"__cuda_array_interface__" if self.on_gpu else "__array_interface__": facts})()
        copy = pytest.importorskip("cupy").asarray(lent).get() if self.on_gpu else np.array(lent)
        self.free(ctypes.byref(out))
        return copy


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not has_gpu():
        pytest.skip("there is no GPU")
    return request.param


def test_a_c_program_runs_without_python_or_llvm(tmp_path):
    softmax.export(tmp_path / "made", np.ones((1024, 1024), np.float32), target="cpu:x86-64-v3")
    folder = (tmp_path / "made").rename(tmp_path / "moved élsewhere")
    options = ["-std=c99", "-Wall", "-Wextra", "-Werror", f"-I{folder}", f"-L{folder}", f"-Wl,-rpath,{folder}"]
    subprocess.run(["cc", ROOT / "examples/c/softmax.c", *options, "-lty_softmax", "-o", tmp_path / "main"], check=True)
    assert subprocess.check_output([tmp_path / "main"], text=True, env={}) == "0.25\n"
    for line in subprocess.check_output(["ldd", tmp_path / "main"], text=True).splitlines():
        assert str(folder) in line or line.split(".so")[0].split("/")[-1].strip() in (
            *("linux-vdso", "ld-linux-x86-64", "libc", "libm", "libstdc++", "libgcc_s"),
        )
    older = os.environ | {"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2"}
    refused = subprocess.run([tmp_path / "main"], env=older, capture_output=True, text=True, check=False)
    assert refused.returncode == UNSUPPORTED
    assert "lacks instructions of x86-64-v3" in refused.stderr


@pytest.mark.parametrize("name", WORKLOADS)
def test_other_sizes_and_strides_are_served(name, device, tmp_path):
    workload = WORKLOADS[name]
    example = [ty.to_device(x, device) for x in workload.inputs(workload.shapes("small"))]
    library = Library(workload.function().export(tmp_path, *example), device)
    ranks = [x.ndim for x in example]
    for shapes in [workload.shapes("small"), *(each for each in RAGGED[name] if list(map(len, each)) == ranks)]:
        inputs = workload.inputs(shapes)
        want = workload.reference(inputs)
        if name == "heat_2d" and want.size == 0:
            continue  # Its slices clip, and the example's do not.
        like = np.empty((0,) * want.ndim, np.int64 if want.dtype.kind == "i" else np.float32)
        for given in (inputs, [np.asfortranarray(x[::-1])[::-1] for x in inputs]):
            assert error(library.result(like, *given), want) <= TOLERANCES[like.dtype.name], shapes


def test_checks_numbers_and_writes(device, tmp_path):
    @ty.kernel
    def pick(out, table, keys, scale, size):
        out[:] = table[keys] * scale
        return len(keys), out.sum(), np.zeros(size, np.float32)

    out, table, keys = (ty.to_device(x, device) for x in (np.zeros(3), np.arange(5.0), np.array([1, -1, 2])))
    library = Library(pick.export(tmp_path, out, table, keys, 2.0, 1, also=[(out, table, keys, 2.0, 2**45)]), device)
    count, total, zeros = ctypes.c_int64(), ctypes.c_double(), Array()

    def status(keys, size=1):
        numbers = ctypes.c_double(0.5), ctypes.c_int64(size), *map(ctypes.byref, (count, total, zeros))
        return library.status(out, table, ty.to_device(np.array(keys), device), *numbers)

    assert status([1, 7, 2]) == CHECK_FAILED
    assert b"IndexError: index 7 is out of bounds" in library.error()
    assert b"table[keys]" in library.error()
    assert status([1, 2]) == MISMATCH
    assert status([1, 2, 3], 2**45) == OUT_OF_MEMORY
    assert status([1, -1, 2]) == OK
    assert (count.value, total.value, zeros.shape[0]) == (3, 3.5, 1)
    assert_same(ty.to_device(out, "cpu"), np.array([0.5, 2, 1]))


def test_a_missing_or_different_gpu_is_refused(tmp_path):
    x = np.ones((64, 64), np.float32)
    library = Library(softmax.export(tmp_path, x, target="cuda:sm_87"), "cuda")
    assert library.status(x, ctypes.byref(Array())) == UNSUPPORTED


def test_what_cannot_be_exported(tmp_path):
    x = np.ones(3)
    with pytest.raises(ValueError, match="Pass name="):
        ty.kernel(lambda x: x).export(tmp_path, x)
    with pytest.raises(ty.CompileError, match="cannot print"):
        ty.kernel(lambda x: print(x[0])).export(tmp_path, x, name="f")
    with pytest.raises(ty.CompileError, match="Make it an argument"):
        ty.kernel(lambda y: x + y).export(tmp_path, x, name="f")
    with pytest.raises(TypeError, match="examples differ"):
        ty.kernel(lambda x, how: x + len(how)).export(tmp_path, x, "a", also=[(x, "bc")], name="f")
    with pytest.raises(ValueError, match="not for OpenCL"):
        softmax.export(tmp_path, x, target="opencl")
    assert list(tmp_path.iterdir()) == []
