"""Rewrites `with`, `match` and `while` with `:=` as plainer statements. The tree that it is given is left as it is."""

import ast
import copy
from typing import Any, TypeVar

_Node = TypeVar("_Node", bound=ast.AST)
_SEQUENCES: list[Any] = [tuple, list]


class _Unsupported(Exception):
    pass


def like(model: ast.AST, node: _Node) -> _Node:
    return ast.fix_missing_locations(ast.copy_location(node, model))


def assign(model: ast.AST, name: str, value: ast.expr | bool) -> ast.stmt:
    expression = ast.Constant(value) if isinstance(value, bool) else value
    return like(model, ast.Assign([ast.Name(name, ast.Store())], expression))


def load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def call(function: Any, *args: ast.expr) -> ast.expr:
    """A call of an object, which no name of the user's can hide."""
    return ast.Call(ast.Constant(function), list(args), [])


def walrus_targets(node: ast.AST) -> set[str]:
    return {inner.target.id for inner in ast.walk(node) if isinstance(inner, ast.NamedExpr)}


def desugar(body: list[ast.stmt]) -> list[ast.stmt]:
    return [plain for node in body for plain in _expand(node)]


def _expand(node: ast.stmt) -> list[ast.stmt]:
    invented = f".{node.lineno}:{node.col_offset}"
    if isinstance(node, ast.With):
        # No context that a kernel accepts does anything at its end.
        return [ast.copy_location(ast.With(node.items, []), node), *desugar(node.body)]
    if isinstance(node, ast.Match):
        try:
            return [assign(node, invented, node.subject), *desugar(_cases(node.cases, load(invented)))]
        except _Unsupported:
            return [node]
    if isinstance(node, ast.While) and walrus_targets(node.test):
        leave = like(node.test, ast.If(node.test, [], [assign(node, invented, True), ast.Break()]))
        loop = like(node, ast.While(ast.Constant(True), [leave, *node.body], []))
        return desugar([assign(node, invented, False), loop, like(node, ast.If(load(invented), node.orelse, []))])
    if isinstance(node, ast.If | ast.For | ast.While):
        node = copy.copy(node)
        node.body, node.orelse = desugar(node.body), desugar(node.orelse)
    return [node]


def _cases(cases: list[ast.match_case], subject: ast.expr) -> list[ast.stmt]:
    if not cases:
        return []
    case = cases[0]
    test = _all([_matches(case.pattern, subject), case.guard or ast.Constant(True)])
    return [like(case.pattern, ast.If(test, case.body, _cases(cases[1:], subject)))]


def _all(tests: list[ast.expr]) -> ast.expr:
    return ast.BoolOp(ast.And(), tests)


def _matches(pattern: ast.pattern, subject: ast.expr) -> ast.expr:
    match pattern:
        case ast.MatchValue(value):
            return ast.Compare(subject, [ast.Eq()], [value])
        case ast.MatchSingleton(constant):
            return ast.Compare(subject, [ast.Is()], [ast.Constant(constant)])
        case ast.MatchOr(options):
            return ast.BoolOp(ast.Or(), [_matches(option, subject) for option in options])
        case ast.MatchAs(inner, name):
            tests = [_matches(inner, subject) if inner else ast.Constant(True)]
            # A tuple of one is true, whatever it holds.
            bound = [ast.Tuple([ast.NamedExpr(ast.Name(name, ast.Store()), subject)], ast.Load())] if name else []
            return _all([*tests, *bound])
        case ast.MatchClass(kind, [], [], []):
            return call(isinstance, subject, kind)
        case ast.MatchSequence(parts):
            is_sequence = call(isinstance, subject, ast.Tuple([ast.Constant(kind) for kind in _SEQUENCES], ast.Load()))
            has_length = ast.Compare(call(len, subject), [ast.Eq()], [ast.Constant(len(parts))])
            items = (ast.Subscript(subject, ast.Constant(k), ast.Load()) for k in range(len(parts)))
            return _all([is_sequence, has_length, *map(_matches, parts, items)])
    raise _Unsupported
