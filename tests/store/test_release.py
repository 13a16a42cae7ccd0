"""Writing a release, and querying it from a directory, a web server and S3."""

import csv
import hashlib
import json
import resource
import shutil
import subprocess
import sys

import duckdb
import pandas
import pyarrow.parquet
import pytest

from survey.errors import SurveyError
from survey.store import release_writer
from survey.store.connection import begin_transaction
from survey.store.queries.models import read_model_file
from survey.store.queries.statistics import list_statistics, query_statistics
from survey.store.results import connect_for_query
from survey.store.sql import fetch_column, fetch_scalar
from survey.workflows.release import write_release
from tests.support.depositions import invoke_command, invoke_json_command
from tests.support.range_server import serve_ranges
from tests.support.servers import serve_s3

PRIVATE_PATH = "/home/curator/secret"
ZINC_QUERY = "SELECT entry_id, seq_id FROM sites WHERE deposited = 'Zn' ORDER BY ALL"


@pytest.fixture(scope="module")
def database(homolog_survey, tmp_path_factory):
    directory = tmp_path_factory.mktemp("release")
    shutil.copy(homolog_survey, database := directory / "survey.duckdb")
    (decisions := directory / "decisions.csv").write_text(
        "entry_id,chain,seq_id,decision\n1e10,A,301,confirmed\n5aaa,A,323,rejected"
    )
    invoke_command(database, "decisions", decisions)
    with begin_transaction(database) as db:
        db.execute(f"""
            UPDATE entries SET last_error = '{PRIVATE_PATH}', reason = '{PRIVATE_PATH}';
            INSERT INTO runs (started_at, error, summary)
                VALUES ('2020-01-01', '{PRIVATE_PATH}', '"{PRIVATE_PATH}"')
        """)
    return database


@pytest.fixture(scope="module")
def release(database):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(release_writer, "_MIN_ROW_GROUP_ROWS", 1)
        patch.setattr(release_writer, "_SITES_PER_SORT", 300)
        write_release(database, directory := database.with_name("v=1 [it's]"))
    return directory


@pytest.fixture
def server(release):
    with serve_ranges(release) as server:
        yield server


def test_release_has_the_rows_of_the_database(database, release):
    with connect_for_query(database) as source, connect_for_query(release) as released:
        names = fetch_column(source, "SELECT name FROM (SHOW TABLES)")
        differing = {
            name
            for name in names
            if (expected := source.sql(f"FROM {name} ORDER BY ALL")).fetchall()
            != released.sql(f"FROM {name}").select(*expected.columns).order("ALL").fetchall()
        }
        assert differing == {"entries", "runs"}  # without their private columns
        for table in list_statistics():
            assert (
                query_statistics(released, table, without_suspects=True).fetchall()
                == query_statistics(source, table, without_suspects=True).fetchall()
            )
    assert invoke_json_command(release, "suspects") == invoke_json_command(database, "suspects")


