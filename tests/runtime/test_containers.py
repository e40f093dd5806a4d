"""Lists, dicts and dataclasses as arguments."""

import dataclasses
import gc
import weakref
from typing import Any

import numpy as np
import pytest

import tilery as ty


@dataclasses.dataclass
class Particles:
    x: Any
    v: Any
    drag: float = 0.5
    scheme: str = "euler"

    @property
    def energy(self):
        return (self.v**2).sum() / 2

    def advance(self, dt):
        self.v *= 1 - self.drag
        self.x += (dt if self.scheme == "euler" else -dt) * self.v


@dataclasses.dataclass(frozen=True, slots=True)
class World:
    particles: Particles
    fields: dict
    layers: list


def world(drag=0.5, scheme="euler", n=40):
    particles = Particles(np.zeros(n), np.arange(float(n)), drag, scheme)
    return World(particles, {"g": 9.8, "wind": np.ones(n), 3: 2j}, [(np.eye(n), 1), (np.eye(n) * 2, -1)])


def step(w, dt):
    w.particles.advance(dt)
    w.fields["wind"] += w.fields["g"]
    x = w.particles.x
    for matrix, bias in w.layers:
        x = matrix @ x + bias
    return x * w.fields[3], w.particles.energy


@pytest.mark.parametrize("options", [{}, {"target": "opencl"}, {"interpret": True}])
def test_nested_containers(options):
    kernel = ty.kernel(step, **options)
    for settings in ((0.5, "euler"), (0.25, "euler", 50), (0.5, "back")):
        got, want = world(*settings), world(*settings)
        for a, b in zip(kernel(got, 0.1), step(want, 0.1), strict=True):
            np.testing.assert_allclose(a, b)
        np.testing.assert_allclose(got.particles.x, want.particles.x)
        np.testing.assert_allclose(got.fields["wind"], want.fields["wind"])
    assert kernel.variant_count == (0 if "interpret" in options else 2)


def test_keys_and_their_order_are_part_of_the_type():
    kernel = ty.kernel(lambda d: d["a"] - d["b"])
    assert [kernel(d) for d in ({"a": 1, "b": 5}, {"b": 1, "a": 5}, {"b": 2, "a": 0})] == [-4, 4, -2]
    assert kernel.variant_count == 2


def test_a_changed_container_shows_in_the_next_call():
    kernel, items = ty.kernel(lambda items: sum(items)), [1.0, 2.0]
    assert kernel(items) == 3
    items.append(np.float32(4))
    assert kernel(items) == 7


def test_dataclasses_as_results():
    def f(p, steps):
        for _ in range(steps):
            p = dataclasses.replace(p, x=p.x + p.v)
        return p

    given = world().particles
    got = ty.kernel(f)(given, 3)
    assert (type(got), got.drag, got.scheme) == (Particles, 0.5, "euler")
    assert got.v is given.v
    np.testing.assert_array_equal(got.x, 3 * given.v)


@dataclasses.dataclass
class Grid:
    n: int
    spacing = 1.0

    def __post_init__(self):
        self.spacing = 1 / self.n


def test_attributes_that_are_not_fields():
    kernel = ty.kernel(lambda grid: grid.spacing)
    assert (kernel(Grid(2)), kernel(Grid(4)), kernel.variant_count) == (0.5, 0.25, 1)


def test_a_call_keeps_nothing_alive():
    given = world()
    kernel, watch = ty.kernel(step), weakref.ref(given.particles.x)
    kernel(given, 0.1)
    del given
    gc.collect()
    assert watch() is None


def test_the_interpreter_restores_what_containers_hold():
    def f(d):
        for i in ty.tile(len(d["x"])):
            d["x"][i] += 1j

    d = {"x": np.zeros(50, complex)}
    ty.kernel(f, interpret=True)(d)
    np.testing.assert_array_equal(d["x"], 1j)


def rebind_field(p):
    p.x = p.x + 1


def rebind_item(d):
    d["x"] += 1


def test_containers_cannot_be_changed():
    for function, argument in ((rebind_field, world().particles), (rebind_item, {"x": 1})):
        with pytest.raises(ty.CompileError, match="outside the kernel"):
            ty.kernel(function)(argument)


def test_refusals():
    circular = []
    circular.append(circular)
    for argument, error, words in (
        ([0.0] * 257, TypeError, "np.array"),
        ({1.5: 0}, TypeError, "float as a key"),
        (circular, ValueError, "holds itself"),
    ):
        with pytest.raises(error, match=words):
            ty.kernel(lambda x: 0)(argument)
