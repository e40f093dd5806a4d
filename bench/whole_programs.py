"""The programs of bench/programs, unchanged under ty.kernel, beside NumPy."""

import functools
import statistics
import time
from typing import Any

import numpy as np

import tilery as ty
from bench.checking import Checker
from bench.options import Options
from bench.programs import PROGRAMS, make_inputs
from bench.timing import Table, figure, race, verdict

EACH_GOAL = 1.0  # Times NumPy's speed.
GEOMEAN_GOAL = 5.0
# The later residuals of conjugate gradients, and so their number, depend on every rounding.
COMPARED = {"conjugate_gradient": lambda results: (results[0], results[1][:20])}


def check(got: Any, want: Any) -> None:
    """Iterations compound their rounding, so half the digits must agree."""
    if isinstance(want, dict):
        got, want = [got[key] for key in want], list(want.values())
    if isinstance(want, tuple | list):
        for a, b in zip(got, want, strict=True):
            check(a, b)
        return
    want = np.asarray(want)
    tolerance = np.finfo(want.dtype).eps ** 0.5 if want.dtype.kind in "fc" else 0
    np.testing.assert_allclose(got, want, tolerance, tolerance * np.abs(want).max(), strict=True)


def programs(options: Options, checker: Checker) -> None:
    table = Table("Whole programs: ms per call", ["program", "first call", "tilery", "numpy", "vs numpy", "goal"])
    ratios = []
    for name, program in PROGRAMS.items():
        with checker.attempt(name):
            inputs, kernel = make_inputs(name), ty.kernel(program)
            start = time.perf_counter()
            got = kernel(*inputs)
            first = time.perf_counter() - start
            compared = COMPARED.get(name, lambda results: results)
            check(compared(got), compared(program(*inputs)))
            times = race({who: functools.partial(f, *inputs) for who, f in (("tilery", kernel), ("numpy", program))})
            ratios.append(times["numpy"] / times["tilery"])
            cells = (figure(seconds, 1e3) for seconds in (first, times["tilery"], times["numpy"]))
            table.row(name, *cells, figure(ratios[-1], unit="x"), verdict(ratios[-1], EACH_GOAL))
    geomean = statistics.geometric_mean(ratios)
    table.row("geomean", "", "", "", figure(geomean, unit="x"), verdict(geomean, GEOMEAN_GOAL))