def test_release_lists_confirmed_errors_with_reasons(release):
    with (release / "confirmed_errors.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert (row["seq_id"], row["deposited"], row["element"]) == ("301", "water", "Na")
    assert row["reasons"]


def test_plain_duckdb_and_pandas_read_sorted_commented_tables(release):
    sites = pandas.read_parquet(release / "sites.parquet")
    keys = list(zip(sites.deposited == "water", sites.deposited, sites.entry_id, strict=True))
    assert keys == sorted(keys)
    schema = pyarrow.parquet.read_schema(release / "sites.parquet")
    assert schema.field("x").metadata[b"comment"].decode() == "Cartesian x [Å]"
    query = "SELECT decode(value) FROM parquet_kv_metadata(?) WHERE key = 'column_comments'"
    with duckdb.connect() as db:
        comments = json.loads(fetch_scalar(db, query, [str(release / "suspects.parquet")]))
    assert all(comments.values())


def test_release_has_valid_checksums_and_no_private_text(release):
    for file in json.loads((release / "manifest.json").read_text("utf-8"))["files"]:
        assert hashlib.sha256((release / file["name"]).read_bytes()).hexdigest() == file["sha256"]
    for path in release.glob("*.parquet"):
        assert PRIVATE_PATH not in str(pyarrow.parquet.read_table(path).to_pydict()), path.name


def test_release_is_never_overwritten(database, release):
    with pytest.raises(SurveyError, match="never changed"):
        write_release(database, release)
    with pytest.raises(SurveyError, match="is an input"):
        invoke_command(release, "suspects", "-o", release / "suspects.csv")
    with pytest.raises(SurveyError, match="name a database file"):
        invoke_command(release, "decisions", database.with_name("decisions.csv"))
    with pytest.raises(SurveyError):
        invoke_command(release, "sql", f"FROM read_text('{database.parent}/decisions.csv')")


def test_full_disk_leaves_no_partial_release(database, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            write_release(database, tmp_path / "release")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == []


def test_release_after_sigkill_is_whole_and_removes_the_partial_one(database, release, tmp_path):
    code = f"""
import os, pathlib, survey.workflows.release as module
module._write_checksums = lambda _: os.kill(os.getpid(), 9)
module.write_release(pathlib.Path({str(database)!r}), pathlib.Path({str(tmp_path / "v1")!r}))
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == -9
    assert list(tmp_path.glob(".*/release/sites.parquet")) and not (tmp_path / "v1").exists()
    write_release(database, tmp_path / "v1")
    assert [path.name for path in tmp_path.iterdir()] == ["v1"]
    assert invoke_json_command(tmp_path / "v1", "suspects") == invoke_json_command(
        release, "suspects"
    )


def test_remote_query_fetches_only_part_of_one_file(database, release, server):
    query = "SELECT * FROM contacts WHERE entry_id = '9zzz' AND of_ion ORDER BY ALL"
    rows = invoke_json_command(server.url, "sql", query)
    assert rows == invoke_json_command(database, "sql", query) != []
    fetched = [(name, size) for name, size in server.responses if size > 1]
    assert {name for name, _ in fetched} == {"manifest.json", "contacts.parquet"}
    contact_bytes = sum(size for name, size in fetched if name == "contacts.parquet")
    assert contact_bytes < (release / "contacts.parquet").stat().st_size / 2
    with connect_for_query(server.url) as db:
        assert read_model_file(db, "by-hand") == (release / "model.npz").read_bytes()


@pytest.mark.parametrize("honors_ranges", [True, False])
def test_remote_query_retries_on_a_flaky_server(database, server, honors_ranges):
    server.honors_ranges = honors_ranges
    server.faults = iter([503, "truncate", None, 429, "truncate"])
    rows = invoke_json_command(server.url, "sql", ZINC_QUERY)
    assert rows == invoke_json_command(database, "sql", ZINC_QUERY)


def test_remote_failure_names_the_file_and_status(server):
    server.faults = iter([503] * 100)
    with pytest.raises(SurveyError, match=r"^Could not read http.*sites\.parquet.*503"):
        invoke_command(server.url, "sql", ZINC_QUERY)


def test_release_opens_from_s3(database, release, monkeypatch):
    with serve_s3(monkeypatch) as upload:
        upload(release, "s3://releases/first")
        rows = invoke_json_command("s3://releases/first/", "stats", "bonds")
    assert rows == invoke_json_command(database, "stats", "bonds")


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (None, "is not a release"),
        ("<html>", "is not a release"),
        ("[]", "is not a release"),
        ('{"release": "a", "software": "ionsurvey 0.1.0"}', "no tables to query"),
        ('{"schema": 9999, "model_id": "a", "tables": {}, "files": []}', "newer ionsurvey"),
    ],
)
def test_invalid_release_is_refused_with_the_cause(tmp_path, manifest, message):
    if manifest:
        (tmp_path / "manifest.json").write_text(manifest)
    with pytest.raises(SurveyError, match=message):
        invoke_command(tmp_path, "suspects")
