"""Arrays whose elements are vectors or matrices: local arrays, rows at computed places, and atomics."""

import numpy as np
import pytest

import tilery as ty

THREE_KINDS = pytest.mark.parametrize("backend", ["cpu", "opencl", "cuda"], indirect=True)


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def integers(low, high, *shape, dtype=np.int32):
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def local_matrix(a, picks):
    out = np.empty_like(a)
    for p in ty.grid(len(a)):
        m = a[p].copy()
        for k in range(len(picks)):
            row, column = picks[k, p]
            if m[row, column] > 0:
                m[column, row] += m[row, k % len(m)]
            else:
                m[k % len(m)] = m[row] * 0.5
        out[p] = m
    return out


@pytest.mark.parametrize("size", [3, 5, 9])
def test_run_time_indices_into_a_local_matrix(backend, size):
    backend.agrees(local_matrix, normal(37, size, size), integers(-size, size, 20, 37, 2))


def tree_sums(values, starts):
    out = np.empty(len(starts), values.dtype)
    for p in ty.grid(len(starts)):
        stack = np.empty(40, np.int32)
        stack[0] = starts[p]
        depth = 1
        total = values.dtype.type(0)
        while depth > 0:
            depth -= 1
            node = stack[depth]
            total += values[node]
            for child in range(2 * node + 1, min(2 * node + 3, len(values))):
                stack[depth] = child
                depth += 1
        out[p] = total
    return out


def test_a_stack_for_each_element(backend):
    backend.agrees(tree_sums, integers(0, 99, 300, dtype=np.int64), integers(0, 300, 101))


def test_loops_with_local_arrays_run_in_lanes():
    for function, args in (
        (local_matrix, (normal(37, 5, 5), integers(0, 5, 20, 37, 2))),
        (tree_sums, (normal(300), integers(0, 300, 101))),
    ):
        assert "in a copy per lane" in str(ty.kernel(function).explain(*args))


def test_an_index_outside_a_local_matrix(backend):
    picks = integers(0, 5, 20, 37, 2)
    picks[11, 30, 1] = 5
    backend.agrees(local_matrix, normal(37, 5, 5), picks)


def test_local_arrays_that_lanes_share_or_update_atomically(backend):
    def modes(keys):
        out = np.empty((len(keys), 2), np.int32)
        for p in ty.grid(len(keys)):
            counts, squares = np.zeros(30, np.int32), np.zeros(30, np.int32)
            last = np.int32(0)
            for k in range(keys.shape[1]):
                squares[k % 30] += k * k
                last = ty.atomic_add(counts, keys[p, k], 1) + ty.atomic_cas(counts, k % 30, 2, 0)
            out[p] = counts[keys[p, 0]] + last, squares[keys[p, 1]]
        return out

    backend.agrees(modes, integers(0, 30, 50, 70))


def gather_rows(table, picks):
    out = np.zeros((len(picks), table.shape[1]), table.dtype)
    for p in ty.grid(len(picks)):
        first = table[picks[p] % len(table)]
        if picks[p] < len(table):
            out[p] = first + table[picks[p], ::-1]
    return out


@pytest.mark.parametrize(("width", "dtype"), [(2, np.int8), (3, np.float32), (4, np.float64), (9, np.float64)])
def test_rows_at_computed_places(backend, width, dtype):
    picks = integers(-50, 70, 203)
    picks[20:60] = 10**9
    backend.agrees(gather_rows, (9 * normal(50, width)).astype(dtype), picks)


def test_rows_of_views(cpu):
    picks = integers(-50, 70, 203)
    for table in (normal(50, 8)[::-1, 5:], normal(50, 8)[:, ::2], normal(4, 50).T):
        cpu.agrees(gather_rows, table, picks)


def test_a_row_that_changes_between_its_reads(cpu):
    def shift(table, order):
        for p in ty.grid(len(order), independent=True):
            row = order[p]
            table[row, 1] = table[row, 0] + 1
            table[row, 2] = table[row, 1] + table[row, 3]

    cpu.agrees(shift, normal(100, 4), np.random.default_rng(0).permutation(100))


