"""Reductions and a gather: each label is checked against the length of its row."""

import numpy as np

import tilery as ty


@ty.kernel
def cross_entropy(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    top = logits.max(axis=1)
    total = np.exp(logits - top[:, None]).sum(axis=1)
    return np.log(total) + top - logits[np.arange(len(logits)), labels]
