"""Seeded inputs."""

import ctypes
import math
import mmap

import ml_dtypes
import numpy as np

import tilery as ty

INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
FLOATS = [np.float16, ty.bfloat16, np.float32, np.float64]
DTYPES = [np.bool_, *INTEGERS, *FLOATS]


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def integers(low, high, *shape, dtype=np.int64, seed=0):
    return np.random.default_rng([seed, *shape]).integers(low, high, shape).astype(dtype)


def whole(*shape, dtype=np.float32, seed=0):
    """Small whole numbers, whose sums and products are exact in any order."""
    return integers(-3, 4, *shape, dtype=dtype, seed=seed)


def fenced(array, side):
    """A copy whose "first" or "last" element borders on a page that faults when it is touched."""
    room = math.ceil(array.nbytes / mmap.PAGESIZE) * mmap.PAGESIZE
    pages = mmap.mmap(-1, room + 2 * mmap.PAGESIZE)
    start = np.frombuffer(pages, np.uint8).ctypes.data
    for fence in (start, start + mmap.PAGESIZE + room):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence), ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    offset = mmap.PAGESIZE + {"first": 0, "last": room - array.nbytes}[side]
    copy = np.frombuffer(pages, array.dtype, array.size, offset).reshape(array.shape)
    copy[...] = array
    return copy


def edge_values(dtype):
    if dtype is np.bool_:
        return np.array([False, True])
    if dtype in FLOATS:
        tiny = ml_dtypes.finfo(dtype).smallest_subnormal
        return np.array([0.0, -0.0, 1, -1, 0.5, -2.5, 3, 7.25, -9, 100, tiny, np.inf, -np.inf, np.nan], dtype)
    info = np.iinfo(dtype)
    values = (0, 1, 2, 3, 7, 8, 31, 64, 100, -1, -2, -9, info.min, info.max)
    return np.array([value for value in values if value >= info.min], dtype)


def all_pairs(first, second):
    a, b = edge_values(first), edge_values(second)
    return np.repeat(a, len(b)), np.tile(b, len(a))
