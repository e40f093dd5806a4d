"""Seeded random programs agree with plain Python."""

import linecache
import os
import random
import textwrap

import numpy as np
import pytest

import tilery as ty
from fuzz.generator import cursor_loop

SEEDS = range(int(os.environ.get("TILERY_TEST_PROGRAMS", "24")))


class Writer:
    """Writes a function of two vectors and a count, with integers a, b, c and vectors u, v."""

    def __init__(self, seed, rebinds_arrays=False):
        self.random = random.Random(seed)
        self.rebinds_arrays = rebinds_arrays

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def index(self, loops):
        return self.pick("0", "-1", "3", "a % 5", *loops)

    def number(self, loops, depth=0):
        simple = ["a", "b", "c", lambda: f"{self.pick(*'xyuv')}[{self.index(loops)}]"]
        if depth == 2:
            return self.pick(*simple)

        def part():
            return self.number(loops, depth + 1)

        return self.pick(
            *simple,
            lambda: f"({part()} {self.pick(*'+-*^')} {self.pick(part, '3', *loops)})",
            lambda: f"{self.pick('min', 'max')}({part()}, {part()})",
            lambda: f"({part()} if {self.test(loops, depth + 1)} else {part()})",
            lambda: f"{self.vector(loops)}{self.pick('', '[1:]', f'[:{self.index(loops)}]')}.sum()",
        )

    def test(self, loops, depth=1):
        first = self.pick(lambda: f"{self.number(loops, depth)} % 3 > 0", lambda: f"{self.number(loops, depth)} < b")
        return self.pick(first, first, "n > 2", f"({first} {self.pick('and', 'or not')} c & 1)")

    def vector(self, loops):
        name = self.pick(*"xyuv")
        return self.pick(name, f"{name}[::-1]", lambda: f"({name} + {self.pick(*'xyuvab')})")

    def block(self, loops, depth):
        return ["    " + line for _ in range(self.random.randint(1, 3)) for line in self.statement(loops, depth)]

    def statement(self, loops, depth):
        name, array = self.pick(*"abc"), self.pick(*"xyuv")
        simple = [
            lambda: [f"{name} {self.pick('=', '+=', '-=', '^=')} {self.number(loops)}"],
            lambda: [f"{name} = {self.pick(f'{name} + ', f'{name} * ')}{self.number(loops)}"],
            lambda: [self.pick("a, b = b, a", f"c = max(c, {self.number(loops)})")],
            lambda: [f"{array}[{self.index(loops)}] {self.pick('=', '+=')} {self.number(loops)}"],
            lambda: [f"{array}[:] {self.pick('=', '+=')} {self.vector(loops)}"],
        ]
        if self.rebinds_arrays:
            simple += [lambda: [self.pick("u, v = v, u", f"{self.pick(*'uv')} = {self.vector(loops)}")]] * 3
        if depth == 3:
            return self.pick(*simple)
        i = f"i{depth}"

        def branch():
            jump = self.pick("pass", "pass", "return a, b, c, u + v", *(["break", "continue"] * 2 if loops else []))
            otherwise = self.pick(list, lambda: ["else:", *self.block(loops, depth + 1)])
            return [f"if {self.test(loops)}:", *self.block(loops, depth + 1), f"    {jump}", *otherwise]

        return self.pick(
            *simple,
            branch,
            branch,
            lambda: [f"for {i} in range({self.pick('n', '2', '1, n', 'b % 4')}):", *self.block([*loops, i], depth + 1)],
            lambda: [f"{i} = 0", f"while {i} < n:", f"    {i} += 1", *self.block([*loops, i], depth + 1)],
        )

    def function(self):
        body = [line for _ in range(3) for line in self.block([], 0)]
        start = ["def program(x, y, n):", "    a, b, c, u, v = x[0], x[1], y[2], x + 1, y * 2"]
        return "\n".join([*start, *body, "    return a, b, c, u + v", ""])


