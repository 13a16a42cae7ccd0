"""Score stored entries with a model, and revise their assessments with the votes of homologs."""

import logging
from collections.abc import Iterator, Mapping
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from survey.assessment import assessment
from survey.assessment.context import tabulate_votes
from survey.classifier.ensemble import Classifier
from survey.execution.cluster import Cluster
from survey.execution.progress import show_progress
from survey.execution.task_queue import map_jobs
from survey.execution.version import PACKAGE_VERSION
from survey.features.site_set import SiteSet
from survey.numeric.arrays import (
    BoolArray,
    Columns,
    IntArray,
    concatenate_tables,
    count_rows,
    select_rows,
)
from survey.store import spool
from survey.store.connection import begin_transaction, connect_read_only
from survey.store.queries import predictions
from survey.store.queries.site_rows import SiteTables, assign_partitions
from survey.store.queries.site_sets import SITES_AND_PEAKS, read_entries, read_selection
from survey.store.sql import build_entry_filter
from survey.store.tables import to_arrow, to_columns
from survey.store.writer import BatchWriter

log = logging.getLogger(__name__)

_SITES_PER_READ = 400_000  # a read costs about the same up to this size
_SITES_PER_TASK = 20_000
_MIN_CLUSTER_SITE_COUNT = 150_000  # fewer are scored before workers would have started
_ENTRIES_PER_REVISION, _ENTRIES_PER_REVISION_TASK = 10_000, 500
_MIN_CLUSTER_REVISION_COUNT = 3000  # entries
_REVISED_COLUMNS = ("entry_id", "site_no", "assessment", "caveat", "error_probability")


class _TaskResult(NamedTuple):
    entry_count: int
    batch: pa.Buffer | None  # for the spool
    errors: dict[str, str]  # by entry_id


def score_entries(
    site_counts: Mapping[str, int], classifier: Classifier, database: Path, cluster: Cluster
) -> None:
    """Score the entries in `site_counts` and store the results, without regard to homologs."""
    is_small = sum(site_counts.values()) < _MIN_CLUSTER_SITE_COUNT
    with BatchWriter(database) as writer, show_progress("Predicting", len(site_counts)) as bar:
        partitions = _read_partitions(site_counts, classifier, writer)
        results: Iterator[_TaskResult]
        if is_small and cluster.is_local and not cluster.is_started:
            results = (_score_sites(classifier, tables.to_site_set()) for tables in partitions)
        else:
            jobs = (spool.serialize_tables(tables._asdict()) for tables in partitions)
            results = map_jobs(cluster, _score_job, classifier, jobs)
        for result in results:
            if result.batch:
                writer.write_batch(result.batch)
            for entry_id, error in result.errors.items():
                log.warning("%s could not be scored: %s", entry_id, error)
            bar.update(result.entry_count)


def revise_entries(
    entry_ids: list[str], classifier: Classifier, database: Path, cluster: Cluster
) -> None:
    """Assess the compared sites of `entry_ids` again, with their stored votes."""
    workers = cluster if len(entry_ids) >= _MIN_CLUSTER_REVISION_COUNT else None
    for batch in batched(entry_ids, _ENTRIES_PER_REVISION, strict=False):
        with connect_read_only(database) as db:
            sites = read_selection(
                db,
                predictions.build_compared_sites_query(batch),
                *_list_columns(classifier),
                SITES_AND_PEAKS,
                where=build_entry_filter(batch),
            )
            votes = to_columns(predictions.fetch_votes(db, "site_comparisons", batch))
        jobs = _split_revision(sites, tabulate_votes(sites, votes))
        results = zip(*map_jobs(workers, _revise_sites, classifier, jobs), strict=True)
        revised, suspects = (to_arrow(concatenate_tables(tables)) for tables in results)
        with begin_transaction(database) as db:
            predictions.revise_assessments(db, classifier.model_id, batch, revised, suspects)


