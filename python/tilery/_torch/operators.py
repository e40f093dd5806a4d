"""A kernel as a torch operator, one for each structure of arguments."""

import hashlib
from typing import TYPE_CHECKING, Any

import torch

from tilery import _trees
from tilery._torch import gradients
from tilery._torch.shapes import RUN_TIME, Outline

if TYPE_CHECKING:
    from tilery._kernel import Kernel

_SCHEMA_TYPES = (
    (torch.Tensor, "Tensor"),
    (bool | torch.SymBool, "bool"),
    (int | torch.SymInt, "SymInt"),
    (float | torch.SymFloat, "float"),
)
_LEAF = object()
_defined: dict[tuple[Any, ...], Any] = {}


def is_real(tensor: torch.Tensor) -> bool:
    """Other subclasses count too, so that the dispatcher refuses them."""
    return type(tensor).__name__ not in ("FakeTensor", "FunctionalTensor")


def _schema(outline: Outline) -> str:
    parameters = []
    for number, leaf in enumerate(outline.leaves):
        name = next(name for kind, name in _SCHEMA_TYPES if isinstance(leaf, kind))
        parameters.append(f"{name}{f'(a{number}!)' * (number in outline.traced.written)} p{number}")
    return f"({', '.join(parameters)}) -> ({', '.join(['Tensor'] * len(outline.fresh))})"


def _as_tuple(returned: Any) -> tuple[Any, ...]:
    return () if returned is None else returned if isinstance(returned, tuple) else (returned,)


def _as_returned(tensors: tuple[torch.Tensor, ...]) -> Any:
    return tensors if len(tensors) > 1 else tensors[0] if tensors else None


def _dense(tensor: torch.Tensor) -> torch.Tensor:
    """With the strides that the fake result has."""
    if tensor.is_contiguous() and tensor.storage_offset() == 0:
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


def _define(name: str, kernel: "Kernel", skeleton: Any, schema: str, written: tuple[int, ...]) -> Any:
    def bound_from(leaves: tuple[Any, ...]) -> Any:
        rest = iter(leaves)
        return _trees.converted(lambda leaf: next(rest) if leaf is _LEAF else leaf, skeleton)

    def run(*leaves: Any) -> Any:
        bound = bound_from(leaves)
        return _as_returned(tuple(map(_dense, gradients.fresh_tensors(kernel._call_bound(bound), bound))))

    def setup(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        bound = bound_from(inputs)
        ctx.are_tensors = [isinstance(leaf, torch.Tensor) for leaf in inputs]
        gradients.save(ctx, kernel, bound, Outline(kernel._trace, bound).result(_as_tuple(output)))

    def backward(context: Any, *grads: torch.Tensor) -> tuple[Any, ...]:
        found = iter(gradients.gradients(context, *grads))
        return tuple(next(found) if is_tensor else None for is_tensor in context.are_tensors)

    operator = torch.library.custom_op(name, run, mutates_args=[f"p{number}" for number in written], schema=schema)
    operator.register_fake(lambda *leaves: _as_returned(Outline(kernel._trace, bound_from(leaves)).fakes()))
    if kernel._backward and not written:
        operator.register_autograd(backward, setup_context=setup)
    return operator


class Operator:
    def __init__(self, kernel: "Kernel", bound: tuple[Any, ...]) -> None:
        self._outline = outline = Outline(kernel._trace, bound)
        if kernel._backward and outline.traced.written and torch.is_grad_enabled():
            raise RuntimeError(f"{kernel.__name__} has a gradient, so it may not write its arguments")
        skeleton = _trees.converted(lambda leaf: _LEAF if isinstance(leaf, RUN_TIME) else leaf, bound)
        schema = _schema(outline)
        # torch caches compiled graphs on disk by operators' names, so a name must stand for the results' types.
        types = repr((schema, outline.formulas, [slot.dtype for slot in outline.fresh]))
        key = kernel, kernel._backward, repr(skeleton), types
        if key not in _defined:
            stem = kernel.__name__ if kernel.__name__.isascii() and kernel.__name__.isidentifier() else "kernel"
            name = f"tilery::{stem}_{len(_defined)}_{hashlib.sha256(types.encode()).hexdigest()[:12]}"
            _defined[key] = _define(name, kernel, skeleton, schema, outline.traced.written)
        self.operator, self.arguments = _defined[key], tuple(outline.leaves)

    def call(self) -> Any:
        return self._outline.result(_as_tuple(self.operator(*self.arguments)))