class ArrayWriter(Writer):
    """Writes whole-array statements on three square matrices, with views, reductions and writes among them."""

    def matrix(self, depth=0):
        name = self.pick(*"xyzuv")
        simple = [name, name, f"{name}.T", f"{name}[::-1]", f"{name}[:, ::-1].T"]
        if depth == 2:
            return self.pick(*simple)

        def part():
            return self.matrix(depth + 1)

        return self.pick(
            *simple,
            lambda: f"({part()} {self.pick(*'+-*@')} {part()})",
            lambda: f"({part()} {self.pick(*'+-*')} {self.reduced(depth + 1)})",
            lambda: f"np.where({part()} > {self.reduced(depth + 1)}, {part()}, 2)",
            lambda: f"{part()}[{part()}[0] % len(x)]",
        )

    def reduced(self, depth):
        method = self.pick("sum", "max", "min", "argmax")
        ends = ["[1]", "[:, -1:]", "[0, 1]", *(f".{method}({how})" for how in ("", "0", "1", "1, keepdims=True"))]
        return self.matrix(depth) + self.pick(*ends)

    def statement(self, loops, depth):
        target, operator = self.pick(*"xyzuv"), self.pick("=", "=", "+=", "-=")
        windows = ["1:, :-1", ":-1, 1:", "1:, 1:", ":0:-1, :-1"]
        return self.pick(
            lambda: [f"{self.pick(*'uv')} = {self.matrix()}"],
            lambda: [f"{target}[...] {operator} {self.pick(self.matrix, lambda: self.reduced(0))}"],
            lambda: [f"{target}[{self.pick(*windows)}] {operator} {self.matrix()}[{self.pick(*windows)}]"],
            lambda: [
                "for i in range(len(x)):",
                f"    {target}[{self.pick('i', ':, i')}] {operator} {self.matrix(1)}[i - 1] + 0",
            ],
            lambda: [
                f"t, u = {self.matrix()} + 0, {self.matrix()} + 0",
                "for i, j in ty.tile(*x.shape):",
                "    u[i, j] += t[j, i].T",
            ],
        )

    def function(self):
        body = [line for _ in range(2) for line in self.block([], 0)]
        result = f"    return {self.matrix()} + 0, {self.reduced(0)} + 0"
        return "\n".join(["def program(x, y, z):", "    u, v = x + 1, y * z", *body, result, ""])


def define(monkeypatch, text):
    print(text)
    namespace = {"np": np, "ty": ty}
    monkeypatch.setitem(linecache.cache, "<program>", (len(text), None, text.splitlines(True), "<program>"))
    exec(compile(text, "<program>", "exec"), namespace)
    return namespace["program"]


def check(backend, monkeypatch, text):
    program = define(monkeypatch, text)
    for n in (4, 3, 0):
        x, y = np.random.default_rng(n).integers(-9, 9, (2, 5))
        backend.agrees(program, x.copy(), y.copy(), n)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 4])
def test_on_every_back_end(backend, monkeypatch, seed):
    check(backend, monkeypatch, Writer(seed, rebinds_arrays=False).function())


@pytest.mark.parametrize("seed", SEEDS)
def test_rebound_arrays_are_right_or_refused(cpu, monkeypatch, seed):
    try:
        check(cpu, monkeypatch, Writer(seed, rebinds_arrays=True).function())
    except ty.CompileError as error:
        assert "two names could stand for one array" in str(error)


@pytest.mark.parametrize("seed", SEEDS)
def test_cursors_are_checked_unless_they_stay_in_range(cpu, monkeypatch, seed):
    loop = textwrap.dedent(cursor_loop(random.Random(seed), "x", "v", "i", "low", "high"))
    program = define(monkeypatch, f"def program(x, n):{textwrap.indent(loop, '    ')}\n    return v\n")
    for size, n in ((40, 40), (40, 41), (17, 3), (18, -2), (0, 0), (1, 1)):
        for x in (np.full(size, -3), np.full(size, 3), np.random.default_rng(seed).integers(-4, 5, size)):
            cpu.agrees(program, x, n)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 4])
def test_whole_arrays(backend, monkeypatch, seed):
    size = [3, 19, 37, 70][seed % 4]
    x, y, z = (matrix.copy() for matrix in np.random.default_rng(seed).integers(-9, 9, (3, size, size)))
    backend.agrees(define(monkeypatch, ArrayWriter(seed).function()), x, y.T, x if seed % 5 == 0 else z)
