"""The builtins, the math module and Tilery's vocabulary, mapped onto the front end."""

import ast
import dataclasses
import functools
import math
import operator
import warnings
from typing import Any

import numpy as np

from tilery import _vocabulary
from tilery._trace.comprehensions import Comprehensions as Tracer
from tilery._trace.comprehensions import Generator
from tilery._trace.expressions import OPERATORS, index_items
from tilery._trace.library import FOLDED, TILE_PROPERTIES, Bound, implements
from tilery._trace.records import Records
from tilery._trace.scope import Closure
from tilery._trace.traced import MISSING
from tilery._trace.values import Instance, RunTimeList, Series, Space, Text, Value, is_array, map_leaves

# Builtins.


@implements(range)
def _range(t: Tracer, first: Any, stop: Any = None, step: Any = 1) -> Series:
    return Series(0, first, step) if stop is None else Series(first, stop, step)


def _is_vector(thing: Any) -> bool:
    return is_array(thing) and thing.rank == 1


def _extreme(name: str, t: Tracer, first: Any, *others: Any, key: Any = None, default: Any = MISSING) -> Any:
    iterable: Any = (first, *others) if others else first
    if _is_vector(iterable) and "float" not in iterable.dtype and key is None and default is MISSING:
        return t.e.reduce(name, iterable, (None, False), None)
    items = t.unrolled(iterable)
    if items and key is None:
        return functools.reduce(lambda a, b: t.e.operator("python_" + name, [a, b]), items)
    iterable = iterable if items is None else items
    empty = functools.partial(_empty, name, default)
    if key is None:
        return t.consume("extreme", iterable, choose=min if name == "min" else max, empty=Bound(empty, None, name))
    better = operator.lt if name == "min" else operator.gt
    return t.consume("extreme_by_key", iterable, key=key, better=better, empty=Bound(empty, None, name))


def _empty(name: str, default: Any, t: Tracer, holder: None) -> Any:
    if default is MISSING:
        t.fail("ValueError", f"{name}() of an empty sequence")
    return default


def _total(op: type, t: Tracer, iterable: Any, start: Any) -> Any:
    if (items := t.unrolled(iterable)) is not None:
        return functools.reduce(functools.partial(t.operate, op), items, start)
    return t.consume("sum" if op is ast.Add else "prod", iterable, start=start)


@implements(sum)
def _sum(t: Tracer, iterable: Any, start: Any = 0) -> Any:
    if is_array(iterable) and iterable.rank > 0:
        return t.operate(ast.Add, start, t.e.reduce("sum", iterable, ([0], False), t.e.result_type([start, iterable])))
    return _total(ast.Add, t, iterable, start)


def _logical(name: str, t: Tracer, iterable: Any) -> Any:
    if _is_vector(iterable):
        return t.truth(t.e.reduce(name, iterable, (None, False), None))
    # A generator's later items may raise, unless an earlier one ends the search.
    if isinstance(iterable, Generator | Series) or (items := t.unrolled(iterable)) is None:
        return t.consume(name, iterable)
    combine = functools.partial(t.operate, ast.BitOr if name == "any" else ast.BitAnd)
    return functools.reduce(combine, map(t.truth, items), name == "all")


@implements(next)
def _next(t: Tracer, iterator: Any, default: Any = MISSING) -> Any:
    if not isinstance(iterator, Generator) or default is MISSING:
        t.refuse("in a kernel, next takes a generator expression and a default: next((i for i in ... if ...), -1)")
    return t.consume("first", iterator, default=default)


@implements(isinstance)
def _isinstance(t: Tracer, thing: Any, kinds: Any) -> bool:
    if isinstance(thing, Instance | RunTimeList | Text):
        return issubclass(
            thing.kind if isinstance(thing, Instance) else str if isinstance(thing, Text) else list, kinds
        )
    if isinstance(thing, Records):
        types = (np.recarray, np.record) if thing.attributes else (np.ndarray, np.void)
        return issubclass(types[thing.outline.rank == 0], kinds)
    if not isinstance(thing, Value):
        return isinstance(thing, kinds)
    python_type = {"bool": bool, "int": int, "complex128": complex}.get(thing.dtype, float)
    return issubclass(
        np.ndarray if thing.is_array else python_type if thing.weak else np.dtype(thing.dtype).type, kinds
    )


@implements(dataclasses.replace)
def _replace(t: Tracer, obj: Any, /, **changes: Any) -> Any:
    kind = obj.kind if isinstance(obj, Instance) else type(obj)
    if not dataclasses.is_dataclass(kind):
        t.refuse("replace() should be called on dataclass instances", "TypeError")
    kept = {field.name: t.attribute(obj, field.name) for field in dataclasses.fields(kind) if field.init}
    return t.call(kind, [], kept | changes)


