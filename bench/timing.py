"""Timing several contenders fairly, and printing the outcome."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import ClassVar

Calls = dict[str, Callable[[], object]]

FAR_BEHIND = 3  # Times the second fastest's time. Such a contender's exact figure matters to no ratio.


def wait_until_idle() -> None:
    """Lets the last contender's threads stop spinning. Some libraries' go on for a tenth of a second."""
    quiet, deadline = 0, time.perf_counter() + 1
    while quiet < 2 and time.perf_counter() < deadline:
        used = time.process_time()
        time.sleep(0.005)  # Another thread's time is only counted at the scheduler's ticks.
        quiet = quiet + 1 if time.process_time() - used < 0.001 else 0


def race(
    calls: Calls, *, rounds: int = 7, seconds: float = 0.04, pause: bool = True, finish: Callable[[], object] = int
) -> dict[str, float]:
    """The median seconds per call of each contender.

    They take turns of about `seconds`, so that a drift in the machine's speed falls on all alike. With `pause`, a turn
    waits until the process is idle. Untimed calls then wake this contender's threads. `finish` waits for a device.
    """

    def timed(call: Callable[[], object], count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            call()
        finish()
        return (time.perf_counter() - start) / count

    samples: dict[str, list[float]] = {name: [] for name in calls}
    for done in range(rounds):
        bests = sorted(min(times) for times in samples.values() if times)
        for name, call in calls.items():
            if done >= 2 and min(samples[name]) > max(FAR_BEHIND * bests[:2][-1], seconds):
                continue
            if pause:
                wait_until_idle()
            count = max(1, round(seconds / min(samples[name] or [timed(call, 1), timed(call, 1)])))
            timed(call, 1 + count // 8)
            samples[name].append(timed(call, count))
    return {name: statistics.median(times) for name, times in samples.items()}


def fastest(forms: Sequence[Callable[[], object]]) -> Callable[[], object] | None:
    if len(forms) < 2:
        return forms[0] if forms else None
    times = race({str(number): form for number, form in enumerate(forms)}, rounds=3, seconds=0.01)
    return forms[int(min(times, key=times.get))]


def figure(value: float | None, scale: float = 1, unit: str = "") -> str:
    """Three significant digits, or a dash for what was not measured."""
    if value is None:
        return "-"
    value *= scale
    return f"{value:.0f}{unit}" if value >= 99.95 else f"{value:#.3g}{unit}"


def verdict(value: float, goal: float | None) -> str:
    return "" if goal is None else f"{goal:g} {'met' if value >= goal else 'MISSED'}"


def within(value: float, limit: float) -> str:
    return f"{limit:g} {'met' if value <= limit else 'MISSED'}"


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
