"""Random schedules on random affine loop nests, against an enumeration of every access."""

import collections
import importlib.util
import operator
import random
import re

import numpy as np

import tilery as ty

SIDE = 96  # Holds every subscript.
ARITHMETIC = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "mod", "lt", "le", "eq", "ne", "xor")},
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.not_,
    "floor_div": operator.floordiv,
    "min": min,
    "max": max,
    "assume": int,
    "cast": int,
    "select": lambda condition, a, b: a if condition else b,
}


def random_nest(rng):
    """The source of a kernel whose every stored value tells which iteration stored it, and what that had read."""
    lines = ["def nest(a, b, n, m):"]

    def subscript(variables):
        terms = [
            f"{rng.choice([1, 1, 1, -1, 2])} * {v}"
            for v in rng.sample(variables, rng.choice([1, 1, 1, 2][: len(variables) + 2]))
        ]
        return " + ".join([*terms, str(40 + rng.randint(-1, 1))])

    def statement(variables):
        def element(array):
            if rng.random() < 0.6:
                return f"{array}[{', '.join(f'{v} + {40 + rng.randint(-1, 1)}' for v in (variables * 2)[-2:])}]"
            return f"{array}[{subscript(variables)}, {subscript(variables)}]"

        stamp = " + ".join(f"{v} * {101**k}" for k, v in enumerate(variables))
        value = f"{element(rng.choice('ab'))} * {2 * len(lines) + 1} + ({stamp})"
        lines.append(
            f"{'    ' * (len(variables) + 1)}{element(rng.choice('ab'))} {rng.choice(['=', '=', '+='])} {value}"
        )

    def loop(variables, depth):
        name = "ijk"[len(variables)]
        outer = rng.choice(variables) if variables else "1"
        low = rng.choice(["0", "0", "1", outer, f"{outer} + 1", f"max({outer} - 2, 0)"])
        high = rng.choice(["n", "m", "n - 1", "5", f"{outer} + 3", f"min({outer} + 2, m)", f"n - {outer} // 2"])
        bounds = rng.choice([f"{low}, {high}"] * 4 + [f"{high}, {low}, -1", f"{low}, {high}, 2"])
        lines.append(f"{'    ' * (len(variables) + 1)}for {name} in range({bounds}):")
        inner = [*variables, name]
        for part in rng.choice(["S", "S", "SS"] if depth == 1 else ["L"] * 5 + ["SL", "LS", "LL"]):
            statement(inner) if part == "S" else loop(inner, depth - 1)

    for _ in range(rng.choice([1, 1, 1, 2])):
        loop([], rng.choice([2, 2, 3]))
    return "\n".join(lines) + "\n"


def random_step(rng, schedule, text):
    """One more step, on loops of the IR that the schedule gives so far."""
    loops, seen = [], collections.Counter()
    for indent, name in re.findall(r'^( *)for .*text="(\w+)"', text, re.MULTILINE):
        seen[name] += 1
        loops.append((len(indent), f"{name}#{seen[name]}"))
    if not loops:
        return None
    at = rng.randrange(len(loops))
    depth, loop = loops[at]
    around = []
    for outer_depth, outer in reversed(loops[:at]):
        if outer_depth < (around[-1][0] if around else depth):
            around.append((outer_depth, outer))
    nest = [name for _, name in around]
    siblings = [name for other_depth, name in loops[at + 1 :] if other_depth == depth]
    steps = [
        lambda: schedule.split(loop, rng.randint(2, 4)),
        lambda: schedule.peel(loop, first=rng.randint(0, 2), last=rng.randint(1, 2)),
        lambda: schedule.unroll(loop, 2),
        lambda: schedule.distribute(loop),
        lambda: schedule.stage(rng.choice("ab"), at=loop),
        lambda: schedule.parallelise(loop),
        lambda: schedule.vectorise(loop, lanes=4),
    ]
    if nest:
        steps += [lambda: schedule.reorder(loop, *rng.sample(nest, rng.randint(1, len(nest))))] * 8
        steps += [lambda: schedule.skew(loop, rng.choice(nest), rng.choice([1, 1, 2, -1]))] * 2
        steps += [lambda: schedule.join(nest[0], loop)]
    if siblings:
        steps += [lambda: schedule.fuse(loop, siblings[0])] * 5
    return rng.choice(steps)()


def parse(lines):
    """A region's operations, as (result, kind, operands, attributes, regions), and the line that ends it."""
    operations = []
    for line in lines:
        if line.startswith("}"):
            return operations, line
        result, kind, rest = re.fullmatch(r"(?:(%\d+) = )?(\w*)(.*)", line).groups()
        regions, end = [], line
        while end.endswith("{"):
            region, end = parse(lines)
            regions.append(region)
        attributes = dict(re.findall(r'(\w+)="?([-\w]+)', rest))
        operations.append((result, kind, re.findall(r"%\d+", rest), attributes, regions))
    raise AssertionError("a region does not end")


