"""Textbook algorithms in plain `range` loops. Tilery and Numba compile the same source.

Each maker takes the loop to use where Numba may run in parallel: `range`, or `numba.prange`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Loop = Callable[..., Any]
Array = np.ndarray


def solve_by_rows(prange: Loop) -> Callable[..., Array]:
    def solve(lower: Array, b: Array) -> Array:
        x = np.empty_like(b)
        for i in range(len(b)):
            known = 0.0
            for j in prange(i):
                known += lower[i, j] * x[j]
            x[i] = (b[i] - known) / lower[i, i]
        return x

    return solve


def solve_many(prange: Loop) -> Callable[..., Array]:
    def solve(lower: Array, b: Array) -> Array:
        x = b.copy()
        for i in range(x.shape[0]):
            for j in prange(x.shape[1]):
                for k in range(i):
                    x[i, j] -= lower[i, k] * x[k, j]
                x[i, j] /= lower[i, i]
        return x

    return solve


def cholesky(prange: Loop) -> Callable[..., Array]:
    def factor(a: Array) -> Array:
        n = a.shape[0]
        lower = np.zeros_like(a)
        for j in range(n):
            diagonal = a[j, j]
            for k in range(j):
                diagonal -= lower[j, k] * lower[j, k]
            lower[j, j] = np.sqrt(diagonal)
            for i in prange(j + 1, n):
                below = a[i, j]
                for k in range(j):
                    below -= lower[i, k] * lower[j, k]
                lower[i, j] = below / lower[j, j]
        return lower

    return factor


def lu(prange: Loop) -> Callable[..., Array]:
    def factor(matrix: Array) -> Array:
        a = matrix.copy()
        n = a.shape[0]
        for k in range(n):
            for i in prange(k + 1, n):
                a[i, k] /= a[k, k]
                for j in range(k + 1, n):
                    a[i, j] -= a[i, k] * a[k, j]
        return a

    return factor


def gauss_seidel(_: Loop) -> Callable[..., Array]:
    def relax(start: Array) -> Array:
        u = start.copy()
        for _sweep in range(4):
            for i in range(1, u.shape[0] - 1):
                for j in range(1, u.shape[1] - 1):
                    u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
        return u

    return relax


def floyd_warshall(prange: Loop) -> Callable[..., Array]:
    def shortest_paths(edges: Array) -> Array:
        d = edges.copy()
        n = d.shape[0]
        for k in range(n):
            for i in prange(n):
                for j in range(n):
                    d[i, j] = min(d[i, j], d[i, k] + d[k, j])
        return d

    return shortest_paths


def convolution(prange: Loop) -> Callable[..., Array]:
    def convolve(image: Array, taps: Array) -> Array:
        out = np.zeros((image.shape[0] - taps.shape[0] + 1, image.shape[1] - taps.shape[1] + 1), image.dtype)
        for i in prange(out.shape[0]):
            for j in range(out.shape[1]):
                for p in range(taps.shape[0]):
                    for q in range(taps.shape[1]):
                        out[i, j] += image[i + p, j + q] * taps[p, q]
        return out

    return convolve


def _positive_definite(rng: np.random.Generator, n: int) -> Array:
    noise = rng.standard_normal((n, n))
    return noise + noise.T + 4 * n**0.5 * np.eye(n) + 4 * np.eye(n)


@dataclass(frozen=True)
class LoopKernel:
    make: Callable[[Loop], Callable[..., Array]]
    size: int
    inputs: Callable[[np.random.Generator, int], tuple[Array, ...]]  # All float64.


LOOP_KERNELS = {
    kernel.make.__name__: kernel
    for kernel in (
        LoopKernel(solve_by_rows, 2000, lambda rng, n: (_positive_definite(rng, n), rng.standard_normal(n))),
        LoopKernel(solve_many, 500, lambda rng, n: (_positive_definite(rng, n), rng.standard_normal((n, n)))),
        LoopKernel(cholesky, 800, lambda rng, n: (_positive_definite(rng, n),)),
        LoopKernel(lu, 600, lambda rng, n: (_positive_definite(rng, n),)),
        LoopKernel(gauss_seidel, 1000, lambda rng, n: (rng.standard_normal((n, n)),)),
        LoopKernel(floyd_warshall, 400, lambda rng, n: (rng.random((n, n)) * (1 - np.eye(n)),)),
        LoopKernel(convolution, 1500, lambda rng, n: (rng.standard_normal((n, n)), rng.standard_normal((7, 7)))),
    )
}
