"""A transformer block whose layer norms and loss are kernels, each with a second kernel as its gradient."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

import tilery as ty


def normalised(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    d = x - x.mean(axis=-1, keepdims=True)
    scale = ty.rsqrt((d * d).mean(axis=-1, keepdims=True) + 1e-5)
    return d * scale, scale


@ty.kernel
def layer_norm(x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    return normalised(x)[0] * weight + bias


@layer_norm.backward
def layer_norm_backward(grad: np.ndarray, x: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, ...]:
    n, scale = normalised(x)
    g = grad * weight
    dx = (g - g.mean(axis=-1, keepdims=True) - n * (g * n).mean(axis=-1, keepdims=True)) * scale
    rows = tuple(range(x.ndim - 1))
    return dx, (grad * n).sum(axis=rows), grad.sum(axis=rows)


@ty.kernel(checks="deferred")
def cross_entropy(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return torch.logsumexp(logits, dim=1) - logits[np.arange(len(logits)), labels]


@cross_entropy.backward
@ty.kernel(checks="deferred")
def cross_entropy_backward(grad: np.ndarray, logits: np.ndarray, labels: np.ndarray, result: np.ndarray) -> np.ndarray:
    log_total = result + logits[np.arange(len(logits)), labels]
    is_label = np.arange(logits.shape[1]) == labels[:, None]
    return (np.exp(logits - log_total[:, None]) - is_label) * grad[:, None]


def torch_layer_norm(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return nn.functional.layer_norm(x, weight.shape, weight, bias)


def torch_cross_entropy(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return nn.functional.cross_entropy(logits, labels, reduction="none")


class Block(nn.Module):
    """Gives the loss of predicting each next token."""

    def __init__(self, vocabulary: int, width: int, heads: int, with_kernels: bool) -> None:
        super().__init__()
        self.heads = heads
        self.norm: Callable[..., torch.Tensor] = layer_norm if with_kernels else torch_layer_norm
        self.loss: Callable[..., torch.Tensor] = cross_entropy if with_kernels else torch_cross_entropy
        self.weights = nn.ParameterList(torch.ones(width) for _ in range(3))
        self.biases = nn.ParameterList(torch.zeros(width) for _ in range(3))
        self.embed = nn.Embedding(vocabulary, width)
        self.project, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.feed = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        self.predict = nn.Linear(width, vocabulary)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        x = self.embed(tokens[:, :-1])
        projected = self.project(self.norm(x, self.weights[0], self.biases[0]))
        q, k, v = projected.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.mix(nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        x = x + self.feed(self.norm(x, self.weights[1], self.biases[1]))
        logits = self.predict(self.norm(x, self.weights[2], self.biases[2]))
        return self.loss(logits.flatten(0, 1), tokens[:, 1:].flatten()).mean()


def trainer(model: nn.Module, tokens: torch.Tensor) -> Callable[[], torch.Tensor]:
    """A function that takes one step, and gives the loss before it."""
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)

    def step() -> torch.Tensor:
        optimiser.zero_grad()
        loss = model(tokens)
        loss.backward()
        optimiser.step()
        return loss.detach()

    return step


if __name__ == "__main__":
    step = trainer(torch.compile(Block(256, 64, 4, with_kernels=True), fullgraph=True), torch.randint(256, (8, 33)))
    print([round(float(step()), 3) for _ in range(10)])
