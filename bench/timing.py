"""Timing several contenders fairly, and printing the outcome."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import ClassVar

Calls = dict[str, Callable[[], object]]


def race(
    calls: Calls, *, rounds: int = 5, seconds: float = 0.1, pause: float = 0.2, finish: Callable[[], object] = int
) -> dict[str, float]:
    """The median seconds per call of each contender.

    They take turns, so that a drift in the machine's speed falls on all alike. The pause before a turn lets the last
    contender's spinning threads go to sleep, and an untimed call wakes this one's. `finish` waits for a device.
    """

    def timed(call: Callable[[], object], count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            call()
        finish()
        return (time.perf_counter() - start) / count

    counts = dict.fromkeys(calls, 0)
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(pause)
            waking = timed(call, 1)
            counts[name] = counts[name] or max(1, round(seconds / min(waking, timed(call, 1))))
            samples[name].append(timed(call, counts[name]))
    return {name: statistics.median(times) for name, times in samples.items()}


def figure(value: float | None, scale: float = 1, unit: str = "") -> str:
    """Three significant digits, or a dash for what was not measured."""
    if value is None:
        return "-"
    value *= scale
    return f"{value:.0f}{unit}" if value >= 99.95 else f"{value:#.3g}{unit}"


def verdict(value: float, goal: float | None) -> str:
    return "" if goal is None else f"{goal:g} {'met' if value >= goal else 'MISSED'}"


class Table:
    """Prints each row as it comes, so that a run that is cut short still shows something."""

    made: ClassVar[list["Table"]] = []

    def __init__(self, title: str, columns: Sequence[str]) -> None:
        self.made.append(self)
        self._title = title
        self._rows: list[list[str]] = []
        self._widths = [max(len(column), 10) for column in columns]
        print(f"\n{title}")
        self.row(*columns)

    def row(self, label: str, *cells: str) -> None:
        self._rows.append([label, *cells, *[""] * (len(self._widths) - 1 - len(cells))])
        aligned = (cell.rjust(width) for cell, width in zip(cells, self._widths[1:], strict=False))
        print("  ".join([label.ljust(17), *aligned]).rstrip(), flush=True)

    def markdown(self) -> str:
        head, *body = (f"| {' | '.join(row)} |" for row in self._rows)
        return "\n".join([self._title, "", head, "|---" * len(self._widths) + "|", *body, ""])
