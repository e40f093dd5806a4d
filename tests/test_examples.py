"""The examples against NumPy in float64."""

import functools

import numpy as np
import pytest

import tilery as ty
from bench.workloads import EXAMPLES, TOLERANCES, WORKLOADS, error

RAGGED = {
    "softmax": [((37, 1001),), ((1, 1),), ((301, 7),), ((3, 5, 67),), ((2, 70001),), ((0, 33),)],
    "layer_norm": [((rows, width), (width,), (width,)) for rows, width in [(37, 1001), (301, 7), (2, 70001), (0, 33)]],
    "matmul": [((m, k), (k, n)) for m, k, n in [(131, 259, 67), (1, 33, 1), (19, 1, 301), (3, 5, 7), (21, 0, 23)]],
    "heat_2d": [((77, 131),), ((33, 33),), ((20, 301),)],
    "stress_3x3": [((1001, 3, 3),), ((1, 3, 3),), ((17, 3, 3),), ((0, 3, 3),)],
}


def assert_right(result, reference, dtype):
    assert (result.dtype, result.shape) == (dtype, reference.shape)
    assert error(result, reference) <= TOLERANCES[np.dtype(dtype).name]


@functools.lru_cache(maxsize=1)
def listed(name):
    workload = WORKLOADS[name]
    inputs = workload.inputs(workload.cpu)
    return inputs, workload.reference(inputs)


@pytest.fixture(params=EXAMPLES, scope="module")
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


def test_listed_cpu_sizes(backend, workload):
    inputs, reference = listed(workload.name)
    assert_right(run(backend, workload, inputs), reference, np.float32)


def test_listed_gpu_sizes(workload):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    from bench.checking import Checker
    from bench.gpu import Gpu

    inputs = Gpu("cuda", Checker()).inputs(workload, workload.gpu)
    result = workload.function()(*inputs)
    assert result.dtype == inputs[0].dtype
    # A band of the first argument's rows gives a band of the result's, and NumPy is too slow for the whole.
    rest = [x.double().cpu().numpy() for x in inputs[1:]]
    band = 160
    for start in np.linspace(0, len(inputs[0]) - band, 5).astype(int):
        reference = workload.reference([inputs[0][start : start + band].double().cpu().numpy(), *rest])
        rows = result[start : start + len(reference)].double().cpu().numpy()
        assert error(rows, reference) <= TOLERANCES[workload.gpu_dtype]


def test_matmul_refuses_mismatched_shapes(backend):
    with pytest.raises(AssertionError, match="inner dimensions"):
        run(backend, WORKLOADS["matmul"], [np.ones((30, 40), np.float32), np.ones((50, 30), np.float32)])
