"""Prints the table of docs/accuracy.md: the largest error of each maths function, against extended precision.

python -m tools.measure_accuracy [target ...]
"""

import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilery as ty

UNARY = (
    "exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh cbrt"
)
BINARY = "power arctan2 hypot"
POINTS = 100_000  # In each range.


def samples(dtype: Any, seed: int) -> NDArray[Any]:
    """Any bits, the ranges where functions bend and overflow, and the neighbourhoods of one and of multiples of pi."""
    random, info = np.random.default_rng(seed), np.finfo(dtype)
    bits = np.frombuffer(random.bytes(POINTS * info.bits // 8), dtype)
    ranges = [random.uniform(-limit, limit, POINTS) for limit in (1, 2, 10, 0.75 * info.maxexp, 1e5)]
    near_one = 1 + random.uniform(-1, 1, POINTS) * 2.0 ** random.integers(-info.nmant, 0, POINTS)
    turns = np.arange(POINTS, dtype=np.longdouble) * np.arccos(np.longdouble(0))
    return np.concatenate([np.where(np.isfinite(bits), bits, 1), *ranges, near_one, turns], dtype=dtype)


def largest_error(function: np.ufunc, dtype: Any, targets: list[str]) -> float:
    args = [samples(dtype, seed) for seed in range(function.nin)]
    exact = function(*(arg.astype(np.longdouble) for arg in args))
    rounded = exact.astype(dtype)
    unit = np.spacing(np.nextafter(np.abs(rounded), 0))
    worst = 0.0
    for target in targets:
        kernel = ty.kernel(lambda *x: function(*x), target=target)
        got = (
            ty.to_device(kernel(*(ty.to_device(arg, "cuda") for arg in args)), "cpu")
            if target == "cuda"
            else kernel(*args)
        )
        special = (np.isnan(got) & np.isnan(rounded)) | (np.isinf(got) & (got == rounded))
        worst = max(worst, float(np.nan_to_num(np.abs(got - exact) / unit, nan=np.inf)[~special].max()))
    return worst


def main() -> None:
    targets = sys.argv[1:] or ["cpu", "cpu:x86-64"]
    print("| Function | float32 | float64 |\n|---|---|---|")
    for name in f"{UNARY} {BINARY}".split():
        with np.errstate(all="ignore"):
            errors = [largest_error(getattr(np, name), dtype, targets) for dtype in (np.float32, np.float64)]
        print(f"| `{name}` | " + " | ".join(f"{math.ceil(10 * min(error, 1e9)) / 10}" for error in errors) + " |")


if __name__ == "__main__":
    main()
