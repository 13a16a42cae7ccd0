"""Merging of a file's rows into one amplitude for each unique reflection."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import gemmi
import numpy as np

from survey.density.french_wilson import estimate_amplitudes
from survey.errors import SurveyError
from survey.numeric.arrays import BoolArray, FloatArray, IntArray
from survey.reflections.dataset import ObservationColumn, ReflectionDataset
from survey.reflections.indices import INDEX_BASE, compute_orbit_keys, pack_equivalent_indices
from survey.reflections.relative_scale import convert_to_amplitudes, fit_relative_scale
from survey.structure.symmetry import Symmetry

MIN_REFLECTIONS = 100
_MIN_PAIRED_FRACTION = 0.2  # of the acentric reflections


class UnusableDataError(SurveyError):
    """The data were read, but give no information about this model."""


@dataclass(frozen=True)
class FriedelDifferences:
    """F(+) - F(-) of each unique reflection, on the scale of the merged amplitudes."""

    value: FloatArray  # 0 where a mate is missing
    variance: FloatArray  # infinite where a mate is missing
    has_sigmas: bool  # if False, the finite variances are 1


@dataclass(frozen=True)
class Amplitudes:
    """Merged data. Every array has one row per unique reflection, sorted by orbit key."""

    hkl: IntArray
    s2: FloatArray
    f_obs: FloatArray
    free: BoolArray
    epsilon: FloatArray  # without the centering
    centric: BoolArray
    differences: FriedelDifferences | None
    redundancy: float  # measurements in the file for each unique reflection

    @cached_property
    def multiplicity(self) -> FloatArray:
        """How often a sum over all operations and Friedel mates visits each reflection."""
        return np.asarray(self.epsilon * (1 + self.centric), np.float32)


def compute_inverse_d2(hkl: IntArray, cell: gemmi.UnitCell) -> FloatArray:
    """Return 1/d² (1/Å²) for each row of `hkl` (n, 3) in `cell`."""
    x, y, z = np.array(cell.frac.mat).T @ hkl.T.astype(np.float64)
    return np.asarray(x * x + y * y + z * z, np.float32)


def merge_reflections(
    dataset: ReflectionDataset, hkl: IntArray, symmetry: Symmetry, d_min: float
) -> Amplitudes:
    """Merge `dataset` in the space group of `symmetry`, to a resolution of `d_min` (Å).

    `hkl` (n_rows, 3) replaces `dataset.hkl`: it holds the indices in the model's setting.
    """
    assert symmetry.spacegroup is not None
    group = symmetry.spacegroup.operations()
    hkl = np.ascontiguousarray(hkl, np.int32)
    s2 = compute_inverse_d2(hkl, symmetry.cell)
    columns = [dataset.mean] if dataset.mean else dataset.pair or ()
    is_usable = np.logical_or.reduce([np.isfinite(column.value) for column in columns])
    # Screw axes extinguish only reflections with a zero index.
    zonal = np.flatnonzero((len(group.cen_ops) > 1) | (hkl[:, 0] * hkl[:, 1] * hkl[:, 2] == 0))
    is_usable[zonal] &= ~group.systematic_absences(hkl.take(zonal, axis=0))
    rows = np.flatnonzero(is_usable & (s2 > 0) & (s2 <= d_min**-2))
    unique_hkl, slots = _find_unique_reflections(hkl.take(rows, axis=0), group)
    count = len(unique_hkl)
    if count < MIN_REFLECTIONS:
        raise UnusableDataError(
            f"the data hold only {count} usable reflections (minimum: {MIN_REFLECTIONS})"
        )
    s2 = compute_inverse_d2(unique_hkl, symmetry.cell)
    images = pack_equivalent_indices(unique_hkl, group)
    epsilon = (images == images[0]).sum(axis=0, dtype=np.float32)
    centric = (images == -images[0]).any(axis=0)
    free = np.zeros(count, np.bool_)
    free[slots[dataset.free[rows]] // 2] = True

    pair_sums = _FriedelSums(dataset.pair, rows, slots, count) if dataset.pair else None
    mean_sums = _FriedelSums([dataset.mean], rows, slots, count) if dataset.mean else pair_sums
    assert mean_sums is not None
    f_obs = mean_sums.compute_amplitudes(s2, epsilon, centric)
    differences = (pair_sums or mean_sums).compute_differences(f_obs, s2, centric)
    return Amplitudes(unique_hkl, s2, f_obs, free, epsilon, centric, differences, len(rows) / count)


def _find_unique_reflections(hkl: IntArray, group: gemmi.GroupOps) -> tuple[IntArray, IntArray]:
    """Return the unique indices, and each row's slot: 2 x its unique row, + 1 for a mate."""
    keys, is_mate = compute_orbit_keys(hkl, group)
    keys, unique_row = np.unique(keys, return_inverse=True)
    base, half = INDEX_BASE, INDEX_BASE // 2
    keys += half * (base + 1)
    digits = [keys // base**2, keys // base % base - half, keys % base - half]
    return np.stack(digits, axis=1, dtype=np.int32), 2 * unique_row + is_mate


class _FriedelSums:
    """Weighted sums of the measurements of h and of -h, each of shape (2, n_unique)."""

    def __init__(
        self, columns: Sequence[ObservationColumn], rows: IntArray, slots: IntArray, count: int
    ) -> None:
        self._is_intensity = columns[0].is_intensity
        self._has_sigmas = all(column.sigma is not None for column in columns)
        self._weight, self._total = np.zeros((2, 2, count))
        for mate, column in enumerate(columns):
            value = column.value[rows]
            present = np.flatnonzero(np.isfinite(value))
            weight = np.ones(len(present))
            if self._has_sigmas and column.sigma is not None:
                weight /= np.square(column.sigma[rows[present]])
            for sums, term in ((self._weight, weight), (self._total, weight * value[present])):
                sums += np.bincount(slots[present] ^ mate, term, 2 * count).reshape(count, 2).T

    def compute_amplitudes(
        self, s2: FloatArray, epsilon: FloatArray, centric: BoolArray
    ) -> FloatArray:
        weight = self._weight[0] + self._weight[1]
        value = (self._total[0] + self._total[1]) / weight
        if self._is_intensity and self._has_sigmas:
            value = estimate_amplitudes(value, weight**-0.5, s2, epsilon, centric)
        else:
            value = convert_to_amplitudes(value, self._is_intensity)
        return np.asarray(value, np.float32)

    def compute_differences(
        self, f_obs: FloatArray, s2: FloatArray, centric: BoolArray
    ) -> FriedelDifferences | None:
        paired = np.flatnonzero((self._weight[0] > 0) & (self._weight[1] > 0) & ~centric)
        weight = self._weight[:, paired]
        plus, minus = self._total[:, paired] / weight
        # Data that were expanded after merging list both mates with the same value.
        distinct_count = np.count_nonzero(~np.isclose(plus, minus, 1e-6, 0))
        if distinct_count <= _MIN_PAIRED_FRACTION * np.sum(~centric):
            return None
        # Other columns can be on another scale: CCP4's amplitudes are often 10 sqrt(I).
        amplitudes = convert_to_amplitudes((plus + minus) / 2, self._is_intensity)
        rows = np.arange(len(paired))
        # The slope is that of `f_obs` against the measured quantity.
        slope = fit_relative_scale(f_obs[paired], amplitudes, s2[paired], rows).factors
        if self._is_intensity:
            slope = 0.5 * slope**2 / np.maximum(f_obs[paired], 0.05 * f_obs.mean())
        value = np.zeros(len(f_obs), np.float32)
        variance = np.full(len(f_obs), np.inf, np.float32)
        value[paired] = slope * (plus - minus)
        variance[paired] = slope**2 * (1 / weight).sum(axis=0) if self._has_sigmas else 1
        return FriedelDifferences(value, variance, self._has_sigmas)
