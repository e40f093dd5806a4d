"""Random kernels, with their arguments and options.

Each statement is tried on NumPy as it is written, and kept only if its floats are small whole numbers. Sums in any
order then have one answer, so results compare exactly.
"""

import ctypes
import dataclasses
import itertools
import mmap
import random
import re
import textwrap
import types

import numpy as np

DTYPES = [
    *("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float16"),
    *("float32", "float32", "float32", "float64", "float64", "int32", "complex64", "complex128"),
]
SIZES = [0, 1, 1, 2, 3, 3, 4, 5, 7, 8, 9, 16, 17, 31, 32, 33, 64, 67, 100, 128, 257, 300, 1000, 5003, 70001]
LARGEST = 300_000
RARELY = 2_500_000  # A device splits a reduction only past a million elements.
LARGEST_LOOPED = 3000


@dataclasses.dataclass(frozen=True)
class Argument:
    dtype: str
    axes: tuple[int, ...]  # Into Case.sizes.
    order: tuple[int, ...]
    steps: tuple[int, ...]
    shares: bool  # With the last argument, if that has its dtype and is large enough.
    has_specials: bool


@dataclasses.dataclass(frozen=True)
class Case:
    seed: int
    sizes: tuple[int, ...]
    arguments: tuple[Argument, ...]
    statements: tuple[str, ...] = ()
    results: tuple[str, ...] = ()
    reorder: bool = True
    schedule: str = ""
    is_retuned: bool = False

    def source(self, for_numpy=False):
        """NumPy does not always read an assignment's right side first, so its version copies what «» marks."""
        lines = [*self.statements, f"return ({''.join(f'{result}, ' for result in self.results)})"]
        body = textwrap.indent("\n".join(lines), "    ")
        names = "".join(f"x{k}, " for k in range(len(self.arguments)))
        return f"def program({names}n):\n{unmarked(body, for_numpy)}\n"

    def arrays(self):
        """The memory, and the arguments that view it."""
        rng, memory, views = np.random.default_rng(self.seed), [], []
        for argument in self.arguments:
            shape = [self.sizes[argument.axes[axis]] * abs(argument.steps[axis]) for axis in argument.order]
            count = int(np.prod(shape))
            if not (argument.shares and memory and memory[-1].dtype == argument.dtype and memory[-1].size >= count):
                memory.append(guarded(numbers(rng, count, argument), at_end=rng.random() < 0.8))
            whole = memory[-1][memory[-1].size - count :].reshape(shape).transpose(np.argsort(argument.order))
            views.append(whole[tuple(slice(None, None, step) for step in argument.steps)])
        return memory, [*views, self.seed % 5]


def unmarked(text, for_numpy):
    return re.sub("«(.*?)»", r"np.copy(\1)" if for_numpy else r"\1", text)


def numbers(rng, count, argument):
    kind = np.dtype(argument.dtype).kind
    values = rng.integers(0 if kind in "bu" else -4, 2 if kind == "b" else 5, count).astype(argument.dtype)
    if kind == "c":
        values.imag = rng.integers(-2, 3, count)
    elif argument.has_specials and kind != "b" and count:
        ends = (
            [np.nan, np.inf, -np.inf, -0.0] if kind == "f" else [np.iinfo(values.dtype).min, np.iinfo(values.dtype).max]
        )
        values[rng.integers(0, count, 3)] = rng.choice(np.array(ends, values.dtype), 3)
    return values


def guarded(values, at_end):
    """A copy that touches a page which faults, on one side or the other."""
    room = -(-values.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, room + 2 * mmap.PAGESIZE), np.uint8)
    for start in (0, room + mmap.PAGESIZE):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + start), mmap.PAGESIZE, 0) == 0
    first = mmap.PAGESIZE + (room - values.nbytes if at_end else 0)
    copy = pages[first : first + values.nbytes].view(values.dtype)
    copy[:] = values
    return copy


def _each(ranges):
    return ranges[0] if len(ranges) == 1 else itertools.product(*ranges)


def _tiles(*extents, size=None):
    return _each([[slice(at, min(at + 50, extent)) for at in range(0, extent, 50)] for extent in extents])