implements(min, folded=True)(functools.partial(_extreme, "min"))
implements(max, folded=True)(functools.partial(_extreme, "max"))
implements(any)(functools.partial(_logical, "any"))
implements(all)(functools.partial(_logical, "all"))
implements(len, folded=True)(lambda t, x: x.shape[0] if is_array(x) and x.rank > 0 else t.count_of(t.series(x)))
implements(abs, folded=True)(lambda t, x: t.e.operator("absolute", [x]))
implements(pow)(lambda t, base, exp: t.operate(ast.Pow, base, exp))
implements(divmod)(lambda t, x, y: (t.operate(ast.FloorDiv, x, y), t.operate(ast.Mod, x, y)))
implements(bool)(lambda t, x=False: t.truth(x))
implements(int, folded=True)(lambda t, x: t.e.python_int(x, "trunc"))
implements(float, folded=True)(lambda t, x: t.e.python_float(x))
implements(round, folded=True)(lambda t, number: t.e.python_int(number, "rint"))
implements(tuple)(lambda t, iterable=(): tuple(t.items(iterable)))
implements(slice)(lambda t, first, *rest: slice(first, *rest))
implements(str)(lambda t, object="": t.formatted(object, "", str))
implements(repr)(lambda t, obj: t.formatted(obj, "", repr))
implements(format)(lambda t, value, format_spec="": t.formatted(value, format_spec))
implements(print)(lambda t, *args, **keywords: t.call_back(print, args, keywords))
implements(warnings.warn)(lambda t, *args, **keywords: t.call_back(warnings.warn, args, keywords))
implements(callable)(lambda t, obj: callable(obj) or isinstance(obj, Bound | Closure))
implements(getattr)(lambda t, object, name: t.attribute(object, name))
for _op, (_, _function) in OPERATORS.items():
    implements(_function)(functools.partial(lambda op, t, *operands: t.operate(op, *operands), _op))


@implements(functools.partial)
def _partial(t: Tracer, function: Any, /, *args: Any, **keywords: Any) -> Bound:
    def call(t: Tracer, held: Any, /, *more: Any, **overrides: Any) -> Any:
        return t.call(function, [*args, *more], keywords | overrides)

    return Bound(call, (function, args, tuple(keywords.values())), "partial")


@implements(functools.reduce)
def _reduce(t: Tracer, function: Any, iterable: Any, *initial: Any) -> Any:
    if initial and t.unrolled(iterable) is None:
        return t.consume("reduce", iterable, function=function, start=initial[0])
    items = [*initial, *t.items(iterable)]
    if not items:
        t.fail("TypeError", "reduce() of empty iterable with no initial value")
    return functools.reduce(lambda a, b: t.call(function, [a, b], {}), items)


# The math module.

_SAME_IN_NUMPY = (
    "sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh erf fabs fmod hypot copysign "
    "isnan isinf isfinite degrees radians"
)
_MATH = {name: name for name in _SAME_IN_NUMPY.split()} | {"pow": "power"}
_MATH |= {"a" + name: "arc" + name for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")}
for _name, _ufunc in _MATH.items():
    implements(getattr(math, _name), folded=True)(
        functools.partial(lambda name, t, *x: t.e.math_function(name, x), _ufunc)
    )
for _name in ("floor", "ceil", "trunc"):
    implements(getattr(math, _name), folded=True)(functools.partial(lambda name, t, x: t.e.python_int(x, name), _name))
FOLDED.update(map(id, (math.gamma, math.lgamma, math.erfc, math.gcd, math.isqrt)))


@implements(math.log, folded=True)
def _log(t: Tracer, x: Any, base: Any = None) -> Any:
    natural = t.e.math_function("log", [x])
    return natural if base is None else t.operate(ast.Div, natural, t.e.math_function("log", [base]))


@implements(math.prod)
def _prod(t: Tracer, iterable: Any, *, start: Any = 1) -> Any:
    return _total(ast.Mult, t, iterable, start)


# Tilery's own.


def _bounds(t: Tracer, extents: tuple[Any, ...]) -> tuple[tuple[Any, Any], ...]:
    try:
        return _vocabulary.bounds_of(extents)
    except ValueError as error:
        t.refuse(str(error), "ValueError")


@implements(_vocabulary.grid)
def _grid(t: Tracer, *extents: Any, independent: Any = False) -> Space:
    return Space(_bounds(t, extents), None, bool(t.constant(independent, "independent")))


@implements(_vocabulary.tile)
def _tile(t: Tracer, *extents: Any, size: Any = None, independent: Any = False) -> Space:
    bounds = _bounds(t, extents)
    try:
        sizes = _vocabulary.sizes_of(t.constant(size, "a tile's size"), len(bounds))
    except ValueError as error:
        t.refuse(str(error), "ValueError")
    return Space(bounds, sizes, bool(t.constant(independent, "independent")))


@implements(_vocabulary.static)
def _static(t: Tracer, value: Any) -> Any:
    def settle(leaf: Any) -> Any:
        number = t.constant(leaf, "the argument of ty.static")
        return t.e.astype(number, leaf.dtype) if isinstance(leaf, Value) and not leaf.weak else number

    return map_leaves(settle, value)


def _atomic(function: str, t: Tracer, array: Any, index: Any, value: Any) -> Any:
    return t.e.atomic(t.writable(array), index_items(index), function, value)


for _original, _ufunc in _vocabulary.ATOMICS.items():
    implements(_original)(functools.partial(_atomic, _ufunc))


def _tile_end(t: Tracer, tile: Any) -> Any:
    return t.operate(ast.Add, tile.begin, tile.size)


TILE_PROPERTIES.update(
    begin=lambda t, tile: tile.begin,
    size=lambda t, tile: tile.size,
    end=_tile_end,
    index=lambda t, tile: t.e.arange(tile.begin, _tile_end(t, tile), 1, None),
)
