"""The likelihood of a site's electron count and anomalous signal under each class.

Occupancy is unknown, so it is summed over a grid with a prior for each class. The count and f''
share that occupancy, which makes their ratio informative where neither is alone. No label,
deposited occupancy or deposited B factor is read.
"""

from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from survey.density.scattering import get_atomic_number, get_dispersion_range
from survey.elements import CLASSES, WATER
from survey.features.site_set import SiteSet
from survey.numeric.arrays import Columns, FloatArray, IntArray

SITE_COLUMNS = (
    "electrons", "electrons_error", "fitted_b_ratio", "anomalous_peak", "anomalous_neighbour",
    "f_double_prime", "f_double_prime_error",
)  # fmt: skip
ENTRY_COLUMNS = ("water_electrons", "data_wavelength")

OCCUPANCIES = np.array([1.0, 0.85, 0.7, 0.55, 0.4, 0.28, 0.18, 0.1], np.float32)
_OXYANION = "oxyanion"
_TYPICAL_WATER_ELECTRONS, _TYPICAL_ERROR, _TYPICAL_LOG_B_RATIO = 7.5, 1.4, 0.3
# An oxygen fitted to a whole sulfate takes in part of its oxygens, so the count varies widely.
_OXYANION_ELECTRONS, _OXYANION_RELATIVE_SPREAD = 30.0, 0.3
_RELATIVE_SPREAD = 0.07  # of an atom's count: form factors differ from oxygen's
_DEGREES_OF_FREEDOM = 15  # of Student's t; `_compute_t_density` relies on this value
# Radiation damage, merging and Bayesian amplitudes all shrink anomalous differences.
_ANOMALOUS_GAIN_RANGE = (0.5, 1.05)
# Electrons. Half this error marks rows of density version 2 or less whose f'' is mis-scaled.
_MIN_F_DOUBLE_PRIME_ERROR = 0.025
_OUTLIER_FRACTION, _OUTLIER_WIDTH = 3e-4, 2.5  # of anomalous peaks; the width is in errors
_COMMON_WAVELENGTHS = (0.9, 1.0, 1.28, 1.54)  # Å; assumed when the wavelength is unknown
# Electrons. A weak, broad peak takes in whatever lies near it, so that its count is often far off:
# beyond this error the count's log likelihood is weighted down in proportion.
_MAX_FULL_WEIGHT_ERROR = 1.3
_MAX_DISCOUNT = 5.0  # of a log likelihood ratio, so that an extreme count stays decisive
_PRIOR_SITE_COUNT = 30  # the weight of each default in a fit
_MAX_FITTED_WATERS = 6000
_CHUNK_SIZE = 512  # sites whose likelihoods fit in the processor's cache


class _Profile(NamedTuple):
    """The default occupancy prior and ln(fitted_b_ratio) of classes that are fitted together."""

    classes: tuple[str, ...]
    occupancy_prior: tuple[float, ...]
    log_b_ratio_mean: float
    log_b_ratio_deviation: float


# Tightly bound metals are mostly full. Heavy halides and cadmium come from soaks, and are not.
_PROFILES = (
    _Profile((WATER,), (0.9, 0.04, 0.03, 0.02, 0.008, 0.001, 0.0005, 0.0005), 0.28, 0.28),
    _Profile(("Na", "Mg"), (0.5, 0.26, 0.13, 0.06, 0.03, 0.01, 0.006, 0.004), 0.15, 0.32),
    _Profile(("Cl",), (0.2, 0.3, 0.27, 0.12, 0.06, 0.03, 0.015, 0.005), 0.17, 0.33),
    _Profile(
        ("K", "Ca", "Mn", "Fe", "Co", "Ni", "Cu", "Zn"),
        (0.38, 0.24, 0.13, 0.08, 0.06, 0.05, 0.04, 0.02), 0.0, 0.38,
    ),
    _Profile(("Cd", "Br", "I"), (0.09, 0.1, 0.12, 0.15, 0.17, 0.17, 0.13, 0.07), 0.1, 0.38),
    _Profile((_OXYANION,), (0.3, 0.27, 0.23, 0.13, 0.05, 0.01, 0.005, 0.005), 0.75, 0.4),
)  # fmt: skip
_PROFILE_INDICES = np.array(
    [next(i for i, each in enumerate(_PROFILES) if name in each.classes) for name in CLASSES]
)


