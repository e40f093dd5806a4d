"""Prepares a function's body: jumps become flags and plain branches, and each branch and loop learns what is live.

    for i in r:                       for i in r:  # stops on .broke0
        if a: break                       if a: .broke0 = True
        rest                              else: rest

Names that begin with a dot cannot clash with the user's.
"""

import ast
import itertools
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from tilery._trace.source import File, FunctionNode

RESULT = ".result"
_RETURNED = ".returned"

Loop = ast.For | ast.While
_Node = TypeVar("_Node", bound=ast.AST)


class LoopFacts(NamedTuple):
    stops: tuple[str, ...]  # Flags that end the loop.
    assigned: set[str]


def _like(model: ast.AST, node: _Node) -> _Node:
    return ast.fix_missing_locations(ast.copy_location(node, model))


def _assign(model: ast.AST, name: str, value: ast.expr | bool) -> ast.stmt:
    expression = ast.Constant(value) if isinstance(value, bool) else value
    return _like(model, ast.Assign([ast.Name(name, ast.Store())], expression))


def _unless(model: ast.AST, flags: Iterable[str], body: list[ast.stmt]) -> list[ast.stmt]:
    for flag in sorted(flags):
        body = [_like(model, ast.If(ast.Name(flag, ast.Load()), [], body))] if body else []
    return body


def _breaks(body: list[ast.stmt]) -> bool:
    """Whether a loop's body has a break of its own."""
    return any(
        isinstance(s, ast.Break) or (isinstance(s, ast.If) and _breaks(s.body)) or _breaks(getattr(s, "orelse", []))
        for s in body
    )


def _is_endless(node: ast.stmt) -> bool:
    if not isinstance(node, ast.While) or not isinstance(node.test, ast.Constant):
        return False
    return bool(node.test.value) and not _breaks(node.body)


def _always_jumps(body: list[ast.stmt]) -> bool:
    return any(
        isinstance(s, ast.Return | ast.Break | ast.Continue)
        or _is_endless(s)
        or (isinstance(s, ast.If) and _always_jumps(s.body) and _always_jumps(s.orelse))
        for s in body
    )


def names(nodes: Iterable[ast.AST], context: type[ast.expr_context]) -> set[str]:
    """The names that some nodes read (ast.Load) or bind (ast.Store)."""
    found = set()
    pending = list(nodes)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name):
            if isinstance(node.ctx, context):
                found.add(node.id)
        elif context is ast.Store and isinstance(node, ast.FunctionDef | ast.Lambda | ast.comprehension):
            if isinstance(node, ast.FunctionDef):
                found.add(node.name)
        else:
            pending.extend(ast.iter_child_nodes(node))
    return found


def same_place(target: ast.expr, node: ast.expr) -> bool:
    """Whether an expression reads what an assignment's target names."""
    if isinstance(target, ast.Name):
        return isinstance(node, ast.Name) and node.id == target.id
    if not isinstance(target, ast.Subscript) or not isinstance(node, ast.Subscript):
        return False
    same = ast.dump(target.value) == ast.dump(node.value) and ast.dump(target.slice) == ast.dump(node.slice)
    # Any call but a conversion might give two answers.
    calls = (inner.func for inner in ast.walk(target) if isinstance(inner, ast.Call))
    return same and all(isinstance(callee, ast.Name) and callee.id in ("int", "min", "max", "len") for callee in calls)


