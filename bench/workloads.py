"""The fourteen workloads that Tilery's speed is measured on.

Each is defined once, for any NumPy-like namespace `xp` (numpy, torch, jax.numpy), with its input shapes on a CPU and
on a GPU. The definition fixes the result, not the algorithm. The CPU runs float32; the GPU runs `gpu_dtype`,
accumulating in float32.
"""

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

Array = Any  # Of whichever library `xp` is.
Shapes = tuple[tuple[int, ...], ...]

SIZES = ("listed", "small", "odd", "large")

# The largest error of a right result: relative, in the 2-norm, against the definition in float64.
TOLERANCES = {"float64": 1e-12, "float32": 1e-5, "float16": 2e-3, "bfloat16": 1e-2, "int64": 1e-4}


@dataclass(frozen=True)
class Workload:
    define: Callable[..., Array]
    cpu: Shapes
    gpu: Shapes
    gpu_dtype: str = "float32"
    # Inputs are standard normal, but for these: "labels" of argument 0's last axis, or "near_identity" matrices.
    special: dict[int, str] = field(default_factory=dict)
    order: int = 2  # The work grows as this power of the extents above 200.

    @property
    def name(self) -> str:
        return self.define.__name__

    def function(self) -> Callable[..., Array]:
        """Tilery's kernel: the example of this name."""
        return getattr(importlib.import_module(f"examples.{self.name}"), self.name)

    def plain(self) -> Callable[..., Array]:
        """The definition, compiled as it stands."""
        import tilery as ty

        return functools.partial(ty.kernel(self.define), np)

    def on_namespace(self, xp: ModuleType) -> Callable[..., Array]:
        """The definition, on a namespace that has only the array API standard's names."""

        def swapaxes(x: Array, first: int, second: int) -> Array:
            return xp.moveaxis(x, (first, second), (second, first))

        def on_device_of(x: Array) -> Any:
            arange = functools.partial(xp.arange, device=x.device)
            return SimpleNamespace(**vars(xp) | {"amax": xp.max, "swapaxes": swapaxes, "arange": arange})

        return lambda *arrays: self.define(on_device_of(arrays[0]), *arrays)

    def shapes(self, size: str, device: str = "cpu") -> Shapes:
        return resized(self.cpu if device == "cpu" else self.gpu, size, self.order)

    def inputs(self, shapes: Shapes, dtype: Any = np.float32) -> list[np.ndarray]:
        random = np.random.default_rng(0)
        arrays = []
        for position, shape in enumerate(shapes):
            if self.special.get(position) == "labels":
                arrays.append(random.integers(shapes[0][-1], size=shape))
                continue
            array = random.standard_normal(shape, np.float32)
            if self.special.get(position) == "near_identity":
                array = np.eye(shape[-1], dtype=np.float32) + 0.1 * array
            arrays.append(array.astype(dtype, copy=False))
        return arrays

    def reference(self, inputs: list[np.ndarray]) -> np.ndarray:
        wide = [x if x.dtype.kind == "i" else x.astype(np.float64) for x in inputs]
        return _nbody_by_rows(*wide) if self.name == "nbody" else self.define(np, *wide)


def resized(shapes: Shapes, size: str, order: int = 2) -> Shapes:
    """Small sizes divide each extent above 200 by 16; odd ones move it by up to a quarter, off the multiples of 8.

    Large ones grow those extents so that the work is ten times as much.
    """

    def change(extent: int) -> int:
        if extent <= 200 or size == "listed":
            return extent
        if size == "small":
            return extent // 16
        if size == "large":
            return 16 * round(extent * 10 ** (1 / order) / 16)
        # Seeded by the extent, so that equal extents stay equal.
        moved = round(extent * np.random.default_rng(extent).uniform(0.75, 1.25))
        return moved + 1 if moved % 8 == 0 else moved

    return tuple(tuple(map(change, shape)) for shape in shapes)


def error(result: Array, reference: np.ndarray) -> float:
    """The relative error in the 2-norm; of labels, the share that differs."""
    result = np.asarray(result)
    if result.shape != reference.shape:
        return float("inf")
    if reference.dtype.kind == "i":
        return float(np.mean(result != reference))
    return float(np.linalg.norm(result.astype(np.float64) - reference) / (np.linalg.norm(reference) or 1))


def _gelu(xp: ModuleType, h: Array) -> Array:
    return 0.5 * h * (1 + xp.tanh(0.7978845608028654 * (h + 0.044715 * h * h * h)))


def bias_gelu(xp: ModuleType, x: Array, bias: Array) -> Array:
    return _gelu(xp, x + bias)


def softmax(xp: ModuleType, x: Array) -> Array:
    e = xp.exp(x - xp.amax(x, axis=-1, keepdims=True))
    return e / xp.sum(e, axis=-1, keepdims=True)


