import enum
import gc
import inspect
import pickle
import sys
import types
import weakref
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilery as ty

X = np.arange(6.0)
GAIN = 2.0
TAPS = np.ones(6)


class Pair(NamedTuple):
    left: np.ndarray
    right: float


class Swapped(NamedTuple):
    right: np.ndarray
    left: float


def scale(x, by=2.0):
    """Multiplies."""
    return x * by


def test_a_kernel_looks_like_its_function():
    kernel = ty.kernel(scale)
    assert (kernel.__name__, kernel.__doc__, kernel.__wrapped__) == ("scale", "Multiplies.", scale)
    assert inspect.signature(kernel) == inspect.signature(scale)


@ty.kernel
def negate(x):
    return -x


def test_a_kernel_pickles_by_name():
    assert pickle.loads(pickle.dumps(negate)) is negate


def test_arguments_bind_as_in_python():
    def f(x, /, a, b=2, *rest, c, d=4):
        return x + a + 10 * b + 100 * c + 1000 * d + 10000 * len(rest)

    kernel = ty.kernel(f)
    for args, keywords in [((1,), {"c": 3}), ((), {"c": 1, "b": 5, "a": 2}), ((1, 2, 3, 4), {"d": 7, "c": 0})]:
        assert_array_equal(kernel(X, *args, **keywords), f(X, *args, **keywords))
    assert_array_equal(kernel(X, 1, **{"c".upper().lower(): 3}), f(X, 1, c=3))
    for args, keywords in [
        ((X, 1), {}),
        ((X, 1), {"a": 1, "c": 1}),
        ((), {"x": X, "a": 1, "c": 1}),
        ((X, 1), {"e": 1}),
    ]:
        with pytest.raises(TypeError, match=r"argument|parameter"):
            kernel(*args, **keywords)
    with pytest.raises(TypeError, match="too many"):
        ty.kernel(scale)(X, 1, 2)


def test_new_sizes_and_numbers_compile_nothing():
    kernel = ty.kernel(scale)
    for n in range(100, 110):
        assert_array_equal(kernel(np.arange(n * 1.0), n / 2), np.arange(n) * (n / 2))
    assert kernel.variant_count == 1


def test_a_warm_call_runs_no_python():
    kernel = ty.kernel(scale)
    kernel(X, by=3.0)
    frames = []
    sys.setprofile(lambda frame, event, _: frames.append(frame) if event == "call" else None)
    kernel(X, by=3.0)
    sys.setprofile(None)
    assert not frames


def test_each_type_of_argument_gets_its_own_variant():
    kernel = ty.kernel(scale)
    x = np.arange(6, dtype=np.int8)
    numbers = [3, True, 0.5, np.float64(0.5), np.float16(1.5), np.int16(-3), np.uint64(2**63), np.True_, np.array(2)]
    for _ in range(2):
        for by in numbers:
            assert_array_equal(kernel(x, by), x * by, strict=True)
    assert kernel.variant_count == len(numbers)


def test_bfloat16_arrays_and_scalars():
    x = X.astype(ml_dtypes.bfloat16)
    by = ml_dtypes.bfloat16(-1.5)
    assert_array_equal(ty.kernel(scale)(x, by), x * by, strict=True)


def test_compile_time_arguments_are_part_of_the_key():
    class Mode(enum.Enum):
        UP = 1
        DOWN = 2

    def f(x, function, dtype, name, mode):
        y = function(x).astype(dtype)
        return y + 1 if name == "more" or mode is Mode.UP else y

    kernel = ty.kernel(f)
    for constants in [
        (np.negative, np.float32, "more", None),
        (np.square, np.float32, "more", None),
        (np.square, np.dtype("i4"), "less", Mode.UP),
        (np.square, np.dtype("i4"), "less", Mode.DOWN),
        (np.square, np.dtype("i4"), "LESS".lower(), Mode.DOWN),
    ]:
        assert_array_equal(kernel(X, *constants), f(X, *constants), strict=True)
    assert kernel.variant_count == 4


def test_tuples_keep_their_structure_and_class():
    first = ty.kernel(lambda t: t[0])
    assert first(((1, 2), 3)) == (1, 2)
    assert first((1, (2, 3))) == 1
    left = ty.kernel(lambda t: t.left)
    assert left(Pair(X, 1.0)) is X
    assert left(Swapped(X, 1.0)) == 1.0
    assert type(ty.kernel(lambda x: Pair(x + 1, 2.0))(X)) is Pair


