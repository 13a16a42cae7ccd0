"""The scale between two sets of amplitudes that come from the same measurements."""

from typing import NamedTuple

import numpy as np

from survey.numeric.arrays import FloatArray, IntArray

_SHELL_SIZE = 500  # reflections that share a scale factor
_SAMPLE_SIZE = 10_000  # reflections; more would add time and no precision


class RelativeScale(NamedTuple):
    """The result of `fit_relative_scale`."""

    factors: FloatArray  # for each reflection
    r_factor: float  # after scaling, over the stronger half of each shell


def convert_to_amplitudes(values: FloatArray, is_intensity: bool) -> FloatArray:
    """Return the square roots of `values` if `is_intensity`, with 0 for a negative one."""
    return np.sqrt(np.maximum(values, 0)) if is_intensity else values


def fit_relative_scale(
    target: FloatArray, source: FloatArray, inverse_d2: FloatArray, rows: IntArray
) -> RelativeScale:
    """Fit, on `rows`, the resolution-dependent factor that takes `source` to `target`."""
    rows = rows[:: max(len(rows) // _SAMPLE_SIZE, 1)]
    rows = rows[np.argsort(inverse_d2[rows])]
    centers, factors, residual, total = [], [], 0.0, 1e-30
    for shell in np.array_split(rows, max(len(rows) // _SHELL_SIZE, 1)):
        strong = shell[target[shell] >= np.median(target[shell])]
        factor = float(target[strong].sum()) / max(float(source[strong].sum()), 1e-30)
        centers.append(inverse_d2[shell].mean())
        factors.append(factor)
        residual += float(np.abs(target[strong] - factor * source[strong]).sum())
        total += float(target[strong].sum())
    return RelativeScale(np.interp(inverse_d2, centers, factors), residual / total)
