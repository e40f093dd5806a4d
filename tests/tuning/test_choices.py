"""Every option that a pass offers gives a right program."""

import numpy as np
import pytest

import tilery as ty
from conftest import assert_same

rng = np.random.default_rng(0)
MATRIX = rng.standard_normal((37, 203), np.float32)


def normalise(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def smooth_tiles(x):
    out = np.zeros(len(x) - 2, x.dtype)
    for i in ty.tile(len(out)):
        out[i] = x[i] + x[i + 1] + x[i + 2]
    return out


def relax(x):
    u = x.copy()
    for i in range(1, u.shape[0]):
        for j in range(1, u.shape[1]):
            u[i, j] = 0.5 * (u[i - 1, j] + u[i, j - 1])
    return u


def count_keys(table, keys):
    counts = np.zeros(len(table), np.int64)
    for i in ty.grid(len(keys)):
        counts[keys[i]] += 1
    return table[keys], counts


def double(x):
    return x + x


CASES = {
    normalise: (MATRIX,),
    smooth_tiles: (MATRIX.ravel(),),
    relax: (MATRIX,),
    count_keys: (MATRIX[0], rng.integers(-203, 203, 1001)),
    double: (rng.standard_normal((20, 21, 700))[::2, :, ::17].T,),
}


def alternatives(function, target, **options):
    """One change at a time, also of the choices that a change brings up. Each takes its least and greatest option."""
    pending, seen = [{}], set()
    while pending:
        config = pending.pop()
        choices = (
            ty.kernel(function, config=config, **options).compile(*CASES[function], target=target).config["choices"]
        )
        assert all(choices[name].value == value and choices[name].tuned for name, value in config.items())
        yield config
        for name in choices.keys() - seen:
            options_at_ends = {choices[name].options[0], choices[name].options[-1]} - {choices[name].value}
            pending += [config | {name: value} for value in options_at_ends]
        seen |= choices.keys()


def results(function, target, **options):
    found = ty.kernel(function, target=target, **options)(*CASES[function])
    return found if isinstance(found, tuple) else (found,)


@pytest.mark.parametrize(
    ("target", "function"), [*(("cpu", f) for f in CASES), ("opencl", normalise), ("opencl", smooth_tiles)]
)
def test_each_option_is_right(target, function):
    expected = results(function, target, interpret=True)
    configs = list(alternatives(function, target))
    assert len(configs) > 2
    for config in configs:
        for got, want in zip(results(function, target, config=config), expected, strict=True):
            assert_same(got, want, label=str(config))


def test_each_option_compiles_for_cuda():
    assert len(list(alternatives(normalise, "cuda:sm_80"))) > 2


def test_without_reordering_no_configuration_changes_a_bit():
    (expected,) = results(normalise, "cpu", reorder=False)
    changed = 0
    for config in alternatives(normalise, "cpu"):
        (got,) = results(normalise, "cpu", reorder=False, config=config)
        assert got.tobytes() == expected.tobytes(), config
        changed += results(normalise, "cpu", config=config)[0].tobytes() != results(normalise, "cpu")[0].tobytes()
    assert changed  # Or these options would prove nothing.


@pytest.mark.parametrize("backend", ["cpu", "cpu:x86-64-v3"], indirect=True)
@pytest.mark.parametrize(("width", "dtype"), [(8, np.float32), (11, np.float64), (15, np.float32), (16, np.int8)])
def test_short_rows_of_a_view_take_the_lanes_themselves(backend, width, dtype):
    def rows(x, weights):
        view = x[:, ::2]
        return (view * view).max(axis=(0, 2)), (x[:, 0] * weights).max(axis=1), x[:, 1] + weights

    x = rng.integers(-9, 9, (19, 21, width)).astype(dtype)
    backend.agrees(rows, x, x[0, 0])
    assert "unroll_row" in backend.kernel(rows).compile(x, x[0, 0]).config["choices"]
