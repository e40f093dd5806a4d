"""Mistakes that a newcomer makes. Each message has the line, the cause and a remedy."""

import linecache
import math
import random
import time

import numpy as np
import pytest

import tilery as ty

# The kernel's body, in which the line at fault ends with #; words of the cause; words of the remedy.
MISTAKES = [
    ("for i in ty.grid(x): pass #", "must be an integer", "len(x)"),
    ("for i in ty.grid(m.shape): x[i] = 0 #", "one extent for each", "*x.shape"),
    ("for i, j in ty.grid(len(m)): m[i, j] = 0 #", "one extent for each", "*x.shape"),
    ("for i in ty.grid(0, len(x)): x[i] = 0 #", "two extents", "(1, n)"),
    ("for i in ty.grid((1, len(x))):\n    x[i] = x[i - 1] + 1 #", "cannot run in parallel", "loop with range()"),
    ("for i in ty.grid(len(x)):\n    t = x[i]\nreturn t #", "before it is assigned", "store it in an array"),
    ("out = []\nfor i in ty.grid(len(x)):\n    out.append(x[i]) #", "length of a list", "allocate an array"),
    ("for i in ty.grid(len(x)): #\n    if x[i] > 0: return i", "break or return", "loop over range"),
    ("for i in ty.tile(len(x)):\n    if x[i] > 0: x[i] = 0 #", "not one value", "np.where"),
    ("for i in range(len(x)):\n    x[i] = x[i + 1] #", "index 40 is out of bounds", "stop short"),
    ("for i in range(len(x) / 2): pass #", "not a Python float", "//"),
    ("for i in len(x): pass #", "not iterable", "use range"),
    ("return x[len(x) / 2] #", "index must be an integer", "//"),
    ("return math.sqrt(x) #", "not one value", "NumPy's functions"),
    ("return max(x, 0) #", "not arrays", "np.maximum"),
    ("return x[(x > 0) and (x < 1)] #", "not one value", "& and |"),
    ("return x[x > 0 & x < 1] #", "not defined for float64", "parentheses"),
    ("return x ^ 2 #", "not defined for float64", "**"),
    ("return np.zeros(3, len(x)) #", "int is not a dtype", "one tuple"),
    ("return np.concatenate(x, x) #", "is the axis", "one list"),
    ("return x.shape() #", "cannot be called", "leave out the parentheses"),
    ("return x.shpe #", "'.shpe' of a float64 array", "did you mean 'shape'"),
    ("return np.zeroes(3) #", "module 'numpy' has no attribute", "did you mean 'zeros'"),
    ("return m + m.sum(axis=1) #", "(5, 40) (5,)", "x[:, None]"),
    ("return x.sum(axis=1) #", "axis 1 is out of bounds", "count from 0"),
    ("return m @ m #", "do not match", ".T"),
    ("return x.reshape(7, -1) #", "size 40", "multiply to the size"),
    ("x[0] = x[:2] #", "from shape (2,)", "shapes agree"),
    ("global total #\ntotal += x.sum()", "rebind the global", "return the new value"),
    ("return x + random.random() #", "hidden state", "ty.random"),
    ("return time.time() #", "time.time is not supported", "call it outside"),
]


@pytest.mark.parametrize(("body", "cause", "remedy"), MISTAKES, ids=[body for body, *_ in MISTAKES])
def test_the_message_helps(body, cause, remedy, monkeypatch):
    lines = ["def mistaken(x, m):\n", *(f"    {line}\n" for line in body.splitlines())]
    monkeypatch.setitem(linecache.cache, "<mistake>", (0, None, lines, "<mistake>"))
    names = {"np": np, "ty": ty, "math": math, "random": random, "time": time}
    exec(compile("".join(lines), "<mistake>", "exec"), names)
    with pytest.raises((ty.CompileError, TypeError, ValueError, IndexError)) as raised:
        ty.kernel(names["mistaken"])(np.ones(40), np.ones((5, 40)))
    words, _, places = str(raised.value).partition('  File "<mistake>", line ')
    assert cause in words
    assert remedy in words
    assert lines[int(places.split()[0]) - 1].endswith("#\n")
