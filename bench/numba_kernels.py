"""The examples as an expert would write them for Numba: explicit parallel loops with fast maths."""

import numba
import numpy as np

kernel = numba.njit(parallel=True, fastmath=True, error_model="numpy")


@kernel
def softmax(x: np.ndarray) -> np.ndarray:
    out = np.empty_like(x)
    for i in numba.prange(x.shape[0]):
        top = x[i, 0]
        for j in range(x.shape[1]):
            top = max(top, x[i, j])
        total = np.float32(0)
        for j in range(x.shape[1]):
            out[i, j] = np.exp(x[i, j] - top)
            total += out[i, j]
        for j in range(x.shape[1]):
            out[i, j] /= total
    return out


@kernel
def layer_norm(x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    out = np.empty_like(x)
    width = x.shape[1]
    for i in numba.prange(x.shape[0]):
        total = np.float32(0)
        for j in range(width):
            total += x[i, j]
        mean = total / np.float32(width)
        squares = np.float32(0)
        for j in range(width):
            squares += (x[i, j] - mean) * (x[i, j] - mean)
        scale = np.float32(1) / np.sqrt(squares / np.float32(width) + np.float32(1e-5))
        for j in range(width):
            out[i, j] = (x[i, j] - mean) * scale * weight[j] + bias[j]
    return out


@kernel
def matmul(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    rows = 16  # That share each row of b while it is in the cache.
    out = np.zeros((a.shape[0], b.shape[1]), a.dtype)
    for block in numba.prange((a.shape[0] + rows - 1) // rows):
        for k in range(a.shape[1]):
            for i in range(block * rows, min((block + 1) * rows, a.shape[0])):
                factor = a[i, k]
                for j in range(b.shape[1]):
                    out[i, j] += factor * b[k, j]
    return out


@kernel
def heat_2d(u: np.ndarray) -> np.ndarray:
    for _ in range(16):
        out = np.empty((u.shape[0] - 2, u.shape[1] - 2), u.dtype)
        for i in numba.prange(out.shape[0]):
            for j in range(out.shape[1]):
                around = u[i, j + 1] + u[i + 2, j + 1] + u[i + 1, j] + u[i + 1, j + 2]
                out[i, j] = np.float32(0.2) * (u[i + 1, j + 1] + around)
        u = out
    return u


@kernel
def stress_3x3(f: np.ndarray) -> np.ndarray:
    out = np.empty_like(f)
    for p in numba.prange(f.shape[0]):
        a, b, c = f[p, 0, 0], f[p, 0, 1], f[p, 0, 2]
        d, e, g = f[p, 1, 0], f[p, 1, 1], f[p, 1, 2]
        h, i, j = f[p, 2, 0], f[p, 2, 1], f[p, 2, 2]
        first, second, third = e * j - g * i, g * h - d * j, d * i - e * h
        det = a * first + b * second + c * third
        mu = np.float32(0.4)
        scale = (np.float32(0.6) * np.log(det) - mu) / det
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
