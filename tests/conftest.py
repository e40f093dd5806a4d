"""Shared fixtures. `backend` runs one test body on every back end."""

import functools
import itertools
import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tilery as ty

os.environ["SCIPY_ARRAY_API"] = "1"  # SciPy reads it when it is imported.

RUN_TIME_ERRORS = (ArithmeticError, LookupError, ValueError, AssertionError, UnboundLocalError)


def pytest_configure(config):
    if "TILERY_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory(prefix="tilery-tests-")
        config.add_cleanup(folder.cleanup)
        os.environ["TILERY_CACHE_DIR"] = folder.name


@functools.cache
def has_gpu():
    try:
        ty.to_device(np.zeros(1), "cuda")
    except RuntimeError:
        return False
    return True


def leaves(tree):
    if isinstance(tree, dict):
        return [*tree, *leaves(tuple(tree.values()))]
    return [leaf for part in tree for leaf in leaves(part)] if isinstance(tree, tuple | list) else [tree]


def map_leaves(function, tree):
    if isinstance(tree, dict):
        return {key: map_leaves(function, part) for key, part in tree.items()}
    if isinstance(tree, list):
        return [map_leaves(function, part) for part in tree]
    if not isinstance(tree, tuple):
        return function(tree)
    parts = [map_leaves(function, part) for part in tree]
    return tree._make(parts) if hasattr(tree, "_make") else tuple(parts)


def assert_same(got, want, tolerance=None, label=""):
    """Equal in dtype and shape, and in value within `tolerance` times the dtype's epsilon."""
    if not isinstance(want, np.ndarray | np.generic | int | float | complex):
        assert got == want, label
        return
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), label
    for name in want.dtype.names or ():
        assert_same(got[name], want[name], tolerance, f"{label}, field {name}")
    if want.dtype.names:
        return
    if want.dtype.kind in "biuU":
        np.testing.assert_array_equal(got, want, err_msg=label)
        return
    if want.dtype.kind == "c":
        # Without a tolerance, each part may err in proportion to the other.
        assert_same(np.stack([got.real, got.imag]), np.stack([want.real, want.imag]), tolerance, label)
        return
    info = ml_dtypes.finfo(want.dtype.type)
    epsilon = float(info.eps)
    got, want = got.astype(np.float64), want.astype(np.float64)
    if tolerance is None:
        # Room for sums in another order, whose error goes with their terms rather than their result.
        relative = epsilon * (4 if epsilon > 1e-4 else 64)
        absolute = relative * np.abs(want[np.isfinite(want)]).max(initial=0)
    else:
        relative, absolute = epsilon * tolerance, float(info.smallest_subnormal) * tolerance
    np.testing.assert_allclose(got, want, relative, absolute, err_msg=label)
    if tolerance == 0:
        np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]), err_msg=label)


class Backend:
    def __init__(self, name):
        self.name = name
        self.on_gpu = name == "cuda" and has_gpu()
        self._kernels = {}

    def kernel(self, function, **options):
        """A callable that takes and gives NumPy arrays."""
        key = function, *((name, str(value) if isinstance(value, dict) else value) for name, value in options.items())
        if key not in self._kernels:
            if self.name != "cuda":
                self._kernels[key] = ty.kernel(function, target=self.name, **options)
            elif self.on_gpu:
                self._kernels[key] = functools.partial(_call_on_gpu, ty.kernel(function, target="cuda", **options))
            else:
                self._kernels[key] = functools.partial(_compile_for_gpus, ty.kernel(function, **options), set())
        return self._kernels[key]

    def agrees(self, function, *args, tolerance=None, **options):
        """Asserts NumPy's results, effects on the arguments, or type of exception."""
        memory = [_owner(arg) for arg in leaves(args) if isinstance(arg, np.ndarray) and arg.flags.writeable]
        before = [array.copy() for array in memory]
        reference = ty.kernel(function, interpret=True) if "tile" in function.__code__.co_names else function

        def restore():
            for array, saved in zip(memory, before, strict=True):
                array[...] = saved

        try:
            with np.errstate(all="ignore"):
                want = map_leaves(lambda x: x.copy() if isinstance(x, np.ndarray) else x, reference(*args))
        except RUN_TIME_ERRORS as error:
            restore()
            with pytest.raises(type(error)):
                self.kernel(function, **options)(*args)
            restore()
            return
        after = [array.copy() for array in memory]
        restore()
        got = self.kernel(function, **options)(*args)
        assert map_leaves(lambda _: None, got) == map_leaves(lambda _: None, want), "the results' structure"
        for k, (a, b) in enumerate(zip(leaves(got), leaves(want), strict=True)):
            assert self.on_gpu or type(a) is type(b), f"result {k}"
            assert_same(a, b, tolerance, f"result {k}")
        for k, (a, b) in enumerate(zip(memory, after, strict=True)):
            assert_same(a, b, tolerance, f"array argument {k}")
        restore()


