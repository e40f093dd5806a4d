"""Throughput and memory on the CPU: beside the best of the other libraries, and beside the plain definitions."""

import functools
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

import tilery as ty
from bench import chart, memory
from bench.checking import Checker
from bench.options import Options
from bench.peers import cpu_forms
from bench.timing import Calls, Table, fastest, figure, race, verdict, wait_until_idle, within
from bench.workloads import TOLERANCES, Array, Workload, error

# Times the best peer's speed: the geometric mean, and the least.
GOALS = {"listed": (2.0, 0.95), "odd": (1.8, 0.9), "small": (2.0, None)}
PLAIN_LIMIT = 1.25  # Times the example's time.
LARGE_BYTES = 10 << 30  # What the ten-times sizes need, for the references and the peers' temporaries.
MEGABYTES = 1e-6


@dataclass
class Case:
    """A workload at one size."""

    workload: Workload
    inputs: list[np.ndarray]
    checker: Checker

    def admit(self, makers: dict[str, Callable[[], Callable[[], Array] | None]]) -> tuple[Calls, dict[str, float]]:
        reference = self.workload.reference(self.inputs)
        tolerance = TOLERANCES["int64" if reference.dtype.kind == "i" else "float32"]
        return self.checker.admit(self.workload.name, makers, functools.partial(error, reference=reference), tolerance)

    def maker(self, function: Callable[..., Array]) -> Callable[[], Callable[[], Array]]:
        return functools.partial(functools.partial, function, *self.inputs)


def cases(options: Options, checker: Checker) -> Iterator[Case]:
    for workload in options.workloads:
        memory.give_back()
        if options.size == "large" and memory.available() < LARGE_BYTES:
            print(f"{workload.name} is left out: at this size it needs {LARGE_BYTES >> 30} GiB of free memory")
            continue
        yield Case(workload, workload.inputs(workload.shapes(options.size)), checker)


def unit_for(size: str) -> tuple[float, str]:
    return (1e6, "µs") if size == "small" else (1e3, "ms")


def _least_seconds(kernel: ty.Kernel, inputs: list[np.ndarray]) -> float:
    """The measured roofline's bound, for a program that moves each element of an argument or result once."""
    wait_until_idle()
    report = kernel.explain(*inputs)
    needed = sum(array.footprint for array in report.traffic if not array.temporary)
    return max(report.flops / report.roofline.peak, needed / report.roofline.bandwidth)


def _about_peers(peers: list[str]) -> str:
    if "torch.compile" not in peers:
        return ""
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    return f" (torch.compile vectorises for: {pick_vec_isa() or 'NOTHING, so it is not at its best'})"


def throughput(options: Options, checker: Checker) -> None:
    peers, (scale, unit) = options.peers, unit_for(options.size)
    geomean_goal, each_goal = GOALS.get(options.size, (None, None))
    table = Table(
        f"CPU, float32, {options.size} sizes: {unit} per call{_about_peers(peers)}",
        ["workload", "tilery", *peers, "vs best", "goal", "of roofline", "error"],
    )
    bars, peaks = [], {}
    for case in cases(options, checker):
        name, kernel = case.workload.name, case.workload.function()
        with checker.attempt(name):
            makers = {peer: functools.partial(_at_its_best, peer, case) for peer in peers}
            calls, errors = case.admit({"tilery": case.maker(kernel)} | makers)
            times = race(calls)
            cells = [figure(times.get(who), scale) for who in ("tilery", *peers)]
            if ours := times.pop("tilery", None):
                best = min(times, key=times.get, default=None)
                ratio = best and times[best] / ours
                bars += [(name, ratio, best)] if best else []
                cells += [figure(ratio, unit="x"), verdict(ratio, each_goal) if best else ""]
                cells += [f"{_least_seconds(kernel, case.inputs) / ours:.0%}", f"{errors['tilery']:.1e}"]
            table.row(name, *cells)
            peaks[name] = {who: memory.peak(call) for who, call in calls.items()}
    if bars:
        geomean = statistics.geometric_mean(ratio for _, ratio, _ in bars)
        table.row("geomean", *[""] * (1 + len(peers)), figure(geomean, unit="x"), verdict(geomean, geomean_goal))
        title = f"Tilery's speed over that of the best other library: CPU, {options.size} sizes"
        options.file("throughput", "svg").write_text(chart.speed_ups(title, [*bars, ("geomean", geomean, "")]))
    table = Table(f"Peak memory of a call, with its result, {options.size} sizes: MB", ["workload", "tilery", *peers])
    for name, peak in peaks.items():
        table.row(name, *(_megabytes(peak.get(who)) for who in ("tilery", *peers)))


def _at_its_best(peer: str, case: Case) -> Callable[[], Array] | None:
    return fastest(cpu_forms(peer, case.workload, case.inputs))


def _megabytes(count: int | None) -> str:
    return "-" if count is None else f"{count * MEGABYTES:.1f}"


def plain_definitions(options: Options, checker: Checker) -> None:
    scale, unit = unit_for(options.size)
    table = Table(
        f"Each example beside its plain definition, compiled as it stands, {options.size} sizes",
        ["workload", f"example {unit}", f"plain {unit}", "ratio", "limit", "example MB", "plain MB"],
    )
    for case in cases(options, checker):
        with checker.attempt(case.workload.name):
            functions = {"tilery": case.workload.function(), "tilery, plain": case.workload.plain()}
            calls, _ = case.admit({name: case.maker(function) for name, function in functions.items()})
            if len(calls) == len(functions):
                example, plain = race(calls).values()
                cells = [figure(example, scale), figure(plain, scale), figure(plain / example, unit="x")]
                peaks = (_megabytes(memory.peak(call)) for call in calls.values())
                table.row(case.workload.name, *cells, within(plain / example, PLAIN_LIMIT), *peaks)
