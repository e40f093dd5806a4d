"""A seeded part of `make fuzz`."""

from pathlib import Path

import pytest

from conftest import has_gpu


@pytest.fixture
def fuzz(run_script):
    """Runs in a process of its own, since the fuzzer forks, which OpenCL and CUDA do not survive."""
    folder = str(Path(__file__).parents[1])
    return lambda source: run_script(source, f"import sys\nsys.path.append({folder!r})\nfrom fuzz import fuzzer\n")


@pytest.mark.parametrize(("device", "count"), [("cpu", 600), ("opencl", 30), ("cuda", 100)])
def test_random_kernels_agree_with_numpy(fuzz, device, count):
    if device == "cuda" and not has_gpu():
        pytest.skip("there is no GPU")
    assert "'same'" in fuzz(f"fuzzer.main('--device {device} --seed 0 --count {count} --jobs 1'.split())")


def test_a_planted_fault_is_found_and_shrunk(fuzz):
    printed = fuzz(
        """
        from tilery._trace.library import METHODS
        METHODS["max"] = METHODS["min"]
        cases = map(fuzzer.case_for, range(500))
        long = (case for case in cases if len(case.statements) > 3 and ".max(" in case.source())
        case, fault = next((case, fault) for case in long if (fault := fuzzer.outcomes([case], "cpu")[0]) != "same")
        small, fault = fuzzer.shrunk(case, fault, "cpu")
        print(fault[:6], len(small.statements) < len(case.statements), ".max(" in small.source())
        """
    )
    assert printed.split() == ["values", "True", "True"]
