"""The solvent fit on simulated crystals, whose contents are known."""

from dataclasses import replace

import gemmi
import numpy as np
import pytest

from survey.density import analysis
from survey.density.fourier import SAMPLING_RATE
from survey.density.scattering import (
    estimate_occupancy_and_b,
    get_dispersion,
    get_expected_electrons,
    has_own_anomalous_signal,
)
from survey.features.density import FEATURES, measure_density
from survey.features.measure import measure_entry
from survey.simulate.diffraction import simulate_reflections
from survey.simulate.entries import WAVELENGTH, simulate_entry
from survey.structure.model import read_model
from tests.support.reflections import ReflectionFileBuilder


@pytest.fixture(scope="module")
def entry():
    return simulate_entry(5, ["Zn", "Ca", "Cl", "Na"], resolution=1.7, residues=70)


@pytest.fixture(scope="module")
def fitted(entry):
    return measure_density(read_model(entry.model), entry.reflections, keep_maps=True)


def to_model(structure):
    structure.setup_entities()
    return read_model(structure.make_mmcif_document().as_string().encode())


def get_site_atoms(structure):
    return [residue[0] for residue in structure[0][0] if len(residue) == 1]


def get_true_counts(model, wavelength=WAVELENGTH):
    full = [get_expected_electrons(name, wavelength) for name in model.sites.deposited.tolist()]
    return model.atoms.occupancy[model.sites.atom] * model.sites.site_symmetry * full


def compute_deviations(model, density, wavelength=WAVELENGTH):
    excess = density.sites["electrons"] - get_true_counts(model, wavelength)
    return excess / density.sites["electrons_error"]


def set_cell(structure, spacegroup, *cell):
    """Put `structure` into a large cell of another symmetry."""
    structure.cell, structure.spacegroup_hm = gemmi.UnitCell(*cell), spacegroup
    return structure


def test_electrons_error_gives_95_percent_coverage():
    all_deviations = []
    for seed, resolution in enumerate((1.4, 1.6, 1.8, 2.0, 2.3, 2.6)):
        entry = simulate_entry(seed, resolution=resolution)
        model = read_model(entry.truth)
        all_deviations.extend(compute_deviations(model, measure_density(model, entry.reflections)))
    assert len(all_deviations) > 400
    assert 0.92 < np.mean(np.abs(all_deviations) < 2) < 0.985


def test_f_double_prime_matches_element(entry, fitted):
    deposited, sites = read_model(entry.model).sites.deposited, fitted.sites
    expected = np.array([get_dispersion(name, WAVELENGTH)[1] for name in deposited.tolist()])
    tolerance = 4 * sites["f_double_prime_error"] + 0.2 * expected + 0.05
    assert (np.abs(sites["f_double_prime"] - expected) < tolerance).all()
    assert set(deposited[has_own_anomalous_signal(sites)]) == {"Zn", "Ca", "Cl"}


def test_estimate_occupancy_and_b_recovers_partial_ion(entry):
    structure = entry.read_structure()
    zinc = next(atom for atom in get_site_atoms(structure) if atom.element.name == "Zn")
    zinc.occ = 0.6
    model = to_model(structure)
    sites = measure_density(model, simulate_reflections(structure, 1.7, WAVELENGTH, 0)).sites
    (row,) = np.flatnonzero(model.sites.deposited == "Zn")
    fit = sites["electrons"][row], sites["fitted_b"][row]
    occupancy, b = estimate_occupancy_and_b("Zn", *fit, WAVELENGTH)
    assert occupancy == pytest.approx(0.6, abs=0.06)
    assert b == pytest.approx(zinc.b_iso, abs=2.5)


def test_features_ignore_deposited_element_occupancy_b_and_hydrogens(entry, fitted):
    structure = entry.read_structure()
    for residue in structure[0][0]:
        if len(residue) == 1:
            atom = residue[0]
            residue.name, atom.name, atom.element = "HOH", "O", gemmi.Element("O")
            atom.occ, atom.b_iso, atom.aniso = 0.0, 77, gemmi.SMat33f(1, 0.5, 0.2, 0, 0, 0)
            hydrogen = atom.clone()
            hydrogen.name, hydrogen.element, hydrogen.occ = "H1", gemmi.Element("H"), 1
            residue.add_atom(hydrogen)
    measured = measure_density(to_model(structure), entry.reflections)
    for feature in FEATURES:
        step = 1.01 * 10.0**-feature.decimals
        assert measured.sites[feature.name] == pytest.approx(fitted.sites[feature.name], abs=step)


