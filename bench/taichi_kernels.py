"""The simulations in Taichi: the same algorithms as the examples, in float32, on fields."""

import numpy as np
import taichi as ti

from bench.peers import thread_count
from bench.simulations import Contender
from examples import lattice_boltzmann as lbm
from examples import mpm_3d as mpm


def start(device: str = "cpu") -> None:
    ti.init(
        arch=getattr(ti, device),
        enable_fallback=False,
        device_memory_GB=4,
        cpu_max_num_threads=thread_count(),
        fast_math=True,
        log_level=ti.ERROR,
    )


def _filled(field: ti.Field, array: np.ndarray) -> ti.Field:
    field.from_numpy(array)
    return field


def _matrices(array: np.ndarray) -> ti.Field:
    return _filled(ti.Matrix.field(3, 3, ti.f32, len(array)), array)


def svd(matrices: np.ndarray) -> Contender:
    a = _matrices(matrices)
    u, vh = (ti.Matrix.field(3, 3, ti.f32, len(matrices)) for _ in range(2))
    s = ti.Vector.field(3, ti.f32, len(matrices))

    @ti.kernel
    def run():
        for p in a:
            left, sigma, right = ti.svd(a[p])
            u[p], s[p], vh[p] = left, [sigma[0, 0], sigma[1, 1], sigma[2, 2]], right.transpose()

    return run, lambda: (u.to_numpy() * s.to_numpy()[:, None]) @ vh.to_numpy()


def lattice_boltzmann(populations: np.ndarray, obstacle: np.ndarray, viscosity: float, layout: str) -> Contender:
    height, width = obstacle.shape
    cells = np.ascontiguousarray(np.moveaxis(populations, 0, -1))
    even, odd = (
        _filled(ti.Vector.field(9, ti.f32, obstacle.shape, layout=getattr(ti.Layout, layout)), cells) for _ in range(2)
    )
    solid = _filled(ti.field(ti.u8, obstacle.shape), obstacle.astype(np.uint8))
    directions, weights = ti.Matrix(np.array(lbm.DIRECTIONS, float)), ti.Vector(lbm.WEIGHTS)
    rate = 1 / (3 * viscosity + 0.5)

    @ti.func
    def equilibrium(density, velocity):
        along = directions @ velocity
        return density * weights * (1 + along * (3 + 4.5 * along) - 1.5 * velocity.dot(velocity))

    @ti.kernel
    def step(f: ti.template(), out: ti.template()):
        for y in range(height):  # Quicker than an ndrange, which divides to find each cell.
            for x in range(1, width - 1):
                arrived = ti.Vector.zero(ti.f32, 9)
                for k in ti.static(range(9)):
                    arrived[k] = f[(y - lbm.DIRECTIONS[k][1]) % height, x - lbm.DIRECTIONS[k][0]][k]
                density = arrived.sum()
                velocity = directions.transpose() @ arrived / density
                relaxed = arrived + rate * (equilibrium(density, velocity) - arrived)
                for k in ti.static(range(9)):
                    out[y, x][k] = ti.select(solid[y, x], arrived[lbm.OPPOSITE[k]], relaxed[k])
            out[y, 0] = equilibrium(1.0, ti.Vector([lbm.INFLOW, 0.0]))
            out[y, width - 1] = out[y, width - 2]

    return lambda: (step(even, odd), step(odd, even)), lambda: np.moveaxis(even.to_numpy(), -1, 0)


def material_points(particles: mpm.Particles, n: int, dt: float) -> Contender:
    count = len(particles.x)
    x, v = (_filled(ti.Vector.field(3, ti.f32, count), array) for array in particles[:2])
    C, F = _matrices(particles.C), _matrices(particles.F)
    Jp, material = _filled(ti.field(ti.f32, count), particles.Jp), _filled(ti.field(ti.i32, count), particles.material)
    grid = ti.Vector.field(4, ti.f32, (n, n, n))

    @ti.func
    def stencil(position):
        base = int(position * n - 0.5)
        d = position * n - base
        return base, d, ti.Matrix.rows([0.5 * (1.5 - d) ** 2, 0.75 - (d - 1) ** 2, 0.5 * (d - 0.5) ** 2])

    @ti.func
    def scaled_columns(matrix, factors):
        return matrix * ti.Matrix.rows([factors, factors, factors])

    @ti.kernel
    def substep():
        for node in ti.grouped(grid):
            grid[node] = ti.Vector.zero(ti.f32, 4)

        for p in x:
            U, sigma, V = ti.svd(F[p] + dt * C[p] @ F[p])
            stretch = ti.Vector([sigma[0, 0], sigma[1, 1], sigma[2, 2]])
            if material[p] == mpm.SNOW:
                elastic = ti.math.clamp(stretch, 1 - 2.5e-2, 1 + 4.5e-3)
                Jp[p] = Jp[p] * stretch.x * stretch.y * stretch.z / (elastic.x * elastic.y * elastic.z)
                stretch = elastic
            J = stretch.x * stretch.y * stretch.z
            hardness = 0.3 if material[p] == mpm.JELLY else ti.math.clamp(ti.exp(10 * (1 - Jp[p])), 0.1, 5)
            mu = mpm.MU * hardness
            if material[p] == mpm.WATER:
                mu, stretch = 0.0, ti.Vector([J, 1.0, 1.0])
            principal = 2 * mu * (stretch - 1) * stretch + mpm.LAMBDA * hardness * J * (J - 1)
            F[p] = scaled_columns(U, stretch) @ V.transpose()
            affine = (C[p] - 4 * dt * n * n * scaled_columns(U, principal) @ U.transpose()) / n
            base, d, w = stencil(x[p])
            velocity = v[p]
            for i, j, k in ti.static(ti.ndrange(3, 3, 3)):
                offset = ti.Vector([i, j, k])
                grid[base + offset] += w[i, 0] * w[j, 1] * w[k, 2] * ti.math.vec4(velocity + affine @ (offset - d), 1)

        for node in ti.grouped(grid):
            velocity = grid[node].xyz / ti.max(grid[node].w, 1e-12)
            velocity.y -= dt * mpm.GRAVITY
            into_wall = ((node < mpm.WALL) & (velocity < 0)) | ((node > n - mpm.WALL) & (velocity > 0))
            grid[node].xyz = ti.select(into_wall, 0, velocity)

        for p in x:
            base, d, w = stencil(x[p])
            velocity, gradient = ti.Vector.zero(ti.f32, 3), ti.Matrix.zero(ti.f32, 3, 3)
            for i, j, k in ti.static(ti.ndrange(3, 3, 3)):
                offset = ti.Vector([i, j, k])
                share = w[i, 0] * w[j, 1] * w[k, 2] * grid[base + offset].xyz
                velocity += share
                gradient += share.outer_product(offset - d)
            v[p], C[p] = velocity, 4 * n * gradient
            x[p] = x[p] + dt * velocity

    return substep, v.to_numpy
