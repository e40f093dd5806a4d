"""Throughput and the cost of a warm call on a GPU, beside torch and Triton. On CPU tensors it is a rehearsal."""

import functools
import subprocess
import sys
from collections.abc import Callable, Sequence

import torch

import tilery as ty
from bench.checking import Checker
from bench.latency import add_into
from bench.options import Options
from bench.peers import compiled_by_torch, in_torch, portable
from bench.timing import Calls, Table, figure, race, verdict
from bench.workloads import TOLERANCES, Shapes, Workload

BANDWIDTH_GOALS = {"softmax": 0.8, "layer_norm": 0.8}  # Shares of a copy's bandwidth.
CUBLAS_GOALS = {"matmul": 0.4}  # Times the speed of torch, which calls cuBLAS.
WARM_CALL_GOAL = 3  # Times faster than Triton's.


class Gpu:
    def __init__(self, device: str, checker: Checker) -> None:
        self.device = torch.device(device)
        self.checker = checker
        self.is_real = self.device.type == "cuda"
        self.finish = torch.get_device_module(self.device).synchronize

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
        """As Workload.inputs, but made on the device, which is many times faster."""
        torch.manual_seed(0)
        tensors = []
        for position, shape in enumerate(shapes):
            if workload.special.get(position) == "labels":
                tensors.append(torch.randint(shapes[0][-1], shape, device=self.device))
                continue
            tensor = torch.randn(shape, device=self.device)
            if workload.special.get(position) == "near_identity":
                tensor = torch.eye(shape[-1], device=self.device) + 0.1 * tensor
            tensors.append(tensor.to(getattr(torch, workload.gpu_dtype)))
        return tensors

    def throughput(self, workloads: Sequence[Workload], size: str, peers: Sequence[str]) -> list[Workload]:
        """Returns the workloads that a spoilt context left unmeasured."""
        peers = [peer for peer in peers if peer.startswith("torch")]
        bandwidth = self.copy_bandwidth()
        name = torch.cuda.get_device_name(self.device) if self.is_real else "CPU tensors"
        table = Table(
            f"{name}, {size} sizes: ms per call; a copy moves {bandwidth / 1e9:.0f} GB/s",
            ["workload", "dtype", "tilery", *peers, "of copy", "vs torch", "vs best", "goal", "error"],
        )
        for done, workload in enumerate(workloads, 1):
            with self.checker.attempt(workload.name):
                table.row(workload.name, workload.gpu_dtype, *self._measure(workload, size, peers, bandwidth))
            if not self.is_usable():
                return list(workloads[done:])
            torch.cuda.empty_cache()
        return []

    def judge(self, workload: Workload, inputs: list[torch.Tensor]) -> tuple[Callable[[torch.Tensor], float], float]:
        """As workloads.error, against torch in float64 on the device; and the most that it may be."""
        with self.device:
            reference = portable(workload, torch)(*(x.double() if x.is_floating_point() else x for x in inputs))

        def error_of(result: torch.Tensor) -> float:
            if result.shape != reference.shape:
                return float("inf")
            if not reference.is_floating_point():
                return (result != reference).double().mean().item()
            return ((result.double() - reference).norm() / reference.norm()).item()

        return error_of, TOLERANCES[workload.gpu_dtype if reference.is_floating_point() else "int64"]

    def _measure(self, workload: Workload, size: str, peers: Sequence[str], bandwidth: float) -> list[str]:
        inputs = self.inputs(workload, workload.shapes(size, "cuda"))

        def maker(make_function: Callable[[Workload], Callable[..., torch.Tensor]]) -> Callable[[], Callable]:
            return lambda: functools.partial(make_function(workload), *inputs)

        functions = {"tilery": Workload.function, "torch": in_torch, "torch.compile": compiled_by_torch}
        makers = {name: maker(functions[name]) for name in ["tilery", *peers]}
        calls, errors = self.checker.admit(workload.name, makers, *self.judge(workload, inputs))
        times = self.race(calls)
        cells = [figure(times.get(name), 1e3) for name in makers]
        if (ours := times.pop("tilery", None)) is None:
            return cells
        share = sum(x.nbytes for x in [*inputs, calls["tilery"]()]) / ours / bandwidth
        vs_torch = times["torch"] / ours if "torch" in times else None
        vs_best = min(times.values()) / ours if times else None
        goal = verdict(share, BANDWIDTH_GOALS.get(workload.name))
        goal += verdict(vs_torch, CUBLAS_GOALS.get(workload.name)) if vs_torch else ""
        return [
            *cells,
            f"{share:.0%}",
            figure(vs_torch, unit="x"),
            figure(vs_best, unit="x"),
            goal,
            f"{errors['tilery']:.1e}",
        ]

    def warm_call(self) -> None:
        table = Table("Warm call on 8 elements: µs", ["function", "tilery", "torch", "triton", "ratio", "goal"])
        a, b, out = (
            torch.arange(8.0, device=self.device),
            torch.ones(8, device=self.device),
            torch.empty(8, device=self.device),
        )
        kernel = ty.kernel(add_into)
        calls: Calls = {"tilery": lambda: kernel(a, b, out), "torch": lambda: torch.add(a, b, out=out)}
        if self.is_real:
            from bench.triton_kernel import add_block

            calls["triton"] = lambda: add_block[(1,)](a, b, out, 8, block=32)
        for call in calls.values():
            out.zero_()
            call()
            torch.testing.assert_close(out, a + b)
        times = self.race(calls)
        cells = [figure(times.get(name), 1e6) for name in ("tilery", "torch", "triton")]
        if "triton" in times:
            ratio = times["triton"] / times["tilery"]
            cells += [figure(ratio, unit="x"), verdict(ratio, WARM_CALL_GOAL)]
        table.row("add_into", *cells)


def _gpu(options: Options, checker: Checker) -> Gpu:
    if not options.rehearse and not torch.cuda.is_available():
        sys.exit("--device cuda needs a GPU, and a build of torch that sees it")
    return Gpu("cpu" if options.rehearse else "cuda", checker)


def warm_call(options: Options, checker: Checker) -> None:
    _gpu(options, checker).warm_call()


def throughput(options: Options, checker: Checker) -> None:
    if options.size == "large":
        print("A GPU has no ten-times sizes: its listed ones are as large as its peers' memory allows")
        return
    gpu = _gpu(options, checker)
    left = gpu.throughput(options.workloads, options.size, options.peers) if gpu.is_usable() else options.workloads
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
