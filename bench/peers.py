"""Each workload for the other libraries, in the fastest forms that they offer."""

import functools
import importlib
import importlib.util
from collections.abc import Callable
from types import ModuleType

import numpy as np

from bench.workloads import Array, Workload

PEERS = ("numpy", "numba", "torch", "torch.compile", "jax", "taichi", "halide", "helion")
GPU_PEERS = ("torch", "torch.compile", "jax", "helion")
# The workloads that are of these libraries' kind.
SPECIALITIES = {
    "taichi": ("heat_2d", "nbody", "stress_3x3"),
    "halide": ("bias_gelu", "add_transposed", "heat_2d"),
    "helion": ("softmax", "layer_norm", "cross_entropy", "matmul", "causal_attention"),
}
FEW_BYTES = 1 << 22  # With smaller inputs, a form without threads may be the faster.

Function = Callable[..., Array]


def installed(peer: str) -> bool:
    return importlib.util.find_spec(peer.split(".")[0]) is not None


@functools.cache
def thread_count() -> int:
    import tilery as ty

    return ty.kernel(lambda: None).compile().config["cores"]


def _stress_by_cofactors(xp: ModuleType, f: Array) -> Array:
    """Many times faster than any library's batched inverse."""

    def cofactor(i: int, j: int) -> Array:
        return f[:, i - 2, j - 2] * f[:, i - 1, j - 1] - f[:, i - 2, j - 1] * f[:, i - 1, j - 2]

    cofactors = [cofactor(i, j) for i in range(3) for j in range(3)]
    det = sum(f[:, 0, j] * cofactors[j] for j in range(3))
    scale = (0.6 * xp.log(det) - 0.4) / det
    return xp.stack([0.4 * f[:, at // 3, at % 3] + scale * cofactors[at] for at in range(9)], -1).reshape(f.shape)


def _nbody_by_coordinates(xp: ModuleType, position: Array) -> Array:
    """An axis of three leaves most vector lanes idle."""
    d = [position[None, :, axis] - position[:, None, axis] for axis in range(3)]
    r2 = d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + 0.01
    scale = 1 / (r2 * xp.sqrt(r2))
    return xp.stack([xp.sum(each * scale, axis=1) for each in d], -1)


def portable(workload: Workload, xp: ModuleType) -> Function:
    better = {"stress_3x3": _stress_by_cofactors, "nbody": _nbody_by_coordinates}
    return functools.partial(better.get(workload.name, workload.define), xp)


def in_torch(workload: Workload) -> Function:
    import torch
    from torch.nn import functional

    built_in = {
        "bias_gelu": lambda x, bias: functional.gelu(x + bias, approximate="tanh"),
        "softmax": lambda x: torch.softmax(x, -1),
        "layer_norm": lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
        "cross_entropy": lambda logits, labels: functional.cross_entropy(logits, labels, reduction="none"),
        "linear_gelu": lambda x, w, bias: functional.gelu(torch.addmm(bias, x, w), approximate="tanh"),
        "causal_attention": lambda q, k, v: functional.scaled_dot_product_attention(q, k, v, is_causal=True),
    }
    return built_in.get(workload.name) or portable(workload, torch)


def compiled_by_torch(workload: Workload) -> Function:
    import torch

    torch.compiler.reset()  # Or the workloads would count as recompilations of one wrapper, of which it allows eight.
    return torch.compile(in_torch(workload), dynamic=False)


def in_jax_on_gpu(workload: Workload) -> Function:
    import jax

    def attention(q: Array, k: Array, v: Array) -> Array:
        by_position = (x.swapaxes(1, 2) for x in (q, k, v))
        return jax.nn.dot_product_attention(*by_position, is_causal=True, implementation="cudnn").swapaxes(1, 2)

    jax.config.update("jax_default_matmul_precision", "highest" if workload.gpu_dtype == "float32" else None)
    return jax.jit(attention if workload.name == "causal_attention" else portable(workload, jax.numpy))


def _numpy_forms(workload: Workload) -> list[Function]:
    built_in = {
        "column_variance": lambda x: x.var(axis=0),
        "strided_norm": lambda x: np.sqrt(np.einsum("ijk,ijk->j", x[:, ::2], x[:, ::2])),
    }
    return [built_in.get(workload.name) or portable(workload, np)]


def _torch_forms(workload: Workload) -> list[Function]:
    import torch

    sometimes_faster = {
        "column_variance": lambda x: x.var(0, correction=0),
        "strided_norm": lambda x: torch.linalg.vector_norm(x[:, ::2], dim=(0, 2)),
        "nearest_centre": lambda p, c: torch.addmm((c * c).sum(1), p, c.T, alpha=-2).min(1).indices,
    }
    return [form for form in (in_torch(workload), sometimes_faster.get(workload.name)) if form]


def _numba_forms(workload: Workload, is_small: bool) -> list[Function]:
    from bench import numba_kernels

    if not (kernel := getattr(numba_kernels, workload.name, None)):
        return []
    return [kernel, numba_kernels.on_one_thread(kernel)] if is_small else [kernel]


def cpu_forms(peer: str, workload: Workload, inputs: list[np.ndarray]) -> list[Callable[[], Array]]:
    """Each runs the workload to the end, on inputs that are already the peer's own."""
    is_small = sum(array.nbytes for array in inputs) < FEW_BYTES
    if peer in SPECIALITIES:
        if workload.name not in SPECIALITIES[peer]:
            return []
        found = getattr(importlib.import_module(f"bench.{peer}_workloads"), workload.name)
        forms = [found] if peer == "taichi" else [found(threads=threads) for threads in (True, False)[: 1 + is_small]]
    elif peer == "jax":
        import jax

        jitted = jax.jit(portable(workload, jax.numpy))
        arrays = jax.device_put(inputs)
        return [lambda: jitted(*arrays).block_until_ready()]
    elif peer.startswith("torch"):
        import torch

        forms = _torch_forms(workload) if peer == "torch" else [compiled_by_torch(workload)]
        inputs = [torch.from_numpy(array) for array in inputs]
    else:
        forms = _numpy_forms(workload) if peer == "numpy" else _numba_forms(workload, is_small)
    return [functools.partial(form, *inputs) for form in forms]
