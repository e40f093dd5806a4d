import numpy as np
import pytest

import tilery as ty
from language.samples import integers, normal


def test_ranges(backend):
    def visit(out, start, stop, step):
        count = 0
        for i in range(start, stop, step):
            out[i] = count
            count += 1
        return count

    for bounds in [(0, 50, 1), (3, 47, 4), (49, -1, -3), (5, 5, 1), (9, 2, 1), (0, 51, 1), (0, 5, 0)]:
        backend.agrees(visit, np.zeros(50, np.int64), *bounds)


def test_a_loop_carried_dependence_keeps_its_order(backend):
    def running(x):
        for i in range(1, len(x)):
            x[i] = x[i - 1] * 3 + x[i]

    backend.agrees(running, np.arange(300))


def test_branches(backend):
    def classify(x, out):
        for i in range(len(x)):
            if x[i] < -1:
                kind = 0
            elif x[i] < 1 and (i == 0 or x[i - 1] > 0):
                kind = 1
                out[i, 1] = 5
            else:
                kind = 2 if i + 1 < len(x) and x[i + 1] > 0 else 3
            out[i, 0] = kind

    backend.agrees(classify, normal(77), np.zeros((77, 2), np.int32))


def test_while_in_a_parallel_loop(backend):
    def collatz(starts, steps):
        for p in ty.grid(len(starts)):
            n, count = starts[p], 0
            while n != 1:
                n = n // 2 if n % 2 == 0 else 3 * n + 1
                count += 1
            steps[p] = count

    backend.agrees(collatz, np.arange(1, 200), np.zeros(199, np.int32))


def test_break_continue_and_else(backend):
    def scan(x, out):
        for p in ty.grid(len(x)):
            if p % 7 == 0:
                continue
            total = 0
            for k in range(x.shape[1]):
                if x[p, k] % 2 == 0:
                    if x[p, k] == 0:
                        break
                    if k > 3:
                        continue
                total += x[p, k]
            else:
                total = -total
            out[p] = total * 100 + k

    backend.agrees(scan, integers(0, 20, 60, 25), np.zeros(60, np.int64))


def test_early_return(backend):
    def find(x, wanted):
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                if x[i, j] == wanted:
                    return i, j
        return -1, -1

    for wanted in (0, 345, 9999):
        backend.agrees(find, np.arange(600).reshape(20, 30), wanted)


def test_a_loop_that_only_return_leaves(backend):
    def bisect(x, wanted):
        low, high = 0, len(x)
        while True:
            if low >= high:
                return low
            middle = (low + high) // 2
            if x[middle] < wanted:
                low = middle + 1
            else:
                high = middle

    backend.agrees(bisect, np.arange(100.0), 41.5)


def test_returning_different_arrays(backend):
    def by_data(x):
        if x.sum() > 0:
            return x * 2
        return -x

    def by_argument(x, flag):
        if flag:
            return x[:2], None
        return x.sum(), "total"

    for sign in (1, -1):
        backend.agrees(by_data, sign * np.arange(30.0))
        backend.agrees(by_argument, np.arange(30.0), sign > 0)


def test_an_accumulator_takes_the_type_that_it_meets(backend):
    def totals(x):
        total, best, row = 0.0, -np.inf, 0
        for i in range(len(x)):
            total = total + x[i, 0] - x[i, 1]
            best = max(best, x[i, 2])
            row += x[i]
        return total, best, row

    backend.agrees(totals, normal(100, 20) + np.arange(20, dtype=np.float32))


def test_names_swap(backend):
    def fibonacci(n):
        pair = (0, 1)
        a, b = 0, 1
        for _ in range(n):
            pair = (pair[1], pair[0] + pair[1])
            a, b = b, a + b
        return pair, a

    for n in (0, 40):
        backend.agrees(fibonacci, n)


def test_a_name_that_may_be_unbound(backend):
    def last_positive(x):
        for i in range(len(x)):
            if x[i] > 0:
                found = x[i]
        return found

    backend.agrees(last_positive, np.array([1, -2, 3, -4]))
    backend.agrees(last_positive, np.array([-1, -2]))


def test_a_dead_name_may_change_type(cpu):
    def reuse(x):
        t = x.sum()
        for i in ty.grid(len(x)):
            t = i
            x[i] = t
        t = "done"
        return t

    cpu.agrees(reuse, normal(40))


def test_arrays_carried_across_iterations(backend):
    def recurrence(x, steps):
        older, newer = x, x + 1
        for _ in range(steps):
            older, newer = newer, older + newer
        return older, newer

    for steps in (0, 1, 40):
        backend.agrees(recurrence, np.arange(45), steps)


def test_double_buffering(backend):
    def diffuse(start, steps):
        u, v = start.copy(), np.zeros_like(start)
        for _ in range(steps):
            v[1:-1] = 0.5 * (u[:-2] + u[2:])
            u, v = v, u
        return u

    backend.agrees(diffuse, normal(50), 5)


def test_while_on_a_reduction(backend):
    def newton(a):
        x = a
        while np.abs(x * x - a).max() > 1e-9:
            x = 0.5 * (x + a / x)
        return x

    backend.agrees(newton, np.arange(1.0, 40))


def test_a_vector_rebound_in_a_branch(backend):
    def limit(velocity, position):
        for p in ty.grid(len(velocity)):
            v = velocity[p]
            if v @ v > 1:
                v = v / np.linalg.norm(v)
            velocity[p] = v
            position[p] += v

    backend.agrees(limit, normal(70, 3), normal(70, 3, seed=1))


def test_short_loops_may_change_a_shape(backend):
    def differences(u):
        for _ in range(3):
            u = u[1:] - u[:-1]
        return u

    for n in (50, 2):
        backend.agrees(differences, normal(n))


def test_iterables(backend):
    def loops(x, y):
        total = 0.0
        for k, (row, weight) in enumerate(zip(x, reversed(y), strict=False), 1):
            a, b, c = row
            total += k * weight * (a + b * c)
        for scale, part in ((1, x), (2, y)):
            total += scale * part.sum()
        for k in range(2):
            total += (x, y)[k].max() + x.sum(axis=k).min() + (3, 4)[k]
        return total, sum(y), sum(n * n for n in x.shape), any(y > 1), max(x[0])

    backend.agrees(loops, normal(30, 3, dtype=np.float64), normal(25, dtype=np.float64))


def test_assert_and_raise(backend):
    def careful(x, limit):
        assert len(x) > 1, "too short"
        for i in ty.grid(len(x)):
            if x[i] > limit:
                raise ValueError(f"{{element}} {i} of {x.shape}")
        return x + 1

    backend.agrees(careful, np.arange(40), 50)
    with pytest.raises(AssertionError, match="too short"):
        backend.kernel(careful)(np.arange(1), 50)
    with pytest.raises(ValueError, match=r"\{element\} 39 of \(40"):
        backend.kernel(careful)(np.arange(40), 38)


def test_the_last_branch_raises(cpu):
    def pick(x):
        if x[0] == 0:
            y = x[1:] + 1
        elif x[0] == 1:
            y = x[1:] * 2
        else:
            raise IndexError("unknown")
        return y

    for first in range(3):
        cpu.agrees(pick, np.array([first, 5, 6]))