def _owner(array):
    """The array that a view is of, in which stray writes would show."""
    return array.base if isinstance(array.base, np.ndarray) and array.base.dtype == array.dtype else array


def _call_on_gpu(kernel, *args):
    arrays = [arg for arg in leaves(args) if isinstance(arg, np.ndarray)]
    plain = all(a.flags.aligned and a.flags.writeable and a.dtype.isnative for a in arrays)
    if not plain or any(np.shares_memory(a, b) for a, b in itertools.combinations(arrays, 2) if a is not b):
        pytest.skip("a DeviceArray cannot stand for these arguments")
    # Unlike ty.to_device, this keeps the strides.
    moved = {id(array): ty._core.transferred(ty._core.from_numpy(array), 0) for array in arrays}
    result = kernel(*map_leaves(lambda arg: moved.get(id(arg), arg), args))
    for array in arrays:
        array[...] = ty.to_device(moved[id(array)], "cpu")
    return map_leaves(lambda x: ty.to_device(x, "cpu") if isinstance(x, ty.DeviceArray) else x, result)


def _compile_for_gpus(kernel, compiled, *args):
    """Without a GPU, each signature is compiled with NVRTC, and the CPU gives the results."""
    signature = tuple((type(a), getattr(a, "dtype", None), getattr(a, "ndim", None)) for a in leaves(args))
    if signature not in compiled:
        compiled.add(signature)
        for target in ("cuda:sm_80", "cuda:sm_90a"):
            assert kernel.compile(*args, target=target).config["backend"] == "cuda"
    return kernel(*args)


@pytest.fixture(params=["cpu", "cpu:x86-64", "cpu:x86-64-v3", "opencl", "cuda"])
def backend(request):
    """A test may choose its own with `parametrize("backend", names, indirect=True)`."""
    needed = {"cpu:x86-64-v3": " avx2 ", "cpu:x86-64-v4": " avx512vl "}.get(request.param, "")
    if needed not in Path("/proc/cpuinfo").read_text():
        pytest.skip(f"this CPU lacks {needed.strip()}")
    return Backend(request.param)


@pytest.fixture(autouse=True)
def same_draws_in_any_order(request):
    """A module's `rng` starts afresh in each test."""
    if hasattr(request.module, "rng"):
        request.module.rng = np.random.default_rng(0)


@pytest.fixture
def cpu():
    """For wide sweeps of rules that the front end settles alike for every back end."""
    return Backend("cpu")


@pytest.fixture
def run_script(tmp_path):
    """Runs Python source in a process of its own, with its own disk cache, and returns what it printed."""

    def run(source, prelude="import numpy as np\nimport tilery as ty\n", **environment):
        script = tmp_path / "script.py"
        script.write_text(prelude + textwrap.dedent(source))
        own = {"PYTHONPATH": str(Path(ty.__file__).parents[1]), "TILERY_CACHE_DIR": str(tmp_path / "cache")}
        done = subprocess.run(
            [sys.executable, script], env=os.environ | own | environment, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
