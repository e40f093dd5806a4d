"""What a first call and a warm call cost on the CPU, beside Numba.

As a program, `python -m bench.latency LIBRARY WORKLOAD` prints the seconds that one first call takes.
"""

import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

from bench.checking import Checker
from bench.options import Options
from bench.timing import Table, figure, verdict
from bench.workloads import TOLERANCES, WORKLOADS, Workload, error

FIRST_CALL_GOAL = 10  # Times faster than Numba's, in the median.
WARM_CALL_GOAL = 1


def _time_first_call(library: str, workload: Workload) -> float:
    """From after the library's import until the result is there, on small inputs so that compiling is all it shows."""
    inputs = workload.inputs(workload.shapes("small"))
    importlib.import_module(library)
    start = time.perf_counter()
    if library == "tilery":
        result = workload.function()(*inputs)
    else:
        result = getattr(importlib.import_module("bench.numba_kernels"), workload.name)(*inputs)
    seconds = time.perf_counter() - start
    if not error(result, workload.reference(inputs)) <= TOLERANCES["int64" if result.dtype.kind == "i" else "float32"]:
        sys.exit("the result is wrong")
    return seconds


def _in_fresh_process(library: str, workload: Workload) -> float:
    with tempfile.TemporaryDirectory() as empty_cache:
        return float(
            subprocess.check_output(
                [sys.executable, "-m", "bench.latency", library, workload.name],
                cwd=Path(__file__).parent.parent,
                env=os.environ | {"TILERY_CACHE_DIR": empty_cache, "NUMBA_CACHE_DIR": empty_cache},
            )
        )


def first_calls(options: Options, checker: Checker) -> None:
    numba_kernels = importlib.import_module("bench.numba_kernels") if "numba" in options.peers else None

    table = Table(
        "First call, in a fresh process with an empty cache: ms", ["workload", "tilery", "numba", "ratio", "goal"]
    )
    pairs = []
    for workload in options.workloads:
        with checker.attempt(workload.name):
            ours = statistics.median(_in_fresh_process("tilery", workload) for _ in range(3))
            theirs = _in_fresh_process("numba", workload) if hasattr(numba_kernels, workload.name) else None
            table.row(workload.name, figure(ours, 1e3), figure(theirs, 1e3), figure(theirs and theirs / ours, unit="x"))
            pairs += [(ours, theirs)] if theirs else []
    if pairs:
        ours, theirs = map(statistics.median, zip(*pairs, strict=True))
        ratio = theirs / ours
        table.row(
            "median", figure(ours, 1e3), figure(theirs, 1e3), figure(ratio, unit="x"), verdict(ratio, FIRST_CALL_GOAL)
        )


def add_into(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = a[i] + b[i]


def add(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a + b


def warm_calls(options: Options, checker: Checker) -> None:
    if "numba" not in options.peers:
        print("The warm call is left out, since it is timed beside Numba")
        return
    import numba

    import tilery as ty

    table = Table("Warm call on 8 elements: ns", ["function", "tilery", "numba", "ratio", "goal"])
    calls = 50_000
    for function, statement in ((add_into, "f(a, b, out)"), (add, "out = f(a, b)")):
        with checker.attempt(function.__name__):
            timers = []
            for compiled in (ty.kernel(function), numba.njit(function)):
                a, b = np.arange(8, dtype=np.float32), np.ones(8, np.float32)
                names = {"f": compiled, "a": a, "b": b, "out": np.zeros_like(a)}
                exec(statement, names)
                np.testing.assert_array_equal(names["out"], a + b)
                timers.append(timeit.Timer(statement, globals=names))
            turns = [[timer.timeit(calls) / calls for timer in timers] for _ in range(15)]
            ours, theirs = map(statistics.median, zip(*turns, strict=True))
            ratio = theirs / ours
            table.row(
                function.__name__,
                figure(ours, 1e9),
                figure(theirs, 1e9),
                figure(ratio, unit="x"),
                verdict(ratio, WARM_CALL_GOAL),
            )


if __name__ == "__main__":
    print(_time_first_call(sys.argv[1], WORKLOADS[sys.argv[2]]))
