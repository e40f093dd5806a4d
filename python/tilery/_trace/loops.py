"""The statements `for` and `while`."""

import ast
import functools
from collections.abc import Callable
from typing import Any

from tilery import _core
from tilery._trace.carrying import BetterUnrolled, BuffersRotate
from tilery._trace.comprehensions import Generator
from tilery._trace.expressions import MOST_UNROLLED
from tilery._trace.flow import Loop, names
from tilery._trace.iterating import sizes_of
from tilery._trace.reporting import Log
from tilery._trace.statements import Statements
from tilery._trace.values import NeedsConstant, Retrace, RunTimeList, Series, Space, Unreachable, Value, resolve

# A short loop that rebinds arrays or appends to a list is unrolled while that takes no more operations than this.
_CHEAP_TO_UNROLL = 3000

Body = Callable[[Any], None]  # Of a for loop, given its item.
Enter = Callable[[], None]


class Loops(Statements):
    def _not_stopped(self, node: Loop) -> Any:
        stopped = False
        for flag in self.frame.definition.loops[node].stops:
            stopped = self.e.operator("bitwise_or", [stopped, self.lookup(flag)])
        return self.negate(stopped)

    def _goes_on(self, node: ast.While, allowed: Any = True) -> Any:
        watch = self.watch()
        allowed = self.e.operator("bitwise_and", [allowed, self._not_stopped(node)])
        try:
            test = self.choose(allowed, lambda: self.condition(node.test), lambda: False, node)
        except Unreachable:
            return False
        if watch.changed(watch.contents()):
            self.refuse("this condition changes a list, a dict or a nonlocal name; use `while True` and break")
        return test

    def _run_While(self, node: ast.While) -> None:
        e = self.e

        def begin(enter: Enter, allowed: Callable[[], Any] = lambda: True) -> None:
            e.begin_while()
            enter()
            e.continue_while(self._goes_on(node, allowed()))
            enter()

        def iteration(enter: Enter) -> None:
            begin(enter)
            self.run(node.body)

        depth, began = e.depth(), e.now()
        try:
            self.loop(node, iteration, may_rotate=not e.in_parallel_loop())
        except BuffersRotate as rotation:
            e.abandon(depth, began)
            self._run_stoppable_rounds(
                node, rotation, begin, lambda round_, k: self._goes_on(node), lambda round_, k: self.run(node.body)
            )

    def _run_For(self, node: ast.For) -> None:
        def body(item: Any) -> None:
            self.assign(node.target, item)
            self.run(node.body)

        iterable = self.begin(self.evaluate(node.iter))
        self.at(node.iter)
        if isinstance(iterable, Space):
            self._run_parallel(node, iterable, body)
        elif isinstance(iterable, Generator):
            self._run_generator(node, iterable, body)
        else:
            self._run_over(node, node, self.series(iterable), body)

    def _run_generator(self, node: ast.For, generator: Generator, body: Body) -> None:
        """Its clauses become loops and branches around the body, so that they see what that changes."""
        assert isinstance(generator.node, ast.GeneratorExp)
        frame, element, live = generator.own_frame(), generator.node.elt, self.frame.definition.live[node]
        unrolls = generator.node not in self.lessons.looping and self.is_short(generator.iterable)

        def require_few(are_few: bool) -> None:
            """A body is worth repeating only for items that are all known."""
            if unrolls and not are_few:
                self.lessons.looping.add(generator.node)
                raise Retrace

        def inside(action: Callable[..., Any], *args: Any) -> Any:
            with self.within(frame):
                return action(*args)

        def go_on(tests: list[ast.expr], clauses: list[ast.comprehension]) -> None:
            if tests:
                test = inside(self.condition, tests[0])
                if unrolls and isinstance(test, Value) and self.e.is_decidable(test):
                    test = self.constant(test, "a comprehension's condition")
                require_few(not isinstance(test, Value))
                self.branch(test, lambda: go_on(tests[1:], clauses), lambda: None, live, node)
            elif clauses:
                run(self.stream(inside(self.evaluate, clauses[0].iter)), *clauses)
            else:
                body(inside(self.evaluate, element))

        def run(series: Series, clause: ast.comprehension, *rest: ast.comprehension) -> None:
            def step(item: Any) -> None:
                inside(self.assign, clause.target, item)
                go_on(clause.ifs, list(rest))

            require_few(self.is_short(series))
            self._run_over(node, clause, self.unrolled_if_short(series) if unrolls else series, step)

        run(generator.iterable, *generator.node.generators)

    def _run_over(self, node: ast.For, key: ast.AST, series: Series, step: Body) -> None:
        """`key` stands for this loop from one trace to the next."""
        sizes, resized = sizes_of(series), self.lessons.resizing.get(key) if series.lists else None
        for guard in series.guards:
            if any((self.frame, name) in guard.names for name in self.frame.definition.loops[node].assigned):
                self.refuse(guard.message)

        def body(item: Any) -> None:
            step(item)
            changed = {k for k, size in enumerate(sizes_of(series)) if size != sizes[k] and k not in (resized or ())}
            if not (changed or any(guard.is_broken() for guard in series.guards)) or self._not_stopped(node) is False:
                return
            self.at(node.iter)
            self.check_guards(series)
            is_static = series.is_unrolled and not any(isinstance(resolve(each), RunTimeList) for each in series.lists)
            if resized or not is_static or self.has_item(series, self.count_of(series)):
                self.lessons.resizing.setdefault(key, set()).update(changed)
                raise Retrace

        if series.factors:
            self._run_nest(node, series, (), body)
        elif resized:
            for k, each in enumerate(series.lists):
                if k in resized and isinstance(resolve(each), list) and id(each) not in self.frozen:
                    self.grow(each, (key, k))
            self._run_while_items_remain(node, series, body)
        elif series.is_unrolled:
            self._unroll(node, series, body)
        else:
            self._run_serial(node, series, body, _index_names(node.target, 1)[0])

    def _run_while_items_remain(self, node: ast.For, series: Series, body: Body) -> None:
        e = self.e
        taken = e.declare(0, e.depth(), "")
        self.write([(taken, 0)])
        self.unschedulable |= names([node.target], ast.Store)

        def iteration(enter: Enter) -> None:
            e.begin_while()
            enter()
            remains = self.has_item(series, self.read(taken))
            e.continue_while(e.operator("bitwise_and", [remains, self._not_stopped(node)]))
            enter()
            position = self.read(taken)
            self.write([(taken, self.operate(ast.Add, position, 1))])
            body(self.item_of(series, position))

        self.loop(node, iteration)

    def _unroll(self, node: ast.For, series: Series, body: Body) -> None:
        self.unschedulable |= names([node.target], ast.Store)
        live = self.frame.definition.live[node]
        for k in range(self.count_of(series)):
            if series.is_unrolled and self.has_item(series, k) is False:
                break
            iteration = functools.partial(lambda k: body(self.item_of(series, k)), k)
            self.branch(self._not_stopped(node), iteration, lambda: None, live, node)

    def _run_nest(self, node: ast.For, product: Series, outer: tuple[Any, ...], body: Body) -> None:
        if len(outer) == len(product.factors):
            body(product.combine(outer))
            return
        label = _index_names(node.target, len(product.factors))[len(outer)] if product.combine is tuple else ""
        inner = product.factors[len(outer)]
        self._run_serial(node, inner, lambda item: self._run_nest(node, product, (*outer, item), body), label)

    def _run_serial(self, node: ast.For, series: Series, body: Body, label: str) -> None:
        e, stops = self.e, self.frame.definition.loops[node].stops
        steps = e.make_steps(series.start, series.stop, series.step)
        if steps.count == 0:
            return

        def iteration(enter: Enter) -> None:
            if stops:
                self.unschedulable |= names([node.target], ast.Store)
                counted = e.begin_stoppable(steps, label)
                enter()
                value = e.continue_stoppable(counted, self._not_stopped(node))
            else:
                value = e.begin_for(steps, _core.Mode.SERIAL, label)
            enter()
            body(series.item(value) if series.item else value)

        is_short = isinstance(steps.count, int) and steps.count <= MOST_UNROLLED
        in_parallel = e.in_parallel_loop()

        def unrolls(operations: int, changes_shape: bool) -> bool:
            return is_short and (changes_shape or in_parallel or operations * steps.count <= _CHEAP_TO_UNROLL)

        depth, began, watch, before = e.depth(), e.now(), self.watch(), self.frame.names
        try:
            self.loop(node, iteration, unrolls, may_rotate=not (stops and in_parallel))
        except (BetterUnrolled, NeedsConstant, BuffersRotate, _core.CompileError) as reason:
            if isinstance(reason, NeedsConstant | _core.CompileError) and not is_short:
                raise
            # What the loop itself cannot carry, such as an array that changes its type, is no trouble unrolled.
            if isinstance(reason, _core.CompileError) and self.place is not node:
                raise
            e.abandon(depth, began)
            watch.restore()
            self.frame.names = before
            if not isinstance(reason, BuffersRotate):
                self._unroll(node, series, body)
                return
            self.unschedulable |= names([node.target], ast.Store)
            run = self._run_stoppable_for if stops else self._run_in_rounds
            run(node, steps.count, reason, lambda position: body(self.item_of(series, position)))

    def _position(self, round_: Any, period: int, k: int) -> Any:
        return self.operate(ast.Add, self.operate(ast.Mult, round_, period), k)

    def _run_in_rounds(self, node: ast.For, count: Any, rotation: BuffersRotate, step: Body) -> None:
        """Each round leaves every array with the name that it had, so nothing is copied."""
        period = rotation.period

        def whole_round(enter: Enter) -> None:
            round_ = self.e.begin_for(self.e.make_steps(0, rounds, 1), _core.Mode.SERIAL, "")
            enter()
            for k in range(period):
                step(self._position(round_, period, k))

        rounds, left = self.operate(ast.FloorDiv, count, period), self.operate(ast.Mod, count, period)
        self.loop(node, whole_round)
        live = self.frame.definition.live[node]
        for k in range(period - 1):
            last = functools.partial(step, self._position(rounds, period, k))
            self.branch(self.operate(ast.Gt, left, k), last, lambda: None, live, node)

    def _run_stoppable_for(self, node: ast.For, count: Any, rotation: BuffersRotate, step: Body) -> None:
        e, period = self.e, rotation.period
        rounds = e.make_steps(0, count, period).count

        def also(test: Any) -> Any:
            return e.operator("bitwise_and", [test, self._not_stopped(node)])

        def begin(enter: Enter, allowed: Callable[[], Any]) -> Any:
            counted = e.begin_stoppable(e.make_steps(0, rounds, 1), "")
            enter()
            round_ = e.continue_stoppable(counted, also(allowed()))
            enter()
            return round_

        self._run_stoppable_rounds(
            node,
            rotation,
            begin,
            lambda round_, k: also(self.operate(ast.Lt, self._position(round_, period, k), count)),
            lambda round_, k: step(self._position(round_, period, k)),
        )

    def _run_stoppable_rounds(
        self,
        node: Loop,
        rotation: BuffersRotate,
        begin: Callable[[Enter, Callable[[], Any]], Any],
        goes_on: Callable[[Any, int], Any],
        step: Callable[[Any, int], None],
    ) -> None:
        """Rounds that may stop part of the way. The names are put back then, and go on again after the loop."""
        e, live = self.e, self.frame.definition.live[node]
        stopped_after = e.declare(0, e.depth(), "")
        self.write([(stopped_after, 0)])

        def rotate(times: int) -> None:
            for _ in range(times):
                self.frame.names.update({name: self.frame.names[old] for name, old in rotation.sources.items()})

        def stop(k: int) -> None:
            self.write([(stopped_after, k)])
            rotate(rotation.period - k)

        def steps_from(round_: Any, k: int) -> None:
            step(round_, k)
            if (k := k + 1) < rotation.period:
                self.branch(goes_on(round_, k), lambda: steps_from(round_, k), lambda: stop(k), live, node)

        def whole_round(enter: Enter) -> None:
            steps_from(begin(enter, lambda: self.operate(ast.Eq, self.read(stopped_after), 0)), 0)

        def finish(k: int) -> None:
            if k < rotation.period:
                test = self.operate(ast.Eq, self.read(stopped_after), k)
                self.branch(test, lambda: rotate(k), lambda: finish(k + 1), self.frame.definition.after[node], node)

        self.loop(node, whole_round)
        finish(1)

    def _match_names_to_extents(self, node: ast.For, space: Space) -> None:
        """Each of these mistakes would otherwise be a valid loop over the wrong range."""
        extents = node.iter.args if isinstance(node.iter, ast.Call) else []
        if any(isinstance(extent, ast.Attribute) and extent.attr == "shape" for extent in extents) or (
            isinstance(node.target, ast.Tuple) and len(space.bounds) == 1
        ):
            self.refuse("give one extent for each of the loop's names; for a shape, write *x.shape")
        first = extents[0] if len(extents) == 2 and isinstance(node.target, ast.Name) else None
        if isinstance(first, ast.Constant) and first.value in (0, 1):
            self.refuse("these are two extents, not a range's ends; put a start and a stop in a tuple, as in (1, n)")

    def _run_parallel(self, node: ast.For, space: Space, body: Body) -> None:
        e = self.e
        if self.frame.definition.loops[node].stops:
            self.refuse("ty.tile and ty.grid loops cannot be left by break or return; use continue, or loop over range")
        self._match_names_to_extents(node, space)
        mode = _core.Mode.INDEPENDENT if space.independent else _core.Mode.GRID
        outermost = not e.in_parallel_loop()
        if space.sizes is not None and not outermost:
            mode = _core.Mode.SERIAL
        steps = [e.make_steps(start, stop, 1) for start, stop in space.bounds]
        labels = _index_names(node.target, len(steps))
        if outermost:
            self.log = Log()

        def iteration(enter: Enter) -> None:
            if space.sizes is None:
                indices = [e.begin_for(each, mode, label) for each, label in zip(steps, labels, strict=True)]
            else:
                indices = [
                    e.begin_tile(each, size, mode, label)
                    for each, size, label in zip(steps, space.sizes, labels, strict=True)
                ]
            if outermost:
                self.log.indices = indices if space.sizes is None else [tile.begin for tile in indices]
            enter()
            body(indices[0] if len(indices) == 1 else tuple(indices))

        self.loop(node, iteration, parallel=mode != _core.Mode.SERIAL)
        if outermost and self.log.memory:
            e.report_log(self.log.memory)


def _index_names(target: ast.expr, count: int) -> list[str]:
    parts = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
    return [part.id if isinstance(part, ast.Name) else "" for part in parts[:count]] + [""] * (count - len(parts))
