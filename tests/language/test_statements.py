"""Printing, raising, and Python's less common statements."""

import functools
import sys
import warnings

import numpy as np
import pytest

import tilery as ty

X = np.array([3.0, -1.0, 0.1, -1.5, 9.0, 2.0, -6.0, 1e20])
on_each_kind = pytest.mark.parametrize("backend", ["cpu", "opencl", "cuda"], indirect=True)


def chatty(x):
    print("100% {sure} \"quoted\" 'too' \\ é\0", len(x), x[0], x[0] > 0, None, sep="|", end="!\n")
    for i in range(3):
        print(f"step {i:03d}: {x[i]:>10.3e} {x[i]!r} {x[i] * 100:,.1f}% {{}} {x[:i]}")
    label = "mean " + str(x.astype(np.float32)[2]) + f" of {x.shape}"
    x[0] += 1
    print(label, "%5.2f %s %d%%" % (x[0], x[:2], x[4]), "{} {k:+}".format(x[1], k=x[5]))  # noqa: UP031, UP032
    print(x.reshape(2, 4), (x[:2] * 1j, np.uint64(2**63) + np.uint64(len(x))), {"x": [x[0], 1]})
    print([value for value in x if value > 0], file=sys.stderr)
    print()


def prints_in_parallel(x):
    for i in ty.grid(len(x)):
        if x[i] < 0:
            print(i, f"{x[i]:.2f}", x[: i % 3])
    print("done")


@on_each_kind
@pytest.mark.parametrize("function", [chatty, prints_in_parallel])
def test_print_writes_what_python_does(backend, function, capsys):
    x = X if function is chatty else np.tile(X, 300)
    function(x.copy())
    expected = capsys.readouterr()
    backend.kernel(function)(x.copy())
    got = capsys.readouterr()
    assert got.out == expected.out
    assert backend.on_gpu or got.err == expected.err


def test_what_was_printed_before_an_error_is_seen(capsys):
    @ty.kernel
    def walk(x):
        for i in range(len(x) + 1):
            print(i)
            x[i] = 0

    with pytest.raises(IndexError):
        walk(np.ones(2))
    assert capsys.readouterr().out == "0\n1\n2\n"


def test_a_parallel_loop_says_when_it_leaves_lines_out(capsys):
    @ty.kernel
    def flood(x):
        for i in ty.grid(len(x)):
            print(x[i])

    flood(np.zeros((20, 100_000)))
    printed = capsys.readouterr()
    assert printed.out.count("\n") == 10
    assert "the rest is left out" in printed.err


class Diverged(ArithmeticError):
    pass


def raises(x, how):
    if how == 0:
        raise ValueError(f"{x[0]} and {x[2]:.3e}, {x[7]}, {x[1]:+8.2f} {{at}} {len(x):#x} {x[0] > 0} {x.shape}")
    if how == 1:
        raise Diverged(f"in {x[:2]}", len(x))
    if how == 2:
        raise KeyError(f"{x[4]:.1%}")
    if how == 3:
        for i in ty.grid(len(x)):
            assert x[i] > -5, "x[%d] is %g" % (i, x[i])  # noqa: UP031
    assert len(x) > 0, f"never evaluated: {x[100]}"
    warnings.warn(f"only {x[0]}", RuntimeWarning, stacklevel=1)


@on_each_kind
@pytest.mark.parametrize("how", range(4))
def test_errors_show_their_values(backend, how):
    with pytest.raises((ValueError, Diverged, KeyError, AssertionError)) as expected:
        raises(X, how)
    with pytest.raises(expected.type) as got:
        backend.kernel(raises)(X, how)
    assert str(got.value).splitlines()[0] == str(expected.value).splitlines()[0]


def test_warnings_are_issued():
    with pytest.warns(RuntimeWarning, match=r"only 3\.0"):
        ty.kernel(raises)(X, 4)


def imports_and_deletes(x):
    import math as maths
    import os.path
    from math import pi as half_turn

    scratch = x * half_turn
    total = scratch[:4].sum()
    del scratch
    with np.errstate(divide="ignore"):
        for value in x:
            with np.errstate(all="ignore"):
                if value > 5:
                    return total + maths.e + len(os.path.sep)
    return total


