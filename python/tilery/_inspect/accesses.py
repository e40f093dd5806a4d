"""Which elements a kernel touches, in which iterations."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from tilery import _core

Index = tuple[int, ...]


class Source(NamedTuple):
    file: str
    line: int
    statement: str  # The whole line.
    text: str  # The part of it that is meant.


@dataclass(frozen=True, repr=False)
class Range:
    """A set of elements. It prints for any sizes, in isl's notation; its queries are about this call."""

    symbolic: str
    _points: _core.Points
    exact: bool  # If not, data decides, and the queries answer for every element that might be touched.

    @property
    def bounds(self) -> tuple[range, ...] | None:
        """The tightest strided box around the elements, or None if there are none."""
        return tuple(range(first, last + 1, step) for first, last, step in self._points.spans()) if self else None

    def __bool__(self) -> bool:
        return not self._points.empty()

    def __len__(self) -> int:
        return int(self._points.count())

    def __contains__(self, element: int | Iterable[int]) -> bool:
        return self._points.contains(list(element) if isinstance(element, Iterable) else [element])

    def __iter__(self) -> Iterator[Index]:
        return map(tuple, self._points.list([]))

    def __repr__(self) -> str:
        return self.symbolic


@dataclass(frozen=True, repr=False)
class AccessMap:
    """One read or write, as a relation from the iterations of the loops around it to elements."""

    writes: bool
    source: Source
    indices: tuple[str, ...]  # The loops' variables, outermost first. Axes of whole arrays are i0, i1 and so on.
    symbolic: str
    _points: _core.Points
    exact: bool

    @property
    def line(self) -> int:
        return self.source.line

    def __call__(self, *iteration: int) -> list[Index]:
        """The elements that this call touches in an iteration, or in all the iterations that begin so."""
        if len(iteration) > len(self.indices):
            raise TypeError(f"an iteration here is ({', '.join(self.indices)}), but {len(iteration)} values were given")
        return sorted({tuple(point[len(self.indices) :]) for point in self._points.list(list(iteration))})

    def pairs(self) -> list[tuple[Index, Index]]:
        """Each iteration of this call with its element."""
        loops = len(self.indices)
        return [(tuple(point[:loops]), tuple(point[loops:])) for point in self._points.list([])]

    def __repr__(self) -> str:
        return f"{'write' if self.writes else 'read'}, line {self.line}: {self.symbolic}"


@dataclass(frozen=True, repr=False)
class ArrayAccesses:
    name: str
    maps: tuple[AccessMap, ...]
    range: Range
    read_range: Range
    write_range: Range

    @property
    def reads(self) -> tuple[AccessMap, ...]:
        return tuple(each for each in self.maps if not each.writes)

    @property
    def writes(self) -> tuple[AccessMap, ...]:
        return tuple(each for each in self.maps if each.writes)

    def __repr__(self) -> str:
        bounds = self.range.bounds
        if bounds is None:
            touched = "nothing"
        else:
            slices = (f"{axis.start}:{axis.stop}" + f":{axis.step}" * (axis.step > 1) for axis in bounds)
            touched = f"{'' if self.range.exact else 'at most, '}within {self.name}[{', '.join(slices) or '()'}]"
        lines = [*map(repr, self.maps), f"range: {self.range}", f"in this call: {touched}"]
        return "\n  ".join([self.name, *lines])


class NonAffine(NamedTuple):
    array: str
    axis: int
    source: Source
    reason: str

    def __repr__(self) -> str:
        return f"line {self.source.line}, {self.source.text}: axis {self.axis} of {self.array}, since {self.reason}"


class Parameter(NamedTuple):
    meaning: str  # In Python.
    value: int | None  # In this call.


class Accesses(Mapping[str, ArrayAccesses]):
    """By name: a kernel's array arguments, its named local arrays and its results."""

    def __init__(self, facts: dict[str, Any]) -> None:
        self._arrays = {
            name: ArrayAccesses(
                name,
                tuple(AccessMap(writes, Source(*at), tuple(indices), *pairs) for writes, at, indices, pairs in maps),
                *(Range(*each) for each in ranges),
            )
            for name, maps, *ranges in facts["arrays"]
        }
        self.non_affine = [NonAffine(array, axis, Source(*at), why) for array, axis, at, why in facts["non_affine"]]
        self.parameters = {name: Parameter(meaning, value) for name, meaning, value in sorted(facts["parameters"])}

    def __getitem__(self, name: str) -> ArrayAccesses:
        if name not in self._arrays:
            raise KeyError(f"the kernel has no array named {name!r}. Choose one of {', '.join(self)}.")
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        parts = [*map(repr, self.values())]
        if self.non_affine:
            parts.append("\n  ".join(["not affine", *map(repr, self.non_affine)]))
        if self.parameters:
            meanings = (
                " = ".join(dict.fromkeys([name, meaning, str(value)]))
                for name, (meaning, value) in self.parameters.items()
            )
            parts.append("\n  ".join(["where", *meanings]))
        return "\n".join(parts)
