"""Expressions, but for calls."""

import ast
import contextlib
import operator
from collections.abc import Callable, Generator, Hashable
from typing import Any

from tilery._trace.flow import Definition
from tilery._trace.iterating import MOST_ITEMS, Iterating
from tilery._trace.library import LIST_METHODS, SUBSCRIPTED
from tilery._trace.records import Records
from tilery._trace.reporting import CONVERSIONS
from tilery._trace.scope import Closure, Frame
from tilery._trace.values import (
    Instance,
    Iterator,
    NeedsConstant,
    RunTimeList,
    Series,
    Text,
    Tile,
    Value,
    describe_type,
    is_array,
    is_container,
    is_numeric,
    is_sequence,
    is_static,
    is_tree,
    is_view,
    resolve,
)

MOST_UNROLLED = 32
_MAKE_TREES = ast.Tuple, ast.List, ast.Dict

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


class Expressions(Iterating):
    def evaluate(self, node: ast.expr) -> Any:
        method = getattr(self, f"_evaluate_{type(node).__name__}", None)
        if method is None:
            self.at(node)
            self.refuse(
                f"this kind of expression ({type(node).__name__}) is not supported in a kernel; move it outside"
            )
        value = resolve(method(node))
        if is_tree(value) and isinstance(node, _MAKE_TREES):
            self.limit_size(value)
        if isinstance(value, Iterator) and value.origin is None:
            value.origin = node
            value = resolve(self.settle(value)) if node in self.lessons.eager else value
        if self.values_read is not None:
            self.values_read.append(value)
        return value

    def call(self, callee: Any, args: list[Any], keywords: dict[str, Any]) -> Any:
        raise NotImplementedError

    def attribute(self, holder: Any, name: str) -> Any:
        raise NotImplementedError

    def run_function(self, frame: Frame) -> Any:
        raise NotImplementedError

    def condition(self, node: ast.expr) -> Any:
        """An expression's truth, as a Python bool at compile time or at run time."""
        if isinstance(node, ast.BoolOp):
            return self._short_circuit(node, node.values, self.condition)
        value = self.evaluate(node)
        self.at(node)
        return self.truth(value)

    def truth(self, value: Any) -> Any:
        value = resolve(value)
        if isinstance(value, RunTimeList | Series) or is_view(value):
            value = self.count_of(self.series(value))
        return (
            self.e.python_bool(value) if isinstance(value, Value | Tile) else isinstance(value, Instance) or bool(value)
        )

    def operate(self, op: type, *operands: Any) -> Any:
        name, compute = OPERATORS[op]
        first, last = operands[0], operands[-1]
        if isinstance(first, str) and op is ast.Mod:
            return self.percent(first, last)
        if op is ast.Add and all(isinstance(x, str | Text) for x in operands):
            return self.text(operands)
        if op is ast.BitOr and type(first) is dict and type(last) is dict:
            return first | last
        if any(isinstance(x, RunTimeList) for x in operands):
            return self._operate_on_lists(op, operands)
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

    def _operate_on_lists(self, op: type, operands: tuple[Any, ...]) -> Any:
        if op is ast.Add and all(isinstance(x, list | RunTimeList) for x in operands):
            joined = RunTimeList(self.place, self.e.depth(), 0)
            for part in operands:
                LIST_METHODS["extend"](self, joined, part)
            return joined
        if not any(is_array(x) or (isinstance(x, Value) and not x.weak and op is not ast.Mult) for x in operands):
            self.refuse("a list whose length is found at run time supports only +; make an array with np.array")
        return self.operate(op, *self.operand(operands))

    def _operate_on_sequences(self, op: type, first: Any, last: Any) -> Any:
        if op in (ast.Eq, ast.NotEq):
            equal = is_sequence(first) and is_sequence(last) and isinstance(first, list) == isinstance(last, list)
            if equal := equal and len(first) == len(last):
                for a, b in zip(first, last, strict=True):
                    equal = self.e.operator("bitwise_and", [equal, self.truth(self.operate(ast.Eq, a, b))])
            return equal if op is ast.Eq else self.negate(equal)
        if op is ast.Add and is_sequence(first) and is_sequence(last):
            self.limit_size((first, last))
            return first + type(first)(last) if isinstance(first, list) else (*first, *last)
        if op is ast.Mult:
            parts, count = (first, last) if is_sequence(first) else (last, first)
            is_long = not isinstance(count, int) or count * len(parts) > MOST_ITEMS
            if is_long and isinstance(parts, list) and self._alike_numbers(parts) and not self.e.in_parallel_loop():
                length = self.operate(ast.Mult, self.e.make_steps(0, count, 1).count, len(parts))
                return self.collect(length, lambda k: self.get_item(parts, self.operate(ast.Mod, k, len(parts))))
            count = self.constant(count, "the length of a tuple")
            if isinstance(count, int) and count * len(parts) <= MOST_ITEMS:
                return parts * count
        self.refuse("tuples and short lists support only +, *, == and != in a kernel; make an array with np.array")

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
            return self.e.get_item(container, index_items(self.operand(index)))
        if isinstance(container, Records):
            return container.get_item(self, self.operand(index))
        if id(container) in SUBSCRIPTED:
            return SUBSCRIPTED[id(container)](self, index_items(index))
        if isinstance(container, Series) and not isinstance(index, slice):
            return self.item_of(container, self._positions(self.count_of(container), index))
        if isinstance(container, RunTimeList):
            if not isinstance(index, slice):
                return self.get_from_list(container, index)
            positions = self._positions(self.length_of(container), index)
            return self.collect(positions.shape[0], lambda k: self.get_item(container, self.get_item(positions, k)))
        if isinstance(container, dict) and not isinstance(container, Instance):
            if (key := self.key(index)) not in container:
                self.refuse(f"{describe_type(container)} has no key {key!r}")
            return container[key]
        if not is_sequence(container) and not isinstance(container, str | range):
            self.refuse(f"{describe_type(container)} cannot be indexed in a kernel; use an array or a tuple")
        if isinstance(index, Value) and not self.e.is_decidable(index):
            if self._alike_numbers(container):
                entry = self.e.get_item(self.e.array(container, None), [index])
                strong = isinstance(container[0], Value) and not container[0].weak
                return entry if strong else self.e.python_item(entry)
            if len(container) == 0:
                self.fail("IndexError", "index out of range")
        try:
            return container[self.position(index)]
        except IndexError as error:
            self.fail("IndexError", str(error))
        except (TypeError, ValueError) as error:
            self.refuse(str(error), type(error).__name__)

    def _positions(self, length: Any, index: Any) -> Any:
        positions = self.e.get_item(self.e.arange(0, length, 1, None), [index])
        return positions if is_array(positions) else self.e.python_item(positions)

    def position(self, index: Any) -> Any:
        if isinstance(index, slice):
            return slice(*self.constant((index.start, index.stop, index.step), "a slice of a tuple or list"))
        return self.constant(index, "an index into a tuple or list")

    def key(self, key: Any) -> Any:
        if isinstance(key, Text):
            raise NeedsConstant("the key of a dict must be known before the kernel starts; use a list or an array")
        key = self.constant(key, "the key of a dict")
        if not isinstance(key, Hashable):
            self.refuse(f"{describe_type(key)} cannot be the key of a dict", "TypeError")
        return key

    def set_item(self, container: Any, index: Any, value: Any) -> None:
        if isinstance(container, list) and isinstance(index, Value) and not self.e.is_decidable(index):
            if not self._alike_numbers(container):
                self.position(index)
            container = self.grow(self.changeable(container), self.place)
        if isinstance(container, RunTimeList) and not isinstance(index, slice):
            self.set_in_list(self.changeable(container), index, value)
        elif isinstance(container, dict) and not isinstance(container, Instance):
            self.changeable(container)[self.key(index)] = value
        elif isinstance(container, Records):
            container.set_item(self, self.operand(index), self.operand(value))
        elif isinstance(container, list):
            items = self.items(value) if isinstance(index, slice) else value
            self.change(container, operator.setitem, self.position(index), items)
        else:
            self.e.set_item(self.writable(container), index_items(self.operand(index)), self.operand(value))

    def delete_item(self, container: Any, index: Any) -> None:
        if not is_container(container):
            self.refuse(f"a kernel cannot delete items of {describe_type(container)}; take a slice instead")
        self.change(
            container, operator.delitem, self.key(index) if isinstance(container, dict) else self.position(index)
        )

    def change(self, container: Any, method: Callable[..., Any], *args: Any) -> Any:
        """Changes a list or dict while tracing."""
        try:
            return method(self.changeable(container), *args)
        except (IndexError, ValueError) as error:
            self.fail(type(error).__name__, str(error))
        except (KeyError, TypeError) as error:
            self.refuse(f"{describe_type(container)} cannot be changed like this: {error!r}")

    def set_attribute(self, holder: Any, name: str, value: Any) -> None:
        if isinstance(holder, Instance):
            self.changeable(holder)[name] = value
            return
        if isinstance(holder, Records) and holder.has_attribute(name):
            holder.set_item(self, name, self.operand(value))
            return
        if is_array(holder) and name in ("real", "imag"):
            self.set_item(self.attribute(holder, name), ..., value)
            return
        self.refuse(
            f"a kernel cannot rebind '.{name}' of {describe_type(holder)} that it did not make; return the new value, "
            f"or if it is an array, assign to .{name}[...]"
        )

    def _alike_numbers(self, parts: Any) -> bool:
        numbers = len(parts) > 0 and all(is_numeric(part) and not is_array(part) for part in parts)
        return numbers and all(self.e.same_type(part, parts[0]) for part in parts)

    def assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.bind(target.id, value)
        elif isinstance(target, ast.Subscript):
            array, index = self.evaluate(target.value), self.evaluate(target.slice)
            self.at(target)
            self.set_item(array, index, value)
        elif isinstance(target, ast.Tuple | ast.List):
            self._unpack(target, value)
        else:
            assert isinstance(target, ast.Attribute)
            holder = self.evaluate(target.value)
            self.at(target)
            self.set_attribute(holder, target.attr, value)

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
    def within(self, frame: Frame) -> Generator[None, None, None]:
        self.callers.append(self.frame)
        self.frame = frame
        try:
            yield
        finally:
            self.frame = self.callers.pop()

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
        items: Any = []
        for part in node.elts:
            if not isinstance(part, ast.Starred):
                self.append(resolve(items), self.evaluate(part))
                continue
            more = resolve(self.settle(self.evaluate(part.value)))
            if isinstance(more, RunTimeList) or resolve(items) is not items:
                LIST_METHODS["extend"](self, resolve(items), more)
            else:
                items += self.items(more)
        return items

    def _evaluate_Dict(self, node: ast.Dict) -> Any:
        entries = {}
        for key, value in zip(node.keys, node.values, strict=True):
            entries.update({self.key(self.evaluate(key)): self.evaluate(value)} if key else self.mapping(value))
        return entries

    def mapping(self, node: ast.expr) -> dict[Any, Any]:
        """What follows `**`."""
        entries = self.evaluate(node)
        if type(entries) is not dict:
            self.refuse(f"** takes a dict, not {describe_type(entries)}", "TypeError")
        return entries

    def _evaluate_Set(self, node: ast.Set) -> Any:
        return frozenset(map(self.key, self.spread(node.elts)))

    def _evaluate_NamedExpr(self, node: ast.NamedExpr) -> Any:
        value = self.evaluate(node.value)
        self.bind(node.target.id, value)
        return value

    def _evaluate_JoinedStr(self, node: ast.JoinedStr) -> Any:
        return self.text([self.evaluate(part) for part in node.values])

    def _evaluate_FormattedValue(self, node: ast.FormattedValue) -> Any:
        value, spec = self.evaluate(node.value), self.evaluate(node.format_spec) if node.format_spec else ""
        if isinstance(spec, Text):
            fields = (p if isinstance(p, str) else str(self.constant(p.value, "a format")) for p in spec.parts)
            spec = "".join(fields)
        return self.formatted(value, spec, CONVERSIONS[chr(node.conversion)] if node.conversion >= 0 else None)

    def _evaluate_Slice(self, node: ast.Slice) -> Any:
        return slice(*(part and self.evaluate(part) for part in (node.lower, node.upper, node.step)))

    def _evaluate_Subscript(self, node: ast.Subscript) -> Any:
        container, index = self.evaluate(node.value), self.evaluate(node.slice)
        self.at(node)
        return self.get_item(container, index)

    def _evaluate_BinOp(self, node: ast.BinOp) -> Any:
        chain = [node]  # A generated sum may have more terms than Python allows frames.
        while isinstance(chain[-1].left, ast.BinOp):
            chain.append(chain[-1].left)
        result = self.evaluate(chain[-1].left)
        for link in reversed(chain):
            right = self.evaluate(link.right)
            self.at(link)
            result = resolve(self.operate(type(link.op), result, right))
        return result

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
        if op in (ast.Eq, ast.NotEq) and all(map(is_view, (left, right))):
            left, right = self.settle(left), self.settle(right)
            if is_static([left, right]):
                return OPERATORS[op][1](frozenset(left), frozenset(right))
        if op in (ast.Is, ast.IsNot):
            if all(isinstance(side, Value | bool) for side in (left, right)) and left is not right:
                if not all(isinstance(side, bool) or (side.weak and side.dtype == "bool") for side in (left, right)):
                    self.refuse("'is' cannot compare arrays or numbers in a kernel; use ==")
                return self.operate(ast.Eq if op is ast.Is else ast.NotEq, left, right)
            return (left is right) == (op is ast.Is)
        if op in (ast.In, ast.NotIn):
            if isinstance(right, str) and isinstance(left, str):
                found = left in right
            elif is_array(right) or (isinstance(right, RunTimeList) and is_numeric(right.model) and is_numeric(left)):
                equal = self.operate(ast.Eq, left, self.operand(right))
                found = self.truth(self.e.reduce("any", equal, (None, False), None))
            elif isinstance(right, RunTimeList) and right.model is None:
                found = False
            else:
                found = False
                for item in self.items(right):
                    found = self.e.operator("bitwise_or", [found, self.truth(self._compare(ast.Eq, left, item))])
            return found if op is ast.In else self.negate(found)
        if (
            op in (ast.Eq, ast.NotEq)
            and is_numeric(left) != is_numeric(right)
            and not any(isinstance(side, RunTimeList) for side in (left, right))
            and not is_array(left)
            and not is_array(right)
        ):
            return op is ast.NotEq
        return self.operate(op, left, right)
