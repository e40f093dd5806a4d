"""The workloads as an expert would write them for Numba: explicit parallel loops with fast maths.

Large matrix products are left out, since a Numba user would call the same BLAS that NumPy does.
"""

import types

import numba
import numpy as np
from numba import float32, prange

FAST = {"fastmath": True, "error_model": "numpy"}
kernel = numba.njit(parallel=True, cache=True, **FAST)
helper = numba.njit(inline="always", **FAST)


@helper
def _largest(row: np.ndarray) -> float:
    top = row[0]
    for j in range(len(row)):
        top = row[j] if row[j] > top else top
    return top


@kernel
def bias_gelu(x: np.ndarray, bias: np.ndarray) -> np.ndarray:
    out = np.empty_like(x)
    for i in prange(x.shape[0]):
        for j in range(x.shape[1]):
            h = x[i, j] + bias[j]
            # The same as with tanh, which takes several times as long.
            out[i, j] = h / (float32(1) + np.exp(float32(-1.5957691216) * (h + float32(0.044715) * h * h * h)))
    return out


@kernel
def softmax(x: np.ndarray) -> np.ndarray:
    out = np.empty_like(x)
    for i in prange(x.shape[0]):
        top = _largest(x[i])
        total = float32(0)
        for j in range(x.shape[1]):
            out[i, j] = np.exp(x[i, j] - top)
            total += out[i, j]
        for j in range(x.shape[1]):
            out[i, j] /= total
    return out


