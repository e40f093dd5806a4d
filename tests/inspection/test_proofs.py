"""What is left of the checks once they have been proven, and that kernels stay right where they are not."""

import re

import numpy as np
import pytest

import tilery as ty
from bench.analysis import LONG_KERNELS, examples, load, long_kernel
from bench.workloads import WORKLOADS
from inspection import affine_kernels

AFFINE = [pytest.param(function, args, id=function.__name__) for function, args in affine_kernels.cases()]

# A gather by labels, and a test for a singular matrix.
DECIDED_BY_DATA = {"cross_entropy": ["subscript"], "stress_3x3": ["check"]}


def left_in_loops(kernel, *args):
    """The checks within regions, and the choices between i and i + n that wrap a negative index."""
    text = kernel.compile(*args).ir("prove_bounds")
    checks = re.findall(r"^ {4,}(?:%\d+ = )?(subscript|check) ", text, re.MULTILINE)
    sums = dict(re.findall(r"(%\d+) = add (%\d+ %\d+) : index", text))
    choices = re.findall(r"^ {4,}%\d+ = select %\d+ (%\d+) (%\d+) : index", text, re.MULTILINE)
    signs = re.findall(r"^ {4,}%\d+ = lt (%\d+) %\d+ ", text, re.MULTILINE)
    return checks + ["wrap" for wrapped, index in choices if wrapped in sums and index in signs]


def test_no_check_is_left_in_the_loops_of_an_example():
    for name, kernel, args in examples(list(WORKLOADS.values())):
        assert left_in_loops(kernel, *args) == DECIDED_BY_DATA.get(name, []), name


@pytest.mark.parametrize(("function", "args"), AFFINE)
def test_no_check_is_left_in_an_affine_loop(cpu, function, args):
    assert left_in_loops(ty.kernel(function), *args) == []
    cpu.agrees(function, *args)


@pytest.mark.parametrize(("function", "args"), AFFINE)
def test_a_proof_does_not_serve_a_call_that_it_does_not_hold_for(cpu, function, args):
    cpu.agrees(function, *args)
    for at, arg in enumerate(args):
        if isinstance(arg, int):
            others = [arg + 1, arg - 1, -arg]
        else:
            others = [arg[:-3].copy(), arg[..., :-1].copy()] if function is not affine_kernels.halo else []
        for other in others:
            cpu.agrees(function, *args[:at], other, *args[at + 1 :])


def bisection(a, key):
    low, high = 0, len(a)
    while low < high:
        middle = (low + high) // 2
        if a[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low


def search_that_stops(a, key):
    low, high = 0, len(a) - 1
    while low <= high:
        middle = low + (high - low) // 2
        if a[middle] == key:
            break
        if a[middle] < key:
            low = middle + 1
        else:
            high = middle - 1
    return low, high


def insertion_sort(a, _):
    for i in range(1, len(a)):
        item, j = a[i], i - 1
        while j >= 0 and a[j] < item:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = item


def reversal(a, _):
    i, j = 0, len(a) - 1
    while i < j:
        a[i], a[j] = a[j], a[i]
        i += 1
        j -= 1


@pytest.mark.parametrize("function", [bisection, search_that_stops, insertion_sort, reversal])
def test_no_check_is_left_on_cursors_that_stay_in_range(backend, function):
    assert left_in_loops(ty.kernel(function), np.arange(40.0), 3.0) == []
    for length, key in ((40, 17.0), (40, -1.0), (41, 99.0), (1, 0.0), (0, 0.0)):
        backend.agrees(function, np.arange(float(length)), key)


def test_a_cursor_that_overshoots_is_caught(backend):
    def overshoots(a, key):
        low, high = 0, len(a)
        while low <= high:
            middle = (low + high) // 2
            if a[middle] < key:
                low = middle + 1
            else:
                high = middle - 1
        return low

    assert left_in_loops(ty.kernel(overshoots), np.arange(40.0), 3.0) == ["subscript"]
    for key in (3.0, 99.0):
        backend.agrees(overshoots, np.arange(40.0), key)


def test_an_index_that_may_be_negative_keeps_its_wrap():
    def shifted(a, out):
        for i in range(len(a)):
            out[i] = a[i - 1]

    assert left_in_loops(ty.kernel(shifted), np.ones(40), np.ones(40)) == ["wrap"]


@pytest.mark.parametrize("dtype", ["int8", "int32", "uint32", "int64"])
def test_a_gather_tests_both_ends_in_every_lane(backend, dtype):
    def gather(table, keys):
        return table[keys]

    table = np.arange(100, dtype=np.float32)
    limits = np.iinfo(dtype)
    keys = np.random.default_rng(0).integers(max(limits.min, -100), 100, 203).astype(dtype)
    for at, key in enumerate([99, 100, -100, -101, -1, limits.min, limits.max, limits.max - 99, 2**32, -(2**32)]):
        if limits.min <= key <= limits.max:
            changed = keys.copy()
            changed[at * 22] = key
            backend.agrees(gather, table, changed)


@pytest.mark.parametrize("name", LONG_KERNELS)
def test_a_long_kernel_is_right_and_has_no_checks(cpu, tmp_path, name):
    function = long_kernel(name, tmp_path, statements=30)
    a, b = np.random.default_rng(0).standard_normal((2, 30, 400))
    cpu.agrees(function, a, b)
    assert left_in_loops(cpu.kernel(function), a, b) == []


def test_past_the_budget_a_kernel_keeps_its_checks(cpu, tmp_path):
    def tangled(k):
        parts = [
            f"(({3 + k} * i + {5 + m} * j + p) // {7 + 2 * m} + (i + {m + 2} * j) % {5 + m}) % {11 + m}"
            for m in range(5)
        ]
        return f"            if ({' + '.join(parts[:3])}) % 3 != {k % 3}: a[{' + '.join(parts)} + i] += j"

    head = ["for i in range(n):", "    for j in range(i):", "        for p in range(j):"]
    function = load(tmp_path / "tangled.py", "a, n", [*head, *map(tangled, range(2))])
    kernel = cpu.kernel(function)
    assert any("budget" in remark.text for remark in kernel.explain(np.zeros(90), 9).remarks)
    assert "subscript" in left_in_loops(kernel, np.zeros(90), 9)
    cpu.agrees(function, np.zeros(90), 9)
    with pytest.raises(IndexError):
        kernel(np.zeros(20), 9)
