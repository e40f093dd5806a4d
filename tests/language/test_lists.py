"""Lists, dicts and objects within kernels, and arrays whose shape changes as they run."""

import copy
import functools
import itertools
import math

import numpy as np
import pytest

import tilery as ty

X = np.array([3.0, -1.0, 4.0, -1.5, 9.0, 2.0, -6.0, 5.0])
M = np.arange(60.0).reshape(20, 3) % 7
SETTINGS = {"scale": 2.0, "shift": np.ones(8)}


def positives(x):
    found = []
    for value in x:
        if value > 0:
            found.append(value)
    return np.array(found), len(found), found


def collatz(x):
    steps = [3 * int(x[4])]
    while steps[-1] != 1:
        steps.append(steps[-1] // 2 if steps[-1] % 2 == 0 else 3 * steps[-1] + 1)
    return steps


def running_rows(m):
    total, rows = np.zeros(m.shape[1]), []
    while total.sum() < 400:
        total = total + m[len(rows) % len(m)]
        rows.append(total)
    return np.stack(rows, axis=1), np.concatenate(rows), np.vstack(rows), np.hstack(rows), rows[-2], rows


def next_greater(x):
    out, stack = np.full(len(x), -1), []
    for i in range(len(x)):
        while stack and x[stack[-1]] < x[i]:
            out[stack.pop()] = i
        stack.append(i)
    return out, stack[::-1]


def records(x):
    seen, total = [], 0
    for i, value in enumerate(x.astype(np.float32)):
        seen.append((i, total))
        total += value
    return np.array([pair[1] for pair in seen[1:]]), seen[1:]


def queue(x):
    waiting, served = [0], []
    while waiting:
        node = waiting.pop(0)
        served.insert(0, node)
        waiting.extend(child for child in (2 * node + 1, 2 * node + 2) if child < len(x))
    served.reverse()
    return served, served[1:] + served, [7, *served, 7], 5 in served, served.index(3), served.count(9)


def table(x):
    ways = [0] * (len(x) + 1)
    ways[0] = 1
    for coin in (1, 2, 5):
        for total in range(coin, len(ways)):
            ways[total] += ways[total - coin]
    counts = [0, 0, 0]
    for value in x:
        counts[int(abs(value)) % 3] += 1
    return ways, counts


def layers(x):
    weights = [np.ones((8, 3)), np.ones((3, 2))]
    activations = [x]
    for k in range(len(weights)):
        activations.append(np.tanh(activations[-1] @ weights[k]))
    activations[0] = activations[0] * 2
    return activations


def note(state, value):
    state["count"] += 1
    if value > state["best"]:
        state["best"] = value
        state["history"].append(value)


def statistics(x):
    state = {"count": 0, "best": -np.inf, "history": [], "sum": np.zeros_like(x)}
    alias = state
    for value in x:
        note(state, value)
        state["sum"] = state["sum"] + value
    return alias


def rebuilt_state(x):
    state = {"position": x, "time": 0.0}
    for value in x:
        state = {**state, "position": state["position"] * 0.5 + value}
        state["time"] += 0.25
    return state, "time" in state, state.get("speed", -1), list(state)


def global_dict(x):
    local = dict(SETTINGS, extra=1)
    del local["extra"]
    return x * SETTINGS["scale"] + local.pop("shift"), {key: 2 * value for key, value in local.items()}


def comprehensions(x):
    n = len(x)
    return (
        np.array([x[: i + 1].sum() for i in range(n)]),
        np.array([x * i for i in range(n)]),
        [i * j for i in range(n) for j in range(i) if x[j] > 0],
        [y for value in (x[0], x[1], x[2]) if (y := 2 * value) > 0],
        np.array([[i - j for j in range(3)] for i in range(n)]),
        x.tolist(),
        list(map(abs, x)),
        sorted(x),
    )


def generators(x):
    n = len(x)
    return (
        sum(x[i] * x[n - 1 - i] for i in range(n)),
        sum(1 for value in x if value > 0),
        math.prod(value for value in x),
        max(abs(x[i] - x[j]) for i in range(n) for j in range(i)),
        min(range(n), key=lambda i: x[i]),
        max((value for value in x if value > 100), default=x[1]),
        min(x),
        any(x[i] > 8 for i in range(n + 5)),
        all(value != 0 for value in x),
        next((i for i in range(n) if x[i] < 0), -1),
        functools.reduce(lambda a, b: a * 0.5 + b, x, 0.0),
    )


def empty_maximum(x):
    return max(value for value in x if value > 100)


def pops_too_many(x):
    kept = [value for value in x if value > 4]
    return kept.pop() + kept.pop() + kept.pop()


def products(m):
    out, total = np.zeros_like(m), 0.0
    for i, j in np.ndindex(m.shape):
        out[i, j] = m[i, j] * j
    for index, value in np.ndenumerate(m):
        out[index] += value * index[0]
    for i, j in itertools.product(range(len(m)), range(1, 3)):
        if m[i, j] == 6 and i > 3:
            break
        total += m[i, j]
    for k, (a, b) in enumerate(itertools.product(m[0], (1, 2))):
        total += k * a * b
    return out, total


class Average:
    def __init__(self, rate):
        self.rate, self.value, self.seen = rate, 0.0, []

    def __call__(self, sample):
        self.value += self.rate * (sample - self.value)
        self.seen.append(self.doubled)

    @property
    def doubled(self):
        return 2 * self.value


def objects(x):
    average = Average(0.25)
    for sample in x:
        average(sample)
    return average.value, average.seen, copy.deepcopy(average).rate


def shrinking(x):
    total = 0.0
    while len(x) > 1:
        total += x.mean()
        x = x[1:]
    return total, x


def pascal(x):
    row = np.ones(1)
    for _ in range(len(x)):
        row = np.concatenate(([0.0], row)) + np.concatenate((row, [0.0]))
    return row


def pyramid(m):
    image = m @ m.T
    while image.shape[0] > 3:
        image = image[::2, ::2] + 1
        image[0] *= 2
    return image


def chosen_length(x):
    if x[0] > 0:
        x = x[2:]
    return x * 2


def stacked_rows(m):
    kept = np.empty((0, 3))
    for row in m:
        if row[0] > 2:
            kept = np.vstack([kept, row])
    return kept


CASES = [
    *((case, X) for case in (positives, next_greater, records, queue, table, layers, statistics, rebuilt_state)),
    *((case, X) for case in (global_dict, comprehensions, generators, empty_maximum, pops_too_many, objects)),
    *((case, X) for case in (collatz, shrinking, pascal, chosen_length)),
    *((case, M) for case in (running_rows, products, pyramid, stacked_rows)),
]


@pytest.mark.parametrize("backend", ["cpu", "opencl", "cuda"], indirect=True)
@pytest.mark.parametrize(("function", "argument"), CASES, ids=[function.__name__ for function, _ in CASES])
def test_agrees_with_python(backend, function, argument):
    backend.agrees(function, argument)


def test_a_new_length_compiles_nothing():
    kernel = ty.kernel(lambda x: [x[i] * j for i in range(len(x)) for j in range(2) if x[i] > 0])
    for n in (40, 300):
        assert kernel(np.arange(n) - 2.5) == kernel.__wrapped__(np.arange(n) - 2.5)
    assert kernel.variant_count == 1


def test_a_changed_global_dict_shows(monkeypatch):
    kernel = ty.kernel(global_dict)
    kernel(X)
    monkeypatch.setitem(SETTINGS, "scale", 3.0)
    np.testing.assert_array_equal(kernel(X)[0], 3 * X + 1)


def appends_what_it_overwrites(x):
    u, history = x.copy(), []
    for _ in range(len(x)):
        u += 1
        history.append(u)
    return np.array(history)


def changes_a_global(x):
    SETTINGS["scale"] = 1.0


def changes_a_chosen_list(x):
    a, b = [1.0], [2.0]
    chosen = a if x[0] > 0 else b
    chosen[0] = 5.0
    return a, b


def appends_in_parallel(x):
    found = []
    for i in ty.grid(len(x)):
        found.append(x[i])
    return found


def ragged(x):
    found = []
    for i in range(len(x)):
        found.append(x[:i])
    return found


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (appends_what_it_overwrites, "two names could stand for one array"),
        (changes_a_global, "comes from outside the kernel"),
        (changes_a_chosen_list, "chooses between it and another"),
        (appends_in_parallel, "within ty.grid or ty.tile"),
        (ragged, "arrays of one shape"),
    ],
)
def test_what_would_differ_is_refused(function, cause):
    with pytest.raises(ty.CompileError, match=cause):
        ty.kernel(function)(X)