@dataclass(frozen=True)
class ScatteringModel:
    """The parameters of the likelihoods. The defaults describe 27,000 real sites with data.

    Attributes:
        count_bias: Electrons that a count gains: a constant, and per unit of the entry's
            `water_electrons`, of `electrons_error` and of ln(`fitted_b_ratio`).
        count_noise: The count's standard deviation: a factor on `electrons_error`, a constant in
            electrons, and the exponent of `fitted_b_ratio` by which both grow.
        occupancy_priors: (profile_count, len(OCCUPANCIES)); each row sums to 1.
        log_b_ratios: (profile_count, 2): the mean and standard deviation of ln(`fitted_b_ratio`).
    """

    count_bias: FloatArray = field(default_factory=lambda: np.array([-0.15, 0.8, 1.8, 0.5]))
    count_noise: FloatArray = field(default_factory=lambda: np.array([0.55, 1.1, 0.3]))
    occupancy_priors: FloatArray = field(
        default_factory=lambda: np.array([each.occupancy_prior for each in _PROFILES])
    )
    log_b_ratios: FloatArray = field(
        default_factory=lambda: np.array([each[2:] for each in _PROFILES])
    )

    def to_arrays(self) -> Columns:
        """Return the parameters by name, for a model file."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Columns) -> Self:
        """Return the model that `to_arrays` stored; absent parameters take their defaults."""
        return cls(**arrays)

    def compute_log_likelihoods(self, sites: SiteSet) -> tuple[FloatArray, FloatArray]:
        """Return the log likelihood ratios against water of the count, and what f'' adds to them.

        Both are (site_count, len(CLASSES)), and zero for a site without that measurement.
        """
        count, anomalous = np.zeros((2, len(sites), len(CLASSES)), np.float32)
        rows = np.flatnonzero(np.isfinite(sites.sites["electrons"]))
        for start in range(0, len(rows), _CHUNK_SIZE):
            chunk = rows[start : start + _CHUNK_SIZE]
            inputs = _read_inputs(sites, chunk)
            joint = self._compute_count_densities(inputs)
            by_count = np.log(joint.sum(axis=0) + 1e-36)
            ratios = by_count + self._compute_width_log_densities(inputs)
            count[chunk] = _discount_log_ratios(ratios - ratios[0], inputs["electrons_error"]).T
            if (measured := np.flatnonzero(np.isfinite(inputs["f_double_prime"]))).size:
                joint = joint[..., measured] / np.exp(by_count[:, measured])
                joint *= _compute_anomalous_densities(_read_inputs(sites, chunk[measured]))
                anomalous[chunk[measured]] = np.log(joint.sum(axis=0) + 1e-20).T
        return count, anomalous - anomalous[:, :1]

    def _compute_count_densities(self, inputs: Columns, classes: slice = slice(None)) -> FloatArray:
        """Return P(occupancy, count | class), as (occupancy, class, site)."""
        error = inputs["electrons_error"]
        width = inputs["log_b_ratio"] - _TYPICAL_LOG_B_RATIO
        constant, per_water, per_error, per_width = self.count_bias.tolist()
        # A weak, broad peak also takes in bulk solvent, and at low resolution every peak does.
        count = inputs["electrons"] - constant - per_width * width
        count -= per_water * (inputs["water_electrons"] - _TYPICAL_WATER_ELECTRONS)
        count -= per_error * (np.minimum(error, 4) - _TYPICAL_ERROR)
        factor, floor, exponent = self.count_noise.tolist()
        variance = ((factor * error) ** 2 + floor**2) * np.exp(2 * exponent * width.clip(0))
        expected = _get_expected_scattering(inputs["wavelength"])[0, :, classes]
        center, spread = expected[:, np.newaxis] * OCCUPANCIES[:, np.newaxis, np.newaxis]
        prior = self.occupancy_priors[_PROFILE_INDICES[classes]].T.astype(np.float32)
        densities = _compute_t_density(count - center, variance + spread**2)
        return np.asarray(prior[..., np.newaxis] * densities)

    def _compute_width_log_densities(self, inputs: Columns) -> FloatArray:
        """Return ln P(fitted_b_ratio | class), as (class, site)."""
        mean, deviation = self.log_b_ratios.T[..., np.newaxis].astype(np.float32)
        densities = _compute_t_density(inputs["log_b_ratio"] - mean, deviation**2)
        return np.asarray(np.log(densities)[_PROFILE_INDICES])


def fit_scattering_model(sites: SiteSet, labels: IntArray, weights: FloatArray) -> ScatteringModel:
    """Estimate the parameters from the labeled sites that have data, starting from the defaults.

    Args:
        sites: The sites, with SITE_COLUMNS and ENTRY_COLUMNS.
        labels: Each site's index in CLASSES.
        weights: The number of the survey's sites that each stands for.
    """
    rows = np.flatnonzero(np.isfinite(sites.sites["electrons"]) & (labels >= 0))
    model, waters = ScatteringModel(), rows[labels[rows] == 0]
    if len(waters) >= _MAX_FITTED_WATERS / 10:
        shares = weights[waters] / weights[waters].sum(dtype=float)
        drawn = np.random.default_rng(0).choice(waters, _MAX_FITTED_WATERS, p=shares / shares.sum())
        model = _fit_count_noise(model, _read_inputs(sites, drawn))

    priors, log_b_ratios = model.occupancy_priors.copy(), model.log_b_ratios.copy()
    for index in range(1, len(_PROFILES)):
        members = rows[_PROFILE_INDICES[labels[rows]] == index]
        if not len(members):
            continue
        inputs, total = _read_inputs(sites, members), len(members) + _PRIOR_SITE_COUNT
        joint = model._compute_count_densities(inputs)[:, labels[members], np.arange(len(members))]
        joint = joint.astype(float) + 1e-30
        priors[index] = (_PRIOR_SITE_COUNT * priors[index] + (joint / joint.sum(0)).sum(1)) / total
        (mean, deviation), values = log_b_ratios[index], inputs["log_b_ratio"]
        mean = (_PRIOR_SITE_COUNT * mean + values.sum()) / total
        squares = _PRIOR_SITE_COUNT * deviation**2 + np.square(values - mean).sum()
        log_b_ratios[index] = mean, np.sqrt(squares / total)
    return replace(model, occupancy_priors=priors, log_b_ratios=log_b_ratios)


def _fit_count_noise(model: ScatteringModel, waters: Columns) -> ScatteringModel:
    """Fit the bias and noise of the count, and the width of a water, by maximum likelihood."""
    from scipy.optimize import minimize

    default = np.concatenate([model.count_bias, model.count_noise])

    def build_model(values: FloatArray) -> ScatteringModel:
        return replace(model, count_bias=values[:4], count_noise=values[4:])

    def compute_loss(values: FloatArray) -> float:
        densities = build_model(values)._compute_count_densities(waters, slice(1)).sum(axis=0)
        # The floor stands for the ions that are labeled as water.
        misfit = -np.log(densities + 1e-4).mean(dtype=float)
        return float(misfit + 0.01 * np.square(values - default).sum())

    fitted = minimize(compute_loss, default, method="L-BFGS-B", options={"eps": 1e-3, "ftol": 1e-5})
    log_b_ratios = model.log_b_ratios.copy()
    log_b_ratios[0] = waters["log_b_ratio"].mean(), max(waters["log_b_ratio"].std(), 0.2)
    return replace(build_model(fitted.x.round(3)), log_b_ratios=log_b_ratios)


def _discount_log_ratios(log_ratios: FloatArray, errors: FloatArray) -> FloatArray:
    """Return the log likelihood ratios (class, site) of counts, weighted by their `errors`."""
    weights = _MAX_FULL_WEIGHT_ERROR / errors.clip(_MAX_FULL_WEIGHT_ERROR)
    return np.asarray(np.maximum(weights * log_ratios, log_ratios - _MAX_DISCOUNT))


def _read_inputs(sites: SiteSet, rows: IntArray) -> Columns:
    """Return the measurements at `rows` as float32, with the missing entry values filled in."""
    inputs = {name: sites.sites[name][rows].astype(np.float32) for name in SITE_COLUMNS}
    water_electrons, wavelength = (
        sites.entries[name][sites.sites["entry"][rows]].astype(np.float32) for name in ENTRY_COLUMNS
    )
    return inputs | {
        "water_electrons": np.nan_to_num(water_electrons, nan=_TYPICAL_WATER_ELECTRONS),
        "wavelength": np.nan_to_num(wavelength),
        "log_b_ratio": np.log(np.nan_to_num(inputs["fitted_b_ratio"], nan=1).clip(0.5, 6)),
    }


def _compute_anomalous_densities(inputs: Columns) -> FloatArray:
    """Return P(f'' | class, occupancy), as (occupancy, class, site)."""
    value, error = inputs["f_double_prime"], inputs["f_double_prime_error"]
    is_scaled = error >= _MIN_F_DOUBLE_PRIME_ERROR / 2
    error = np.maximum(error, _MIN_F_DOUBLE_PRIME_ERROR)
    value = np.where(is_scaled, value, np.nan_to_num(inputs["anomalous_peak"]) * error)
    variance = error**2 * (1 + np.square(np.nan_to_num(inputs["anomalous_neighbour"]) / 2))
    expected = _get_expected_scattering(inputs["wavelength"])[1]
    center, spread = expected[:, np.newaxis] * OCCUPANCIES[:, np.newaxis, np.newaxis]
    variance, squares = variance + spread**2, np.square(value - center)
    core = np.exp(-0.5 * np.minimum(squares / variance, 150)) / np.sqrt(2 * np.pi * variance)
    outliers = _compute_t_density(value - center, _OUTLIER_WIDTH**2 * variance)
    # Mis-scaled differences can show a signal, but cannot show that there is none.
    absent = np.where(is_scaled, 0.01, 0.5) * np.exp(-0.5 * (value / error) ** 2) / (2.5 * error)
    return np.asarray(core + _OUTLIER_FRACTION * outliers + absent, np.float32)


def _compute_t_density(residual: FloatArray, variance: FloatArray) -> FloatArray:
    """Return the density of Student's t with _DEGREES_OF_FREEDOM and squared scale `variance`."""
    factor = 1 / (1 + residual * residual / (_DEGREES_OF_FREEDOM * variance))
    for _ in range(3):  # the power (_DEGREES_OF_FREEDOM + 1) / 2
        factor *= factor
    return np.asarray(factor * 0.392 / np.sqrt(variance))


