"""Scoring a survey of simulated depositions with the shipped model."""

import shutil

import pytest

from benchmarks.verdicts import INVARIANTS, count_violations
from survey.assessment.parameters import AssessmentParameters
from survey.classifier.ensemble import load_shipped_classifier
from survey.execution.cluster import Cluster
from survey.numeric.arrays import to_records
from survey.store.connection import begin_transaction
from survey.store.merge import retire_entries
from survey.workflows import families, scoring
from survey.workflows.assess import assess_measurement
from survey.workflows.estimate import estimate_assessment_parameters
from survey.workflows.families import assign_families
from survey.workflows.predict import update_predictions
from survey.workflows.run import run_survey
from tests.support.depositions import (
    CHLORIDE,
    SODIUM,
    ZINC,
    invoke_json_command,
    make_dimer,
    make_structure,
    measure_structure,
    store_deposition,
)
from tests.support.surveys import dump_tables

MISSED = {SODIUM: "water", CHLORIDE: "water"}
HOMOLOGS = ("2aaa", "3aaa", "4aaa")


def make_subjects():
    return {
        "1aaa": make_structure(MISSED),
        "9zzz": make_dimer(make_structure(seed=1), make_structure({ZINC: "water"}, seed=1)),
    }


@pytest.fixture(scope="module")
def scored_survey(tmp_path_factory):
    database = tmp_path_factory.mktemp("scored") / "survey.duckdb"
    structures = make_subjects() | {entry_id: make_structure() for entry_id in HOMOLOGS}
    for entry_id, structure in structures.items():
        store_deposition(database, entry_id, structure, conditions="1 M NaCl")
    with begin_transaction(database) as db:
        db.execute("DELETE FROM models; DELETE FROM model_predictions")
    update_predictions(database)
    return database


def get_sodium(database):
    query = f"FROM suspects WHERE entry_id = '1aaa' AND seq_id = {SODIUM}"
    return invoke_json_command(database, "sql", query)[0]


@pytest.mark.parametrize("entry_id", ["1aaa", "9zzz"])
def test_assess_measurement_agrees_with_the_survey(scored_survey, entry_id):
    measurement = measure_structure(entry_id, make_subjects()[entry_id])
    measurement.entry["resolution"] = 1.6
    assessment = assess_measurement(
        measurement, load_shipped_classifier(), conditions="1 M NaCl", database=scored_survey
    )
    for view, table in (("suspects", assessment.suspects), ("predictions", assessment.predictions)):
        query = f"FROM {view} WHERE entry_id = '{entry_id}' ORDER BY site_no"
        stored = invoke_json_command(scored_survey, "sql", query)
        expected = sorted(to_records(table), key=lambda row: row["site_no"])
        assert len(stored) == len(expected) > 0
        for stored_row, row in zip(stored, expected, strict=True):
            assert {name: stored_row[name] for name in row} == pytest.approx(row, abs=2e-3)


def test_stages_on_workers_store_the_same_rows(
    scored_survey, tmp_path, threaded_client, monkeypatch
):
    database = shutil.copy(scored_survey, tmp_path / "survey.duckdb")
    with begin_transaction(database) as db:
        db.execute("UPDATE entries SET family = NULL, sequence_group = NULL")
    assign_families(database)
    expected = dump_tables(database)
    with begin_transaction(database) as db:
        db.execute("UPDATE entries SET family = NULL, sequence_group = NULL")
    monkeypatch.setattr(families, "_MIN_CLUSTER_ENTRY_COUNT", 1)
    monkeypatch.setattr(scoring, "_MIN_CLUSTER_REVISION_COUNT", 1)
    monkeypatch.setattr(scoring, "_ENTRIES_PER_REVISION_TASK", 2)
    with Cluster(client=threaded_client) as cluster:
        assign_families(database, worker_cluster=cluster)
        update_predictions(database, cluster, again=True)
    assert dump_tables(database) == expected


def test_verdicts_on_the_corpus_break_no_invariant(shared, tmp_path):
    database = tmp_path / "survey.duckdb"
    run_survey(str(shared / "corpus/archive"), database, cluster=Cluster(1))
    assert count_violations(database) == dict.fromkeys(INVARIANTS, 0)
    with begin_transaction(database) as db:
        db.execute("""
            UPDATE model_predictions SET assessment = 'supported';
            UPDATE model_suspects SET verdict_probability = 2
        """)
    assert all(count_violations(database).values())  # each invariant has sites to test


def test_update_predictions_revises_an_entry_when_its_homologs_change(scored_survey, tmp_path):
    database = shutil.copy(scored_survey, tmp_path / "survey.duckdb")
    backed = get_sodium(database)
    assert backed["log_odds_homologs"] > 1
    assert "the site is Na 3 times" in backed["reasons"]
    update_predictions(database, again=True)
    assert get_sodium(database) == backed

    with begin_transaction(database) as db:
        retire_entries(db, dict.fromkeys(HOMOLOGS, "withdrawn"))
    assert update_predictions(database) == 0
    alone = get_sodium(database)
    assert alone["log_odds_homologs"] is None
    assert alone["confidence"] < backed["confidence"]


def test_copy_conflicts_lists_both_copies(scored_survey):
    rows = invoke_json_command(scored_survey, "sql", "FROM copy_conflicts ORDER BY chain")
    assert [(row["chain"], row["seq_id"], row["other_labels"]) for row in rows] == [
        ("A", ZINC, ["water"]), ("B", ZINC, ["Zn"]),
    ]  # fmt: skip


def test_small_survey_leaves_the_parameters_near_their_defaults(scored_survey):
    arrays = estimate_assessment_parameters(scored_survey, load_shipped_classifier())
    assert abs(arrays["missed_log_odds"][0] - AssessmentParameters().missed_log_odds[0]) < 0.5
    assert arrays.keys() == AssessmentParameters()._asdict().keys()


def get_tallies(database, test):
    rows = invoke_json_command(database, "precision", test)
    return {(r["sites"], r["element"], r["confidence"]): (r["agreeing"], r["tested"]) for r in rows}


def test_precision_holds_out_homologs(scored_survey):
    tallies = get_tallies(scored_survey, "homologs")
    agreeing, tested = tallies["suspect waters", "all", "all"]
    assert agreeing == tested >= 1
    assert tallies["control: supported ions", "Zn", "all"] == (4, 4)
    assert tallies["control: unlisted waters", "all", "all"][1] > 100
    recall = get_tallies(scored_survey, "recall")
    assert recall["an ion in most series, and in the conditions", "all", "all"] == (agreeing, 2)
