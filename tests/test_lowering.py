"""What the passes make of typical kernels. Losing any of it would leave the results right, but slow."""

import re

import numpy as np
import pytest

import tilery as ty
from examples.layer_norm import layer_norm
from examples.matmul import matmul
from examples.softmax import softmax
from examples.stress_3x3 import stress_3x3
from language.samples import normal

AVX512 = "cpu:x86-64-v4"
CUDA = "cuda:sm_80"


def body_after(stage, kernel, *args, target=AVX512):
    return kernel.compile(*args, target=target).ir(stage).split("\nbody {\n")[1]


def count(operation, body):
    return len(re.findall(rf"^ *(?:%\d+ = )?{operation} ", body, re.MULTILINE))


def temporaries(body):
    return count("alloc", body) - body.count("space=output")


ROW_KERNELS = [(softmax, [normal(64, 1024)]), (layer_norm, [normal(64, 1024), normal(1024), normal(1024)])]


@pytest.mark.parametrize(("kernel", "args"), ROW_KERNELS, ids=["softmax", "layer_norm"])
def test_passes_over_a_row_are_one_nest(kernel, args):
    body = body_after("fuse", kernel, *args)
    assert (len(re.findall("^  for ", body, re.MULTILINE)), count("for", body), temporaries(body)) == (1, 4, 0)


@pytest.mark.parametrize(("kernel", "args"), ROW_KERNELS, ids=["softmax", "layer_norm"])
def test_a_gpu_reads_rows_in_vectors_and_reduces_them_with_shuffles(kernel, args):
    assert count("launch", body_after("lane", kernel, *args, target=CUDA)) == 1
    ptx = kernel.compile(*args, target=CUDA).assembly
    reads = re.findall(r"ld\.global\S*", ptx)
    assert reads and all(".v4." in read for read in reads)
    assert "shfl.sync.bfly" in ptx and ".local" not in ptx


def test_warps_that_go_their_own_ways_share_a_group():
    def ragged_sums(x, lengths):
        out = np.empty(len(x), x.dtype)
        for i in ty.grid(len(x)):
            out[i] = x[i, : lengths[i]].sum() if lengths[i] > 0 else -1
        return out

    config = {"team_elements_per_thread": 32}
    source = ty.kernel(ragged_sums, config=config).compile(normal(900, 100), np.arange(900), target=CUDA).source
    assert re.findall(r"launch_bounds__\((\d+)", source) == ["128"] and "__syncthreads" not in source


def test_softmax_takes_each_exponential_once():
    assert count("exp", body_after("reuse_rows", softmax, normal(64, 1024))) == 1


def test_only_a_hazard_gets_a_temporary():
    @ty.kernel
    def double(source, out):
        out[:] = source * 2

    @ty.kernel
    def interleave(x):
        x[0:100:2] = x[1:100:2] * 2

    x = normal(100)
    assert temporaries(body_after("fuse", double, x[:-1], x[1:])) == 1
    assert temporaries(body_after("fuse", double, x[:50], x[50:])) == 0
    assert temporaries(body_after("fuse", double, x, x)) == 0
    assert temporaries(body_after("fuse", interleave, x)) == 0


def test_small_matrices_live_in_registers_and_move_as_records():
    body = body_after("vectorise", stress_3x3, normal(1000, 3, 3))
    assert temporaries(body) == 0
    assert (count("load_lanes", body), count("store_lanes", body)) == (9, 9)


@ty.kernel
def add(x, y):
    return x + y


def test_contiguous_axes_merge():
    x = normal(20, 30, 40)
    for view, loops in [(x, 1), (x.T, 1), (x[:, :20], 2), (x[:, :20, :20], 3)]:
        body = body_after("simplify_spaces", add, view, view)
        assert (count("for", body), count("simplify_space", body)) == (loops, 0)


def test_indexers_read_only_what_is_not_known():
    @ty.kernel
    def total(x):
        return x.sum()

    def layout(kernel, *args):
        """How many arrays share the space, and how many indices are read from it."""
        body = body_after("simplify_spaces", kernel, *args)
        [arrays] = re.findall(r"simplify_space .*count=(\d+)", body)
        return int(arrays), len(re.findall("= load .*: index", body))

    view = normal(100, 140)[::5, ::7]
    shape, strides_and_offset = 2, 3
    # Dense arrays need nothing but the shape.
    assert layout(total, view) == (1, shape + strides_and_offset)
    assert layout(add, view, 1.0) == (2, shape + strides_and_offset)
    assert layout(add, view, normal(100, 140)[::-5, ::7]) == (3, shape + 2 * strides_and_offset)


@pytest.mark.parametrize(("target", "sums"), [(AVX512, 24), ("cpu:x86-64-v3", 12)])
def test_a_product_keeps_a_tile_of_sums_in_registers(target, sums):
    body = body_after("lane", matmul, normal(256, 256), normal(256, 256), target=target)
    assert count("fma", body) in (sums, 3 * sums)  # Or unrolled twice, with a loop for the rest.


def test_only_large_results_bypass_the_cache():
    for n, streams in [(1 << 16, False), (1 << 23, True)]:
        x = np.empty(n, np.float32)
        assert ("vmovnt" in add.compile(x, x, target=AVX512).assembly) == streams


def test_a_long_body_is_not_copied_for_many_elements():
    def elements_per_thread(terms):
        factors = tuple(range(2, 2 + terms))

        def horner(x):
            y = x
            for factor in factors:
                y = y * x + factor
            return y

        compiled = ty.kernel(horner).compile(np.zeros(1 << 20, np.float32), target="opencl")
        return compiled.config["choices"]["elements_per_thread"].value

    assert elements_per_thread(400) < elements_per_thread(10)
