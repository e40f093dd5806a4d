"""Statistics."""

import numpy as np


def kmeans(X, centers, max_iter=30):
    """Lloyd's algorithm from the given centres."""
    k = len(centers)
    for _ in range(max_iter):
        distances = ((X[:, np.newaxis, :] - centers[np.newaxis, :, :]) ** 2).sum(axis=2)
        labels = distances.argmin(axis=1)
        new_centers = np.array([X[labels == j].mean(axis=0) for j in range(k)])
        if np.allclose(new_centers, centers):
            break
        centers = new_centers
    inertia = np.sum((X - centers[labels]) ** 2)
    return centers, labels, inertia


def normal_log_density(x, mean, variance):
    return -0.5 * (np.log(2 * np.pi * variance) + (x - mean) ** 2 / variance)


def logsumexp(a, axis):
    top = np.max(a, axis=axis, keepdims=True)
    return np.squeeze(top, axis=axis) + np.log(np.sum(np.exp(a - top), axis=axis))


def gaussian_mixture(x, k, max_iter=40, tol=1e-8):
    """Fit a mixture of k normal distributions by expectation and maximisation."""
    means = np.quantile(x, (np.arange(k) + 0.5) / k)
    variances = np.full(k, x.var())
    weights = np.ones(k) / k
    previous = -np.inf
    for _ in range(max_iter):
        log_joint = np.log(weights) + normal_log_density(x[:, None], means, variances)
        log_density = logsumexp(log_joint, axis=1)
        resp = np.exp(log_joint - log_density[:, None])

        counts = resp.sum(axis=0)
        weights = counts / len(x)
        means = resp.T @ x / counts
        variances = (resp * (x[:, None] - means) ** 2).sum(axis=0) / counts

        likelihood = log_density.mean()
        if abs(likelihood - previous) < tol:
            break
        previous = likelihood
    return {"weights": weights, "means": means, "stds": np.sqrt(variances), "fit": likelihood}


def fit_line(x, y):
    dx = x - x.mean()
    slope = np.sum(dx * (y - y.mean())) / np.sum(dx**2)
    return slope, y.mean() - slope * x.mean()


def bootstrap_regression(x, y, resamples, level=0.95):
    """Bootstrap intervals and standard errors of a line's slope and intercept."""
    estimates = np.zeros((len(resamples), 2))
    for b, rows in enumerate(resamples):
        estimates[b] = fit_line(x[rows], y[rows])
    tail = 100 * (1 - level) / 2
    low, high = np.percentile(estimates, [tail, 100 - tail], axis=0)
    return low, high, estimates.std(axis=0, ddof=1)


def _kmeans_inputs(rng, tiny):
    n, features, k = (20, 2, 3) if tiny else (8000, 8, 10)
    X = rng.standard_normal((k, features))[rng.integers(k, size=n)]
    X += rng.standard_normal((n, features))
    return X, X[:k].copy()


def _mixture_inputs(rng, tiny):
    n = 30 if tiny else 20_000
    x = rng.choice([-3.0, 0.0, 2.0, 6.0], size=n) + rng.standard_normal(n)
    return (x, 2, 5) if tiny else (x, 4)


def _bootstrap_inputs(rng, tiny):
    n, count = (12, 9) if tiny else (500, 3000)
    x = rng.random(n)
    return x, 2 * x + 1 + 0.3 * rng.standard_normal(n), rng.integers(n, size=(count, n))


PROGRAMS = {
    kmeans: _kmeans_inputs,
    gaussian_mixture: _mixture_inputs,
    bootstrap_regression: _bootstrap_inputs,
}
