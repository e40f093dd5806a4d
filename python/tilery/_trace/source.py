"""Finds a function's syntax tree."""

import __future__

import ast
import contextlib
import functools
import inspect
import linecache
import os
import time
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

_IMPORTED_AT = time.time()
_received: dict[tuple[str, CodeType], list[str]] = {}

FunctionNode = ast.FunctionDef | ast.Lambda


class NoSourceError(Exception):
    """Its text gives the cause and a remedy."""


class File(NamedTuple):
    name: str
    lines: list[str]

    def span(self, node: ast.AST) -> tuple[str, int, int, int, str]:
        """The arguments of Emitter.add_source: the part of a node that lies on its first line."""
        line, start, end_line, end = (
            getattr(node, a) for a in ("lineno", "col_offset", "end_lineno", "end_col_offset")
        )
        text = self.lines[line - 1].rstrip()
        encoded = text.encode()  # The tree counts bytes.
        stop = len(encoded[:end].decode()) if end_line == line else len(text)
        return self.name.encode(errors="replace").decode(), line, len(encoded[:start].decode()), stop, text


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


@functools.lru_cache(maxsize=8)
def _compiled(text: str, flags: int) -> frozenset[CodeType]:
    with contextlib.suppress(SyntaxError):
        return frozenset(codes_in(compile(text, "", "exec", flags, dont_inherit=True)))
    return frozenset()


def receive(sources: dict[CodeType, list[str]]) -> None:
    """Takes the files of functions that another process defined."""
    for code, lines in sources.items():
        _received.update(((inner.co_filename, inner), lines) for inner in codes_in(code) if lines)


def lines_of(code: CodeType, namespace: dict[str, object]) -> list[str]:
    name = code.co_filename
    if (name, code) in _received:
        return _received[name, code]
    if not os.path.isfile(name) or os.path.getmtime(name) < _IMPORTED_AT:
        return linecache.getlines(name, namespace)
    # The file was saved while this process ran, perhaps after the function was read from it.
    annotations = code.co_flags & __future__.annotations.compiler_flag
    for _ in range(2):
        lines = linecache.getlines(name, namespace)
        if code in _compiled("".join(lines), annotations):
            return lines
        linecache.checkcache(name)
    raise NoSourceError(f"{name} has changed since {code.co_name} was defined; import or reload it again")


def _find_lambda(code: CodeType, lines: list[str]) -> ast.Lambda | None:
    # The innermost lambda on the line whose body holds all the instructions that span anything.
    spans = [((a, c), (b, d)) for a, b, c, d in code.co_positions() if a and b and c is not None and d]
    found = [
        node
        for node in ast.walk(ast.parse("".join(lines)))
        if isinstance(node, ast.Lambda)
        and node.lineno == code.co_firstlineno
        and all((node.lineno, node.col_offset) <= a and b <= (node.end_lineno, node.end_col_offset) for a, b in spans)
        and [p.arg for p in node.args.posonlyargs + node.args.args] == list(code.co_varnames[: code.co_argcount])
    ]
    return found[-1] if found else None


def _find_def(code: CodeType, lines: list[str]) -> ast.FunctionDef | None:
    block = inspect.getblock(lines[code.co_firstlineno - 1 :])
    indented = block[0][0] in " \t"
    padding = "\n" * (code.co_firstlineno - 1 - indented) + "if 1:\n" * indented
    node = ast.parse(padding + "".join(block)).body[0]
    node = node.body[0] if isinstance(node, ast.If) else node
    return node if isinstance(node, ast.FunctionDef) and node.name == code.co_name else None


def parse(code: CodeType, namespace: dict[str, object]) -> tuple[FunctionNode, File]:
    if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise NoSourceError(f"{code.co_name} is a generator or coroutine; a kernel calls only plain functions")
    lines = lines_of(code, namespace)
    node: FunctionNode | None = None
    if len(lines) >= code.co_firstlineno:
        with contextlib.suppress(SyntaxError):
            node = _find_lambda(code, lines) if code.co_name == "<lambda>" else _find_def(code, lines)
    if node is None:
        where = "a cell without %%time" if code.co_filename.startswith("<timed") else "a file or a notebook"
        raise NoSourceError(f"the source of {code.co_name} ({code.co_filename}) is not available; define it in {where}")
    return node, File(code.co_filename, lines)
