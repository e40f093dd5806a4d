"""Cuts a structured dtype into blocks of plain elements, each of which a kernel takes as an array of its own.

Neighbouring fields of one dtype share a block, so that vector code can move them together.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tilery import _core

Path = tuple[str, ...]


class Field(NamedTuple):
    path: Path  # Its name, after those of the fields that it is nested in.
    start: int  # Along its block's last axis.
    shape: tuple[int, ...]


class Block(NamedTuple):
    """Its last axis runs through the fields. Any others are those of sub-arrays of records that they are in."""

    dtype: np.dtype[Any]
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    fields: tuple[Field, ...]


def _blocks(records: np.dtype[Any], path: Path, offset: int, axes: tuple[tuple[int, int], ...]) -> Iterator[Block]:
    """A block for each field. `axes` are extents and strides."""
    fields: Any = records.fields
    for name in records.names or ():
        dtype, start = fields[name][:2]
        shape: tuple[int, ...] = ()
        while dtype.subdtype:
            dtype, shape = dtype.base, shape + dtype.shape
        if dtype.names is not None:
            inner = [(extent, dtype.itemsize * math.prod(shape[k + 1 :])) for k, extent in enumerate(shape)]
            yield from _blocks(dtype, (*path, name), offset + start, (*axes, *inner))
        elif _core.takes_dtype(dtype):
            extents, strides = zip(*axes, (math.prod(shape), dtype.itemsize), strict=True)
            yield Block(dtype, offset + start, extents, strides, (Field((*path, name), 0, shape),))


@functools.lru_cache(maxsize=256)
def blocks_in(records: np.dtype[Any]) -> tuple[Block, ...]:
    """Fields of dtypes that kernels lack, such as strings, are left out."""
    merged: list[Block] = []
    for block in sorted(_blocks(records, (), 0, ()), key=lambda block: block.offset):
        last = merged[-1] if merged else None
        if (
            last
            and (last.dtype, last.shape[:-1], last.strides) == (block.dtype, block.shape[:-1], block.strides)
            and last.offset + last.shape[-1] * last.dtype.itemsize == block.offset
        ):
            field = block.fields[0]._replace(start=last.shape[-1])
            shape = (*last.shape[:-1], last.shape[-1] + block.shape[-1])
            merged[-1] = last._replace(shape=shape, fields=(*last.fields, field))
        else:
            merged.append(block)
    return tuple(merged)
