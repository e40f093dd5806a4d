"""tilery.array beside NumPy and torch: reductions of views, the workloads, and single operations."""

import functools
import itertools
import statistics
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import tilery as ty
import tilery.array as xp
from bench.checking import Checker
from bench.options import Options
from bench.timing import Calls, Table, figure, race, verdict, within
from bench.workloads import Array, error
from tilery import _core

REDUCTION_GOALS = {"cpu": (2, 0.9), "cuda": (1.3, None)}  # The geometric mean, and the least.
CHAIN_GOAL = 3
SINGLE_GOAL = 0.9
TINY_LIMIT = 2  # Microseconds.
SHAPES = {
    "listed": [(1 << 24,), (4096, 4096), (256, 256, 256), (64,) * 4, (32, 24, 32, 24, 32)],
    "odd": [(13_000_001,), (2999, 5003), (301, 199, 251), (37, 91, 53, 75), (19, 33, 21, 35, 27)],
    "small": [(1 << 17,), (300, 400), (50, 40, 60), (20,) * 4, (10,) * 5],
}
SHAPES["large"] = [(10 * first, *rest) for first, *rest in SHAPES["listed"]]
HAVE_PRODUCTS = ("matmul", "linear_gelu", "causal_attention", "nearest_centre")

# Each is made of a dense array of the shape, by functions that all three libraries have.
VIEWS: dict[str, Callable[[Any, Array], Array]] = {
    "dense": lambda m, x: x,
    "permuted": lambda m, x: m.moveaxis(x, tuple(range(x.ndim)), tuple(range(x.ndim))[::-1]),
    "reversed": lambda m, x: x[..., ::-1],
    "stepped": lambda m, x: x[..., ::2],
    "broadcast": lambda m, x: m.broadcast_to(x[:1], tuple(x.shape)),
}


def _evaluated(function: Callable[..., Array], *arguments: Any, **options: Any) -> Callable[[], Array]:
    def call() -> Array:
        result = function(*arguments, **options)
        _core.evaluate(result)
        return result

    return call


def _device(options: Options) -> str:
    return "cpu" if options.rehearse else options.device


def _race(device: str, calls: Calls) -> dict[str, float]:
    finish = int if device == "cpu" else ty.synchronize  # The peers share its context.
    return race(calls, rounds=3, seconds=0.004, pause=device == "cpu", finish=finish)


def _on_host(result: Array) -> np.ndarray:
    return ty.to_device(result, "cpu") if isinstance(result, ty.DeviceArray | np.generic | np.ndarray) else result.cpu()


def _sums(device: str, shape: tuple[int, ...], view: str) -> Iterator[tuple[tuple[int, ...], float]]:
    import torch

    host = np.random.default_rng(0).random(shape, np.float32)
    ours = VIEWS[view](xp, xp.asarray(host, device=device, copy=True))
    theirs = [VIEWS[view](np, host)] if device == "cpu" else []
    # torch has no negative strides, so its reversed view is the array as it is.
    theirs += [VIEWS["dense" if view == "reversed" else view](torch, torch.from_numpy(host).to(device))]
    for axes in (axes for count in range(len(shape)) for axes in itertools.combinations(range(len(shape)), count + 1)):
        calls = {"tilery": _evaluated(xp.sum, ours, axis=axes)}
        calls |= {type(x).__name__: functools.partial(x.sum, axis=axes) for x in theirs}
        got, want = (np.sort(_on_host(calls[name]()), axis=None) for name in ("tilery", "Tensor"))
        if not error(got, want.astype(np.float64)) < 1e-4:
            raise ArithmeticError(f"the sum of {shape} over {axes} is wrong")
        times = _race(device, calls)
        mine = times.pop("tilery")
        yield axes, min(times.values()) / mine


def reductions(options: Options, checker: Checker) -> None:
    device = _device(options)
    mean_goal, least_goal = REDUCTION_GOALS[device]
    table = Table(
        f"tilery.array on {device}: float32 sums over every subset of axes, {options.size} sizes: times the best peer",
        ["view", "shape", "geomean", "goal", "least", "goal", "its axes"],
    )
    everything = []
    for view, shape in itertools.product(VIEWS, SHAPES[options.size]):
        with checker.attempt(f"{view} {shape}"):
            ratios = dict(_sums(device, shape, view))
            everything += ratios.values()
            worst, mean = min(ratios, key=ratios.get), statistics.geometric_mean(ratios.values())
            least = figure(ratios[worst], unit="x"), verdict(ratios[worst], least_goal)
            table.row(view, "x".join(map(str, shape)), figure(mean, unit="x"), "", *least, str(worst))
    mean, least = statistics.geometric_mean(everything), min(everything)
    table.row(
        "all", "", figure(mean, unit="x"), verdict(mean, mean_goal), figure(least, unit="x"), verdict(least, least_goal)
    )