def test_features_are_invariant_to_origin_and_symmetry_mate(entry, fitted):
    structure = entry.read_structure()
    cell, operations = structure.cell, list(structure.find_spacegroup().operations())
    for number, atom in enumerate(get_site_atoms(structure)):
        image = operations[number % len(operations)].apply_to_xyz(
            list(cell.fractionalize(atom.pos))
        )
        atom.pos = cell.orthogonalize(gemmi.Fractional(*np.add(image, number % 3)))
    shift = gemmi.Transform(gemmi.Mat33(), cell.orthogonalize(gemmi.Fractional(0.5, 0.5, 0)))
    structure[0].transform_pos_and_adp(shift)
    measured = measure_density(to_model(structure), entry.reflections)
    for name in ("electrons", "two_fofc", "fofc_peak", "mfo_spread", "anomalous_peak"):
        assert measured.sites[name] == pytest.approx(fitted.sites[name], abs=0.21)


def test_phantom_ligands_counts_water_without_density(entry):
    model, structure = read_model(entry.model), entry.read_structure()
    xyz = model.atoms.xyz[model.sites.atom]
    (sodium,) = np.flatnonzero(model.sites.deposited == "Na")
    ligand = np.argsort(np.linalg.norm(xyz - xyz[sodium], axis=1))[1]
    get_site_atoms(structure)[ligand].occ = 0
    sites = measure_density(model, simulate_reflections(structure, 1.7, 1.0, 0)).sites
    assert abs(sites["electrons"][ligand]) < 2.5
    assert sites["fofc_peak"][ligand] < -1
    assert sites["phantom_ligands"][sodium] == 1


@pytest.mark.parametrize(("mean", "pair"), [("F", "I"), ("I", "F"), ("F", "F"), ("I", "I")])
@pytest.mark.parametrize("factor", [0.01, 30])
def test_f_double_prime_ignores_scale_of_friedel_columns(entry, fitted, mean, pair, factor):
    """CCP4's truncate writes amplitudes that are ten times the root of the intensities."""
    data = ReflectionFileBuilder(entry.reflections)
    mates = data.typed(*(f"{sigma}{pair}({sign})" for sign in "+-" for sigma in ("", "SIG")))
    scaled = [(label, kind, factor * values) for label, kind, values in mates]
    content = data.mtz(data.typed(mean, f"SIG{mean}") + scaled, wavelength=WAVELENGTH)
    sites = measure_density(read_model(entry.model), content).sites
    for name in ("f_double_prime", "f_double_prime_error"):
        assert sites[name] == pytest.approx(fitted.sites[name], rel=0.1, abs=0.04)


def test_anomalous_neighbor_explains_spillover(entry):
    structure = entry.read_structure()
    zinc = next(atom for atom in get_site_atoms(structure) if atom.element.name == "Zn")
    get_site_atoms(structure)[-1].pos = zinc.pos + gemmi.Position(1.0, 0, 0)
    measured = measure_density(to_model(structure), entry.reflections, keep_maps=True)
    assert (
        measured.maps.sample_box("anomalous", list(get_site_atoms(structure)[-1].pos), half_width=0)
        > 6
    )
    assert measured.sites["anomalous_peak"][-1] < measured.sites["anomalous_neighbour"][-1]
    assert not has_own_anomalous_signal(measured.sites)[-1]


def test_anomalous_peak_excludes_heavy_atom_ripples(entry):
    structure = entry.read_structure()
    next(a for a in get_site_atoms(structure) if a.element.name == "Zn").element = gemmi.Element(
        "Gd"
    )
    model = to_model(structure)
    sites = measure_density(model, simulate_reflections(structure, 2.0, 1.54, 0)).sites
    assert sites["f_double_prime"].max() == pytest.approx(get_dispersion("Gd", 1.54)[1], rel=0.15)
    assert np.abs(sites["anomalous_peak"][model.sites.deposited == "water"]).max() < 3.5


