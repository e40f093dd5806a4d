"""Arrays of JAX, CuPy and other libraries that DLPack can share."""

import array_api_strict
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilery as ty

X = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture(params=["jax.numpy", "array_api_strict", "cupy"])
def library(request):
    return pytest.importorskip(request.param)


def on_host(array):
    return ty.to_device(ty.array.from_dlpack(array), "cpu")


def several(x, others):
    return x, x.T * others["scale"], {"total": x.sum(), "rows": len(x)}, x[:, ::2]


def increment(x):
    x += 1


def test_results_are_of_the_same_kind(library):
    x = library.asarray(X)
    same, scaled, rest, view = ty.kernel(several)(x, {"scale": library.asarray(X[:, 0])})
    assert same is x
    assert type(scaled) is type(rest["total"]) is type(view) is type(x)
    assert_array_equal(on_host(scaled), X.T * X[:, 0])
    assert_array_equal(on_host(view), X[:, ::2])
    assert (float(rest["total"]), rest["rows"]) == (66, 3)


@pytest.mark.parametrize("library", ["array_api_strict", "cupy"], indirect=True)
def test_an_array_is_written_in_place(library):
    x = library.asarray(X.copy())
    ty.kernel(increment)(x[1:, ::2])
    assert_array_equal(on_host(x) - X, [[0, 0, 0, 0], [1, 0, 1, 0], [1, 0, 1, 0]])


@pytest.mark.parametrize("interpret", [False, True])
def test_a_jax_array_is_never_written(interpret):
    x = jax.device_put(X, jax.devices("cpu")[0])
    with pytest.raises(ValueError, match="read-only"):
        ty.kernel(increment, interpret=interpret)(x)
    assert_array_equal(x, X)


def test_a_result_for_jax_shares_nothing_that_can_change():
    other = array_api_strict.asarray(X.copy())
    _, row = ty.kernel(lambda x, y: (x + 1, y[0]))(jax.device_put(X, jax.devices("cpu")[0]), other)
    other += 1
    assert_array_equal(row, X[0])


def test_under_jit_a_callback_is_needed():
    double, x = ty.kernel(lambda x: x * 2), jnp.asarray(X, jnp.bfloat16)
    with pytest.raises(TypeError, match="pure_callback"):
        jax.jit(lambda x: double(x))(x)
    assert_array_equal(jax.jit(lambda x: jax.pure_callback(double, x, x))(x), x * 2)
    assert "bfloat16" in str(double.compile(x).ir("tensor")).replace("bf16", "bfloat16")


@pytest.mark.parametrize("options", [{"null": True}, {}, {"non_blocking": True}])
def test_cupys_stream_is_kept_in_order(options):
    cupy = pytest.importorskip("cupy")
    double, step = ty.kernel(lambda x: x * 2), ty.kernel(increment)
    with cupy.cuda.Stream(**options):
        x = cupy.zeros(1 << 26, np.float32)
        for _ in range(10):
            x += 1
            step(x)
            x = double(x)
        assert float(x.min()) == float(x.max()) == 4092


@pytest.mark.parametrize("order", ["torch numba jax tilery", "tilery jax numba torch", "numba tilery triton jax torch"])
def test_other_compilers_share_the_process(run_script, order):
    for name in order.split():
        pytest.importorskip(name)
    assert (
        run_script(
            f"""
        import {", ".join(order.split())}
        x = np.arange(4.0)
        square = lambda x: np.exp(x * 0) * x * x
        print(*(float(f(x)[3]) for f in (numba.njit(square), tilery.kernel(square), jax.jit(lambda x: x * x))))
        """,
            prelude="import numpy as np\n",
        ).split()
        == ["9.0"] * 3
    )
