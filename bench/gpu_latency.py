"""What a first call and a warm call cost on a GPU, beside Helion and Triton.

As a program, `python -m bench.gpu_latency LIBRARY WORKLOAD` prints the seconds that one first call takes.
"""

import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

import tilery as ty
from bench.checking import Checker
from bench.gpu import Gpu, inputs_on
from bench.latency import add_into
from bench.options import Options
from bench.peers import SPECIALITIES
from bench.timing import Calls, Table, figure, verdict
from bench.workloads import WORKLOADS, Workload

GOAL = 3  # Times faster than the peer, for both.
CACHES = ("TILERY_CACHE_DIR", "HELION_CACHE_DIR", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "CUDA_CACHE_PATH")


def _time_first_call(library: str, workload: Workload) -> float:
    """From after the library's import until the result is there."""
    inputs = inputs_on("cuda", workload, workload.gpu)
    module = importlib.import_module("bench.helion_workloads") if library == "helion" else None
    torch.cuda.synchronize()
    start = time.perf_counter()
    (module.untuned(workload.name) if module else workload.function())(*inputs)
    torch.cuda.synchronize()
    return time.perf_counter() - start


def _in_fresh_process(library: str, name: str) -> float:
    with tempfile.TemporaryDirectory() as empty:
        command = [sys.executable, "-m", "bench.gpu_latency", library, name]
        root, caches = Path(__file__).parent.parent, dict.fromkeys(CACHES, empty)
        return float(subprocess.check_output(command, cwd=root, env=os.environ | caches).split()[-1])


def first_calls(options: Options, checker: Checker) -> None:
    if "helion" not in options.peers or options.rehearse:
        print("The first call is left out, since it is timed on a GPU beside Helion")
        return
    table = Table(
        "First call, in a fresh process with empty caches: ms", ["workload", "tilery", "helion", "ratio", "goal"]
    )
    names = SPECIALITIES["helion"]
    # Importing torch takes most of each process's time.
    with ThreadPoolExecutor(max(1, os.cpu_count() // 3)) as pool:
        columns = [list(pool.map(_in_fresh_process, [library] * len(names), names)) for library in ("tilery", "helion")]
    rows = zip([*names, "median"], *([*column, statistics.median(column)] for column in columns), strict=True)
    for name, ours, theirs in rows:
        goal = verdict(theirs / ours, GOAL if name == "median" else None)
        table.row(name, figure(ours, 1e3), figure(theirs, 1e3), figure(theirs / ours, unit="x"), goal)


def warm_call(options: Options, checker: Checker) -> None:
    gpu = Gpu(options, checker)
    table = Table("Warm call on 8 elements: µs", ["function", "tilery", "torch", "triton", "ratio", "goal"])
    with gpu.device:
        a, b, out = torch.arange(8.0), torch.ones(8), torch.empty(8)
    kernel = ty.kernel(add_into)
    calls: Calls = {"tilery": lambda: kernel(a, b, out), "torch": lambda: torch.add(a, b, out=out)}
    if gpu.is_real:
        from bench.triton_kernel import add_block

        calls["triton"] = lambda: add_block[(1,)](a, b, out, 8, block=32)
    for call in calls.values():
        out.zero_()
        call()
        torch.testing.assert_close(out, a + b)
    times = gpu.race(calls)
    cells = [figure(times.get(name), 1e6) for name in ("tilery", "torch", "triton")]
    if "triton" in times:
        ratio = times["triton"] / times["tilery"]
        cells += [figure(ratio, unit="x"), verdict(ratio, GOAL)]
    table.row("add_into", *cells)


if __name__ == "__main__":
    print(_time_first_call(sys.argv[1], WORKLOADS[sys.argv[2]]))
