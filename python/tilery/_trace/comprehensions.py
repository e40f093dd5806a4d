"""Comprehensions, and the builtins that consume them. Short ones are unrolled; the rest are traced as loops."""

import ast
import copy
import math
import textwrap
from dataclasses import dataclass, replace
from typing import Any

from tilery._trace.desugar import call, load, walrus_targets
from tilery._trace.expressions import MOST_UNROLLED, Expressions
from tilery._trace.flow import Comprehension, Definition
from tilery._trace.iterating import sizes_of
from tilery._trace.scope import Frame
from tilery._trace.values import Iterator, NeedsConstant, Retrace, RunTimeList, Series, is_array, is_container

CONSUMERS = (sum, min, max, any, all, next, math.prod)

# Each is the body of a function, in which `for _ in _` stands for the comprehension's clauses. Other names are
# hidden from the user's code; those that are not bound here are given by the caller.
_LOOPS = {
    "list": """
        out = []
        for _ in _: out.append(ITEM)
        return out""",
    "fill": """
        for _ in _: out[position] = ITEM
        return out""",
    "sum": """
        total = start
        for _ in _: total = total + ITEM
        return total""",
    "prod": """
        total = start
        for _ in _: total = total * ITEM
        return total""",
    "reduce": """
        total = start
        for _ in _: total = function(total, ITEM)
        return total""",
    "any": """
        for _ in _:
            if ITEM: return True
        return False""",
    "all": """
        for _ in _:
            if not ITEM: return False
        return True""",
    "first": """
        for _ in _: return ITEM
        return default""",
    "extreme": """
        seen = False
        for _ in _:
            item = ITEM
            if not seen: best = item
            best = choose(best, item)
            seen = True
        return best if seen else empty()""",
    "extreme_by_key": """
        seen = False
        for _ in _:
            item = ITEM
            rank = key(item)
            if not seen: best, best_rank = item, rank
            if better(rank, best_rank): best, best_rank = item, rank
            seen = True
        return best if seen else empty()""",
}


@dataclass(frozen=True, eq=False)
class Generator:
    """A comprehension of which only the first iterable has been evaluated."""

    node: Comprehension
    iterable: Series
    frame: Frame  # In which it stands.

    def is_one_to_one(self) -> bool:
        return len(self.node.generators) == 1 and not self.node.generators[0].ifs

    def own_frame(self) -> Frame:
        frame = Frame(self.frame.definition, self.frame.function, self.frame)
        frame.locals = frame.cell_names = frame.nonlocals = set()
        return frame


class _Instantiate(ast.NodeTransformer):
    def __init__(self, item: ast.expr, clauses: list[ast.comprehension]) -> None:
        self._item, self._clauses = item, clauses

    def visit_Name(self, node: ast.Name) -> ast.expr:
        node.id = "." + node.id
        return self._item if node.id == ".ITEM" else node

    def visit_For(self, node: ast.For) -> ast.stmt:
        body = [self.visit(statement) for statement in node.body]
        for clause in reversed(self._clauses):
            for test in reversed(clause.ifs):
                body = [ast.copy_location(ast.If(test, body, []), node)]
            body = [ast.copy_location(ast.For(clause.target, clause.iter, body, []), node)]
        statement: ast.stmt = body[0]
        return statement


def _function_for(loop: str, place: ast.AST, node: Comprehension | None) -> ast.FunctionDef:
    function = ast.parse("def comprehension():" + textwrap.indent(_LOOPS[loop], " ")).body[0]
    assert isinstance(function, ast.FunctionDef)
    for inner in ast.walk(function):
        ast.copy_location(inner, place)
    if isinstance(node, ast.ListComp | ast.GeneratorExp):
        item, clauses = node.elt, [copy.copy(node.generators[0]), *node.generators[1:]]
    else:
        item, clauses = load(".each"), [ast.comprehension(ast.Name(".each", ast.Store()), load(""), [], 0)]
    clauses[0].iter = load(".iterable")
    if loop == "fill":
        clauses[0].target = ast.Tuple([ast.Name(".position", ast.Store()), clauses[0].target], ast.Store())
        clauses[0].iter = call(enumerate, clauses[0].iter)
    _Instantiate(item, clauses).visit(function)
    return ast.fix_missing_locations(function)