def test_records_under_a_condition(backend):
    def reflect(f, solid):
        for p in ty.grid(len(f)):
            if solid[p]:
                f[p] = np.sqrt(np.abs(f[p].T))

    for count in (1, 16, 101):
        backend.agrees(reflect, normal(count, 3, 3), normal(count) > 0)


def deposit(grid, peaks, cells, values):
    total = values.dtype.type(0)
    for p in ty.grid(len(cells)):
        i, j = cells[p]
        for k in range(2):
            grid[i, j - k] += (k + 1) * values[p]
        if values[p, 0] > 0:
            grid[j, i, 1:] -= values[p, 1:]
            peaks[i] = np.maximum(peaks[i], values[p, 0])
        grid[0, 0, 0] += 1
        total += values[p, -1]
    return total


@pytest.mark.parametrize(("width", "dtype"), [(3, np.float32), (4, np.float64), (11, np.int32)])
@pytest.mark.parametrize("count", [101, 6001])
def test_scattering_rows(backend, count, width, dtype):
    grid, peaks = np.ones((9, 9, width), dtype), np.zeros(9, dtype)
    backend.agrees(deposit, grid, peaks, integers(0, 9, count, 2), integers(-9, 9, count, width, dtype=dtype))


def test_scattering_into_views(cpu):
    cells, values = integers(0, 9, 6001, 2), integers(-9, 9, 6001, 4, dtype=np.float32)
    cpu.agrees(deposit, np.ones((4, 9, 18), np.float32).T[::-2], np.zeros(9, np.float32), cells, values)
    cells[5000] = 9
    cpu.agrees(deposit, np.ones((9, 9, 4), np.float32), np.zeros(9, np.float32), cells, values)


def test_threads_scatter_into_copies():
    args = normal(9, 9, 4), normal(9), integers(0, 9, 6001, 2), normal(6001, 4)
    assert "a copy of its own" in str(ty.kernel(deposit).explain(*args))


@THREE_KINDS
def test_atomics_on_matrices(backend):
    def combine(sums, lows, highs, bits, cells, values):
        for p in ty.grid(len(cells)):
            ty.atomic_add(sums, cells[p], values[p])
            ty.atomic_min(lows, cells[p], values[p])
            ty.atomic_max(highs, (cells[p], 1), values[p, 0])
            ty.atomic_xor(bits, cells[p], values[p].astype(np.int32))

    arrays = [np.zeros((7, 2, 3), dtype) for dtype in (np.float32, np.float64, np.float32, np.int32)]
    backend.agrees(combine, *arrays, integers(0, 7, 500), integers(-99, 99, 500, 2, 3, dtype=np.float32))


def swap_each(a, expected, values):
    old = np.empty_like(a)
    for p in ty.grid(len(a)):
        old[p] = ty.atomic_cas(a, p, expected[p], values[p])
    return old


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float16, np.uint32, np.float64])
@THREE_KINDS
def test_compare_and_swap(backend, dtype):
    a, expected, values = integers(0, 3, 3, 67, 2, 2, dtype=dtype)
    backend.agrees(swap_each, a, expected, values, tolerance=0)


def test_compare_and_swap_compares_bits(cpu):
    a = np.array([np.nan, 0.0, -0.0], np.float32)
    cpu.kernel(swap_each)(a, np.array([np.nan, -0.0, -0.0], np.float32), np.ones(3, np.float32))
    assert a.tolist() == [1, 0, 1]


def test_a_hash_set_by_compare_and_swap(backend):
    def insert(table, keys):
        added = 0
        for p in ty.grid(len(keys)):
            slot = keys[p] * 7 % len(table)
            while True:
                found = ty.atomic_cas(table, slot, -1, keys[p])
                if found == -1 or found == keys[p]:
                    break
                slot = (slot + 1) % len(table)
            added += int(found == -1)
        return added

    table, keys = np.full(4001, -1, np.int32), integers(0, 3000, 200_000) * 1013
    assert backend.kernel(insert)(table, keys) == len(np.unique(keys))
    np.testing.assert_array_equal(np.sort(table[table >= 0]), np.unique(keys))


