"""Two products with a masked softmax between them."""

import numpy as np

import tilery as ty


@ty.kernel
def causal_attention(q: np.ndarray, k: np.ndarray, v: np.ndarray) -> np.ndarray:
    position = np.arange(q.shape[-2])
    scores = np.where(position[:, None] >= position, q @ k.mT * q.shape[-1] ** -0.5, -np.inf)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True) @ v
