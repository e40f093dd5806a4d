"""Walks a kernel's syntax tree and calls the C++ front end, which builds the IR.

The tracer is one object, in layers: scope, containers, merging, carrying, reporting, iterating, expressions,
comprehensions, statements, loops, calls.
"""

import contextlib
from collections.abc import Callable
from types import FunctionType
from typing import Any

from tilery._schedule import Schedule
from tilery._trace import scheduling
from tilery._trace.calls import Calls
from tilery._trace.containers import find_containers
from tilery._trace.exporting import map_template, template_of, values_in
from tilery._trace.scope import FROM_OUTSIDE, Frame, Lessons
from tilery._trace.traced import MISSING, Assembled, Base, Dependency, Kind, Slot, Traced
from tilery._trace.values import NeedsConstant, Retrace, Unreachable

__all__ = ["MISSING", "Assembled", "Base", "Dependency", "Kind", "Slot", "Traced", "trace"]


def trace(
    function: FunctionType,
    arguments: tuple[Any, ...],
    describe: Callable[[Any], Any],
    reorder: bool,
    schedule: Schedule,
    reach: Any,
) -> Traced:
    """Builds the IR for one call.

    `arguments` are the bound parameters in order. The run-time arguments are the leaves, depth first through
    containers, for which `describe` gives a `_core.Argument` rather than None. A complex number is two, and a
    structured array is followed by its blocks.
    """
    pinned: list[tuple[int, int]] = []
    lessons = Lessons()
    while True:
        tracer = Calls(function.__name__, describe, reorder, lessons)
        tracer.e.pinned = pinned
        tracer.e.set_reach(reach)
        with contextlib.suppress(Retrace):
            result = _run(tracer, function, arguments, schedule)
            # Extents that were specialised on along the way are better constants from the start.
            if tracer.e.pinned == pinned:
                break
        pinned = tracer.e.pinned
    scheduling.finish(tracer, schedule)
    template = _template(tracer, result)
    written = tuple(tracer.e.written_arguments())
    dependencies = tuple(tracer.dependencies.values())
    return Traced(tracer.e.finish(), template, tuple(tracer.captured), dependencies, written, tracer.reporter)


def _run(tracer: Calls, function: FunctionType, arguments: tuple[Any, ...], schedule: Schedule) -> Any:
    try:
        frame = tracer.frame = Frame(tracer.definition_of(function), function, None)
        tracer.at(frame.definition.node)
        args = frame.definition.node.args
        parameters = [p.arg for p in (*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg) if p]
        frame.names = {name: tracer.argument(name, thing) for name, thing in zip(parameters, arguments, strict=True)}
        for container in find_containers(frame.names.values())[0].values():
            tracer.freeze(container, FROM_OUTSIDE)
        scheduling.start(tracer, schedule)
        return tracer.run_function(frame)
    except Unreachable:
        return None
    except NeedsConstant as error:
        tracer.refuse(str(error))
    except RecursionError:
        tracer.refuse("expressions, branches and calls nest deeper here than Python's recursion limit; flatten them")


def _template(tracer: Calls, result: Any) -> Any:
    template = template_of(tracer, result)
    values = {id(value): value for value in values_in(template)}
    slots = {}
    for (key, value), returned in zip(values.items(), tracer.e.add_results(values.values()), strict=True):
        slots[key] = Slot(returned, value.dtype, value.rank)
    return map_template(lambda leaf: slots.get(id(leaf), leaf), template)
