"""Simulations with small matrices on the CPU, beside the same algorithms in Taichi, in float32."""

import functools
import statistics
from collections.abc import Callable

import numpy as np

import tilery as ty
from bench.checking import Checker
from bench.options import Options
from bench.timing import Table, figure, race, verdict
from bench.workloads import error
from examples import lattice_boltzmann, mpm_3d

EACH_GOAL = 1.2  # Times Taichi's speed.
GEOMEAN_GOAL = 2
TOLERANCE = 1e-4
SCALES = {"listed": 1, "small": 1 / 16, "odd": 0.847, "large": 10}  # Of the number of elements.

# A call, and a way to read what it has computed.
Contender = tuple[Callable[[], object], Callable[[], np.ndarray]]
# The contenders, and the result of one call of any; None if that is only known from Taichi's.
Race = tuple[dict[str, Contender], np.ndarray | None]


@ty.kernel
def _svd(a: np.ndarray) -> tuple[np.ndarray, ...]:
    return np.linalg.svd(a)


def _batched_svd(scale: float) -> Race:
    from bench import taichi_kernels

    a = np.random.default_rng(0).standard_normal((round(500_000 * scale), 3, 3), np.float32)

    def rebuilt() -> np.ndarray:
        u, s, vh = _svd(a)
        return (u * s[:, None]) @ vh

    return {"tilery": (functools.partial(_svd, a), rebuilt), "taichi": taichi_kernels.svd(a)}, a


def _material_points(scale: float) -> Race:
    from bench import taichi_kernels

    n = round(64 * scale ** (1 / 3))
    dt = 0.008 / n
    particles = mpm_3d.three_blocks(3 * n**3 // 8)
    # Strained from the start, so that every decomposition has work to do.
    particles.F[:] += ty.random.normal(0, scale=0.01, size=particles.F.shape)
    ours = functools.partial(mpm_3d.substep, particles, n, dt), lambda: particles.v
    return {"tilery": ours, "taichi": taichi_kernels.material_points(particles, n, dt)}, None


def _lattice_boltzmann(scale: float) -> Race:
    from bench import taichi_kernels

    height, viscosity = round(512 * scale**0.5), 0.05
    even, solid = lattice_boltzmann.channel(height, 4 * height)
    odd = even.copy()

    def two_steps() -> None:
        lattice_boltzmann.step(even, odd, solid, viscosity)
        lattice_boltzmann.step(odd, even, solid, viscosity)

    theirs = {
        f"taichi {layout}": taichi_kernels.lattice_boltzmann(even, solid, viscosity, layout)
        for layout in ("AOS", "SOA")
    }
    return {"tilery": (two_steps, lambda: even), **theirs}, None


SIMULATIONS = {"mpm_3d": _material_points, "lattice_boltzmann": _lattice_boltzmann, "svd_3x3": _batched_svd}


def _measure(contenders: dict[str, Contender], reference: np.ndarray | None) -> tuple[float, float, float]:
    """Tilery's seconds, those of Taichi's best version, and Tilery's error."""
    results = {name: (call(), read())[1] for name, (call, read) in contenders.items()}
    others = [result for name, result in results.items() if name != "tilery"]
    off = max(error(results["tilery"], expected) for expected in (others if reference is None else [reference]))
    if not off <= TOLERANCE:
        raise ArithmeticError(f"its error is {off:.1e}")
    times = race({name: call for name, (call, _) in contenders.items()})
    return times.pop("tilery"), min(times.values()), off


def simulations(options: Options, checker: Checker) -> None:
    if "taichi" not in options.peers:
        print("\nThe simulations are left out, since Taichi is not among the peers")
        return
    from bench import taichi_kernels

    taichi_kernels.start()
    table = Table(
        f"Simulations, float32, {options.size} sizes: ms per call",
        ["kernel", "tilery", "taichi", "speed-up", "goal", "error"],
    )
    ratios = []
    for name, make in SIMULATIONS.items():
        with checker.attempt(name):
            ours, theirs, off = _measure(*make(SCALES[options.size]))
            ratios.append(theirs / ours)
            cells = figure(ours, 1e3), figure(theirs, 1e3), figure(ratios[-1], unit="x")
            table.row(name, *cells, verdict(ratios[-1], EACH_GOAL), f"{off:.1e}")
    if ratios:
        geomean = statistics.geometric_mean(ratios)
        table.row("geomean", "", "", figure(geomean, unit="x"), verdict(geomean, GEOMEAN_GOAL))
