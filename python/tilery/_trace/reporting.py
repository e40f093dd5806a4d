"""Strings that show run-time values, and calls back to Python, such as print, that are made as the kernel runs."""

import functools
import itertools
import math
import re
import string
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt

from tilery._trace.carrying import Carrying
from tilery._trace.exporting import format_field, map_template, template_of, values_in
from tilery._trace.library import PROPERTIES
from tilery._trace.traced import Assembled
from tilery._trace.values import Field, Text, Value, is_array

CONVERSIONS: dict[str | None, Callable[[Any], str]] = {"s": str, "r": repr, "a": ascii}
_DIRECTIVE = re.compile(r"(%(?:\([^)]*\))?[-#0 +]*\d*(?:\.\d*)?[a-zA-Z%])")
# The formats that a check's message can apply.
_SPEC = re.compile(r"((?:[^{}]?[<>^])?[-+ ]?#?0?\d*)((?:\.\d+)?)([bdoxXeEfFgG]?)")

Words = npt.NDArray[np.int64]


@dataclass
class Log:
    """Where the outermost parallel loop around this point keeps its records, and the indices that order them."""

    indices: list[Any] = field(default_factory=list)
    memory: Any = None


@dataclass(frozen=True)
class _Shown:
    """The type of a value in a record."""

    dtype: str
    rank: int
    weak: bool

    def read(self, take: Callable[[int], Words]) -> Any:
        shape = take(self.rank).tolist()
        words = take(math.prod(shape))
        array = (words.view(np.float64) if "float" in self.dtype else words).astype(self.dtype).reshape(shape)
        return array.item() if self.weak else array[()]


class Reporter:
    """Takes what a kernel reports, laid out as src/frontend/printing.h says, and makes the calls that it asks for."""

    def __init__(self) -> None:
        self.calls: list[tuple[int, Any]] = []  # By a record's first value: how many indices follow, and a template.

    def __call__(self, data: bytes) -> None:
        words = np.frombuffer(data, np.int64)
        records, start = [], 0
        while start < len(words) and (stop := start + int(words[start])) <= len(words):
            count, template = self.calls[words[start + 1]]
            records.append((words[start + 2 : start + 2 + count].tolist(), template, words[start + 2 + count : stop]))
            start = stop
        for _, template, values in sorted(records, key=lambda record: record[0]):
            _replay(template, values)
        if start < len(words):
            print("tilery: a parallel loop printed more than it has room for; the rest is left out", file=sys.stderr)


def _replay(template: Any, words: Words) -> None:
    position = 0

    def take(count: int) -> Words:
        nonlocal position
        position += count
        return words[position - count : position]

    map_template(lambda leaf: leaf.read(take) if isinstance(leaf, _Shown) else leaf, template, assemble=True)


def _complex(weak: bool, dtype: str, parts: tuple[Any, ...]) -> Any:
    joined = np.empty(np.shape(parts[0]), dtype)
    joined.real, joined.imag = parts
    return joined.item() if weak else joined[()]


