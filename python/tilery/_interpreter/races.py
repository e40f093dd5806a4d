"""Checks the promise of `independent=True`."""

import inspect
import linecache
from typing import Any, NamedTuple

import numpy as np

from tilery import _core


class _Access(NamedTuple):
    iteration: Any
    kind: str
    file: str
    line: int

    def __str__(self) -> str:
        text = linecache.getline(self.file, self.line).strip()
        return f'Iteration {self.iteration} {self.kind}s it:\n  File "{self.file}", line {self.line}\n    {text}'


def _user_line() -> tuple[str, int]:
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("tilery."):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0)


class Watch:
    """The memory that the iterations of one loop have touched."""

    def __init__(self) -> None:
        self.iteration: Any = None
        self._first: dict[str, dict[int, _Access]] = {"read": {}, "write": {}, "update": {}}
        self._offsets: dict[tuple[Any, Any], list[Any]] = {}
        self._arrays: dict[int, Any] = {}  # Kept alive, so that no address is used twice.

    def note(self, kind: str, array: Any, index: Any) -> None:
        self._arrays[id(array)] = array
        access = _Access(self.iteration, kind, *_user_line())
        rivals = [seen for other, seen in self._first.items() if other != kind or kind == "write"]
        for address in self._addresses(array, index):
            for seen in rivals:
                if address in seen and seen[address].iteration != self.iteration:
                    raise _core.RaceError(
                        "two iterations of a loop with independent=True touch one element; loop over range, or "
                        f"accumulate with +=.\n{seen[address]}\n{access}"
                    )
            self._first[kind].setdefault(address, access)

    def _addresses(self, array: Any, index: Any) -> Any:
        layout = array.shape, array.strides
        if layout not in self._offsets:
            axes = zip(np.indices(array.shape, sparse=True), array.strides, strict=True)
            self._offsets[layout] = [np.broadcast_to(positions * stride, array.shape) for positions, stride in axes]
        return np.ravel(sum((offsets[index] for offsets in self._offsets[layout]), array.ctypes.data)).tolist()
