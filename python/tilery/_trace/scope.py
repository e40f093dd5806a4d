"""Names: frames, what a kernel reads from outside itself, and where errors point."""

import ast
import builtins
import collections
import contextlib
import functools
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, is_dataclass
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any, NoReturn

import numpy as np

from tilery import _core
from tilery._spellings import with_numpy_dtype
from tilery._trace import source
from tilery._trace.flow import Definition
from tilery._trace.records import Records
from tilery._trace.traced import MISSING, Dependency
from tilery._trace.values import (
    Instance,
    NeedsConstant,
    Retrace,
    Unreachable,
    Value,
    Variable,
    is_tree,
    map_leaves,
    parts_of,
    rebuild,
)

_MOST_STEPS = 20_000
_MOST_OPERATIONS = 200_000

FROM_OUTSIDE = "it comes from outside the kernel, where the change would not show; change a copy, and return that"

_definitions: "weakref.WeakKeyDictionary[FunctionType, tuple[object, Definition]]" = weakref.WeakKeyDictionary()


def bound_flag(name: str) -> str:
    """The name whose value says whether `name` is bound, while that is known only at run time."""
    return name + "?"


def _entries(tree: Any) -> Iterable[tuple[Any, Any]]:
    return tree.items() if isinstance(tree, dict) else enumerate(tree)


def _attributes(instance: Any) -> dict[str, Any]:
    """Of a dataclass, in the dispatcher's order: its fields, and then whatever else it has been given."""
    declared = {each.name: getattr(instance, each.name) for each in fields(instance)}
    own = getattr(instance, "__dict__", {})
    return declared | own if len(own) > len(declared) else declared


def suggestion(name: str, known: list[str]) -> str:
    """Empty if no known name is close to a misspelt one."""
    import difflib  # Only errors need it, and it would slow every start.

    close = difflib.get_close_matches(name, known, cutoff=0.75)
    return f"did you mean {' or '.join(map(repr, close))}?" if close else ""


class Frame:
    def __init__(self, definition: Definition, function: FunctionType, parent: "Frame | None") -> None:
        self.definition = definition
        self.function = function  # The outermost, whose globals and closure apply.
        self.parent = parent  # Of an inner function or comprehension.
        self.locals = definition.locals
        self.names: dict[str, Any] = {}  # Leaves may be Variables, but not within lists and dicts.
        # The names that inner functions rebind are kept apart, and cross control flow as any dict's entries do.
        self.cell_names, self.nonlocals = definition.cells, definition.nonlocals
        self.cells: dict[str, Any] = {}
        self.sealed: list[Any] = []  # The buffers that carry its result.
        self.shared: dict[str, Any] = {}  # What the parallel loops around this point carry.

    def variable(self, name: str) -> Any:
        """The Variable that a name can accumulate in, or None."""
        entry, shared = self.names.get(name), self.shared.get(name)
        if isinstance(shared, Variable) and entry is shared.held:
            return shared
        return entry if isinstance(entry, Variable) else None


@dataclass(frozen=True, eq=False)
class Closure:
    """A function that was defined within the kernel."""

    definition: Definition
    frame: Frame
    defaults: dict[str, Any]


@dataclass
class Lessons:
    """What one trace of a call has learnt for the next."""

    # Names, with their functions, that are read after the loop that first binds them.
    outliving: set[tuple[ast.AST, str]] = field(default_factory=set)
    # By RunTimeList.key and column: the dtype and weakness that the Python numbers in a list go on to meet.
    item_types: dict[tuple[Any, int], tuple[str, bool]] = field(default_factory=dict)
    # Comprehensions that cannot be unrolled, though their first iterable is short.
    looping: set[ast.AST] = field(default_factory=set)
    # The loops and comprehensions that resize what they run over, with the places of those among its Series.lists.
    resizing: dict[ast.AST, set[int]] = field(default_factory=dict)
    # The expressions whose iterators meet others at run time, and so must give their items at once.
    eager: set[ast.AST] = field(default_factory=set)
    # The functions that stand for comprehensions, which must stay the same.
    invented: dict[tuple[ast.AST, str], Definition] = field(default_factory=dict)


class _Contents:
    """Lets a Dependency watch the items of a list or dict."""

    def __init__(self, container: Any) -> None:
        self._container, self._seen = container, self._items(container)

    @staticmethod
    def _items(container: Any) -> tuple[Any, ...]:
        return (*container, *container.values()) if isinstance(container, dict) else tuple(container)

    @property
    def unchanged(self) -> bool:
        items = self._items(self._container)
        return len(items) == len(self._seen) and all(a is b for a, b in zip(items, self._seen, strict=True))


