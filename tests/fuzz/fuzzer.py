"""Compares random kernels with NumPy, and shrinks those that differ or crash. `make fuzz` runs it."""

import argparse
import collections
import contextlib
import dataclasses
import linecache
import multiprocessing
import os
import random
import secrets
import signal
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from numpy.lib.stride_tricks import as_strided

import tilery as ty
from fuzz.generator import PLAIN_LOOPS, case_for

CPUS = ("cpu", "cpu", "cpu", "cpu:x86-64-v3", "cpu:x86-64")
BATCH = 25


def defined(source, loops):
    names = {"np": np, "ty": loops}
    linecache.cache["<fuzz>"] = len(source), None, source.splitlines(True), "<fuzz>"
    exec(compile(source, "<fuzz>", "exec"), names)
    return names["program"]


def on_gpu(kernel, memory, arguments):
    """Views keep their places in their memory."""
    moved = [ty.to_device(block, "cuda") for block in memory]

    def view(array):
        if not isinstance(array, np.ndarray):
            return array
        for block, there in zip(memory, moved, strict=True):
            if np.may_share_memory(array, block):
                first = (array.ctypes.data - block.ctypes.data) // array.itemsize
                return ty._core.view(there[first:], lambda x: as_strided(x, array.shape, array.strides))
        return ty.to_device(array, "cuda")

    results = kernel(*map(view, arguments))
    return [ty.to_device(each, "cpu") for each in (*results, *moved)]


def outcome(case, device):
    """What went wrong, "same", or "refused" where the language says so."""
    memory, arguments = case.arrays()
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        want = [*defined(case.source(for_numpy=True), PLAIN_LOOPS)(*arguments), *memory]
    memory, arguments = case.arrays()
    schedule = eval(f"ty.Schedule().{case.schedule}") if case.schedule else None
    target = CPUS[case.seed % len(CPUS)] if device == "cpu" else device
    options = {"target": target, "reorder": case.reorder, "schedule": schedule}
    program = defined(case.source(), ty)
    try:
        if case.is_retuned:
            choices, r = ty.kernel(program, **options).compile(*arguments).config["choices"], random.Random(case.seed)
            options["config"] = {name: r.choice(choice.options) for name, choice in choices.items() if choice.options}
        kernel = ty.kernel(program, **options)
        got = on_gpu(kernel, memory, arguments) if device == "cuda" else [*kernel(*arguments), *memory]
    except Exception as error:
        is_refusal = case.schedule and isinstance(error, ty.CompileError) and case.schedule[:5] in str(error)
        # A length that depends on data never broadcasts.
        has_data_length = ".real > 0]" in case.source() or "nonzero" in case.source()
        is_refusal = is_refusal or (has_data_length and "broadcast" in str(error) and "1" in str(error))
        return "refused" if is_refusal else f"{type(error).__name__}: {error}"
    for number, (a, b) in enumerate(zip(map(np.asarray, got), map(np.asarray, want), strict=True)):
        if (a.dtype, a.shape) != (b.dtype, b.shape):
            return f"types: output {number} is {a.dtype}{list(a.shape)}, not {b.dtype}{list(b.shape)}"
        if not np.array_equal(a, b, equal_nan=True):
            wrong = (a != b) & ((a == a) | (b == b))
            return f"values: output {number} has {a[wrong][:4]} for {b[wrong][:4]} at {np.argwhere(wrong)[:4].tolist()}"
    return "same"


def _serve(cases, device, pipe):
    for case in cases:
        signal.alarm(120)
        try:
            pipe.send(outcome(case_for(case) if isinstance(case, int) else case, device))
        except Exception:
            pipe.send("invalid")  # For NumPy too, as a shrunk case may be.


def outcomes(cases, device):
    """Of cases or seeds, in child processes, so that a crash is an outcome too."""
    found = []
    while len(found) < len(cases):
        reader, writer = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(target=_serve, args=(cases[len(found) :], device, writer))
        child.start()
        writer.close()
        with contextlib.suppress(EOFError):
            while True:
                found.append(reader.recv())
        child.join()
        if len(found) < len(cases):
            found.append(f"crash: exit code {child.exitcode}")
    return found


def simpler(case):
    def without(items, k):
        return items[:k] + items[k + 1 :]

    changes = [{"results": without(case.results, k)} for k in range(len(case.results))]
    changes += [{"statements": without(case.statements, k)} for k in reversed(range(len(case.statements)))]
    changes += [{"schedule": ""}, {"is_retuned": False}, {"reorder": True}]
    for k, size in enumerate(case.sizes):
        changes += [{"sizes": (*case.sizes[:k], less, *case.sizes[k + 1 :])} for less in (2, size // 4) if less < size]
    for k, argument in enumerate(case.arguments):
        rank = len(argument.axes)
        for change in ({"steps": (1,) * rank, "order": tuple(range(rank))}, {"shares": False}, {"has_specials": False}):
            plainer = dataclasses.replace(argument, **change)
            changes.append({"arguments": (*case.arguments[:k], plainer, *case.arguments[k + 1 :])})
    return [other for other in (dataclasses.replace(case, **change) for change in changes) if other != case]


def shrunk(case, fault, device):
    """A simplest case with the same kind of fault."""
    while True:
        for other in simpler(case):
            [found] = outcomes([other], device)
            if found.partition(":")[0] == fault.partition(":")[0]:
                case, fault = other, found
                break
        else:
            return case, fault


def report(case, fault):
    arrays = [f"{x.dtype}{list(x.shape)} by {x.strides}" for x in case.arrays()[1][:-1]]
    facts = f"reorder={case.reorder}, retuned={case.is_retuned}, schedule={case.schedule or None}"
    return f"Seed {case.seed}: {fault}\n{'; '.join(arrays)}; {facts}\n{case.source()}"


def _batch(seeds, device, deadline, shrinks):
    counts = collections.Counter()
    for seed, found in zip(seeds, outcomes(seeds, device) if time.monotonic() < deadline else (), strict=False):
        counts[found if found in ("same", "refused") else "faults"] += 1
        if found not in ("same", "refused"):
            case = case_for(seed)
            print(report(*shrunk(case, found, device)) if shrinks else report(case, found), flush=True)
    return counts


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "opencl", "cuda"), default="cpu")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**9), help="the first; by default, a fresh one")
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=np.inf)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--shrink", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args(arguments)
    seeds, deadline = range(options.seed, options.seed + options.count), time.monotonic() + options.seconds
    with tempfile.TemporaryDirectory() as cache, ProcessPoolExecutor(options.jobs) as pool:
        os.environ.update(TILERY_CACHE_DIR=cache, POCL_CACHE_DIR=cache)
        batches = [
            pool.submit(_batch, seeds[first : first + BATCH], options.device, deadline, options.shrink)
            for first in range(0, len(seeds), BATCH)
        ]
        counts = sum((batch.result() for batch in batches), collections.Counter())
    print(f"From seed {options.seed} on {options.device}: {dict(counts)}")
    sys.exit(1 if counts["faults"] else 0)


if __name__ == "__main__":
    main()
