"""The largest error of each maths function, against extended precision."""

import math
from collections.abc import Callable

import numpy as np

import tilery as ty
from bench.checking import Checker
from bench.options import Options
from bench.timing import Table

UNARY = [np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p, np.sin, np.cos, np.tan]
UNARY += [np.arcsin, np.arccos, np.arctan, np.sinh, np.cosh, np.tanh, np.arcsinh, np.arccosh, np.arctanh, np.cbrt]
UNARY += [ty.rsqrt]
BINARY = [np.power, np.arctan2, np.hypot]
LIMIT = 4  # ULP.
TARGETS = {"cpu": ("cpu", "cpu:x86-64"), "cuda": ("cuda",)}  # The baseline has no FMA, and so other code.


def samples(dtype: type[np.floating], seed: int, count: int = 4000) -> np.ndarray:
    """Special values, any bits, and the ranges where functions bend, overflow and underflow."""
    random, info = np.random.default_rng(seed), np.finfo(dtype)
    special = np.array([0, 1, 2, 0.5, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal], dtype)
    special = np.concatenate([special, -special])
    pairs = np.repeat(special, len(special)) if seed else np.tile(special, len(special))
    bits = np.frombuffer(random.bytes(count * info.bits // 8), dtype)
    ranges = [random.uniform(-limit, limit, count).astype(dtype) for limit in (1, 10, 0.85 * info.maxexp)]
    return np.concatenate([pairs, bits[np.isfinite(bits)][: count * 39 // 40], *ranges])


def every_function(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    out = np.empty((len(UNARY) + len(BINARY), len(x)), x.dtype)
    for k, function in enumerate(UNARY):
        out[k] = function(x)
    for k, function in enumerate(BINARY):
        out[len(UNARY) + k] = function(x, y)
    return out


def largest_errors(kernel: Callable[..., np.ndarray], x: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """In ULP, for `every_function` compiled. A wrong NaN, infinity or sign of zero counts as infinite."""
    errors = {}
    for function, got in zip(UNARY + BINARY, kernel(x, y), strict=True):
        with np.errstate(all="ignore"):
            exact = function(*(arg.astype(np.longdouble) for arg in (x, y)[: 1 + (function in BINARY)]))
            rounded = exact.astype(got.dtype)
            error = np.abs(got - exact) / np.spacing(np.nextafter(np.abs(rounded), 0))
        same = np.where(np.isnan(rounded), np.isnan(got), (got == rounded) & (np.signbit(got) == np.signbit(rounded)))
        error = np.where(np.isfinite(error), error, np.where(same, 0, np.inf))
        errors[function.__name__] = float(np.where((got == rounded) & ~same, np.inf, error).max())
    return errors


def _on(target: str) -> Callable[..., np.ndarray]:
    kernel, device = ty.kernel(every_function, target=target), target.partition(":")[0]
    return lambda *arrays: ty.to_device(kernel(*(ty.to_device(x, device) for x in arrays)), "cpu")


def accuracy(options: Options, checker: Checker) -> None:
    columns = {
        f"{target}, {dtype.__name__}": largest_errors(_on(target), *(samples(dtype, seed, 100_000) for seed in (0, 1)))
        for target in TARGETS[options.device]
        for dtype in (np.float32, np.float64)
    }
    table = Table("The largest errors found, rounded up: ULP", ["function", *columns])
    for name in (function.__name__ for function in UNARY + BINARY):
        with checker.attempt(name):
            errors = [column[name] for column in columns.values()]
            if max(errors) > LIMIT:
                raise ArithmeticError(f"its error is {max(errors):.1f} ULP")
            table.row(name, *(f"{math.ceil(10 * error) / 10:.1f}" for error in errors))
