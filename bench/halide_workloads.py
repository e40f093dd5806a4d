"""The workloads that are Halide's kind, pipelines over images, with schedules written for them.

Each function gives a compiled pipeline. Halide numbers axes from the innermost, so `x` runs along a row.
"""

from collections.abc import Callable

import halide as hl
import numpy as np

TARGET = hl.get_host_target()
LANES = TARGET.natural_vector_size(hl.Float(32))
x, y, xi, yi, xo, yo, tile = map(hl.Var, ("x", "y", "xi", "yi", "xo", "yo", "tile"))


def _image(rank: int) -> hl.ImageParam:
    image = hl.ImageParam(hl.Float(32), rank)
    for axis in range(rank):
        image.dim(axis).set_min(0)
    return image


def _compiled(out: hl.Func, inputs: list[hl.ImageParam], margin: int = 0) -> Callable[..., np.ndarray]:
    for axis in range(2):
        out.output_buffer().dim(axis).set_min(0)
    run = out.compile_to_callable(inputs, TARGET)

    def call(*arrays: np.ndarray) -> np.ndarray:
        result = np.empty([extent - margin for extent in arrays[0].shape], np.float32)
        run(*arrays, result)
        return result

    return call


def bias_gelu(*, threads: bool) -> Callable[..., np.ndarray]:
    values, bias, out = _image(2), _image(1), hl.Func()
    h = values[x, y] + bias[x]
    # The same as with tanh, which Halide does not vectorise.
    out[x, y] = h / (1 + hl.exp(hl.f32(-1.5957691216) * (h + hl.f32(0.044715) * h * h * h)))
    out.vectorize(x, LANES)
    if threads:
        out.parallel(y, 16)
    return _compiled(out, [values, bias])


def add_transposed(*, threads: bool) -> Callable[..., np.ndarray]:
    """Blocks of 8 x 8 are transposed in registers, within tiles of 64 x 64."""
    a, b, rows, turned, out = _image(2), _image(2), hl.Func(), hl.Func(), hl.Func()
    rows[x, y] = b[x, y]
    turned[x, y] = rows[y, x]
    out[x, y] = a[x, y] + turned[x, y]
    out.tile(x, y, xo, yo, x, y, 64, 64).vectorize(x, LANES)
    turned.compute_at(out, xo).tile(x, y, xi, yi, 8, 8).reorder(xi, yi, y, x).vectorize(xi).unroll(yi)
    rows.compute_at(turned, y).vectorize(x).unroll(y)
    if threads:
        out.parallel(yo)
    return _compiled(out, [a, b])


def heat_2d(*, threads: bool) -> Callable[..., np.ndarray]:
    """Each overlapping tile slides a window of four rows per step down its height."""
    u = _image(2)
    steps = [u]
    for _ in range(16):
        last, step = steps[-1], hl.Func()
        around = last[x + 1, y] + last[x + 1, y + 2] + last[x, y + 1] + last[x + 2, y + 1]
        step[x, y] = hl.f32(0.2) * (last[x + 1, y + 1] + around)
        steps.append(step)
    out = steps[-1]
    shape = out.output_buffer()
    out.tile(x, y, xo, yo, xi, yi, hl.min(512, shape.width()), hl.min(512, shape.height()))
    out.fuse(xo, yo, tile).vectorize(xi, LANES)
    for step in steps[1:-1]:
        step.store_at(out, tile).compute_at(out, yi).fold_storage(y, 4).vectorize(
            x, LANES, hl.TailStrategy.ShiftInwards
        )
    if threads:
        out.parallel(tile)
    return _compiled(out, [u], margin=32)
