"""What release 880fb2c stored opens whole. `fixtures/make_schema_7.py` wrote the fixtures."""

import hashlib
import lzma
import shutil
from importlib.resources import files
from pathlib import Path

import duckdb
import numpy as np
import pytest

from survey.classifier.ensemble import Classifier
from survey.store.connection import DatabaseError, connect_read_only, initialize_database
from survey.store.migrations import list_migrations
from survey.store.queries.site_sets import read_entries
from survey.store.sql import fetch_column
from tests.support.depositions import invoke_command, invoke_json_command
from tests.support.permissions import copy_as_read_only

FIXTURE_DIRECTORY = Path(__file__).with_name("fixtures")
RELATIONS_QUERY = """
    SELECT table_name FROM duckdb_tables() WHERE table_name <> 'migrations'
    UNION ALL SELECT view_name FROM duckdb_views() WHERE NOT internal
"""
RELEASED_MIGRATION_DIGESTS = {
    "0001_entries.sql": "2ac1d06a3748f771",
    "0002_sites.sql": "74ce7edd47356601",
    "0003_models.sql": "03c1dbd09666445a",
    "0004_changes.sql": "61f213197f6cfa00",
    "0005_homologs.sql": "bd93c68fa7a7ad38",
    "0006_decisions.sql": "f970f743ca60b409",
    "0007_locations.sql": "a8ed6d38c1d24606",
    "0008_peaks.sql": "958eee263890a559",
    "0009_posterior.sql": "c06c8b6e6b0e5613",
    "0010_confirmed_errors.sql": "ac1da21f964196d4",
    "0011_trusted_sites.sql": "949087ad79becf2f",
    "0012_annotations.sql": "bcde40f58177138c",
    "0013_directories.sql": "c525a657fbb25bf7",
    "0014_coordination.sql": "b11e356fc7ae1146",
    "0015_votes.sql": "a3490505c8bc1eb6",
}


@pytest.fixture(scope="module")
def schema_7_database(tmp_path_factory):
    path = tmp_path_factory.mktemp("schema_7") / "survey.duckdb"
    path.write_bytes(lzma.decompress((FIXTURE_DIRECTORY / "schema_7.duckdb.xz").read_bytes()))
    return path


@pytest.fixture(scope="module")
def upgraded_database(schema_7_database, tmp_path_factory):
    path = Path(shutil.copy(schema_7_database, tmp_path_factory.mktemp("upgraded")))
    initialize_database(path)
    return path


def fetch_sorted_rows(db, name, columns=("*",)):
    return db.sql(f"FROM {name}").select(*columns).order("ALL").fetchall()


@pytest.mark.parametrize(("name", "digest"), RELEASED_MIGRATION_DIGESTS.items())
def test_released_migration_is_unchanged(name, digest):
    text = files("survey.schemas").joinpath(name).read_text(encoding="utf-8")
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == digest, "add a new migration instead"


def test_upgrade_keeps_every_row_of_every_table_and_view(schema_7_database, upgraded_database):
    with (
        duckdb.connect(schema_7_database, read_only=True) as old,
        duckdb.connect(upgraded_database, read_only=True) as new,
    ):
        row_counts = {}
        for name in fetch_column(old, RELATIONS_QUERY):
            expected = fetch_sorted_rows(old, name)
            assert fetch_sorted_rows(new, name, old.sql(f"FROM {name}").columns) == expected, name
            row_counts[name] = len(expected)
        assert fetch_column(new, "SELECT number FROM migrations") == list(list_migrations())
    assert (row_counts["sites"], row_counts["decisions"], row_counts["models"]) == (1267, 3, 1)


def test_reading_without_upgrade_matches_the_upgraded_file(schema_7_database, upgraded_database):
    """This fails for a migration that rewrites rows, which a read-only file would never get."""
    original_bytes = schema_7_database.read_bytes()
    with connect_read_only(schema_7_database) as old, connect_read_only(upgraded_database) as new:
        for name in fetch_column(new, RELATIONS_QUERY):
            assert fetch_sorted_rows(old, name) == fetch_sorted_rows(new, name), name
    assert schema_7_database.read_bytes() == original_bytes


def test_reading_commands_work_on_a_read_only_schema_7_file(schema_7_database, upgraded_database):
    commands = [["suspects"], ["decisions"], ["models"], ["sql", "sites"], ["stats", "--trusted"]]
    expected = [invoke_json_command(upgraded_database, *command) for command in commands]
    assert all(expected)
    invoke_command(upgraded_database, "status")
    assert invoke_json_command(upgraded_database, "precision", "curators")[0]["tested"] > 0
    with copy_as_read_only(schema_7_database) as database:
        assert [invoke_json_command(database, *command) for command in commands] == expected
        assert invoke_json_command(database, "status")[0]["sites"] == 1267
        with pytest.raises(DatabaseError, match="is read-only"):
            initialize_database(database)


def test_stored_network_and_svm_file_still_predict(upgraded_database):
    with connect_read_only(upgraded_database) as db:
        (network_bytes,) = fetch_column(db, "SELECT data FROM model_files")
        sites = read_entries(db, fetch_column(db, "SELECT entry_id FROM entries")).to_site_set()
        stored_p_water = fetch_column(
            db, "SELECT p_water FROM predictions ORDER BY entry_id, site_no"
        )
    svm_bytes = (FIXTURE_DIRECTORY / "format_1_svm.npz").read_bytes()
    network_p_water, svm_p_water = (
        Classifier.from_bytes(data).predict_proba(sites)[:, 0]
        for data in (network_bytes, svm_bytes)
    )
    assert np.corrcoef(network_p_water, stored_p_water)[0, 1] > 0.9
    is_zinc = sites.sites["deposited"] == "Zn"
    assert np.median(svm_p_water[is_zinc]) < np.median(svm_p_water[~is_zinc])
