"""torch's spellings in kernels, against torch."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import tilery as ty
from tilery import _spellings

CASES = [
    lambda x, y: (torch.exp(x), x.abs().sqrt(), torch.rsqrt(x * x + 1), torch.erf(x), torch.pow(x, 2), x.sigmoid()),
    lambda x, y: (functional.gelu(x), functional.gelu(x, approximate="tanh"), functional.silu(x), functional.relu(x)),
    lambda x, y: (torch.softmax(x, dim=-1), functional.log_softmax(x, dim=0), x.logsumexp(dim=1, keepdim=True)),
    lambda x, y: (x.sum(dim=0), torch.mean(x, dim=-1, keepdim=True), torch.amax(x, dim=(0, 1)), x.prod(dim=1)),
    lambda x, y: (x.var(dim=1), torch.std(x), torch.var(x, 0, correction=0), x.var(dim=0, unbiased=False)),
    lambda x, y: (x.max(dim=1).values, torch.min(x, 0)[1], torch.max(x), torch.max(x, -x), x.argmax(dim=0)),
    lambda x, y: (torch.addmm(y[0], x, y), torch.addmm(y[0], x, y, beta=0.5, alpha=2), torch.mm(x, y), x.matmul(y)),
    lambda x, y: (x.to(torch.float64), x.half().float(), x.to(dtype=y.dtype), (x * 9).long(), x.to(torch.bfloat16)),
    lambda x, y: (torch.zeros(x.size(0), 2, device=x.device), torch.ones(y.size(), dtype=torch.int32)),
    lambda x, y: (torch.full([2, 3], 1.5), torch.full_like(x, 2), torch.zeros_like(y), torch.arange(x.numel())),
    lambda x, y: (torch.cat([x, y.t()], dim=0), torch.stack([x, x], dim=x.dim()), x.unsqueeze(1).permute(2, 0, 1)),
    lambda x, y: (torch.transpose(x, 0, 1).contiguous(), x[:1].squeeze(dim=0), x.cumsum(dim=1), torch.tril(x)),
    lambda x, y: (x.masked_fill(x < 0, 7), torch.where(x > 0, x, 0), x.clamp(min=0), torch.clamp(x, -0.5, 0.5)),
    lambda x, y: x + 1 if x.dtype == torch.float32 else x,
]


@pytest.mark.parametrize("interpret", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_as_in_torch(case, interpret):
    torch.manual_seed(0)
    x, y = torch.randn(5, 7), torch.randn(7, 5)
    torch.testing.assert_close(ty.kernel(case, interpret=interpret)(x, y), case(x, y))


def test_every_name_is_torchs():
    assert all(hasattr(torch, name) or hasattr(functional, name) for name in _spellings.FUNCTIONS)
    assert [name for name in _spellings.METHODS if not hasattr(torch.Tensor, name)] == []


def test_a_tiled_product(backend):
    def linear(x, y, dtype):
        out = torch.empty([x.size(0), y.size(1)], dtype=dtype, device=x.device)
        for i, j in ty.tile(x.size(0), y.size(1)):
            acc = torch.zeros(i.size, j.size, dtype=torch.float32)
            for k in ty.tile(x.size(1)):
                acc = torch.addmm(acc, x[i, k], y[k, j])
            out[i, j] = torch.relu(acc).to(out.dtype)
        return out

    x = np.arange(-300, 400, dtype=np.float32).reshape(35, 20) % 7 - 3
    backend.agrees(linear, x, x.T.copy(), torch.float64)


def test_the_rest_is_refused_by_name():
    with pytest.raises(ty.CompileError, match=r"torch\.nonzero is not supported"):
        ty.kernel(lambda x: torch.nonzero(x))(torch.ones(3))
