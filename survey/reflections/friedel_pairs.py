"""Transfer of Friedel pairs from a later block of a file to the amplitudes that were refined.

Many depositions hold mean amplitudes in their first block, and the anomalous data that these
were merged from in another.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from survey.numeric.arrays import BoolArray, FloatArray, IntArray
from survey.reflections.dataset import ObservationColumn, ReflectionDataset
from survey.reflections.indices import compute_orbit_keys
from survey.reflections.relative_scale import convert_to_amplitudes, fit_relative_scale

_CELL_TOLERANCE = 0.005  # relative
_ANGLE_TOLERANCE = 0.5  # degrees
_WAVELENGTH_TOLERANCE = 0.002  # Å
_MIN_PAIRED_FRACTION = 0.3  # of the reflections in the first block
# Over the stronger half of the amplitudes. Another crystal or a derivative gives more.
_MAX_R_FACTOR = 0.05


def transfer_friedel_pairs(
    target: ReflectionDataset, source: ReflectionDataset
) -> ReflectionDataset | None:
    """Return `target` with the Friedel pairs of `source`, on the rows and scale of `target`.

    Returns None unless `source` has such pairs, as columns or as separate rows, and both hold the
    same measurements: their cells, wavelengths and amplitudes must agree.
    """
    if not (target.mean and target.spacegroup and _is_same_experiment(target, source)):
        return None
    group = target.spacegroup.operations()
    keys, is_mate = compute_orbit_keys(target.hkl, group)
    unique_keys, key_indices = np.unique(keys, return_inverse=True)
    if len(unique_keys) < (1 - _MIN_PAIRED_FRACTION) * len(keys):
        return None  # the target has its own mates, on separate rows
    columns = source.pair or ([source.mean] if source.mean else [])
    means, sigmas = _merge_mates(columns, *compute_orbit_keys(source.hkl, group), unique_keys)
    # Shape (2, rows): each row's own measurement, then that of its Friedel mate.
    selection = np.array([is_mate, ~is_mate], np.intp), key_indices
    values, sigmas = means[selection], sigmas[selection]

    is_paired = np.isfinite(values).all(axis=0) & (values[0] != values[1])
    rows = np.flatnonzero(is_paired & np.isfinite(target.mean.value))
    if len(rows) < _MIN_PAIRED_FRACTION * np.isfinite(target.mean.value).sum():
        return None
    is_intensity = columns[0].is_intensity
    scale, r_factor = fit_relative_scale(
        convert_to_amplitudes(target.mean.value, target.mean.is_intensity),
        convert_to_amplitudes(values.mean(axis=0), is_intensity),
        target.cell.calculate_1_d2_array(target.hkl.astype(np.int32)),
        rows,
    )
    if r_factor >= _MAX_R_FACTOR:
        return None
    scale **= 2 if is_intensity else 1
    has_sigmas = all(column.sigma is not None for column in columns)
    plus, minus = (
        ObservationColumn(scale * value, scale * sigma if has_sigmas else None, is_intensity)
        for value, sigma in zip(values, sigmas, strict=True)
    )
    return replace(
        target,
        labels=f"{target.labels} with {source.labels}",
        pair=(plus, minus),
        wavelength=target.wavelength or source.wavelength,
    )


def _is_same_experiment(target: ReflectionDataset, source: ReflectionDataset) -> bool:
    wavelengths = [value for value in (target.wavelength, source.wavelength) if value]
    return (
        target.cell.is_crystal()
        and target.cell.is_similar(source.cell, _CELL_TOLERANCE, _ANGLE_TOLERANCE)
        and max(wavelengths, default=0) - min(wavelengths, default=0) < _WAVELENGTH_TOLERANCE
    )


def _merge_mates(
    columns: Sequence[ObservationColumn], keys: IntArray, is_mate: BoolArray, unique_keys: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return weighted means and their errors, shape (2, len(unique_keys)), NaN if unmeasured."""
    indices = unique_keys.searchsorted(keys).clip(max=len(unique_keys) - 1)
    weights, totals = np.zeros((2, 2 * len(unique_keys)))
    for mate, column in enumerate(columns):
        rows = np.flatnonzero((unique_keys[indices] == keys) & np.isfinite(column.value))
        weight = np.ones(len(rows)) if column.sigma is None else column.sigma[rows] ** -2.0
        bins = indices[rows] + len(unique_keys) * (is_mate[rows] ^ bool(mate))
        weights += np.bincount(bins, weight, len(weights))
        totals += np.bincount(bins, weight * column.value[rows], len(weights))
    weights[weights == 0] = np.nan
    return (totals / weights).reshape(2, -1), (weights**-0.5).reshape(2, -1)
