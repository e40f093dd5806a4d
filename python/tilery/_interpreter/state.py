"""What one interpreted call keeps track of."""

import contextvars
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tilery._interpreter.races import Watch


@dataclass
class Run:
    is_repeat: bool = False
    chose_tile_size: bool = False
    originals: dict[int, tuple[Any, Any]] = field(default_factory=dict)  # Arrays, and what they first held.
    watches: list[Watch] = field(default_factory=list)  # Of the independent loops that are running.

    def remember(self, thing: Any) -> None:
        if isinstance(thing, np.ndarray) and thing.flags.writeable and id(thing) not in self.originals:
            self.originals[id(thing)] = thing, thing.copy()


current: contextvars.ContextVar[Run | None] = contextvars.ContextVar("run", default=None)


def note(kind: str, array: Any, index: Any = ...) -> None:
    """Tells the running independent loops of an access: a "read", a "write" or an "update" that accumulates."""
    run = current.get()
    if run and isinstance(array, np.ndarray):
        for watch in run.watches:
            watch.note(kind, array, index)
