"""The front of Kernel.tune: its progress bar and its outcome. The search is in src/driver/tuning."""

import math
import numbers
from typing import Any

from tilery import _core
from tilery._config import Config
from tilery._inspect.roofline import quantity


class Tuning(Config):
    """The Config that a search found, and how the search went."""

    def __init__(self, name: str, facts: dict[str, Any]) -> None:
        self._name, self._native = name, facts["config"]
        self.choices: dict[str, int] = facts["choices"]  # Those that differ from the model's.
        self.speed_up: float = facts["speed_up"]
        self.untuned_seconds: float = facts["untuned_seconds"]
        self.tried: int = facts["tried"]
        self.elapsed: float = facts["elapsed"]
        self.interrupted: bool = facts["interrupted"]
        self.rejected: list[tuple[dict[str, int], str]] = facts["rejected"]
        self.unchecked: list[str] = facts["unchecked"]

    def __repr__(self) -> str:
        before, after = (quantity(self.untuned_seconds / by, "s") for by in (1, self.speed_up))
        changes = ", ".join(f"{name} = {value}" for name, value in self.choices.items())
        found = f"{before} -> {after} a call, with {changes}" if changes else f"{before} a call, best as it is"
        notes = [f"{self.tried} tried in {self.elapsed:.1f} s"]
        notes += [f"{len(self.rejected)} rejected"] * bool(self.rejected)
        notes += [f"{name} varies from run to run and was not checked" for name in self.unchecked]
        notes += ["interrupted"] * self.interrupted
        return f"{self._name}: {found} ({'; '.join(notes)})"


def tune(kernel: _core.Dispatcher, bound: tuple[Any, ...], seconds: float, progress: bool | None) -> Tuning:
    if not isinstance(seconds, numbers.Real):
        raise TypeError(f"seconds is {seconds!r}. Give a number.")
    if not seconds >= 0:
        raise ValueError(f"seconds is {seconds!r}. Give the time to spend, which cannot be negative.")
    from tqdm.auto import tqdm  # It takes as long to import as a kernel does to compile.

    name, limited = kernel.__wrapped__.__name__, 0 < seconds < math.inf
    with tqdm(
        desc=f"Tuning {name}",
        total=float(seconds) if limited else None,
        bar_format="{l_bar}{bar}| {n:.1f}/{total:g} s{postfix}" if limited else "{desc}: {n:.1f} s{postfix}",
        disable=None if progress is None else not progress,
        leave=False,
    ) as bar:

        def report(elapsed: float, tried: int, speed_up: float) -> None:
            bar.n = min(elapsed, float(seconds))
            bar.set_postfix_str(f"{tried} tried, {speed_up:.2f}x")

        return Tuning(name, _core.tune(kernel, bound, float(seconds), report))