def stores_of(text, args, backwards):
    """Runs IR, and gives the values that are stored to each element of the arguments, in order, and what is left there.

    With `backwards`, parallel loops run in reverse, which breaks any dependence that they carry.
    """
    lines = iter(line.strip() for line in text[text.index("prologue {") :].splitlines())
    values, memory, stores = {}, {}, collections.defaultdict(list)

    def read(element):
        return memory[element] if element[0] not in "ab" else memory.get(element, hash((ord(element[0]), *element[1:])))

    def run(operations):
        for result, kind, names, attributes, regions in operations:
            x = [values.get(name) for name in names]
            if kind == "for":
                indices = range(x[0])
                for index in reversed(indices) if backwards and attributes.get("mode") == "parallel" else indices:
                    values[regions[0][0][2][0]] = index
                    run(regions[0][1:])
            elif kind == "if":
                run(regions[0 if x[0] else 1])
            elif kind in ("param", "alloc", "var"):
                values[result] = attributes["text"] if kind == "param" else result, x[: len(x) // 2]
            elif kind in ("load", "store", "update"):
                (array, shape), subscripts = x[0], x[1 if kind == "load" else 2 :]
                assert all(0 <= at < extent for at, extent in zip(subscripts, shape, strict=True))
                element = array, *subscripts
                if kind == "load":
                    values[result] = read(element)
                else:
                    memory[element] = (x[1] + (read(element) if kind == "update" else 0)) % 2**64
                    stores[element] += [memory[element]] if kind == "store" else []
            elif kind in ("const", "size", "scalar"):
                given = args[int(attributes.get("param", 0))]
                values[result] = {"const": int(attributes.get("bits", 0)), "size": SIDE, "scalar": given}[kind]
            elif kind in ARITHMETIC and None not in x:
                values[result] = ARITHMETIC[kind](*x)

    for _ in ("prologue", "body"):
        next(lines)
        run(parse(lines)[0])
    left = {at: value for at, value in memory.items() if at[0] in "ab" and value != hash((ord(at[0]), *at[1:])) % 2**64}
    return {at: history for at, history in stores.items() if at[0] in "ab" and history}, left


def try_schedules(seed, folder, verdicts):
    rng = random.Random(seed)
    path = folder / f"nest_{seed}.py"
    path.write_text(random_nest(rng))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)

    def arguments(n, m):
        return [*np.random.default_rng(seed).integers(-(2**62), 2**62, (2, SIDE, SIDE)), n, m]

    args = arguments(rng.randint(4, 7), rng.randint(4, 7))
    schedule = ty.Schedule()
    text = ty.kernel(module.nest).compile(*args).ir("prove_bounds")
    stores, left = stores_of(text, args, backwards=False)
    for _ in range(5):
        longer = random_step(rng, schedule, text)
        if longer is None:
            break
        verb = longer.steps[-1].verb
        label = f"{longer}\n{path.read_text()}"
        try:
            text = ty.kernel(module.nest, schedule=longer).compile(*args).ir("apply_schedule")
        except ty.CompileError as error:
            verdicts[verb, "broke a dependence" if "\nFirst, this" in str(error) else "did not apply"] += 1
            continue
        verdicts[verb, "accepted"] += 1
        schedule = longer
        new_stores, new_left = stores_of(text, args, backwards=True)
        assert new_left == left, label
        staged = {step.names[0] for step in schedule.steps if step.verb == "stage"}
        assert all(new_stores.get(at) == history for at, history in stores.items() if at[0] not in staged), label
        if verb in ("parallelise", "vectorise"):  # A mapping must name a loop that later steps leave.
            break

    want, got = arguments(*args[2:]), arguments(*args[2:])
    with np.errstate(over="ignore"):
        module.nest(*want)
    ty.kernel(module.nest, schedule=schedule)(*got)
    np.testing.assert_array_equal(got[:2], want[:2], err_msg=f"{schedule}\n{path.read_text()}")


def test_accepted_steps_keep_every_dependence(tmp_path):
    verdicts = collections.Counter()
    for seed in range(25):
        try_schedules(seed, tmp_path, verdicts)
    share = collections.Counter()
    for (_, verdict), count in verdicts.items():
        share[verdict] += count / verdicts.total()
    assert share["accepted"] > 0.4
    assert share["broke a dependence"] > 0.1
    assert verdicts["reorder", "accepted"] >= 5


def test_the_enumeration_sees_a_broken_dependence():
    def shift(a, b, n, m):
        for i in range(n):
            a[0, i + 1] = a[0, i] + b[0, i] + m

    args = np.zeros((SIDE, SIDE), np.int64), np.zeros((SIDE, SIDE), np.int64), 5, 1
    text = ty.kernel(shift).compile(*args).ir("resolve_races")
    wrong = text.replace('[text="i"]', '[mode=parallel text="i"]')
    assert stores_of(text, args, backwards=True) == stores_of(wrong, args, backwards=False)
    assert stores_of(text, args, backwards=True) != stores_of(wrong, args, backwards=True)
