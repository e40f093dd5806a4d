"""Recompiles a function, on its own lines, so that the interpreter sees its subscripts, operands and calls.

NumPy would take a tile for an index array, since nothing but a slice indexes like one.

    out[i] = f(x[i] + 1)    =>    hooks.at(out, "write")[i] = hooks.use(hooks.callee(f)(hooks.use(hooks.at(x)[i]) + 1))
"""

import ast
import contextlib
import functools
import sys
import weakref
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np

from tilery import _core, _spellings
from tilery._interpreter.loops import with_slices
from tilery._interpreter.state import current, note
from tilery._trace import source
from tilery._trace.flow import same_place

_HOOKS = "_tilery_hooks"
_ACCUMULATING = (ast.Add, ast.Sub, ast.Mult, ast.BitAnd, ast.BitOr, ast.BitXor)
_READ_NO_ELEMENTS = {
    "len",
    "print",
    "isinstance",
    "zip",
    "enumerate",
    "shape",
    "ndim",
    "size",
    "asarray",
    "transpose",
    "swapaxes",
    "expand_dims",
    "broadcast_to",
    "flip",
    "empty_like",
    "zeros_like",
    "ones_like",
    "full_like",
}


class _Subscripted:
    def __init__(self, array: Any, kind: str) -> None:
        self._array, self._kind = array, kind

    def __getitem__(self, index: Any) -> Any:
        index = with_slices(self._array, index)
        item = self._array[index]
        # A view is read when it is used.
        if self._kind != "read" or not np.may_share_memory(item, self._array):
            note(self._kind, self._array, index)
        return item

    def __setitem__(self, index: Any, value: Any) -> None:
        index = with_slices(self._array, index)
        self._array[index] = value
        note(self._kind, self._array, index)


def at(container: Any, kind: str) -> Any:
    return _Subscripted(container, kind) if isinstance(container, np.ndarray) else container


def use(value: Any, kind: str = "read") -> Any:
    note(kind, value)
    return value


def attribute(holder: Any, name: str) -> Any:
    return _spellings.with_numpy_dtype(getattr(holder, name))


def method(holder: Any, name: str, *keywords: str) -> Any:
    if isinstance(holder, np.ndarray | np.generic) and (spelt := _spellings.method_for(name, keywords)):
        return functools.partial(_watched_call, spelt, holder)
    return getattr(holder, name)


def callee(function: Any) -> Any:
    run = current.get()
    if spelt := _spellings.function_for(function):
        return functools.partial(_watched_call, spelt)
    package = (getattr(function, "__module__", None) or "").partition(".")[0]
    if isinstance(function, _core.Dispatcher):
        return instrumented(vars(function)["__wrapped__"])
    if package == "tilery":
        return function
    if isinstance(function, FunctionType) and package != "numpy" and package not in sys.stdlib_module_names:
        return instrumented(function)
    if run and run.is_repeat and (function is breakpoint or package == "pdb"):
        return lambda *args, **keywords: None
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if isinstance(owner, np.ufunc) and name == "at":
        return functools.partial(_update_at, function)
    if not run or not run.watches or name in _READ_NO_ELEMENTS or function is breakpoint:
        return function
    note("write" if name == "fill" else "read", owner)
    return functools.partial(_watched_call, function)


def _update_at(function: Any, array: Any, index: Any, *value: Any) -> None:
    index = with_slices(array, index)
    function(array, index, *map(use, value))
    note("update", array, index)


def _watched_call(function: Any, /, *args: Any, **keywords: Any) -> Any:
    return function(*map(use, args), **{k: use(v, "write" if k == "out" else "read") for k, v in keywords.items()})


def _hook(name: str, node: ast.expr, *kind: str) -> ast.expr:
    function = ast.Attribute(ast.Name(_HOOKS, ast.Load()), name, ast.Load())
    return ast.copy_location(ast.Call(function, [node, *map(ast.Constant, kind)], []), node)


