"""Fits the polynomials of functions.cpp and circular.cpp in src/transform/expand, and prints them as C++.

Each is a power series cut short, plus a minimax fit of what was cut off. That remainder is tiny,
so float64 is enough to fit it even for float64 results.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import NDArray

Points = NDArray[np.float64]


def fit(name: str, series: Callable[[int], float], degree: int, x: Points, weight: Points) -> None:
    """Minimises the largest of weight * error over x, by Lawson's reweighted least squares."""
    remainder = sum(series(k) * x**k for k in range(degree + 1, 40))
    emphasis = np.ones_like(x)
    for _ in range(300):
        correction = polynomial.polyfit(x, remainder, degree, w=weight * np.sqrt(emphasis))
        error = np.abs(weight * (polynomial.polyval(x, correction) - remainder))
        emphasis *= error / np.dot(emphasis, error)
    terms = ", ".join(repr(series(k) + float(c)) for k, c in enumerate(correction))
    print(f"constexpr std::array {name}{{{terms}}};  // {error.max():.1e}")


def main() -> None:
    r = np.linspace(-1, 1, 4000) * math.log(2) / 2 * 1.001
    z = np.linspace(0, 1, 4000) * (3 - 2 * math.sqrt(2)) ** 2 * 1.001
    for bits, degree in ((32, 4), (64, 10)):
        fit(f"kExp{bits}", lambda k: 1 / math.factorial(k + 1), degree, r, np.abs(r) / np.exp(r))
    for bits, degree in ((32, 4), (64, 9)):
        fit(f"kExpm1_{bits}", lambda k: 1 / math.factorial(k + 2), degree, r, r * r / np.abs(np.expm1(r)))
    for bits, degree in ((32, 2), (64, 6)):
        fit(f"kLog{bits}", lambda k: 2 / (2 * k + 3), degree, z, z / 2)
    # The quadrant is found with a rounded product, which may overshoot.
    angle = np.linspace(1e-3, 1, 4000) * math.pi / 4 * 1.01
    for bits, degree in ((32, 2), (64, 5)):
        fit(
            f"kSin{bits}",
            lambda k: -((-1) ** k) / math.factorial(2 * k + 3),
            degree,
            angle**2,
            angle**3 / np.sin(angle),
        )
        fit(f"kCos{bits}", lambda k: (-1) ** k / math.factorial(2 * k + 4), degree, angle**2, angle**4 / np.cos(angle))
    t = np.linspace(1e-3, 1, 4000) * math.tan(math.pi / 8) * 1.001
    for bits, degree in ((32, 4), (64, 10)):
        fit(f"kAtan{bits}", lambda k: -((-1) ** k) / (2 * k + 3), degree, t**2, t**3 / np.arctan(t))
    s = np.linspace(1e-3, 1, 4000) / 2
    for bits, degree in ((32, 4), (64, 11)):
        fit(
            f"kAsin{bits}",
            lambda k: math.comb(2 * k + 2, k + 1) / 4 ** (k + 1) / (2 * k + 3),
            degree,
            s**2,
            s**3 / np.arcsin(s),
        )


if __name__ == "__main__":
    main()
