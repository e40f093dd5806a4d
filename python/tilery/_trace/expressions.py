"""Expressions, but for calls."""

import ast
import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import Any

from tilery._trace.flow import Definition
from tilery._trace.library import SUBSCRIPTED
from tilery._trace.merging import Merging
from tilery._trace.scope import Closure, Frame
from tilery._trace.values import (
    Series,
    Space,
    Tile,
    Value,
    describe_type,
    is_array,
    is_numeric,
    is_sequence,
    is_static,
)

MOST_UNROLLED = 32
_MOST_ITEMS = 256

# The ufunc behind each operator, and what it does to compile-time values.
OPERATORS: dict[type, tuple[str, Callable[..., Any]]] = {
    ast.Add: ("add", operator.add),
    ast.Sub: ("subtract", operator.sub),
    ast.Mult: ("multiply", operator.mul),
    ast.Div: ("divide", operator.truediv),
    ast.FloorDiv: ("floor_divide", operator.floordiv),
    ast.Mod: ("remainder", operator.mod),
    ast.Pow: ("power", operator.pow),
    ast.MatMult: ("matmul", operator.matmul),
    ast.LShift: ("left_shift", operator.lshift),
    ast.RShift: ("right_shift", operator.rshift),
    ast.BitAnd: ("bitwise_and", operator.and_),
    ast.BitOr: ("bitwise_or", operator.or_),
    ast.BitXor: ("bitwise_xor", operator.xor),
    ast.USub: ("negative", operator.neg),
    ast.UAdd: ("positive", operator.pos),
    ast.Invert: ("invert", operator.invert),
    ast.Eq: ("equal", operator.eq),
    ast.NotEq: ("not_equal", operator.ne),
    ast.Lt: ("less", operator.lt),
    ast.LtE: ("less_equal", operator.le),
    ast.Gt: ("greater", operator.gt),
    ast.GtE: ("greater_equal", operator.ge),
}


