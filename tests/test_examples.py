"""The examples against NumPy in float64."""

import functools
from types import SimpleNamespace

import numpy as np
import pytest

import tilery as ty
from bench.workloads import TOLERANCES, WORKLOADS, error

RAGGED = {
    "softmax": [((37, 1001),), ((1, 1),), ((301, 7),), ((3, 5, 67),), ((2, 70001),), ((0, 33),)],
    "layer_norm": [((rows, width), (width,), (width,)) for rows, width in [(37, 1001), (301, 7), (2, 70001), (0, 33)]],
    "matmul": [((m, k), (k, n)) for m, k, n in [(131, 259, 67), (1, 33, 1), (19, 1, 301), (3, 5, 7), (21, 0, 23)]],
    "heat_2d": [((77, 131),), ((33, 33),), ((20, 301),)],
    "stress_3x3": [((1001, 3, 3),), ((1, 3, 3),), ((17, 3, 3),), ((0, 3, 3),)],
    "bias_gelu": [((rows, width), (width,)) for rows, width in [(37, 1001), (301, 7), (0, 33)]],
    "cross_entropy": [((rows, width), (rows,)) for rows, width in [(37, 1001), (301, 7), (2, 70001)]],
    "column_variance": [((1001, 37),), ((3, 301),), ((70001, 5),)],
    "strided_norm": [((19, 37, 67),), ((1, 1, 1),), ((301, 2, 5),)],
    "add_transposed": [((m, n), (n, m)) for m, n in [(131, 259), (1, 70), (5, 301), (0, 33)]],
    "linear_gelu": [((m, k), (k, n), (n,)) for m, k, n in [(131, 59, 67), (1, 33, 301), (3, 5, 7)]],
    "causal_attention": [(shape,) * 3 for shape in [(2, 3, 131, 24), (1, 1, 1, 64), (1, 2, 300, 5)]],
    "nbody": [((301, 3),), ((2, 3),), ((17, 2),)],
    "nearest_centre": [((n, k), (c, k)) for n, c, k in [(1001, 37, 16), (19, 301, 33), (70, 1, 3)]],
}


def assert_right(result, reference, dtype):
    dtype = np.int64 if reference.dtype.kind == "i" else dtype
    assert (result.dtype, result.shape) == (dtype, reference.shape)
    assert error(result, reference) <= TOLERANCES[np.dtype(dtype).name]


@functools.lru_cache(maxsize=1)
def listed(name):
    workload = WORKLOADS[name]
    inputs = workload.inputs(workload.cpu)
    return inputs, workload.reference(inputs)


@pytest.fixture(params=WORKLOADS, scope="module")
def workload(request):
    return WORKLOADS[request.param]


def run(backend, workload, inputs):
    return backend.kernel(workload.function().__wrapped__)(*inputs)


def test_ragged_sizes(backend, workload):
    for shapes in RAGGED[workload.name]:
        inputs = workload.inputs(shapes)
        assert_right(run(backend, workload, inputs), workload.reference(inputs), np.float32)


@pytest.mark.parametrize("dtype", [np.float64, np.float16, ty.bfloat16])
def test_other_dtypes(backend, workload, dtype):
    if workload.name == "stress_3x3" and dtype != np.float64:
        pytest.skip("NumPy's linalg has no 16-bit floats")
    inputs = workload.inputs(RAGGED[workload.name][0], dtype)
    assert_right(run(backend, workload, inputs), workload.reference(inputs), dtype)


def test_reversed_and_transposed_layouts(backend, workload):
    inputs = [np.asfortranarray(x)[::-1] for x in workload.inputs(RAGGED[workload.name][0])]
    assert_right(run(backend, workload, inputs), workload.reference(inputs), np.float32)


@pytest.mark.parametrize("backend", ["cpu", "cpu:x86-64-v3", "cuda"], indirect=True)
def test_listed_cpu_sizes(backend, workload):
    inputs, reference = listed(workload.name)
    assert_right(run(backend, workload, inputs), reference, np.float32)


def test_listed_gpu_sizes(workload):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    from bench.checking import Checker
    from bench.gpu import Gpu

    gpu = Gpu(SimpleNamespace(rehearse=False), Checker())
    inputs = gpu.inputs(workload, workload.gpu)
    result = workload.function()(*inputs)
    assert result.dtype == (torch.int64 if workload.name == "nearest_centre" else inputs[0].dtype)
    error_of, tolerance = gpu.judge(workload, inputs)
    assert error_of(result) <= tolerance


def test_the_plain_definition_compiles_as_it_stands(workload):
    inputs = workload.inputs(RAGGED[workload.name][0])
    assert_right(workload.plain()(*inputs), workload.reference(inputs), np.float32)


def test_matmul_refuses_mismatched_shapes(backend):
    with pytest.raises(AssertionError, match="inner dimensions"):
        run(backend, WORKLOADS["matmul"], [np.ones((30, 40), np.float32), np.ones((50, 30), np.float32)])
