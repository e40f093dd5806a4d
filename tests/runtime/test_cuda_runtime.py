"""The CUDA runtime against mock_cuda.cpp, which runs no kernels: what is checked is everything around them."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import tilery as ty

PRELUDE = """
import ctypes
from pytest import raises

class Controls(ctypes.Structure):
    names = "launches waits live_allocations modules context_depth capturing failing_check most_bytes"
    _fields_ = [(name, ctypes.c_int64) for name in names.split()]

driver = ctypes.CDLL("libcuda.so.1")
mock = Controls.in_dll(driver, "controls")
x, keys = ty.to_device(np.arange(1000.0), "cuda"), ty.to_device(np.arange(500), "cuda")

def gather(table, keys):
    return table[keys]

def fail_on_device(kernel):
    # Which check is the device's is the compiler's choice.
    source = kernel.compile(x, keys).ir()
    mock.failing_check = source.count(" check ")
"""


@pytest.fixture(scope="module")
def mock_folder(tmp_path_factory):
    roots = [Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))]
    roots += [root for folder in sys.path for root in Path(folder).glob("nvidia/cu*")]
    include = next((root / "include" for root in roots if (root / "include/cuda.h").exists()), None)
    if not include:
        pytest.skip("cuda.h is not installed")
    folder = tmp_path_factory.mktemp("mock")
    source = Path(__file__).with_name("mock_cuda.cpp")
    subprocess.run(
        ["g++", "-std=c++20", "-shared", "-fPIC", f"-I{include}", source, "-o", folder / "libcuda.so.1"], check=True
    )
    return folder


@pytest.fixture
def with_mock(run_script, mock_folder):
    def run(source):
        script = PRELUDE + textwrap.dedent(source) + "assert mock.context_depth == 0\n"
        run_script(script, LD_LIBRARY_PATH=f"{mock_folder}:{os.environ.get('LD_LIBRARY_PATH', '')}")

    return run


def test_compiling_holds_on_to_no_memory(with_mock):
    with_mock("""
        import gc

        class Heap(ctypes.Structure):
            _fields_ = [("before", ctypes.c_size_t * 7), ("in_use", ctypes.c_size_t), ("after", ctypes.c_size_t * 2)]

        mallinfo = ctypes.CDLL(None).mallinfo2
        mallinfo.restype = Heap

        def in_use_after(numbers):
            for k in numbers:
                ty.kernel(lambda x: x + k).compile(x).assembly
            gc.collect()
            return mallinfo().in_use

        settled = in_use_after(range(20))
        assert in_use_after(range(20, 80)) - settled < 60 * 1000
    """)


def test_arrays_go_to_the_device_and_come_back(with_mock):
    with_mock("""
        base = np.arange(60).reshape(3, 4, 5)
        for host in (base, base.T, base[::-1, 1:, ::2], base[:0], base.astype(">f4"), base.astype(ty.bfloat16),
                     np.array(2.5), np.arange(100_000)):
            there = ty.to_device(host, "cuda:1")
            assert (there.shape, there.dtype.name, there.device) == (host.shape, host.dtype.name, "cuda:1")
            assert np.array_equal(there.to_device("cuda:0").to_device("cpu"), host)
        half = ty.to_device(0.5, "cuda")
        assert (float(half), int(half), bool(half)) == (0.5, 0, True)
        view = ty.kernel(lambda x: x[::-3])(x)
        assert (view.shape, float(view[1])) == ((334,), 996)
        assert view.__cuda_array_interface__["strides"] == (-24,)
        assert x.__dlpack_device__() == (2, 0)
        assert "dltensor_versioned" in repr(x.__dlpack__(stream=1, max_version=(1, 0)))
        with raises(TypeError, match="to_device"):
            np.asarray(x)
        with raises(ValueError, match="from 0 to 1"):
            ty.to_device(base, "cuda:2")
        del there, half, view, x, keys
        assert mock.live_allocations == 0
    """)


def test_a_call_without_checks_does_not_wait_and_frees_what_it_allocates(with_mock):
    with_mock("""
        TAPS = np.ones(1000)
        kernel = ty.kernel(lambda x: (x - x.max()) * TAPS)
        live = mock.live_allocations
        y = kernel(x)
        assert (type(y), y.shape, y.device) == (ty.DeviceArray, (1000,), "cuda:0")
        assert (mock.launches > 0, mock.waits, mock.live_allocations) == (True, 0, live + 1)
        assert kernel.compile(x).config["cores"] == 114
        mock.most_bytes = 1000
        with raises(MemoryError, match="cuda:0"):
            kernel(x)
        assert mock.live_allocations == live + 1
    """)


def test_checks_are_raised_in_the_call_or_when_deferred_later(with_mock):
    with_mock("""
        now = ty.kernel(gather)
        fail_on_device(now)
        with raises(IndexError, match=r"table\\[keys\\]"):
            now(x, keys)
        now(x, keys)

        later = ty.kernel(gather, checks="deferred")
        waits = mock.waits
        fail_on_device(later)
        later(x, keys)
        assert (mock.waits, mock.modules) == (waits, 1)
        with raises(IndexError, match="earlier call"):
            ty.synchronize()
        ty.synchronize()

        fail_on_device(later)
        later(x, keys)
        driver.finish_queued_work()
        with raises(IndexError, match="earlier call"):
            later(x, keys)
        later(x, keys)
    """)


def test_checks_are_deferred_while_a_graph_is_captured(with_mock):
    with_mock("""
        kernel = ty.kernel(gather)
        fail_on_device(kernel)
        mock.capturing = True
        kernel(x, keys)
        mock.capturing = False
        with raises(IndexError, match="earlier call"):
            ty.synchronize()
    """)


def test_unused_code_is_unloaded_unless_a_graph_has_it(with_mock):
    with_mock("""
        import gc
        kept = ty.kernel(lambda x: x + 1)
        kept(x)
        mock.capturing = True
        ty.kernel(lambda x: x + 2)(x)
        mock.capturing = False
        for number in range(3, 6):
            ty.kernel(lambda x: x + number)(x)
        assert mock.modules == 5
        gc.collect()
        for _ in range(256):
            ty.kernel(kept.__wrapped__)(x)
        assert mock.modules == 2
    """)


def test_devices_do_not_mix(with_mock):
    with_mock("""
        with raises(ValueError, match="'table' is on cuda:0 but 'keys' is on cpu"):
            ty.kernel(gather)(x, np.arange(3))
        with raises(ValueError, match="(?s)'keys' is on cuda:1.*def gather"):
            ty.kernel(gather)(x, keys.to_device("cuda:1"))
        with raises(ValueError, match="target 'opencl'"):
            ty.kernel(gather, target="opencl")(x, keys)
        with raises(ValueError, match="which is sm_90a"):
            ty.kernel(gather, target="cuda:sm_80")(x, keys)
    """)


@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="there is a driver")
def test_a_missing_driver_is_an_error_with_a_remedy():
    with pytest.raises(RuntimeError, match="driver installed"):
        ty.to_device(np.ones(3), "cuda")
    ty.synchronize()


def test_host_arrays_do_not_go_to_a_gpu_unasked():
    with pytest.raises(ValueError, match="to_device"):
        ty.kernel(lambda x: x + 1, target="cuda")(np.ones(3))


def test_tuning_works_on_copies_in_device_memory(with_mock):
    with_mock("""
        def halve(x):
            x *= 0.5
            return x + 1

        tuning = ty.kernel(halve).tune(x, seconds=1.5)
        assert mock.launches > 0 and not tuning.rejected, tuning.rejected
        assert tuning.entries[0]["target"].startswith("cuda:sm_")
        assert (mock.live_allocations, mock.context_depth) == (2, 0)
        np.testing.assert_array_equal(x.to_device("cpu"), np.arange(1000.0))
    """)