def _split_revision(sites: SiteSet, votes: IntArray) -> Iterator[tuple[SiteSet, IntArray]]:
    task_indices = np.arange(count_rows(sites.entries)) // _ENTRIES_PER_REVISION_TASK
    for index in range(task_indices.max(initial=0) + 1):
        is_selected = task_indices == index
        yield _select_entries(sites, is_selected), votes[is_selected[sites.sites["entry"]]]


def _revise_sites(classifier: Classifier, job: tuple[SiteSet, IntArray]) -> tuple[Columns, Columns]:
    sites, votes = job
    result = assessment.assess_sites(sites, classifier, votes)
    return {name: result.predictions[name] for name in _REVISED_COLUMNS}, result.suspects


def _list_columns(classifier: Classifier) -> tuple[list[str], list[str], list[str]]:
    """Return the columns of sites, contacts and entries that scoring reads."""
    return (
        [*assessment.SITE_COLUMNS, *classifier.columns.sites],
        [*assessment.CONTACT_COLUMNS, *classifier.columns.contacts],
        [*assessment.ENTRY_COLUMNS, *classifier.columns.entries],
    )


def _read_partitions(
    site_counts: Mapping[str, int], classifier: Classifier, writer: BatchWriter
) -> Iterator[SiteTables]:
    entry_ids = np.array(list(site_counts), object)
    reads = assign_partitions(np.array(list(site_counts.values())), _SITES_PER_READ)
    for index in np.unique(reads):
        with writer.database_lock, connect_read_only(writer.database) as db:
            tables = read_entries(
                db, entry_ids[reads == index], *_list_columns(classifier), SITES_AND_PEAKS
            )
        yield from tables.split(_SITES_PER_TASK)


def _score_job(classifier: Classifier, job: pa.Buffer) -> _TaskResult:
    return _score_sites(classifier, SiteTables(**dict(spool.deserialize_tables(job))).to_site_set())


def _score_sites(classifier: Classifier, sites: SiteSet) -> _TaskResult:
    """Score `sites`. An entry that raises an error is reported, and stays unscored."""
    entry_ids, errors = sites.entries["entry_id"], {}
    try:
        return _TaskResult(len(entry_ids), _build_batch(sites, classifier), {})
    except Exception:
        for entry_id in entry_ids:
            try:
                _build_batch(_select_entries(sites, entry_ids == entry_id), classifier)
            except Exception as error:
                errors[entry_id] = repr(error)
        if not errors or len(errors) > max(len(entry_ids) // 2, 1):
            raise
    is_valid = ~np.isin(entry_ids, list(errors))
    batch = _build_batch(_select_entries(sites, is_valid), classifier) if is_valid.any() else None
    return _TaskResult(len(entry_ids), batch, errors)


def _select_entries(sites: SiteSet, is_selected: BoolArray) -> SiteSet:
    part = sites.take(is_selected[sites.sites["entry"]])
    renumbered = {"entry": (np.cumsum(is_selected) - 1)[part.sites["entry"]]}
    return SiteSet(select_rows(sites.entries, is_selected), part.sites | renumbered, part.contacts)


def _build_batch(sites: SiteSet, classifier: Classifier) -> pa.Buffer:
    result = assessment.assess_sites(sites, classifier)
    entry_ids = sites.entries["entry_id"]
    tables = {
        "scored_entries": {
            "entry_id": entry_ids,
            "version": np.full(len(entry_ids), PACKAGE_VERSION),
        },
        "model_predictions": result.predictions,
        "model_suspects": result.suspects,
    }
    return spool.serialize_tables(
        {
            name: _add_model_id(to_arrow(table), classifier.model_id)
            for name, table in tables.items()
            if count_rows(table)
        }
    )


def _add_model_id(table: pa.Table, model_id: str) -> pa.Table:
    if "model_id" in table.column_names:
        return table
    column = pa.DictionaryArray.from_arrays(np.zeros(len(table), np.int8), [model_id])
    return table.append_column("model_id", column)
