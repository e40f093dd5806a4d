"""torch's functions, written in NumPy. The tracer inlines these, and the interpreter calls them.

Each has torch's name, parameters and defaults. Types are promoted by NumPy's rules.
"""

import sys
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from tilery._beyond_numpy import bfloat16, erf, rsqrt


class Found(NamedTuple):
    values: Any
    indices: Any


def _to(x: Any, dtype: Any) -> Any:
    return np.astype(x, dtype, copy=False)


def _size(x: Any, dim: Any = None) -> Any:
    return x.shape if dim is None else x.shape[dim]


def _clamp(x: Any, min: Any = None, max: Any = None) -> Any:
    return np.clip(x, min, max)


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def _gelu(x: Any, approximate: str = "none") -> Any:
    if approximate == "tanh":
        return 0.5 * x * (1 + np.tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)))
    assert approximate == "none", "approximate is 'none' or 'tanh'"
    return 0.5 * x * (1 + erf(x * 0.7071067811865476))


def _softmax(x: Any, dim: int) -> Any:
    e = np.exp(x - np.max(x, dim, keepdims=True))
    return e / np.sum(e, dim, keepdims=True)


def _logsumexp(x: Any, dim: Any, keepdim: bool = False) -> Any:
    top = np.max(x, dim, keepdims=True)
    shift = np.where(np.isinf(top), 0, top)
    total = np.log(np.sum(np.exp(x - shift), dim, keepdims=True)) + shift
    return total if keepdim else np.squeeze(total, dim)


def _addmm(x: Any, left: Any, right: Any, *, beta: Any = None, alpha: Any = None) -> Any:
    product = left @ right if alpha is None else alpha * (left @ right)
    if beta is None:
        return x + product
    return np.where(beta == 0, 0, beta * x) + product


def _reduction(function: Any) -> Callable[..., Any]:
    def reduce(x: Any, dim: Any = None, keepdim: bool = False) -> Any:
        return function(x, dim, keepdims=keepdim)

    return reduce


