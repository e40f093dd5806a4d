"""Every function in the tracer's tables against NumPy, over dtypes, layouts and special values."""

import ast
import cmath
import inspect
import math
import warnings

import numpy as np
import pytest

from language import function_cases
from language.function_cases import CASES
from language.samples import edge_values, whole
from tilery._trace import library
from tools import function_table

SHAPE = (18, 21)
KINDS = {"f": np.float64, "i": np.int32, "u": np.uint8, "b": np.bool_, "h": np.float16, "c": np.complex64}

LAYOUTS = {
    "C": lambda x: x,
    "Fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(np.repeat(x, 2, axis=0), 3, axis=1)[::2, ::3],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "empty": lambda x: x[:0],
}


def matrix(dtype, seed, special):
    if np.dtype(dtype).kind == "c":
        return (matrix(np.float32, seed, False) + 1j * matrix(np.float32, seed + 2, False)).astype(dtype)
    if special:
        return np.random.default_rng(seed).choice(edge_values(dtype), SHAPE)
    x = whole(*SHAPE, seed=seed)
    return (np.abs(x) if np.dtype(dtype).kind == "u" else x).astype(dtype)


def check(backend, case, dtype, layout, special=False):
    a, b = (LAYOUTS[layout](matrix(dtype, seed, special)) for seed in range(2))
    with warnings.catch_warnings(action="ignore"):
        backend.agrees(case.function, a, b)


@pytest.mark.parametrize("name", CASES)
def test_dtypes_and_layouts(cpu, name):
    """Each dtype and each layout comes up at least once; which of them meet differs from case to case."""
    case = CASES[name]
    dtypes = [KINDS[kind] for kind in case.kinds]
    turn = list(CASES).index(name)
    layouts = ["Fortran", "strided", "reversed", "C"]
    for k in range(max(len(dtypes), len(layouts))):
        check(cpu, case, dtypes[(k + turn) % len(dtypes)], layouts[k % len(layouts)], case.special and k % 2 == 1)
    check(cpu, case, dtypes[0], "empty")


@pytest.mark.parametrize("backend", ["cpu:x86-64-v3", "opencl", "cuda"], indirect=True)
@pytest.mark.parametrize("name", CASES)
def test_back_ends(backend, name):
    case = CASES[name]
    check(backend, case, np.float32 if "f" in case.kinds else KINDS[case.kinds[-1]], "C", case.special)


def test_every_function_has_a_case():
    functions, attributes = set(), set()
    for node in ast.walk(ast.parse(inspect.getsource(function_cases))):
        if isinstance(node, ast.Name | ast.Attribute):
            root, *path = ast.unparse(node).split(".")
            thing = vars(function_cases).get(root)
            while path and inspect.ismodule(thing):
                thing = getattr(thing, path.pop(0), None)
            attributes.update(path[-1:])
            functions.add(id(None if path else thing))
    modules = (*function_table.NUMPY.values(), math, cmath)
    missing = [
        f"{module.__name__}.{name}"
        for module in modules
        for name, thing in function_table.registered(module).items()
        if id(thing) not in functions
    ]
    missing += {*library.METHODS, *library.PROPERTIES, *library.UFUNC_METHODS} - attributes
    assert not missing, f"add these to function_cases.py: {' '.join(missing)}"


def test_the_documented_table_is_current():
    written = function_table.PAGE.read_text(encoding="utf-8")
    assert written == function_table.page(), "run `python -m tools.function_table`"
