"""Loops that carry something from one iteration to the next. Tilery and Numba compile the same source."""

from collections.abc import Callable
from typing import Any

import numpy as np

Array = np.ndarray


def first_above(x: Array) -> int:
    for i in range(len(x)):
        if x[i] > 9:
            return i
    return -1


def largest_at(x: Array) -> int:
    best, at = -np.inf, -1
    for i in range(len(x)):
        if abs(x[i]) > best:
            best, at = abs(x[i]), i
    return at


def upward_crossings(x: Array) -> int:
    count, last = 0, 0.0
    for value in x:
        if last < 0 <= value:
            count += 1
        last = value
    return count


def packed_distances(x: Array) -> Array:
    n = int(len(x) ** 0.5)
    out, k = np.empty(n * (n - 1) // 2), 0
    for i in range(n):
        for j in range(i + 1, n):
            out[k] = np.hypot(x[i] - x[j], x[n + i] - x[n + j])
            k += 1
    return out


def garch_likelihood(x: Array) -> Any:
    variances, total = np.ones_like(x), 0.0
    for t in range(1, len(x)):
        variances[t] = 0.1 + 0.1 * x[t - 1] ** 2 + 0.8 * variances[t - 1]
        total += np.log(variances[t]) + x[t] ** 2 / variances[t]
    return total


def binomial_tree(x: Array) -> Any:
    values = np.abs(x[: 4 * int(len(x) ** 0.5)])
    for level in range(len(values) - 1, 0, -1):
        for j in range(level):
            values[j] = 0.4999 * values[j] + 0.5 * values[j + 1]
    return values[0]


def kepler(x: Array) -> Array:
    out = np.empty(len(x) // 4)
    for i in range(len(out)):
        angle, step = x[i], 1.0
        while abs(step) > 1e-10:
            step = (angle - 0.5 * np.sin(angle) - x[i]) / (1 - 0.5 * np.cos(angle))
            angle -= step
        out[i] = angle
    return out


def insertion_sort(x: Array) -> Array:
    out = x[: 2 * int(len(x) ** 0.5)].copy()
    for i in range(1, len(out)):
        key, j = out[i], i - 1
        while j >= 0 and out[j] > key:
            out[j + 1] = out[j]
            j -= 1
        out[j + 1] = key
    return out


def edit_distance(x: Array) -> Any:
    n = int(len(x) ** 0.5)
    above, row = np.arange(n + 1), np.empty(n + 1, np.int64)
    for i in range(n):
        row[0] = i + 1
        for j in range(n):
            row[j + 1] = min(above[j + 1] + 1, row[j] + 1, above[j] + (1 if x[i] * x[n + j] < 1 else 0))
        above, row = row, above
    return above[n]


def autoregression(x: Array) -> Array:
    order = 3 + len(x) % 4
    out = x.copy()
    for t in range(order, len(out)):
        for k in range(order):
            out[t] += 0.05 * x[k] * out[t - 1 - k]
    return out


def primes(x: Array) -> int:
    count = 0
    for number in range(2, len(x) // 8):
        for factor in range(2, int(number**0.5) + 1):
            if number % factor == 0:
                break
        else:
            count += 1
    return count


def distinct(x: Array) -> int:
    table, count = np.full(4 * len(x), -1), 0
    for value in x:
        key = int(abs(value) * 1e6)
        slot = key * 40503 % len(table)
        while table[slot] >= 0 and table[slot] != key:
            slot = (slot + 1) % len(table)
        if table[slot] < 0:
            table[slot] = key
            count += 1
    return count


# Each takes one vector of normal numbers.
SEQUENTIAL_KERNELS: tuple[Callable[[Array], Any], ...] = (
    first_above,
    largest_at,
    upward_crossings,
    packed_distances,
    garch_likelihood,
    binomial_tree,
    kepler,
    insertion_sort,
    edit_distance,
    autoregression,
    primes,
    distinct,
)
