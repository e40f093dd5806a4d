"""Writes docs/functions.md from the tracer's tables: `python -m tools.function_table`."""

import builtins
import cmath
import functools
import inspect
import math
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import tilery as ty
from tilery import _spellings
from tilery._trace import library

PAGE = Path(__file__).parent.parent / "docs" / "functions.md"

NUMPY = {
    "": np,
    "linalg.": np.linalg,
    "fft.": np.fft,
    "lib.stride_tricks.": np.lib.stride_tricks,
}
OTHERS = {"Built-in functions": builtins, "`math`": math, "`cmath`": cmath, "`ty`": ty, "`ty.random`": ty.random}

INTRODUCTION = """\
# Functions

These are the functions that a kernel may call, with the parameters that each takes there. Any other function or
parameter is a `ty.CompileError`. They work on whole arrays, tiles and small matrices alike, and on every back end.
[The language](language.md) gives their rules and limits, and [accuracy](accuracy.md) their errors.

`python -m tools.function_table` writes this page from the tracer's tables.
"""


def registered(module: Any) -> dict[str, Any]:
    """A module's public names for what the tracer knows."""
    known = library.FUNCTIONS.keys() | library.SUBSCRIPTED.keys() | library.FOLDED
    return {name: thing for name, thing in vars(module).items() if id(thing) in known and not name.startswith("_")}


def family_of(function: Any) -> str:
    """The first words of the module that maps a function onto the front end."""
    while isinstance(function, functools.partial):
        function = function.func
    return str(inspect.getdoc(inspect.getmodule(function))).splitlines()[0].partition(":")[0].removesuffix(".")


def parameters_of(function: Any, skipped: int = 1) -> str:
    """Without the tracer, and for a method without its holder."""
    names = []
    for parameter in list(inspect.signature(function).parameters.values())[skipped:]:
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        names.append(stars + parameter.name + ("" if parameter.default is parameter.empty else "="))
    return f"`{', '.join(names)}`" if names else ""


def listed(names: Iterable[str]) -> str:
    return f"`{' '.join(sorted(names))}`"


def table(title: str, entries: Iterable[tuple[str, str]]) -> str:
    rows = defaultdict(list)
    for name, parameters in sorted(entries):
        rows[parameters].append(name)
    lines = [f"| {listed(names)} | {parameters} |" for parameters, names in rows.items()]
    return "\n".join([f"### {title}", "", "| Names | Parameters |", "|---|---|", *lines, ""])


def numpy_sections() -> list[str]:
    families = defaultdict(list)
    folded = []
    for prefix, module in NUMPY.items():
        for name, thing in registered(module).items():
            if function := library.FUNCTIONS.get(id(thing)):
                families[family_of(function)].append((prefix + name, parameters_of(function)))
            elif function := library.SUBSCRIPTED.get(id(thing)):
                families[family_of(function)].append((prefix + name, "A subscript"))
            else:
                folded.append(prefix + name)
    tables = [table(title, families[title]) for title in sorted(families, key=str.lower)]
    return [*tables, f"### On compile-time values only\n\n{listed(folded)}\n"]


def page() -> str:
    others = [f"| {title} | {listed(registered(module))} |" for title, module in OTHERS.items()]
    return "\n".join(
        [
            INTRODUCTION,
            "## NumPy\n",
            *numpy_sections(),
            "## Methods and attributes\n",
            table("Methods of arrays", [(name, parameters_of(f, 2)) for name, f in library.METHODS.items()]),
            table("Methods of ufuncs", [(name, parameters_of(f, 2)) for name, f in library.UFUNC_METHODS.items()]),
            f"### Attributes of arrays\n\n{listed(library.PROPERTIES)}\n",
            "## Beyond NumPy\n",
            "| From | Names |",
            "|---|---|",
            *others,
            "",
            "## torch's spellings\n",
            f"Of `torch` or `torch.nn.functional`: {listed(_spellings.FUNCTIONS)}\n",
            f"As methods: {listed(_spellings.METHODS)}\n",
        ]
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
