import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.testing import assert_close

import tilery as ty

add = ty.kernel(lambda x, y: x + y)


@ty.kernel
def copy(x, out):
    out[...] = x


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.uint8, torch.int16, torch.int64, torch.float16, torch.bfloat16, torch.float64]
)
def test_tensors_give_tensors(dtype):
    x = torch.arange(24).reshape(4, 6).to(dtype)
    assert_close(add(x[:, 1::2], x[:, :3]), x[:, 1::2] + x[:, :3], rtol=0, atol=0)


def test_results_of_changing_shape_and_size():
    for shape in [(20, 30), (20, 30), (30, 20), (0, 3), (900, 700), (700, 900), (20, 30)]:
        x = torch.rand(shape)
        assert_close(add(x, x), x + x)
        assert_close(add(x.T, x.T), x.T + x.T)


def test_numpy_arrays_mix_with_tensors_on_the_cpu():
    assert_close(add(np.ones(3, np.float32), torch.ones(3)), torch.full((3,), 2.0))


@pytest.mark.parametrize("n", [4, 400])
def test_each_kind_of_result(n):
    @ty.kernel
    def f(x):
        y = np.empty(x.shape, x.dtype)
        y[...] = x + 1
        return x, x.max(), y[1:], y, y[::-1], x[1:, 1]

    x = torch.rand(n + 1, n)[1:]
    same, most, part, whole, flipped, column = f(x)
    assert same is x
    assert_close([most, part, whole, flipped, column], [x.max(), x[1:] + 1, x + 1, x.flip(0) + 1, x[1:, 1]])
    assert (part.data_ptr(), column.data_ptr()) == (whole[1:].data_ptr(), x[1:, 1].data_ptr())


def test_a_reversed_view_of_an_argument_is_refused():
    with pytest.raises(ValueError, match="copy"):
        ty.kernel(lambda x: x[::-1])(torch.ones(3))


def test_a_write_is_in_place_and_seen_by_autograd():
    weight, x, source = torch.ones(3, requires_grad=True), torch.ones(3), torch.zeros(3)
    loss = (weight * x).sum()
    copy(source, x)
    assert not x.any()
    assert source._version == 0
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_inference_tensors_can_be_written():
    with torch.inference_mode():
        out = torch.zeros(3)
        copy(torch.ones(3), out)
    assert out.all()


def test_a_graph_is_never_cut_silently():
    weight = torch.nn.Parameter(torch.ones(3))
    with torch.no_grad():
        assert_close(add(weight, weight), weight * 2)
    with pytest.raises(RuntimeError, match="requires grad"):
        add(weight, weight)
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="tangent"):
        add(forward_ad.make_dual(torch.ones(3), torch.ones(3)), 1)


def test_a_version_of_torch_whose_insides_differ_is_reached_through_python(run_script):
    run_script("""
        import torch
        torch.Tensor._cdata = None
        del torch._C._dynamo.guards._empty_strided_cpu

        @ty.kernel
        def double(x):
            x *= 2
            return x + 1

        x = torch.ones(3)
        assert (double(x).tolist(), x.tolist(), x._version) == ([3] * 3, [2] * 3, 1)
        assert not ty._core.has_torch_shortcuts()
    """)


class Tagged(torch.Tensor):
    pass


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.ones(3, dtype=torch.complex64).conj().imag, "resolve_neg"),
        (lambda: torch.ones(3, dtype=torch.complex64).conj(), "resolve_conj"),
        (lambda: torch.eye(3).to_sparse(), "to_dense"),
        (lambda: torch.ones(3, device="meta"), "CPU or a CUDA device"),
        (lambda: torch.ones(3).as_subclass(Tagged), "Tagged"),
        (lambda: torch._efficientzerotensor(3), "clone|dense"),
    ],
)
def test_tensors_whose_meaning_would_be_lost_are_refused(make, message):
    with pytest.raises(TypeError, match=message):
        add(make(), 1)
