"""Throughput on the CPU, beside the best of the other libraries."""

import functools
from collections.abc import Sequence

from bench.checking import Checker
from bench.options import Options
from bench.peers import cpu_call
from bench.timing import Table, figure, race, verdict
from bench.workloads import TOLERANCES, Array, Workload, error, resized

GOALS = {"softmax": 1.3, "layer_norm": 1.3, "stress_3x3": 1.3, "matmul": 0.8}  # Times the best peer's speed.


def throughput(options: Options, checker: Checker) -> None:
    workloads, size, peers = options.workloads, options.size, options.peers
    title = f"CPU, float32, {size} sizes: ms per call"
    if "torch.compile" in peers:
        from torch._inductor.cpu_vec_isa import pick_vec_isa

        title += f" (torch.compile vectorises for: {pick_vec_isa() or 'NOTHING, so it is not at its best'})"
    table = Table(title, ["workload", "tilery", *peers, "vs best", "goal", "error"])
    for workload in workloads:
        with checker.attempt(workload.name):
            _measure(workload, size, peers, checker, table)


def _measure(workload: Workload, size: str, peers: Sequence[str], checker: Checker, table: Table) -> None:
    inputs = workload.inputs(resized(workload.cpu, size))
    reference = workload.reference(inputs)
    makers = {"tilery": lambda: functools.partial(workload.function(), *inputs)}
    makers |= {peer: functools.partial(cpu_call, peer, workload, inputs) for peer in peers}

    def error_of(result: Array) -> float:
        return error(result, reference)

    tolerance = TOLERANCES["int64" if reference.dtype.kind == "i" else "float32"]
    calls, errors = checker.admit(workload.name, makers, error_of, tolerance)
    times = race(calls)
    cells = [figure(times.get(name), 1e3) for name in makers]
    ours = times.pop("tilery", None)
    if ours and times:
        speed_up = min(times.values()) / ours
        cells += [figure(speed_up, unit="x"), verdict(speed_up, GOALS.get(workload.name)), f"{errors['tilery']:.1e}"]
    table.row(workload.name, *cells)
