"""Statements, once flow.py has removed the jumps."""

import ast
import builtins
import functools
from typing import Any

import numpy as np

from tilery import _core
from tilery._trace.expressions import MOST_UNROLLED, OPERATORS, Expressions, index_items
from tilery._trace.flow import names, same_place
from tilery._trace.merging import ArrayRebound, BuffersRotate
from tilery._trace.values import (
    NeedsConstant,
    Series,
    Space,
    Unreachable,
    Value,
    is_array,
    is_numeric,
    is_sequence,
)

_RAISABLE = {
    getattr(builtins, name): name
    for name in (
        "IndexError",
        "ValueError",
        "TypeError",
        "OverflowError",
        "ZeroDivisionError",
        "AssertionError",
        "RuntimeError",
    )
} | {np.linalg.LinAlgError: "LinAlgError"}
_COMMUTING = (ast.Add, ast.Mult, ast.BitAnd, ast.BitOr, ast.BitXor)
_EXTREMES = ((min, "python_min"), (max, "python_max"), (np.minimum, "minimum"), (np.maximum, "maximum"))


class Statements(Expressions):
    def run(self, body: list[ast.stmt]) -> None:
        for node in body:
            self.at(node)
            self.spend()
            method = getattr(self, f"_run_{type(node).__name__}", None)
            if method is None:
                self.refuse(
                    f"this kind of statement ({type(node).__name__}) is not supported in a kernel; move it outside"
                )
            method(node)

    def _run_Pass(self, node: ast.Pass) -> None:
        pass

    def _run_Expr(self, node: ast.Expr) -> None:
        self.evaluate(node.value)

    def _run_FunctionDef(self, node: ast.FunctionDef) -> None:
        if node.decorator_list:
            self.refuse("a function defined within a kernel cannot be decorated; define it outside")
        self.bind(node.name, self.closure(node))

    def _run_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.evaluate(node.value))

    def _run_Assign(self, node: ast.Assign) -> None:
        if len(node.targets) == 1 and self._accumulate(node.targets[0], node.value):
            return
        value = self.evaluate(node.value)
        for target in node.targets:
            self.assign(target, value)

    def _run_AugAssign(self, node: ast.AugAssign) -> None:
        self._update(node, node.target, OPERATORS[type(node.op)][0], type(node.op), node.value, in_place=True)

    def _accumulate(self, target: ast.expr, value: ast.expr) -> bool:
        """Traces `s = s + v`, `a[i] = max(a[i], v)` and the like as updates, if that is what an assignment is."""
        if isinstance(target, ast.Name) and not self.frame.variable(target.id):
            return False
        if isinstance(value, ast.BinOp) and isinstance(value.op, (*_COMMUTING, ast.Sub)):
            operand = value.right
            if isinstance(value.op, _COMMUTING) and same_place(target, value.right):
                operand = value.left
            if isinstance(target, ast.Name) and target.id in names([operand], ast.Load):
                return False
            # s = s + a + b is s = s + a, and then s = s + b.
            direct = operand is value.left or same_place(target, value.left)
            if not direct and not (isinstance(target, ast.Name) and self._accumulate(target, value.left)):
                return False
            self._update(value, target, OPERATORS[type(value.op)][0], type(value.op), operand, in_place=False)
            return True
        if not isinstance(value, ast.Call) or len(value.args) != 2 or value.keywords:
            return False
        first, second = value.args
        if not (same_place(target, first) or same_place(target, second)):
            return False
        if any(isinstance(inner, ast.Call) for inner in ast.walk(value.func)):
            return False
        callee = self.evaluate(value.func)
        function = next((name for known, name in _EXTREMES if known is callee), None)
        if function is None:
            return False
        if not same_place(target, first):
            # Python's max(v, s) differs from max(s, v) only in what a NaN does, which in parallel has no one answer.
            if function.startswith("python") and not self.e.in_parallel_loop():
                return False
            second = first
        self._update(value, target, function, None, second, in_place=False)
        return True

    def _update(
        self, node: ast.AST, target: ast.expr, function: str, op: type | None, operand: ast.expr, in_place: bool
    ) -> None:
        e = self.e
        if isinstance(target, ast.Subscript):
            array, index = self.evaluate(target.value), index_items(self.evaluate(target.slice))
            self.at(target)
            written = self.writable(array).last_write
        elif isinstance(target, ast.Name):
            array, index = self.frame.names.get(target.id), (...,)
        else:
            self.refuse("a kernel can assign only to names and to elements of arrays")
        value = self.evaluate(operand)
        self.at(node)
        if isinstance(target, ast.Subscript) and array.last_write != written:
            self.refuse("the right side writes to the array that this updates; compute it in a statement of its own")
        if isinstance(target, ast.Subscript) or (in_place and is_array(array)):
            if op is ast.MatMult:
                e.set_item(array, index, e.matmul(e.get_item(array, index), value))
            else:
                e.update_item(array, index, function, value, in_place)
            return
        if isinstance(array, list):
            self.refuse("a list cannot be changed in a kernel; use a tuple or an array")
        variable = self.frame.variable(target.id)
        if variable and is_numeric(value) and e.accumulate_into(variable, function, value):
            return
        old = self.lookup(target.id)
        if op:
            self.bind(target.id, self.operate(op, old, value))
        else:
            self.bind(target.id, (e.operator if function.startswith("python") else e.ufunc)(function, [old, value]))

    def _message(self, node: ast.expr | None) -> list[Any]:
        """The text of an exception, in which run-time integers keep their values and other numbers their source."""
        if isinstance(node, ast.JoinedStr):
            return [part for value in node.values for part in self._message(value)]
        if node is None:
            return []
        value = self.evaluate(node.value if isinstance(node, ast.FormattedValue) else node)
        if is_sequence(value):
            return ["(", *(x for k, part in enumerate(value) for x in (", " * (k > 0), self._shown(part, "?"))), ")"]
        return [self._shown(value, ast.unparse(node))]

    def _shown(self, value: Any, otherwise: str) -> Any:
        if not isinstance(value, Value):
            return str(value)
        return value if "int" in value.dtype and not value.is_array else otherwise

    def _run_Assert(self, node: ast.Assert) -> None:
        test = self.condition(node.test)
        if test is not True:
            self._raise_unless(node, test, "AssertionError", self._message(node.msg) or ["assertion failed"])

    def _run_Raise(self, node: ast.Raise) -> None:
        exception, arguments = (node.exc.func, node.exc.args) if isinstance(node.exc, ast.Call) else (node.exc, [])
        kind = exception and self.evaluate(exception)
        if not isinstance(kind, type) or kind not in _RAISABLE or len(arguments) > 1:
            self.refuse(f"a kernel can raise, with one message, only {', '.join(_RAISABLE.values())}")
        self._raise_unless(node, False, _RAISABLE[kind], self._message(arguments[0] if arguments else None))

    def _raise_unless(self, node: ast.stmt, test: Any, kind: str, message: list[Any]) -> None:
        self.at(node)
        self.e.raise_unless(test, kind, message)
        if test is False:
            raise Unreachable

    def _run_If(self, node: ast.If) -> None:
        test = self.condition(node.test)
        self.branch(
            test, lambda: self.run(node.body), lambda: self.run(node.orelse), self.frame.definition.live[node], node
        )

    def _not_stopped(self, node: ast.For | ast.While) -> Any:
        stopped = False
        for flag in self.frame.definition.loops[node].stops:
            stopped = self.e.operator("bitwise_or", [stopped, self.lookup(flag)])
        return self.negate(stopped)

    def _run_While(self, node: ast.While) -> None:
        def iteration() -> None:
            self.e.begin_while()
            try:
                test = self.choose(self._not_stopped(node), lambda: self.condition(node.test), lambda: False, node)
            except Unreachable:
                test = False
            self.e.continue_while(test)
            self.run(node.body)

        self.loop(node, iteration)

    def _run_For(self, node: ast.For) -> None:
        iterable = self.evaluate(node.iter)
        self.at(node.iter)
        if isinstance(iterable, Space):
            self._run_parallel(node, iterable)
        elif is_sequence(iterable):
            self._unroll(node, list(iterable))
        else:
            self._run_serial(node, self.series(iterable))

    def _unroll(self, node: ast.For, items: list[Any] | Series) -> None:
        def iteration(k: int) -> None:
            self.assign(node.target, self.item_of(items, k) if isinstance(items, Series) else items[k])
            self.run(node.body)

        self.unschedulable |= names([node.target], ast.Store)
        live = self.frame.definition.live[node]
        for k in range(self.count_of(items) if isinstance(items, Series) else len(items)):
            self.branch(self._not_stopped(node), functools.partial(iteration, k), lambda: None, live, node)

    def _run_serial(self, node: ast.For, series: Series) -> None:
        e, frame = self.e, self.frame
        steps = e.make_steps(series.start, series.stop, series.step)
        if steps.count == 0:
            return

        def iteration() -> None:
            label = _index_names(node.target, 1)[0]
            if frame.definition.loops[node].stops:
                self.unschedulable |= names([node.target], ast.Store)
                value = e.continue_stoppable(e.begin_stoppable(steps, label), self._not_stopped(node))
            else:
                value = e.begin_for(steps, _core.Mode.SERIAL, label)
            self.assign(node.target, series.item(value) if series.item else value)
            self.run(node.body)

        may_unroll = isinstance(steps.count, int) and steps.count <= MOST_UNROLLED
        before, depth, began = frame.names, e.depth(), e.now()
        try:
            self.loop(node, iteration, may_unroll=may_unroll, may_rotate=not frame.definition.loops[node].stops)
        except (ArrayRebound, NeedsConstant, BuffersRotate) as reason:
            if isinstance(reason, NeedsConstant) and not may_unroll:
                raise
            e.abandon(depth, began)
            frame.names = before
            if isinstance(reason, BuffersRotate):
                self._run_in_rounds(node, series, steps.count, reason.period)
            else:
                self._unroll(node, series)

    def _run_in_rounds(self, node: ast.For, series: Series, count: Any, period: int) -> None:
        """Each round leaves every array with the name that it had, so nothing is copied."""

        def iteration(round_: Any, k: int) -> None:
            position = self.operate(ast.Add, self.operate(ast.Mult, round_, period), k)
            self.assign(node.target, self.item_of(series, position))
            self.run(node.body)

        def whole_round() -> None:
            round_ = self.e.begin_for(self.e.make_steps(0, rounds, 1), _core.Mode.SERIAL, "")
            for k in range(period):
                iteration(round_, k)

        self.unschedulable |= names([node.target], ast.Store)
        rounds, left = self.operate(ast.FloorDiv, count, period), self.operate(ast.Mod, count, period)
        self.loop(node, whole_round)
        for k in range(period - 1):
            live = self.frame.definition.live[node]
            self.branch(
                self.operate(ast.Gt, left, k), functools.partial(iteration, rounds, k), lambda: None, live, node
            )

    def _run_parallel(self, node: ast.For, space: Space) -> None:
        e = self.e
        if self.frame.definition.loops[node].stops:
            self.refuse("ty.tile and ty.grid loops cannot be left by break or return; use continue, or loop over range")
        mode = _core.Mode.INDEPENDENT if space.independent else _core.Mode.GRID
        if space.sizes is not None and e.in_parallel_loop():
            mode = _core.Mode.SERIAL
        steps = [e.make_steps(start, stop, 1) for start, stop in space.bounds]
        labels = _index_names(node.target, len(steps))

        def iteration() -> None:
            if space.sizes is None:
                indices = [e.begin_for(each, mode, label) for each, label in zip(steps, labels, strict=True)]
            else:
                indices = [
                    e.begin_tile(each, size, mode, label)
                    for each, size, label in zip(steps, space.sizes, labels, strict=True)
                ]
            self.assign(node.target, indices[0] if len(indices) == 1 else tuple(indices))
            self.run(node.body)

        self.loop(node, iteration, parallel=mode != _core.Mode.SERIAL)


def _index_names(target: ast.expr, count: int) -> list[str]:
    parts = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
    return [part.id if isinstance(part, ast.Name) else "" for part in parts[:count]] + [""] * (count - len(parts))
