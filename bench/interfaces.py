"""The time of one call through each interface, and of a training step."""

import ctypes
import functools
import importlib
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

import tilery as ty
from bench.checking import Checker
from bench.gpu import Gpu
from bench.options import Options
from bench.timing import Calls, Table, figure, race, within
from bench.workloads import Array
from examples import transformer

ROOT = Path(__file__).parent.parent
NATIVE_REPEATS = 100  # Hides the cost of ctypes.
SPREAD_GOAL = 1.03


@ty.kernel
def add(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return x + y


def _native(folder: Path, source: str, *options: object) -> Callable[..., int]:
    library = folder / f"{Path(source).suffix[1:]}.so"
    flags = ["-O2", "-shared", "-fPIC", f"-I{folder}", f"-I{ROOT / 'include'}"]
    subprocess.run(["c++", *flags, ROOT / "bench" / source, *map(str, options), "-o", library], check=True)
    return ctypes.CDLL(library).add_repeatedly


def _natives(examples: list[tuple[torch.Tensor, ...]], folder: Path) -> dict[str, Callable[..., int]]:
    exported, built = add.export(folder, *examples[0], also=examples[1:]), ROOT / "build/dev"
    gpu = ["-DON_GPU"] * examples[0][0].is_cuda
    return {
        "exported C": _native(folder, "add_exported.cc", *gpu, exported.library, f"-Wl,-rpath,{folder}"),
        "C++": _native(folder, "add_built.cpp", "-std=c++20", built / "libtilery.so", f"-Wl,-rpath,{built}"),
    }


def _callers(x: torch.Tensor, y: torch.Tensor, repeats: int, natives: dict[str, Callable[..., int]]) -> Calls:
    def through(library: str) -> Callable[[], Array]:
        given = [importlib.import_module(library).from_dlpack(each) for each in (x, y)]
        np.testing.assert_array_equal(torch.from_dlpack(add(*given))[-8:].cpu(), (x + y)[-8:].cpu())
        return functools.partial(add, *given)

    def natively(function: Callable[..., int]) -> Callable[[], int]:
        addresses = (ctypes.c_void_p(each.data_ptr()) for each in (x, y))
        call = functools.partial(function, *addresses, ctypes.c_int64(len(x)), x.get_device(), repeats)
        assert call() == 0
        return call

    calls = {name: through(name) for name in ("cupy" if x.is_cuda else "numpy", "torch", "tilery.array", "jax.numpy")}
    calls |= {name: natively(function) for name, function in natives.items()}
    return calls | {"torch.add": functools.partial(torch.add, x, y)}


def interfaces(options: Options, checker: Checker) -> None:
    finish = Gpu(options, checker).finish if options.device == "cuda" else int
    length = 1 << (28 if options.device == "cuda" else 24)
    examples = [tuple(torch.rand(2, count, device=options.device)) for count in (8, length)]
    with tempfile.TemporaryDirectory() as folder:
        natives = _natives(examples, Path(folder))
    columns = []
    for (x, y), repeats in zip(examples, (NATIVE_REPEATS, 1), strict=True):
        times = race(_callers(x, y, repeats, natives), rounds=15, finish=finish, pause=options.device == "cpu")
        columns.append({name: time / (repeats if name in natives else 1) for name, time in times.items()})
    tiny, large = columns
    table = Table(
        f"x + y of float32 on {options.device}: µs per call", ["interface", "8 elements", f"{length}", "over least"]
    )
    least = min(time for name, time in large.items() if name != "torch.add")
    for name, time in large.items():
        spread = "" if name == "torch.add" else f"{time / least:.3f}, {within(time / least, SPREAD_GOAL)}"
        table.row(name, figure(tiny[name], 1e6), figure(time, 1e6), spread)


def training(options: Options, checker: Checker) -> None:
    on_gpu = options.device == "cuda"
    vocabulary, width, heads, batch = (32768, 512, 8, (16, 513)) if on_gpu else (8192, 128, 4, (8, 129))
    tokens = torch.randint(vocabulary, batch, device=options.device)
    steps = {}
    for with_kernels in (False, True):
        for is_compiled in (False, True):
            torch.manual_seed(0)
            model = transformer.Block(vocabulary, width, heads, with_kernels).to(options.device)
            name = ("torch.compile" if is_compiled else "eager") + " with kernels" * with_kernels
            steps[name] = transformer.trainer(torch.compile(model, fullgraph=True) if is_compiled else model, tokens)
    losses = {name: [float(step()) for _ in range(5)][-1] for name, step in steps.items()}
    table = Table(f"A training step of float32 on {options.device}", ["model", "ms", "fifth loss"])
    for name, time in race(steps, finish=torch.cuda.synchronize if on_gpu else int, pause=not on_gpu).items():
        table.row(name, figure(time, 1e3), f"{losses[name]:.5f}")
