"""What a kernel returns and writes, from its IR, for tensors that have no memory and perhaps symbolic sizes."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from tilery import _core, _trees
from tilery._spellings import with_numpy_dtype
from tilery._trace import Kind, Slot, Traced
from tilery._trace.exporting import map_template

SYMBOLIC = torch.SymInt, torch.SymFloat, torch.SymBool
RUN_TIME = torch.Tensor, bool, int, float, *SYMBOLIC

_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", "mod", "eq", "ne", "lt", "le")},
    "and": operator.and_,
    "or": operator.or_,
    "not": torch.sym_not,
    "floor_div": operator.floordiv,
    "min": torch.sym_min,
    "max": torch.sym_max,
    "select": lambda condition, a, b: a if condition else b,
}


def _example(number: Any) -> Any:
    if not isinstance(number, SYMBOLIC):
        return number
    if number.node.hint is None:
        raise NotImplementedError("a kernel's argument has a size that depends on data; call it outside torch.compile")
    return number.node.hint


def _stand_in(leaf: Any) -> Any:
    if not isinstance(leaf, torch.Tensor):
        return _example(leaf)
    return np.broadcast_to(np.zeros((), with_numpy_dtype(leaf.dtype)), tuple(map(_example, leaf.shape)))


class Outline:
    def __init__(self, trace: Callable[..., Traced], bound: tuple[Any, ...]) -> None:
        self.leaves = [leaf for leaf in _trees.leaves(bound) if isinstance(leaf, RUN_TIME)]
        self.traced = trace(_trees.converted(_stand_in, bound), _core.Reach.ANY_STRIDES)
        self._guards, self.formulas = self.traced.program.shape_formulas()
        own = len(self.traced.program.arguments) - len(self.traced.captured)
        if own != len(self.leaves) or any(number >= own for number in self.traced.written):
            raise NotImplementedError(
                "under torch.compile a kernel takes tensors, bools, ints and floats, and writes no global array"
            )
        self.fresh: list[Slot] = []
        map_template(self._note, self.traced.result)

    def _note(self, slot: Any) -> None:
        if not isinstance(slot, Slot) or slot.base is None or slot.kind == Kind.ARGUMENT or slot in self.fresh:
            return
        if not slot.base.is_output or any(other.base == slot.base for other in self.fresh):
            raise NotImplementedError(
                "under torch.compile a kernel cannot return a view of an argument or of another result; return a copy"
            )
        self.fresh.append(slot)

    def _value(self, formula: Any) -> Any:
        """None if the formula does not say."""

        @functools.cache
        def value(formula: Any) -> Any:
            name, *parts = formula or ("unknown",)
            if name == "const":
                return parts[0]
            if name in ("scalar", "size"):
                if parts[0] >= len(self.leaves):
                    return self.traced.captured[parts[0] - len(self.leaves)].shape[parts[1]]
                return self.leaves[parts[0]].shape[parts[1]] if name == "size" else self.leaves[parts[0]]
            operands = [value(part) for part in parts]
            known = name in _OPERATIONS and not any(operand is None for operand in operands)
            return _OPERATIONS[name](*operands) if known else None

        return value(formula)

    def fakes(self) -> tuple[torch.Tensor, ...]:
        """One for each fresh result. Testing the guards has torch compile again when they no longer hold."""
        for guard in self._guards:
            bool(self._value(guard))
        device = next(leaf.device for leaf in self.leaves if isinstance(leaf, torch.Tensor))
        made = []
        for slot in self.fresh:
            known = map(self._value, self.formulas[slot.index])
            shape = [torch.library.get_ctx().new_dynamic_size() if extent is None else extent for extent in known]
            made.append(torch.empty(shape, dtype=getattr(torch, slot.dtype), device=device))
        return tuple(made)

    def result(self, fresh: tuple[torch.Tensor, ...]) -> Any:
        def part(slot: Any) -> Any:
            if not isinstance(slot, Slot):
                return slot
            if slot.base is not None:
                return fresh[self.fresh.index(slot)] if slot.base.is_output else self.leaves[slot.base.number]
            if (number := self._value(self.formulas[slot.index][0])) is None:
                raise NotImplementedError("under torch.compile, return a computed Python number as a NumPy scalar")
            return number

        return map_template(part, self.traced.result, assemble=True)
