"""Matrix products on the CPU, beside the libraries that call a BLAS."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import tilery as ty
from bench.checking import Checker
from bench.options import Options
from bench.timing import Table, figure, race, verdict
from bench.workloads import TOLERANCES, Array, error

BLAS_PEERS = ("numpy", "torch", "jax")


class Product(NamedTuple):
    left: tuple[int, ...]
    right: tuple[int, ...]
    transposed: str = ""  # "a", "b" or both: those that lie in memory with their last two axes exchanged.
    goal: float = 0.9  # Times the best peer's speed.

    @property
    def name(self) -> str:
        left, right = ("x".join(map(str, shape)) for shape in (self.left, self.right))
        return f"{left}{'T' * ('a' in self.transposed)} @ {right}{'T' * ('b' in self.transposed)}"

    def stored(self, dtype: str) -> list[np.ndarray]:
        random = np.random.default_rng(0)
        operands = (random.standard_normal(shape).astype(dtype) for shape in (self.left, self.right))
        return [x.mT.copy() if side in self.transposed else x for side, x in zip("ab", operands, strict=True)]


PRODUCTS = [
    *(Product((n, n), (n, n), goal=0.95) for n in (64, 128, 256, 512, 1024, 2048, 4096, 100, 333, 1001)),
    *(Product((n, n), (n, n), sides) for n in (128, 1024) for sides in ("a", "b", "ab")),
    Product((128, 784), (784, 64)),
    Product((784, 128), (128, 64), "a"),
    Product((128, 64), (64, 784), "b"),
    Product((8, 2048), (2048, 2048)),
    Product((8, 2048), (2048, 2048), "b"),
    Product((48, 2048), (2048, 2048)),
    Product((2048, 2048), (2048, 8)),
    Product((2048, 32), (32, 2048)),
    Product((50000, 64), (64, 64)),
    Product((64, 50000), (50000, 64), "a"),
    Product((512, 32, 32), (512, 32, 32)),
    Product((32, 256, 64), (32, 64, 256), "b"),
    *(Product((n, n), (n,)) for n in (256, 4096)),
    *(Product((n,), (n, n)) for n in (256, 4096)),
]


def multiply(transposed: str, a: Array, b: Array) -> Array:
    return (a.mT if "a" in transposed else a) @ (b.mT if "b" in transposed else b)


def _call(who: str, product: Product, stored: list[np.ndarray]) -> Callable[[], Array]:
    define = functools.partial(multiply, product.transposed)
    if who == "jax":
        import jax

        with jax.enable_x64():
            arrays = jax.device_put(stored)
            compiled = jax.jit(define).lower(*arrays).compile()
        return lambda: compiled(*arrays).block_until_ready()
    views = [x.mT if side in product.transposed else x for side, x in zip("ab", stored, strict=True)]
    if who == "torch":
        import torch

        return functools.partial(torch.matmul, *map(torch.from_numpy, views))
    return (
        functools.partial(np.matmul, *views) if who == "numpy" else functools.partial(ty.kernel(multiply), "", *views)
    )


def products(options: Options, checker: Checker) -> None:
    contenders = ["tilery", *(peer for peer in BLAS_PEERS if peer in options.peers)]
    for dtype in ("float32", "float64"):
        table = Table(f"Products, {dtype}: GFLOP/s", ["shapes".ljust(28), *contenders, "vs best", "goal"])
        for product in PRODUCTS:
            with checker.attempt(product.name):
                stored = product.stored(dtype)
                reference = multiply(product.transposed, *(x.astype(np.float64) for x in stored))
                makers = {who: functools.partial(_call, who, product, stored) for who in contenders}
                error_of = functools.partial(error, reference=reference)
                times = race(checker.admit(product.name, makers, error_of, TOLERANCES[dtype])[0], rounds=3)
                flops = 2 * reference.size * product.left[-1]
                cells = [figure(flops / times[who], 1e-9) if who in times else "-" for who in contenders]
                ours = times.pop("tilery")
                if times:
                    ratio = min(times.values()) / ours
                    cells += [figure(ratio, unit="x"), verdict(ratio, product.goal)]
                table.row(product.name.ljust(28), *cells)