def chains(options: Options, checker: Checker) -> None:
    device = _device(options)
    table = Table(
        f"The workloads' definitions on tilery.array on {device}, {options.size} CPU sizes: ms per call",
        ["workload", "tilery.array", "as a kernel", "numpy", "speed-up", "goal"],
    )
    ratios = []
    for workload in (each for each in options.workloads if each.name not in HAVE_PRODUCTS):
        with checker.attempt(workload.name):
            inputs = workload.inputs(workload.shapes(options.size))
            arrays = [xp.asarray(x, device=device, copy=True) for x in inputs]
            calls = {
                "tilery": _evaluated(workload.on_namespace(xp), *arrays),
                "kernel": functools.partial(workload.plain(), *arrays),
                "numpy": functools.partial(workload.define, np, *inputs),
            }
            if not error(_on_host(calls["tilery"]()), calls["numpy"]()) < 1e-3:
                raise ArithmeticError("its result is wrong")
            times = _race(device, calls)
            ratios.append(times["numpy"] / times["tilery"])
            table.row(workload.name, *(figure(time, 1e3) for time in times.values()), figure(ratios[-1], unit="x"))
    mean = statistics.geometric_mean(ratios)
    table.row("geomean", "", "", "", figure(mean, unit="x"), verdict(mean, CHAIN_GOAL))


# Each takes the namespace, two float32 matrices, and int64 positions along their rows.
SINGLES: dict[str, Callable[..., Array]] = {
    "x + y": lambda m, x, y, i: x + y,
    "x * 2": lambda m, x, y, i: x * 2.0,
    "x + row": lambda m, x, y, i: x + y[0],
    "x < y": lambda m, x, y, i: x < y,
    "i // 3": lambda m, x, y, i: i // 3,
    "exp": lambda m, x, y, i: m.exp(x),
    "sin": lambda m, x, y, i: m.sin(x),
    "pow": lambda m, x, y, i: m.pow(x, y),
    "astype": lambda m, x, y, i: m.astype(x, m.float64),
    "where": lambda m, x, y, i: m.where(i, x, y),
    "clip": lambda m, x, y, i: m.clip(x, 0.2, 0.8),
    "ones_like": lambda m, x, y, i: m.ones_like(x),
    "sum": lambda m, x, y, i: m.sum(x),
    "max of columns": lambda m, x, y, i: m.max(x, axis=0),
    "any": lambda m, x, y, i: m.any(x),
    "var": lambda m, x, y, i: m.var(x, axis=1),
    "argmax": lambda m, x, y, i: m.argmax(x, axis=1),
    "cumulative_sum": lambda m, x, y, i: m.cumulative_sum(x, axis=1),
    "sort of rows": lambda m, x, y, i: m.sort(x),
    "sort": lambda m, x, y, i: m.sort(m.reshape(x, (-1,))),
    "argsort of rows": lambda m, x, y, i: m.argsort(x),
    "take_along_axis": lambda m, x, y, i: m.take_along_axis(x, i, axis=1),
    "take": lambda m, x, y, i: m.take(x, i[0], axis=1),
    "x[mask]": lambda m, x, y, i: x[x < y],
    "concat": lambda m, x, y, i: m.concat((x, y), axis=1),
    "roll": lambda m, x, y, i: m.roll(x, 1, axis=1),
    "tril": lambda m, x, y, i: m.tril(x),
    "unique_counts": lambda m, x, y, i: m.unique_counts(i).counts,
    "matmul": lambda m, x, y, i: x @ y,
}


def singles(options: Options, checker: Checker) -> None:
    device = _device(options)
    table = Table(
        f"Single operations of tilery.array on {device}: ms on 2048 x 2048 elements, and µs on 3 x 3",
        ["operation", "tilery", "numpy", "speed-up", "goal", "tilery", "numpy", "limit"],
    )
    random = np.random.default_rng(0)
    for name, function in SINGLES.items():
        with checker.attempt(name):
            times = []
            for side in (2048, 3):
                inputs = [*random.random((2, side, side), np.float32), random.integers(side, size=(side, side))]
                arrays = [xp.asarray(x, device=device, copy=True) for x in inputs]
                calls = {"tilery": _evaluated(function, xp, *arrays), "numpy": functools.partial(function, np, *inputs)}
                if not error(_on_host(calls["tilery"]()), calls["numpy"]()) < 1e-3:
                    raise ArithmeticError("its result is wrong")
                times += _race(device, calls).values()
            ratio = times[1] / times[0]
            large = figure(times[0], 1e3), figure(times[1], 1e3), figure(ratio, unit="x"), verdict(ratio, SINGLE_GOAL)
            table.row(name, *large, figure(times[2], 1e6), figure(times[3], 1e6), within(times[2] * 1e6, TINY_LIMIT))
