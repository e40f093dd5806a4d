"""Loops and comprehensions that change what they run over, and iterators that are kept for later."""

import itertools

import numpy as np
import pytest

import tilery as ty

X = np.arange(40)


def breadth_first(x):
    queue, seen = [0], np.zeros(len(x), bool)
    for node in queue:
        for other in (2 * node + 1, 3 * node + 2):
            if other < len(x) and x[other] > 1 and not seen[other]:
                seen[other] = True
                queue.append(other)
    return np.array(queue)


def halves(x):
    items = x.tolist()
    for k, item in enumerate(items):
        if item > 4:
            items.append(item // 2 - k % 2)
    return np.array(items)


def halves_of_a_few(x):
    items = [20, 3]
    for k, item in enumerate(items):
        if item > 4:
            items.append(item // 2 + k)
        if k == 9:
            break
    return np.array(items) + x[0]


def pops_the_end(x):
    items, total = x.tolist(), 0
    for item in items:
        total += item
        if item % 3 == 0:
            items.pop()
    return total, len(items)


def fed_back(x):
    outputs = [1, 2]
    for value, earlier in zip(x, outputs, strict=False):
        if value != 25:
            outputs.append(int(value) + earlier)
    return np.array(outputs)


def drops_a_name(x):
    names = ["a", "b", "c"]
    for k, name in enumerate(names):
        if name == "b":
            names.pop(k)
            break
    return x * len(names)


@pytest.mark.parametrize("function", [breadth_first, halves, halves_of_a_few, pops_the_end, fed_back, drops_a_name])
def test_a_loop_sees_the_changes_that_it_makes_to_its_list(backend, function):
    backend.agrees(function, X)


def pops_in_a_comprehension(x):
    many, few = x.tolist(), [1, 2, 3, 4]
    return [many.pop() for _ in many], [few.pop() for _ in few], many, few


def appends_in_a_comprehension(x):
    items = x.tolist()

    def halve(item):
        if item > 30:
            items.append(item // 2)
        return item + 1

    return [halve(item) for item in items]


def changes_the_next_item(x):
    a, b, c = [x[1], x[2], x[3]], [1, 2, 3], [1, 2, 3]
    for k, item in enumerate(a):
        a[min(k + 1, 2)] += item
    for item, k in zip(b, (1, 2, 0), strict=True):
        b[k] += item
    for item in reversed(c):
        c[0] += item
    return a, b, c


def changes_a_later_value(x):
    weights, seen = {"a": x[1], "b": x[2]}, []
    for name, weight in weights.items():
        weights["b"] += weight * len(name)
    for weight in weights.values():
        weights["b"] += 1
        seen.append(weight)
    return seen, weights


def pops_twice_backwards(x):
    many, few, total = x.tolist(), [x, x[1:], x[2:], x[3:]], 0
    for item in reversed(many):
        total += item + many.pop() + many.pop()
    for item in reversed(few):
        total += item[0] + few.pop()[0]
    return total, len(many), len(few)


def deletes_from_a_copy(x):
    axes, items = ["a", "bb", x, "cc"], x.tolist()
    for k, axis in reversed(list(enumerate(axes))):
        if isinstance(axis, str) and len(axis) == 2:
            del axes[k]
    for k, item in list(enumerate(items)):
        items.append(item * k)
    for _ in range(sum(a * b for a, b in zip(items, items, strict=True)) % 5):
        items.pop()
    return axes[1] * len(axes), items


def skips_what_it_has_marked(x):
    seen, primes = np.zeros(len(x), bool), []
    for n in (n for n in range(2, len(x)) if not seen[n]):
        seen[::n] = True
        primes.append(n)
    return primes


def generates_with_a_changing_name(x):
    limit, total = 3, 0
    for value in (x[i] * j for i in range(len(x)) if x[i] < limit for j in (1, 2) if j + i != 4):
        total += value
        if total > 300:
            break
        if value % 2:
            continue
        limit += 1
    return total, limit


def maps_what_it_writes(x):
    items = x[:5].tolist()
    for k, value in enumerate(2 * each + 1 for each in x[:-1]):
        x[k + 1] = value % 11
    for value in map(abs, items):
        if value > 1:
            items.append(1 - value)
    return items


def _scaled(items, factor):
    return (item * factor for item in items)


def keeps_iterators(x):
    items, table, step = [1, 2], {"a": 1}, 1
    pairs, keys, shifted, scaled = enumerate(items), table.keys(), (i + step for i in items), _scaled(x, 3)
    items.append(5)
    table["bc"] = 2
    if x[3] > 2:
        step = 7
    return list(pairs), list(keys), len(keys), bool({}.keys()), sum(shifted), max(scaled)


def multiplies_copies(x):
    many, few, total = x[:4].tolist(), [1, 2], 0
    for a, b in itertools.product(many, few):
        total += a * b
        many[-1] += 1
        few[1] += 1
    for i, j in itertools.product(x[:3], range(2)):
        x[2] += i + j
    for value in itertools.chain(x[:2], few, (2 * x[k] for k in (5, 6))):
        x[1:7] += value
    return total


def _total(items):
    return items.sum() if isinstance(items, np.ndarray) else sum(items)


def inspects_an_iterator(x):
    return _total(value for value in x), bool(value for value in ()), {1: x, 2: 0}.keys() == {2: x, 1: 0}.keys()


def takes_few_items_at_compile_time(x):
    table, total = {"a": 1, "b": 2, "c": 3}, 0.0
    for weight in (2**-k for k in range(3)):
        total += weight
    for name in map(chr, range(97, 100)):
        total += table[name]
    for weight, value in zip((table[name] for name in table), x, strict=False):
        total += weight * value
    return total


def keeps_a_generator_across_a_branch(x):
    factor = x[2]
    held = {"items": itertools.chain((value * factor for value in (1, 2)), (3,))}
    alias = held["items"]
    if x[3] > 1:
        x[0] = 5
    return sum(alias)


def writes_what_a_filter_does_not_read(x):
    square = x[:16].reshape(4, 4)
    for k, place in enumerate((i, j) for i in range(square.shape[0]) for j in range(i)):
        square[place] = k
    for k, part in enumerate(part for part in (x[20:], None, x[30:]) if part is not None):
        part += k


def chooses_an_iterator(x):
    parts, total = (x[1], -x[2]), 0
    for value in reversed(parts) if x[3] > 2 else parts:
        total = 10 * total + value
    return total


def stops_a_map_early(x):
    return all(map(lambda i: x[i] < 5, range(100)))  # noqa: C417


@pytest.mark.parametrize(
    "function",
    [
        inspects_an_iterator,
        takes_few_items_at_compile_time,
        keeps_a_generator_across_a_branch,
        writes_what_a_filter_does_not_read,
        chooses_an_iterator,
        stops_a_map_early,
        pops_in_a_comprehension,
        appends_in_a_comprehension,
        changes_the_next_item,
        changes_a_later_value,
        pops_twice_backwards,
        deletes_from_a_copy,
        skips_what_it_has_marked,
        generates_with_a_changing_name,
        maps_what_it_writes,
        keeps_iterators,
        multiplies_copies,
    ],
)
def test_items_are_taken_when_python_takes_them(backend, function):
    backend.agrees(function, X.copy())


def test_an_iterator_leaves_a_kernel_as_its_items():
    doubled, pairs = ty.kernel(lambda x: ((2 * x[k] for k in (1, 2)), {"a": x[3]}.items()))(X)
    assert (list(doubled), list(pairs)) == ([2, 4], [("a", 3)])


def test_an_iterator_is_run_over_once():
    @ty.kernel
    def total(x, times):
        pairs, result = zip(x, x[::-1], strict=True), 0
        for _ in range(times):
            for a, b in pairs:
                result += a * b
        return result

    assert total(X, 1) == X @ X[::-1]
    with pytest.raises(RuntimeError, match="run over already"):
        total(X, 2)


def adds_keys(x):
    found = {1: 1}
    for key in found:
        found[key + 1] = 1


def adds_keys_through_a_view(x):
    found = {1: 1}
    return [found.setdefault(key + 1, value) for key, value in found.items()]


def shifts_under_pairwise(x):
    items = x.tolist()
    for a, b in itertools.pairwise(items):
        if a < b:
            items.pop(0)


def writes_under_pairwise(x):
    for k, (a, b) in enumerate(itertools.pairwise(x)):
        x[k + 1] = a + b


def appends_under_chain(x):
    items = [1, 2]
    for item in itertools.chain([0], items):
        if item == 1:
            items.append(3)


def appends_under_a_strict_zip(x):
    items = x.tolist()
    for a, b in zip(x, items, strict=True):
        items.append(int(a) + b)


def writes_under_a_numbered_filter(x):
    for k, value in enumerate(value for value in x if value > 3):
        x[-k] = value


def writes_what_a_helper_read(x):
    def is_large(i):
        return x[i] > 3

    for a, b in itertools.pairwise(is_large(i) for i in range(9)):
        x[8] = a & b


def rebinds_under_a_numbered_filter(x):
    least = 0
    for k, value in enumerate(value for value in x if value > least):
        least = value + k
    return least


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (adds_keys, "changes the size of the dict"),
        (adds_keys_through_a_view, "changes the size of the dict"),
        (shifts_under_pairwise, "changes what pairwise is reading"),
        (writes_under_pairwise, "changes what pairwise is reading"),
        (appends_under_chain, "resize a list that chain"),
        (appends_under_a_strict_zip, "a strict zip"),
        (writes_under_a_numbered_filter, "collect the items in a list first"),
        (writes_what_a_helper_read, "changes what pairwise is reading"),
        (rebinds_under_a_numbered_filter, "collect the items in a list first"),
    ],
)
def test_a_change_that_a_loop_cannot_follow_is_refused(function, cause):
    with pytest.raises(ty.CompileError, match=cause):
        ty.kernel(function)(X.copy())