def index_items(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


class Expressions(Merging):
    def evaluate(self, node: ast.expr) -> Any:
        method = getattr(self, f"_evaluate_{type(node).__name__}", None)
        if method is None:
            self.at(node)
            self.refuse(
                f"this kind of expression ({type(node).__name__}) is not supported in a kernel; move it outside"
            )
        return method(node)

    def condition(self, node: ast.expr) -> Any:
        """An expression's truth, as a Python bool at compile time or at run time."""
        if isinstance(node, ast.BoolOp):
            return self._short_circuit(node, node.values, self.condition)
        value = self.evaluate(node)
        self.at(node)
        return self.truth(value)

    def truth(self, value: Any) -> Any:
        return self.e.python_bool(value) if isinstance(value, Value | Tile) else bool(value)

    def operate(self, op: type, *operands: Any) -> Any:
        name, compute = OPERATORS[op]
        first, last = operands[0], operands[-1]
        if isinstance(first, Tile) and op in (ast.Add, ast.Sub):
            return self.e.shift_tile(first, last if op is ast.Add else self.operate(ast.USub, last))
        if isinstance(last, Tile) and op is ast.Add:
            return self.e.shift_tile(last, first)
        if op is ast.MatMult:
            return self.e.matmul(first, last)
        # NumPy turns a sequence into an array, except that an integer repeats it.
        numpy_operands = [x for x in operands if isinstance(x, Value) and not x.weak]
        repeats = op is ast.Mult and all("int" in x.dtype and not x.is_array for x in numpy_operands)
        if any(map(is_sequence, operands)) and (repeats or not numpy_operands):
            return self._operate_on_sequences(op, first, last)
        if not all(map(is_static, operands)):
            if any(isinstance(x, Value) and "float" in x.dtype for x in operands):
                operands = tuple(float(x) if isinstance(x, int) and 63 < x.bit_length() < 1024 else x for x in operands)
            return self.e.operator(name, operands)
        # Errors are left to run time, since the expression may never be reached; so are powers past all use.
        huge = op in (ast.Pow, ast.LShift) and isinstance(first, int) and isinstance(last, int) and last > 1024
        with contextlib.suppress(ArithmeticError, ValueError, TypeError):
            if not huge:
                return compute(*operands)
        return self.e.operator(name, operands)

    def _operate_on_sequences(self, op: type, first: Any, last: Any) -> Any:
        if op in (ast.Eq, ast.NotEq):
            equal = is_sequence(first) and is_sequence(last) and isinstance(first, list) == isinstance(last, list)
            if equal := equal and len(first) == len(last):
                for a, b in zip(first, last, strict=True):
                    equal = self.e.operator("bitwise_and", [equal, self.truth(self.operate(ast.Eq, a, b))])
            return equal if op is ast.Eq else self.negate(equal)
        if op is ast.Add and is_sequence(first) and is_sequence(last):
            return first + type(first)(last) if isinstance(first, list) else (*first, *last)
        if op is ast.Mult:
            parts, count = (first, last) if is_sequence(first) else (last, first)
            count = self.constant(count, "the length of a tuple")
            if isinstance(count, int) and count * len(parts) <= _MOST_ITEMS:
                return parts * count
        self.refuse("tuples and short lists support only +, *, == and != in a kernel; make an array with np.array")

    def count_of(self, series: Series) -> Any:
        return self.e.make_steps(series.start, series.stop, series.step).count

    def item_of(self, series: Series, position: Any) -> Any:
        value = self.operate(ast.Add, series.start, self.operate(ast.Mult, position, series.step))
        return series.item(value) if series.item else value

    def series(self, iterable: Any) -> Series:
        if isinstance(iterable, Series):
            return iterable
        if isinstance(iterable, range):
            return Series(iterable.start, iterable.stop, iterable.step)
        if is_sequence(iterable):
            return Series(0, len(iterable), 1, lambda k: self.get_item(iterable, k))
        if is_array(iterable) and iterable.rank > 0:
            return Series(0, iterable.shape[0], 1, lambda k: self.e.get_item(iterable, [k]))
        if isinstance(iterable, Space):
            self.refuse("ty.tile and ty.grid can only be looped over directly, by a for statement")
        self.refuse(f"{describe_type(iterable)} is not iterable; use range, an array or a tuple", "TypeError")

    def items(self, iterable: Any, expected: int | None = None) -> list[Any]:
        """The items of an iterable whose length is known while tracing, or is `expected`."""
        if is_sequence(iterable):
            return list(iterable)
        series = self.series(iterable)
        count = self.count_of(series)
        if expected is not None:
            message = [f"expected {expected} values to unpack, got ", count]
            self.e.raise_unless(self.operate(ast.Eq, count, expected), "ValueError", message)
            count = expected
        count = self.constant(count, "the length of what is unpacked or collected")
        if count > _MOST_ITEMS:
            self.refuse(f"this would unroll {count} items, and the limit is {_MOST_ITEMS}; use a for loop or an array")
        return [self.item_of(series, k) for k in range(count)]

    def spread(self, nodes: list[ast.expr]) -> list[Any]:
        values = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                values += self.items(self.evaluate(node.value))
            else:
                values.append(self.evaluate(node))
        return values

    def get_item(self, container: Any, index: Any) -> Any:
        if isinstance(container, Value):
            return self.e.get_item(container, index_items(index))
        if id(container) in SUBSCRIPTED:
            return SUBSCRIPTED[id(container)](self, index_items(index))
        if not is_sequence(container) and not isinstance(container, str | range):
            self.refuse(f"{describe_type(container)} cannot be indexed in a kernel; use an array or a tuple")
        if isinstance(index, slice):
            index = slice(*self.constant((index.start, index.stop, index.step), "a slice of a tuple"))
        elif isinstance(index, Value) and not self.e.is_decidable(index) and self._alike_numbers(container):
            entry = self.e.get_item(self.e.array(container, None), [index])
            return entry if isinstance(container[0], Value) and not container[0].weak else self.e.python_item(entry)
        try:
            return container[self.constant(index, "an index into a tuple")]
        except (IndexError, TypeError, ValueError) as error:
            self.refuse(str(error), type(error).__name__)

    def _alike_numbers(self, parts: Any) -> bool:
        numbers = len(parts) > 0 and all(is_numeric(part) and not is_array(part) for part in parts)
        return numbers and all(self.e.same_type(part, parts[0]) for part in parts)

    def assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.bind(target.id, value)
        elif isinstance(target, ast.Subscript):
            array, index = self.evaluate(target.value), self.evaluate(target.slice)
            self.at(target)
            self.e.set_item(self.writable(array), index_items(index), value)
        elif isinstance(target, ast.Tuple | ast.List):
            self._unpack(target, value)
        else:
            self.at(target)
            self.refuse("a kernel can assign only to names and to elements of arrays")

    def writable(self, array: Any) -> Any:
        if not isinstance(array, Value):
            self.refuse(f"{describe_type(array)} cannot be changed in a kernel; use an array")
        return array

    def _unpack(self, target: ast.Tuple | ast.List, value: Any) -> None:
        self.at(target)
        targets = list(target.elts)
        stars = [k for k, part in enumerate(targets) if isinstance(part, ast.Starred)]
        parts = self.items(value, None if stars else len(targets))
        if stars and len(parts) >= len(targets) - 1:
            rest = slice(stars[0], stars[0] + len(parts) - len(targets) + 1)
            parts[rest] = [parts[rest]]
        if len(parts) != len(targets):
            self.refuse(f"expected {len(targets)} values to unpack, got {len(parts)}", "ValueError")
        for part, item in zip(targets, parts, strict=True):
            self.assign(part.value if isinstance(part, ast.Starred) else part, item)

    @contextlib.contextmanager
    def within(self, frame: Frame) -> Iterator[None]:
        outer, self.frame = self.frame, frame
        try:
            yield
        finally:
            self.frame = outer

    def closure(self, node: ast.FunctionDef | ast.Lambda) -> Closure:
        args = node.args
        positional = [*args.posonlyargs, *args.args]
        given = [
            *zip(positional[len(positional) - len(args.defaults) :], args.defaults, strict=True),
            *zip(args.kwonlyargs, args.kw_defaults, strict=True),
        ]
        defaults = {parameter.arg: self.evaluate(default) for parameter, default in given if default}
        return Closure(Definition(node, self.frame.definition.file), self.frame, defaults)

    _evaluate_Lambda = closure

    def _evaluate_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _evaluate_Name(self, node: ast.Name) -> Any:
        self.at(node)
        return self.lookup(node.id)

    def _evaluate_Tuple(self, node: ast.Tuple) -> Any:
        return tuple(self.spread(node.elts))

    def _evaluate_List(self, node: ast.List) -> Any:
        return self.spread(node.elts)

    def _evaluate_Slice(self, node: ast.Slice) -> Any:
        return slice(*(part and self.evaluate(part) for part in (node.lower, node.upper, node.step)))

    def _evaluate_Subscript(self, node: ast.Subscript) -> Any:
        container, index = self.evaluate(node.value), self.evaluate(node.slice)
        self.at(node)
        return self.get_item(container, index)

    def _evaluate_BinOp(self, node: ast.BinOp) -> Any:
        left, right = self.evaluate(node.left), self.evaluate(node.right)
        self.at(node)
        return self.operate(type(node.op), left, right)

    def _evaluate_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return self.negate(self.condition(node.operand))
        operand = self.evaluate(node.operand)
        self.at(node)
        return self.operate(type(node.op), operand)

    def _evaluate_IfExp(self, node: ast.IfExp) -> Any:
        test = self.condition(node.test)
        return self.choose(test, lambda: self.evaluate(node.body), lambda: self.evaluate(node.orelse), node)

    def _evaluate_BoolOp(self, node: ast.BoolOp) -> Any:
        return self._short_circuit(node, node.values, self.evaluate)

    def _short_circuit(self, node: ast.BoolOp, operands: list[ast.expr], evaluate: Callable[[ast.expr], Any]) -> Any:
        first = evaluate(operands[0])
        if len(operands) == 1:
            return first
        self.at(operands[0])
        sides = [lambda: first, lambda: self._short_circuit(node, operands[1:], evaluate)]
        then, otherwise = sides if isinstance(node.op, ast.Or) else sides[::-1]
        return self.choose(self.truth(first), then, otherwise, node)

    def _evaluate_Compare(self, node: ast.Compare) -> Any:
        def chain(left: Any, k: int) -> Any:
            right = self.evaluate(node.comparators[k])
            self.at(node)
            result = self._compare(type(node.ops[k]), left, right)
            if k + 1 == len(node.ops):
                return result
            return self.choose(self.truth(result), lambda: chain(right, k + 1), lambda: result, node)

        return chain(self.evaluate(node.left), 0)

    def _compare(self, op: type, left: Any, right: Any) -> Any:
        if op in (ast.Is, ast.IsNot):
            if all(isinstance(side, Value | bool) for side in (left, right)) and left is not right:
                if not all(isinstance(side, bool) or (side.weak and side.dtype == "bool") for side in (left, right)):
                    self.refuse("'is' cannot compare arrays or numbers in a kernel; use ==")
                return self.operate(ast.Eq if op is ast.Is else ast.NotEq, left, right)
            return (left is right) == (op is ast.Is)
        if op in (ast.In, ast.NotIn):
            if isinstance(right, str):
                found = left in right
            elif is_array(right):
                found = self.truth(self.e.reduce("any", self.operate(ast.Eq, left, right), (None, False), None))
            else:
                found = False
                for item in self.items(right):
                    found = self.e.operator("bitwise_or", [found, self.truth(self._compare(ast.Eq, left, item))])
            return found if op is ast.In else self.negate(found)
        if (
            op in (ast.Eq, ast.NotEq)
            and is_numeric(left) != is_numeric(right)
            and not is_array(left)
            and not is_array(right)
        ):
            return op is ast.NotEq
        return self.operate(op, left, right)

    def _evaluate_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> Any:
        frame = Frame(self.frame.definition, self.frame.function, self.frame)
        frame.locals = set()

        def collect(clauses: list[ast.comprehension]) -> list[Any]:
            if not clauses:
                return [self.evaluate(node.elt)]
            found = []
            for item in self.items(self.evaluate(clauses[0].iter)):
                self.assign(clauses[0].target, item)
                if all(self.constant(self.condition(test), "a comprehension's condition") for test in clauses[0].ifs):
                    found += collect(clauses[1:])
                    self.spend()
            return found

        with self.within(frame):
            return collect(node.generators)

    _evaluate_GeneratorExp = _evaluate_ListComp
