"""Schedules. This only records the steps; the compiler checks them and carries them out."""

import ast
import math
import operator
from dataclasses import dataclass
from typing import Literal, NamedTuple

_LARGEST_SIZE = 1 << 20
_LARGEST_FACTOR = 1 << 10


class Step(NamedTuple):
    verb: str
    names: tuple[str, ...]
    numbers: tuple[int, ...]
    text: str  # The call that made it.


def _number(what: str, value: int, low: int, high: int) -> int:
    number = operator.index(value)
    if not low <= number <= high:
        raise ValueError(f"{what} is {number}. Choose one from {low} to {high}.")
    return number


def _choice(what: str, value: str, *choices: str) -> str:
    if value not in choices:
        raise ValueError(f"{what} is {value!r}. Choose {' or '.join(map(repr, choices))}.")
    return value


def _expression(text: str) -> str:
    return ast.unparse(ast.parse(text.strip(), "<schedule>", "eval"))


def _call(verb: str, *args: object, **keywords: object) -> str:
    given = [*map(repr, args), *(f"{key}={value!r}" for key, value in keywords.items() if value)]
    return f"{verb}({', '.join(given)})"


@dataclass(frozen=True, repr=False)
class Schedule:
    """How a kernel's loops run, apart from what they compute: `Schedule().split("i", 64).vectorise("i_inner")`.

    Each method returns a new schedule with one more step. Loops go by their variables' names; "j#2" is the second loop
    named j. A step that could change the result is a CompileError.
    """

    steps: tuple[Step, ...] = ()

    def __repr__(self) -> str:
        return ".".join(["Schedule()", *(step.text for step in self.steps)])

    def _then(self, text: str, names: tuple[str, ...], *numbers: int) -> "Schedule":
        for name in names:
            if not isinstance(name, str) or not name:
                raise TypeError(f"in {text}, {name!r} is not a name. Give loops and arrays by name, as strings.")
        return Schedule((*self.steps, Step(text.partition("(")[0], names, numbers, text)))

    def _distinct(self, text: str, names: tuple[str, ...], *numbers: int) -> "Schedule":
        longer = self._then(text, names, *numbers)
        if len(set(names)) < len(names):
            raise ValueError(f"{text} names a loop twice. Tell loops of one name apart as 'j#1' and 'j#2'.")
        return longer

    def split(self, loop: str, size: int) -> "Schedule":
        """Makes LOOP_outer over blocks of `size` iterations, and LOOP_inner within a block."""
        return self._then(_call("split", loop, size), (loop,), _number("a split's size", size, 1, _LARGEST_SIZE))

    def join(self, outer: str, inner: str) -> "Schedule":
        """Makes one loop, OUTER_INNER, of a loop and the one in it."""
        return self._distinct(_call("join", outer, inner), (outer, inner))

    def reorder(self, first: str, second: str, *rest: str) -> "Schedule":
        """Nests these loops in this order, outermost first."""
        return self._distinct(_call("reorder", first, second, *rest), (first, second, *rest))

    def skew(self, loop: str, outer: str, factor: int = 1) -> "Schedule":
        """Adds `factor` times the variable of `outer` to that of `loop`, for the steps that follow."""
        number = _number("a skew's factor", factor, -_LARGEST_FACTOR, _LARGEST_FACTOR)
        return self._distinct(_call("skew", loop, outer, factor), (loop, outer), number)

    def fuse(self, loop: str, *others: str) -> "Schedule":
        """Makes one loop of these, or of all with this one name, that follow one another."""
        return self._distinct(_call("fuse", loop, *others), (loop, *others))

    def distribute(self, loop: str) -> "Schedule":
        """Gives each statement in a loop a copy of the loop."""
        return self._then(_call("distribute", loop), (loop,))

    def peel(self, loop: str, first: int = 0, last: int = 0) -> "Schedule":
        """Moves this many iterations from either end into the loops LOOP_first and LOOP_last."""
        counts = [_number("a count to peel", count, 0, _LARGEST_SIZE) for count in (first, last)]
        if not any(counts):
            raise ValueError("peel needs a count: first=, last= or both.")
        return self._then(_call("peel", loop, first=first, last=last), (loop,), *counts)

    def unroll(self, loop: str, factor: int | None = None) -> "Schedule":
        """Replaces a short loop by copies of its body, or makes any loop run `factor` copies in each iteration."""
        factors = [] if factor is None else [_number("an unrolling factor", factor, 1, 256)]
        return self._then(_call("unroll", loop, *factors), (loop,), *factors)

    def split_reduction(self, loop: str, size: int, parallel: Literal["inner", "outer"] = "inner") -> "Schedule":
        """Splits a loop that accumulates, with a partial result for each iteration of its `parallel` part."""
        names = loop, _choice("parallel", parallel, "inner", "outer")
        text = _call("split_reduction", loop, size, parallel=parallel)
        return self._then(text, names, _number("a split's size", size, 1, _LARGEST_SIZE))

    def parallelise(self, loop: str) -> "Schedule":
        """Spreads a loop over the CPU's threads, or over all of a GPU's."""
        return self._then(_call("parallelise", loop), (loop,))

    def vectorise(self, loop: str, lanes: int | None = None) -> "Schedule":
        """Runs a loop on a CPU's vectors, `lanes` iterations at a time, or on neighbouring threads of a GPU."""
        counts = [] if lanes is None else [operator.index(lanes)]
        if counts and lanes not in (2, 4, 8, 16, 32, 64):
            raise ValueError(f"lanes is {lanes}. Choose a power of two from 2 to 64.")
        return self._then(_call("vectorise", loop, lanes=lanes), (loop,), *counts)

    def map(self, loop: str, axis: Literal["group", "thread"]) -> "Schedule":
        """Gives a loop's iterations to a GPU's groups or to the threads of a group; on a CPU, to threads or lanes."""
        return self._then(_call("map", loop, axis), (loop, _choice("the axis", axis, "group", "thread")))

    def stage(self, array: str, at: str) -> "Schedule":
        """Each iteration of `at` works on a compact copy of its part of an array, in cache or shared memory."""
        return self._then(_call("stage", array, at=at), (array, at))

    def precompute(self, value: str, at: str | None = None) -> "Schedule":
        """Computes a named number or array into a table: once, or once in each iteration of `at`."""
        return self._then(_call("precompute", value, at=at), (value,) if at is None else (value, at))

    def layout(self, array: str, order: tuple[int, ...], padding: int = 0) -> "Schedule":
        """Stores a temporary with its axes in `order`, slowest first, and `padding` elements after each row."""
        axes = tuple(map(operator.index, order))
        if sorted(axes) != list(range(len(axes))):
            raise ValueError(f"the order is {axes}. Give each axis once, counting from 0.")
        text = _call("layout", array, axes, padding=padding)
        return self._then(text, (array,), _number("the padding", padding, 0, _LARGEST_SIZE), *axes)

    def fix(self, parameter: str, value: int | float) -> "Schedule":
        """Compiles with a numeric argument, or a size such as "a.shape[0]", as this constant."""
        number = float(value) if isinstance(value, float) else operator.index(value)
        if not math.isfinite(number):
            raise ValueError(f"{parameter} cannot be fixed at {value}. Choose a finite number.")
        text = _call("fix", parameter, value)
        return self._then(text, (_expression(f"({parameter}) == {number}"), _expression(parameter)))

    def assume(self, condition: str) -> "Schedule":
        """Compiles for calls that meet a condition on sizes and numeric arguments, such as "len(x) % 8 == 0"."""
        return self._then(_call("assume", condition), (_expression(condition),))
