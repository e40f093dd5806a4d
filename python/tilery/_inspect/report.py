"""What the compiler did with a kernel, and what the call has to do."""

import copy
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from tilery._config import Choice
from tilery._inspect import notebook, rates
from tilery._inspect.accesses import Source
from tilery._inspect.roofline import Roofline, quantity

_MOST_ARRAYS_SHOWN = 8


class Remark(NamedTuple):
    source: Source
    verdict: str  # Such as "fused", "sequential" or "proven per launch".
    subject: str
    text: str

    @property
    def line(self) -> int:
        return self.source.line


class ArrayTraffic(NamedTuple):
    """In bytes. Each outermost statement counts the distinct elements that it reads, and those that it writes."""

    name: str
    temporary: bool
    footprint: float
    read: float
    written: float
    exact: bool  # If not, these are upper bounds.


def _outermost(subjects: list[str]) -> str:
    """An expression speaks for those within it."""
    unique = list(dict.fromkeys(subject.removeprefix("return ") for subject in subjects))
    named = [subject for subject in unique if subject.isidentifier() or subject.startswith("loop")]
    return ", ".join(s for s in unique if s in named or not any(s in other for other in unique if other != s))


class Report:
    """Prints as text, and shows as HTML with a roofline plot in a notebook."""

    def __init__(self, name: str, file: str, facts: dict[str, Any]) -> None:
        self.name = name
        self.target: str = ":".join(
            part for part in (facts["backend"], facts["architecture"]) if part not in ("", "native")
        )
        self.remarks = sorted(
            (Remark(Source(*at), *rest) for at, *rest in facts["remarks"]),
            key=lambda r: (r.source.file != file, r.source.file, r.line, facts["verdicts"].index(r.verdict)),
        )
        self.choices: dict[str, Choice] = facts["choices"]
        # By NumPy's type and the operation.
        self.operations: dict[tuple[str, str], int] = {key: round(n) for key, n in facts["operations"].items()}
        self.flops: int = round(sum(facts["flops"].values()))
        self.traffic = [ArrayTraffic(*array) for array in facts["traffic"]]
        self.bytes_moved = round(sum(array.read + array.written for array in self.traffic))
        self.footprint = round(sum(array.footprint for array in self.traffic))
        self._file, self._facts = file, facts
        self._given: dict[str, float | None] = {}

    def assuming(self, *, peak: float | None = None, bandwidth: float | None = None) -> "Report":
        """The same report for a machine with these rates, in operations and in bytes per second."""
        given = {name: rate for name, rate in (("peak", peak), ("bandwidth", bandwidth)) if rate is not None}
        for name, rate in given.items():
            if not 0 < rate < math.inf:
                raise ValueError(f"{name} is {rate!r}. Give a positive rate per second, such as 2e12.")
        report = copy.copy(self)
        report._given = self._given | given
        vars(report).pop("roofline", None)
        return report

    @functools.cached_property
    def roofline(self) -> Roofline:
        """Measures the target's rates if it is here, and this process has not yet."""
        flops = self._facts["flops"]
        dtype = max(flops, key=flops.get, default="float32")
        working_set = rates.working_set_for(self.footprint)
        peak = self._rate("peak", lambda machine: rates.peak_flops(machine, dtype), f"on {dtype} multiply-adds")
        bandwidth = self._rate(
            "bandwidth", lambda machine: rates.bandwidth(machine, working_set), f"over {quantity(working_set, 'B')}"
        )
        return Roofline(self.flops, self.bytes_moved, peak[0], bandwidth[0], peak[1], bandwidth[1])

    def _rate(self, name: str, measure: Callable[[rates.Machine], float], how: str) -> tuple[float | None, str]:
        facts = self._facts
        if name in self._given:
            return self._given[name], "assumed"
        if facts["backend"] == "cuda" and facts["gpu"] < 0:
            return None, f"the arrays are not on a {self.target} device"
        if name == "peak" and facts["tensor_cores"]:
            return None, "the rate of tensor cores is not measured"
        device = f"cuda:{facts['gpu']}" if facts["backend"] == "cuda" else "cpu"
        try:
            return measure(rates.Machine(self.target, device, facts["cores"])), f"measured here {how}"
        except (ValueError, RuntimeError, MemoryError) as error:
            return None, f"it cannot be measured here ({str(error).splitlines()[0]})"

    def _lines(self) -> list[notebook.Line]:
        """Remarks that differ only in their subjects share a row."""
        lines = []
        for (file, number), group in itertools.groupby(self.remarks, lambda remark: remark.source[:2]):
            remarks = list(group)
            subjects: dict[tuple[str, str], list[str]] = {}
            for remark in remarks:
                subjects.setdefault((remark.verdict, remark.text), []).append(remark.subject)
            rows = [(verdict, f"{_outermost(names)}: {text}") for (verdict, text), names in subjects.items()]
            place = f"line {number}" if file == self._file else f"{file}, line {number}"
            lines.append(notebook.Line(place, remarks[0].source.statement.strip(), rows))
        return lines

    def _choice_rows(self) -> list[tuple[str, str]]:
        """Choices that differ only in their numbers share a row."""
        names: dict[tuple[str, str], list[str]] = {}
        for name, choice in self.choices.items():
            knob, _, number = name.partition("#")
            names.setdefault((knob, str(choice)), []).append(number and f"#{number}")
        rows = [
            ("tuned" if self.choices[knob + numbers[0]].tuned else "modelled", f"{knob}{', '.join(numbers)} = {text}")
            for (knob, text), numbers in names.items()
        ]
        return rows + [("ignored", f"{name} = {value}: not on offer") for name, value in self._facts["ignored"].items()]

    def _sections(self) -> dict[str, list[tuple[str, str]]]:
        work = [("operations", quantity(self.flops, "FLOP"))]
        for dtype in sorted({dtype for dtype, _ in self.operations}):
            counts = sorted(((n, name) for (of, name), n in self.operations.items() if of == dtype), reverse=True)
            work.append((dtype, ", ".join(f"{quantity(n, '')} {name}" for n, name in counts)))
        if self._facts["guessed"]:
            work.append(("note", "where data decides, both branches count, and a loop counts as one iteration"))
        if self._facts["sampled"]:
            work.append(("note", "long loops whose iterations differ in their work were sampled"))
        at_most = "" if all(array.exact for array in self.traffic) else "at most "
        work += [("bytes moved", at_most + quantity(self.bytes_moved, "B"))]
        work += [("footprint", at_most + quantity(self.footprint, "B"))]
        largest = sorted(self.traffic, key=lambda array: -array.read - array.written)[:_MOST_ARRAYS_SHOWN]
        for array in largest:
            sizes = [f"{quantity(n, 'B')} {how}" for n, how in ((array.read, "read"), (array.written, "written")) if n]
            work.append(("temporary" if array.temporary else "array", f"{array.name}: {', '.join(sizes) or 'nothing'}"))
        if len(self.traffic) > len(largest):
            work.append(("", f"and {len(self.traffic) - len(largest)} more, in .traffic"))
        sections = {"Choices": self._choice_rows(), "This call": work, "Roofline": self.roofline.rows()}
        return {name: rows for name, rows in sections.items() if rows}

    def __repr__(self) -> str:
        blocks = [(f"{line.place}: {line.statement}", line.rows) for line in self._lines()]
        blocks += self._sections().items()
        width = max(len(label) for _, rows in blocks for label, _ in rows)
        texts = ("\n  ".join([title, *(f"{label:{width}}  {text}" for label, text in rows)]) for title, rows in blocks)
        return "\n\n".join([f"{self.name}, for {self.target}", *texts])

    def _repr_html_(self) -> str:
        return notebook.page(f"{self.name}, for {self.target}", self._lines(), self._sections(), self.roofline)
