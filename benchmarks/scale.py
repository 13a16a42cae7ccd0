"""Measure the driver and writer, and a weekly update, at the size of the archive.

    python -m benchmarks.scale writer SOURCE DIRECTORY [--entries 20000]
    python -m benchmarks.scale weekly SOURCE DIRECTORY DATABASE...

`writer` has one worker replay measurements of SOURCE under new ids, so that the time goes where it
would with many workers: into the scheduler, the spool and the database. `weekly` updates a copy of
each DATABASE (see benchmarks.synthetic_survey) with 200 new and 100 revised entries from SOURCE,
after bringing DATABASE itself up to date.
"""

import argparse
import resource
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

from benchmarks.scaling import link_entries, print_stages, time_survey
from survey.archive.fetch import fetch_bytes, fetch_reflections
from survey.archive.listing import WWPDB, EntryFiles, Listing
from survey.archive.sources import list_source
from survey.execution.cluster import Cluster
from survey.execution.task_queue import ClusterMap
from survey.extraction import batch
from survey.extraction.entry_task import EntryResult, extract_entry, fetch_entry
from survey.extraction.planning import ExtractionJob, plan_extraction
from survey.extraction.runner import extract_jobs
from survey.store.connection import begin_transaction, connect_read_only
from survey.store.queries.runs import fetch_status, record_suspect_changes
from survey.store.sql import fetch_column, get_utc_now
from survey.store.writer import lock_for_update
from survey.workflows.predict import update_predictions

TEMPLATE_COUNT = 200
NEW_ENTRY_COUNT, REVISED_ENTRY_COUNT = 200, 100


@cache
def measure_templates(source: str) -> list[EntryResult]:
    jobs = plan_extraction(list_source(source, limit=TEMPLATE_COUNT), {}).jobs
    results = (
        extract_entry(job, partial(fetch_entry, job, fetch_bytes, fetch_reflections))
        for job in jobs
    )
    return [result for result in results if result.measurement]


def preload_templates(source: str, _: None) -> None:
    measure_templates(source)


def replay_batch(source: str, jobs: Sequence[ExtractionJob], *_: object) -> batch.BatchResult:
    templates, results = measure_templates(source), []
    for job in jobs:
        template = templates[int(job.files.entry_id.removeprefix("pdb_")) % len(templates)]
        row = template.row | {"entry_id": job.files.entry_id}
        results.append(EntryResult("entries", row, replace(template.measurement, entry=row)))
    return batch.build_batch_result(results)


def time_writer(source: str, directory: Path, entry_count: int) -> None:
    database = directory / "writer.duckdb"
    database.unlink(missing_ok=True)
    entries = [EntryFiles(f"pdb_1{index:07d}", "") for index in range(entry_count)]
    jobs = plan_extraction(Listing(WWPDB, entries, complete=True, local=True), {}).jobs
    with (
        Cluster(1) as cluster,
        lock_for_update(database),
        patch.object(batch, "extract_batch", partial(replay_batch, source)),
    ):
        ClusterMap(cluster)(preload_templates, source, [None])
        wall_start, cpu_start = time.monotonic(), time.process_time()
        extract_jobs(jobs, database, cluster, True, lambda *_: None)
        wall_seconds, cpu_seconds = time.monotonic() - wall_start, time.process_time() - cpu_start
    with connect_read_only(database) as db:
        site_count = fetch_status(db)["sites"]
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{entry_count:,} entries, {site_count:,} sites: {entry_count / cpu_seconds:.0f} entries "
        f"per driver CPU second, {entry_count / wall_seconds:.0f} per second; {peak_gb:.1f} GB; "
        f"{database.stat().st_size / site_count:.0f} bytes per site"
    )
    database.unlink()


def time_weekly_update(source: str, directory: Path, database: Path) -> None:
    update_predictions(database)
    with begin_transaction(database) as db:
        record_suspect_changes(db, get_utc_now())
    with connect_read_only(database) as db:
        site_count = fetch_status(db)["sites"]
        stored_ids = fetch_column(db, "SELECT entry_id FROM entries WHERE status = 'ok' ORDER BY 1")
    entry_ids = stored_ids[:: len(stored_ids) // REVISED_ENTRY_COUNT][:REVISED_ENTRY_COUNT]
    entry_ids += [f"pdb_9{index:07d}" for index in range(NEW_ENTRY_COUNT)]
    entries = list_source(source, limit=len(entry_ids)).entries
    models, output = directory / "weekly-models", directory / "weekly-output"
    link_entries(entries, entry_ids, models)
    output.mkdir(exist_ok=True)
    shutil.copy(database, output / "survey.duckdb")
    for label in (f"{len(entry_ids)} entries", "nothing new"):
        timing = time_survey(str(models), output, 1, resume=True, take_over=True)
        print(f"{site_count:,} sites, {label}: {timing.wall_seconds:.1f} s")
        print_stages(timing)
    shutil.rmtree(models)
    shutil.rmtree(output)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("step", choices=["writer", "weekly"])
    parser.add_argument("source")
    parser.add_argument("directory", type=Path)
    parser.add_argument("databases", type=Path, nargs="*")
    parser.add_argument("--entries", type=int, default=20_000)
    arguments = parser.parse_args()
    arguments.directory.mkdir(parents=True, exist_ok=True)
    if arguments.step == "writer":
        time_writer(arguments.source, arguments.directory, arguments.entries)
    for database in arguments.databases:
        time_weekly_update(arguments.source, arguments.directory, database)


if __name__ == "__main__":
    # Workers can unpickle the functions above only from an importable module, not from __main__.
    from benchmarks import scale

    scale.main()
