"""ty.random."""

from typing import Any

import numpy as np

from tilery import random
from tilery._trace.expressions import Expressions as Tracer
from tilery._trace.library import implements
from tilery._trace.numpy_library.arguments import dtype_name, extents


def _draw(t: Tracer, seed: Any, counter: Any, size: Any, dtype: Any) -> tuple[Any, ...]:
    key = [seed, *counter] if isinstance(counter, tuple) else [seed, counter]
    return key, () if size is None else extents(t, size), dtype_name(t, dtype, "float64")


@implements(random.uniform)
def _uniform(
    t: Tracer, seed: Any, counter: Any = (), low: Any = 0.0, high: Any = 1.0, size: Any = None, dtype: Any = np.float64
) -> Any:
    return t.e.random_uniform(*_draw(t, seed, counter, size, dtype), low, high)


@implements(random.normal)
def _normal(
    t: Tracer, seed: Any, counter: Any = (), loc: Any = 0.0, scale: Any = 1.0, size: Any = None, dtype: Any = np.float64
) -> Any:
    return t.e.random_normal(*_draw(t, seed, counter, size, dtype), loc, scale)


@implements(random.integers)
def _integers(
    t: Tracer, seed: Any, counter: Any = (), low: Any = 0, high: Any = None, size: Any = None, dtype: Any = np.int64
) -> Any:
    return t.e.random_integers(*_draw(t, seed, counter, size, dtype), *((0, low) if high is None else (low, high)))
