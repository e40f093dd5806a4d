"""Each workload for the other libraries, in the fastest form that they offer."""

import functools
import importlib.util
from collections.abc import Callable
from types import ModuleType

import numpy as np

from bench.workloads import Array, Workload

PEERS = ("numpy", "numba", "torch", "torch.compile", "jax", "taichi", "halide")


def installed(peer: str) -> bool:
    return importlib.util.find_spec(peer.split(".")[0]) is not None


def _stress_by_cofactors(xp: ModuleType, f: Array) -> Array:
    """Many times faster than any library's batched inverse."""

    def cofactor(i: int, j: int) -> Array:
        return f[:, i - 2, j - 2] * f[:, i - 1, j - 1] - f[:, i - 2, j - 1] * f[:, i - 1, j - 2]

    cofactors = [cofactor(i, j) for i in range(3) for j in range(3)]
    det = sum(f[:, 0, j] * cofactors[j] for j in range(3))
    scale = (0.6 * xp.log(det) - 0.4) / det
    return xp.stack([0.4 * f[:, at // 3, at % 3] + scale * cofactors[at] for at in range(9)], -1).reshape(f.shape)


def portable(workload: Workload, xp: ModuleType) -> Callable[..., Array]:
    define = _stress_by_cofactors if workload.name == "stress_3x3" else workload.define
    return functools.partial(define, xp)


def in_torch(workload: Workload) -> Callable[..., Array]:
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


def compiled_by_torch(workload: Workload) -> Callable[..., Array]:
    import torch

    torch.compiler.reset()  # Or the workloads would count as recompilations of one wrapper, of which it allows eight.
    return torch.compile(in_torch(workload), dynamic=False)


def cpu_call(peer: str, workload: Workload, inputs: list[np.ndarray]) -> Callable[[], Array] | None:
    """Runs the workload to the end, on inputs that are already the peer's own. None if it has no version."""
    if peer == "numpy":
        return functools.partial(portable(workload, np), *inputs)
    if peer == "numba":
        from bench import numba_kernels

        kernel = getattr(numba_kernels, workload.name, None)
        return functools.partial(kernel, *inputs) if kernel else None
    if peer in ("taichi", "halide"):
        return None
    if peer == "jax":
        import jax

        jitted = jax.jit(portable(workload, jax.numpy))
        arrays = jax.device_put(inputs)
        return lambda: jitted(*arrays).block_until_ready()
    import torch

    function = in_torch(workload) if peer == "torch" else compiled_by_torch(workload)
    return functools.partial(function, *map(torch.from_numpy, inputs))
