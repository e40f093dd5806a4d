"""Walks a kernel's syntax tree and calls the C++ front end, which builds the IR.

The tracer is one object, in layers: scope, merging, expressions, statements, calls.
"""

import contextlib
from collections.abc import Callable
from types import FunctionType
from typing import Any

from tilery._schedule import Schedule
from tilery._trace import scheduling
from tilery._trace.calls import Calls
from tilery._trace.library import Bound
from tilery._trace.scope import Closure, Frame
from tilery._trace.traced import MISSING, Base, Dependency, Kind, Slot, Traced
from tilery._trace.values import NeedsConstant, Retrace, Unreachable, Value, describe_type, is_static, map_leaves

__all__ = ["MISSING", "Base", "Dependency", "Kind", "Slot", "Traced", "trace"]


def trace(
    function: FunctionType,
    arguments: tuple[Any, ...],
    describe: Callable[[Any], Any],
    reorder: bool,
    schedule: Schedule,
) -> Traced:
    """Builds the IR for one call.

    `arguments` are the bound parameters in order. The run-time arguments are the leaves, depth first through tuples,
    for which `describe` gives a `_core.Argument` rather than None.
    """
    pinned: list[tuple[int, int]] = []
    outliving: set[tuple[Any, str]] = set()
    while True:
        tracer = Calls(function.__name__, describe, reorder)
        tracer.e.pinned, tracer.outliving = pinned, outliving
        with contextlib.suppress(Retrace):
            result = _run(tracer, function, arguments, schedule)
            # Extents that were specialised on along the way are better constants from the start.
            if tracer.e.pinned == pinned:
                break
        pinned = tracer.e.pinned
    scheduling.finish(tracer, schedule)
    template = _template(tracer, result)
    written = tuple(tracer.e.written_arguments())
    return Traced(tracer.e.finish(), template, tuple(tracer.captured), tuple(tracer.dependencies.values()), written)


def _run(tracer: Calls, function: FunctionType, arguments: tuple[Any, ...], schedule: Schedule) -> Any:
    try:
        frame = tracer.frame = Frame(tracer.definition_of(function), function, None)
        tracer.at(frame.definition.node)
        args = frame.definition.node.args
        parameters = [p.arg for p in (*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg) if p]
        frame.names = {name: tracer.argument(name, thing) for name, thing in zip(parameters, arguments, strict=True)}
        scheduling.start(tracer, schedule)
        return tracer.run_function(frame)
    except Unreachable:
        return None
    except NeedsConstant as error:
        tracer.refuse(str(error))
    except RecursionError:
        tracer.refuse("expressions, branches and calls nest deeper here than Python's recursion limit; flatten them")


def _template(tracer: Calls, result: Any) -> Any:
    values: dict[int, Any] = {}

    def collect(part: Any) -> None:
        if isinstance(part, tuple):
            for item in part:
                collect(item)
        elif isinstance(part, Value):
            values[id(part)] = part
        elif not is_static(part) or isinstance(part, list | dict | slice | Closure | Bound):
            tracer.refuse(f"a kernel cannot return {describe_type(part)}; return arrays, numbers and tuples of them")

    collect(result)
    slots = {}
    for (key, value), returned in zip(values.items(), tracer.e.add_results(values.values()), strict=True):
        base = None if returned.form == Kind.NUMBER else Base(returned.in_output, returned.base)
        slots[key] = Slot(returned.slot, Kind(returned.form), value.dtype, value.rank, base)
    return map_leaves(lambda leaf: slots.get(id(leaf), leaf), result)
