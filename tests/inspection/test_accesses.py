"""Kernel.accesses, against what the same Python really touches."""

import collections
import inspect

import numpy as np
import pytest

import tilery as ty
from bench.analysis import load
from inspection import affine_kernels


class Recorder:
    """Stands in for an array or a view of one, and notes each element that is read or written through it."""

    def __init__(self, numbers, log, loops=dict):
        self.numbers, self.log, self.loops = numbers, log, loops
        self.shape, self.size = numbers.shape, numbers.size

    def __len__(self):
        return len(self.numbers)

    @property
    def T(self):
        return Recorder(self.numbers.T, self.log, self.loops)

    def __getitem__(self, index):
        if np.ndim(self.numbers[index]):
            return Recorder(self.numbers[index], self.log, self.loops)
        self.log["read"].add((tuple(self.loops().values()), int(self.numbers[index])))
        return 1.0

    def __setitem__(self, index, value):
        self.log["write"].add((tuple(self.loops().values()), int(self.numbers[index])))


def record(array, loops=dict):
    return Recorder(np.arange(array.size).reshape(array.shape), collections.defaultdict(set), loops)


def elements(numbers, shape):
    return sorted({tuple(map(int, np.unravel_index(number, shape))) for number in numbers})


ELEMENT_BY_ELEMENT = [
    "by_flat_index",
    "by_divmod",
    "flat_transpose",
    "flat_stencil",
    "periodic",
    "halves",
    "every_third",
    "from_the_end",
    "clamped",
    "under_conditions",
    "through_a_helper",
    "every_kth",
    "blocked",
    "back_substitution",
    "views_of_views",
]


