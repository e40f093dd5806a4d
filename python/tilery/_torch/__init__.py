"""Kernels under torch.compile and autograd. Imported when a call first needs it."""

from typing import Any

import torch

from tilery import _kernel, _trees
from tilery._torch import gradients
from tilery._torch.operators import Operator, is_real


def adapted(kernel: "_kernel.Kernel", bound: tuple[Any, ...]) -> Any:
    tensors = [leaf for leaf in _trees.leaves(bound) if isinstance(leaf, torch.Tensor)]
    needs_grad = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    if all(map(is_real, tensors)):
        return gradients.call(kernel, bound) if needs_grad and kernel._backward else NotImplemented
    if needs_grad and not kernel._backward:
        raise RuntimeError(
            f"a tensor requires grad, and {kernel.__name__} would cut it from the graph. Register its gradient with "
            f"@{kernel.__name__}.backward, or pass x.detach()."
        )
    return Operator(kernel, bound).call()
