"""Runs five examples on the CPU, and on a GPU if there is one, checks them against NumPy and prints speed-ups."""

import functools
import sys
import time
from pathlib import Path

import numpy as np

import tilery as ty

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from bench.timing import Table, figure, race
from bench.workloads import TOLERANCES, WORKLOADS, Workload, error

SHOWN = ("softmax", "layer_norm", "matmul", "heat_2d", "stress_3x3")


def find_devices() -> list[str]:
    try:
        ty.to_device(np.zeros(1), "cuda")
    except RuntimeError as reason:
        print(f"Running on the CPU only: {reason}")
        return ["cpu"]
    return ["cpu", "cuda"]


def show(workload: Workload, devices: list[str], table: Table) -> bool:
    """Prints a row for each device, and returns whether all results are right."""
    inputs = workload.inputs(workload.cpu)
    reference = workload.reference(inputs)
    in_numpy = race({"numpy": lambda: workload.define(np, *inputs)}, rounds=1)["numpy"]
    verdicts = []
    for device in devices:
        call = functools.partial(workload.function(), *(ty.to_device(x, device) for x in inputs))
        start = time.perf_counter()
        result = call()
        first = time.perf_counter() - start
        off = error(ty.to_device(result, "cpu"), reference)
        verdicts.append(off <= TOLERANCES["float32"])
        warm = race({"tilery": call}, rounds=3, finish=ty.synchronize)["tilery"]
        times = (figure(seconds, 1e3) for seconds in (first, in_numpy, warm))
        shape = "x".join(map(str, workload.cpu[0]))
        table.row(
            workload.name,
            shape,
            device,
            *times,
            figure(in_numpy / warm, unit="x"),
            f"{off:.1e}",
            "ok" if verdicts[-1] else "WRONG",
        )
    return all(verdicts)


def main() -> None:
    devices = find_devices()
    table = Table(
        "Tilery beside NumPy in float32: ms per call, and the error against NumPy in float64",
        ["kernel", "input shape", "device", "first call", "numpy", "tilery", "speed-up", "error", "check"],
    )
    verdicts = [show(WORKLOADS[name], devices, table) for name in SHOWN]
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
