"""Calls and attributes."""

import ast
import functools
import inspect
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np

from tilery import _core
from tilery._trace import library, numpy_library, python_library  # noqa: F401  (The last two fill the first.)
from tilery._trace.flow import RESULT, Definition
from tilery._trace.scope import Closure, Frame
from tilery._trace.statements import Statements
from tilery._trace.values import Tile, Value, describe_type, is_sequence, is_static

_DEEPEST_CALLS = 32
_Parameter = inspect.Parameter


def _signature(args: ast.arguments, defaults: dict[str, Any]) -> inspect.Signature:
    groups = (
        (args.posonlyargs, _Parameter.POSITIONAL_ONLY),
        (args.args, _Parameter.POSITIONAL_OR_KEYWORD),
        ([args.vararg], _Parameter.VAR_POSITIONAL),
        (args.kwonlyargs, _Parameter.KEYWORD_ONLY),
        ([args.kwarg], _Parameter.VAR_KEYWORD),
    )
    return inspect.Signature(
        [
            _Parameter(p.arg, kind, default=defaults.get(p.arg, _Parameter.empty))
            for group, kind in groups
            for p in group
            if p
        ]
    )


class Calls(Statements):
    _call_depth = 0

    def run_function(self, frame: Frame) -> Any:
        self._call_depth += 1
        try:
            if self._call_depth > _DEEPEST_CALLS:
                self.refuse(
                    f"calls nest more than {_DEEPEST_CALLS} deep, and each is inlined; write recursion as a loop"
                )
            with self.within(frame):
                self.run(frame.definition.body)
                return self.read(frame.names.get(RESULT))
        finally:
            self._call_depth -= 1

    def _evaluate_Attribute(self, node: ast.Attribute) -> Any:
        holder, name = self.evaluate(node.value), node.attr
        self.at(node)
        if isinstance(holder, Value | Tile) or type(holder) in (bool, int, float, complex):
            properties, methods = (
                (library.TILE_PROPERTIES, {}) if isinstance(holder, Tile) else (library.PROPERTIES, library.METHODS)
            )
            if name in properties:
                return properties[name](self, holder)
            if name in methods:
                return library.Bound(methods[name], holder, name)
            self.refuse(
                f"'.{name}' of {describe_type(holder)} is not supported in a kernel; these are: "
                + ", ".join(sorted([*properties, *methods]))
            )
        if isinstance(holder, np.ufunc) and name in library.UFUNC_METHODS:
            return library.Bound(library.UFUNC_METHODS[name], holder, name)
        if is_sequence(holder):
            if name not in getattr(holder, "_fields", ()):
                self.refuse(f"'.{name}' of {describe_type(holder)} is not supported in a kernel; use an array")
            return getattr(holder, name)
        return self.outside_attribute(holder, name)

    def _evaluate_Call(self, node: ast.Call) -> Any:
        callee = self.evaluate(node.func)
        args = self.spread(node.args)
        keywords: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            keywords.update({keyword.arg: value} if keyword.arg else value)
        self.at(node)
        try:
            result = self.call(callee, args, keywords)
        except _core.CompileError as error:
            if self._call_depth == 1 and (file := self.frame.definition.file.name) not in str(error):
                error.add_note(f'It is reached from "{file}", line {node.lineno}.')
            raise
        self.at(node)
        return result

    def call(self, callee: Any, args: list[Any], keywords: dict[str, Any]) -> Any:
        if isinstance(callee, library.Bound):
            return self._call_library(callee.name, callee.function, [callee.holder, *args], keywords)
        if isinstance(callee, Closure):
            frame = Frame(callee.definition, callee.frame.function, callee.frame)
            return self._inline(frame, callee.defaults, args, keywords)
        name = getattr(callee, "__name__", type(callee).__name__)
        if not callable(callee):
            self.refuse(f"{describe_type(callee)} cannot be called", "TypeError")
        if id(callee) in library.FOLDED and is_static([*args, *keywords.values()]):
            try:
                return self.admit(name, callee(*args, **keywords))
            except (ArithmeticError, ValueError, TypeError) as error:
                # Where there is a run-time form, that raises if it is reached.
                if id(callee) not in library.FUNCTIONS:
                    self.refuse(str(error))
        if id(callee) in library.FUNCTIONS:
            return self._call_library(name, library.FUNCTIONS[id(callee)], args, keywords)
        if isinstance(callee, functools.partial):
            given = {key: self.admit(key, value) for key, value in callee.keywords.items()}
            return self.call(callee.func, [*self.admit(name, callee.args), *args], given | keywords)
        if isinstance(callee, type) and issubclass(callee, tuple) and hasattr(callee, "_fields"):
            return callee(*args, **keywords)
        package = (getattr(callee, "__module__", None) or type(callee).__module__).partition(".")[0]
        if isinstance(callee, _core.Dispatcher):
            return self.call(vars(callee)["__wrapped__"], args, keywords)
        if isinstance(callee, MethodType) and package != "numpy":
            return self.call(callee.__func__, [callee.__self__, *args], keywords)
        if not isinstance(callee, FunctionType) or package in ("numpy", "tilery"):
            kind = (
                "the built-in "
                if isinstance(callee, BuiltinFunctionType | type) and package == "builtins"
                else f"{package}."
            )
            self.refuse(
                f"{kind}{name} is not supported in a kernel; call it outside and pass its result in, "
                "or write it with the functions that docs/language.md lists"
            )
        definition = self.definition_of(callee)
        return self._inline(Frame(definition, callee, None), self._defaults_of(callee, definition), args, keywords)

    def _defaults_of(self, function: FunctionType, definition: Definition) -> dict[str, Any]:
        positional = [*definition.node.args.posonlyargs, *definition.node.args.args]
        given = dict(zip((p.arg for p in reversed(positional)), reversed(function.__defaults__ or ()), strict=False))
        return {name: self.admit(name, value) for name, value in (given | (function.__kwdefaults__ or {})).items()}

    def _inline(self, frame: Frame, defaults: dict[str, Any], args: list[Any], keywords: dict[str, Any]) -> Any:
        try:
            bound = _signature(frame.definition.node.args, defaults).bind(*args, **keywords)
        except TypeError as error:
            self.refuse(f"{getattr(frame.definition.node, 'name', 'lambda')}(): {error}", "TypeError")
        bound.apply_defaults()
        frame.names = dict(bound.arguments)
        return self.run_function(frame)

    def _call_library(self, name: str, function: Callable[..., Any], args: list[Any], keywords: dict[str, Any]) -> Any:
        try:
            return function(self, *args, **keywords)
        except TypeError:
            signature = inspect.signature(function)
            try:
                signature.bind(self, *args, **keywords)
            except TypeError as error:
                accepted = ", ".join(list(signature.parameters)[1:])
                self.refuse(f"{name}(): {error}; in a kernel it takes ({accepted})")
            raise
