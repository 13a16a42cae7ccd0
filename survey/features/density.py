"""The features that come from diffraction data, measured with every site refined as a water."""

from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import TYPE_CHECKING

import numpy as np

from survey.errors import SurveyError
from survey.features.declaration import Feature, round_features
from survey.numeric.arrays import Columns

if TYPE_CHECKING:
    from survey.density.analysis import DensityAnalysis
    from survey.density.maps import DensityMaps
    from survey.density.peaks import Peaks
    from survey.reflections.dataset import ReflectionDataset
    from survey.structure.header import Header
    from survey.structure.model import StructureModel

VERSION = 3  # increment it when any stored value would change

_MAX_DATASETS = 4  # tried in order, until one fits
_X_RAY_WAVELENGTHS = (0.1, 7.0)  # Å
_MAX_ATOMS = 2_000_000  # with strict NCS expanded; each takes about 500 bytes
_MIN_SITES_FOR_MEDIAN = 15  # fewer may be mostly ions

FEATURES = (
    Feature("electrons", "e", "Eight times the occupancy of an oxygen fitted to the data", 1),
    Feature("electrons_error", "e", "Standard error of the electron count", 1),
    Feature("fitted_b", "Å²", "B factor fitted together with the electron count", 0),
    Feature("fitted_b_ratio", "", "Fitted B over that of the surrounding atoms"),
    Feature("mfo_height", "sigma", "Height of a Gaussian fitted to the mFo map", 1),
    Feature("mfo_spread", "1/Å²", "Exponent of that Gaussian: larger is narrower"),
    Feature("fofc_peak", "sigma", "mFo-DFc map at the site, refined as a full water", 1),
    Feature("two_fofc", "sigma", "2mFo-DFc map at the site", 1),
    Feature("b_ratio", "", "B of the site refined as a full water, over the mean of all sites"),
    Feature("anomalous_peak", "sigma", "Anomalous difference map at the site", 1),
    Feature("f_double_prime", "e", "Occupancy times f'', from the anomalous differences"),
    Feature("f_double_prime_error", "e", "Standard error of that estimate"),
    Feature(
        "anomalous_neighbour",
        "sigma",
        "Part of the anomalous peak that spills over from heavier atoms and sites nearby",
        1,
    ),
    Feature("phantom_ligands", "", "Sites within 3.2 Å whose 2mFo-DFc is under 0.9 sigma", 0),
)


@dataclass(frozen=True)
class DataSummary:
    """The columns of `entries` that describe the data. None means unknown or not measured."""

    r_work: float | None = None  # recomputed with every site fitted; also set for rejected data
    r_free: float | None = None
    data_labels: str | None = None  # the columns used
    data_resolution: float | None = None  # Å; the limit of the reflections used, if any were
    data_wavelength: float | None = None  # Å
    water_electrons: float | None = None  # the median count of the well-ordered sites
    has_anomalous: bool | None = None
    twin_fraction: float | None = None
    density_reason: str | None = None  # why the data were not used, or the warnings about them


@dataclass(frozen=True)
class DensityMeasurement:
    summary: DataSummary
    sites: Columns | None = None  # FEATURES for each site; None if the data were not used
    maps: DensityMaps | None = None  # only with `keep_maps`
    warnings: tuple[str, ...] = ()
    peaks: Peaks | None = None  # None if there are none


