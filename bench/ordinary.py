"""The kernels of ordinary_kernels.py, beside NumPy and Numba on the CPU and torch on a GPU."""

import contextlib
import functools
import statistics
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import tilery as ty
from bench.checking import Checker
from bench.options import Options
from bench.ordinary_kernels import KERNELS, Ordinary
from bench.timing import Calls, Table, figure, race, verdict

GOAL = 0.9
ELEMENTS = {"cpu": (4096, 1 << 22), "cuda": (1 << 16, 1 << 24)}


@functools.cache
def _compiled(function: Callable[..., Any], peer: str) -> Callable[..., Any]:
    import numba

    return numba.njit(function, fastmath=True, parallel=peer == "numba parallel")


def _peers(kernel: Ordinary, inputs: tuple[Any, ...], on_gpu: bool) -> Calls:
    if on_gpu:
        return {"torch": functools.partial(kernel.in_torch, *inputs)} if kernel.in_torch else {}
    calls = {} if kernel.has_loops else {"numpy": functools.partial(kernel.function, *inputs)}
    for peer in ("numba", "numba parallel")[: 1 if kernel.has_loops else 2]:
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):  # Numba lacks some functions.
            (call := functools.partial(_compiled(kernel.function, peer), *inputs))()
            calls[peer] = call
    return calls


def ordinary(options: Options, checker: Checker) -> None:
    on_gpu, sizes = options.device == "cuda", ELEMENTS[options.device]
    columns = [name for size in sizes for name in (f"{size}", "best peer", "ratio", "goal")]
    table = Table(f"Ordinary kernels on {options.device}: µs per call, by elements", ["kernel", *columns])
    ratios: dict[int, list[float]] = {size: [] for size in sizes}
    for kernel in KERNELS:
        with checker.attempt(kernel.function.__name__):
            ours, cells = ty.kernel(kernel.function), []
            for size in sizes:
                inputs = tuple(torch.from_numpy(x).cuda() if on_gpu else x for x in kernel.inputs(size))
                if not (peers := _peers(kernel, inputs, on_gpu)):
                    continue
                got, want = (torch.as_tensor(x).cpu().numpy() for x in (ours(*inputs), next(iter(peers.values()))()))
                assert np.isclose(got, want, 1e-4, 1e-4).mean() > 0.9999, "the result is wrong"
                calls = {"tilery": functools.partial(ours, *inputs)} | peers
                finish = torch.cuda.synchronize if on_gpu else int
                times = race(calls, rounds=3, seconds=0.01, pause=not on_gpu, finish=finish)
                own, best = times.pop("tilery"), min(times, key=times.__getitem__)
                ratios[size].append(ratio := times[best] / own)
                cells += [figure(own, 1e6), best, figure(ratio, unit="x"), verdict(ratio, GOAL)]
            table.row(kernel.function.__name__, *cells)
    means = (figure(statistics.geometric_mean(each), unit="x") for each in ratios.values())
    table.row("geomean", *(cell for mean in means for cell in ("", "", mean, "")))
