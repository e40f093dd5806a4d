"""Solvers of partial differential equations."""

import numpy as np


def poisson_jacobi(f, h, tol, max_iter=2000):
    """Solve -laplace(u) = f with zero boundary values by Jacobi iteration."""
    u = np.zeros_like(f)
    error = np.inf
    iterations = 0
    while error > tol and iterations < max_iter:
        u_new = u.copy()
        u_new[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] + h**2 * f[1:-1, 1:-1])
        error = np.max(np.abs(u_new - u))
        u = u_new
        iterations += 1
    return u, iterations


def periodic_laplacian(Z):
    return np.roll(Z, 1, axis=0) + np.roll(Z, -1, axis=0) + np.roll(Z, 1, axis=1) + np.roll(Z, -1, axis=1) - 4 * Z


def gray_scott(U, V, steps, Du=0.16, Dv=0.08, feed=0.035, kill=0.065):
    """Reaction and diffusion of two chemicals on a torus."""
    for _ in range(steps):
        reaction = U * V**2
        U = U + Du * periodic_laplacian(U) - reaction + feed * (1 - U)
        V = V + Dv * periodic_laplacian(V) + reaction - (feed + kill) * V
    return U, V


GAMMA = 1.4


def primitives(q):
    rho, momentum, energy = q
    u = momentum / rho
    p = (GAMMA - 1) * (energy - 0.5 * rho * u**2)
    return rho, u, p


def euler_flux(q):
    rho, u, p = primitives(q)
    return np.array([rho * u, rho * u**2 + p, u * (q[2] + p)])


def sod_shock_tube(nx, t_end, cfl=0.8):
    """The 1-D Euler equations by finite volumes with Rusanov fluxes and an adaptive time step."""
    x = np.linspace(0, 1, nx)
    dx = x[1] - x[0]
    rho = np.where(x < 0.5, 1.0, 0.125)
    p = np.where(x < 0.5, 1.0, 0.1)
    q = np.vstack([rho, np.zeros(nx), p / (GAMMA - 1)])
    t = 0
    while t < t_end:
        rho, u, p = primitives(q)
        speed = np.abs(u) + np.sqrt(GAMMA * p / rho)
        dt = min(cfl * dx / speed.max(), t_end - t)
        F = euler_flux(q)
        a = np.maximum(speed[:-1], speed[1:])
        flux = 0.5 * (F[:, :-1] + F[:, 1:]) - 0.5 * a * np.diff(q, axis=1)
        q[:, 1:-1] -= dt / dx * (flux[:, 1:] - flux[:, :-1])
        q[:, 0] = q[:, 1]
        q[:, -1] = q[:, -2]
        t += dt
    return primitives(q)


def wave_snapshots(velocity, steps, dt, dx, save_every=50):
    """Acoustic waves from a Ricker source, by leapfrog; returns snapshots and a surface record."""
    ny, nx = velocity.shape
    courant2 = (velocity * dt / dx) ** 2
    previous, current, following = (np.zeros((ny, nx)) for _ in range(3))
    t = np.arange(steps) * dt - 0.04
    source = (1 - 2 * (np.pi * 25 * t) ** 2) * np.exp(-((np.pi * 25 * t) ** 2))
    record = np.empty((steps, nx))
    snapshots = []
    for n in range(steps):
        laplacian = (
            current[:-2, 1:-1] + current[2:, 1:-1] + current[1:-1, :-2] + current[1:-1, 2:] - 4 * current[1:-1, 1:-1]
        )
        following[1:-1, 1:-1] = 2 * current[1:-1, 1:-1] - previous[1:-1, 1:-1] + courant2[1:-1, 1:-1] * laplacian
        following[ny // 2, nx // 2] += source[n]
        previous, current, following = current, following, previous
        record[n] = current[1]
        if n % save_every == 0:
            snapshots.append(current.copy())
    return np.stack(snapshots), record


def _poisson_inputs(rng, tiny):
    n = 8 if tiny else 128
    return rng.random((n, n)), 1 / (n - 1), 1e-4 if tiny else 6e-6


def _gray_scott_inputs(rng, tiny):
    n = 7 if tiny else 200
    return 1 - 0.5 * rng.random((n, n)), 0.25 * rng.random((n, n)), 4 if tiny else 300


def _sod_inputs(rng, tiny):
    return 16 if tiny else 1500, 0.2


def _wave_inputs(rng, tiny):
    velocity = 1500 + 1000 * rng.random((8, 9) if tiny else (250, 300))
    return (velocity, 7, 1e-3, 5.0, 3) if tiny else (velocity, 300, 1e-3, 5.0)


PROGRAMS = {
    poisson_jacobi: _poisson_inputs,
    gray_scott: _gray_scott_inputs,
    sod_shock_tube: _sod_inputs,
    wave_snapshots: _wave_inputs,
}
