"""The tracer's part in a schedule: assumptions, which are Python expressions, and the names that steps may use."""

import ast
from typing import Any

from tilery._schedule import Schedule, Step
from tilery._trace.calls import Calls
from tilery._trace.flow import Definition, names
from tilery._trace.scope import Frame
from tilery._trace.source import File
from tilery._trace.values import Value

_ASSUMPTIONS = ("fix", "assume")


def start(tracer: Calls, schedule: Schedule) -> None:
    """Runs once the parameters are bound."""
    tracer.labelled = {step.names[0] for step in schedule.steps if step.verb == "precompute"}
    for step in schedule.steps:
        if step.verb not in _ASSUMPTIONS:
            continue
        holds = tracer.e.assume(_evaluate(tracer, step, step.names[0]), f"the schedule's step {step.text}")
        tracer.at(tracer.frame.definition.node)
        if not holds:
            tracer.refuse(f"this call breaks the schedule's step {step.text}; change one or the other", "ValueError")
        if step.verb == "fix":
            _fix(tracer, step)


def finish(tracer: Calls, schedule: Schedule) -> None:
    steps = [step for step in schedule.steps if step.verb not in _ASSUMPTIONS]
    if not steps:
        return
    for step in steps:
        tracer.e.add_schedule_step(*step)
    nodes = [node for definition in tracer.definitions for node in ast.walk(definition.node)]
    loops = names([node.target for node in nodes if isinstance(node, ast.For)], ast.Store)
    values = {node.id for node in nodes if isinstance(node, ast.Name)}
    tracer.e.set_source_names(sorted(loops - tracer.unschedulable), sorted(values))


def _evaluate(tracer: Calls, step: Step, expression: str) -> Any:
    kernel = tracer.frame
    text = f"lambda: {expression}"
    node = ast.parse(text, mode="eval").body
    assert isinstance(node, ast.Lambda)
    for name in sorted((names([node], ast.Load) & kernel.locals) - set(kernel.names)):
        tracer.refuse(
            f"the schedule's step {step.text} uses '{name}', which is not a parameter; spell it in terms of the "
            "parameters, as in 'a.shape[0]'"
        )
    return tracer.run_function(Frame(Definition(node, File("<schedule>", [text])), kernel.function, kernel))


def _fix(tracer: Calls, step: Step) -> None:
    parameter = step.names[1]
    value = _evaluate(tracer, step, parameter)
    number = tracer.constant(value, parameter)
    if parameter in tracer.frame.names:
        typed = isinstance(value, Value) and not value.weak
        tracer.frame.names[parameter] = tracer.e.astype(number, value.dtype) if typed else number