@pytest.mark.parametrize("name", ELEMENT_BY_ELEMENT)
def test_ranges_equal_enumeration(name):
    function, args = next(case for case in affine_kernels.cases() if case[0].__name__ == name)
    recorded = [record(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
    function(*recorded)
    accesses = ty.kernel(function).accesses(*args)
    for parameter, array in zip(function.__code__.co_varnames, recorded, strict=False):
        if not isinstance(array, Recorder):
            continue
        found = accesses[parameter]
        read, written = ({number for _, number in array.log[use]} for use in ("read", "write"))
        for got, numbers in ((found.read_range, read), (found.write_range, written), (found.range, read | written)):
            assert (list(got), len(got), got.exact) == (elements(numbers, array.shape), len(numbers), True)


def random_nest(rng):
    """Strided, backward and triangular loops around one statement, on a view, perhaps under a condition."""
    names, lines = [], [f"v = a{rng.choice(['', '[1:, ::2]', '.T[::-1]', '[2:][::-1, 3:].T'])}"]

    def expression():
        text = " + ".join([*(f"{rng.choice([0, 1, 1, 2, -1])} * {name}" for name in names), str(rng.integers(-1, 3))])
        return rng.choice([text, text, f"({text}) // {rng.integers(2, 4)}", f"({text}) % {rng.integers(2, 5)}"])

    for name in "ijk"[: rng.integers(1, 4)]:
        low, high = rng.choice(["0", "1", *names]), rng.choice(["n", "n + 1", *(f"{other} + 2" for other in names)])
        step = rng.choice([1, 1, 2, 3, -1, -2])
        lines.append(
            f"{'    ' * len(names)}for {name} in range({f'{low}, {high}' if step > 0 else f'{high}, {low}'}, {step}):"
        )
        names.append(name)
    condition = f"if {expression()} {rng.choice(['<', '!='])} n - 2: " if rng.random() < 0.4 else ""
    lines.append(
        f"{'    ' * len(names)}{condition}v[{expression()}, {expression()}] = v[{expression()}, {expression()}] + 1"
    )
    return names, lines


@pytest.mark.parametrize("seed", range(40))
def test_maps_of_random_nests_equal_enumeration(tmp_path, seed):
    names, lines = random_nest(np.random.default_rng(seed))
    function = load(tmp_path / "nest.py", "a, n", lines)
    a = np.zeros((150, 151))

    def loops():
        frame = inspect.currentframe().f_back.f_back
        return {name: frame.f_locals[name] for name in names}

    recorder = record(a, loops)
    function(recorder, 6)
    found = ty.kernel(function).accesses(a, 6)
    assert found.non_affine == []
    for use, maps in (("read", found["a"].reads), ("write", found["a"].writes)):
        want = sorted((iteration, *elements([number], a.shape)) for iteration, number in recorder.log[use])
        assert [pair for each in maps for pair in each.pairs()] == want, "\n".join(lines)
        assert all(each.exact and each.indices == tuple(names) for each in maps)


def test_maps_print_with_the_users_names_and_lines():
    def smooth(u, out):
        for row in range(1, len(u), 2):
            out[row] = u[row - 1]

    found = ty.kernel(smooth).accesses(np.ones(20), out=np.ones(30))
    (read,) = found["u"].maps
    assert (read.writes, read.line, read.source.text) == (False, smooth.__code__.co_firstlineno + 2, "u[row - 1]")
    assert read.symbolic == "[u_shape0] -> { [row] -> u[-1 + row] : (1 + row) mod 2 = 0 and 0 < row < u_shape0 }"
    assert (read(5), read(4)) == ([(4,)], [])
    assert found["out"].range.bounds == (range(1, 20, 2),)
    assert 3 in found["out"].range and (4,) not in found["out"].range and (3, 0) not in found["out"].range
    assert found["out"].read_range.bounds is None
    assert found.parameters["u_shape0"] == ("u.shape[0]", 20)
    assert "within out[1:20:2]" in str(found)
    with pytest.raises(KeyError, match="one of u, out"):
        found["v"]
    with pytest.raises(TypeError, match=r"an iteration here is \(row\)"):
        read(1, 2)


def test_whole_array_statements_locals_and_results():
    def differences(u, unused):
        d = u[1:, ::3] - u[:-1, ::3]
        d = d * 2
        u[0, 2:5] = 0
        return d.sum(axis=0)

    found = ty.kernel(differences).accesses(np.ones((2000, 3000)), np.ones(3))
    assert list(found) == ["u", "unused", "d", "d#2", "result"]
    assert found["u"].read_range.bounds == (range(2000), range(0, 2998, 3))
    assert len(found["u"].range) == 2000 * 1000 + 2
    assert list(found["u"].write_range) == [(0, 2), (0, 3), (0, 4)]
    assert found["u"].reads[0](7, 5) == [(8, 15)]
    assert found["result"].write_range.bounds == (range(1000),)
    assert not found["unused"].range
    with pytest.raises(ValueError, match="too large"):
        list(found["u"].range)


def test_tiles_and_loops_that_may_stop():
    found = ty.kernel(affine_kernels.halo).accesses(np.ones(40), np.ones(40))
    assert found["out"].range.bounds == (range(1, 39),)
    assert found["a"].reads[0].indices[:2] == ("i_begin", "i_size")
    found = ty.kernel(affine_kernels.last_rise).accesses(np.ones(20))
    assert found["a"].reads[1].pairs() == [((i,), (i - 1,)) for i in range(1, 20)]
    assert not found["a"].range.exact and found.non_affine == []


def test_subscripts_that_are_not_affine_are_listed():
    def mixed(a, keys, m):
        for i in range(len(keys)):
            a[keys[i], i] += a[0, i * m] + a[i // m, 1]

    found = ty.kernel(mixed).accesses(np.ones((20, 60)), np.arange(20), 3)
    assert [(each.array, each.axis, each.reason) for each in found.non_affine] == [
        ("a", 1, "it multiplies two variables"),
        ("a", 0, "it divides by a variable"),
        ("a", 0, "it depends on data"),
    ]
    assert [each.exact for each in found["a"].maps] == [True, True, False, False]
    assert found["a"].write_range.bounds == (range(20), range(20))
