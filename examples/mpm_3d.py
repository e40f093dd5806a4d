"""Water, jelly and snow fall into a box: the moving least squares material point method (MLS-MPM) in three dimensions.

Each particle carries 3 x 3 matrices, whose singular values decide how it yields. Writes an animated GIF.
"""

import argparse
from typing import NamedTuple

import numpy as np

import tilery as ty

WATER, JELLY, SNOW = range(3)
COLOURS = np.array([[60, 130, 230], [235, 90, 70], [245, 245, 250]])
MU, LAMBDA = 1000 / 2.4, 200 / 0.72  # Lamé's parameters, for a Young's modulus of 1000 and a Poisson's ratio of 0.2.
GRAVITY = 9.8
WALL = 3  # Cells.


class Particles(NamedTuple):
    x: np.ndarray  # Positions in the unit cube, (n, 3).
    v: np.ndarray  # Velocities, (n, 3).
    C: np.ndarray  # Velocity gradients, (n, 3, 3).
    F: np.ndarray  # Elastic deformation gradients, (n, 3, 3).
    Jp: np.ndarray  # How much plastic flow has changed each volume, (n,).
    material: np.ndarray


def stencil(position, n):
    """The first of the 3 x 3 x 3 nodes around a particle, its distance from there, and the weights along each axis."""
    corner = np.floor(position * n - 0.5)
    d = position * n - corner
    return corner.astype(np.int32), d, np.stack([0.5 * (1.5 - d) ** 2, 0.75 - (d - 1) ** 2, 0.5 * (d - 0.5) ** 2])


def yield_and_stress(F, Jp, material):
    """The elastic deformation that is left after plastic flow, the new Jp, and Kirchhoff's stress."""
    U, stretch, Vh = np.linalg.svd(F)
    if material == SNOW:
        elastic = np.clip(stretch, 1 - 2.5e-2, 1 + 4.5e-3)
        Jp = Jp * stretch.prod() / elastic.prod()
        stretch[:] = elastic
    J = stretch.prod()
    hardness = np.float32(0.3) if material == JELLY else np.clip(np.exp(10 * (1 - Jp)), 0.1, 5)
    mu = np.float32(0) if material == WATER else MU * hardness
    if material == WATER:  # It remembers only its volume.
        stretch[:] = 1
        stretch[0] = J
    principal = 2 * mu * (stretch - 1) * stretch + LAMBDA * hardness * J * (J - 1)
    return (U * stretch) @ Vh, Jp, (U * principal) @ U.T


@ty.kernel
def substep(particles: Particles, n: int, dt: float) -> None:
    """Advances the particles by dt, on a grid of n x n x n nodes."""
    x, v, C, F, Jp, material = particles
    grid = np.zeros((n, n, n, 4), np.float32)  # Momentum, then mass in units of one particle's.

    for p in ty.grid(len(x)):
        F[p], Jp[p], stress = yield_and_stress(F[p] + dt * C[p] @ F[p], Jp[p], material[p])
        affine = (C[p] - 4 * dt * n * n * stress) / n
        base, d, w = stencil(x[p], n)
        for i in range(3):
            for j in range(3):
                for k in range(3):
                    momentum = v[p] + affine @ (np.array([i, j, k], np.float32) - d)
                    share = w[i, 0] * w[j, 1] * w[k, 2] * np.array([*momentum, 1], np.float32)
                    grid[base[0] + i, base[1] + j, base[2] + k] += share

    for i, j, k in ty.grid(n, n, n):
        node = np.array([i, j, k])
        velocity = grid[i, j, k, :3] / max(grid[i, j, k, 3], 1e-12)
        velocity[1] -= dt * GRAVITY
        into_wall = ((node < WALL) & (velocity < 0)) | ((node > n - WALL) & (velocity > 0))
        grid[i, j, k, :3] = np.where(into_wall, 0, velocity)

    for p in ty.grid(len(x)):
        base, d, w = stencil(x[p], n)
        velocity = np.zeros(3, np.float32)
        gradient = np.zeros((3, 3), np.float32)
        for i in range(3):
            for j in range(3):
                for k in range(3):
                    share = w[i, 0] * w[j, 1] * w[k, 2] * grid[base[0] + i, base[1] + j, base[2] + k, :3]
                    velocity += share
                    gradient += np.outer(share, np.array([i, j, k], np.float32) - d)
        v[p] = velocity
        C[p] = 4 * n * gradient
        x[p] += dt * velocity


def three_blocks(count: int) -> Particles:
    material = (np.arange(count) * 3 // count).astype(np.int32)
    corners = np.array([[0.12, 0.1, 0.3], [0.42, 0.38, 0.42], [0.55, 0.68, 0.3]], np.float32)
    x = corners[material] + ty.random.uniform(0, high=0.25, size=(count, 3), dtype=np.float32)
    F = np.tile(np.eye(3, dtype=np.float32), (count, 1, 1))
    return Particles(x, np.zeros_like(x), np.zeros_like(F), F, np.ones(count, np.float32), material)


def draw(x: np.ndarray, material: np.ndarray, size: int = 400) -> np.ndarray:
    """A view from above one corner, with nearer particles brighter."""
    camera = np.array([[0.87, 0, -0.5], [0.17, -0.94, 0.3], [0.47, 0.34, 0.81]])
    across, down, near = camera @ (x - [0.5, 0.4, 0.5]).T
    order = np.argsort(near)
    rows, columns = (np.clip((0.68 * axis[order] + 0.48) * size, 0, size - 2).astype(int) for axis in (down, across))
    shades = COLOURS[material[order]] * np.clip(0.8 + 0.7 * near[order, None], 0.3, 1)
    picture = np.full((size, size, 3), (17, 24, 39), np.uint8)
    picture[rows[:, None] + [0, 0, 1, 1], columns[:, None] + [0, 1, 0, 1]] = shades[:, None]
    return picture


def main() -> None:
    from PIL import Image
    from tqdm import trange

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--grid", type=int, default=48, help="nodes along each axis")
    parser.add_argument("--frames", type=int, default=60)
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))
    parser.add_argument("--output", default="mpm_3d.gif")
    options = parser.parse_args()

    start = three_blocks(3 * options.grid**3 // 8)  # Eight to a cell.
    particles = Particles(*(ty.to_device(array, options.device) for array in start))
    substeps = 3 * options.grid // 2  # A wave must not cross a cell in one step.
    frames = []
    for _ in trange(options.frames, unit="frame"):
        for _ in range(substeps):
            substep(particles, options.grid, 0.012 / substeps)
        frames.append(Image.fromarray(draw(ty.to_device(particles.x, "cpu"), start.material)))
    frames[0].save(options.output, save_all=True, append_images=frames[1:], duration=40, loop=0)
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