def test_electrons_on_special_position_count_whole_atom(entry):
    structure = set_cell(entry.read_structure(), "P 1 2 1", 90, 50, 50, 90, 90, 90)
    calcium = next(atom for atom in get_site_atoms(structure) if atom.element.name == "Ca")
    calcium.pos, calcium.occ = gemmi.Position(45, 7, 25), 0.5
    model = to_model(structure)
    measured = measure_density(model, simulate_reflections(structure, 2.0, WAVELENGTH, 0))
    row = model.sites.deposited == "Ca"
    assert model.sites.site_symmetry[row] == 2
    assert measured.sites["electrons"][row] == pytest.approx(20, abs=3)
    assert measured.sites["f_double_prime"][row] == pytest.approx(0.8, abs=0.25)


def test_measure_density_expands_strict_ncs(entry):
    structure = set_cell(entry.read_structure(), "P 1", 100, 50, 50, 90, 90, 90)
    rotation = gemmi.Mat33([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
    structure.ncs.append(gemmi.NcsOp(gemmi.Transform(rotation, gemmi.Vec3(50, 3, 0)), "2", False))
    model = to_model(structure)
    measured = measure_density(model, simulate_reflections(structure, 2.2, WAVELENGTH, 0))
    assert measured.summary.r_work < 0.14
    assert np.mean(np.abs(compute_deviations(model, measured)) < 2) > 0.85


@pytest.mark.parametrize("fraction", [0, 0.3, 0.5, 0.8, 1])
def test_measure_density_detects_twinning_and_reindexing(entry, fraction):
    structure = set_cell(entry.read_structure(), "P 41", 62, 62, 60, 90, 90, 90)
    model, data = (
        to_model(structure),
        ReflectionFileBuilder(simulate_reflections(structure, 2.2, 1.2, 0)),
    )
    asu, group = gemmi.ReciprocalAsu(data.spacegroup), data.spacegroup.operations()
    row = {tuple(hkl): n for n, hkl in enumerate(data.hkl.tolist())}
    mates = [row[tuple(asu.to_asu((k, h, -m), group)[0])] for h, k, m in row]
    mixed = (1 - fraction) * data["I"] + fraction * data["I"][mates]
    measured = measure_density(model, data.cif(intensity_meas=mixed))
    assert measured.summary.twin_fraction == pytest.approx(min(fraction, 1 - fraction), abs=0.04)
    assert measured.summary.r_work < 0.14
    assert np.mean(np.abs(compute_deviations(model, measured)) < 2) > 0.85


def test_mismatch_names_different_cell(entry):
    measured = measure_density(read_model(entry.model), simulate_entry(6).reflections)
    assert measured.sites is None
    assert "do not fit the model: R is 0." in measured.summary.density_reason
    assert "they are from different crystals" in measured.summary.density_reason
    assert measured.summary.data_resolution is None


def test_mismatch_names_ensemble(entry):
    structure = entry.read_structure()
    rng = np.random.default_rng(0)
    for number in (2, 3):
        structure.add_model(structure[0]).num = number
    for record in structure[0].all():
        record.atom.pos += gemmi.Position(*rng.normal(0, 0.7, 3))
    reason = measure_density(to_model(structure), entry.reflections).summary.density_reason
    assert "an ensemble of 3 models" in reason


def test_mismatch_names_unscaled_data(entry):
    data, rng = ReflectionFileBuilder(entry.reflections), np.random.default_rng(0)
    intensities = np.tile(data["I"], 3) * rng.lognormal(0, 2.5, 3 * len(data.hkl))
    rows = np.column_stack([np.tile(data.hkl, (3, 1)), intensities])
    tags = "".join(f"_refln.{tag}\n" for tag in ("index_h", "index_k", "index_l", "intensity_meas"))
    lines = "".join(f"{h:.0f} {k:.0f} {m:.0f} {value:.1f}\n" for h, k, m, value in rows)
    measured = measure_density(read_model(entry.model), f"data_x\nloop_\n{tags}{lines}".encode())
    assert "unmerged, with 3.0 measurements" in measured.summary.density_reason


@pytest.mark.parametrize(("excess", "outcome"), [(0.02, None), (0.07, "less"), (0.12, "alone")])
def test_r_far_above_stated_r_warns_or_rejects(entry, excess, outcome):
    reflections = simulate_reflections(entry.read_structure(), 2.0, 1.0, 0, model_error=0.5)
    model = read_model(entry.model)
    stated_r = round(measure_density(model, reflections).summary.r_work - excess, 2)
    model = replace(model, header=replace(model.header, r_work_deposited=stated_r))
    measured = measure_density(model, reflections)
    assert (measured.sites is None) == (outcome == "alone")
    assert len(measured.warnings) == (outcome is not None)
    for warning in measure_entry("test", model, measured).warnings:
        assert outcome in warning
        assert f"the model file states {stated_r:.2f}" in warning


def test_swapped_friedel_mates_are_restored_with_warning(entry, fitted):
    swapped = entry.reflections.replace(b"_plus", b"_x").replace(b"_minus", b"_plus")
    measured = measure_density(read_model(entry.model), swapped.replace(b"_x", b"_minus"))
    for name in ("anomalous_peak", "f_double_prime", "anomalous_neighbour"):
        assert measured.sites[name] == pytest.approx(fitted.sites[name], abs=0.11)
    assert "Friedel mates" in measured.warnings[0]
    assert fitted.warnings == ()


@pytest.mark.parametrize("error", [MemoryError, OSError])
def test_machine_errors_are_not_reported_as_rejected_data(entry, monkeypatch, error):
    def raise_error(*_):
        raise error

    monkeypatch.setattr(analysis, "start_fit", raise_error)
    with pytest.raises(error):
        measure_density(read_model(entry.model), entry.reflections)


def test_measure_entry_warns_about_other_methods(entry):
    model = read_model(entry.model.replace(b"X-RAY DIFFRACTION", b"ELECTRON MICROSCOPY"))
    assert "method is electron microscopy" in measure_entry("test", model).warnings[-1]


def test_measure_density_rejects_neutron_and_electron_data(entry):
    model, data = read_model(entry.model), ReflectionFileBuilder(entry.reflections)
    neutron = data.cif(preamble="_diffrn_radiation.pdbx_scattering_type neutron", F_meas=data["F"])
    assert "these are neutron data" in measure_density(model, neutron).summary.density_reason
    electron = read_model(entry.model.replace(b"X-RAY DIFFRACTION", b"ELECTRON CRYSTALLOGRAPHY"))
    reason = measure_density(electron, entry.reflections).summary.density_reason
    assert "the method is electron crystallography" in reason


def test_large_cell_lowers_resolution_or_is_rejected(entry, monkeypatch):
    model = read_model(entry.model)
    monkeypatch.setattr(analysis, "MAX_GRID_POINTS", int(model.symmetry.cell.volume))
    measured = measure_density(model, entry.reflections)
    assert measured.summary.data_resolution == pytest.approx(SAMPLING_RATE, abs=0.02)
    assert f"cut to {SAMPLING_RATE}" in measured.summary.density_reason
    assert measured.sites is not None
    monkeypatch.undo()
    huge = to_model(set_cell(entry.read_structure(), "P 1", 900, 900, 900, 90, 90, 90))
    measured = measure_density(huge, entry.reflections)
    assert measured.sites is None
    assert "limit of 100,000,000 grid points" in measured.summary.density_reason


def test_sample_box_matches_features_in_sigma(entry, fitted):
    model = read_model(entry.model)
    xyz = model.atoms.xyz[model.sites.atom]
    random_points = np.random.default_rng(0).uniform(0, 200, (20_000, 3))
    for kind, name in [
        ("2fofc", "two_fofc"),
        ("fofc", "fofc_peak"),
        ("anomalous", "anomalous_peak"),
    ]:
        boxes = fitted.maps.sample_box(kind, xyz, half_width=1.0)
        assert boxes.shape == (len(xyz), 5, 5, 5)
        if kind == "anomalous":  # the features are read with other strong peaks subtracted
            assert boxes[:, 2, 2, 2].max() == pytest.approx(fitted.sites[name].max(), rel=0.1)
        else:
            assert boxes[:, 2, 2, 2] == pytest.approx(fitted.sites[name], rel=0.01, abs=0.1)
        assert fitted.maps.sample_box(kind, random_points, half_width=0).std() == pytest.approx(
            1, abs=0.15
        )