def measure_density(
    model: StructureModel,
    reflections: bytes,
    *,
    labels: str | None = None,
    wavelength: float | None = None,
    keep_maps: bool = False,
    search_peaks: bool = True,
) -> DensityMeasurement:
    """Fit the sites of `model` to the first data set in the file `reflections` that matches it.

    `labels` names the columns to use, `wavelength` (Å) overrides that of the files,
    `keep_maps` returns the maps too, and `search_peaks` looks for ions that were never built.
    Data that cannot be used give a `density_reason`. A file that cannot be read, or lacks the
    `labels`, raises UnreadableFileError.
    """
    # Imported here, so that reading the declarations loads neither numba nor SciPy.
    from survey.density.agreement import DataMismatchError, ModelClaims
    from survey.density.analysis import analyze_dataset
    from survey.density.anonymization import split_model
    from survey.density.merging import UnusableDataError
    from survey.reflections.observations import read_reflections

    if wavelength is not None and not _is_x_ray_wavelength(wavelength):
        raise SurveyError(f"{wavelength} is not an X-ray wavelength: give it in Å, such as 0.9795")
    datasets, header = read_reflections(reflections, labels), model.header
    first_dataset = next(datasets)
    if reason := _find_model_problem(model):
        return _reject_data(DataSummary(density_reason=reason))
    fixed, sites = split_model(model)
    claims = ModelClaims(header.r_work_deposited, header.resolution, model.model_count)
    failures = []
    for dataset in islice(chain([first_dataset], datasets), _MAX_DATASETS):
        summary = DataSummary(
            data_labels=dataset.labels,
            data_wavelength=wavelength or _choose_wavelength(dataset, header),
        )
        try:
            if radiation := _find_other_radiation(dataset, header):
                raise UnusableDataError(f"only X-ray data are used, and these are {radiation} data")
            analysis = analyze_dataset(dataset, model.symmetry, fixed, sites, claims, search_peaks)
        except UnusableDataError as error:
            r_work = round(error.r_work, 4) if isinstance(error, DataMismatchError) else None
            failures.append(replace(summary, r_work=r_work, density_reason=str(error)))
            continue
        skipped = [
            f"the columns {failure.data_labels} were not used: {failure.density_reason}"
            for failure in failures
        ]
        return DensityMeasurement(
            _complete_summary(summary, analysis),
            round_features(FEATURES, analysis.sites),
            analysis.maps if keep_maps else None,
            (*skipped, *dataset.warnings, *analysis.warnings),
            analysis.peaks or None,
        )
    return _reject_data(failures[0])


def is_x_ray_model(model: StructureModel) -> bool:
    """Return whether the method of `model` includes X-ray diffraction, or is not stated."""
    return "X-RAY" in (model.header.method or "X-RAY")


def _reject_data(summary: DataSummary) -> DensityMeasurement:
    warning = f"judged on coordinates alone, because {summary.density_reason}"
    return DensityMeasurement(summary, warnings=(warning,))


def _find_model_problem(model: StructureModel) -> str | None:
    """Return why no data can be fitted to `model`, or None."""
    from survey.structure.atoms import HYDROGEN

    symmetry, atoms = model.symmetry, model.atoms
    if not is_x_ray_model(model):
        return f"only X-ray data are used, and the method is {(model.header.method or '').lower()}"
    if symmetry.spacegroup is None:
        return "the model has no unit cell and space group"
    if not symmetry.cell.is_compatible_with_spacegroup(symmetry.spacegroup, 1.0):
        return f"the model's cell does not suit its space group, {symmetry.spacegroup.hm}"
    is_scatterer = (atoms.element != HYDROGEN) & (atoms.occupancy > 0)
    if is_scatterer.sum() == is_scatterer[model.sites.atom].sum():
        return "the model has only waters and ions, which cannot phase the data"
    if len(atoms) * len(symmetry.ncs) > _MAX_ATOMS:
        return f"the model is past the limit of {_MAX_ATOMS:,} atoms for using diffraction data"
    return None


def _find_other_radiation(dataset: ReflectionDataset, header: Header) -> str | None:
    """Return "neutron" or "electron" if `dataset` was not measured with X-rays, else None."""
    if header.method is None and (dataset.wavelength or 1) < _X_RAY_WAVELENGTHS[0]:
        return "electron"
    if "x-ray" in dataset.radiation:
        return None
    return next((name for name in ("neutron", "electron") if name in dataset.radiation), None)


def _choose_wavelength(dataset: ReflectionDataset, header: Header) -> float | None:
    candidates = [dataset.wavelength, header.wavelength]
    if dataset.wavelength == 1:  # the default of many programs
        candidates.reverse()
    return next(
        (round(value, 5) for value in candidates if value and _is_x_ray_wavelength(value)), None
    )


def _is_x_ray_wavelength(wavelength: float) -> bool:
    return _X_RAY_WAVELENGTHS[0] <= wavelength <= _X_RAY_WAVELENGTHS[1]


def _complete_summary(summary: DataSummary, analysis: DensityAnalysis) -> DataSummary:
    electrons, errors = analysis.sites["electrons"], analysis.sites["electrons_error"]
    well_ordered = electrons[errors <= np.quantile(errors, 0.75)] if len(errors) else electrons
    has_median = len(well_ordered) >= _MIN_SITES_FOR_MEDIAN
    return replace(
        summary,
        r_work=round(analysis.r_work, 4),
        r_free=analysis.r_free and round(analysis.r_free, 4),
        data_resolution=round(analysis.d_min, 2),
        water_electrons=round(float(np.median(well_ordered)), 1) if has_median else None,
        has_anomalous="anomalous" in analysis.maps.maps,
        twin_fraction=round(analysis.twin_fraction, 2),
        density_reason="; ".join(analysis.warnings) or None,
    )