def _get_expected_scattering(wavelengths: FloatArray) -> FloatArray:
    """Return `_compute_expected_scattering` of each wavelength, along a new last axis."""
    unique, indices = np.unique(wavelengths, return_inverse=True)
    tables = [_compute_expected_scattering(round(each, 3)) for each in unique.tolist()]
    return np.stack(tables, axis=-1).take(indices, axis=-1)


@lru_cache(maxsize=4096)
def _compute_expected_scattering(wavelength: float) -> FloatArray:
    """Return (count or f'', center or spread, class) at full occupancy; 0 Å means unknown."""
    table = np.empty((2, 2, len(CLASSES)), np.float32)
    for index, name in enumerate(CLASSES):
        symbol = "S" if name == _OXYANION else name
        real, imaginary = np.concatenate(
            [
                get_dispersion_range(symbol, each)
                for each in ((wavelength,) if wavelength else _COMMON_WAVELENGTHS)
            ],
            axis=1,
        )
        counts = get_atomic_number(symbol) + real
        signals = np.array([imaginary.min(), imaginary.max()]) * _ANOMALOUS_GAIN_RANGE
        for row, (low, high) in enumerate(((counts.min(), counts.max()), signals)):
            center = (low + high) / 2
            table[row, :, index] = center, np.hypot((high - low) / 3, _RELATIVE_SPREAD * center)
        if name == _OXYANION:
            table[0, :, index] = np.array([1, _OXYANION_RELATIVE_SPREAD]) * _OXYANION_ELECTRONS
    return table
