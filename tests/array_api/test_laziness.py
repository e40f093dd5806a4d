"""Operations wait and fuse, and nothing but time may show it."""

import random
import threading
import weakref

import numpy as np
import pytest
import torch

import tilery as ty
import tilery.array as xp
from bench.workloads import TOLERANCES, WORKLOADS, error
from conftest import assert_same
from language.samples import normal
from tilery import _core


def large(seed=0, device="cpu"):
    host = normal(200, 100, seed=seed)
    return xp.asarray(host, device=device, copy=True), host


def kernels_for(work):
    before = _core.fused_compilations()
    work()
    return _core.fused_compilations() - before


@pytest.mark.parametrize("name", ["bias_gelu", "softmax", "layer_norm", "column_variance", "add_transposed", "nbody"])
def test_workloads_are_one_kernel(device, name):
    workload = WORKLOADS[name]
    inputs = workload.inputs(workload.shapes("small"))
    function = workload.on_namespace(xp)
    results = [function(*(xp.asarray(x, device=device, copy=True) for x in inputs))]
    assert _core.is_pending(results[0])
    assert kernels_for(lambda: _core.evaluate(results[0])) <= 1
    assert error(ty.to_device(results[0], "cpu"), workload.reference(inputs)) < TOLERANCES["float32"]


def test_errors_are_raised_by_the_call_that_causes_them():
    x, _ = large()
    whole = xp.astype(x * 9, xp.int8)
    for kind, call in [
        (ValueError, lambda: x * 2 + x.T),
        (TypeError, lambda: x << 1),
        (IndexError, lambda: xp.sum(x + 1, axis=2)),
        (ValueError, lambda: whole**whole),
        (OverflowError, lambda: whole + 300),
        (IndexError, lambda: x[xp.astype(x * 999, xp.int64)]),
        (ValueError, lambda: x + xp.asarray(x, device="opencl")),
        (TypeError, lambda: whole.__iadd__(x)),
        (ValueError, lambda: xp.broadcast_to(x, (2, 200, 100)).__setitem__(0, 1)),
        (TypeError, lambda: xp.exp("x")),
    ]:
        with pytest.raises(kind):
            call()
    assert not xp.any(whole > 300)


def test_writes_come_after_earlier_reads(device):
    x, host = large(device=device)
    doubled, view = x * 2, (x + 1)[::2]
    later = doubled + 1
    x[3] = 0
    doubled += x
    view[...] = 5
    ty.kernel(lambda a: a.fill(7))(x)
    want = host.copy()
    want[3] = 0
    assert_same(ty.to_device(later, "cpu"), host * 2 + 1)
    assert_same(ty.to_device(doubled, "cpu"), host * 2 + want)
    assert (float(xp.min(view)), float(xp.max(x))) == (5, 7)


def test_memory_that_another_library_can_write_is_read_at_once():
    host = normal(200, 100)
    imported, want = xp.asarray(host), host * 2
    doubled = imported * 2
    host[:] = 0
    assert_same(np.asarray(doubled), want)
    assert not xp.any(imported)

    for export in (np.asarray, np.from_dlpack, torch.from_dlpack):
        x, host = large()
        before = x * 2
        outside = export(x)
        during = x * 3
        outside[:] = 1
        assert_same(np.asarray(before + during), host * 2 + host * 3)
        assert float(xp.sum(x)) == x.size
        del outside
        assert _core.is_pending(x * 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ty.bfloat16])
def test_each_operation_rounds(device, dtype):
    a, b = (normal(200, 100, dtype=dtype, seed=seed) for seed in (0, 1))
    x, y = (xp.asarray(each, device=device, copy=True) for each in (a, b))
    assert_same(ty.to_device((x * y + x) / y - x * x, "cpu"), (a * b + a) / b - a * a, tolerance=0)


def test_a_loop_compiles_nothing_for_new_numbers_or_sizes():
    def iterate(rows, steps):
        x = xp.ones((rows, 100))
        for step in range(steps):
            x = xp.sqrt(x * (1 + step / 1000) + step) - xp.mean(x, axis=1, keepdims=True) / (step + 7)
        return float(xp.max(x))

    assert kernels_for(lambda: iterate(1000, 200)) <= 8
    assert kernels_for(lambda: iterate(1300, 200)) == 0


def test_graphs_hold_few_arrays():
    total, held = xp.zeros((200, 100), dtype=xp.float32), []
    for seed in range(100):
        term = normal(200, 100, seed=seed)
        held.append(weakref.ref(term))
        total = total + _core.adopted(term)
    assert sum(each() is not None for each in held) <= 14
    assert_same(np.asarray(total), sum(normal(200, 100, seed=seed) for seed in range(100)))


def test_threads_share_pending_arrays():
    x, host = large()
    shared = [xp.tanh(x * n) for n in range(40)]
    totals = [None] * 4

    def add_up(number):
        totals[number] = [float(xp.max(each + number)) - number for each in shared]

    threads = [threading.Thread(target=add_up, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    x[...] = 0
    for thread in threads:
        thread.join()
    np.testing.assert_allclose(totals, [[np.tanh(host * n).max() for n in range(40)]] * 4, atol=1e-5)


STEPS = [
    lambda m, a, b: a + b,
    lambda m, a, b: a * b % 97,
    lambda m, a, b: a.T,
    lambda m, a, b: a[::-1],
    lambda m, a, b: m.where(a > b, a, 3),
    lambda m, a, b: a - m.max(b, axis=0),
    lambda m, a, b: m.sum(a, axis=1)[:, None] + b,
    lambda m, a, b: m.sum(a[:, None, :] * (b % 5), axis=2),
    lambda m, a, b: m.argmin(a, axis=0) - b,
    lambda m, a, b: m.reshape(m.reshape(a, (-1,)) + 1, a.shape),
    lambda m, a, b: a.__iadd__(b),
    lambda m, a, b: a.__setitem__((slice(1, None), ...), b[:-1]) or b,
]


@pytest.mark.parametrize("seed", range(12))
def test_random_programs(always_lazy, seed):
    def run(m):
        choose = random.Random(seed)
        arrays = [m.reshape(m.arange(324) * (n + 1) % 11, (18, 18)) for n in range(3)]
        for _ in range(25):
            arrays[choose.randrange(3)] = choose.choice(STEPS)(m, *choose.choices(arrays, k=2))
        return [np.asarray(x) for x in arrays]

    np.testing.assert_array_equal(run(xp), run(np))
