"""A flow sheds vortices behind a cylinder: the lattice Boltzmann method, with nine directions in two dimensions.

Writes an animated GIF of the vorticity.
"""

import argparse

import numpy as np

import tilery as ty

DIRECTIONS = ((0, 0), (1, 0), (0, 1), (1, 1), (1, -1), (-1, 1), (-1, -1), (0, -1), (-1, 0))  # (dx, dy)
WEIGHTS = (4 / 9, 1 / 9, 1 / 9, 1 / 36, 1 / 36, 1 / 36, 1 / 36, 1 / 9, 1 / 9)
OPPOSITE = (0, 8, 7, 6, 5, 4, 3, 2, 1)
INFLOW = 0.1  # Cells per step.


def equilibrium(density, velocity):
    along = np.array(DIRECTIONS, np.float32) @ velocity
    return density * np.array(WEIGHTS, np.float32) * (1 + along * (3 + 4.5 * along) - 1.5 * velocity @ velocity)


@ty.kernel
def step(f: np.ndarray, out: np.ndarray, solid: np.ndarray, viscosity: float) -> None:
    """Moves the populations `f[direction, y, x]` one cell on, and lets them collide. Top and bottom are joined."""
    _, height, width = f.shape
    rate = 1 / (3 * viscosity + 0.5)
    for y, x in ty.grid(height, (1, width - 1)):
        arrived = np.array([f[k, (y - dy) % height, x - dx] for k, (dx, dy) in enumerate(DIRECTIONS)])
        density = arrived.sum()
        velocity = arrived @ np.array(DIRECTIONS, np.float32) / density
        relaxed = arrived + rate * (equilibrium(density, velocity) - arrived)
        out[:9, y, x] = np.where(solid[y, x], np.array([arrived[k] for k in OPPOSITE]), relaxed)
    for y in ty.grid(height):
        out[:9, y, 0] = equilibrium(1, np.array([INFLOW, 0], np.float32))
        out[:9, y, -1] = out[:9, y, -2]


def channel(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Populations with a little noise, which starts the shedding, and the cylinder."""
    y, x = np.indices((height, width))
    solid = np.hypot(x - 0.7 * height, y - 0.48 * height) < height / 12
    steady = equilibrium(1, np.array([INFLOW, 0.1 * INFLOW], np.float32))[:, None, None]
    return steady * ty.random.normal(0, loc=1, scale=1e-3, size=(9, height, width), dtype=np.float32), solid


def draw(f: np.ndarray, solid: np.ndarray) -> np.ndarray:
    u, v = np.tensordot(np.transpose(DIRECTIONS), f, 1) / f.sum(axis=0)
    spin = np.tanh((np.gradient(v, axis=1) - np.gradient(u, axis=0)) * len(solid) / (12 * INFLOW))[..., None]
    picture = 255 - np.abs(spin) * np.where(spin > 0, (40, 200, 215), (215, 160, 50))
    return np.where(solid[..., None], 60, picture).astype(np.uint8)


def main() -> None:
    from PIL import Image
    from tqdm import trange

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--height", type=int, default=180, help="in cells")
    parser.add_argument("--frames", type=int, default=100)
    parser.add_argument("--reynolds", type=float, default=120)
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))
    parser.add_argument("--output", default="lattice_boltzmann.gif")
    options = parser.parse_args()

    start, cylinder = channel(options.height, 4 * options.height)
    f, spare, solid = (ty.to_device(array, options.device) for array in (start, start.copy(), cylinder))
    viscosity = INFLOW * options.height / 6 / options.reynolds
    frames = []
    for _ in trange(options.frames, unit="frame"):
        for _ in range(options.height):
            step(f, spare, solid, viscosity)
            f, spare = spare, f
        frames.append(Image.fromarray(draw(ty.to_device(f, "cpu"), cylinder)))
    frames[0].save(options.output, save_all=True, append_images=frames[1:], duration=50, loop=0)
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