def layer_norm(xp: ModuleType, x: Array, weight: Array, bias: Array) -> Array:
    d = x - xp.mean(x, axis=-1, keepdims=True)
    return d / xp.sqrt(xp.mean(d * d, axis=-1, keepdims=True) + 1e-5) * weight + bias


def cross_entropy(xp: ModuleType, logits: Array, labels: Array) -> Array:
    top = xp.amax(logits, axis=-1)
    total = xp.sum(xp.exp(logits - top[:, None]), axis=-1)
    return xp.log(total) + top - logits[xp.arange(logits.shape[0]), labels]


def column_variance(xp: ModuleType, x: Array) -> Array:
    d = x - xp.mean(x, axis=0)
    return xp.mean(d * d, axis=0)


def strided_norm(xp: ModuleType, x: Array) -> Array:
    view = xp.swapaxes(x, 0, 2)[:, ::2, :]
    return xp.sqrt(xp.sum(view * view, axis=(0, 2)))


def add_transposed(xp: ModuleType, a: Array, b: Array) -> Array:
    return a + b.T


def heat_2d(xp: ModuleType, u: Array) -> Array:
    """Sixteen five-point steps; each keeps the interior only."""
    for _ in range(16):
        u = 0.2 * (u[1:-1, 1:-1] + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


def matmul(xp: ModuleType, a: Array, b: Array) -> Array:
    return a @ b


def linear_gelu(xp: ModuleType, x: Array, w: Array, bias: Array) -> Array:
    return _gelu(xp, x @ w + bias)


def causal_attention(xp: ModuleType, q: Array, k: Array, v: Array) -> Array:
    position = xp.arange(q.shape[-2])
    scores = q @ xp.swapaxes(k, -1, -2) * q.shape[-1] ** -0.5
    return softmax(xp, xp.where(position[:, None] >= position[None, :], scores, -float("inf"))) @ v


def nbody(xp: ModuleType, position: Array) -> Array:
    d = position[None, :, :] - position[:, None, :]
    r2 = xp.sum(d * d, axis=-1, keepdims=True) + 0.01
    return xp.sum(d / (r2 * xp.sqrt(r2)), axis=1)


def _nbody_by_rows(position: np.ndarray) -> np.ndarray:
    """As nbody, whose temporaries would not fit in memory at the large size."""
    out = np.empty_like(position)
    for i, here in enumerate(position):
        d = position - here
        out[i] = (np.einsum("jk,jk->j", d, d) + 0.01) ** -1.5 @ d
    return out


def stress_3x3(xp: ModuleType, f: Array) -> Array:
    """Neo-Hookean first Piola stress of each deformation gradient."""
    inverse_t = xp.swapaxes(xp.linalg.inv(f), -1, -2)
    return 0.4 * (f - inverse_t) + 0.6 * xp.log(xp.linalg.det(f))[:, None, None] * inverse_t


def nearest_centre(xp: ModuleType, points: Array, centres: Array) -> Array:
    return xp.argmin(xp.sum(centres * centres, axis=1) - 2 * points @ centres.T, axis=1)


_ROWS, _GPU_ROWS = (4096, 4096), (32768, 8192)

WORKLOADS = {
    w.name: w
    for w in (
        Workload(bias_gelu, (_ROWS, (4096,)), (_GPU_ROWS, (8192,)), "bfloat16"),
        Workload(softmax, (_ROWS,), (_GPU_ROWS,), "bfloat16"),
        Workload(layer_norm, (_ROWS, (4096,), (4096,)), (_GPU_ROWS, (8192,), (8192,)), "bfloat16"),
        Workload(cross_entropy, ((512, 32000), (512,)), ((4096, 128256), (4096,)), "bfloat16", {1: "labels"}),
        Workload(column_variance, ((200000, 100),), ((2000000, 100),), order=1),
        Workload(strided_norm, ((300, 400, 250),), ((600, 1000, 500),), order=3),
        Workload(add_transposed, (_ROWS, _ROWS), ((16384, 16384),) * 2),
        Workload(heat_2d, ((3000, 3000),), ((8192, 8192),)),
        Workload(matmul, ((1536, 1536),) * 2, ((8192, 8192),) * 2, "bfloat16", order=3),
        Workload(
            linear_gelu,
            ((4096, 256), (256, 1024), (1024,)),
            ((32768, 1024), (1024, 4096), (4096,)),
            "bfloat16",
            order=3,
        ),
        Workload(causal_attention, ((2, 8, 1024, 64),) * 3, ((4, 16, 4096, 128),) * 3, "bfloat16"),
        Workload(nbody, ((4096, 3),), ((16384, 3),)),
        Workload(stress_3x3, ((1000000, 3, 3),), ((8000000, 3, 3),), special={0: "near_identity"}, order=1),
        Workload(nearest_centre, ((200000, 16), (128, 16)), ((4000000, 16), (128, 16)), order=1),
    )
}
