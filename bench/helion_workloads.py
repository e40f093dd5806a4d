"""Five workloads in Helion. Each function here is one that `helion.kernel` takes."""

import math
from collections.abc import Callable
from pathlib import Path

import helion
import helion.language as hl
import torch


def softmax(x: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    for rows in hl.tile(x.size(0)):
        out[rows, :] = torch.softmax(x[rows, :], dim=-1)
    return out


def layer_norm(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    for rows in hl.tile(x.size(0)):
        wide = x[rows, :].to(torch.float32)
        d = wide - wide.mean(-1, keepdim=True)
        scale = torch.rsqrt((d * d).mean(-1, keepdim=True) + 1e-5)
        out[rows, :] = (d * scale * weight[None, :] + bias[None, :]).to(x.dtype)
    return out


def cross_entropy(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    count, classes = logits.shape
    flat = logits.view(-1)
    out = torch.empty([count], dtype=logits.dtype, device=logits.device)
    for rows in hl.tile(count):
        top = hl.full([rows], -math.inf, dtype=torch.float32)
        total = hl.zeros([rows], dtype=torch.float32)
        for columns in hl.tile(classes):
            piece = logits[rows, columns].to(torch.float32)
            higher = torch.maximum(top, piece.amax(-1))
            total = total * torch.exp(top - higher) + torch.exp(piece - higher[:, None]).sum(-1)
            top = higher
        chosen = hl.load(flat, [rows.index * classes + labels[rows]])
        out[rows] = (torch.log(total) + top - chosen).to(logits.dtype)
    return out


def matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    out = torch.empty([a.size(0), b.size(1)], dtype=a.dtype, device=a.device)
    for i, j in hl.tile(out.size()):
        sums = hl.zeros([i, j], dtype=torch.float32)
        for k in hl.tile(a.size(1)):
            sums = torch.addmm(sums, a[i, k], b[k, j])
        out[i, j] = sums.to(a.dtype)
    return out


def causal_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    length, width = q.size(-2), hl.specialize(q.size(-1))
    queries, keys, values = q.view(-1, length, width), k.view(-1, length, width), v.view(-1, length, width)
    out = torch.empty_like(queries)
    scale = 1.4426950408889634 / math.sqrt(width)
    for head, i in hl.tile([queries.size(0), length], block_size=[1, None]):
        top = hl.full([i], -math.inf, dtype=torch.float32)
        total = hl.zeros([i], dtype=torch.float32)
        sums = hl.zeros([i, width], dtype=torch.float32)
        own = queries[head.begin, i, :]
        for j in hl.tile(i.end):
            scores = hl.dot(own, keys[head.begin, j, :].T, out_dtype=torch.float32) * scale
            scores = torch.where(i.index[:, None] >= j.index[None, :], scores, -math.inf)
            higher = torch.maximum(top, scores.amax(-1))
            weights, shrink = torch.exp2(scores - higher[:, None]), torch.exp2(top - higher)
            total = total * shrink + weights.sum(-1)
            sums = hl.dot(weights.to(v.dtype), values[head.begin, j, :], acc=sums * shrink[:, None])
            top = higher
        out[head.begin, i, :] = (sums / total[:, None]).to(q.dtype)
    return out.view(q.size())


FUNCTIONS = {f.__name__: f for f in (softmax, layer_norm, cross_entropy, matmul, causal_attention)}


def untuned(name: str) -> Callable[..., torch.Tensor]:
    return helion.kernel(FUNCTIONS[name], autotune_effort="none")


def tuned(name: str, listed_inputs: Callable[[], list[torch.Tensor]], folder: Path) -> Callable[..., torch.Tensor]:
    """Tuned at the listed size with the effort "quick". That takes minutes, so `folder` keeps the outcome."""
    path = folder / f"helion-{name}.json"
    if not path.exists():
        helion.kernel(FUNCTIONS[name], autotune_effort="quick").autotune(listed_inputs()).save(path)
    return helion.kernel(FUNCTIONS[name], config=helion.Config.load(path))