class Scope:
    frame: Frame
    place: ast.AST

    def __init__(self, name: str, describe: Callable[[Any], Any], reorder: bool, lessons: Lessons) -> None:
        self.e = _core.Emitter(name, reorder)
        self.describe = describe
        self.captured: list[Any] = []
        self.dependencies: dict[tuple[int, str], Dependency] = {}
        self._captured_values: dict[int, Any] = {}
        self._sources: dict[ast.AST, int] = {}
        self._steps = 0
        self.lessons = lessons
        self.callers: list[Frame] = []
        self.changes: collections.Counter[int] = collections.Counter()  # How often each list or dict has been changed.
        # While an iterator's items are collected ahead of time: the values met, and the names with their frames.
        self.values_read: list[Any] | None = None
        self.names_read: set[tuple[Frame, str]] = set()
        self.frozen: dict[int, tuple[Any, str]] = {}  # The lists and dicts that may not be changed, and why.
        # For the schedule: the functions met, the loops that do not become a For, and the numbers that it names.
        self.definitions: set[Definition] = set()
        self.unschedulable: set[str] = set()
        self.labelled: set[str] = set()

    def at(self, node: ast.AST) -> None:
        """Makes a node the source of the operations and errors that follow."""
        if node not in self._sources:
            self._sources[node] = self.e.add_source(*self.frame.definition.file.span(node))
        self.e.locate(self._sources[node])
        self.place = node

    def refuse(self, message: str, kind: str = "CompileError") -> NoReturn:
        self.e.refuse(message, kind)
        raise AssertionError

    def fail(self, kind: str, message: str) -> NoReturn:
        """Raises if this point is reached at run time."""
        self.e.raise_unless(False, kind, [message])
        raise Unreachable

    def spend(self) -> None:
        """Counts a statement or an unrolled item against the limit on a kernel's size."""
        self._steps += 1
        if self._steps > _MOST_STEPS or self.e.op_count() > _MOST_OPERATIONS:
            self.refuse(
                f"with helpers inlined and short loops unrolled, this kernel passes {_MOST_STEPS} statements or "
                f"{_MOST_OPERATIONS} operations; split it into several"
            )

    def limit_size(self, tree: Any) -> None:
        """A part that occurs twice counts twice, as it will for all that walks the tree."""
        pending, count = [tree], 0
        while pending:
            parts = parts_of(pending.pop())
            if (count := count + len(parts)) > _MOST_STEPS:
                self.refuse(f"this holds more than {_MOST_STEPS} items, with those in its items; use an array")
            pending += filter(is_tree, parts)

    def definition_of(self, function: FunctionType) -> Definition:
        code = function.__code__
        if function not in _definitions or _definitions[function][0] is not code:
            try:
                _definitions[function] = code, Definition(*source.parse(code, function.__globals__))
            except source.NoSourceError as error:
                self.refuse(str(error))
        self.definitions.add(_definitions[function][1])
        return _definitions[function][1]

    def argument(self, name: str, thing: Any) -> Any:
        """Makes the arrays and numbers in an argument the next run-time arguments."""
        if is_tree(thing):
            return rebuild(thing, [self.argument(f"{name}[{key!r}]", part) for key, part in _entries(thing)])
        if is_dataclass(type(thing)):
            parts = _attributes(thing).items()
            return Instance(type(thing), [(key, self.argument(f"{name}.{key}", part)) for key, part in parts])
        if type(thing) is complex or isinstance(thing, np.complex64 | np.complex128):
            return self.e.join_parts(
                self.argument(f"{name}.real", thing.real), self.argument(f"{name}.imag", thing.imag)
            )
        return self._leaf(name, thing, [])

    def _leaf(self, name: str, thing: Any, added: list[Any]) -> Any:
        """Notes in `added` the objects that become run-time arguments."""
        description = self.describe(thing)
        if description is None:
            return with_numpy_dtype(thing)
        added.append(thing)
        value = self.e.add_argument(description, name)
        if isinstance(thing, np.ndarray) and thing.dtype.names is not None:
            return Records.of_argument(self, name, thing, value, functools.partial(self._leaf, added=added))
        return value

    def admit(self, name: str, thing: Any) -> Any:
        """What an object from outside the kernel is within it. Numbers are constants, and arrays become arguments."""
        if type(thing) in (bool, int, float, complex, str) or isinstance(thing, ModuleType) or callable(thing):
            return thing
        if is_tree(thing):
            admitted = rebuild(thing, [self.admit(f"{name}[{key!r}]", part) for key, part in _entries(thing)])
            if not isinstance(thing, tuple):
                self.depend(_Contents(thing), "unchanged", True)
                self.freeze(admitted, FROM_OUTSIDE)
            return admitted
        if isinstance(thing, np.generic) and not isinstance(thing, str):
            return self.e.astype(thing.item(), thing.dtype.name)
        if isinstance(thing, int | float):
            return int(thing) if isinstance(thing, int) else float(thing)
        if isinstance(thing, set):
            self.refuse(f"'{name}' is a set, which a kernel cannot read; use a frozenset, a tuple or an array")
        if id(thing) not in self._captured_values:
            value = self._leaf(name, thing, self.captured)
            if not isinstance(value, Value | Records):
                return value
            self._captured_values[id(thing)] = value
        return self._captured_values[id(thing)]

    def freeze(self, container: Any, reason: str) -> None:
        self.frozen[id(container)] = container, reason

    def depend(self, holder: Any, name: str, value: Any) -> None:
        self.dependencies[id(holder), name] = Dependency(holder, name, value)

    def outside_attribute(self, holder: Any, name: str) -> Any:
        value = getattr(holder, name, MISSING)
        if value is MISSING:
            owner = f"module '{holder.__name__}'" if isinstance(holder, ModuleType) else repr(holder)
            self.refuse(
                f"{owner} has no attribute '{name}'; {suggestion(name, dir(holder)) or 'see its documentation'}"
            )
        if isinstance(holder, ModuleType):
            self.depend(vars(holder), name, vars(holder).get(name, MISSING))
        elif not isinstance(value, MethodType) and not isinstance(
            holder, np.dtype | np.finfo | np.iinfo | np.ufunc | str
        ):
            self.depend(holder, name, value)
        return self.admit(name, value)

    def bind(self, name: str, value: Any) -> None:
        if isinstance(value, Value) and not name.startswith("."):
            value.set_name(name)
            if name in self.labelled and not value.is_array:
                value = self.e.label(value, name)
        if name in self.frame.cell_names or name in self.frame.nonlocals:
            self._cells_for(name)[name] = value
            return
        self.frame.names[name] = value
        self.frame.names.pop(bound_flag(name), None)

    def _cells_for(self, name: str) -> dict[str, Any]:
        frame: Frame | None = self.frame
        while frame and name not in frame.cell_names:
            frame = frame.parent
        if not frame:
            self.refuse(f"'{name}' is outside the kernel, which cannot rebind it; return the new value")
        return frame.cells

    def read(self, entry: Any) -> Any:
        if isinstance(entry, tuple):
            return rebuild(entry, [self.read(part) for part in entry])
        return self.e.read_variable(entry) if isinstance(entry, Variable) else entry

    def lookup(self, name: str) -> Any:
        frame: Frame | None = self.frame
        while frame:
            if name in frame.cells:
                return frame.cells[name]
            if name in frame.names or name in frame.locals:
                return self._local(frame, name)
            frame = frame.parent
        return self.admit(name, self._outside(name))

    def _local(self, frame: Frame, name: str) -> Any:
        if self.values_read is not None:
            self.names_read.add((frame, name))
        unbound = f"local variable '{name}' is read before it is assigned; give it a value beforehand"
        unsure = name not in frame.names or bound_flag(name) in frame.names
        if unsure and (frame.definition.node, name) not in self.lessons.outliving:
            self.lessons.outliving.add((frame.definition.node, name))
            raise Retrace
        if name not in frame.names:
            self.refuse(f"{unbound}. One that is first assigned in ty.grid or ty.tile ends there; store it in an array")
        if bound_flag(name) in frame.names:
            self.e.raise_unless(self.read(frame.names[bound_flag(name)]), "UnboundLocalError", [unbound])
        return self.read(frame.names[name])

    def _outside(self, name: str) -> Any:
        function = self.frame.function
        if name in function.__code__.co_freevars:
            cells: tuple[CellType, ...] = function.__closure__ or ()
            cell = cells[function.__code__.co_freevars.index(name)]
            with contextlib.suppress(ValueError):
                self.depend(cell, name, cell.cell_contents)
                return cell.cell_contents
        else:
            for namespace in (function.__globals__, vars(builtins)):
                self.depend(namespace, name, namespace.get(name, MISSING))
                if name in namespace:
                    return namespace[name]
        self.refuse(f"name '{name}' is not defined; define or import it before the kernel's first call")

    def constant(self, thing: Any, what: str) -> Any:
        """The compile-time value of numbers, or tuples of them, specialising on arguments if need be."""

        def settle(leaf: Any) -> Any:
            if not isinstance(leaf, Value):
                return leaf
            if not self.e.is_decidable(leaf):
                raise NeedsConstant(
                    f"{what} must be known before the kernel starts; compute it from sizes and numeric arguments"
                )
            return self.e.python_item(self.e.specialise(leaf, what))

        return map_leaves(settle, thing)