def deletes_on_one_path(x):
    kept = x[0]
    if x[1] < 0:
        del kept
    return kept


def walruses(x):
    u, count = x[:4].copy(), 0
    while (size := np.abs(u).max()) > 0.01:
        u *= 0.5
        count += 1
    else:
        count += 100
    first = 0.0
    if x[0] > 5 and (first := x[1]) < 0:
        count = -1
    return size, count, first + 0 * size, (n := len(x)) + n


def closures(x):
    total, calls = 0.0, 0

    def add(value):
        nonlocal total, calls
        calls += 1
        if value > 0:
            total += value

    for value in x:
        add(value)
    return total, calls


def weighted(*values, scale=1.0, **offsets):
    return scale * sum(values) + sum(offsets.values())


def forwards(x):
    options = {"scale": x[0], "a": 1}
    halved = functools.partial(weighted, x[1], scale=0.5)
    return weighted(*x[:3], **options, b=x[2]), halved(x[2], c=2), halved(scale=3)


def classify(value, mode):
    match mode, int(value):
        case "skip", _:
            return -1
        case _, 0 | 2:
            return 0
        case _, n if n < 0:
            return -n
        case _:
            return 100


def matches(x):
    return [classify(value, "go") for value in x[:7]], classify(x[0], "skip")


def until_small(x):
    kept = np.ones(3)
    for value in x:
        kept *= value
        if abs(kept[0]) < 1:
            return kept
    kept += 1
    return kept


def relax(new, old):
    new[1:-1] = (old[2:] + old[1:-1] + old[:-2]) / 3


def swaps_in_while(old, new, tolerance):
    steps = 0
    while np.abs(old[1:] - old[:-1]).max() > tolerance:
        relax(new, old)
        old, new = new, old
        steps += 1
    return old.sum(), steps


def swaps_after_break(old, new, tolerance):
    for step in range(len(old) * 10):  # noqa: B007
        relax(new, old)
        if np.abs(new - old).max() < tolerance / 4:
            break
        old, new = new, old
    return old * 1, new * 1, step


def rotates_three(old, new, tolerance):
    spare = old.copy()
    while old[1] > tolerance / 2:
        relax(new, old)
        spare, old, new = old, new, spare
    return spare + 2 * old


def rebinds(old, new, tolerance):
    state = old * 1, new * 1
    while state[0].max() > tolerance:
        state = (np.roll(state[0], 1) + state[0]) / 2.1, state[0]
    return state


@on_each_kind
@pytest.mark.parametrize(
    "function", [imports_and_deletes, deletes_on_one_path, walruses, closures, forwards, matches, until_small]
)
def test_agrees_with_python(backend, function):
    backend.agrees(function, X)


@on_each_kind
@pytest.mark.parametrize("function", [swaps_in_while, swaps_after_break, rotates_three, rebinds])
def test_buffers_change_names(backend, function):
    for tolerance in (9.0, 2.0, 1.3, 0.9, 0.7, 0.5):
        old = np.pad(np.arange(18.0) % 5 + 1, 1)
        backend.agrees(function, old, old.copy(), tolerance)


def test_a_rebound_array_is_not_copied():
    assert "exchange" in ty.kernel(rebinds).compile(np.ones(500), np.ones(500), 0.1).ir()


COUNT = 0


def rebinds_a_global(x):
    global COUNT
    COUNT = 1


def traps(x):
    with np.errstate(divide="raise"):
        return 1 / x


def opens(x):
    with open("data") as file:
        return file


def raises_its_own_in_parallel(x):
    for i in ty.grid(len(x)):
        if x[i] < 0:
            raise Diverged


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (rebinds_a_global, "cannot rebind the global 'COUNT'"),
        (traps, "cannot trap floating-point errors"),
        (opens, "the only context"),
        (raises_its_own_in_parallel, "can raise only"),
        (lambda x: np.random.default_rng(0).normal(), "ty.random"),
    ],
)
def test_refusals_give_the_cause(function, cause):
    with pytest.raises(ty.CompileError, match=cause):
        ty.kernel(function)(X)
