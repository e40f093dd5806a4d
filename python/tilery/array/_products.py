"""Products of vectors, matrices and tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tilery.array._dtypes import result_type
from tilery.array._elementwise import conj
from tilery.array._manipulation import moveaxis, permute_dims, reshape
from tilery.array._reductions import sum
from tilery.array._support import Array, checked, compiled

_matmul = compiled(lambda x1, x2: x1 @ x2)


def matmul(x1: Array, x2: Array, /) -> Array:
    return _matmul(checked(x1), checked(x2))


def tensordot(x1: Array, x2: Array, /, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2) -> Array:
    given = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    sides: list[Any] = []
    for x, summed in zip((x1, x2), given, strict=True):
        summed = np.lib.array_utils.normalize_axis_tuple(summed, x.ndim)
        kept = [axis for axis in range(x.ndim) if axis not in summed]
        extents = [[x.shape[axis] for axis in part] for part in (kept, summed)]
        sides.append((reshape(permute_dims(x, (*kept, *summed)), [int(np.prod(part)) for part in extents]), *extents))
    (left, rows, depth), (right, columns, other_depth) = sides
    if depth != other_depth:
        raise ValueError(f"tensordot cannot sum extents {depth} against {other_depth}")
    return reshape(_matmul(left, right.mT), (*rows, *columns))


def vecdot(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    x1, x2 = (moveaxis(x, axis, -1) if axis != -1 else x for x in (x1, x2))
    if x1.shape[-1:] != x2.shape[-1:]:
        raise ValueError(f"vecdot needs equal extents along its axis, not shapes {x1.shape} and {x2.shape}")
    return sum((conj(x1) if x1.dtype.kind == "c" else x1) * x2, axis=-1, dtype=result_type(x1, x2))
