"""`range` loops keep their meaning however the compiler rearranges them."""

import numpy as np
import pytest

import tilery as ty
from bench.loop_kernels import LOOP_KERNELS


def normal(*shape, dtype=np.float64):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def scheduled(function, *args):
    return ty.kernel(function).compile(*args, target="cpu:x86-64-v4").ir("schedule_threads")


@pytest.mark.parametrize("name", LOOP_KERNELS)
def test_textbook_algorithms(backend, name):
    kernel = LOOP_KERNELS[name]
    function = kernel.make(range)
    for size in (37, 19):
        backend.agrees(function, *kernel.inputs(np.random.default_rng(size), size))


@pytest.mark.parametrize("name", [name for name in LOOP_KERNELS if name != "gauss_seidel"])
def test_textbook_algorithms_are_vectorised(name):
    kernel = LOOP_KERNELS[name]
    assert (
        "mode=lanes" in scheduled(kernel.make(range), *kernel.inputs(np.random.default_rng(0), 100)).split("for", 2)[2]
    )


def add_a_pivot(a, k):
    for i in range(len(a)):
        a[i] = a[i] + a[k] + 1


def test_iterations_after_a_pivot_see_its_new_value(backend):
    for k in (0, 20, 49, -3, 50):
        backend.agrees(add_a_pivot, np.arange(50), k)
    assert "mode=lanes" in scheduled(add_a_pivot, np.arange(50), 20)


def test_two_pivots_keep_their_order(backend):
    def add_two_pivots(a, k, m):
        for i in range(len(a)):
            a[i] = a[k] - 2 * a[m] + i

    backend.agrees(add_two_pivots, np.arange(50), 30, 7)


def test_shortest_paths_with_negative_cycles(backend):
    edges = np.random.default_rng(0).integers(-1, 9, (19, 19))
    backend.agrees(LOOP_KERNELS["floyd_warshall"].make(range), edges)


def nine_points(u):
    for i in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            u[i, j] = (u[i - 1, j + 1] + 2 * u[i - 1, j - 1] + 3 * u[i, j - 1] + u[i + 1, j - 1] + u[i, j + 1]) % 1009


def edit_distance(table, a, b):
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + (a[i - 1] != b[j - 1]))


def looks_far_ahead(u):
    for i in range(1, u.shape[0]):
        for j in range(1, u.shape[1] - 5):
            u[i, j] = (u[i - 1, j + 5] + u[i, j - 1]) % 1009


def test_recurrences_in_two_directions(backend):
    rng = np.random.default_rng(0)
    for shape in ((27, 21), (2, 18), (10, 40)):
        backend.agrees(nine_points, rng.integers(0, 99, shape))
        backend.agrees(looks_far_ahead, rng.integers(0, 99, shape))
    backend.agrees(
        edit_distance, np.add.outer(np.arange(24), np.arange(31)), rng.integers(0, 3, 23), rng.integers(0, 3, 30)
    )


def down_columns(a):
    for j in range(a.shape[1]):
        for i in range(1, a.shape[0]):
            a[i, j] += a[i - 1, j]


def along_rows(a):
    for j in range(1, a.shape[1]):
        for i in range(a.shape[0]):
            a[i, j] += a[i, j - 1]


def against_the_diagonal(a):
    for j in range(1, a.shape[1]):
        for i in range(a.shape[0] - 1):
            a[i, j] += a[i + 1, j - 1]


@pytest.mark.parametrize("function", [down_columns, along_rows, against_the_diagonal])
def test_nests_in_either_order(backend, function):
    a = np.random.default_rng(0).integers(0, 9, (23, 35))
    backend.agrees(function, a)
    backend.agrees(function, np.asfortranarray(a))


def test_a_sweep_along_rows_is_one_launch():
    compiled = ty.kernel(along_rows).compile(normal(50, 60), target="opencl")
    assert "for" not in compiled.ir("lane").split("body {")[1].split("launch")[0]


def test_an_element_is_only_touched_if_a_loop_updates_it(backend):
    def add_positives(total, x):
        for i in range(len(x)):
            if x[i] > 0:
                total[0] += x[i]

    def add_all(total, x, n):
        for i in range(n):
            total[0] += x[i]

    backend.agrees(add_positives, np.ones(1), normal(100))
    backend.agrees(add_positives, np.ones(0), -np.ones(100))
    backend.agrees(add_positives, np.ones(0), np.ones(100))
    backend.agrees(add_all, np.ones(0), normal(100), 0)
    backend.agrees(add_all, np.array([-0.0]), np.full(100, -0.0), 100, tolerance=0)


def test_an_accumulated_element_that_the_loop_also_reads(backend):
    def add_to_one(a, k):
        for i in range(len(a)):
            a[k] += a[i]

    backend.agrees(add_to_one, np.arange(40), 11)


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
def test_transposed_operands(backend, dtype):
    def combine(a, b, c):
        return a + np.swapaxes(b, -1, -2) * c.T

    a, b, c = (9 * normal(*shape) for shape in ((2, 70, 131), (2, 131, 70), (131, 70)))
    backend.agrees(combine, a.astype(dtype), b.astype(dtype), c.astype(dtype))


