"""Statements other than loops, once flow.py has removed the jumps."""

import ast
import builtins
import functools
from typing import Any

import numpy as np

from tilery._trace.comprehensions import Comprehensions
from tilery._trace.expressions import OPERATORS, index_items
from tilery._trace.flow import names, same_place
from tilery._trace.library import LIST_METHODS
from tilery._trace.records import Records
from tilery._trace.scope import bound_flag
from tilery._trace.values import RunTimeList, Unreachable, Value, is_array, is_container, is_numeric, resolve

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


def _raise_in_python(note: str, kind: type[BaseException], *args: Any) -> None:
    error = kind(*args)
    error.add_note(note)
    raise error


class Statements(Comprehensions):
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
        function = self.closure(node)
        for decorator in reversed(node.decorator_list):
            function = self.call(self.evaluate(decorator), [function], {})
        self.bind(node.name, function)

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
        variable = self.frame.variable(target.id) if isinstance(target, ast.Name) else None
        holder = self.evaluate(target.value) if isinstance(target, ast.Subscript | ast.Attribute) else None
        is_field = (
            isinstance(target, ast.Attribute) and isinstance(holder, Records) and holder.has_attribute(target.attr)
        )
        if isinstance(target, ast.Subscript | ast.Attribute) and (is_field or isinstance(target, ast.Subscript)):
            key = self.evaluate(target.slice) if isinstance(target, ast.Subscript) else target.attr
            self.at(target)
            if isinstance(holder, Records):
                holder, key = holder.place(self, key)
            if isinstance(holder, Value):
                written = holder.last_write
                value = self.evaluate(operand)
                self.at(node)
                if holder.last_write != written:
                    self.refuse("the right side writes to the array that this updates; compute it beforehand")
                self._update_array(holder, key, function, value, in_place)
                return
            old = self.get_item(holder, key)
        elif isinstance(target, ast.Attribute):
            old = self.attribute(holder, target.attr)
        else:
            assert isinstance(target, ast.Name)
            old = self.frame.names[target.id] if variable else self.lookup(target.id)
        value = self.evaluate(operand)
        self.at(node)
        if in_place and is_array(old):
            self._update_array(old, ..., function, value, in_place)
        elif in_place and op is ast.Add and isinstance(old := resolve(old), list | RunTimeList):
            LIST_METHODS["extend"](self, old, self.settle(value))
        elif in_place and is_container(old):
            self.refuse("this operator does not change a list or dict in a kernel; assign its result instead")
        elif not (variable and is_numeric(value) and e.accumulate_into(variable, function, value)):
            old = self.lookup(target.id) if variable and isinstance(target, ast.Name) else old
            self.at(node)
            combine = e.operator if function.startswith("python") else e.ufunc
            new = self.operate(op, old, value) if op else combine(function, [old, value])
            if isinstance(target, ast.Subscript):
                self.set_item(holder, key, new)
            elif isinstance(target, ast.Attribute):
                self.set_attribute(holder, target.attr, new)
            else:
                self.assign(target, new)

    def _update_array(self, array: Any, key: Any, function: str, value: Any, in_place: bool) -> None:
        index, value = index_items(self.operand(key)), self.operand(value)
        if function == "matmul":
            self.e.set_item(array, index, self.e.matmul(self.e.get_item(array, index), value))
        else:
            self.e.update_item(array, index, function, value, in_place)

    def _run_Assert(self, node: ast.Assert) -> None:
        test = self.condition(node.test)
        if node.msg is None or (isinstance(node.msg, ast.Constant) and isinstance(node.msg.value, str)):
            self.at(node)
            self.e.raise_unless(test, "AssertionError", [node.msg.value if node.msg else "assertion failed"])
            if test is False:
                raise Unreachable
            return
        message = node.msg

        def fail() -> None:
            self._raise(node, AssertionError, [self.evaluate(message)])

        self.branch(self.negate(test), fail, lambda: None, set(), node)

    def _run_Raise(self, node: ast.Raise) -> None:
        call = node.exc if isinstance(node.exc, ast.Call) else None
        kind = node.exc and self.evaluate(call.func if call else node.exc)
        if not isinstance(kind, type) or not issubclass(kind, BaseException) or (call and call.keywords):
            self.refuse("a kernel raises a class of exception, with positional arguments: raise ValueError('...')")
        self._raise(node, kind, self.spread(call.args) if call else [])

    def _raise(self, node: ast.stmt, kind: type, args: list[Any]) -> None:
        self.at(node)
        message = self.message(args[0] if args else "") if len(args) <= 1 and kind in _RAISABLE else None
        if message is None and self.e.in_parallel_loop():
            self.refuse(
                f"within ty.grid or ty.tile, a kernel can raise only {', '.join(_RAISABLE.values())}, with one message "
                "that shows real numbers in plain formats"
            )
        if message is None:
            file, line, *_ = self.frame.definition.file.span(node)
            self.call_back(functools.partial(_raise_in_python, f'Raised at "{file}", line {line}.', kind), args, {})
            self.fail("RuntimeError", f"the kernel raised {kind.__name__}")
        self.e.raise_unless(False, _RAISABLE[kind], message)
        raise Unreachable

    def _run_Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Tuple | ast.List):
                self._run_Delete(ast.Delete(target.elts))
            elif isinstance(target, ast.Name):
                self.frame.cells.pop(target.id, None)
                self.frame.names.pop(target.id, None)
                self.frame.names.pop(bound_flag(target.id), None)
            elif isinstance(target, ast.Subscript):
                self.delete_item(self.evaluate(target.value), self.evaluate(target.slice))
            else:
                self.refuse("a kernel can delete names, and items of lists and dicts")

    def _import(self, name: str, wanted: list[str], level: int = 0) -> Any:
        try:
            return __import__(name, self.frame.function.__globals__, None, wanted, level)
        except ImportError as error:
            self.refuse(str(error))

    def _run_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            module = self._import(alias.name, ["__name__"] if alias.asname else [])
            self.bind(alias.asname or alias.name.partition(".")[0], module)

    def _run_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = self._import(node.module or "", [alias.name for alias in node.names], node.level)
        for alias in node.names:
            self.bind(alias.asname or alias.name, self.outside_attribute(module, alias.name))

    def _run_Nonlocal(self, node: ast.Nonlocal) -> None:
        pass

    def _run_Global(self, node: ast.Global) -> None:
        for name in self.frame.locals.intersection(node.names):
            self.refuse(f"a kernel cannot rebind the global '{name}'; return the new value, or keep it in an array")

    def _run_With(self, node: ast.With) -> None:
        """Its body follows it: see desugar.py."""
        for item in node.items:
            context = item.context_expr
            if (
                not isinstance(context, ast.Call)
                or self.evaluate(context.func) is not np.errstate
                or item.optional_vars
            ):
                self.refuse("the only context that a kernel takes is np.errstate; put this one around the call")
            if any(self.evaluate(keyword.value) not in ("ignore", "warn", None) for keyword in context.keywords):
                self.refuse("a kernel cannot trap floating-point errors; test the results with np.isfinite")

    def _run_If(self, node: ast.If) -> None:
        test = self.condition(node.test)
        self.branch(
            test, lambda: self.run(node.body), lambda: self.run(node.orelse), self.frame.definition.live[node], node
        )