def _typed_reduction(function: Any) -> Callable[..., Any]:
    def reduce(x: Any, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
        return function(x, dim, dtype, keepdims=keepdim)

    return reduce


def _spread(function: Any) -> Callable[..., Any]:
    def reduce(x: Any, dim: Any = None, *, correction: Any = 1, unbiased: bool = True, keepdim: bool = False) -> Any:
        return function(x, dim, ddof=correction if unbiased else 0, keepdims=keepdim)

    return reduce


def _extreme(of_two: Any, value: Any, position: Any) -> Callable[..., Any]:
    def extreme(x: Any, dim: Any = None, keepdim: bool = False) -> Any:
        if dim is None:
            return value(x)
        if not isinstance(dim, int):
            return of_two(x, dim)
        return Found(value(x, dim, keepdims=keepdim), position(x, dim, keepdims=keepdim))

    return extreme


def _new(function: Any) -> Callable[..., Any]:
    def new(*size: Any, dtype: Any = np.float32, device: Any = None) -> Any:
        return function(size[0] if len(size) == 1 else size, dtype)

    return new


def _like(function: Any) -> Callable[..., Any]:
    def like(x: Any, *, dtype: Any = None, device: Any = None) -> Any:
        return function(x, dtype)

    return like


def _full(size: Any, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Any:
    return np.full(size, fill_value, np.float32 if dtype is None and isinstance(fill_value, float) else dtype)


def _arange(*bounds: Any, dtype: Any = None, device: Any = None) -> Any:
    counted = np.arange(*bounds, dtype=dtype)
    return counted.astype(np.float32) if dtype is None and counted.dtype == np.float64 else counted


def _squeeze(x: Any, dim: Any = None) -> Any:
    return np.squeeze(x, dim)


def _as(dtype: Any) -> Callable[..., Any]:
    return lambda x: _to(x, dtype)


# fmt: off
_SAME = (
    "abs", "acos", "asin", "atan", "atan2", "ceil", "cos", "cosh", "exp", "exp2", "expm1", "floor", "isfinite", "isinf",
    "isnan", "log", "log10", "log1p", "log2", "logical_and", "logical_not", "logical_or", "matmul", "maximum",
    "minimum", "outer", "pow", "reshape", "sign", "sin", "sinh", "sqrt", "square", "tan", "tanh", "tril", "triu",
    "trunc", "einsum",
)
# fmt: on

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME},
    **{name: _reduction(getattr(np, name)) for name in ("amax", "amin", "argmax", "argmin", "any", "all")},
    **{name: _typed_reduction(getattr(np, name)) for name in ("sum", "prod", "mean")},
    **{name: _spread(getattr(np, name)) for name in ("var", "std")},
    **{name: _new(getattr(np, name)) for name in ("empty", "zeros", "ones")},
    **{name: _like(getattr(np, name)) for name in ("empty_like", "zeros_like", "ones_like")},
    "addmm": _addmm,
    "arange": _arange,
    "baddbmm": _addmm,
    "bmm": np.matmul,
    "cat": lambda tensors, dim=0: np.concatenate(tensors, dim),
    "clamp": _clamp,
    "clone": np.copy,
    "cumsum": lambda x, dim: np.cumsum(x, dim),
    "erf": erf,
    "full": _full,
    "full_like": lambda x, fill_value, *, dtype=None, device=None: np.full_like(x, fill_value, dtype),
    "gelu": _gelu,
    "log_softmax": lambda x, dim: x - _logsumexp(x, dim, True),
    "logsumexp": _logsumexp,
    "masked_fill": lambda x, mask, value: np.where(mask, value, x),
    "max": _extreme(np.maximum, np.max, np.argmax),
    "min": _extreme(np.minimum, np.min, np.argmin),
    "mm": np.matmul,
    "numel": np.size,
    "promote_types": np.promote_types,
    "relu": lambda x: np.maximum(x, 0),
    "rsqrt": rsqrt,
    "sigmoid": _sigmoid,
    "silu": lambda x: x * _sigmoid(x),
    "softmax": _softmax,
    "squeeze": _squeeze,
    "stack": lambda tensors, dim=0: np.stack(tensors, dim),
    "t": np.transpose,
    "transpose": np.swapaxes,
    "unsqueeze": lambda x, dim: np.expand_dims(x, dim),
    "where": np.where,
}

_ONLY_FUNCTIONS = (
    *("arange", "empty", "full", "ones", "zeros"),
    *("cat", "einsum", "gelu", "promote_types", "silu", "stack", "where"),
)
METHODS: dict[str, Callable[..., Any]] = {
    **{name: each for name, each in FUNCTIONS.items() if name.removesuffix("_like") not in _ONLY_FUNCTIONS},
    "bfloat16": _as(bfloat16),
    "contiguous": lambda x: np.asarray(x, order="C"),
    "dim": np.ndim,
    "double": _as(np.float64),
    "float": _as(np.float32),
    "half": _as(np.float16),
    "int": _as(np.int32),
    "long": _as(np.int64),
    "permute": lambda x, *dims: np.transpose(x, dims[0] if len(dims) == 1 else dims),
    "size": _size,
    "to": _to,
}


def function_for(callee: Any) -> Callable[..., Any] | None:
    if (getattr(callee, "__module__", None) or "").partition(".")[0] != "torch":
        return None
    torch, name = sys.modules["torch"], getattr(callee, "__name__", "")
    if not any(getattr(module, name, None) is callee for module in (torch, torch.nn.functional)):
        return None
    return FUNCTIONS.get(name)


def method_for(name: str, keywords: Collection[str | None]) -> Callable[..., Any] | None:
    """What a call of an array's method means, unless it is NumPy's. A method of both is torch's with its keywords."""
    is_torchs = name == "size" or "dim" in keywords or "keepdim" in keywords or not hasattr(np.ndarray, name)
    return METHODS.get(name) if is_torchs else None


def with_numpy_dtype(thing: Any) -> Any:
    """NumPy's dtype for one of torch's, and anything else as it is."""
    kind = type(thing)
    if kind.__name__ != "dtype" or kind.__module__ != "torch":
        return thing
    name = str(thing).removeprefix("torch.")
    return np.dtype(name) if name in np.sctypeDict else thing
