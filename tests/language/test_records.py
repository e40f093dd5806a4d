"""Structured arrays as arguments."""

import numpy as np
import pytest

import tilery as ty
from language.samples import fenced, integers

# A DeviceArray has no fields.
on_host_arrays = pytest.mark.parametrize("backend", ["cpu", "cpu:x86-64", "cpu:x86-64-v3", "opencl"], indirect=True)

FIELDS = [("pos", "f4", 3), ("vel", "f4", 3), ("mass", "f4"), ("kind", "i1"), ("F", "f8", (2, 2)), ("z", "c8")]
PACKED, ALIGNED = np.dtype(FIELDS), np.dtype(FIELDS, align=True)
NESTED = np.dtype([("name", "U3"), ("at", [("x", "f8"), ("y", ">f8")]), ("legs", [("size", "f4"), ("n", "i2")], 3)])


def fill(array, seed=0):
    for k, name in enumerate(array.dtype.names):
        field = array[name]
        if field.dtype.names:
            fill(field, seed + k + 1)
        else:
            field[...] = integers(1, 9, *field.shape, seed=seed + k)
    return array


def records(dtype, *shape):
    return fill(np.zeros(shape, dtype))


@on_host_arrays
@pytest.mark.parametrize("dtype", [PACKED, ALIGNED])
def test_whole_fields(backend, dtype):
    def f(p, dt):
        p["vel"] += dt * p["pos"] / p["mass"][:, None]
        p["pos"] = p["pos"] + p["vel"] * dt
        p["z"] *= 1j
        return p["F"] @ p["F"], p["kind"].sum(), p["vel"][::2], p.shape, len(p), p.ndim, p.size, p.dtype.names

    backend.agrees(f, fenced(records(dtype, 70), "last"), 0.5)
    backend.agrees(f, records(dtype, 70)[::-2], 0.5)


@on_host_arrays
@pytest.mark.parametrize("dtype", [PACKED, ALIGNED])
def test_loops_over_records(backend, dtype):
    def f(p, cells):
        for i in ty.grid(len(p)):
            q = p[i]
            q["pos"] += q["vel"]
            p[i]["mass"] *= 2
            p["F"][i] = q["F"].T @ q["F"]
            p[i]["kind"] = p["vel"][i, 0] > p["vel"][-1 - i, 1]
            cells[int(q["vel"][0])]["mass"] += q["mass"]

    backend.agrees(f, records(dtype, 70), records(ALIGNED, 9))


def test_loops_over_fields_are_parallel_and_vectorised():
    def f(p):
        for i in range(1, len(p)):
            p[i]["pos"] += p[i - 1]["vel"] * p[i]["F"][0, 0]

    report = str(ty.kernel(f).explain(records(ALIGNED, 1000)))
    assert "shared among the CPU's threads" in report
    assert "interleaved" in report


@on_host_arrays
def test_nested_fields(backend):
    def f(p):
        p["legs"]["n"][:, 1] += 1
        for i in range(len(p)):
            p[i]["at"]["y"] = p[i]["legs"][2]["size"] + p["at"][i]["x"]
        return p["legs"]["size"].sum(axis=1), p["at"]["y"], p["legs"].shape, p[1:]["legs"][0, -1]["n"]

    backend.agrees(f, records(NESTED, 20))


def test_recarrays(cpu):
    def f(p):
        p.mass = p.pos[..., 0]
        p.vel += 1
        p[0, 1].mass += p[1][2].kind
        p.z.imag = 3
        return p.F[1], p[..., 1].mass

    cpu.agrees(f, records(ALIGNED, 2, 30).view(np.recarray))


@on_host_arrays
def test_whole_records(backend):
    def f(p, q, order):
        q[:] = p[order]
        kept = p[0].copy()
        p[0] = p[-1]
        p[1:] = p[:-1]
        p[2] = kept
        p[3] = (1, np.arange(3), 2.5, 7, 0, 1j)
        p[4:6] = 0
        total = 0.0
        for record in q:
            total += record["mass"]
        return total

    backend.agrees(f, records(ALIGNED, 20), records(PACKED, 20), integers(0, 20, 20))


def test_views_of_an_argument_can_be_returned():
    p = records(PACKED, 9).view(np.recarray)
    same, part, field = ty.kernel(lambda p: (p, p[1::2], p["mass"]))(p)
    assert same is p
    assert type(part) is np.recarray
    np.testing.assert_array_equal(part, p[1::2])
    assert np.shares_memory(part, p)
    assert np.shares_memory(field, p)


def test_long_records_and_no_axes(cpu):
    dtype = np.dtype([("a", "f4", (5, 7)), ("b", "f4", 40), ("dt", "f4")])
    cpu.agrees(lambda p: p["a"].sum(-1) * p["b"][..., 3:8] + p["dt"][..., None], records(dtype, 30))
    cpu.agrees(lambda p: p["a"] * p["dt"], records(dtype))


TABLE = records(ALIGNED, 5)


def test_captured_records():
    kernel = ty.kernel(lambda k: TABLE[k]["mass"] + TABLE["F"][k, 0, 0])
    for k in (0, 3, 3):
        TABLE["mass"][k] += 1
        assert kernel(k) == TABLE[k]["mass"] + TABLE["F"][k, 0, 0]
    assert kernel.variant_count == 1


def test_each_dtype_has_its_own_code():
    kernel = ty.kernel(lambda p: p["a"] - p["b"])
    p = np.array([(1, 5)], [("a", "f8"), ("b", "f8")])
    assert kernel(p) == -4
    assert kernel(p.view([("b", "f8"), ("a", "f8")])) == 4
    p.dtype.names = "b", "a"
    assert kernel(p) == 4


def test_fields_that_overlap(cpu):
    def f(p):
        p["all"] += 1
        return p["second"] * 2

    cpu.agrees(f, records(np.dtype({"names": ["all", "second"], "formats": ["3i4", "i4"], "offsets": [0, 4]}), 40))


def write_mass(p):
    p["mass"] = 0


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda p: p["size"], ValueError, "no field of name size"),
        (lambda p: p["name"], ty.CompileError, "<U3"),
        (lambda p: p[9]["at"]["x"], IndexError, "index 9 is out of bounds for axis 0 of 'p'"),
        (lambda p: p[0, 0]["legs"], IndexError, "too many indices"),
        (lambda p: p + 1, ty.CompileError, "structured array"),
        (lambda p: p.copy(), ty.CompileError, "return its fields"),
        (lambda p: p.at, ty.CompileError, "'.at' of a structured array"),
    ],
)
def test_refusals(function, error, words):
    with pytest.raises(error, match=words):
        ty.kernel(function)(records(NESTED, 4))


def test_read_only_records():
    p = records(PACKED, 4)
    p.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        ty.kernel(write_mass)(p)
