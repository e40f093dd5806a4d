"""The workloads' definitions compile as they stand, with NumPy for their namespace."""

import numpy as np
import pytest

from bench.workloads import TOLERANCES, WORKLOADS, error


@pytest.mark.parametrize("name", WORKLOADS)
def test_definition(backend, name):
    workload = WORKLOADS[name]
    # Equal extents stay equal, and the short ones are those of vectors and small matrices.
    inputs = workload.inputs(tuple(tuple(n if n <= 16 else 35 + n % 23 for n in shape) for shape in workload.cpu))
    result = backend.kernel(lambda *arrays: workload.define(np, *arrays))(*inputs)
    assert error(result, workload.reference(inputs)) <= TOLERANCES[result.dtype.name]
