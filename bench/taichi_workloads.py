"""The workloads that are Taichi's kind: particles and grids. It works on NumPy's arrays in place."""

import numpy as np
import taichi as ti

from bench.peers import thread_count

ti.init(arch=ti.cpu, cpu_max_num_threads=thread_count(), fast_math=True, log_level=ti.ERROR)

Grid = ti.types.ndarray(ti.f32, ndim=2)
Vectors = ti.types.ndarray(ti.math.vec3, ndim=1)
Matrices = ti.types.ndarray(ti.math.mat3, ndim=1)


@ti.kernel
def _stress(f: Matrices, out: Matrices):
    for p in f:
        inverse_t = f[p].inverse().transpose()
        out[p] = 0.4 * (f[p] - inverse_t) + 0.6 * ti.log(f[p].determinant()) * inverse_t


@ti.kernel
def _pull(position: Vectors, out: Vectors):
    for i in position:
        here, total = position[i], ti.math.vec3(0)
        for j in range(position.shape[0]):
            d = position[j] - here
            total += d * ti.rsqrt(d.norm_sqr() + 0.01) ** 3
        out[i] = total


@ti.kernel
def _step(u: Grid, out: Grid):
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = 0.2 * (u[i + 1, j + 1] + u[i, j + 1] + u[i + 2, j + 1] + u[i + 1, j] + u[i + 1, j + 2])


def stress_3x3(f: np.ndarray) -> np.ndarray:
    _stress(f, out := np.empty_like(f))
    return out


def nbody(position: np.ndarray) -> np.ndarray:
    _pull(position, out := np.empty_like(position))
    return out


def heat_2d(u: np.ndarray) -> np.ndarray:
    for _ in range(16):
        _step(u, out := np.empty((u.shape[0] - 2, u.shape[1] - 2), u.dtype))
        u = out
    return u
