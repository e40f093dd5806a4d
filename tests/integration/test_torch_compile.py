"""Kernels under torch.compile and autograd."""

import collections

import numpy as np
import pytest
import torch

import tilery as ty
from conftest import has_gpu
from examples import transformer


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not has_gpu():
        pytest.skip("there is no GPU")
    torch.manual_seed(0)
    torch._dynamo.reset()
    return request.param


def compiled(function, **options):
    return torch.compile(function, fullgraph=True, **({"backend": "aot_eager"} | options))


@ty.kernel
def differences(x, scale, *, axis=0):
    d = (x[1:] - x[:-1]) * scale
    return {"d": d.T, "total": d.sum(axis=axis), "count": len(d)}


Ends = collections.namedtuple("Ends", "low high")
ends = ty.kernel(lambda x: Ends(x.min(), x.max()))


@ty.kernel
def add_into(out, parts):
    out += parts[0] * parts[1]
    return out


def test_shapes_follow_from_the_kernel_without_compiling_again(device):
    def model(x):
        found = differences(x.sin(), 2.0, axis=1)
        low, high = ends(found["d"])
        return found["d"] + found["total"] * found["count"] + ends(x).high + low * high

    graph = compiled(model, dynamic=True)
    with torch._dynamo.config.patch(recompile_limit=1):
        for shape in [(5, 7), (33, 4), (100, 90)]:
            x = torch.randn(shape, device=device)
            torch.testing.assert_close(graph(x), model(x))


def test_a_guard_of_the_kernel_is_one_of_the_graph(device):
    head = ty.kernel(lambda x: x[:10] * 2)
    graph = compiled(lambda x: head(x) + 1, dynamic=True)
    for length in (30, 4, 12, 7):
        x = torch.randn(length, device=device)
        torch.testing.assert_close(graph(x), x[:10] * 2 + 1)


def test_writes_keep_their_order(device):
    def model(x, y):
        before = x + 0
        same = add_into(x[1:], (y, y))
        return before, same * 2

    x, y = torch.randn(9, device=device), torch.randn(8, device=device)
    ours, theirs = x.clone(), x.clone()
    torch.testing.assert_close(compiled(model)(ours, y), model(theirs, y))
    torch.testing.assert_close(ours, theirs)
    torch.library.opcheck(*add_into.torch_op(x, (x.clone(), 3)))


def test_a_size_may_depend_on_data(device):
    positive = ty.kernel(lambda x: x[x > 0])
    x = torch.randn(50, device=device)
    torch.testing.assert_close(compiled(lambda x: positive(x).sum())(x), x[x > 0].sum())


def test_what_a_graph_cannot_hold_is_refused(device):
    x, view, double = torch.ones(4, device=device), ty.kernel(lambda x: x[1:]), ty.kernel(lambda x: x * 2)
    with pytest.raises(Exception, match="return a copy"):
        compiled(lambda x: view(x))(x)
    with pytest.raises(Exception, match="Register its gradient"):
        compiled(lambda x: double(x))(x.requires_grad_())


def test_gradients_by_name_with_several_results(device):
    forward = ty.kernel(lambda n, pair: (np.exp(pair[0]) * n, pair[0] * pair[1]))
    forward.backward(lambda grad, result, pair: {"pair": (grad[0] * result[0] + grad[1] * pair[1], grad[1] * pair[0])})
    a, b = (torch.randn(5, dtype=torch.float64, device=device, requires_grad=True) for _ in range(2))
    for function in (lambda a, b: forward(3, (a, b)), compiled(lambda a, b: forward(3, (a, b)))):
        want = torch.autograd.grad((a.exp() * 3 + 2 * a * b).sum(), (a, b))
        first, second = function(a, b)
        torch.testing.assert_close(torch.autograd.grad((first + 2 * second).sum(), (a, b)), want)


def test_a_wrong_gradient_is_refused():
    with pytest.raises(TypeError, match="takes grad, and any of: result, x"):
        ty.kernel(lambda x: x).backward(lambda grad, y: grad)
    writer = ty.kernel(add_into.__wrapped__)
    writer.backward(lambda grad: grad)
    with pytest.raises(RuntimeError, match="may not write"):
        writer(torch.ones(3), (torch.ones(3, requires_grad=True), 2))


def test_the_transformers_kernels_pass_opcheck(device):
    x, weight, bias = (torch.randn(shape, device=device, requires_grad=True) for shape in [(3, 5, 24), 24, 24])
    logits, labels = torch.randn(7, 33, device=device, requires_grad=True), torch.randint(33, (7,), device=device)
    for kernel, args in [(transformer.layer_norm, (x, weight, bias)), (transformer.cross_entropy, (logits, labels))]:
        assert set(torch.library.opcheck(*kernel.torch_op(*args)).values()) == {"SUCCESS"}


@pytest.mark.parametrize("backend_name", [None, "inductor"])
def test_a_transformer_follows_eager_torchs_loss(device, backend_name):
    tokens, losses = torch.randint(50, (4, 17), device=device), []
    for with_kernels in (False, True):
        torch.manual_seed(1)
        model = transformer.Block(50, 32, 4, with_kernels).to(device)
        model = compiled(model, backend=backend_name) if with_kernels and backend_name else model
        step = transformer.trainer(model, tokens)
        losses.append(torch.stack([step() for _ in range(20)]))
    torch.testing.assert_close(*losses, rtol=1e-4, atol=1e-4)
    assert losses[1][-1] < 0.8 * losses[1][0]
