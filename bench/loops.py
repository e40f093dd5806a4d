"""Plain `range` loops on the CPU, beside Numba on the same source."""

import functools
import statistics

import numpy as np

import tilery as ty
from bench.checking import Checker
from bench.loop_kernels import LOOP_KERNELS, LoopKernel
from bench.options import Options
from bench.timing import Table, figure, race, verdict
from bench.workloads import error

EACH_GOAL = 0.95  # Times Numba's speed.
GEOMEAN_GOAL = 1.5
SCALES = {"listed": 1, "small": 1 / 16, "odd": 0.847, "large": 10 ** (1 / 3)}


def _measure(name: str, kernel: LoopKernel, size: str, checker: Checker) -> dict[str, float]:
    import numba

    inputs = kernel.inputs(np.random.default_rng(0), round(kernel.size * SCALES[size]))
    reference = numba.njit(kernel.make(range))(*inputs)
    functions = {
        "tilery": ty.kernel(kernel.make(range)),
        "numba": numba.njit(kernel.make(range), fastmath=True),
        "numba prange": numba.njit(kernel.make(numba.prange), fastmath=True, parallel=True),
    }
    makers = {who: functools.partial(functools.partial, function, *inputs) for who, function in functions.items()}
    calls, _ = checker.admit(name, makers, functools.partial(error, reference=reference), 1e-12)
    return race(calls)


def loops(options: Options, checker: Checker) -> None:
    if "numba" not in options.peers:
        print("Plain loops are left out, since they are timed beside Numba")
        return
    size = options.size
    table = Table(
        f"Plain loops, float64, {size} sizes: ms per call",
        ["kernel", "tilery", "numba", "numba prange", "vs best", "goal"],
    )
    ratios = []
    for name, kernel in LOOP_KERNELS.items():
        with checker.attempt(name):
            times = _measure(name, kernel, size, checker)
            cells = [figure(times.get(who), 1e3) for who in ("tilery", "numba", "numba prange")]
            ours = times.pop("tilery")
            ratios.append(min(times.values()) / ours)
            table.row(name, *cells, figure(ratios[-1], unit="x"), verdict(ratios[-1], EACH_GOAL))
    geomean = statistics.geometric_mean(ratios)
    table.row("geomean", "", "", "", figure(geomean, unit="x"), verdict(geomean, GEOMEAN_GOAL))