def test_updates_of_some_fields_of_records(backend):
    def push(state, force, dt):
        for p in ty.grid(len(state)):
            state[p, 1:4] += dt * force[p]
            force[p, ::2] = state[p, 0]

    backend.agrees(push, normal(101, 5), normal(101, 3), 0.5)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_neighbours_on_a_periodic_or_clamped_axis(backend, dtype):
    def stream(f, shifts):
        count, width = f.shape
        pulled, pushed = np.zeros_like(f), np.zeros_like(f)
        for x in ty.grid(width, independent=True):
            for k in range(count):
                pulled[k, x] = f[k, (x - shifts[k]) % width] + f[k, min(max(x + shifts[k], 0), width - 1)]
                if f[k, x] > -1 and abs(shifts[k]) < width:
                    pushed[k, (x + shifts[k]) % width] = f[k, x - abs(shifts[k])]
        return pulled, pushed

    for width in (5, 203):
        backend.agrees(stream, normal(7, width), np.array([0, 1, -1, 17, -203, 400, -1000], dtype))


def test_remainders_by_one_divisor(cpu):
    x = np.concatenate([np.arange(-20, 40), np.repeat([-(2**63), -(2**63) + 3, 2**63 - 1, 2**62], 16)])
    for divisor in (0, 1, -1, 13, -13, 2**62 + 5, 2**63 - 1, -(2**63)):
        cpu.agrees(remainder, x, divisor)


def remainder(x, divisor):
    return x % divisor


def test_threads_scatter_into_an_array_whose_size_is_computed(cpu):
    def counts(keys):
        out = np.zeros(keys.max() + 1, np.int32)
        for key in keys:
            out[key] += 1
        return out

    for high in (100, 1_000_000):
        cpu.agrees(counts, integers(0, high, 50_000))


@pytest.mark.parametrize("backend", ["opencl", "cuda"], indirect=True)
@pytest.mark.parametrize(("side", "dtype"), [(3, np.float32), (4, np.float32), (2, np.float64), (5, np.int8)])
def test_records_that_a_group_stores_together(backend, side, dtype):
    def update(f, sums):
        for p in ty.grid((1, len(f))):
            square = f[p] @ f[p].T
            f[p], sums[p - 1] = square, square + 1

    args = integers(-3, 4, 1001, side, side, dtype=dtype), np.zeros((1001, side, side), dtype)
    config = {"staged_records": 64}
    assert "stored together" in str(ty.kernel(update, config=config).explain(*args, target="cuda:sm_80"))
    backend.agrees(update, *args, config=config)


def test_device_threads_move_records_as_whole_vectors():
    def transposed(f):
        out = np.empty_like(f)
        for p in ty.grid(len(f)):
            out[p] = f[p].T
        return out

    code = ty.kernel(transposed, config={"staged_records": 0}).compile(normal(1 << 17, 3, 3), target="cuda:sm_80").ir()
    aligned = [line for line in code.splitlines() if "flags=32" in line]
    assert [sum(name in line for line in aligned) for name in ("load_lanes", "store_lanes")] == [9, 9]


@THREE_KINDS
def test_many_records_and_their_checks(backend):
    f = normal((1 << 16) + 3, 3, 3) / 8 + np.eye(3, dtype=np.float32)
    backend.agrees(inverses, f)
    f[40_001] = 0
    backend.agrees(inverses, f)


def inverses(f):
    return np.linalg.inv(f)


def test_larger_matrices_stay_in_registers(cpu):
    def symmetric_products(a):
        out = np.empty_like(a)
        for p in ty.grid(len(a)):
            m = a[p] @ a[p]
            out[p] = m + m.T
        return out

    cpu.agrees(symmetric_products, normal(37, 5, 5))
    assert "a interleaved, out interleaved" in str(ty.kernel(symmetric_products).explain(normal(37, 5, 5)))
