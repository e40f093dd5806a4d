"""How far the model's choices, and those of a short search, are from the best that a long search finds."""

import os
import tempfile
from unittest import mock

import tilery as ty
from bench.checking import Checker
from bench.cpu import cases, unit_for
from bench.options import Options
from bench.timing import Table, figure, race, within
from bench.workloads import Array, Workload

UNTUNED_LIMIT = 1.10  # Times the best.
TUNED_LIMIT = 1.05


def searched(workload: Workload, inputs: list[Array], seconds: float) -> tuple[ty.Kernel, ty.Tuning]:
    kernel = ty.kernel(workload.function(), config=ty.Config())
    # Other parts measure untuned kernels, so they must not find this in the cache.
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, TILERY_CACHE_DIR=folder):
        tuning = kernel.tune(*inputs, seconds=seconds)
    for choices, reason in tuning.rejected:
        print(f"{workload.name} with {choices} was rejected: {reason}")
    return kernel, tuning


def tuning(options: Options, checker: Checker) -> None:
    scale, unit = unit_for(options.size)
    short, long = (f"{seconds:g} s" for seconds in options.tuning_seconds)
    table = Table(
        f"Tuning, {options.size} sizes: {unit} per call, and times the best of the three",
        ["workload", "untuned", short, long, "untuned", "limit", short, "limit", "tried", "the long search's choices"],
    )
    for case in cases(options, checker):
        with checker.attempt(case.workload.name):
            (quick, first), (thorough, second) = (
                searched(case.workload, case.inputs, seconds) for seconds in options.tuning_seconds
            )
            kernels = {"tilery": case.workload.function(), "tilery, short": quick, "tilery, long": thorough}
            calls, _ = case.admit({name: case.maker(kernel) for name, kernel in kernels.items()})
            if len(calls) < len(kernels):
                continue
            times = list(race(calls, rounds=15, seconds=0.02).values())
            cells = [figure(time, scale) for time in times]
            for time, limit in zip(times, (UNTUNED_LIMIT, TUNED_LIMIT), strict=False):
                cells += [figure(time / min(times), unit="x"), within(time / min(times), limit)]
            choices = ", ".join(f"{name}={value}" for name, value in second.choices.items())
            table.row(case.workload.name, *cells, f"{first.tried}, {second.tried}", choices)