PLAIN_LOOPS = types.SimpleNamespace(tile=_tiles, grid=lambda *extents: _each(list(map(range, extents))))


def is_exact(value):
    value = np.asarray(value)
    if value.ndim > 5:
        return False
    if value.dtype.kind not in "fc":
        return True
    parts = np.abs(np.stack([value.real, value.imag]))
    finite = parts[np.isfinite(parts)]
    limit = 2000 if value.dtype == np.float16 else 2**11 if value.dtype.kind == "c" else 2**20
    return (value.dtype.kind == "f" or finite.size == parts.size) and finite.max(initial=0) < limit


def cursor_loop(r, a, v, i, low, high):
    """Two cursors that close in on each other, as in a search. Slight changes take them out of the array `a`."""

    def pick(*choices):
        return r.choice(choices)

    middle = f"{low}_{high}"
    halves = [f"({low} + {high}) // 2", f"{low} + ({high} - {low}) // 2", f"({low} + {high} + 1) >> 1"]
    last = pick(f"len({a})", f"len({a}) - 1", f"len({a}) + 1", i, "n")
    joined = pick("", "", f" and {a}[{pick(low, high, f'{high} - 1')}].real < 4", f" or {v}[{i}] < 2000")
    rise = pick(f"{low} = max({low}, {middle}) + 1", f"{low} = {middle} + 1", f"{low} += {pick(1, 2)}")
    fall = pick(f"{high} = min({high} - 1, {middle})", f"{high} = {middle} - 1", f"{high} -= {pick(1, 3)}")
    return f"""
                {v} = np.zeros(len({a}) + 1, np.int64)
                for {i} in range(len({v})):
                    {low}, {high} = {pick("0", "0", "1", "-1", i)}, {last}
                    while {low} {pick("<", "<", "<=")} {high}{joined}:
                        {middle} = {pick(*halves, low, high)}
                        {v}[{i}] += {middle} + 1000
                        if {a}[{middle}{pick("", "", "", " - 1", " + 1")}].real < {i} % 5 - 2:
                            {rise}
                        else:
                            {fall}
                        {pick("pass", "pass", f"{v}[{i}] += int({a}[{pick(low, high)}].real > 0)")}
                        if {v}[{i}] % 7 == 6:
                            {pick("break", f"{low} += 2")}
                    {v}[{i}] += {pick(low, high, f"int({a}[{low} - 1].real > 0)")}"""


