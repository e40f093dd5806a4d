"""What is not supported is an error with the user's line, a caret and a remedy."""

import numpy as np
import pytest

import tilery as ty
from language.samples import normal


def uses_try(x):
    try:
        return x
    finally:
        pass


def two_types(x):
    total = np.float32(0)
    for i in range(len(x)):
        total += np.float64(x[i])
    return total


def none_or_number(x):
    found = None
    if x[0] > 0:
        found = 1
    return found


def breaks_from_grid(x):
    for i in ty.grid(len(x)):
        if x[i] > 0:
            break


def adds_by_index_in_a_tile(x):
    for i in ty.tile(len(x)):
        x[i.index // 2] += 1


def tile_as_number(x):
    for i in ty.tile(len(x)):
        x[i] = i * 2


def recurses(x):
    return recurses(x) if x[0] > 0 else x


def unrolls_without_end(x):
    for _ in (0,) * 32:
        for _ in (0,) * 32:
            for _ in (0,) * 32:
                x = x + 1
    return x


def writes_through_a_rebound_name(x):
    y = x
    if x[0] > 0:
        y = x * 2
    y[0] = 1


def reads_a_rebound_name_after_a_write(x):
    y = x
    for _ in range(len(x)):
        y = y * 2
    x[0] = 1
    return y


def keeps_a_view_for_the_next_iteration(x):
    previous = np.zeros(1, x.dtype)
    for i in range(len(x)):
        x[:] += previous
        previous = x[i:][None, 0]


def aliases_two_carried_names(x):
    a, b = x + 1, x + 2
    for _ in range(len(x)):
        a[0] += 1
        x[0] = b[0]
        a = b = a * 2


def casts_in_place(x):
    counts = np.zeros(3, int)
    counts += 0.5


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (uses_try, ty.CompileError, "Try"),
        (two_types, ty.CompileError, "'total' is a float32 on one path and a float64"),
        (none_or_number, ty.CompileError, "'found'"),
        (breaks_from_grid, ty.CompileError, "break"),
        (adds_by_index_in_a_tile, ty.CompileError, "np.add.at"),
        (tile_as_number, ty.CompileError, r"\.index"),
        (recurses, ty.CompileError, "32 deep"),
        (unrolls_without_end, ty.CompileError, "split it"),
        (writes_through_a_rebound_name, ty.CompileError, "copy"),
        (reads_a_rebound_name_after_a_write, ty.CompileError, "copy"),
        (keeps_a_view_for_the_next_iteration, ty.CompileError, "copy"),
        (aliases_two_carried_names, ty.CompileError, "copy"),
        (casts_in_place, TypeError, "same_kind"),
        (lambda x: np.savetxt("x", x), ty.CompileError, "savetxt is not supported"),
        (lambda x: x.tobytes(), ty.CompileError, "tobytes"),
        (lambda x: np.random.rand(3), ty.CompileError, "rand is not supported"),
        (lambda x: slice(1, 2), ty.CompileError, "cannot leave a kernel"),
        (lambda x: x.astype(np.longdouble), ty.CompileError, "float128"),
        (lambda x: np.add(x, 1, subok=True), ty.CompileError, "subok"),
        (lambda x: x.sum(axis=int(x[0])), ty.CompileError, "axis must be known"),
        (lambda x: missing(x), ty.CompileError, "'missing' is not defined"),  # noqa: F821
        (lambda x: np.linalg.svd(np.outer(x, x)), ty.CompileError, "1 to 8 rows"),
        (lambda x: x[(None,) * 16] + 1, ty.CompileError, "at most 16 axes"),
        (lambda x: x[0, 0], IndexError, "too many indices"),
        (lambda x: x[x[0]], IndexError, "must be an integer"),
        (lambda x: x & 1, TypeError, "not defined for float32"),
        (lambda x: np.add[0], ty.CompileError, "cannot be indexed"),
        (lambda x: 1 if x > 0 else 2, ValueError, r"\.any\(\)"),
    ],
)
def test_refusal(function, error, words):
    with pytest.raises(error, match=words) as raised:
        ty.kernel(function)(normal(40))
    place, _, carets = str(raised.value).splitlines()[-3:]
    assert f'File "{__file__}", line' in place
    assert set(carets) == {" ", "^"}