def histograms(keys, weights, counts, largest):
    total = 0
    for i in range(keys.shape[0]):
        for j in range(keys.shape[1]):
            counts[keys[i, j]] += 1
            largest[keys[i, j] % 3] = max(largest[keys[i, j] % 3], weights[i, j])
            total += weights[i, j]
    return total


def histogram_at(keys, weights, counts, _):
    np.add.at(counts, keys, weights)


def histogram_in_a_grid(keys, weights, counts, largest):
    for i, j in ty.grid(*keys.shape):
        counts[keys[i, j]] += weights[i, j]
        weights[i, j] = keys[i, j] + largest[0]


def ranks_so_far(keys, weights, counts, _):
    for i in range(keys.shape[0]):
        for j in range(keys.shape[1]):
            counts[keys[i, j]] += 1
            weights[i, j] = counts[keys[i, j]]


@pytest.mark.parametrize("function", [histograms, histogram_at, histogram_in_a_grid, ranks_so_far])
def test_accumulating_at_computed_places(backend, function):
    rng = np.random.default_rng(0)
    for shape in ((211, 173), (3, 20)):
        keys, weights = rng.integers(-19, 19, shape), rng.integers(-99, 0, shape)
        backend.agrees(function, keys, weights, np.arange(19), np.full(3, -50))


def test_a_long_histogram_has_a_copy_per_thread_on_a_cpu_and_atomics_on_a_device():
    args = np.zeros((1000, 1000), int), np.zeros((1000, 1000), int), np.arange(19), np.arange(3)
    for function in (histograms, histogram_at):
        assert "tasks" in scheduled(function, *args)
        assert "mode=parallel" in ty.kernel(function).compile(*args, target="opencl").ir("share_accumulations")


def two_buffers(old, new, steps):
    for t in range(3, 3 + 2 * steps, 2):
        for i in range(1, len(old) - 1):
            new[i] = (old[i - 1] + old[i + 1] + t) % 1009
        old, new = new, old
    return old


def three_buffers(start, _, steps):
    before, now, after = start.copy(), start + 1, np.zeros_like(start)
    peak = np.int64(0)
    for _ in range(steps):
        after[1:-1] = (now[2:] + now[:-2] - before[1:-1]) % 1009
        peak += after.max()
        before, now, after = now, after, before
    return now, peak


@pytest.mark.parametrize("function", [two_buffers, three_buffers])
def test_time_steps_that_exchange_buffers(backend, function):
    for steps in (7, 6, 0, 2, -1):
        backend.agrees(function, np.arange(50), np.arange(50) * 2, steps)
    assert "alloc" not in scheduled(two_buffers, np.arange(50), np.arange(50), 7)


def sparse_rows(starts, stops, values, x):
    y = np.zeros(len(starts), x.dtype)
    for i in range(len(y)):
        for k in range(starts[i], stops[i]):
            y[i] += values[k] * x[60 - k]
    return y


def test_rows_whose_bounds_are_data(backend):
    values, x = np.arange(50), np.arange(70) % 7
    for start, stop in ((0, 50), (49, 50), (50, 50), (-9, 30), (30, 51), (-10, 3), (2**62, 2**62 + 3), (9, 2)):
        backend.agrees(sparse_rows, np.array([3, start, 0]), np.array([40, stop, 1]), values, x)
    backend.agrees(sparse_rows, np.array([0]), np.array([65]), np.arange(70), x)
    assert "flags=256" in scheduled(sparse_rows, values, values, values, x)


def test_the_least_of_many_sizes_leaves_the_analysis_its_budget(cpu):
    def mix(a, b, c, v, w):
        n = min(a.shape[0], a.shape[1], b.shape[0], b.shape[1], c.shape[0], c.shape[1], len(v), len(w))
        for j in range(2, n - 2):
            for i in range(2, n - 2):
                a[i, j] += a[i - 1, j] + b[n - 1 - j, i - 2] + c[i + 2, n - j] + v[n - 1 - i] + w[j - 2]
                b[n - 1 - j, i] = c[j, i + 1] - v[i - 1]

    rng = np.random.default_rng(0)
    for sizes in rng.integers(20, 30, (4, 8)):
        args = [rng.integers(0, 99, shape) for shape in np.split(sizes, [2, 4, 6, 7])]
        cpu.agrees(mix, *args)
    remarks = ty.kernel(mix).explain(*args).remarks
    assert not [remark for remark in remarks if remark.verdict in ("checked", "proven per launch")]
    assert ("proven", "loop j") in {(remark.verdict, remark.subject) for remark in remarks}


def test_a_small_histogram_is_private_to_each_thread():
    def count(keys, bins):
        for i in range(len(keys)):
            bins[keys[i]] += 1

    remarks = ty.kernel(count).explain(np.zeros(1 << 22, int), np.zeros(99, int), target="cpu:x86-64-v4").remarks
    of_the_loop = [remark for remark in remarks if remark.subject == "loop i"]
    assert any("copy of its own" in remark.text for remark in of_the_loop)
