"""Loops that carry something, on the CPU, beside Numba on the same source."""

import functools
import statistics

import numpy as np

import tilery as ty
from bench.checking import Checker
from bench.options import Options
from bench.sequential_kernels import SEQUENTIAL_KERNELS
from bench.timing import Table, figure, race

LENGTHS = (1001, 2_000_003)


def sequential(options: Options, checker: Checker) -> None:
    if "numba" not in options.peers:
        print("Sequential loops are left out, since they are timed beside Numba")
        return
    import numba

    table = Table("Sequential loops: speed-up over Numba, by length", ["kernel", *map(str, LENGTHS)])
    rows = []
    for function in SEQUENTIAL_KERNELS:
        with checker.attempt(function.__name__):
            kernels = {"tilery": ty.kernel(function), "numba": numba.njit(function)}
            kernels["fastmath"] = numba.njit(function, fastmath=True)
            ratios = []
            for length in LENGTHS:
                x = np.random.default_rng(0).standard_normal(length)
                calls = {who: functools.partial(kernel, x) for who, kernel in kernels.items()}
                for call in calls.values():
                    np.testing.assert_allclose(call(), calls["numba"](), 1e-9, 1e-9)
                times = race(calls)
                ratios.append(min(times["numba"], times["fastmath"]) / times["tilery"])
            rows.append(ratios)
            table.row(function.__name__, *(figure(ratio, unit="x") for ratio in ratios))
    table.row("geomean", *(figure(statistics.geometric_mean(column), unit="x") for column in zip(*rows, strict=True)))