class Writer:
    def __init__(self, seed):
        self.random = r = random.Random(seed)
        least, self.largest = (RARELY // 3, RARELY) if seed % 100 == 99 else (0, LARGEST)
        sizes = [RARELY] * 3
        while not least < np.prod([max(size, 1) for size in sizes]) <= self.largest:
            sizes = r.choices(SIZES, k=3)
        main = r.choice(DTYPES)
        arguments = []
        for _ in range(r.randint(1, 3)):
            axes = r.choice([(0,), (1,), (0, 1), (0, 1), (0, 1), (1, 2), (1, 0), (2, 0, 1), (0, 1, 2)])
            order, is_plain = list(range(len(axes))), r.random() < 0.6
            if not is_plain:
                r.shuffle(order)
            steps = tuple(1 if is_plain else r.choice([1, 1, -1, 2, -2, 3]) for _ in axes)
            dtype = main if r.random() < 0.7 else r.choice(DTYPES)
            arguments.append(Argument(dtype, axes, tuple(order), steps, r.random() < 0.3, r.random() < 0.25))
        self.case = Case(seed, tuple(sizes), tuple(arguments), reorder=r.random() < 0.85, is_retuned=r.random() < 0.2)
        self.loops = []
        self.restart()

    def restart(self):
        *arrays, n = self.case.arrays()[1]
        self.names = {f"x{k}": array for k, array in enumerate(arrays)} | {"n": n}
        for statement in self.case.statements:
            self.run(statement)

    def run(self, text):
        exec(unmarked(text, for_numpy=True), {"np": np, "ty": PLAIN_LOOPS}, self.names)

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def array(self, rank=None, largest=RARELY):
        """The name of one, and more often of a recent one."""
        fitting = [
            name
            for name, value in self.names.items()
            if name[0] in "xv" and np.size(value) <= largest and (np.ndim(value) == rank if rank else np.ndim(value))
        ]
        return self.random.choices(fitting, range(1, len(fitting) + 1))[0]

    def operand(self):
        any_value = [name for name in self.names if name[0] in "xv"]
        return self.pick(self.array, self.array, self.array, lambda: self.pick(*any_value), "2", "3.0", "n")

    def axis(self, name):
        return self.random.randrange(-1, self.names[name].ndim)

    def subscript(self, name):
        items = [":", ":", "1:", ":-1", "::-1", "::2", "1::3", "n:", ":n", "2:-2", "0", "-1", "None"]
        return ", ".join(self.pick(*items) for _ in range(self.random.randint(1, self.names[name].ndim)))

    def require_exact(self, *expressions):
        values = (eval(each, {"np": np}, self.names) for each in expressions)
        if not all(np.size(value) <= self.largest and is_exact(value) for value in values):
            raise ArithmeticError

    def require_summable(self, name):
        """Every partial sum, in any order, is exact."""
        value = np.asarray(self.names[name])
        if value.dtype.kind in "fc":
            sizes = np.nan_to_num(np.abs(value), posinf=0)
            if sizes.sum(dtype=np.float64) >= (2000 if value.dtype == np.float16 else 2**23):
                raise ArithmeticError

    def elementwise(self):
        a, b, c = self.array(), self.operand(), self.pick("2", "n", self.operand)
        if np.broadcast(*(self.names.get(x, 0) for x in (a, b, c))).size > self.largest:
            raise ArithmeticError
        is_whole = all(np.asarray(self.names.get(x, 0.0 if x == "3.0" else 0)).dtype.kind in "biu" for x in (a, b))
        operators = [*"++--**", "<", "==", ">=", *(["//", "%", "&", "|", "^", ">>"] if is_whole else [])]
        return self.pick(
            *[lambda: f"{a} {self.pick(*operators)} {b}"] * 5,
            lambda: f"np.{self.pick('minimum', 'maximum', 'fmax', 'logical_xor')}({a}, {b})",
            lambda: f"np.{self.pick('negative', 'square', 'isnan', 'conjugate', 'real')}({a})",
            lambda: f"np.{self.pick('abs', 'sign')}({a}.real)",
            lambda: f"np.where({a} > 0, {b}, {c})",
            lambda: f"np.clip({a}.real, 0, 3)",
            lambda: self.conversion(a),
        )

    def conversion(self, a):
        dtype, value = np.dtype(self.pick(*DTYPES)), self.names[a].real
        if value.dtype.kind == "f" and dtype.kind in "iu" and not ((value >= 0) & (value < 128)).all():
            raise ArithmeticError
        return f"{a}.real.astype(np.{dtype})"

    def view(self):
        a = self.array()
        return self.pick(
            *[lambda: f"{a}[{self.subscript(a)}]"] * 3,
            f"{a}.T",
            f"{a}[..., None]",
            lambda: f"np.swapaxes({a}, 0, {self.axis(a)})",
            lambda: f"{a}.copy().reshape({self.pick('-1', f'-1, {a}.shape[-1]', f'{a}.shape[::-1]', '2, -1')})",
            lambda: f"np.roll({a}, {self.pick('1', '-2', 'n')}, {self.axis(a)})",
            lambda: f"np.concatenate([{a}, {self.array(self.names[a].ndim)}], {self.axis(a)})",
            lambda: f"np.stack([{a}, {self.array(self.names[a].ndim)}], {self.axis(a)})",
            lambda: f"np.pad({a}, {self.pick('1', '(0, 2)')})",
            lambda: f"np.take({a}, {self.positions(a, -1)}, -1)",
            lambda: f"{a}[{self.positions(a, 0)}]",
            lambda: f"{a}[{a}.real > 0]",
        )

    def positions(self, array, axis):
        name = self.array(1, self.largest * self.names[array].shape[axis] // max(self.names[array].size, 1))
        if not np.isfinite(self.names[name]).all():
            raise ArithmeticError
        return f"{name}.real.astype(np.int64) % {array}.shape[{axis}]"

    def reduction(self):
        a = self.array()
        self.require_summable(a)
        some = tuple(axis for axis in range(self.names[a].ndim) if self.random.random() < 0.6)
        axes = self.pick(lambda: self.axis(a), lambda: self.axis(a), None, (0, -1), some)
        return self.pick(
            *[lambda: f"{a}.{self.pick('sum', 'sum', 'max', 'min', 'any')}({axes}, keepdims={self.pick(0, 1) == 1})"]
            * 4,
            lambda: f"{a}.real.{self.pick('argmax', 'argmin')}({self.axis(a)})",
            lambda: f"np.{self.pick('cumsum', 'maximum.accumulate')}({a}, {self.axis(a)})",
            lambda: f"np.sort({a}.real, {self.axis(a)})",
            lambda: f"np.argsort({a}.real, {self.axis(a)}, stable=True)",
            lambda: f"np.diff({a}, axis={self.axis(a)})",
            lambda: f"np.nonzero({a})[{self.axis(a)}]",
        )

    def factors(self, rank=None):
        a, b = self.array(rank), self.array(rank) + self.pick("", ".mT")
        left, right = self.names[a], eval(b, {}, self.names)
        if (
            max(left.size, 1) * right.size > 20 * LARGEST * max(left.shape[-1], 1)
            or np.prod(left.shape[:-1]) * right.shape[-1] > LARGEST
        ):
            raise ArithmeticError
        self.require_exact(f"np.nan_to_num(abs({a}), posinf=0) @ np.nan_to_num(abs({b}), posinf=0)")
        return a, b

    def write(self):
        a, b = self.array(), self.operand()
        operator, source = self.pick("=", "=", "+=", "-=", "*="), b if b[0] not in "xv" else f"«{b}»"
        kinds = (np.asarray(self.names.get(x, 0.0 if x == "3.0" else 0)).dtype.kind for x in (a, b))
        if "biufc".index(next(kinds)) < "biufc".index(next(kinds)):
            raise ArithmeticError
        if np.ndim(self.names.get(b, 0)) > self.names[a].ndim and not self.names[b].size:
            raise ArithmeticError  # Through an index array, NumPy stores an empty value of any shape.
        return self.pick(
            f"{a}[...] {operator} {source}",
            lambda: f"{a}[{self.subscript(a)}] {operator} {source}",
            f"{a}[1:] {operator} «{a}[:-1]»",
            lambda: f"{a}[{a}.real > 1] {operator} {self.pick('2', 'n')}",
            lambda: f"{a}[«{self.positions(a, 0)}»] {operator} {source}",
            lambda: f"{a}[«{(at := self.positions(a, 0))}»] = «{a}[{at}][::-1]»",
            lambda: f"np.add.at({a}, {self.positions(a, 0)}, True)",  # With 1, NumPy adds uint64 as floats.
        )

    def tiles(self, v, i, j, k):
        a, size = self.array(2), self.pick("", "", ", size=4", ", size=32")
        self.require_summable(a)

        def product():
            a, b = self.factors(2)
            return f"""
                {v} = np.zeros(({a}.shape[0], {b}.shape[1]), np.result_type({a}.dtype, {b}.dtype))
                assert {a}.shape[1] == {b}.shape[0]
                for {i}, {j} in ty.tile(*{v}.shape{size}):
                    for {k} in ty.tile({a}.shape[1]):
                        {v}[{i}, {j}] += {a}[{i}, {k}] @ {b}[{k}, {j}]"""

        def mapped():
            b = self.array(2) + self.pick("", ".T")
            if eval(b, {}, self.names).shape != self.names[a].shape:
                raise ValueError
            return f"""
                {v} = {a} + {b}
                for {i}, {j} in ty.tile(*{v}.shape{size}):
                    {v}[{i}, {j}] += np.maximum({a}[{i}, {j}], {b}[{i}, {j}])"""

        return self.pick(
            product,
            mapped,
            f"""
                {v} = np.zeros({a}.shape[1], {a}[:0].sum().dtype)
                for {i}, {j} in ty.tile(*{a}.shape{size}):
                    {v}[{j}] += {a}[{i}, {j}].sum(axis=0)""",
            f"""
                {v} = {a}.copy()
                for {i} in ty.tile(len({a}){size}):
                    {v}[{i}] *= {a}[{i}].max(axis=1, keepdims=True)""",
        )

    def elements(self, v, i, j, k):
        a, loop = self.array(2, LARGEST_LOOPED), self.pick("ty.grid", "range")
        self.require_summable(a)
        here, near = f"{a}[{i}, {j}]", f"{a}[{self.pick(i, f'{i} - 1', '0')}, {self.pick(j, f'{j} - 1', f'{j} // 2')}]"
        term = self.pick(here, near, f"{here} + {near}", f"max({here}, {near})", f"({near} if {here} > 0 else {here})")
        inner = self.pick(f"{a}.shape[1]", f"1, {a}.shape[1], 2", f"min({i}, {a}.shape[1])")
        update = self.pick(
            f"{v}[{i}, {j}] = {term}",
            f"{v}[{i}, 0] += {term}",
            f"{v}[0, {j}] += {term}",
            f"{v}[{i}, {j}] = {v}[{i}, {j} - 1] + {term}",
            f"{v}[{j} % len({a}), {i} % {a}.shape[1]] += {term}",
            f"{v}[{i}] += {a}[{j} % len({a})]",
            *([f"{v}[{i}, {j}] = max({v}[{i} - 1, {j}], {v}[{i}, {j} - 1]) + {here}"] if loop == "range" else []),
        )
        guard = self.pick("True", "True", f"{here} > 1", f"({i} + {j}) % 3")
        jump = self.pick("pass", "pass", "pass", "break", "continue")
        self.loops = [i, j] if jump == "pass" else []
        return f"""
                {v} = np.zeros_like({a})
                for {i} in {loop}(len({a})):
                    for {j} in range({inner}):
                        if {near} == 2:
                            {jump}
                        if {guard}:
                            {update}"""

    def rounds(self, v, i, j, k):
        a = self.array(1, LARGEST_LOOPED)
        test = self.pick(f"{a}[{j}].real < 3", f"{a}[{j}] != {a}[{i}]", f"{v}[{i}] < 4 and {a}[{j}].real >= 0")
        step = self.pick("1", f"1 + int({a}[{j}].real > 0)", f"1 + {i} % 3")
        return f"""
                {v} = np.zeros(len({a}), np.{self.pick("int32", "int64", "float32")})
                for {i} in {self.pick("ty.grid", "range")}(len({a})):
                    {j} = {i} // 2
                    while {j} < min(len({a}), {i} + 9) and {test}:
                        {v}[{i}] += {self.pick("1", f"{j} % 2")}
                        {j} += {step}"""

    def cursors(self, v, i, j, k):
        a = self.array(1, LARGEST_LOOPED // 10)
        return cursor_loop(self.random, a, v, i, j, k)

    def sweeps(self, v, i, j, k):
        """Along the rows of a matrix, and then down its columns."""
        a = self.array(2)
        self.require_summable(a)
        rows = self.pick(f"{a}.sum(1)", f"{a} @ {a}[0]", f"{a}.real.max(1)")
        self.require_exact(f"np.nan_to_num(abs({a}), posinf=0).T @ (np.nan_to_num(abs({rows}), posinf=0) + 1)")
        self.require_exact(f"np.nan_to_num(abs({a}), posinf=0) @ np.nan_to_num(abs({a}[0]), posinf=0)")
        columns = self.pick(f"{k} @ {a}", f"({a} * {k}[:, None]).sum(0)", f"({a}.real > {k}.real[:, None]).any(0)")
        return f"""
                {k} = {rows}
                {v} = {columns}"""

    def steps(self, v, i, j, k):
        """A time loop that carries two numbers from one round's reductions to the next round's statements."""
        a, dtype = self.array(), self.pick("int32", "int64", "float32", "float64")
        lines = [
            *[f"{v} = ({v} + {j}) % 7", f"{v}[::2] = ({v}[::2] * {k} + 1) % 5", f"{j}, {k} = {k}, {j}"],
            *[f"{j} = {v}.max()", f"{k} = ({k} + {v}.sum(dtype={v}.dtype)) % 11", f"{j} += {v}.min()"],
            *[f"{k} = {v}.flatten()[{i} % {v}.size]", f"if {v}.max() > {k}: {k} = {v}.min() + 1"],
            *[f"if {i} % 2: {j} = {k} + 1", f"if {j} == 3: break", f"for _ in range({i}): {k} = {k} * 2 % 5"],
            f"for _ in range({i}): {j} += {v}.flatten()[_ % {v}.size]",
        ]
        body = ("\n" + " " * 20).join(self.random.choices(lines, k=self.random.randint(2, 6)))
        return f"""
                {v} = ({a}.real > 0).astype(np.{dtype})
                {j}, {k} = np.{dtype}(2), {v}.max()
                for {i} in range(2 + {a}.size % 4):
                    {body}
                {v} = {v} + {self.pick(j, k, f"{j} * {k}")}"""

    def flights(self, v, i, j, k):
        """Each element goes through rounds of its own, which wait for each other."""
        a = self.array(1, LARGEST_LOOPED)
        rounds = self.pick(f"for {j} in range(2 + len({a}) % 5):", f"for {j} in range({i} % 4):")
        term = self.pick(j, f"{a}[{i}].real > 0", f"{a}[{j} % len({a})].real > 0")
        return f"""
                {v} = np.zeros(len({a}), np.{self.pick("int32", "int64", "float32", "float64")})
                for {i} in {self.pick("ty.grid", "range")}(len({a})):
                    {k} = {v}[{i}] + {i} % 9
                    {rounds}
                        {k} = ({k} * {k} + 3) % 17 // 2 * 3 + {v}.dtype.type({term})
                    {v}[{i}] = {k}"""

    def stragglers(self, v, i, j, k):
        """A few elements take far more rounds than their neighbours."""
        a = self.array(1, LARGEST_LOOPED)
        limit = self.pick(f"(60 if {i} % 23 == 5 else {i} % 3)", f"({i} * {i} % 61) ** 2 // 50", f"{i} % 40 + n")
        ends = self.pick(f"({k} + {i}) % 37 == 0", f"{a}[({i} + {j}) % len({a})].real > 6", f"{j} > len({a})")
        step = self.pick(f"{k} = ({k} * 5 + {j}) % 101", f"{v}[{i}] += {j} & 3", f"{k} += int({a}[{j}].real > 0)")
        head, count = self.pick((f"while {j} < {limit}:", f"{j} += 1"), (f"for {j} in range({limit}):", "pass"))
        return f"""
                {v} = np.zeros(len({a}), np.{self.pick("int32", "int64")})
                for {i} in {self.pick("ty.grid", "range")}(len({a})):
                    {j}, {k} = 0, {i} % 9
                    {head}
                        {step}
                        if {ends}: break
                        {count}
                    {v}[{i}] += {self.pick(k, k, f"{k} + 128 * {j}")}"""

    def filters(self, v, i, j, k):
        """Each element takes a reduction over a window of those before it."""
        a = self.array(1, LARGEST_LOOPED)
        order = self.pick(f"min(len({a}), 19)", f"len({a}) % 7", f"len({a}) // 2")
        rows, earlier = self.pick(
            (f"{order}, len({a})", f"{v}[{i} - 1 - {j}]"),
            (f"{order}, len({a})", f"{v}[{i} - {order} + {j}]"),
            (f"len({a}) - {order} - 1, -1, -1", f"{v}[{i} + 1 + {j}]"),
        )
        step = self.pick(f"{k} += {earlier} * ({a}[{j}].real > 0)", f"{k} ^= {earlier}", f"{k} = max({k}, {earlier})")
        return f"""
                {v} = ({a}.real > 1).astype(np.{self.pick("int16", "int32", "int64")})
                for {i} in range({rows}):
                    {k} = {v}[{i}]
                    for {j} in range({order}):
                        {step}
                    {v}[{i}] = ({k} + 3) % 11"""

    def searches(self, v, i, j, k):
        """A loop whose rounds mostly change nothing, alone or for each of several elements."""
        a, each = self.array(1, LARGEST_LOOPED), f"{i}_"
        here = f"{a}[{i}].real"
        tests = [
            f"{here} > {j}",
            f"{here} >= {j}",
            f"{here} == {a}[{each} % len({a})].real",
            f"{i} % 97 == 96 - {each}",
        ]
        tests += [f"{here} > 2 and {a}[{i} - 1].real > 2", f"{i} + 2 < len({a}) and {a}[{i} + 2].real > {j}"]
        tests += [f"{v}[{each}] < 3 and {here} > 3", f"{a}[{k}].real < {here}"]
        acts = [f"{j}, {k} = {here}, {i}", f"{k} = {i}", f"{v}[{each}] += 1", "break", "break", "continue", f"{k} += 1"]
        lines = [f"if {self.pick(*tests)}: {self.pick(*acts)}" for _ in range(self.pick(1, 1, 2, 3))]
        steps = self.pick(f"len({a})", f"len({a})", f"len({a}) - 1, -1, -1", f"{each}, len({a}), 2", f"len({a}) + n")
        body = ("\n" + " " * 24).join(lines)
        return f"""
                {v} = np.zeros({self.pick(1, 2, f"min(len({a}), 19)")}, np.int64)
                for {each} in range(len({v})):
                    {i}, {j}, {k} = -1, {a}[{self.pick(0, each)}].real, 0
                    for {i} in range({steps}):
                        {body}
                    {v}[{each}] += {self.pick(k, f"{k} + 3 * {i}", f"{k} + int({j} > 1)")}"""

    def carriers(self, v, i, j, k):
        """A loop that carries a counter and another number, in ways that may or may not bind it to its order."""
        a = self.array(1, LARGEST_LOOPED)
        here, out = f"{a}[{i}].real", f"{v}[{self.pick(i, i, k, f'{k} % len({v})')}]"
        lines = [
            f"{out} += int({j} > {here})",
            f"{out} = {k}",
            f"{j} = {here}",
            f"{j} = {here}",
            f"{k} += 1",
            f"{k} += 2",
        ]
        lines += [f"if {here} {test} {j}: {j} = {here}" for test in ("<", ">", ">=")]
        lines += [f"if {here} > 2: {j} = {a}.real.dtype.type(1)", f"if {here} > 0: {k} += 1", f"{k} -= 1"]
        lines += [f"for _ in range({self.pick(2, 20, f'{i} % 3', 'n')}): {k} += 1", f"{k} = {i} // 2"]
        lines += [f"{out} = np.rint(np.exp(np.float64(({k} + ({here} > 0)) % 3)))", f"{k} = ({k} * 3 + 1) % 7"]
        lines += [f"{k} += int(np.rint(np.exp(np.float64({here} > 0))))"]
        body = self.random.choices(lines, k=self.random.randint(1, 4))
        head, step = self.pick(
            (f"for {i} in range(len({a}))", "pass"),
            (f"for {i} in range(len({a}) - 1, 0, -2)", "pass"),
            (f"while {i} {self.pick('<', '+ 1 <=', '+ 3 <')} len({a})", f"{i} += {self.pick(1, 3)}"),
            (f"while {k} <= len({a}) - {i} - 1", f"{i} += 5"),
        )
        body = ("\n" + " " * 20).join([*body, step])
        return f"""
                {v} = np.zeros(3 * len({a}) + 2, np.int64)
                {i}, {j}, {k} = 0, {a}.real.dtype.type(0), {self.pick(0, 0, 1, -2, "n")}
                {head}:
                    {body}
                {v}[-1] += {self.pick(0, k, f"{i} + int({j} > 1)", f"{k} + int({j} < 0)")}"""

    def in_place(self, v, i, j, k):
        """A loop that reads a few elements ahead of or behind those that it writes."""
        a = self.array(self.pick(1, 1, 2), LARGEST_LOOPED)
        if self.names[a].dtype.kind == "c":
            raise TypeError
        row = f"{j}, " if self.names[a].ndim == 2 else ""

        def near():
            return f"{v}[{row}{i} + {self.pick(-3, -1, -1, 0, 1, 1, 2)}]"

        steps = self.pick(f"3, {v}.shape[-1] - 2", f"3, {v}.shape[-1] - 2, 2", f"{v}.shape[-1] - 3, 2, -1")
        value = self.pick(f"max({near()}, {near()})", f"({near()} + {a}[{row}{i}]) // 2", f"{near()} * ({near()} > 0)")
        write = f"{v}[{row}{i}] {self.pick('=', '=', '+=')} {value}"
        return f"""
                {v} = {a}.copy()
                for {j} in range({f"len({v})" if row else 2}):
                    for {i} in range({steps}):
                        {self.pick("pass", "pass", "pass", write)}
                        {self.pick("", "", f"if {near()} != 1: ")}{write}
                        {self.pick("pass", "pass", "pass", f"{v}[{row}{i}] = {near()}")}"""

    def matrices(self, v, i, j, k):
        a, side = self.array(None, LARGEST), self.pick(2, 3, 3, 4)
        if not np.isfinite(self.names[a]).all() or np.abs(self.names[a].astype(complex)).max(initial=0) > 8:
            raise ArithmeticError
        term = self.pick(
            f"{j} @ {j}.T", f"{j}.T * 2", f"np.outer({j}[0], {j}[:, 1])", f"{j} * {j}.max(axis=0)", f"{j}[::-1]"
        )
        place = self.pick(f"[{i}] =", f"[{i}] +=", f"[{i} // 3] +=", f"[int({j}[0, 0].real > 0) * {i}] +=")
        return f"""
                {k} = {a}.flatten()[: min({a}.size // {side**2}, 70) * {side**2}].reshape(-1, {side}, {side})
                {v} = np.zeros({k}.shape, np.result_type({k}.dtype, np.int32))
                for {i} in {self.pick("ty.grid", "range")}(len({k})):
                    {j} = {k}[{i}].astype({v}.dtype)
                    {v}{place} {term}"""

    def statement(self):
        count = len(self.case.statements)
        v, loops = f"v{count}", [f"{letter}{count}" for letter in "ijk"]
        assigned = (
            [self.elementwise] * 5 + [self.view] * 3 + [self.reduction] * 3 + [lambda: " @ ".join(self.factors())]
        )
        text = self.pick(
            *[lambda: f"{v} = {self.pick(*assigned)}"] * 8,
            *[self.write] * (8 if any(argument.shares for argument in self.case.arguments[1:]) else 2),
            lambda: self.tiles(v, *loops),
            lambda: self.elements(v, *loops),
            lambda: self.random.choice([self.rounds, self.matrices, self.cursors, self.sweeps])(v, *loops),
            lambda: self.random.choice([self.steps, self.flights, self.stragglers])(v, *loops),
            lambda: self.random.choice([self.searches, self.in_place, self.carriers, self.filters])(v, *loops),
        )
        return textwrap.dedent(text).strip()

    def add_statement(self):
        loops = self.loops
        try:
            text = self.statement()
        except (ArithmeticError, ValueError, TypeError, IndexError):
            self.loops = loops
            return
        try:
            self.run(text)
            self.require_exact(*(name for name in self.names if name[0] in "xv"))
            self.case = dataclasses.replace(self.case, statements=(*self.case.statements, text))
        except (ArithmeticError, ValueError, TypeError, IndexError, AssertionError):
            self.loops = loops
            self.restart()

    def finish(self):
        made = [name for name in self.names if name[0] == "v"] or ["x0"]
        results = {made[-1], *self.random.sample(made, min(len(made), self.random.randint(0, 2)))}
        schedule = ""
        if self.loops and self.random.random() < 0.4:
            i, j = self.loops
            schedule = self.pick(f"split({i!r}, 4)", f"split({j!r}, 3)", f"reorder({j!r}, {i!r})", f"unroll({j!r}, 2)")
        return dataclasses.replace(self.case, results=tuple(sorted(results)), schedule=schedule)


def case_for(seed):
    with np.errstate(all="ignore"):
        writer = Writer(seed)
        wanted = writer.random.randint(1, 7)
        for _ in range(8 * wanted):
            if len(writer.case.statements) < wanted:
                writer.add_statement()
        return writer.finish()
