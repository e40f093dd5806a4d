"""Prepares a function's body: jumps become flags and plain branches, and each branch and loop learns what is live.

    for i in r:                       for i in r:  # stops on .broke0
        if a: break                       if a: .broke0 = True
        rest                              else: rest

Names that begin with a dot cannot clash with the user's.
"""

import ast
import itertools
from collections.abc import Iterable
from typing import NamedTuple

from tilery._trace.desugar import assign, desugar, like, load, walrus_targets
from tilery._trace.source import File, FunctionNode

RESULT = ".result"
_RETURNED = ".returned"
_TAKE_ALL_ITEMS = {"sum", "min", "max", "any", "all", "next", "prod", "list", "tuple", "dict", "sorted", "join"}

Loop = ast.For | ast.While
Comprehension = ast.ListComp | ast.GeneratorExp | ast.DictComp


class LoopFacts(NamedTuple):
    stops: tuple[str, ...]  # Flags that end the loop.
    assigned: set[str]


def _unless(model: ast.AST, flags: Iterable[str], body: list[ast.stmt]) -> list[ast.stmt]:
    for flag in sorted(flags):
        body = [like(model, ast.If(ast.Name(flag, ast.Load()), [], body))] if body else []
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
    """The names that some nodes read (ast.Load) or bind and delete (ast.Store)."""
    found = set()
    pending = list(nodes)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name):
            if isinstance(node.ctx, ast.Load) == (context is ast.Load):
                found.add(node.id)
        elif context is ast.Store and isinstance(node, ast.alias):
            found.add(node.asname or node.name.partition(".")[0])
        elif context is ast.Store and isinstance(node, ast.FunctionDef | ast.Lambda | Comprehension):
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


def _is_permutation(node: ast.stmt) -> bool:
    """Whether a statement only passes values round among names, as `old, new = new, old` does."""
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            left, right = ([getattr(part, "id", "") for part in side] for side in (targets, values))
            return "" not in left and sorted(set(left)) == sorted(left) == sorted(right)
    return False


def _late_swap(body: list[ast.stmt]) -> int | None:
    """Where a loop's body exchanges names after a break or return, if that could as well come last."""
    inner = [list(ast.walk(statement)) for statement in body]
    jumps = [k for k, nodes in enumerate(inner) if any(isinstance(n, ast.Break | ast.Return) for n in nodes)]
    if not jumps or any(isinstance(n, ast.Continue | ast.FunctionDef | ast.Lambda) for nodes in inner for n in nodes):
        return None
    for k in range(jumps[-1] + 1, len(body)):
        used = names(body[:k] + body[k + 1 :], ast.Store) | names(body[k + 1 :], ast.Load)
        if _is_permutation(body[k]) and not names([body[k]], ast.Store) & used:
            return k
    return None


def _inverse(swap: ast.stmt) -> ast.stmt:
    assert isinstance(swap, ast.Assign)
    sides = (
        ast.Tuple([ast.Name(name.id, context) for name in ast.walk(side) if isinstance(name, ast.Name)], context)
        for side, context in ((swap.value, ast.Store()), (swap.targets[0], ast.Load()))
    )
    return like(swap, ast.Assign([next(sides)], next(sides)))


def _nonlocal_names(nodes: Iterable[ast.AST]) -> set[str]:
    return {name for node in nodes if isinstance(node, ast.Nonlocal) for name in node.names}


def _own_statements(body: list[ast.stmt]) -> Iterable[ast.stmt]:
    for node in body:
        yield node
        if isinstance(node, ast.If | ast.For | ast.While):
            yield from _own_statements(node.body + node.orelse)


