"""The simulations among the examples, against the same functions run by NumPy."""

import copy
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tilery as ty
from bench.workloads import error
from examples import lattice_boltzmann, mpm_3d, path_tracer


def test_a_step_of_the_material_point_method(backend):
    particles = mpm_3d.three_blocks(403)
    for k, (array, spread) in enumerate(((particles.v, 1), (particles.C, 5), (particles.F, 0.03))):
        array += ty.random.normal(k, scale=spread, size=array.shape)
    expected = copy.deepcopy(particles)
    mpm_3d.substep.__wrapped__(expected, 24, 2e-4)
    backend.kernel(mpm_3d.substep.__wrapped__)(particles, 24, 2e-4)
    assert (expected.Jp != 1).any()
    for got, want in zip(particles, expected, strict=True):
        assert error(got, want) < 3e-5


def test_many_particles_keep_their_momentum():
    particles = mpm_3d.three_blocks(20_000)
    particles.x[:] = 0.5 + (particles.x - 0.5) / 2  # Away from the walls.
    particles.v[:] = ty.random.normal(0, loc=(1, 0, -2), size=particles.v.shape)
    before = particles.v.mean(axis=0, dtype=np.float64)
    for _ in range(5):
        mpm_3d.substep(particles, 32, 2e-4)
    gained = particles.v.mean(axis=0, dtype=np.float64) - before
    np.testing.assert_allclose(gained, [0, -5 * 2e-4 * mpm_3d.GRAVITY, 0], atol=1e-5)


def test_a_step_of_the_lattice_boltzmann_method(backend):
    f, solid = lattice_boltzmann.channel(24, 53)
    assert solid.any()
    backend.agrees(lattice_boltzmann.step.__wrapped__, f, np.zeros_like(f), solid, 0.02)


def test_a_sample_of_the_path_tracer(backend):
    got, want = np.ones((2, 18, 33, 3), np.float32)
    path_tracer.add_sample.__wrapped__(want, path_tracer.scene(), 5)
    backend.kernel(path_tracer.add_sample.__wrapped__)(got, path_tracer.scene(), 5)
    # Rounding may send a path that grazes a sphere another way.
    assert want.std() > 0.1 and np.isclose(got, want, 1e-2).mean() > 0.98


@pytest.mark.parametrize(
    ("example", "options", "name"),
    [
        (mpm_3d, "--grid 32 --frames 2", "out.gif"),
        (lattice_boltzmann, "--height 40 --frames 2", "out.gif"),
        (path_tracer, "--height 36 --samples 4", "out.png"),
    ],
)
def test_pictures(example, options, name, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", [example.__file__, *options.split(), "--output", str(tmp_path / name)])
    example.main()
    with Image.open(tmp_path / name) as picture:
        assert len(picture.convert("RGB").getcolors(1 << 24)) > 30
        assert getattr(picture, "n_frames", 1) == (2 if name.endswith("gif") else 1)


@pytest.mark.parametrize("name", ["from_taichi.md", "simulations.md"])
def test_the_pages_run(name, tmp_path):
    page = (Path(__file__).parents[1] / "docs" / name).read_text("utf-8")
    script = tmp_path / "page.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), "utf-8")
    assert runpy.run_path(str(script))["x"].shape == (1000, 3)
