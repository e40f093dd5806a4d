"""The `tilery` command."""

import argparse
import ast
import os
import platform
import re
import runpy
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import tilery as ty
from tilery import _core

_ARGUMENT_HELP = "an array such as float32[64,128], a .npy file, a Python literal, or NAME= one of those"


def _info(_: argparse.Namespace) -> None:
    def show(label: str, describe: Callable[[], str]) -> None:
        try:
            print(f"{label:8}{describe()}")
        except RuntimeError as error:
            print(f"{label:8}not available: {error}")

    def facts(template: str, name: str, device: int = 0) -> Callable[[], str]:
        return lambda: template.format_map(_core.machine_facts(name, device))

    print(f"Tilery {ty.__version__}, Python {platform.python_version()}, NumPy {np.__version__}")
    show("cpu", facts("{cores} threads, x86-64 level {level}", "cpu"))
    for device in range(max(_core.gpu_count(), 1)):
        show(f"cuda:{device}", facts("{architecture}, {cores} multiprocessors", "cuda", device))
    show("nvrtc", _core.nvrtc_version)
    show("opencl", facts("{cores} compute units, float64: {has_float64}", "opencl"))


def _cache(options: argparse.Namespace) -> None:
    folder = os.fsdecode(_core.cache_folder())
    entries = list(Path(folder).glob("[0-9a-f][0-9a-f]/*.tilery")) if folder else []
    size = sum(entry.stat().st_size for entry in entries)
    for entry in entries if options.action == "clear" else ():
        entry.unlink(missing_ok=True)
    print(f"{folder}: {'removed ' * (options.action == 'clear')}{len(entries)} entries, {size / 2**20:.1f} MiB")


def _kernel(place: str) -> ty.Kernel:
    file, _, name = place.rpartition(":")
    if not file:
        raise ValueError(f"{place!r} names no kernel. Write FILE.py:NAME.")
    sys.path.insert(0, str(Path(file).resolve().parent))
    names = runpy.run_path(file)
    if name not in names:
        kernels = ", ".join(key for key, value in names.items() if isinstance(value, ty.Kernel))
        raise ValueError(f"{file} has no {name!r}. Its kernels are: {kernels or 'none'}.")
    return names[name] if isinstance(names[name], ty.Kernel) else ty.kernel(names[name])


def _value(text: str, device: str) -> Any:
    if text.endswith(".npy"):
        return ty.to_device(np.load(text), device)
    if array := re.fullmatch(r"(\w+)\[([\d, ]*)\]", text):
        dtype, shape = np.dtype(array[1]), tuple(map(int, re.findall(r"\d+", array[2])))
        filled = np.zeros(shape) if dtype.kind in "biu" else np.random.default_rng(0).standard_normal(shape)
        return ty.to_device(np.asarray(filled, dtype), device)
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        raise ValueError(f"{text!r} is not {_ARGUMENT_HELP}.") from None


def _call(options: argparse.Namespace, device: str = "cpu") -> tuple[ty.Kernel, list[Any], dict[str, Any]]:
    args, kwargs = [], {}
    for text in options.arguments:
        name, equals, value = text.partition("=")
        if equals and name.isidentifier():
            kwargs[name] = _value(value, device)
        else:
            args.append(_value(text, device))
    return _kernel(options.kernel), args, kwargs


def _explain(options: argparse.Namespace) -> None:
    kernel, args, kwargs = _call(options)
    print(kernel.explain(*args, target=options.target, **kwargs))


def _tune(options: argparse.Namespace) -> None:
    kernel, args, kwargs = _call(options, options.device)
    tuned = kernel.tune(*args, seconds=options.seconds, **kwargs)
    print(tuned)
    if options.save:
        tuned.save(options.save)


def _export(options: argparse.Namespace) -> None:
    kernel, args, kwargs = _call(options)
    print(*kernel.export(options.out, *args, target=options.target, name=options.name, **kwargs), sep="\n")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tilery", description="Inspects, tunes and exports Tilery's kernels.")
    commands = parser.add_subparsers(required=True)

    def command(run: Callable[[argparse.Namespace], None], summary: str, on_kernel: bool = False) -> Any:
        made = commands.add_parser(run.__name__.lstrip("_"), help=summary, description=summary)
        made.set_defaults(run=run)
        if on_kernel:
            made.add_argument("kernel", metavar="FILE.py:NAME")
            made.add_argument("arguments", nargs="*", metavar="ARGUMENT", help=_ARGUMENT_HELP)
        return made

    command(_info, "show the targets of this machine, and what is missing")
    cache = command(_cache, "show or clear the disk cache, which also holds tuned choices that were not saved")
    cache.add_argument("action", nargs="?", choices=("size", "clear"), default="size")
    command(_explain, "show what the compiler does with each line", True).add_argument("--target")
    tune = command(_tune, "search for the fastest choices, and remember them", True)
    tune.add_argument("--device", default="cpu")
    tune.add_argument("--seconds", type=float, default=10)
    tune.add_argument("--save", metavar="FILE.json")
    export = command(_export, "write a shared library and a C header", True)
    export.add_argument("--out", default=".", metavar="FOLDER")
    export.add_argument("--target")
    export.add_argument("--name")
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    try:
        options.run(options)
    except (ty.CompileError, OSError, TypeError, ValueError, RuntimeError) as error:
        sys.exit(f"tilery: {error}")


if __name__ == "__main__":
    main()