class Definition:
    """A function, ready to trace."""

    def __init__(self, node: FunctionNode, file: File) -> None:
        self.node = node
        self.file = file
        self.loops: dict[ast.AST, LoopFacts] = {}
        self.live: dict[ast.AST, set[str]] = {}  # After a branch, or at the head of a loop.
        self.after: dict[ast.AST, set[str]] = {}  # What is live after a loop.
        self._numbers = itertools.count()
        self._enclosed: set[str] = set()
        self._deferred: dict[str, set[str]] = {}  # By name: those that the generators in its value have yet to read.
        self._exposed: dict[ast.AST, set[str]] = {}

        body = desugar([like(node.body, ast.Return(node.body))] if isinstance(node, ast.Lambda) else node.body)
        if not _always_jumps(body):
            body = [*body, like(body[-1], ast.Return(None))]
        self.body = [assign(node, _RETURNED, False), *self._lower(body, "")[0]]
        self.nonlocals = _nonlocal_names(_own_statements(self.body))
        self.locals = names(self.body, ast.Store) - self.nonlocals
        parameters = {parameter.arg for parameter in ast.walk(node.args) if isinstance(parameter, ast.arg)}
        self.cells = _nonlocal_names(ast.walk(node)) & (self.locals | parameters)  # Inner functions rebind these.
        for statement in _own_statements(self.body):
            if isinstance(statement, ast.Assign | ast.AnnAssign) and (later := self._read_later(statement.value)):
                targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
                for name in names(targets, ast.Store) | names(targets, ast.Load):
                    self._deferred.setdefault(name, set()).update(later)
        self._live_before(self.body, {RESULT, *self._deferred.get(RESULT, ())})
        # An inner function may read its names whenever it is called.
        for live in (*self.live.values(), *self.after.values()):
            live |= self._enclosed

    def _lower(self, body: list[ast.stmt], loop: str) -> tuple[list[ast.stmt], set[str]]:
        """Returns the statements without jumps, and the flags that they may raise."""
        lowered: list[ast.stmt] = []
        for k, node in enumerate(body):
            if isinstance(node, ast.Return):
                result = assign(node, RESULT, node.value or ast.Constant(None))
                return [*lowered, result, assign(node, _RETURNED, True)], {_RETURNED}
            if isinstance(node, ast.Break | ast.Continue):
                flag = (".broke" if isinstance(node, ast.Break) else ".continued") + loop
                return [*lowered, assign(node, flag, True)], {flag}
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
        # Names that are exchanged on every path can keep their arrays. A loop that was left early exchanges them back.
        before: list[ast.stmt] = []
        undo: list[ast.stmt] = []
        if (k := _late_swap(node.body)) is None:
            body, flags = self._lower(node.body, number)
        else:
            early, swap = ".early" + number, node.body[k]
            marked = [assign(swap, early, True), *node.body[:k], assign(swap, early, False), *node.body[k + 1 :]]
            body, flags = self._lower(marked, number)
            body.append(swap)
            before, undo = [assign(swap, early, False)], [like(swap, ast.If(load(early), [_inverse(swap)], []))]
        if continued in flags:
            body.insert(0, assign(node, continued, False))
        loop = (
            ast.While(node.test, body, []) if isinstance(node, ast.While) else ast.For(node.target, node.iter, body, [])
        )
        stops = flags - {continued}
        self.loops[loop] = LoopFacts(tuple(sorted(stops)), names([loop], ast.Store))
        otherwise, more = self._lower(node.orelse, outer)
        statements = [assign(node, broke, False), *before, ast.copy_location(loop, node), *undo]
        return statements + _unless(node, stops, otherwise), (stops - {broke}) | more

    def _read_later(self, value: ast.expr | None) -> set[str]:
        """The names that the generators within a value may read after it has been computed."""
        found: set[str] = set()
        pending: list[ast.AST] = [value] if value else []
        while pending:
            match node := pending.pop():
                case ast.Call(ast.Name(callee) | ast.Attribute(attr=callee)) if callee in _TAKE_ALL_ITEMS:
                    continue
                case ast.Name(name):
                    found |= self._deferred.get(name, set())
                case ast.GeneratorExp(element, [first, *rest]):
                    own = (inner.target for inner in ast.walk(node) if isinstance(inner, ast.comprehension))
                    found |= names([element, *first.ifs, *rest], ast.Load) - names(own, ast.Store)
            pending.extend(ast.iter_child_nodes(node))
        return found

    def _reads(self, node: ast.AST) -> set[str]:
        # A := may be skipped, and then leaves what the name had.
        found = walrus_targets(node)
        for inner in ast.walk(node):
            if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Load):
                found |= {inner.id, *self._deferred.get(inner.id, ())}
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
        each_round = header if isinstance(node, ast.While) else self._read_later(node.iter)
        head = after | set(self.loops[node].stops) | each_round
        # What the body reads before it binds does not depend on what follows it, so it is found once.
        if node not in self._exposed:
            self._exposed[node] = self._live_before(node.body, set()) - bound
        head |= self._exposed[node]
        self._live_before(node.body, head)
        self.live[node], self.after[node] = set(head), set(after)
        return head | header
