"""Calls and attributes."""

import ast
import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from tilery import _core, _spellings
from tilery._trace import (  # noqa: F401  (They fill library.)
    collections_library,
    iterator_library,
    library,
    numpy_library,
    python_library,
)
from tilery._trace.comprehensions import CONSUMERS, Generator
from tilery._trace.flow import RESULT, Definition
from tilery._trace.loops import Loops
from tilery._trace.records import Records
from tilery._trace.scope import Closure, Frame, suggestion
from tilery._trace.values import Instance, Iterator, RunTimeList, Text, Tile, Value, describe_type, is_static, resolve

_DEEPEST_CALLS = 32
_Parameter = inspect.Parameter
_CACHED: Any = type(functools.cache(id))


def _package_of(callee: Any) -> str:
    return (getattr(callee, "__module__", None) or type(callee).__module__).partition(".")[0]


def _is_users(function: Any) -> bool:
    return isinstance(function, FunctionType) and _package_of(function) not in (
        "numpy",
        "tilery",
        *sys.stdlib_module_names,
    )


def _is_foldable(args: list[Any]) -> bool:
    return is_static(args) and not any(isinstance(arg, Closure | library.Bound | Generator | Instance) for arg in args)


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


class Calls(Loops):
    _call_depth = 0

    def run_function(self, frame: Frame) -> Any:
        self._call_depth += 1
        try:
            if self._call_depth > _DEEPEST_CALLS:
                self.refuse(
                    f"calls nest more than {_DEEPEST_CALLS} deep, and each is inlined; write recursion as a loop"
                )
            frame.cells = {name: frame.names.pop(name) for name in sorted(frame.cell_names) if name in frame.names}
            with self.within(frame):
                self.run(frame.definition.body)
                for buffer in frame.sealed:
                    self.e.seal(buffer, False)
                return self.read(frame.names.get(RESULT))
        finally:
            self._call_depth -= 1

    def _evaluate_Attribute(self, node: ast.Attribute) -> Any:
        holder = self.evaluate(node.value)
        self.at(node)
        return self.attribute(holder, node.attr)

    def attribute(self, holder: Any, name: str) -> Any:
        if isinstance(holder, Value | Tile) or type(holder) in (bool, int, float, complex):
            properties, methods = (
                (library.TILE_PROPERTIES, {}) if isinstance(holder, Tile) else (library.PROPERTIES, library.METHODS)
            )
            if name in properties:
                return properties[name](self, holder)
            if name in methods:
                return library.Bound(methods[name], holder, name)
            known = sorted([*properties, *methods])
            remedy = suggestion(name, known) or f"these are: {', '.join(known)}"
            self.refuse(f"'.{name}' of {describe_type(holder)} is not supported in a kernel; {remedy}")
        if isinstance(holder, Records):
            return self._attribute_of_records(holder, name)
        if isinstance(holder, np.ufunc) and name in library.UFUNC_METHODS:
            return library.Bound(library.UFUNC_METHODS[name], holder, name)
        if isinstance(holder, Instance) and name in holder:
            return holder[name]
        if name in getattr(holder, "_fields", ()) and isinstance(holder, tuple):
            return getattr(holder, name)
        kind = holder.kind if isinstance(holder, Instance) else type(holder)
        member = inspect.getattr_static(kind, name, None)
        if isinstance(member, property) and _is_users(member.fget):
            return self.call(member.fget, [holder], {})
        if isinstance(holder, Instance | tuple) and (kind is not tuple and hasattr(kind, name)):
            if isinstance(member, FunctionType):
                return library.Bound(lambda t, *args, **keywords: t.call(member, list(args), keywords), holder, name)
            if name not in library.LIST_METHODS:
                return self.outside_attribute(kind, name)
        if isinstance(holder, str) and name in ("format", "join"):
            return library.Bound(library.STRING_METHODS[name], holder, name)
        if isinstance(holder, tuple | list | dict | RunTimeList | Text | Iterator):
            methods = library.DICT_METHODS if isinstance(holder, dict) else library.LIST_METHODS
            if name not in methods or not hasattr(list if kind is RunTimeList else kind, name):
                self.refuse(f"'.{name}' of {describe_type(holder)} is not supported in a kernel")
            return library.Bound(methods[name], holder, name)
        return self.outside_attribute(holder, name)

    def _attribute_of_records(self, records: Records, name: str) -> Any:
        if records.has_attribute(name):
            return records.get_item(self, name)
        if name in ("shape", "ndim", "size"):
            return self.attribute(records.outline, name)
        if name == "copy":
            return library.Bound(lambda t, original: original.copy(t), records, name)
        if name != "dtype":
            self.refuse(f"'.{name}' of {describe_type(records)} is not supported in a kernel; take a field first")
        return records.dtype

    def _callee(self, node: ast.Call) -> Any:
        if not isinstance(node.func, ast.Attribute):
            return self.evaluate(node.func)
        holder, name = self.evaluate(node.func.value), node.func.attr
        self.at(node.func)
        if isinstance(holder, Value) and (spelt := _spellings.method_for(name, [each.arg for each in node.keywords])):
            return library.Bound(lambda t, *args, **keywords: t.call(spelt, list(args), keywords), holder, name)
        return self.attribute(holder, name)

    def _evaluate_Call(self, node: ast.Call) -> Any:
        callee = self._callee(node)
        args = self.spread(node.args)
        keywords: dict[str, Any] = {}
        for keyword in node.keywords:
            if keyword.arg == "device" and _spellings.function_for(callee):
                continue  # All that a kernel makes is where it runs.
            keywords.update({keyword.arg: self.evaluate(keyword.value)} if keyword.arg else self.mapping(keyword.value))
        self.at(node)
        try:
            result = self.call(callee, args, keywords)
        except _core.CompileError as error:
            if self._call_depth == 1 and (file := self.frame.definition.file.name) not in str(error):
                error.add_note(f'It is reached from "{file}", line {node.lineno}.')
            raise
        self.at(node)
        return result

    def _as_taken_by(self, callee: Any, arg: Any) -> Any:
        """An Iterator stays one for the user's functions and for other iterators."""
        if not isinstance(arg, Iterator) or id(callee) in iterator_library.STREAMING:
            return arg
        if isinstance(callee, library.Bound):
            return arg if isinstance(callee.holder, Instance | tuple) else self.settle(arg)
        if any(callee is consumer for consumer in CONSUMERS):
            begun = self.begin(arg)
            stays = isinstance(begun, Generator) or (begun.computes and callee in (any, all))
            return begun if stays else self.settle(Iterator(lambda: begun))
        is_known = id(callee) in library.FUNCTIONS or isinstance(callee, BuiltinFunctionType) or callee is frozenset
        return self.settle(arg) if is_known or _package_of(callee) == "numpy" else arg

    def call(self, callee: Any, args: list[Any], keywords: dict[str, Any]) -> Any:
        callee = _spellings.function_for(callee) or callee
        args = [resolve(self._as_taken_by(callee, arg)) for arg in args]
        if isinstance(callee, library.Bound):
            args = self.operand(args) if isinstance(callee.holder, Value | np.ufunc) else args
            return self._call_library(callee.name, callee.function, [resolve(callee.holder), *args], keywords)
        if isinstance(callee, Instance) and hasattr(callee.kind, "__call__"):  # noqa: B004  (It stands for an object.)
            return self.call(self.attribute(callee, "__call__"), args, keywords)
        if isinstance(callee, Closure):
            frame = Frame(callee.definition, callee.frame.function, callee.frame)
            return self._inline(frame, callee.defaults, args, keywords)
        name = getattr(callee, "__name__", type(callee).__name__)
        if not callable(callee):
            self.refuse(
                f"{describe_type(callee)} cannot be called; leave out the parentheses, or index with []", "TypeError"
            )
        package = _package_of(callee)
        if args and isinstance(args[0], RunTimeList) and id(callee) in collections_library.JOINS:
            return self._call_library(name, collections_library.JOINS[id(callee)], args, keywords)
        if package == "numpy":
            args = self.operand(args)
        is_of_text = isinstance(getattr(callee, "__self__", None), str)
        if (id(callee) in library.FOLDED or is_of_text) and _is_foldable([*args, *keywords.values()]):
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
        if isinstance(callee, type) and (_is_users(callee.__init__) or callee is SimpleNamespace):  # type: ignore[misc]
            return self._instantiate(callee, args, keywords)
        if isinstance(callee, _core.Dispatcher | _CACHED):
            return self.call(vars(callee)["__wrapped__"], args, keywords)
        if isinstance(callee, MethodType) and package != "numpy":
            return self.call(callee.__func__, [callee.__self__, *args], keywords)
        if _is_users(method := inspect.getattr_static(type(callee), "__call__", None)):
            return self.call(method, [callee, *args], keywords)
        if (
            "random"
            in (getattr(callee, "__module__", None) or type(getattr(callee, "__self__", None)).__module__).split(".")[
                :2
            ]
        ):
            self.refuse(
                "random numbers with a hidden state are not supported in a kernel; pass them in, or use "
                "ty.random.uniform, normal or integers(seed, counter)"
            )
        is_spelling = getattr(callee, "__module__", None) == _spellings.__name__
        if not isinstance(callee, FunctionType) or (package in ("numpy", "tilery", "torch") and not is_spelling):
            kind = (
                "the built-in "
                if isinstance(callee, BuiltinFunctionType | type) and package == "builtins"
                else f"{package}." * (not isinstance(callee, np.ufunc) or hasattr(np, name))  # SciPy has ufuncs too.
            )
            self.refuse(
                f"{kind}{name} is not supported in a kernel; call it outside and pass its result in, "
                "or write it with the functions that docs/functions.md lists"
            )
        definition = self.definition_of(callee)
        return self._inline(Frame(definition, callee, None), self._defaults_of(callee, definition), args, keywords)

    def _instantiate(self, kind: type, args: list[Any], keywords: dict[str, Any]) -> Instance:
        made = Instance(kind)
        initialise = kind.__init__  # type: ignore[misc]
        if kind is SimpleNamespace:
            made.update(keywords)
        elif not dataclasses.is_dataclass(kind) or initialise.__code__.co_filename != "<string>":
            self.call(initialise, [made, *args], keywords)
        else:
            try:
                given = inspect.signature(kind).bind(*args, **keywords).arguments
            except TypeError as error:
                self.refuse(f"{kind.__name__}(): {error}", "TypeError")
            for field in dataclasses.fields(kind):
                if field.name in given:
                    made[field.name] = given[field.name]
                elif field.default is not dataclasses.MISSING:
                    made[field.name] = self.admit(field.name, field.default)
                elif field.default_factory is not dataclasses.MISSING:
                    made[field.name] = self.call(field.default_factory, [], {})
            if hasattr(kind, "__post_init__"):
                self.call(kind.__post_init__, [made], {})
        return made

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
