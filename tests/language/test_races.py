"""Parallel loops are free of races or refused, and range loops keep their meaning."""

import numpy as np
import pytest

import tilery as ty


def modes(function, *arguments):
    """Of the loops, outermost first."""
    lines = ty.kernel(function).compile(*arguments).ir("resolve_races").splitlines()
    return ["parallel" if "mode=parallel" in line else "serial" for line in lines if line.lstrip().startswith("for ")]


def pull(a, k):
    for i in ty.grid(len(a) - k):
        ahead = a[i + k]
        a[i] = ahead + 1


def test_the_error_shows_both_accesses_and_two_iterations(backend):
    with pytest.raises(ty.RaceError) as caught:
        backend.kernel(pull)(np.arange(40), 3)
    for part in ("(i=3) and (i=0)", "element [3] of `a`", "a[i] = ahead + 1", "ahead = a[i + k]", "^", "range()"):
        assert part in str(caught.value)


def test_a_conflict_that_depends_on_an_argument_is_judged_at_each_call(backend):
    kernel = backend.kernel(pull)
    for k in (0, 20, 33):
        backend.agrees(pull, np.arange(40), k)
        with pytest.raises(ty.RaceError):
            kernel(np.arange(40), 19)


def test_a_run_time_stride(backend):
    def spread(a, n, stride):
        for i in ty.grid(n):
            a[i * stride] = i

    kernel = backend.kernel(spread)
    backend.agrees(spread, np.zeros(100, np.int64), 30, 3)
    with pytest.raises(ty.RaceError, match=r"\(i=0\) and \(i=1\)"):
        kernel(np.zeros(100, np.int64), 30, 0)


