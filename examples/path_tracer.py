"""Traces paths of light among matte, metal and glass spheres. Writes a PNG.

Neighbouring pixels share vector lanes, although their paths branch and end at different times.
"""

import argparse
from typing import NamedTuple

import numpy as np

import tilery as ty

MATTE, METAL, GLASS, LAMP = range(4)
MOST_BOUNCES = 8
GLASS_INDEX = 1.5


class Spheres(NamedTuple):
    centre: np.ndarray  # (n, 3)
    radius: np.ndarray
    colour: np.ndarray  # (n, 3)
    material: np.ndarray


def unit(vector):
    return vector * (1 / np.linalg.norm(vector))


def first_hit(spheres, origin, direction):
    """The nearest sphere along a ray, or -1, and its distance."""
    nearest, distance = np.int32(-1), np.float32(np.inf)
    for s in range(len(spheres.radius)):
        offset = spheres.centre[s] - origin
        along = offset @ direction
        square = along * along - offset @ offset + spheres.radius[s] ** 2
        if square > 0:
            half_chord = np.sqrt(square)
            t = along - half_chord if along - half_chord > 1e-2 else along + half_chord
            if 1e-2 < t < distance:
                nearest, distance = np.int32(s), t
    return nearest, distance


def through_glass(direction, normal, chance):
    """Reflects or refracts, by Schlick's approximation."""
    cosine = -(direction @ normal)
    ratio = np.float32(1 / GLASS_INDEX if cosine > 0 else GLASS_INDEX)
    square = 1 - ratio * ratio * (1 - cosine * cosine)
    if square < 0 or chance < 0.04 + 0.96 * (1 - abs(cosine)) ** 5:
        return direction + 2 * cosine * normal
    return ratio * direction + (ratio * cosine - np.copysign(np.sqrt(square), cosine)) * normal


def radiance(spheres, origin, direction, seed):
    kept = np.ones(3, np.float32)
    for bounce in range(MOST_BOUNCES):
        s, distance = first_hit(spheres, origin, direction)
        if s < 0:
            return kept * (0.65 - np.sqrt(abs(direction[1])) * np.array([0.55, 0.4, 0.1], np.float32))
        kept *= spheres.colour[s]
        if spheres.material[s] == LAMP:
            return kept
        origin = origin + distance * direction
        normal = unit(origin - spheres.centre[s])
        jitter = unit(ty.random.normal(seed, bounce, size=3, dtype=np.float32))
        if spheres.material[s] == MATTE:
            direction = unit(normal + 0.999 * jitter)
        elif spheres.material[s] == METAL:
            direction = unit(direction - 2 * (direction @ normal) * normal + 0.05 * jitter)
        else:
            direction = through_glass(direction, normal, (jitter[0] + 1) / 2)
    return np.zeros(3, np.float32)


@ty.kernel
def add_sample(image: np.ndarray, spheres: Spheres, sample: int) -> None:
    """Adds the light that one more path brings to each pixel."""
    height, width, _ = image.shape
    for row, column in ty.grid(height, width):
        seed = (sample * height + row) * width + column
        down, across = ty.random.uniform(seed, size=2, dtype=np.float32)
        aim = np.array([column + across - width / 2, 0.3 * height - row - down, -1.6 * height], np.float32)
        image[row, column] += radiance(spheres, np.array([0, 1.8, 7], np.float32), unit(aim), seed)


def scene() -> Spheres:
    rows = [
        ((0, -100, 0), 100, (0.55, 0.55, 0.5), MATTE),
        ((-2.1, 0.98, -0.3), 1, (0.75, 0.2, 0.15), MATTE),
        ((0, 1, 0), 1, (1, 1, 1), GLASS),
        ((2.1, 0.98, -0.3), 1, (0.85, 0.7, 0.4), METAL),
        ((-7, 10, 6), 5, (4.5, 3.9, 3), LAMP),
    ]
    for k in range(12):
        x, z = 3.2 * np.cos(0.524 * k + 0.2), 2.2 * np.sin(0.524 * k + 0.2)
        rows.append(((x, 0.25 - (x * x + z * z) / 200, z), 0.25, ty.random.uniform(1, k, 0.1, 0.9, 3), k % 2))
    centre, radius, colour, material = zip(*rows, strict=True)
    return Spheres(*(np.array(part, np.float32) for part in (centre, radius, colour)), np.array(material, np.int32))


def main() -> None:
    from PIL import Image
    from tqdm import trange

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--height", type=int, default=360, help="in pixels")
    parser.add_argument("--samples", type=int, default=256, help="for each pixel")
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))
    parser.add_argument("--output", default="path_tracer.png")
    options = parser.parse_args()

    spheres = Spheres(*(ty.to_device(array, options.device) for array in scene()))
    image = ty.to_device(np.zeros((options.height, options.height * 16 // 9, 3), np.float32), options.device)
    for sample in trange(options.samples, unit="sample"):
        add_sample(image, spheres, sample)
    light = np.clip(ty.to_device(image, "cpu") / options.samples, 0, 1)
    Image.fromarray((255 * light ** (1 / 2.2)).astype(np.uint8)).save(options.output)
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
