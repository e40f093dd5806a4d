"""Speed against the number of threads, which is fixed when a process starts.

As a program, `python -m bench.scaling SIZE WORKLOAD...` prints the seconds that a call of each takes.
"""

import functools
import os
import statistics
import subprocess
import sys
from pathlib import Path

from bench.checking import Checker
from bench.cpu import Case, unit_for
from bench.options import Options
from bench.peers import thread_count
from bench.timing import Table, figure, race
from bench.workloads import WORKLOADS


def _seconds(size: str, name: str) -> float:
    workload = WORKLOADS[name]
    case = Case(workload, workload.inputs(workload.shapes(size)), Checker())
    calls, _ = case.admit({"tilery": case.maker(workload.function())})
    return race(calls)["tilery"]


def _with_threads(options: Options, threads: int) -> list[float]:
    printed = subprocess.check_output(
        [sys.executable, "-m", "bench.scaling", options.size, *(workload.name for workload in options.workloads)],
        cwd=Path(__file__).parent.parent,
        env=os.environ | {"TILERY_NUM_THREADS": str(threads)},
    )
    return [float(word) for word in printed.split()]


def scaling(options: Options, _: Checker) -> None:
    most, (scale, unit) = thread_count(), unit_for(options.size)
    counts = sorted({2**power for power in range(most.bit_length())} | {most})
    alone, *others = map(functools.partial(_with_threads, options), counts)
    speed_ups = [[one / many for one, many in zip(alone, times, strict=True)] for times in others]
    table = Table(
        f"Thread scaling, {options.size} sizes: speed over that of one thread",
        ["workload", f"1 thread, {unit}", *(f"{count} threads" for count in counts[1:])],
    )
    for workload, time, *ratios in zip(options.workloads, alone, *speed_ups, strict=True):
        table.row(workload.name, figure(time, scale), *(figure(ratio, unit="x") for ratio in ratios))
    table.row("geomean", "", *(figure(statistics.geometric_mean(column), unit="x") for column in speed_ups))


if __name__ == "__main__":
    print(*(_seconds(sys.argv[1], name) for name in sys.argv[2:]))
