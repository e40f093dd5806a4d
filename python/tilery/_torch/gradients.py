"""Runs the kernel that Kernel.backward registered, for autograd."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from tilery import _trees

if TYPE_CHECKING:
    from tilery._kernel import Kernel


def _tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in _trees.leaves(tree) if isinstance(leaf, torch.Tensor)]


def _filled(tree: Any, tensors: Sequence[torch.Tensor]) -> Any:
    rest = iter(tensors)
    return _trees.converted(lambda leaf: next(rest) if leaf is torch.Tensor else leaf, tree)


def _emptied(tree: Any) -> Any:
    return _trees.converted(lambda leaf: torch.Tensor if isinstance(leaf, torch.Tensor) else leaf, tree)


def fresh_tensors(result: Any, bound: tuple[Any, ...]) -> tuple[torch.Tensor, ...]:
    given = set(map(id, _tensors_in(bound)))
    return tuple({id(tensor): tensor for tensor in _tensors_in(result) if id(tensor) not in given}.values())


def save(context: Any, kernel: "Kernel", bound: tuple[Any, ...], result: Any) -> None:
    """Keeps what the backward kernel's parameters name."""
    assert kernel._backward
    if len(fresh_tensors(result, bound)) != len(_tensors_in(result)):
        raise RuntimeError(f"{kernel.__name__} has a gradient, so it may return no argument, and no array twice")
    named = dict(zip(kernel._signature.parameters, bound, strict=True))
    wanted = kernel._backward._signature.parameters
    kept = {name: value for name, value in ({"result": result} | named).items() if name in wanted and name != "grad"}
    context.save_for_backward(*_tensors_in(kept))
    context.kernel, context.kept, context.named, context.result = kernel, *map(_emptied, (kept, named, result))


@torch.autograd.function.once_differentiable
def gradients(context: Any, *grads: torch.Tensor) -> tuple[Any, ...]:
    """One for each tensor among the arguments."""
    found = context.kernel._backward._call_by_name(
        _filled(context.kept, context.saved_tensors) | {"grad": _filled(context.result, grads)}
    )
    if not isinstance(found, dict):
        found = dict(zip(context.named, found if isinstance(found, tuple) else (found,), strict=False))
    if unknown := found.keys() - context.named.keys():
        raise ValueError(f"the gradient of {context.kernel.__name__} names {unknown.pop()!r}, which is no parameter")
    all_of_them: list[Any] = []
    for name, argument in context.named.items():
        places = list(_trees.leaves(argument))
        given = [None] * len(places) if found.get(name) is None else _trees.leaves(found[name])
        all_of_them += [grad for place, grad in zip(places, given, strict=True) if place is torch.Tensor]
    return tuple(all_of_them)


def _forward(context: Any, run: Callable[[Any], Any], *tensors: torch.Tensor) -> Any:
    return run(context)


class _Call(torch.autograd.Function):
    forward = staticmethod(_forward)

    @staticmethod
    def backward(context: Any, *grads: torch.Tensor) -> Any:
        return None, *gradients(context, *grads)


def call(kernel: "Kernel", bound: tuple[Any, ...]) -> Any:
    """For real tensors, which need no operator."""
    tensors, outline = _tensors_in(bound), []

    def run(context: Any) -> tuple[torch.Tensor, ...]:
        versions = [tensor._version for tensor in tensors]
        result = kernel._call_bound(bound)
        if versions != [tensor._version for tensor in tensors]:
            raise RuntimeError(f"{kernel.__name__} has a gradient, so it may not write its arguments")
        save(context, kernel, bound, result)
        outline.append(context.result)
        return tuple(_tensors_in(result))

    results = _Call.apply(run, *tensors)
    return _filled(outline[0], results)
