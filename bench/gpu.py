"""Throughput on a GPU, beside torch, JAX and Helion. On CPU tensors it is a rehearsal."""

import functools
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence

import torch

from bench.checking import Checker
from bench.options import Options
from bench.peers import GPU_PEERS, SPECIALITIES, compiled_by_torch, in_jax_on_gpu, in_torch, portable
from bench.timing import Calls, Table, figure, race, verdict
from bench.tuning import searched
from bench.workloads import TOLERANCES, WORKLOADS, Array, Shapes, Workload

GOALS = {"listed": (1.6, 0.85), "odd": (1.4, 0.7)}  # Times the best peer's speed: the geometric mean, and the least.
BOUND_BY_BANDWIDTH = (*list(WORKLOADS)[:7], "stress_3x3")
BANDWIDTH_GOAL = 0.9  # The share of a copy's.
SHARE_READ = {"strided_norm": 0.5}  # Of the input.


def inputs_on(device: torch.device | str, workload: Workload, shapes: Shapes) -> list[torch.Tensor]:
    """As Workload.inputs, but made on the device, which is many times faster."""
    torch.manual_seed(0)
    tensors = []
    for position, shape in enumerate(shapes):
        if workload.special.get(position) == "labels":
            tensors.append(torch.randint(shapes[0][-1], shape, device=device))
            continue
        tensor = torch.randn(shape, device=device)
        if workload.special.get(position) == "near_identity":
            tensor = torch.eye(shape[-1], device=device) + 0.1 * tensor
        tensors.append(tensor.to(getattr(torch, workload.gpu_dtype)))
    return tensors


class Gpu:
    def __init__(self, options: Options, checker: Checker) -> None:
        if not options.rehearse and not torch.cuda.is_available():
            sys.exit("--device cuda needs a GPU, and a build of torch that sees it")
        self.options = options
        self.checker = checker
        self.is_real = not options.rehearse
        self.device = torch.device("cuda" if self.is_real else "cpu")
        self.name = torch.cuda.get_device_name(self.device) if self.is_real else "CPU tensors"
        self._from_jax: Array = None  # Its latest result, which it may not even have queued yet.

    def finish(self) -> None:
        if self._from_jax is not None:
            self._from_jax.block_until_ready()
            self._from_jax = None
        torch.get_device_module(self.device).synchronize()

    def is_usable(self) -> bool:
        """A fault in a kernel spoils the context for the rest of the process."""
        try:
            self.finish()
        except RuntimeError:
            return False
        return True

    def race(self, calls: Calls) -> dict[str, float]:
        return race(calls, seconds=0.02, pause=False, finish=self.finish)

    def copy_bandwidth(self) -> float:
        """Bytes read and written per second."""
        source = torch.randn(1 << (28 if self.is_real else 22), device=self.device)
        target = torch.empty_like(source)
        return 2 * source.nbytes / self.race({"copy": lambda: target.copy_(source)})["copy"]

    def inputs(self, workload: Workload, shapes: Shapes) -> list[torch.Tensor]:
        return inputs_on(self.device, workload, shapes)

    def throughput(self) -> list[Workload]:
        """Returns the workloads that a spoilt context left unmeasured."""
        workloads, size = self.options.workloads, self.options.size
        peers = [peer for peer in self.options.peers if peer in GPU_PEERS]
        bandwidth = self.copy_bandwidth()
        table = Table(
            f"{self.name}, {size} sizes: ms per call; a copy moves {bandwidth / 1e9:.0f} GB/s",
            ["workload", "dtype", "tilery", *peers, "vs best", "goal", "of copy", "goal", "error"],
        )
        ratios: list[float] = []
        for done, workload in enumerate(workloads, 1):
            with self.checker.attempt(workload.name):
                table.row(workload.name, workload.gpu_dtype, *self._measure(workload, peers, bandwidth, ratios))
            if not self.is_usable():
                return workloads[done:]
            torch.cuda.empty_cache()
        if ratios:
            mean = statistics.geometric_mean(ratios)
            table.row("geomean", *[""] * (2 + len(peers)), figure(mean, unit="x"), verdict(mean, self._goals()[0]))
        return []

    def _goals(self) -> tuple[float | None, float | None]:
        return GOALS.get(self.options.size, (None, None))

    def judge(self, workload: Workload, inputs: list[torch.Tensor]) -> tuple[Callable[[torch.Tensor], float], float]:
        """As workloads.error, against torch in float64 on the device; and the most that it may be."""
        with self.device:
            reference = portable(workload, torch)(*(x.double() if x.is_floating_point() else x for x in inputs))

        def error_of(result: Array) -> float:
            result = torch.from_dlpack(result)
            if result.shape != reference.shape:
                return float("inf")
            if not reference.is_floating_point():
                return (result != reference).double().mean().item()
            return ((result.double() - reference).norm() / reference.norm()).item()

        return error_of, TOLERANCES[workload.gpu_dtype if reference.is_floating_point() else "int64"]

    def contender(self, name: str, workload: Workload, inputs: list[torch.Tensor]) -> Callable[[], Array] | None:
        if name == "jax":
            return self._in_jax(workload, inputs)
        if name != "helion":
            make = {"tilery": Workload.function, "torch": in_torch, "torch.compile": compiled_by_torch}[name]
            return functools.partial(make(workload), *inputs)
        if workload.name not in SPECIALITIES[name] or not self.is_real:
            return None
        from bench import helion_workloads

        listed = functools.partial(self.inputs, workload, workload.gpu)
        return functools.partial(helion_workloads.tuned(workload.name, listed, self.options.out), *inputs)

    def _in_jax(self, workload: Workload, inputs: list[torch.Tensor]) -> Callable[[], Array]:
        import jax

        jitted = in_jax_on_gpu(workload)
        arrays = [jax.numpy.from_dlpack(x if x.is_floating_point() else x.int()) for x in inputs]

        def call() -> Array:
            self._from_jax = jitted(*arrays)
            return self._from_jax

        return call

    def _measure(self, workload: Workload, peers: Sequence[str], bandwidth: float, ratios: list[float]) -> list[str]:
        inputs = self.inputs(workload, workload.shapes(self.options.size, "cuda"))
        makers = {name: functools.partial(self.contender, name, workload, inputs) for name in ["tilery", *peers]}
        calls, errors = self.checker.admit(workload.name, makers, *self.judge(workload, inputs))
        times = self.race(calls)
        cells = [figure(times.get(name), 1e3) for name in makers]
        if (ours := times.pop("tilery", None)) is None:
            return cells
        ratios += [min(times.values()) / ours] if times else []
        cells += [figure(ratios[-1], unit="x"), verdict(ratios[-1], self._goals()[1])] if times else ["", ""]
        moved = SHARE_READ.get(workload.name, 1) * sum(x.nbytes for x in inputs) + calls["tilery"]().nbytes
        share = moved / ours / bandwidth
        cells += [f"{share:.0%}", verdict(share, BANDWIDTH_GOAL)] if workload.name in BOUND_BY_BANDWIDTH else ["", ""]
        return [*cells, f"{errors['tilery']:.1e}"]


