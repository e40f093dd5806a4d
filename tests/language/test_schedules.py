"""Each step of a schedule leaves NumPy's result, and shows in the code; or else it is refused."""

import copy
import math
import pickle
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import tilery as ty

S = ty.Schedule()


def numbers(*shape, dtype=np.float64):
    return np.random.default_rng(shape).integers(1, 9, shape).astype(dtype)


def loops(function, schedule, *args):
    """The names of the loops once the schedule is applied, in program order."""
    text = ty.kernel(function, schedule=schedule).compile(*args).ir("apply_schedule")
    return " ".join(re.findall(r'^ *for .*text="(\w+)"', text, re.MULTILINE))


def matmul(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            c[i, j] = 0
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


def matmul_with_scalar(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            s = 0.0
            for k in range(a.shape[1]):
                s += a[i, k] * b[k, j]
            c[i, j] = s


def add_product(a, b, c):
    for i, j in ty.grid(a.shape[0], b.shape[1]):
        for k in range(a.shape[1]):
            c[i, j] += a[i, k] * b[k, j]


def matrices():
    return numbers(37, 21), numbers(21, 45), numbers(37, 45)


def seidel(a):
    for i in range(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            a[i, j] = (a[i - 1, j + 1] + a[i, j - 1] + a[i + 1, j] + a[i, j + 1]) / 4


def forward_solve(m, x):
    for i in range(len(x)):
        for j in range(i):
            x[i] -= m[i, j] * x[j] / 256


def backward_solve(m, x):
    for i in range(len(x) - 1, -1, -1):
        for j in range(len(x) - 1, i, -1):
            x[i] -= m[i, j] * x[j] / 256


def two_passes(x, y):
    t = np.empty_like(x)
    for i in range(len(x)):
        t[i] = x[i] * 2
    for j in range(1, len(x)):
        y[j] = t[j] + t[j - 1]


def two_statements(x, y):
    for i in range(1, len(x)):
        old = x[i]
        x[i] = x[i - 1] + 1
        y[i] = old + x[i]


def total(x):
    s = np.float64(0)
    for i in range(len(x)):
        s += x[i]
    return s


def row_sums(a, out):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[i] += a[i, j]


def histogram(bins, counts):
    for i in range(len(bins)):
        counts[bins[i]] += 1


def weighted(a, x):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            w = np.exp(x[j] / 8)
            a[i, j] *= w


def through_temporary(a):
    t = a * 2 + 1
    out = np.empty((a.shape[1], a.shape[0]))
    for j in range(a.shape[1]):
        for i in range(a.shape[0]):
            out[j, i] = t[i, j]
    return out


def blur(x, y):
    for i in range(1, len(x) - 1):
        y[i] = x[i - 1] + x[i] + x[i + 1]


def tiled(a, b):
    for i, j in ty.tile(a.shape[0], a.shape[1], size=(8, 16)):
        b[i, j] = a[i, j] + 1


def scale_row(row, factor):
    for column in range(len(row)):
        row[column] *= factor


def with_helper(a):
    for i in range(len(a)):
        scale_row(a[i], i)


def gather_rows(a, rows, out):
    for i in range(len(rows)):
        row = a[rows[i]]
        for j in range(out.shape[1]):
            out[i, j] = row[j]


BLOCKS = S.split("i", 8).split("j", 16).split("k", 4).reorder("i_outer", "j_outer", "k_outer", "i_inner", "j_inner")
CASES = {
    "split": (blur, S.split("i", 16), lambda: (numbers(100), numbers(100)), "i_outer i_inner"),
    "join": (row_sums, S.join("i", "j"), lambda: (numbers(19, 23), numbers(19)), "i_j"),
    "reorder": (matmul, S.reorder("i", "k", "j").vectorise("j", lanes=4), matrices, "i j k j"),
    "reorder past a scalar": (matmul_with_scalar, S.reorder("k", "i", "j"), matrices, "i j k i j i j"),
    "reorder a triangle": (forward_solve, S.reorder("j", "i"), lambda: (numbers(20, 20), numbers(20)), "j i"),
    "reorder backwards": (backward_solve, S.reorder("j", "i"), lambda: (numbers(20, 20), numbers(20)), "j i"),
    "wavefront": (seidel, S.skew("j", "i", 2).reorder("j", "i").parallelise("i"), lambda: (numbers(9, 18),), "j i"),
    "skewed tiles": (
        seidel,
        S.skew("j", "i").split("i", 4).split("j", 8).reorder("j_outer", "i_inner"),
        lambda: (numbers(21, 30),),
        "i_outer j_outer i_inner j_inner",
    ),
    "fuse": (two_passes, S.fuse("i", "j"), lambda: (numbers(50), numbers(50)), "i"),
    "distribute": (two_statements, S.distribute("i").vectorise("i#2"), lambda: (numbers(50), numbers(50)), "i i"),
    "peel": (blur, S.peel("i", first=2, last=3), lambda: (numbers(40), numbers(40)), "i_first i i_last"),
    "unroll": (blur, S.unroll("i", 4), lambda: (numbers(41), numbers(41)), "i i_rest"),
    "unroll and jam": (
        add_product,
        S.split("i", 2).reorder("j", "k", "i_inner").unroll("i_inner"),
        matrices,
        "i_outer j k i_inner_rest",
    ),
    "parallelise a sum": (total, S.parallelise("i").vectorise("i"), lambda: (numbers(1000),), "i"),
    "parallelise a histogram": (
        histogram,
        S.parallelise("i"),
        lambda: (numbers(300, dtype=np.int64), numbers(9, dtype=np.int32)),
        "i",
    ),
    "groups and threads": (add_product, S.map("i", "group").map("j", "thread"), matrices, "i j k"),
    "groups alone": (blur, S.map("i", "group"), lambda: (numbers(40), numbers(40)), "i"),
    "partial sums on lanes": (
        row_sums,
        S.split_reduction("j", 8).vectorise("j_inner"),
        lambda: (numbers(5, 77), numbers(5)),
        "i partial_start j_outer j_inner partial_total",
    ),
    "partial sums on threads": (
        total,
        S.split_reduction("i", 64, parallel="outer").parallelise("i_outer"),
        lambda: (numbers(1000),),
        "partial_start i_outer i_inner partial_total",
    ),
    "stage a halo": (
        blur,
        S.split("i", 32).stage("x", at="i_outer").stage("y", at="i_outer").parallelise("i_outer"),
        lambda: (numbers(100), numbers(100)),
        "i_outer y_in0 x_in0 i_inner y_out0",
    ),
    "stage in shared memory": (
        add_product,
        BLOCKS.stage("a", at="k_outer")
        .stage("b", at="k_outer")
        .map("i_outer", "group")
        .map("j_outer", "group")
        .map("i_inner", "thread")
        .map("j_inner", "thread"),
        matrices,
        "i_outer j_outer k_outer b_in0 b_in1 a_in0 a_in1 i_inner j_inner k_inner",
    ),
    "precompute a number": (weighted, S.precompute("w"), lambda: (numbers(9, 40), numbers(40)), "w_j i j"),
    "precompute for a block": (
        weighted,
        S.split("j", 16).reorder("j_outer", "i").precompute("w", at="j_outer"),
        lambda: (numbers(9, 40), numbers(40)),
        "j_outer w_j_inner i j_inner",
    ),
    "precompute part of an array": (
        through_temporary,
        S.precompute("t", at="j"),
        lambda: (numbers(20, 30),),
        "j t_in0 t_in1 i",
    ),
    "layout": (through_temporary, S.layout("t", (1, 0), padding=3), lambda: (numbers(20, 30),), "j i"),
    "fix": (blur, S.fix("len(x)", 24).unroll("i"), lambda: (numbers(24), numbers(24)), ""),
    "assume": (total, S.assume("len(x) % 8 == 0 and len(x) > 0").unroll("i", 4), lambda: (numbers(48),), "i"),
    "tile loops": (
        tiled,
        S.reorder("j", "i").split("j", 2).parallelise("j_outer"),
        lambda: (numbers(30, 70), numbers(30, 70)),
        "j_outer j_inner i",
    ),
    "a helper's loop": (with_helper, S.reorder("column", "i"), lambda: (numbers(20, 30),), "column i"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_step_keeps_the_result(backend, case):
    function, schedule, make, _ = CASES[case]
    backend.agrees(function, *make(), schedule=schedule)


@pytest.mark.parametrize("case", CASES)
def test_a_step_shapes_the_loops(case):
    function, schedule, make, expected = CASES[case]
    assert loops(function, schedule, *make()) == expected


@pytest.mark.parametrize("case", [name for name in CASES if name not in ("fix", "assume")])
def test_a_schedule_serves_small_and_empty_arrays(cpu, case):
    function, schedule, make, _ = CASES[case]
    for size in (0, 1, 3):
        args = [np.ascontiguousarray(array[(slice(size),) * array.ndim]) for array in make()]
        cpu.agrees(function, *args, schedule=schedule)


@pytest.mark.parametrize(
    "step",
    [
        lambda name: ty.Schedule().stage(name, at="j"),
        lambda name: ty.Schedule().layout(name, (0,)),
        lambda name: ty.Schedule().precompute(name),
    ],
    ids=["stage", "layout", "precompute"],
)
def test_array_names_are_checked_also_where_a_loop_never_runs(cpu, step):
    def scale_rows(a, w):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                twice = w * 2
                a[i, j] *= twice.sum()

    args = np.ones((20, 0)), np.ones(20)
    cpu.agrees(scale_rows, *args, schedule=step("twice"))
    with pytest.raises(ty.CompileError, match=r"uses no array.* `twise`"):
        ty.kernel(scale_rows, schedule=step("twise"))(*args)


def ir_after(name, function, schedule, *args, target="cpu:x86-64-v4"):
    return ty.kernel(function, schedule=schedule).compile(*args, target=target).ir(name)


def depths(text, pattern):
    """How many regions lie around each line that matches."""
    return [len(found) // 2 - 1 for found in re.findall(rf"^( +)(?:%\d+ = )?{pattern}", text, re.MULTILINE)]


def test_lanes_go_where_the_schedule_says():
    def lanes(schedule):
        """The number of lanes, and whether the loop on them holds another."""
        text = ir_after("schedule_threads", add_product, schedule, *matrices())
        (found,) = re.finditer(r"^( +)for .*count=(\d+) mode=lanes", text, re.MULTILINE)
        return int(found[2]), f"{found[1]}  for " in text[found.end() :]

    assert lanes(S.vectorise("i", lanes=2)) == (2, True)
    assert lanes(S.vectorise("k", lanes=32)) == (32, False)


def test_threads_go_where_the_schedule_says():
    assert depths(ir_after("schedule_threads", add_product, S.parallelise("i"), *matrices()), "tasks") == [0]
    assert depths(ir_after("schedule_threads", add_product, S.parallelise("j"), *matrices()), "tasks") == [1]
    on_device = ir_after("map_to_device", add_product, S.parallelise("j"), *matrices(), target="opencl")
    assert depths(on_device, "launch") == [1]


def test_a_short_loop_that_is_mapped_is_not_unrolled():
    args = numbers(40, 4), numbers(4)
    assert "mode=lanes" in ir_after("schedule_threads", weighted, S.parallelise("j").vectorise("j"), *args)


def test_a_group_stages_in_shared_memory_with_a_thread_for_each_iteration():
    function, schedule, make, _ = CASES["stage in shared memory"]
    compiled = ty.kernel(function, schedule=schedule).compile(*make(), target="opencl")
    assert compiled.config["threads_per_group"] == (8 * 16,)
    assert compiled.ir("map_to_device").count("space=shared") == 2


def test_a_temporary_gets_its_memory_and_layout():
    a = numbers(20, 30)
    assert 'text="t"' not in ir_after("fuse", through_temporary, None, a)
    assert re.search(r'alloc .*text="t"', ir_after("fuse", through_temporary, S.precompute("t"), a))
    fixed = S.fix("a.shape[0]", 20).fix("a.shape[1]", 30).layout("t", (1, 0), padding=3)
    assert f"[bits={30 * 23}]" in ir_after("flatten", through_temporary, fixed, a)


def test_distributed_loops_are_not_merged_again():
    def both(x, y, z):
        for i in range(len(x)):
            y[i] = x[i] + 1
            z[i] = x[i] * 2

    text = ir_after("merge_loops", both, S.distribute("i"), numbers(50), numbers(50), numbers(50))
    assert depths(text, "for") == [0, 0]


def refusal(function, schedule, *args, **options):
    with pytest.raises(ty.CompileError) as caught:
        ty.kernel(function, schedule=schedule, **options)(*args)
    return str(caught.value)


def test_an_illegal_step_shows_the_dependence():
    message = refusal(seidel, S.split("i", 4).reorder("j", "i_inner"), numbers(20, 20))
    assert "reorder('j', 'i_inner')" in message
    assert re.search(r"\(i_outer=0, i_inner=0, j=2\) writes element \[1, 2\] of `a`", message)
    assert "(i_outer=0, i_inner=1, j=1) reads it" in message
    assert message.count(f"line {seidel.__code__.co_firstlineno + 3}") == 2


def reads_ahead(x, y):
    for i in range(len(x)):
        x[i] += 1
    for i in range(len(x) - 1):
        y[i] = x[i + 1]


def feeds_back(x, y):
    for i in range(1, len(x)):
        x[i] = y[i - 1]
        y[i] = x[i] + 1


def running_total(x, y):
    s = 0.0
    for i in range(len(x)):
        s += x[i]
        y[i] = s


def changing_weights(a, x):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            w = x[j] * 2
            x[j] = a[i, j] + w


def ragged(starts, x):
    for i in range(len(starts) - 1):
        for j in range(starts[i], starts[i + 1]):
            x[j] = 1


def stops(x):
    for i in range(len(x)):
        if x[i] > 4:
            break
        x[i] = 0


def guarded(a):
    for i in range(a.shape[0]):
        if a[i, 0] > 2:
            for j in range(1, a.shape[1]):
                a[i, j] = 0


VECTORS = numbers(30), numbers(30)
SQUARE = numbers(30, 30), numbers(30)


@pytest.mark.parametrize(
    ("function", "schedule", "args", "words"),
    [
        (seidel, S.vectorise("j"), (numbers(20, 20),), "iterations of `j` cannot run at once.*i=1, j=1.*i=1, j=2"),
        (seidel, S.skew("j", "i").reorder("j", "i").parallelise("i"), (numbers(20, 20),), "cannot run at once"),
        (reads_ahead, S.fuse("i"), VECTORS, r"\(i=1\) updates element \[1\] of `x`, and then iteration \(i=0\) reads"),
        (feeds_back, S.distribute("i"), VECTORS, r"\(i=1\) writes element \[1\] of `y`"),
        (running_total, S.split_reduction("i", 4), VECTORS, "updates `s`, and then .* reads it"),
        (running_total, S.map("i", "group"), VECTORS, "`s`"),
        (changing_weights, S.precompute("w"), SQUARE, "what `w` reads may change"),
        (forward_solve, S.join("i", "j"), SQUARE, "the length of `j` changes with `i`"),
        (ragged, S.reorder("j", "i"), (np.arange(5), numbers(30)), "not affine"),
        (guarded, S.reorder("j", "i"), SQUARE[:1], "a branch"),
        (blur, S.unroll("i"), VECTORS, "give a factor"),
        (blur, S.split_reduction("i", 4), VECTORS, "does not accumulate"),
        (blur, S.distribute("i"), VECTORS, "only one statement"),
        (blur, S.fuse("i"), VECTORS, "only one such loop"),
        (blur, S.layout("x", (0,)), VECTORS, "not a temporary"),
        (blur, S.stage("z", at="i"), VECTORS, "no array `z`. Its arrays are `x`, `y`"),
        (blur, S.precompute("z"), VECTORS, "computes no number, `z`"),
        (blur, S.split("k", 4), VECTORS, r"no loop `k`.*loops at this step are `i` \(line \d+\)"),
        (blur, S.split("i", 4).vectorise("i"), VECTORS, "no loop `i`.*`i_outer`.*`i_inner`"),
        (blur, S.split("i#2", 4), VECTORS, "no loop `i#2`"),
        (blur, S.map("i", "group").map("i", "thread"), VECTORS, "mapped already"),
        (blur, S.assume("x[0] > 0"), VECTORS, "may depend only on sizes"),
        (two_passes, S.assume("len(t) > 0"), VECTORS, "'t', which is not a parameter"),
        (two_passes, S.stage("y", at="i"), VECTORS, "`y` is not used within `i`"),
        (two_passes, S.reorder("j", "i"), VECTORS, "do not lie one within another"),
        (reads_ahead, S.split("i", 4), VECTORS, r"several loops are named `i`.*`i#1` \(line \d+\), `i#2`"),
        (stops, S.split("i", 4), VECTORS[:1], "has a break"),
        (row_sums, S.skew("i", "j"), SQUARE, "`i` does not lie within `j`"),
        (row_sums, S.vectorise("i").vectorise("j"), SQUARE, "`j` lies within `i`, which runs on lanes"),
        (row_sums, S.stage("a", at="i").vectorise("i"), SQUARE, "cannot put `i` on lanes"),
        (through_temporary, S.layout("t", (0,)), SQUARE[:1], "`t` has 2 axes"),
    ],
)
def test_refusals(function, schedule, args, words):
    assert re.search(words, refusal(function, schedule, *args))


def test_a_copy_too_large_for_shared_memory_is_refused():
    schedule = S.stage("b", at="i").map("i", "group").map("j", "thread")
    with pytest.raises(ty.CompileError, match=r"`b_staged` is not known to fit"):
        ty.kernel(add_product, schedule=schedule).compile(*matrices(), target="opencl")


def test_accumulations_move_only_if_their_order_cannot_show(cpu):
    def grand_total(a, out):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                out[0] += a[i, j]

    swap = S.reorder("j", "i")
    cpu.agrees(grand_total, numbers(20, 30), numbers(1), schedule=swap)
    cpu.agrees(grand_total, numbers(20, 30, dtype=np.int32), numbers(1, dtype=np.int32), schedule=swap, reorder=False)
    assert "reorder=False" in refusal(grand_total, swap, numbers(20, 30), numbers(1), reorder=False)


def test_overlapping_arguments_are_a_dependence():
    x = numbers(40)
    kernel = ty.kernel(blur, schedule=S.vectorise("i"))
    kernel(x, x.copy())
    with pytest.raises(ty.CompileError, match="overlap in this call"):
        kernel(x[:-3], x[3:])
    assert "overlap in this call" in refusal(blur, S.split("i", 8).stage("x", at="i_outer"), x[:-3], x[3:])


def test_a_grid_loop_races_as_written():
    def shift(x):
        for i in ty.grid(len(x) - 1):
            x[i] = x[i + 1]

    with pytest.raises(ty.RaceError):
        ty.kernel(shift, schedule=S.split("i", 8).unroll("i_inner"))(numbers(30))


def test_a_promise_of_independence_is_kept(cpu):
    def scatter(places, a):
        for i in ty.grid(len(places), independent=True):
            a[places[i]] = i

    cpu.agrees(scatter, np.arange(50)[::-1], numbers(50), schedule=S.split("i", 8).reorder("i_inner", "i_outer"))


@pytest.mark.parametrize("schedule", [S.reorder("j", "i"), S.join("i", "j")], ids=repr)
def test_checks_between_loops_survive(backend, schedule):
    a = numbers(5, 20)
    for rows in ([4, -5, 2], [4, 5, 2]):
        backend.agrees(gather_rows, a, np.array(rows), numbers(3, 20), schedule=schedule)
    backend.agrees(gather_rows, a, np.array([4, 5, 2]), numbers(3, 0), schedule=schedule)


def test_an_assumption_is_tested_at_each_call():
    def scale(x, factor):
        return x * factor

    kernel = ty.kernel(scale, schedule=S.assume("len(x) % 4 == 0").fix("factor", 3))
    for size in (20, 40):
        np.testing.assert_array_equal(kernel(numbers(size), 3), numbers(size) * 3)
        with pytest.raises(ValueError, match=r"breaks the schedule's step assume\('len\(x\) % 4 == 0'\)"):
            kernel(numbers(size + 1), 3)
        with pytest.raises(ValueError, match=r"fix\('factor', 3\)"):
            kernel(numbers(size), 4)


def test_kernels_that_differ_only_in_schedule_get_their_own_code():
    args = numbers(40), numbers(40)
    binaries = {ty.kernel(blur, schedule=S.vectorise("i", lanes=lanes)).compile(*args).binary for lanes in (2, 4)}
    assert len(binaries) == 2


def test_a_schedule_is_a_value():
    first = S.split("i", 64)
    second = first.vectorise("i_inner")
    assert (S, first) == (ty.Schedule(), ty.Schedule().split("i", 64))
    assert pickle.loads(pickle.dumps(second)) == copy.deepcopy(second) == second != first
    assert len({first, second, S.split("i", 64)}) == 2
    assert repr(second) == "Schedule().split('i', 64).vectorise('i_inner')"
    with pytest.raises(AttributeError):
        first.steps = ()


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda: S.split("i", 0), ValueError),
        (lambda: S.split("i", 2**70), ValueError),
        (lambda: S.split("i", 2.5), TypeError),
        (lambda: S.split(0, 4), TypeError),
        (lambda: S.reorder("i", "i"), ValueError),
        (lambda: S.peel("i"), ValueError),
        (lambda: S.vectorise("i", lanes=3), ValueError),
        (lambda: S.map("i", "warp"), ValueError),
        (lambda: S.layout("t", (0, 0)), ValueError),
        (lambda: S.fix("dt", math.nan), ValueError),
        (lambda: S.assume("n >"), SyntaxError),
        (lambda: ty.kernel(blur, schedule="split"), TypeError),
    ],
)
def test_mistakes_show_when_the_schedule_is_built(mistake, error):
    with pytest.raises(error):
        mistake()


def test_the_guide_runs(tmp_path):
    guide = (Path(__file__).parents[2] / "docs" / "schedules.md").read_text(encoding="utf-8")
    script = tmp_path / "guide.py"
    script.write_text("".join(re.findall(r"```python\n(.*?)```", guide, re.DOTALL)))
    assert (runpy.run_path(str(script))["c"] == 60).all()