@kernel
def cross_entropy(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    out = np.empty(len(logits), logits.dtype)
    for i in prange(len(logits)):
        top = _largest(logits[i])
        total = float32(0)
        for j in range(logits.shape[1]):
            total += np.exp(logits[i, j] - top)
        out[i] = np.log(total) + top - logits[i, labels[i]]
    return out


@kernel
def column_variance(x: np.ndarray) -> np.ndarray:
    """One trip to memory: each band of rows is read twice while it is in the cache, and the bands are then merged."""
    rows, width = x.shape
    band = 512
    bands = (rows + band - 1) // band
    means, squares = np.empty((bands, width), x.dtype), np.empty((bands, width), x.dtype)
    for b in prange(bands):
        part, mean, square = x[b * band : (b + 1) * band], means[b], squares[b]
        for j in range(width):
            mean[j] = square[j] = 0
        for i in range(len(part)):
            for j in range(width):
                mean[j] += part[i, j]
        for j in range(width):
            mean[j] /= float32(len(part))
        for i in range(len(part)):
            for j in range(width):
                square[j] += (part[i, j] - mean[j]) * (part[i, j] - mean[j])
    out = np.empty(width, x.dtype)
    for j in range(width):
        total = spread = 0.0
        for b in range(bands):
            total += min(band, rows - b * band) * means[b, j]
        for b in range(bands):
            spread += squares[b, j] + min(band, rows - b * band) * (means[b, j] - total / rows) ** 2
        out[j] = spread / rows
    return out


@kernel
def strided_norm(x: np.ndarray) -> np.ndarray:
    out = np.empty((x.shape[1] + 1) // 2, x.dtype)
    for j in prange(len(out)):
        total = float32(0)
        for i in range(x.shape[0]):
            row, part = x[i, 2 * j], float32(0)
            for k in range(len(row)):
                part += row[k] * row[k]
            total += part
        out[j] = np.sqrt(total)
    return out


@kernel
def add_transposed(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    tile = 64
    out = np.empty_like(a)
    for band in prange((a.shape[0] + tile - 1) // tile):
        top = band * tile
        turned = np.empty((tile, tile), a.dtype)
        for left in range(0, a.shape[1], tile):
            rows, columns = min(tile, a.shape[0] - top), min(tile, a.shape[1] - left)
            for j in range(columns):
                source = b[left + j, top:]
                for i in range(rows):
                    turned[i, j] = source[i]
            for i in range(rows):
                source, target = a[top + i, left:], out[top + i, left:]
                for j in range(columns):
                    target[j] = source[j] + turned[i, j]
    return out


@kernel
def nbody(position: np.ndarray) -> np.ndarray:
    count = len(position)
    x, y, z = position[:, 0].copy(), position[:, 1].copy(), position[:, 2].copy()
    out = np.empty_like(position)
    for i in prange(count):
        ax = ay = az = float32(0)
        for j in range(count):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            r2 = dx * dx + dy * dy + dz * dz + float32(0.01)
            scale = float32(1) / (r2 * np.sqrt(r2))
            ax += dx * scale
            ay += dy * scale
            az += dz * scale
        out[i, 0], out[i, 1], out[i, 2] = ax, ay, az
    return out


@kernel
def nearest_centre(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Each block of points is transposed, so that vectors run across points and no reduction crosses lanes."""
    block = 256
    count, width = points.shape
    out = np.empty(count, np.int64)
    for b in prange((count + block - 1) // block):
        part = points[b * block : (b + 1) * block]
        size = len(part)
        turned = np.empty((width, block), points.dtype)
        score, least, label = np.empty(block, np.float32), np.empty(block, np.float32), np.empty(block, np.int32)
        for p in range(size):
            least[p], label[p] = 3e38, 0
            for k in range(width):
                turned[k, p] = part[p, k]
        for c in range(len(centres)):
            centre, length = centres[c], float32(0)
            for k in range(width):
                length += centre[k] * centre[k]
            for p in range(size):
                score[p] = float32(0.5) * length
            for k in range(0, width - 3, 4):
                w0, w1, w2, w3 = centre[k], centre[k + 1], centre[k + 2], centre[k + 3]
                r0, r1, r2, r3 = turned[k], turned[k + 1], turned[k + 2], turned[k + 3]
                for p in range(size):
                    score[p] -= w0 * r0[p] + w1 * r1[p] + w2 * r2[p] + w3 * r3[p]
            for k in range(width // 4 * 4, width):
                for p in range(size):
                    score[p] -= centre[k] * turned[k, p]
            for p in range(size):
                label[p] = np.int32(c) if score[p] < least[p] else label[p]
                least[p] = min(least[p], score[p])
        for p in range(size):
            out[b * block + p] = label[p]
    return out


@kernel
def layer_norm(x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    out = np.empty_like(x)
    width = x.shape[1]
    for i in prange(x.shape[0]):
        total = float32(0)
        for j in range(width):
            total += x[i, j]
        mean = total / float32(width)
        squares = float32(0)
        for j in range(width):
            squares += (x[i, j] - mean) * (x[i, j] - mean)
        scale = float32(1) / np.sqrt(squares / float32(width) + float32(1e-5))
        for j in range(width):
            out[i, j] = (x[i, j] - mean) * scale * weight[j] + bias[j]
    return out


@kernel
def heat_2d(u: np.ndarray) -> np.ndarray:
    for _ in range(16):
        out = np.empty((u.shape[0] - 2, u.shape[1] - 2), u.dtype)
        for i in prange(out.shape[0]):
            for j in range(out.shape[1]):
                around = u[i, j + 1] + u[i + 2, j + 1] + u[i + 1, j] + u[i + 1, j + 2]
                out[i, j] = float32(0.2) * (u[i + 1, j + 1] + around)
        u = out
    return u


@kernel
def stress_3x3(f: np.ndarray) -> np.ndarray:
    out = np.empty_like(f)
    for p in prange(f.shape[0]):
        a, b, c = f[p, 0, 0], f[p, 0, 1], f[p, 0, 2]
        d, e, g = f[p, 1, 0], f[p, 1, 1], f[p, 1, 2]
        h, i, j = f[p, 2, 0], f[p, 2, 1], f[p, 2, 2]
        first, second, third = e * j - g * i, g * h - d * j, d * i - e * h
        det = a * first + b * second + c * third
        mu = float32(0.4)
        scale = (float32(0.6) * np.log(det) - mu) / det
        out[p, 0, 0] = mu * a + scale * first
        out[p, 0, 1] = mu * b + scale * second
        out[p, 0, 2] = mu * c + scale * third
        out[p, 1, 0] = mu * d + scale * (c * i - b * j)
        out[p, 1, 1] = mu * e + scale * (a * j - c * h)
        out[p, 1, 2] = mu * g + scale * (b * h - a * i)
        out[p, 2, 0] = mu * h + scale * (b * g - c * e)
        out[p, 2, 1] = mu * i + scale * (c * d - a * g)
        out[p, 2, 2] = mu * j + scale * (a * e - b * d)
    return out


def on_one_thread(parallel: numba.core.dispatcher.Dispatcher) -> numba.core.dispatcher.Dispatcher:
    """The same loops without threads, which small calls do better without."""
    source = parallel.py_func
    copy = types.FunctionType(source.__code__, source.__globals__)
    copy.__qualname__ += "_on_one_thread"  # Numba's cache goes by the name.
    return numba.njit(copy, cache=True, **FAST)
