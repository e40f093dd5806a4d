"""Simulations with small matrices, beside the same algorithms in Taichi, in float32."""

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

GPU_SCALE = 8

# A call, and a way to read what it has computed.
Contender = tuple[Callable[[], object], Callable[[], np.ndarray]]
# The contenders, and the result of one call of any; None if that is only known from Taichi's.
Race = tuple[dict[str, Contender], np.ndarray | None]


@ty.kernel
def _svd(a: np.ndarray) -> tuple[np.ndarray, ...]:
    return np.linalg.svd(a)


def _batched_svd(scale: float, device: str) -> Race:
    from bench import taichi_kernels

    a = np.random.default_rng(0).standard_normal((round(500_000 * scale), 3, 3), np.float32)
    there = ty.to_device(a, device)

    def rebuilt() -> np.ndarray:
        u, s, vh = (ty.to_device(part, "cpu") for part in _svd(there))
        return (u * s[:, None]) @ vh

    return {"tilery": (functools.partial(_svd, there), rebuilt), "taichi": taichi_kernels.svd(a)}, a


def _material_points(scale: float, device: str) -> Race:
    from bench import taichi_kernels

    n = round(64 * scale ** (1 / 3))
    dt = 0.008 / n
    particles = mpm_3d.three_blocks(3 * n**3 // 8)
    # Strained from the start, so that every decomposition has work to do.
    particles.F[:] += ty.random.normal(0, scale=0.01, size=particles.F.shape)
    there = mpm_3d.Particles(*(ty.to_device(array, device) for array in particles))
    ours = functools.partial(mpm_3d.substep, there, n, dt), lambda: ty.to_device(there.v, "cpu")
    return {"tilery": ours, "taichi": taichi_kernels.material_points(particles, n, dt)}, None


def _lattice_boltzmann(scale: float, device: str) -> Race:
    from bench import taichi_kernels

    height, viscosity = round(512 * scale**0.5), 0.05
    start = lattice_boltzmann.channel(height, 4 * height)
    odd, even, solid = (ty.to_device(array, device) for array in (start[0].copy(), *start))

    def two_steps() -> None:
        lattice_boltzmann.step(even, odd, solid, viscosity)
        lattice_boltzmann.step(odd, even, solid, viscosity)

    theirs = {
        f"taichi {layout}": taichi_kernels.lattice_boltzmann(*start, viscosity, layout) for layout in ("AOS", "SOA")
    }
    return {"tilery": (two_steps, lambda: ty.to_device(even, "cpu")), **theirs}, None


SIMULATIONS = {"mpm_3d": _material_points, "lattice_boltzmann": _lattice_boltzmann, "svd_3x3": _batched_svd}


def _wait_for_gpu() -> None:
    import taichi

    taichi.sync()
    ty.synchronize()


def _measure(
    contenders: dict[str, Contender], reference: np.ndarray | None, on_gpu: bool
) -> tuple[float, float, float]:
    """Tilery's seconds, those of Taichi's best version, and Tilery's error."""
    results = {name: (call(), read())[1] for name, (call, read) in contenders.items()}
    others = [result for name, result in results.items() if name != "tilery"]
    off = max(error(results["tilery"], expected) for expected in (others if reference is None else [reference]))
    if not off <= TOLERANCE:
        raise ArithmeticError(f"its error is {off:.1e}")
    calls = {name: call for name, (call, _) in contenders.items()}
    times = race(calls, pause=False, finish=_wait_for_gpu) if on_gpu else race(calls)
    return times.pop("tilery"), min(times.values()), off


def simulations(options: Options, checker: Checker) -> None:
    if "taichi" not in options.peers:
        print("\nThe simulations are left out, since Taichi is not among the peers")
        return
    from bench import taichi_kernels

    device = "cpu" if options.rehearse else options.device
    scale = SCALES[options.size] * (GPU_SCALE if device == "cuda" else 1)
    taichi_kernels.start(device)
    table = Table(
        f"Simulations, float32, {options.size} sizes: ms per call",
        ["kernel", "tilery", "taichi", "speed-up", "goal", "error"],
    )
    ratios = []
    for name, make in SIMULATIONS.items():
        with checker.attempt(name):
            ours, theirs, off = _measure(*make(scale, device), device == "cuda")
            ratios.append(theirs / ours)
            cells = figure(ours, 1e3), figure(theirs, 1e3), figure(ratios[-1], unit="x")
            table.row(name, *cells, verdict(ratios[-1], EACH_GOAL), f"{off:.1e}")
    if ratios:
        geomean = statistics.geometric_mean(ratios)
        table.row(
            "geomean", "", "", figure(geomean, unit="x"), verdict(geomean, GEOMEAN_GOAL if device == "cpu" else None)
        )