def _call(function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    function(*arguments[0], **arguments[1])


class Reporting(Carrying):
    log: Log

    @functools.cached_property
    def reporter(self) -> Reporter:
        return Reporter()

    def call_back(self, function: Callable[..., Any], args: Iterable[Any], keywords: dict[str, Any]) -> None:
        """Has the running kernel call a function here, with copies of the arguments."""

        def split(leaf: Any) -> Any:
            if not isinstance(leaf, Value) or "complex" not in leaf.dtype:
                return leaf
            parts = tuple(PROPERTIES[part](self, leaf) for part in ("real", "imag"))
            return Assembled(functools.partial(_complex, leaf.weak, leaf.dtype), parts)

        def shown(leaf: Any) -> Any:
            return _Shown(leaf.dtype, leaf.rank, leaf.weak) if isinstance(leaf, Value) else leaf

        arguments = map_template(split, template_of(self, (tuple(args), keywords)))
        indices = self.log.indices if self.e.in_parallel_loop() else []
        values = [len(self.reporter.calls), *indices, *values_in(arguments)]
        template = Assembled(functools.partial(_call, function), map_template(shown, arguments))
        self.reporter.calls.append((len(indices), template))
        if indices:
            self.log.memory = self.log.memory or self.e.open_log()
            self.e.write_to_log(self.log.memory, values)
        else:
            self.e.report(values)

    def text(self, parts: Iterable[Any]) -> str | Text:
        """Joins strings, Texts and Fields."""
        flat = [piece for part in parts for piece in (part.parts if isinstance(part, Text) else [part])]
        return "".join(map(str, flat)) if all(isinstance(piece, str) for piece in flat) else Text(tuple(flat))

    def formatted(self, value: Any, spec: str = "", conversion: Callable[[Any], str] | None = None) -> str | Text:
        if isinstance(value, Text) and spec in ("", "%s") and conversion in (None, str):
            return value
        template = map_template(lambda x: self.e.array(x, None) if is_array(x) else x, template_of(self, value))
        field = Field(template, spec, conversion)

        def example(leaf: Any) -> Any:
            if not isinstance(leaf, Value):
                return leaf
            return np.zeros((), leaf.dtype).item() if leaf.weak else np.zeros((1,) * leaf.rank, leaf.dtype)[()]

        try:
            shown = format_field(field, map_template(example, template, assemble=True))
        except (TypeError, ValueError) as error:
            self.refuse(str(error), type(error).__name__)
        return Text((field,)) if values_in(template) else shown

    def percent(self, pattern: str, operand: Any) -> str | Text:
        """`pattern % operand`."""
        given = iter(operand if isinstance(operand, tuple) else [operand])
        parts = []
        for k, piece in enumerate(_DIRECTIVE.split(pattern)):
            if k % 2 == 0 and "%" in piece:
                self.refuse("this % directive is not supported in a kernel; use an f-string")
            if k % 2 == 0 or piece == "%%":
                parts.append(piece[-1] if k % 2 else piece)
            elif piece.startswith("%(") and isinstance(operand, dict):
                key, _, rest = piece[2:].partition(")")
                parts.append(self.formatted(self._argument(operand, key), "%" + rest))
            else:
                parts.append(self.formatted(self._next(given), piece))
        if not isinstance(operand, dict) and list(given):
            self.refuse("not all arguments converted during string formatting", "TypeError")
        return self.text(parts)

    def format_string(self, pattern: str, /, *args: Any, **keywords: Any) -> str | Text:
        """`pattern.format(...)`."""
        automatic = map(str, itertools.count())
        given = {str(k): value for k, value in enumerate(args)} | keywords
        parts: list[Any] = []
        for literal, name, spec, conversion in string.Formatter().parse(pattern):
            parts.append(literal)
            if name is not None:
                value = self._argument(given, name or next(automatic))
                parts.append(self.formatted(value, spec or "", CONVERSIONS.get(conversion)))
        return self.text(parts)

    def _argument(self, given: dict[str, Any], name: str) -> Any:
        if name not in given:
            self.refuse(f"this format has no argument '{name}'; pass one, or use an f-string")
        return given[name]

    def _next(self, given: Iterator[Any]) -> Any:
        for value in given:
            return value
        self.refuse("not enough arguments for format string", "TypeError")

    def message(self, thing: Any) -> list[Any] | None:
        """The parts of a check's message, which needs no Python to show it; None if it cannot be exact."""
        text = self.formatted(thing, "", str)
        parts: list[Any] = []
        for part in text.parts if isinstance(text, Text) else [text]:
            found = [part] if isinstance(part, str) else self._details(part)
            if found is None:
                return None
            parts += found
        return parts

    def _details(self, field: Field) -> list[Any] | None:
        value, spec = field.value, field.spec
        if type(value) is tuple and not spec and all(type(x) is int or getattr(x, "weak", False) for x in value):
            numbers = [part for x in value for part in (", ", (x, ""))]
            return ["(", *numbers[1:], ",)" if len(value) == 1 else ")"]
        if not isinstance(value, Value) or value.is_array or "complex" in value.dtype:
            return None
        is_float = "float" in value.dtype
        if spec in ("", "%s") and (field.conversion in (None, str) or value.weak):
            as_double = is_float and not spec and field.conversion is None
            return [(self.e.python_float(value) if as_double else value, "")]
        match = None if field.conversion or spec.startswith("%-") else _SPEC.fullmatch(spec.removeprefix("%"))
        if not match or (is_float and match[3] in "bdoxX") or value.dtype == "bool":
            return None
        return [(self.e.python_float(value) if match[3] and match[3] in "eEfFgG" else value, spec.removeprefix("%"))]