class Definition:
    """A function, ready to trace."""

    def __init__(self, node: FunctionNode, file: File) -> None:
        self.node = node
        self.file = file
        self.loops: dict[ast.AST, LoopFacts] = {}
        self.live: dict[ast.AST, set[str]] = {}  # After a branch, or at the head of a loop.
        self._numbers = itertools.count()
        self._enclosed: set[str] = set()
        self._exposed: dict[ast.AST, set[str]] = {}

        body: list[ast.stmt] = [_like(node.body, ast.Return(node.body))] if isinstance(node, ast.Lambda) else node.body
        if not _always_jumps(body):
            body = [*body, _like(body[-1], ast.Return(None))]
        self.body = [_assign(node, _RETURNED, False), *self._lower(body, "")[0]]
        self.locals = names(self.body, ast.Store)
        self._live_before(self.body, {RESULT})
        # An inner function may read its names whenever it is called.
        for live in self.live.values():
            live |= self._enclosed

    def _lower(self, body: list[ast.stmt], loop: str) -> tuple[list[ast.stmt], set[str]]:
        """Returns the statements without jumps, and the flags that they may raise."""
        lowered: list[ast.stmt] = []
        for k, node in enumerate(body):
            if isinstance(node, ast.Return):
                result = _assign(node, RESULT, node.value or ast.Constant(None))
                return [*lowered, result, _assign(node, _RETURNED, True)], {_RETURNED}
            if isinstance(node, ast.Break | ast.Continue):
                flag = (".broke" if isinstance(node, ast.Break) else ".continued") + loop
                return [*lowered, _assign(node, flag, True)], {flag}
            rest = body[k + 1 :]
            flags: set[str] = set()
            if isinstance(node, ast.If):
                then, otherwise = node.body, node.orelse
                if _always_jumps(then):
                    otherwise, rest = otherwise + rest, []
                elif _always_jumps(otherwise):
                    then, rest = then + rest, []
                (then, flags), (otherwise, more) = self._lower(then, loop), self._lower(otherwise, loop)
                lowered.append(ast.copy_location(ast.If(node.test, then, otherwise), node))
                flags |= more
            elif isinstance(node, ast.For | ast.While):
                statements, flags = self._lower_loop(node, loop)
                lowered += statements
            else:
                lowered.append(node)
            if flags:
                guarded, more = self._lower(rest, loop)
                return lowered + _unless(node, flags, guarded), flags | more
        return lowered, set()

    def _lower_loop(self, node: Loop, outer: str) -> tuple[list[ast.stmt], set[str]]:
        number = str(next(self._numbers))
        broke, continued = ".broke" + number, ".continued" + number
        body, flags = self._lower(node.body, number)
        if continued in flags:
            body.insert(0, _assign(node, continued, False))
        loop = (
            ast.While(node.test, body, []) if isinstance(node, ast.While) else ast.For(node.target, node.iter, body, [])
        )
        stops = flags - {continued}
        self.loops[loop] = LoopFacts(tuple(sorted(stops)), names([loop], ast.Store))
        otherwise, more = self._lower(node.orelse, outer)
        statements = [_assign(node, broke, False), ast.copy_location(loop, node), *_unless(node, stops, otherwise)]
        return statements, (stops - {broke}) | more

    def _reads(self, node: ast.AST) -> set[str]:
        found = set()
        for inner in ast.walk(node):
            if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Load):
                found.add(inner.id)
            elif isinstance(inner, ast.FunctionDef | ast.Lambda):
                parameters = {parameter.arg for parameter in ast.walk(inner.args) if isinstance(parameter, ast.arg)}
                self._enclosed |= names([inner], ast.Load) - parameters
        return found

    def _live_before(self, body: list[ast.stmt], live: set[str]) -> set[str]:
        for node in reversed(body):
            if isinstance(node, ast.If):
                self.live[node] = set(live)
                live = (
                    self._live_before(node.body, live) | self._live_before(node.orelse, live) | self._reads(node.test)
                )
            elif isinstance(node, ast.For | ast.While):
                live = self._live_before_loop(node, live)
            elif isinstance(node, ast.AugAssign):
                live = live | self._reads(node) | names([node.target], ast.Store)
            elif not isinstance(node, ast.AnnAssign) or node.value:
                live = (live - names([node], ast.Store)) | self._reads(node)
        return live

    def _live_before_loop(self, node: Loop, after: set[str]) -> set[str]:
        header = self._reads(node.test if isinstance(node, ast.While) else node.iter)
        bound = names([node.target], ast.Store) if isinstance(node, ast.For) else set()
        head = after | set(self.loops[node].stops) | (header if isinstance(node, ast.While) else set())
        # What the body reads before it binds does not depend on what follows it, so it is found once.
        if node not in self._exposed:
            self._exposed[node] = self._live_before(node.body, set()) - bound
        head |= self._exposed[node]
        self._live_before(node.body, head)
        self.live[node] = set(head)
        return head | header
