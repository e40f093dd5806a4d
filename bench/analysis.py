"""What the proofs cost: in a first call, in a long kernel, and where a check remains."""

import functools
import importlib.util
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import tilery as ty
from bench.checking import Checker
from bench.loop_kernels import LOOP_KERNELS
from bench.options import Options
from bench.timing import Table, figure, race, within
from bench.workloads import Workload, error

ANALYSIS_PASSES = ("resolve_overlap", "prove_bounds", "resolve_races")
ANALYSIS_LIMIT = 10  # Milliseconds.
STATEMENTS = 200
LONG_KERNEL_LIMIT = 2  # Seconds.
CHECK_LIMIT = 1.1  # Times the kernel without the check.

# The lines before the statements, and statement k.
LONG_KERNELS: dict[str, tuple[list[str], Callable[[int], list[str]]]] = {
    "array chain": ([], lambda k: [f"a = a * {1 - 1 / (k + 2):.4f} + b"]),
    "slice updates": (
        [],
        lambda k: [f"a[{k % 7 + 1} : -{7 - k % 7}, 1:] = 0.5 * (a[{k % 5} : -{8 - k % 5}, :-1] + b[8:, 1:])"],
    ),
    "one loop nest": (
        ["for i in range(a.shape[0] - 20):", "    for j in range(a.shape[1] - 20):"],
        lambda k: [
            f"        a[i + {k % 17}, j + {k % 13}] = 0.5 * (a[i + {k % 11}, j + {k % 19}] + b[i, j + {k % 7}])"
        ],
    ),
    "one parallel nest": (
        ["for i in range(a.shape[0]):", f"    for j in range(a.shape[1] // {STATEMENTS}):"],
        lambda k: [f"        a[i, {STATEMENTS} * j + {k % STATEMENTS}] += b[i, j + {k % 7}] * {k}"],
    ),
    "separate loops": (
        [],
        lambda k: [f"for i in range({k % 9}, len(a) - {k % 4 + 1}):", f"    a[i, {k}] += 0.5 * b[i + 1, {k}]"],
    ),
    "reductions": ([], lambda k: [f"a[{k % 30}] = b[{k % 29}] - a[{k % 23}].mean() * {1 / (k + 2):.4f}"]),
    "branches": (
        ["for i in range(a.shape[1]):", "    s = a[0, i]"],
        lambda k: [f"    if s > b[{k % 30}, i]:", f"        a[1, i] = s = 0.5 * s - b[{k % 29}, i]"],
    ),
}


def long_kernel(name: str, folder: Path, statements: int = STATEMENTS) -> Callable[..., Any]:
    head, statement = LONG_KERNELS[name]
    lines = [*head, *(line for k in range(statements) for line in statement(k)), "return a"]
    return load(folder / "long.py", "a, b", lines)


def load(path: Path, parameters: str, lines: list[str]) -> Callable[..., Any]:
    """A function with this body, from a file, since a kernel needs its source."""
    path.write_text("\n    ".join([f"def generated({parameters}):", *lines]) + "\n", encoding="utf-8")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.generated


def examples(workloads: Sequence[Workload]) -> Iterator[tuple[str, ty.Kernel, tuple[Any, ...]]]:
    """Each workload and each kernel of plain loops, with small arguments."""
    for workload in workloads:
        yield workload.name, workload.function(), tuple(workload.inputs(workload.shapes("small")))
    for name, loops in LOOP_KERNELS.items():
        yield name, ty.kernel(loops.make(range)), loops.inputs(np.random.default_rng(0), 40)


def analysis_times(options: Options, checker: Checker) -> None:
    table = Table("Analysis in a first call: ms", ["kernel", *ANALYSIS_PASSES, "together", "limit"])
    for name, kernel, inputs in examples(options.workloads):
        with checker.attempt(name):
            runs = [kernel.compile(*inputs).pass_seconds for _ in range(5)]
            times = [1e3 * statistics.median(run[each] for run in runs) for each in ANALYSIS_PASSES]
            table.row(name, *map(figure, times), figure(sum(times)), within(sum(times), ANALYSIS_LIMIT))


def _first_call(name: str, statements: int) -> tuple[float, float]:
    """Its seconds, and those of the analysis."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, TILERY_CACHE_DIR=folder):
        function = long_kernel(name, Path(folder), statements)
        a, b = np.random.default_rng(0).standard_normal((2, 30, 2 * max(statements, STATEMENTS)))
        kernel, reference = ty.kernel(function), function(a.copy(), b)
        start = time.perf_counter()
        result = kernel(a, b)
        seconds = time.perf_counter() - start
        if not error(result, reference) <= 1e-12:
            raise ArithmeticError("the result is wrong")
        passes = kernel.compile(a, b).pass_seconds
        return seconds, sum(passes[each] for each in ANALYSIS_PASSES)


def long_kernels(_: Options, checker: Checker) -> None:
    columns = ["kernel", f"{STATEMENTS // 10}", f"{STATEMENTS}", "limit", "of which analysis", f"{10 * STATEMENTS}"]
    table = Table("First call by the number of statements: s", columns)
    for name in LONG_KERNELS:
        with checker.attempt(name):
            (short, _), (seconds, analysis), (long, _) = (_first_call(name, STATEMENTS * k // 10) for k in (1, 10, 100))
            table.row(
                name, *map(figure, (short, seconds)), within(seconds, LONG_KERNEL_LIMIT), *map(figure, (analysis, long))
            )


# Checks cannot be turned off. A mask that changes no key lets the compiler prove them instead, for one instruction.
def gather(table: np.ndarray, keys: np.ndarray, out: np.ndarray, masked: str) -> None:
    out[:] = table[keys & (len(table) - 1) if masked else keys]


def gather_loop(table: np.ndarray, keys: np.ndarray, out: np.ndarray, masked: str) -> None:
    for i in range(len(keys)):
        out[i] = table[keys[i] & (len(table) - 1) if masked else keys[i]]


def gather_checks(_: Options, checker: Checker) -> None:
    columns = ["form", "key type", "keys", "table", "checked", "proven", "ratio", "limit"]
    table = Table("A gather of float32 with its check, and with the check proven away: ns per key", columns)
    random = np.random.default_rng(0)
    for function in (gather, gather_loop):
        kernel = ty.kernel(function)
        for dtype in ("int32", "int64"):
            for count, entries in ((1 << 13, 1 << 10), (1 << 22, 1 << 10), (1 << 22, 1 << 24)):
                with checker.attempt(function.__name__):
                    values, keys = (
                        random.random(entries, np.float32),
                        random.integers(entries, size=count).astype(dtype),
                    )
                    out, calls = np.empty(count, np.float32), {}
                    for name, masked in (("checked", ""), ("proven", "masked")):
                        calls[name] = functools.partial(kernel, values, keys, out, masked)
                        out[:] = -1
                        calls[name]()
                        np.testing.assert_array_equal(out, values[keys])
                        assert ("subscript" in kernel.compile(*calls[name].args).ir("prove_bounds")) != bool(masked)
                    times = race({**calls}, rounds=41, seconds=0.001, pause=False)
                    ratio = times["checked"] / times["proven"]
                    cells = [figure(each / count, 1e9) for each in times.values()]
                    cells += [figure(ratio, unit="x"), within(ratio, CHECK_LIMIT)]
                    table.row(function.__name__, dtype, str(count), str(entries), *cells)