class _Instrumenter(ast.NodeTransformer):
    def __init__(self) -> None:
        self._kinds: dict[ast.AST, str] = {}

    def _operand(self, node: ast.expr) -> ast.expr:
        return node if node in self._kinds else _hook("use", node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        node.value = _hook(
            "at", node.value, self._kinds.get(node, "read" if isinstance(node.ctx, ast.Load) else "write")
        )
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        node.left, node.right = self._operand(node.left), self._operand(node.right)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.ops[0], ast.Is | ast.IsNot):
            node.left, node.comparators = self._operand(node.left), list(map(self._operand, node.comparators))
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        node.operand = self._operand(node.operand)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        is_plain = isinstance(node.ctx, ast.Load) and not node.attr.startswith("__")
        return _hook("attribute", node.value, node.attr) if is_plain else node

    def visit_MatchValue(self, node: ast.AST) -> ast.AST:
        return node

    visit_MatchClass = visit_MatchMapping = visit_MatchValue

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if isinstance(called := node.func, ast.Attribute) and called.attr in _spellings.METHODS:
            keywords = (each.arg or "" for each in node.keywords)
            node.func = _hook("method", self.visit(called.value), called.attr, *keywords)
            node.args, node.keywords = list(map(self.visit, node.args)), list(map(self.visit, node.keywords))
        else:
            self.generic_visit(node)
        if not any(argument in self._kinds for argument in node.args):
            node.func = _hook("callee", node.func)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        target, value = node.targets[0], node.value
        if not isinstance(target, ast.Subscript):
            return self.generic_visit(node)
        operands = []
        if isinstance(value, ast.BinOp) and isinstance(value.op, _ACCUMULATING):
            operands = [value.left] if isinstance(value.op, ast.Sub) else [value.left, value.right]
        elif isinstance(value, ast.Call) and ast.unparse(value.func).endswith(("min", "max", "minimum", "maximum")):
            operands = value.args
        for operand in operands:
            if same_place(target, operand):
                self._kinds[target] = self._kinds[operand] = "update"
        self.generic_visit(node)
        node.value = self._operand(node.value)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        kind = self._kinds[node.target] = "update" if isinstance(node.op, _ACCUMULATING) else "write"
        self.generic_visit(node)
        node.value = self._operand(node.value)
        if not isinstance(node.target, ast.Name):
            return node
        return [
            ast.copy_location(
                ast.Expr(_hook("use", ast.copy_location(ast.Name(node.target.id, ast.Load()), node), kind)), node
            ),
            node,
        ]


def _recompile(function: FunctionType) -> CodeType | None:
    code = function.__code__
    try:
        node, file = source.parse(code, function.__globals__)
    except source.NoSourceError:
        return None
    if isinstance(node, ast.FunctionDef):
        node.decorator_list, node.name = [], "<kernel>"
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    node = _Instrumenter().visit(node)
    # An outer function makes the closure's names, and the hooks, free variables.
    module = ast.parse(f"def outer({', '.join([*code.co_freevars, _HOOKS])}): pass")
    vars(module.body[0])["body"] = [node if isinstance(node, ast.FunctionDef) else ast.Expr(node)]
    compiled = compile(ast.fix_missing_locations(module), file.name, "exec")
    inner = next(c for c in source.codes_in(compiled) if c.co_name in ("<kernel>", "<lambda>"))
    return inner.replace(co_name=code.co_name, co_qualname=code.co_qualname)


_recompiled: "weakref.WeakKeyDictionary[FunctionType, tuple[CodeType, CodeType | None]]" = weakref.WeakKeyDictionary()


def instrumented(function: FunctionType) -> FunctionType:
    """The function with hooks; as it is, if it has them already or has no source."""
    code = function.__code__
    if _HOOKS in code.co_freevars:
        return function
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    if run := current.get():
        for name in code.co_names:
            run.remember(function.__globals__.get(name))
        for cell in cells.values():
            with contextlib.suppress(ValueError):
                run.remember(cell.cell_contents)
    if function not in _recompiled or _recompiled[function][0] is not code:
        _recompiled[function] = code, _recompile(function)
    if (hooked := _recompiled[function][1]) is None:
        return function
    cells[_HOOKS] = CellType(sys.modules[__name__])
    closure = tuple(cells[name] for name in hooked.co_freevars)
    result = FunctionType(hooked, function.__globals__, function.__name__, function.__defaults__, closure)
    result.__kwdefaults__ = function.__kwdefaults__
    return result
