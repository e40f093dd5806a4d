"""Decompositions of any size for devices, which have no LAPACK. Each takes one stack of matrices."""

from typing import Any

import numpy as np

from tilery._vocabulary import grid
from tilery.array._support import compiled_to_several

_MOST_SWEEPS = 60


@compiled_to_several
def householder(a: Any, width: int) -> Any:
    """QR, with `width` columns of Q. Both are held transposed, so that a reflection runs along rows."""
    count, m, n = a.shape
    r = a.mT.copy()
    normals = np.zeros((count, min(m, n), m), a.dtype)
    for k in range(min(m, n)):
        for b in grid(count):
            column = r[b, k, k:]
            # Scaled, since its squares may leave the type's range.
            largest = np.abs(column).max()
            v = column / (largest if largest > 0 else 1)
            size = np.abs(v[0])
            v[0] += (v[0] / size if size > 0 else 1) * np.linalg.norm(v)
            length = np.linalg.norm(v)
            normals[b, k, k:] = v / (length if length > 0 else 1)
        for b, j in grid(count, (k, n)):
            r[b, j] -= 2 * np.vecdot(normals[b, k], r[b, j]) * normals[b, k]
    q = np.zeros((count, width, m), a.dtype) + np.eye(width, m, dtype=a.dtype)
    for k in range(min(m, n) - 1, -1, -1):
        for b, j in grid(count, width):
            q[b, j] -= 2 * np.vecdot(normals[b, k], q[b, j]) * normals[b, k]
    return q.mT, np.triu(r.mT[:, :width])


@compiled_to_several
def orthogonalise_rows(rows: Any, epsilon: float) -> Any:
    """One-sided Jacobi. Returns `turned` and the unitary `turns`, where turned = turns @ rows has orthogonal rows."""
    count, n, _ = rows.shape
    turned = rows.copy()
    turns = np.zeros((count, n, n), rows.dtype) + np.eye(n, dtype=rows.dtype)
    players = n + n % 2 - 1
    for _ in range(_MOST_SWEEPS):
        rotations = np.zeros(1, np.int32)
        # As in a tournament, each round's pairs have no row in common.
        for game in range(players):
            for b, pair in grid(count, (players + 1) // 2, independent=True):
                i = (game + pair) % players
                j = players if pair == 0 else (game + players - pair) % players
                if j < n:
                    first, second = turned[b, i].copy(), turned[b, j].copy()
                    alpha, beta = np.vecdot(first, first).real, np.vecdot(second, second).real
                    gamma = np.vecdot(first, second)
                    if np.abs(gamma) > epsilon * np.sqrt(alpha) * np.sqrt(beta) and min(alpha, beta) > epsilon**4:
                        zeta = (beta - alpha) / (2 * np.abs(gamma))
                        tangent = np.copysign(1, zeta) / (np.abs(zeta) + np.hypot(1, zeta))
                        cosine = 1 / np.hypot(1, tangent)
                        sine = cosine * tangent * gamma / np.abs(gamma)
                        turned[b, i], turned[b, j] = (
                            cosine * first - np.conj(sine) * second,
                            sine * first + cosine * second,
                        )
                        upper, lower = turns[b, i].copy(), turns[b, j].copy()
                        turns[b, i], turns[b, j] = cosine * upper - np.conj(sine) * lower, sine * upper + cosine * lower
                        rotations[0] += 1
        if rotations[0] == 0:
            break
    return turned, turns