def interleaved(a):
    for i in ty.grid(len(a) // 2):
        a[2 * i, 0] = a[2 * i + 1, 0]


def symmetrise(a):
    for i, j in ty.grid(len(a), len(a)):
        if j < i:
            a[i, j] = a[j, i]


def flattened(a):
    n, m = a.shape
    flat = np.zeros(n * m, a.dtype)
    for i, j in ty.grid(n, m):
        flat[i * m + j] = a[i, j]
    return flat


def unflattened(a):
    n, m = a.shape
    for p in ty.grid(n * m):
        a[p // m, p % m] = p


def rotated(a):
    for i in ty.grid(len(a)):
        a[(i + 1) % len(a), 0] = i


def one_writer(a):
    for i in ty.grid(len(a)):
        if i == 5:
            a[0, 0] = i


def running_sums(a):
    for i in ty.grid(len(a)):
        for j in range(1, a.shape[1]):
            a[i, j] += a[i, j - 1]


def reused_names(a):
    for i in ty.grid(len(a)):
        t = a[i, 0]
        a[i, 1] = t
    for i in ty.grid(len(a)):
        t = a[i, 2]
        if t % 2:
            t = t + 1
        a[i, 3] = t


def blocks(a):
    k = len(a) // 9
    for i in ty.grid(len(a) // k + 1):
        a[i * k : (i + 1) * k] += i


def red_black(a):
    for i in ty.grid((1, len(a) - 1)):
        for j in range(1 + i % 2, a.shape[1] - 1, 2):
            a[i, j] = a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]


def rows_by_tile(a):
    for t in ty.tile(len(a)):
        a[t, 1:] = a[t, :-1]


@pytest.mark.parametrize(
    "function",
    [
        interleaved,
        symmetrise,
        flattened,
        unflattened,
        rotated,
        one_writer,
        running_sums,
        reused_names,
        blocks,
        red_black,
        rows_by_tile,
    ],
)
def test_loops_without_races_run(backend, function):
    backend.agrees(function, np.arange(37 * 37).reshape(37, 37))


def transposed_in_place(a):
    for i, j in ty.grid(len(a), len(a)):
        a[i, j] = a[j, i]


def inner_axis_collides(a):
    for i, j in ty.grid(*a.shape):
        a[i, j // 2] = j


def wraps_onto_itself(a):
    for i in ty.grid(len(a) + 1):
        a[i - 1, 0] = i


def halo_in_place(a):
    for t in ty.tile(len(a) - 1):
        a[t] = a[t + 1]


def last_one_wins(a):
    last = 0
    for i in ty.grid(len(a)):
        last = i
    return last


def reads_its_sum(a):
    total = a[0, 0]
    for i in ty.grid(len(a)):
        total += a[i, 1]
        a[i, 2] = total


def mixes_accumulations(a):
    for i in ty.grid(len(a)):
        a[0, 0] += i
        a[0, 0] *= 2


def shares_scratch(a):
    scratch = np.zeros(a.shape[1], a.dtype)
    for i in ty.grid(len(a)):
        scratch[:] = a[i]
        a[i] = scratch[::-1]


@pytest.mark.parametrize(
    "function",
    [
        transposed_in_place, inner_axis_collides, wraps_onto_itself, halo_in_place, last_one_wins, reads_its_sum,
        mixes_accumulations, shares_scratch,
    ],
)  # fmt: skip
def test_races_are_refused_before_anything_is_written(backend, function):
    a = np.ones((37, 37), np.int64)
    with pytest.raises(ty.RaceError):
        backend.kernel(function)(a)
    assert (a == 1).all()


def test_a_scatter_needs_a_promise(backend):
    def scatter(out, keys):
        for i in ty.grid(len(keys)):
            out[keys[i]] = i

    def promised(out, keys):
        for i in ty.grid(len(keys), independent=True):
            out[keys[i]] = i

    arguments = np.zeros(100, np.int64), np.random.default_rng(0).permutation(100)
    with pytest.raises(ty.RaceError, match="independent=True"):
        backend.kernel(scatter)(*arguments)
    backend.agrees(promised, *arguments)


def test_a_promise_does_not_cover_a_proven_collision(backend):
    def promised(a):
        for i in ty.grid(len(a), independent=True):
            a[i // 2] = i

    kernel = backend.kernel(promised)
    backend.agrees(promised, np.ones(1))
    with pytest.raises(ty.RaceError, match=r"\(i=0\) and \(i=1\)"):
        kernel(np.ones(40))


def test_accumulations_lose_nothing(backend):
    def tally(keys, counts, tops):
        total = keys[0]
        for i in ty.grid(len(keys)):
            counts[keys[i] % 7] += 1
            tops[keys[i] % 3] = max(tops[keys[i] % 3], keys[i])
            total += keys[i]
        return total

    keys = np.random.default_rng(0).integers(1000, size=100_000)
    backend.agrees(tally, keys, np.zeros(7, np.int64), np.zeros(3, np.int64))


def test_without_reordering_floats_accumulate_in_order(backend):
    def deposit(x, bins):
        total = x[0]
        for i in ty.grid(len(x)):
            bins[i % 3] += x[i]
            total += x[i]
        return total

    x = np.random.default_rng(0).standard_normal(50_000, np.float32)
    ours, theirs = np.zeros(3, np.float32), np.zeros(3, np.float32)
    assert backend.kernel(deposit, reorder=False)(x, ours) == deposit(x, theirs)
    np.testing.assert_array_equal(ours, theirs)


def test_a_conflict_from_overlapping_arguments_says_so(backend):
    def mirror(source, target):
        for i in ty.grid(len(target)):
            target[i] = source[len(target) - 1 - i]

    kernel = backend.kernel(mirror)
    a = np.arange(41)
    backend.agrees(mirror, a, a.copy())
    for source, target in [(a, a), (a[1:], a[:-1])]:
        with pytest.raises(ty.RaceError, match="overlap in this call"):
            kernel(source, target)


def relax(a):
    for i in range(1, len(a)):
        for j in range(a.shape[1]):
            a[i, j] += a[i - 1, j]


def scan_rows(a):
    for i in range(len(a)):
        for j in range(1, a.shape[1]):
            a[i, j] += a[i, j - 1]


def eliminate(a):
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            a[i, k + 1 :] -= a[i, k] * a[k, k + 1 :]


@pytest.mark.parametrize(
    ("function", "expected"),
    [(relax, ["serial", "parallel"]), (scan_rows, ["parallel", "serial"]), (eliminate, ["serial", "parallel"])],
)
def test_range_loops_run_in_parallel_where_that_is_the_same(backend, function, expected):
    a = np.random.default_rng(0).integers(9, size=(67, 67), dtype=np.uint32)
    assert modes(function, a) == expected
    backend.agrees(function, a)
