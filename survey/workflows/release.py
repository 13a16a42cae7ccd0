"""A frozen copy of a survey, which can be cited, verified and queried."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection, DuckDBPyRelation

from survey.io.output import OutputError
from survey.io.work_directory import create_work_directory
from survey.store.decision_spool import try_apply_spooled_records
from survey.store.migrations import list_migrations
from survey.store.queries.decisions import query_confirmed_errors, query_decisions
from survey.store.queries.models import get_current_model_id, read_model_file
from survey.store.queries.statistics import list_statistics, query_statistics
from survey.store.queries.suspects import query_suspects, require_predictions
from survey.store.reference import describe_schema
from survey.store.release_reader import MANIFEST_NAME, MODEL_NAME
from survey.store.release_writer import ReleasedTable, summarize_sources, write_tables
from survey.store.results import connect_for_query, save_result
from survey.store.sql import get_utc_now

_CHECKSUMS_NAME = "SHA256SUMS"


def write_release(database: Path, directory: Path) -> dict[str, Any]:
    """Write a release of `database` into the new or empty `directory`, and return its manifest.

    The directory appears complete or not at all.
    """
    if directory.exists() and (directory.is_file() or any(directory.iterdir())):
        raise OutputError(
            f"{directory} is in use, and a release is never changed. Name a new directory."
        )
    directory = directory.resolve()
    try_apply_spooled_records(database)
    with connect_for_query(database) as db:
        require_predictions(db)
        directory.parent.mkdir(parents=True, exist_ok=True)
        with create_work_directory(directory.parent, ".ionsurvey-release-") as work_directory:
            (staging := work_directory / "release").mkdir()
            tables = write_tables(db, staging)
            for name, result in _iterate_csv_results(db):
                save_result(db, result, staging / f"{name}.csv")
            (staging / MODEL_NAME).write_bytes(read_model_file(db, get_current_model_id(db) or ""))
            manifest = _build_manifest(db, tables, _write_checksums(staging))
            text = json.dumps(manifest, indent=1, default=str)
            (staging / MANIFEST_NAME).write_text(f"{text}\n", encoding="utf-8")
            staging.replace(directory)
    return manifest


def _iterate_csv_results(db: DuckDBPyConnection) -> Iterator[tuple[str, DuckDBPyRelation]]:
    yield "suspects", query_suspects(db)
    yield "decisions", query_decisions(db)
    yield "confirmed_errors", query_confirmed_errors(db)
    for table in list_statistics():
        yield table, query_statistics(db, table)
        yield f"{table}_trusted", query_statistics(db, table, trusted=True)
        yield f"{table}_confirmed", query_statistics(db, table, confirmed=True)


def _write_checksums(directory: Path) -> list[dict[str, Any]]:
    """Write SHA256SUMS into `directory`, and describe every file there, that one last."""
    files = [_describe_file(path) for path in sorted(directory.iterdir())]
    lines = "".join(f"{file['sha256']}  {file['name']}\n" for file in files)
    (directory / _CHECKSUMS_NAME).write_text(lines, encoding="utf-8")
    return [*files, _describe_file(directory / _CHECKSUMS_NAME)]


def _describe_file(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return {"name": path.name, "bytes": path.stat().st_size, "sha256": digest}


def _build_manifest(
    db: DuckDBPyConnection, tables: dict[str, ReleasedTable], files: list[dict[str, Any]]
) -> dict[str, Any]:
    release_id, today = files[-1]["sha256"][:12], get_utc_now().date()
    software, model_id = f"ionsurvey {version('ionsurvey')}", get_current_model_id(db)
    sources, suspect_count = summarize_sources(db), tables["suspects"].rows
    entry_count = sum(source["entries"] for source in sources)
    return {
        "release": release_id,
        "citation": (
            f"{suspect_count:,} suspect waters and ions in {entry_count:,} entries. "
            f"Release {release_id} of {today}, made with {software}, model {model_id}."
        ),
        "date": today,
        "software": software,
        "schema": max(list_migrations()),
        "model_id": model_id,
        "sources": sources,
        "suspects": suspect_count,
        "confirmed_errors": tables["confirmed_errors"].rows,
        "caution": "A suspect is a site whose label a classifier doubts, not a proven mistake.",
        "columns": {row["column"]: row["meaning"] for row in describe_schema("suspects")},
        "tables": {name: asdict(table) for name, table in tables.items()},
        "files": files,
    }
