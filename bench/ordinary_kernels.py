"""Thirty everyday kernels, none of which the compiler was designed around.

Each is listed with its arguments for about n elements, and with torch's form if it has one.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

rng = np.random.default_rng(0)


class Ordinary(NamedTuple):
    function: Callable[..., Any]
    inputs: Callable[[int], tuple[Any, ...]]
    in_torch: Callable[..., Any] | None
    has_loops: bool


KERNELS: list[Ordinary] = []


def ordinary(inputs: Any, in_torch: Any = None, *, has_loops: bool = False) -> Any:
    return lambda function: KERNELS.append(Ordinary(function, inputs, in_torch, has_loops)) or function


def floats(*shape: int, dtype: Any = np.float64) -> np.ndarray:
    return rng.standard_normal(shape).astype(dtype)


def complexes(*shape: int) -> np.ndarray:
    return floats(*shape) + 1j * floats(*shape)


def integers(high: int, *shape: int, dtype: Any = np.int64) -> np.ndarray:
    return rng.integers(0, high, shape).astype(dtype)


def square(n: int) -> tuple[int, int]:
    return int(n**0.5) - 1, int(n**0.5) + 3


def image(n: int, *channels: int) -> np.ndarray:
    return integers(256, *square(n), *channels, dtype=np.uint8)


def fortran(n: int) -> np.ndarray:
    return np.asfortranarray(floats(*square(n)))


# Integer images.


@ordinary(
    lambda n: (image(n, 3),),
    lambda x: ((77 * x[..., 0].int() + 150 * x[..., 1].int() + 29 * x[..., 2].int()) >> 8).byte(),
)
def grey(x):
    r, g, b = x[..., 0].astype(np.int32), x[..., 1].astype(np.int32), x[..., 2].astype(np.int32)
    return ((77 * r + 150 * g + 29 * b) >> 8).astype(np.uint8)


@ordinary(lambda n: (image(n), image(n)), lambda x, y: (x.short() + y).clamp(max=255).byte())
def saturating_add(x, y):
    return np.minimum(x.astype(np.int16) + y, 255).astype(np.uint8)


@ordinary(
    lambda n: (image(n),),
    lambda x: (x[1:-1, 2:].short() - x[1:-1, :-2]).abs() + (x[2:, 1:-1].short() - x[:-2, 1:-1]).abs(),
)
def edges(x):
    return np.abs(x[1:-1, 2:].astype(np.int16) - x[1:-1, :-2]) + np.abs(x[2:, 1:-1].astype(np.int16) - x[:-2, 1:-1])


@ordinary(lambda n: (image(n).ravel(), integers(256, 256, dtype=np.uint8)), lambda x, table: table[x.long()])
def look_up(x, table):
    return table[x]


@ordinary(
    lambda n: (image(n)[:-1, :-1],),
    lambda x: torch.maximum(
        torch.maximum(x[:-1:2, :-1:2], x[1::2, :-1:2]), torch.maximum(x[:-1:2, 1::2], x[1::2, 1::2])
    ),
)
def max_pool(x):
    return np.maximum(np.maximum(x[:-1:2, :-1:2], x[1::2, :-1:2]), np.maximum(x[:-1:2, 1::2], x[1::2, 1::2]))


# float64.


@ordinary(
    lambda n: (floats(n), floats(n)), lambda a, b: torch.asin(torch.sqrt(torch.sin(a / 2) ** 2 * torch.cos(b) ** 2))
)
def great_circle(a, b):
    return np.arcsin(np.sqrt(np.sin(a / 2) ** 2 * np.cos(b) ** 2))


@ordinary(lambda n: (floats(n),), lambda x: (x - x.mean()) / x.std(correction=0))
def standardise(x):
    return (x - x.mean()) / x.std()


@ordinary(lambda n: (floats(n), floats(n)), lambda x, y: torch.trapezoid(y, x))
def trapezoid(x, y):
    return ((x[1:] - x[:-1]) * (y[1:] + y[:-1])).sum() / 2


@ordinary(lambda n: (floats(*square(n)), floats(square(n)[1])), lambda a, v: a.T @ (a @ v))
def normal_equations(a, v):
    return a.T @ (a @ v)


# Complex numbers.


@ordinary(lambda n: (complexes(n), complexes(n)), lambda a, b: a * b.conj())
def cross_spectrum(a, b):
    return a * np.conj(b)


@ordinary(lambda n: (complexes(n).astype(np.complex64),), lambda z: 20 * torch.log10(z.abs()))
def decibels(z):
    return 20 * np.log10(np.abs(z))


@ordinary(lambda n: (complexes(n), floats(n)), lambda z, phase: (z * torch.exp(1j * phase)).sum())
def demodulate(z, phase):
    return (z * np.exp(1j * phase)).sum()


@ordinary(lambda n: (complexes(n // 16),), has_loops=True)
def mandelbrot(c):
    steps = np.zeros(len(c), np.int32)
    for i in range(len(c)):
        z = c[i]
        while steps[i] < 50 and z.real * z.real + z.imag * z.imag < 4:
            z = z * z + c[i]
            steps[i] += 1
    return steps


# Scans.


@ordinary(lambda n: (floats(n),), lambda x: x.cumsum(0))
def running_sum(x):
    return np.cumsum(x)


@ordinary(lambda n: (image(n),), lambda x: x.cumsum(0).cumsum(1))
def integral_image(x):
    return x.astype(np.int64).cumsum(axis=0).cumsum(axis=1)


@ordinary(lambda n: (floats(n),), lambda x: (x.cummax(0).values - x).max())
def drawdown(x):
    return (np.maximum.accumulate(x) - x).max()


@ordinary(lambda n: (floats(*square(n)),), has_loops=True)
def smooth_rows(x):
    out = x.copy()
    for i in range(x.shape[0]):
        for j in range(1, x.shape[1]):
            out[i, j] = 0.9 * out[i, j - 1] + 0.1 * x[i, j]
    return out


# Scatters.


@ordinary(lambda n: (integers(1000, n), floats(n)), lambda keys, x: torch.bincount(keys, x))
def sums_by_key(keys, x):
    return np.bincount(keys, x)


@ordinary(lambda n: (rng.permutation(n), floats(n)), lambda order, x: torch.empty_like(x).scatter_(0, order, x))
def unsort(order, x):
    out = np.empty_like(x)
    out[order] = x
    return out


@ordinary(
    lambda n: (integers(30, n), integers(30, n)),
    lambda a, b: torch.bincount(a * 30 + b, minlength=900).view(30, 30),
    has_loops=True,
)
def confusion(a, b):
    counts = np.zeros((30, 30), np.int64)
    for i in range(len(a)):
        counts[a[i], b[i]] += 1
    return counts


@ordinary(lambda n: (floats(n),), lambda x: x[x > 0.5])
def keep_large(x):
    return x[x > 0.5]


# Branchy loops.


@ordinary(lambda n: (integers(10**6, n // 16), integers(10**6, n // 16)), torch.gcd, has_loops=True)
def euclid(x, y):
    out = np.empty_like(x)
    for i in range(len(x)):
        a, b = x[i], y[i]
        while b != 0:
            a, b = b, a % b
        out[i] = a
    return out


@ordinary(lambda n: (np.sort(floats(1000)), floats(n // 4)), torch.searchsorted, has_loops=True)
def bisect(edges, x):
    out = np.empty(len(x), np.int64)
    for i in range(len(x)):
        low, high = 0, len(edges)
        while low < high:
            middle = (low + high) // 2
            if edges[middle] < x[i]:
                low = middle + 1
            else:
                high = middle
        out[i] = low
    return out


@ordinary(
    lambda n: (floats(n),), lambda x: functional.huber_loss(x, torch.zeros_like(x), reduction="sum"), has_loops=True
)
def huber(x):
    total = 0.0
    for i in range(len(x)):
        if abs(x[i]) <= 1:
            total += 0.5 * x[i] * x[i]
        else:
            total += abs(x[i]) - 0.5
    return total


# Short inner dimensions.


@ordinary(lambda n: (floats(n // 3, 3),), lambda v: functional.normalize(v))
def unit_vectors(v):
    return v / np.sqrt((v * v).sum(axis=1))[:, None]


@ordinary(lambda n: (floats(n // 4, 4, dtype=np.float32), floats(4, 4, dtype=np.float32)), torch.matmul)
def transform_points(points, matrix):
    return points @ matrix


@ordinary(lambda n: (floats(n // 10, 10, dtype=np.float32),), lambda x: x.argmax(1))
def classify(x):
    return np.argmax(x, axis=1)


# Fortran's order.


@ordinary(lambda n: (fortran(n),), lambda x: x.sum(1))
def row_sums(x):
    return x.sum(axis=1)


@ordinary(lambda n: (fortran(n), floats(*square(n))), lambda x, y: x * y)
def mixed_orders(x, y):
    return x * y


@ordinary(lambda n: (fortran(n),), lambda x: x[2:] - 2 * x[1:-1] + x[:-2], has_loops=True)
def second_differences(x):
    out = np.empty_like(x[2:])
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = x[i + 2, j] - 2 * x[i + 1, j] + x[i, j]
    return out
