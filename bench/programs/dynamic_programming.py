"""Dynamic programming."""

import numpy as np


def viterbi(observations, start, transition, emission):
    """The most likely states of a hidden Markov model, and their log-probability."""
    with np.errstate(divide="ignore"):
        log_start, log_A, log_B = np.log(start), np.log(transition), np.log(emission)
    T, states = len(observations), len(start)
    back = np.zeros((T, states), dtype=int)
    delta = log_start + log_B[:, observations[0]]
    for t in range(1, T):
        scores = delta[:, None] + log_A
        back[t] = np.argmax(scores, axis=0)
        delta = np.max(scores, axis=0) + log_B[:, observations[t]]

    path = [np.argmax(delta)]
    for t in range(T - 1, 0, -1):
        path.append(back[t, path[-1]])
    return np.array(path[::-1]), delta.max()


def knapsack(values, weights, capacity):
    """The best total value of items that fit, and which items give it."""
    n = len(values)
    best = np.zeros((n + 1, capacity + 1), dtype=np.int64)
    for i, (value, weight) in enumerate(zip(values, weights), start=1):  # noqa: B905
        best[i] = best[i - 1]
        if weight <= capacity:
            best[i, weight:] = np.maximum(best[i - 1, weight:], best[i - 1, :-weight] + value)

    chosen = []
    room = capacity
    for i in range(n, 0, -1):
        if best[i, room] != best[i - 1, room]:
            chosen.append(i - 1)
            room -= weights[i - 1]
    chosen.reverse()
    return best[n, capacity], chosen


def dynamic_time_warping(a, b, band=None):
    """The cost of the best alignment of two series of vectors, and the alignment."""
    n, m = len(a), len(b)
    if band is None:
        band = max(n, m)
    cost = np.linalg.norm(a[:, None] - b[None, :], axis=-1)
    D = np.full((n + 1, m + 1), np.inf)
    D[0, 0] = 0
    for i in range(1, n + 1):
        for j in range(max(1, i - band), min(m, i + band) + 1):
            D[i, j] = cost[i - 1, j - 1] + min(D[i - 1, j], D[i, j - 1], D[i - 1, j - 1])

    i, j = n, m
    path = []
    while i > 0 and j > 0:
        path.append((i - 1, j - 1))
        move = np.argmin([D[i - 1, j - 1], D[i - 1, j], D[i, j - 1]])
        if move == 0:
            i, j = i - 1, j - 1
        elif move == 1:
            i -= 1
        else:
            j -= 1
    return D[n, m], np.array(path)[::-1]


def _viterbi_inputs(rng, tiny):
    steps, states, symbols = (9, 3, 4) if tiny else (6000, 32, 20)
    start = np.zeros(states)
    start[:2] = 0.5
    transition = rng.dirichlet(np.ones(states), size=states)
    emission = rng.dirichlet(np.ones(symbols), size=states)
    return rng.integers(symbols, size=steps), start, transition, emission


def _knapsack_inputs(rng, tiny):
    n, heaviest, capacity = (7, 12, 20) if tiny else (600, 200, 15_000)
    return rng.integers(1, 100, size=n), rng.integers(1, heaviest, size=n), capacity


def _warping_inputs(rng, tiny):
    n, m = (7, 9) if tiny else (350, 400)
    return rng.standard_normal((n, 3)).cumsum(axis=0), rng.standard_normal((m, 3)).cumsum(axis=0)


PROGRAMS = {
    viterbi: _viterbi_inputs,
    knapsack: _knapsack_inputs,
    dynamic_time_warping: _warping_inputs,
}