class Comprehensions(Expressions):
    def _evaluate_GeneratorExp(self, node: Comprehension) -> Iterator:
        for name in walrus_targets(node) & (self.frame.locals | self.frame.names.keys()):
            self.refuse(f"a comprehension cannot rebind '{name}' in a kernel; use another name, or a for loop")
        first, frame = self.evaluate(node.generators[0].iter), self.frame
        return Iterator(lambda: Generator(node, self.stream(first), frame))

    def settle(self, thing: Any) -> Any:
        if not isinstance(thing, Iterator):
            return thing
        begun = self.begin(thing)
        if isinstance(begun, Generator) or begun.computes:
            return self.list_of(begun)
        return tuple(self.each(begun)) if begun.is_unrolled else begun

    def collected(self, begun: Generator | Series, what: str) -> Series:
        """Takes all the items now, so a loop over them must leave alone whatever went into them."""
        outer, began = (self.values_read, self.names_read), self.e.now()
        values: list[Any] = []
        names: set[tuple[Frame, str]] = set()
        self.values_read, self.names_read = values, names
        try:
            series = self.series(self.list_of(begun))
        finally:
            self.values_read, self.names_read = outer
        source = begun.iterable if isinstance(begun, Generator) else begun
        read = {
            id(each): each
            for each in (*source.sources, *values)
            if is_container(each) or isinstance(each, RunTimeList) or (is_array(each) and each.last_read >= began)
        }
        if self.values_read is not None:
            self.values_read += read.values()
            self.names_read |= names
        guard = replace(self.unchanging(list(read.values()), what), names=frozenset(names))
        return replace(series, guards=(*source.guards, guard))

    def unrolled_if_short(self, series: Series) -> Series:
        """What is computed from a few items may need them at compile time."""
        return replace(series, is_unrolled=self.is_short(series))

    def stream(self, iterable: Any) -> Series:
        """For those that take each item once, in order."""
        generator = self.begin(iterable)
        if not isinstance(generator, Generator):
            return self.series(generator)
        if not generator.is_one_to_one():
            return self.collected(generator, "a generator with `if` or a second `for`")
        node, source, frame = generator.node, self.unrolled_if_short(generator.iterable), generator.own_frame()
        assert isinstance(node, ast.GeneratorExp)

        def item(position: Any) -> Any:
            taken = self.item_of(source, position)
            with self.within(frame):
                self.assign(node.generators[0].target, taken)
                return self.evaluate(node.elt)

        return self.alongside([source], item, computes=True)

    def consume(self, loop: str, iterable: Any, **given: Any) -> Any:
        """Runs one of _LOOPS over a Generator or any other iterable."""
        node = iterable.node if isinstance(iterable, Generator) else None
        place, invented, outer = node or self.place, self.lessons.invented, iterable.frame if node else self.frame
        if (place, loop) not in invented:
            invented[place, loop] = Definition(_function_for(loop, place, node), outer.definition.file)
        frame = Frame(invented[place, loop], outer.function, outer)
        self.lessons.outliving |= {(frame.definition.node, name) for name in (".best", ".best_rank")}
        given["iterable"] = iterable.iterable if node else iterable
        frame.names = {"." + name: value for name, value in given.items()}
        result = self.run_function(frame)
        with self.within(outer):
            self.at(place)
        return result

    def is_short(self, iterable: Any) -> bool:
        count = self.count_of(series := self.series(iterable))
        return series.is_unrolled or (isinstance(count, int) and count <= MOST_UNROLLED)

    def unrolled(self, iterable: Any) -> list[Any] | None:
        """The items of a Generator or any other iterable, if they are few and known."""
        if not isinstance(iterable, Generator):
            return self.items(iterable) if self.is_short(iterable) else None
        if iterable.node in self.lessons.looping or not self.is_short(iterable.iterable):
            return None
        try:
            return self._unroll_clauses(iterable, only_short=True)
        except NeedsConstant:
            if iterable.is_one_to_one():
                raise
            # What has been unrolled cannot be taken back.
            self.lessons.looping.add(iterable.node)
            raise Retrace from None

    def _unroll_clauses(self, generator: Generator, only_short: bool) -> list[Any]:
        node = generator.node

        def collect(iterable: Series, clauses: list[ast.comprehension]) -> list[Any]:
            if only_short and not self.is_short(iterable):
                raise NeedsConstant("the length of this comprehension is not known")
            found = []
            for item in self.each(iterable):
                self.assign(clauses[0].target, item)
                if not all(
                    self.constant(self.condition(test), "a comprehension's condition") for test in clauses[0].ifs
                ):
                    continue
                self.spend()
                if len(clauses) > 1:
                    found += collect(self.stream(self.evaluate(clauses[1].iter)), clauses[1:])
                elif isinstance(node, ast.DictComp):
                    found.append((self.key(self.evaluate(node.key)), self.evaluate(node.value)))
                else:
                    found.append(self.evaluate(node.elt))
            return found

        with self.within(generator.own_frame()):
            return collect(generator.iterable, node.generators)

    def list_of(self, iterable: Any) -> Any:
        """`list(iterable)`, for a Generator too."""
        node = iterable.node if isinstance(iterable, Generator) else None
        if (items := self.unrolled(iterable)) is not None:
            return items
        series, place = iterable.iterable if node else self.series(iterable), node or self.place
        count = self.count_of(series)

        def as_loop() -> Any:
            if (node and not iterable.is_one_to_one()) or place in self.lessons.resizing:
                return self.consume("list", iterable)
            sizes = sizes_of(series)
            filled = self.consume("fill", iterable, out=RunTimeList(place, self.e.depth(), count))
            if sizes_of(series) != sizes:
                self.lessons.resizing[place] = set()
                raise Retrace
            return filled

        # Items that no RunTimeList can hold, such as arrays of several shapes, may still be unrolled.
        depth, began, watch = self.e.depth(), self.e.now(), self.watch()
        try:
            if not self.e.in_parallel_loop():
                return as_loop()
        except NeedsConstant:
            self.e.abandon(depth, began)
            watch.restore()
            if not self.e.is_decidable(count):
                raise
        return self._unroll_clauses(iterable, only_short=False) if node else self.items(iterable)

    def _evaluate_ListComp(self, node: ast.ListComp) -> Any:
        return self.settle(self._evaluate_GeneratorExp(node))

    def _evaluate_DictComp(self, node: ast.DictComp) -> Any:
        return dict(self._unroll_clauses(self.begin(self._evaluate_GeneratorExp(node)), only_short=False))
