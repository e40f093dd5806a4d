"""What is carried round a loop, or is the same in each of its rounds."""

import numpy as np
import pytest

import tilery as ty
from language.samples import normal

CUDA = "cuda:sm_80"


def conjugate_gradients(b, steps):
    x, r, p = np.zeros_like(b), b.copy(), b.copy()
    size = r @ r
    for _ in range(steps):
        q = 4 * p - np.roll(p, 1) - np.roll(p, -1)
        step = size / (p @ q)
        x += step * p
        r -= step * q
        size, last = r @ r, size
        p = r + size / last * p
    return x


def total_energy(x, steps):
    total = np.float64(0)
    for _ in range(steps):
        x = np.roll(x, 1) * 0.5 + x * 0.25
        total += (x * x).sum()
    return x / 2 if total > 1 else x, total


def running_peak(x, steps):
    peak = x[0]
    for t in range(steps):
        x = x[::-1] * 1.5 - peak
        if t % 2:
            peak = max(peak, x.max())
    return x, peak


def swapped_numbers(x, steps):
    low, high = x.min(), x.max()
    for _ in range(steps):
        x = np.clip(x[::-1] * 0.9, min(low, high), max(low, high))
        low, high = high, x.mean()
    return x, low, high


def adaptive_steps(x, steps):
    time = np.float64(0)
    while time < steps:
        x = x[::-1] * 0.5 + 1
        time += 1 / x.max()
    return x, time


def newton_on_a_sum(x, steps):
    root = 1.0
    for _ in range(steps):
        x = x[::-1] + root
        root = square = (x * x).sum()
        for _ in range(20 * steps):
            root = (root + square / root) / 2
        root /= len(x)
    return x


CARRIERS = [conjugate_gradients, total_energy, running_peak, swapped_numbers]


@pytest.mark.parametrize("function", [*CARRIERS, adaptive_steps, newton_on_a_sum])
def test_numbers_pass_from_round_to_round(backend, function):
    for steps in (0, 1, 4):
        backend.agrees(function, normal(5003).astype(np.float64), steps)


def is_kept_on_device(function):
    return "kept on the device" in str(ty.kernel(function).explain(normal(5003).astype(np.float64), 4, target=CUDA))


def test_a_device_keeps_the_numbers_that_the_host_has_no_use_for():
    assert all(map(is_kept_on_device, CARRIERS))
    assert not is_kept_on_device(adaptive_steps)


def depths(heap, keys):
    out = np.zeros(len(keys), np.int64)
    for i in range(len(keys)):
        node = 0
        while node < len(heap) and heap[node] != keys[i]:
            node = 2 * node + (1 if keys[i] < heap[node] else 2)
            out[i] += 1
    return out


def test_one_thread_runs_a_recurrence_whose_inner_loops_are_short(backend):
    def filtered(x, weights):
        out, state = np.empty_like(x), 0.0
        for i in range(len(x)):
            pull = 0.0
            for j in range(len(weights)):
                pull += weights[j] * state
            out[i] = state = x[i] + 0.01 * pull
        return out

    for count in (2, 50):
        x, weights = np.linspace(0, 1, 300), np.linspace(0, 1, count)
        backend.agrees(filtered, x, weights)
        source = ty.kernel(filtered).compile(x, weights, target="opencl").source
        assert ("barrier(" in source) == (count == 50)


def test_a_search_reads_its_key_and_stores_its_count_once(backend):
    heap = np.sort(normal(63))
    for keys in (normal(301), normal(602)[::2], heap, heap[:0]):
        backend.agrees(depths, heap, keys)
    report = str(ty.kernel(depths).explain(heap, normal(301)))
    assert "keys[i]: read once" in report
    assert "out[i] += 1: accumulated in a variable" in report


def test_an_element_that_no_round_touches_need_not_exist(backend):
    def far_away(x, counts, out):
        for i in range(len(out)):
            k = 0
            while i < len(x) and k < x[i]:
                counts[i] += 1
                k += 1
            while i >= 10**8 and x[i - 10**8] > k:
                k += 1
            out[i] = k

    backend.agrees(far_away, np.arange(5), np.zeros(5, np.int64), np.zeros(70001, np.int64))


def test_a_count_in_the_test_of_a_while_is_kept(backend):
    def spend(budget, i):
        budget[i] -= 1
        return True

    def tries(budget, limits):
        for i in range(len(budget)):
            k = 0
            while spend(budget, i) and k < limits[i]:
                k += 1

    def until_spent(budget):
        for i in range(len(budget)):
            while budget[i] > 0:
                budget[i] -= 3

    backend.agrees(tries, np.full(50, 9), np.arange(50) % 4)
    backend.agrees(until_spent, np.arange(50))


def test_vectors_overlap_the_long_rounds_of_their_elements(backend):
    def pendulums(angles, steps):
        out = np.empty_like(angles)
        for i in range(len(angles)):
            angle, speed = angles[i], 0.0
            for _ in range(steps):
                speed -= 0.01 * np.sin(angle) + 0.001 * np.cos(2 * angle)
                angle += 0.01 * speed
            out[i] = angle
        return out

    angles = normal(1003).astype(np.float64)
    backend.agrees(pendulums, angles, 20)
    assert "4 vectors a step" in str(ty.kernel(pendulums).explain(angles, 20, target="cpu:x86-64-v4"))


def least_factors(numbers):
    out, primes, trials = np.zeros_like(numbers), 0, 0
    for i in range(len(numbers)):
        factor = 2
        while factor * factor <= numbers[i] and numbers[i] % factor != 0:
            factor += 1
            trials += 1
        out[i] = factor
        for divisor in range(2, numbers[i] // 2):
            if numbers[i] % divisor == 0:
                break
        else:
            primes += 1
    return out, primes, trials


@pytest.mark.parametrize("dtype", [np.int16, np.int64])
def test_the_last_lanes_of_a_while_finish_alone(backend, dtype):
    numbers = np.arange(1500, 2007).astype(dtype)
    backend.agrees(least_factors, numbers)
    assert "finish_alone" in str(ty.kernel(least_factors).explain(numbers, target="cpu:x86-64-v4"))


def test_a_lane_that_is_alone_still_raises(backend):
    def first_zeros(x, starts):
        for i in range(len(starts)):
            while x[starts[i]] != 0:
                starts[i] += 1

    starts = np.zeros(100, np.int64)
    starts[37] = 1
    backend.agrees(first_zeros, np.arange(90) % 80, starts)
    backend.agrees(first_zeros, np.arange(90), starts)
