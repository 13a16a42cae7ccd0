"""Softmax in NumPy. Importing SciPy's would slow the start of `check`."""

import numpy as np

from survey.numeric.arrays import FloatArray


def compute_log_sum_exp(scores: FloatArray) -> FloatArray:
    """Return ln(sum(exp)) of each row of `scores`, shape (rows, 1)."""
    maxima = scores.max(axis=1, keepdims=True)
    return np.asarray(maxima + np.log(np.exp(scores - maxima).sum(axis=1, keepdims=True)))


def compute_log_softmax(scores: FloatArray) -> FloatArray:
    """Normalize each row of `scores` to log probabilities."""
    return scores - compute_log_sum_exp(scores)
