"""A softmax over each of many sequences of different lengths, which lie end to end in one array."""

import numpy as np

import tilery as ty


@ty.kernel
def jagged_softmax(x: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Sequence s is x[offsets[s] : offsets[s + 1]]. Further axes are features, each with a softmax of its own."""
    out = np.empty_like(x)
    # Only the offsets show that the sequences do not overlap, so that takes a promise.
    for s in ty.grid(len(offsets) - 1, independent=True):
        sequence = x[offsets[s] : offsets[s + 1]]
        if len(sequence) > 0:
            e = np.exp(sequence - sequence.max(axis=0))
            out[offsets[s] : offsets[s + 1]] = e / e.sum(axis=0)
    return out
