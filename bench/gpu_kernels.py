"""Kernels beside the fourteen workloads on a GPU: users' variations of them, other products, and scatters."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

import tilery as ty
from bench.checking import Checker
from bench.gpu import Gpu
from bench.options import Options
from bench.timing import Table, figure, within
from bench.workloads import WORKLOADS, Array
from examples.causal_attention import causal_attention
from examples.linear_gelu import linear_gelu

VARIATION_LIMIT = 1.15  # Times the example's time for each operation.
WINDOW = 1024


def _weighted(scores: Array, v: Array) -> Array:
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True) @ v


def _scores(q: Array, k: Array) -> tuple[Array, Array]:
    return q @ k.mT * q.shape[-1] ** -0.5, np.arange(q.shape[-2])[:, None] - np.arange(k.shape[-2])


def sliding_window(q: Array, k: Array, v: Array) -> Array:
    scores, distance = _scores(q, k)
    return _weighted(np.where((distance >= 0) & (distance < WINDOW), scores, -np.inf), v)


def soft_cap(q: Array, k: Array, v: Array) -> Array:
    scores, distance = _scores(q, k)
    return _weighted(np.where(distance >= 0, 30 * np.tanh(scores / 30), -np.inf), v)


def finite_mask(q: Array, k: Array, v: Array) -> Array:
    scores, distance = _scores(q, k)
    return _weighted(np.where(distance >= 0, scores, -1e9), v)


def unmasked(q: Array, k: Array, v: Array) -> Array:
    return _weighted(_scores(q, k)[0], v)


def linear_silu(x: Array, w: Array, bias: Array) -> Array:
    h = x @ w + bias
    return h / (1 + np.exp(-h))


def linear_squared_relu(x: Array, w: Array, bias: Array) -> Array:
    return np.maximum(x @ w + bias, 0) ** 2


def _variations(gpu: Gpu) -> None:
    table = Table(f"{gpu.name}: variations, ms per call", ["kernel", "variation", "example", "per operation", "limit"])
    size = "listed" if gpu.is_real else "small"
    length = WORKLOADS["causal_attention"].shapes(size, "cuda")[0][-2]
    shares = {sliding_window: 1 - (max(length - WINDOW, 0) / length) ** 2, unmasked: 2}  # Of the example's operations.
    for example, functions in (
        (causal_attention, (sliding_window, soft_cap, finite_mask, unmasked)),
        (linear_gelu, (linear_silu, linear_squared_relu)),
    ):
        workload = WORKLOADS[example.__name__]
        inputs = gpu.inputs(workload, workload.shapes(size, "cuda"))
        for function in functions:
            with gpu.checker.attempt(function.__name__):
                kernels = {"variation": ty.kernel(function), "example": example}
                ours, theirs = gpu.race({name: functools.partial(k, *inputs) for name, k in kernels.items()}).values()
                ratio = ours / theirs / shares.get(function, 1)
                cells = figure(ours, 1e3), figure(theirs, 1e3), figure(ratio, unit="x")
                table.row(function.__name__, *cells, within(ratio, VARIATION_LIMIT))


class Case(NamedTuple):
    name: str
    ours: Callable[..., Array]
    theirs: Callable[..., Array]
    inputs: list[torch.Tensor]


def _sums_by_key(keys: Array, values: Array) -> Array:
    sums = np.zeros(1000, np.float32)
    np.add.at(sums, keys, values)
    return sums


def _grey_levels(image: Array) -> Array:
    counts = np.zeros(256, np.int64)
    for i, j in ty.grid(*image.shape):
        counts[image[i, j]] += 1
    return counts


def _cases(scale: int) -> Iterator[Case]:
    def normal(*shapes: tuple[int, ...], dtype: torch.dtype = torch.bfloat16) -> list[torch.Tensor]:
        return [torch.randn([n // scale if n > 500 else n for n in shape], dtype=dtype) for shape in shapes]

    for dtype in (torch.bfloat16, torch.float32):
        for m, k, n in ((16, 8192, 8192), (64, 1_000_000, 64), (512, 65536, 512), (1024, 1024, 1024), (4096,) * 3):
            name = f"{m}x{k}x{n} {str(dtype).removeprefix('torch.')}"
            yield Case(name, lambda a, b: a @ b, torch.matmul, normal((m, k), (k, n), dtype=dtype))
    yield Case(
        "2048x2048x2048 float64", lambda a, b: a @ b, torch.matmul, normal(*[(2048, 2048)] * 2, dtype=torch.double)
    )
    one_query = normal((16, 32, 1, 128), *[(16, 32, 4096, 128)] * 2)
    yield Case("one query", unmasked, functional.scaled_dot_product_attention, one_query)
    count = 50_000_000 // scale**2
    keys = torch.randint(1000, (count,))
    yield Case("bincount", lambda keys: np.bincount(keys, minlength=1000), torch.bincount, [keys])
    by_key = [keys, torch.rand(count)]
    yield Case(
        "sums by key", _sums_by_key, lambda keys, values: values.new_zeros(1000).index_add_(0, keys, values), by_key
    )
    image = torch.randint(256, (8000 // scale, 6000 // scale), dtype=torch.uint8)
    yield Case("grey levels", _grey_levels, lambda image: torch.bincount(image.view(-1), minlength=256), [image])


def others(options: Options, checker: Checker) -> None:
    gpu = Gpu(options, checker)
    _variations(gpu)
    table = Table(f"{gpu.name}: other kernels, ms per call", ["kernel", "tilery", "torch", "speed-up", "difference"])
    with gpu.device:
        cases = list(_cases(1 if gpu.is_real else 16))
    for name, ours, theirs, inputs in cases:
        with checker.attempt(name):
            calls = {"tilery": functools.partial(ty.kernel(ours), *inputs), "torch": functools.partial(theirs, *inputs)}
            got, want = (call().double() for call in calls.values())
            if not (off := ((got - want).norm() / want.norm()).item()) < (1e-2 if inputs[0].itemsize == 2 else 1e-4):
                raise ArithmeticError(f"it differs by {off:.1e}")
            first, second = gpu.race(calls).values()
            table.row(name, figure(first, 1e3), figure(second, 1e3), figure(second / first, unit="x"), f"{off:.1e}")
