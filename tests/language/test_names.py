"""Helpers, captured values, specialisation, and source files as people save them."""

import collections
import functools
import importlib.util
import linecache
import os
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest

import tilery as ty
from language.samples import normal

GAIN, TAPS, OFFSETS = np.float64(0.25), np.array([1.5, -2.0]), [0, 2]
Pair = collections.namedtuple("Pair", "left right")


def scaled(x, factor=2, *, shift=0.0):
    return x * factor + shift


def summed(*parts, **options):
    return scaled(sum(parts), **options)


def power(x, n):
    return 1 if n == 0 else x * power(x, n - 1)


@pytest.fixture
def traces(monkeypatch):
    """A list that grows with each compilation."""
    seen = []
    trace = ty._trace.trace
    monkeypatch.setattr(ty._trace, "trace", lambda *args: seen.append(args) or trace(*args))
    return seen


def test_helpers(backend):
    tripled = functools.partial(scaled, factor=3)

    def caller(x, pair):
        def local(y, k=x[0]):
            return y * k + offset

        offset = 5
        first, *rest = (scaled(x, shift=1), summed(x, x, factor=4), power(x, 3), local(x), (lambda y: -y)(x))
        return first, tuple(rest), tripled(x), Pair(pair.right, pair.left + 1)

    backend.agrees(caller, normal(20), Pair(normal(3), 2))


def test_a_kernel_as_a_helper(cpu):
    inner = ty.kernel(scaled)
    cpu.agrees(lambda x: inner(x, 5) + 1, normal(20))


def test_compile_time_values(cpu):
    def apply(x, function, mode, dtype, bias=None):
        y = function(x) if mode in ("on", "yes") else x
        if bias is not None and x.ndim == 1 and isinstance(bias, float):
            y = y + bias
        return y.astype(dtype) + np.finfo(x.dtype).eps

    cpu.agrees(apply, normal(9), np.abs, "on", np.float64, 1.5)
    cpu.agrees(apply, normal(9), scaled, "yes", "float32", None)
    cpu.agrees(apply, normal(9), None, "off", np.float32, 2)


def test_changes_outside_show_in_the_next_call(backend, monkeypatch):
    settings = SimpleNamespace(bias=1.0)
    weight = 2

    def uses_all(x):
        return scaled(x) * GAIN + TAPS[1] + settings.bias * weight + sum(OFFSETS) + abs(x)

    this = sys.modules[__name__]
    monkeypatch.setattr(this, "TAPS", TAPS.copy())
    monkeypatch.setattr(this, "OFFSETS", [0, 2])
    changes = [
        lambda: None,
        lambda: TAPS.fill(7),
        lambda: OFFSETS.append(5),
        lambda: monkeypatch.setattr(this, "GAIN", 3),
        lambda: monkeypatch.setattr(this, "scaled", lambda x: x - 1),
        lambda: monkeypatch.setattr(this, "abs", np.square, raising=False),
        lambda: monkeypatch.setattr(settings, "bias", 4.0),
    ]
    for change in changes:
        change()
        backend.agrees(uses_all, np.array([4.0, -16.0]))
    weight = 9
    backend.agrees(uses_all, np.array([4.0, -16.0]))


def test_new_lengths_and_numbers_compile_nothing(traces):
    @ty.kernel
    def step(u, dt, count):
        for _ in range(count):
            u[1:-1] += dt * (u[:-2] - u[2:]) if dt > 0 else 0 * u[1:-1]
        return u.sum(axis=1) * (dt if dt > 1 else 1.0)

    for rows, columns, dt, count in [(20, 30, 0.5, 1), (33, 33, 0.25, 3), (101, 17, 2.0, 2)]:
        step(normal(rows, columns), dt, count)
    assert len(traces) == 1


def test_static_specialises(traces):
    @ty.kernel
    def widths(x):
        return tuple(x[k] for k in range(ty.static(len(x))))

    assert [len(widths(np.ones(n))) for n in (2, 3, 2)] == [2, 3, 2]
    assert len(traces) == 2


def load(path, content):
    path.write_bytes(content)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    exec(compile(content, str(path), "exec"), vars(module))
    return module


SOURCE = 'if True:\n\tdef größe(värde):\n\t\t"""Text\nat the margin."""\n\t\té = "ü"; return (värde[5] +\n1)\n'


@pytest.mark.parametrize(
    "content",
    [
        SOURCE.encode(),
        SOURCE.replace("\n", "\r\n").encode("utf-8-sig"),
        ("# coding: latin-1\n" + SOURCE).encode("latin-1"),
        SOURCE.rstrip().encode(),
    ],
    ids=["tabs", "bom_crlf", "latin1", "no_newline"],
)
def test_source_files(cpu, tmp_path, content):
    function = load(tmp_path / "módulo.py", content).größe
    cpu.agrees(function, np.arange(9))
    with pytest.raises(IndexError) as raised:
        cpu.kernel(function)(np.arange(2))
    line, carets = str(raised.value).splitlines()[-2:]
    assert line[carets.index("^") : len(carets)] == "värde[5]"


def test_a_file_edited_after_import_is_not_trusted(tmp_path):
    path = tmp_path / "edited.py"
    function = load(path, b"def f(x):\n    return x + 1\n").f
    path.write_text("def f(x):\n    return x + 2\n")
    os.utime(path, (time.time() + 1,) * 2)
    with pytest.raises(ty.CompileError, match="has changed"):
        ty.kernel(function)(1)


def test_source_held_by_a_notebook(cpu, monkeypatch):
    text, namespace = "def cell(x):\n    return x + 1\n", {}
    exec(compile(text, "<cell 1>", "exec"), namespace)
    with pytest.raises(ty.CompileError, match="source of cell"):
        ty.kernel(namespace["cell"])(1)
    monkeypatch.setitem(linecache.cache, "<cell 1>", (len(text), None, text.splitlines(True), "<cell 1>"))
    cpu.agrees(namespace["cell"], 1)


def test_lambdas_on_one_line(cpu):
    for function in (lambda x: x + 1, lambda x: (lambda x: x * 5)(x) - 1, (lambda x: lambda x: -x)(0)):
        cpu.agrees(function, np.arange(3))
