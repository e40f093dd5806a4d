"""Linear algebra with slices in loops."""

import numpy as np


def lu_solve(A, b):
    """Solve A x = b by Gaussian elimination with partial pivoting."""
    A = A.copy()
    n = len(b)
    perm = np.arange(n)
    for k in range(n - 1):
        p = k + np.argmax(np.abs(A[k:, k]))
        if A[p, k] == 0:
            raise ValueError(f"matrix is singular at column {k}")
        if p != k:
            A[[k, p]] = A[[p, k]]
            perm[[k, p]] = perm[[p, k]]
        A[k + 1 :, k] /= A[k, k]
        A[k + 1 :, k + 1 :] -= np.outer(A[k + 1 :, k], A[k, k + 1 :])

    y = b[perm]
    for i in range(1, n):
        y[i] -= A[i, :i] @ y[:i]
    x = np.zeros_like(y)
    for i in reversed(range(n)):
        x[i] = (y[i] - np.dot(A[i, i + 1 :], x[i + 1 :])) / A[i, i]
    return x


def householder_vector(x):
    v = x.copy()
    v[0] += np.copysign(np.linalg.norm(x), x[0])
    return v / np.linalg.norm(v)


def householder_qr(A):
    """The full QR factorisation by Householder reflections."""
    m, n = A.shape
    R = A.astype(float)
    Q = np.eye(m)
    for j in range(min(m - 1, n)):
        v = householder_vector(R[j:, j])
        R[j:, j:] -= 2.0 * np.outer(v, v @ R[j:, j:])
        Q[:, j:] -= 2.0 * np.outer(Q[:, j:] @ v, v)
    return Q, np.triu(R)


def cholesky(A):
    """The lower Cholesky factor, column by column, and the log-determinant."""
    assert A.shape[0] == A.shape[1], "matrix must be square"
    n = A.shape[0]
    L = np.zeros((n, n))
    for j in range(n):
        d = A[j, j] - np.sum(L[j, :j] ** 2)
        if d <= 0:
            raise np.linalg.LinAlgError(f"not positive definite: pivot {d:.3e}")
        L[j, j] = np.sqrt(d)
        for i in range(j + 1, n):
            L[i, j] = (A[i, j] - L[i, :j].dot(L[j, :j])) / L[j, j]
    return L, 2 * np.log(np.diag(L)).sum()


def conjugate_gradient(A, b, tol=1e-10, max_iter=500):
    """Jacobi-preconditioned conjugate gradients, with the history of the residual."""
    inv_diag = 1.0 / np.diag(A)
    x = np.zeros_like(b)
    r = b - A @ x
    z = inv_diag * r
    p = z.copy()
    rz = r @ z
    residuals = []
    for _ in range(max_iter):
        Ap = A @ p
        alpha = rz / (p @ Ap)
        x += alpha * p
        r -= alpha * Ap
        residuals.append(np.linalg.norm(r))
        if residuals[-1] < tol:
            break
        z = inv_diag * r
        rz_new = r @ z
        p = z + (rz_new / rz) * p
        rz = rz_new
    return x, np.array(residuals)


def _positive_definite(rng, n, shift):
    M = rng.standard_normal((n, n))
    return M @ M.T / n + shift * np.eye(n)


def _lu_inputs(rng, tiny):
    n = 7 if tiny else 400
    return rng.standard_normal((n, n)), rng.standard_normal(n)


def _qr_inputs(rng, tiny):
    return (rng.standard_normal((7, 5) if tiny else (300, 200)),)


def _cholesky_inputs(rng, tiny):
    return (_positive_definite(rng, 6 if tiny else 300, 1.0),)


def _cg_inputs(rng, tiny):
    n = 9 if tiny else 600
    # The tiny system stops while its residual is still more than rounding.
    return _positive_definite(rng, n, 0.5 if tiny else 0.004), rng.standard_normal(n), 0.01 if tiny else 1e-10


PROGRAMS = {
    lu_solve: _lu_inputs,
    householder_qr: _qr_inputs,
    cholesky: _cholesky_inputs,
    conjugate_gradient: _cg_inputs,
}
