"""Reductions and elementwise operations on views of any layout."""

import itertools

import numpy as np
import pytest

import tilery as ty
import tilery.array as xp
from conftest import assert_same
from language.samples import integers
from tilery import _core

LAYOUTS = {
    "dense": lambda m, x: x,
    "permuted": lambda m, x: m.permute_dims(x, (*range(1, x.ndim), 0)[::-1]),
    "reversed": lambda m, x: m.flip(x, axis=tuple(range(x.ndim))[::-2]),
    "stepped": lambda m, x: x[(slice(1, None, 2), *[slice(None)] * (x.ndim - 1))][..., ::2],
    "broadcast": lambda m, x: m.broadcast_to(x[..., :1], x.shape),
    "empty": lambda m, x: x[:0],
}


def subsets(rank):
    return [axes for count in range(rank + 1) for axes in itertools.combinations(range(rank), count)]


def check(name, ours, theirs, axes):
    try:
        # NumPy's own float32 variance is the less accurate.
        want = theirs.var(axes, np.float64).astype(theirs.dtype) if name == "var" else getattr(np, name)(theirs, axes)
    except ValueError:
        with pytest.raises(ValueError, match="empty axis"):
            getattr(xp, name)(ours, axis=axes)
        return
    tolerance = 500 if name == "var" else None
    assert_same(ty.to_device(getattr(xp, name)(ours, axis=axes), "cpu"), want, tolerance, f"{name} over {axes}")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(7,), (5, 6), (4, 1, 6), (3, 4, 2, 5), (3, 2, 3, 2, 4)])
def test_every_subset_of_few_elements(device, shape, layout):
    base = integers(-9, 9, *shape, dtype=np.int32)
    ours, theirs = LAYOUTS[layout](xp, xp.asarray(base, device=device, copy=True)), LAYOUTS[layout](np, base)
    for axes, name in itertools.product(subsets(len(shape)), ("sum", "max")):
        check(name, ours, theirs, axes)


@pytest.mark.parametrize("layout", list(LAYOUTS)[:-1])
@pytest.mark.parametrize("shape", [(70_001,), (301, 250), (40, 37, 50), (18, 19, 20, 21), (7, 18, 5, 9, 34)])
@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
def test_every_subset_of_many_elements(device, shape, layout):
    base = integers(-9, 9, *shape, dtype=np.float32)
    ours, theirs = LAYOUTS[layout](xp, xp.asarray(base, device=device, copy=True)), LAYOUTS[layout](np, base)
    for axes, name in zip(subsets(len(shape)), itertools.cycle(("sum", "min", "var"))):
        check(name, ours, theirs, axes)
    check("argmax", ours, theirs, len(shape) - 1)
    assert_same(ty.to_device(ours * 2 + ours[0], "cpu"), theirs * 2 + theirs[0])


def test_ranks_and_orders_share_their_kernels():
    def work(x):
        y = xp.tanh(x) * 2 - x
        return float(xp.sum(y * y))

    base = xp.asarray(integers(-2, 3, 1 << 18, dtype=np.float32), copy=True)
    want = work(base)
    compilations = _core.fused_compilations()
    for shape in [(512, 512), (64, 1, 64, 64), (8,) * 6]:
        x = xp.reshape(base, shape)
        assert [work(view) for view in (x, x.T, xp.moveaxis(x, 0, -1))] == [want] * 3
    assert _core.fused_compilations() == compilations


def test_results_keep_their_operands_order():
    x = xp.ones((30, 40, 50)).T
    assert ((x + 1).strides, xp.sum(x, axis=1).strides) == (x.strides, (8, 400))