def test_rebinding_or_changing_a_global_shows_in_the_next_call(monkeypatch):
    def f(x):
        return scale(x) * GAIN + TAPS

    kernel = ty.kernel(f)
    taps = np.zeros(6)
    for name, value in [("GAIN", 0.0), ("GAIN", -0.0), ("GAIN", 3), ("TAPS", taps), ("scale", np.negative)]:
        kernel(X)
        monkeypatch.setitem(globals(), name, value)
        assert kernel(X).tobytes() == f(X).tobytes()
    taps[:] = 7
    assert_array_equal(kernel(X), f(X))
    assert kernel.variant_count == 1


def test_rebinding_a_cell_or_attribute_shows_in_the_next_call():
    offset, settings = 1, types.SimpleNamespace(by=2)
    kernel = ty.kernel(lambda x: x * settings.by + offset)
    kernel(X)
    offset = 5
    assert_array_equal(kernel(X), X * 2 + 5)
    settings.by = 3
    assert_array_equal(kernel(X), X * 3 + 5)
    del settings.by
    with pytest.raises(ty.CompileError, match="by"):
        kernel(X)


def test_a_method_can_be_a_kernel():
    class Scaler:
        def __init__(self, by):
            self.by = by

        @ty.kernel
        def apply(self, x):
            return x * self.by

    assert_array_equal(Scaler(2).apply(X) + Scaler(3).apply(X), X * 5)


def test_a_kernel_in_a_cycle_is_collected():
    holder = types.SimpleNamespace(table=np.ones(6))
    holder.kernel = ty.kernel(lambda x, holder=holder: x + holder.table)
    holder.kernel(X)
    table = weakref.ref(holder.table)
    del holder
    gc.collect()
    assert table() is None


def test_calls_leave_no_references_behind():
    kernel = ty.kernel(lambda x, i, *rest: (x, x[1:], x[i] + rest[0]))
    x, number = X.copy(), 1.5
    kernel(x, 0, number)
    gc.collect()
    before = [sys.getrefcount(thing) for thing in (x, number, x.dtype)]
    for _ in range(100):
        kernel(x, 0, number)
        with pytest.raises(IndexError):
            kernel(x, 6, number)
    gc.collect()
    assert [sys.getrefcount(thing) for thing in (x, number, x.dtype)] == before


@pytest.mark.parametrize(
    ("argument", "error", "message"),
    [
        (np.ma.masked_less(X, 2), TypeError, "MaskedArray"),
        (X.view(type("Tagged", (np.ndarray,), {})), TypeError, "np.asarray"),
        (X.astype(np.longdouble), TypeError, "float128"),
        (X.astype(object), TypeError, "object"),
        (np.ones((1,) * 17), ValueError, "at most 16"),
        ({1.0, 2.0}, TypeError, "do not take a set"),
        (2**63, OverflowError, "64 bits"),
    ],
)
def test_arguments_whose_meaning_would_be_lost_are_refused(argument, error, message):
    with pytest.raises(error, match=message):
        ty.kernel(scale)(argument)


def test_a_memory_mapped_array_is_an_array(tmp_path):
    mapped = np.memmap(tmp_path / "x", np.float64, "w+", shape=6)
    mapped[:] = X
    assert_array_equal(ty.kernel(scale)(mapped), X * 2)


def test_a_read_only_array_is_refused_only_where_it_is_written():
    @ty.kernel
    def copy(x, out):
        out[:] = x

    frozen = np.frombuffer(X.tobytes())
    copy(frozen, np.empty(6))
    with pytest.raises(ValueError, match=r"(?s)read-only.*'out'.*out\[:\] = x"):
        copy(X + 1, frozen)
    assert_array_equal(frozen, X)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"target": "gpu"}, ValueError, "'cpu:x86-64-v3'"),
        ({"checks": "off"}, ValueError, "deferred"),
        ({"fast": True}, TypeError, "fast"),
    ],
)
def test_wrong_options_are_refused_at_once(options, error, message):
    with pytest.raises(error, match=message):
        ty.kernel(**options)(scale)


def test_interpreting_runs_plain_python(monkeypatch, capsys):
    monkeypatch.setenv("TILERY_INTERPRET", "1")

    @ty.kernel
    def show(x):
        print(x.sum())

    show(X)
    assert "15.0" in capsys.readouterr().out
    assert show.variant_count == 0