def tuning(options: Options, checker: Checker) -> None:
    gpu, seconds = Gpu(options, checker), options.tuning_seconds[0]
    table = Table(
        f"{gpu.name}: a search of {seconds:g} s beside Helion's quick one, {options.size} sizes: ms per call",
        ["workload", "untuned", "tuned", "helion", "ratio", "goal", "choices"],
    )
    for workload in options.workloads:
        with checker.attempt(workload.name):
            inputs = gpu.inputs(workload, workload.shapes(options.size, "cuda"))
            kernel, found = searched(workload, inputs, seconds)
            calls = {"untuned": gpu.contender("tilery", workload, inputs), "tuned": functools.partial(kernel, *inputs)}
            if "helion" in options.peers and (theirs := gpu.contender("helion", workload, inputs)):
                calls["helion"] = theirs
            times = gpu.race(calls)
            ratio = times["helion"] / times["tuned"] if "helion" in times else None
            cells = [figure(times.get(name), 1e3) for name in ("untuned", "tuned", "helion")]
            choices = ", ".join(f"{name}={value}" for name, value in found.choices.items())
            table.row(workload.name, *cells, figure(ratio, unit="x"), verdict(ratio, 1) if ratio else "", choices)


def throughput(options: Options, checker: Checker) -> None:
    if options.size == "large":
        print("A GPU has no ten-times sizes: its listed ones are as large as its peers' memory allows")
        return
    gpu = Gpu(options, checker)
    left = gpu.throughput() if gpu.is_usable() else options.workloads
    if left:
        names = [workload.name for workload in left]
        rest = [
            "--parts",
            "throughput",
            "--size",
            options.size,
            "--out",
            options.out / "after-a-fault",
            "--workloads",
            *names,
        ]
        subprocess.run([sys.executable, *sys.argv, *rest], check=False)
