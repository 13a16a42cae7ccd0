"""The extraction stage of a run, which brings the stored entries up to date with a source."""

import hashlib
import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from duckdb import DuckDBPyConnection

from survey.archive.clusters import read_clusters
from survey.archive.listing import Listing, SourceError
from survey.archive.sources import list_source, select_entries
from survey.execution.cluster import Cluster
from survey.execution.stages import log_stage
from survey.execution.version import PACKAGE_VERSION
from survey.extraction.identity import resolve_directory
from survey.extraction.planning import ExtractionJob, ExtractionPlan, plan_extraction
from survey.store import spool
from survey.store.connection import DatabaseBusyError, begin_transaction, connect_read_only
from survey.store.merge import retire_entries
from survey.store.queries import inventory, runs
from survey.store.queries.inventory import EntryStatus, Inventory
from survey.store.sql import get_utc_now
from survey.store.writer import recover_database

if TYPE_CHECKING:
    from survey.extraction.batch import Outcome

logger = logging.getLogger(__name__)

SHORT_LOCK_TIMEOUT_SECONDS = 2.0  # for writes that a run can do without
_MAX_LISTED_IDS = 10  # in a message


class RunOptions(TypedDict, total=False):
    """The keyword parameters that `run_survey` and `extract_source` share."""

    cluster: Cluster | None  # by default, one local worker per core
    density: bool  # if False, no diffraction data are read
    ids: Iterable[str] | None  # restrict the run to these entries
    limit: int | None  # restrict the run to a sample of this size
    clusters: str | None  # the path or URL of a file of sequence clusters
    take_over: bool  # replace entries that another source owns
    retry_failed: bool  # retry failed entries and rejected data whose files have not changed
    confirm_retirement: bool  # retire unlisted entries, however many


@dataclass
class RunSummary:
    """What a run did. The counts are of entries, unless their names say otherwise."""

    source: str
    listed: int = 0
    new: int = 0
    revised: int = 0
    unchanged: int = 0
    skipped: int = 0
    failed: int = 0
    failed_before: int = 0  # and not retried, because nothing has changed
    of_other_sources: int = 0
    not_found: int = 0
    retired: int = 0
    retirement_withheld: int = 0
    predicted: int = 0
    model_id: str | None = None
    retrained: bool = False
    sites: int = 0  # in the whole survey, as are `suspects` and `to_measure`
    suspects: int = 0
    new_suspects: int = 0
    resolved_suspects: int = 0
    withdrawn_suspects: int = 0
    report: str | None = None  # the path of its index page
    to_measure: int = 0  # stored with the features of another version
    ignored_files: list[str] = field(default_factory=list)  # each as "path: reason"


class Run:
    """The state of one run of `command` over `source`, and its extraction stage.

    The constructor validates the input, without creating `database`. The methods require the
    caller to hold the run lock.
    """

    def __init__(self, command: str, source: str, database: Path, options: RunOptions) -> None:
        self.database = database
        self.cluster = options.get("cluster") or Cluster()
        self._source = source
        self._options = options
        self._ids = None if (ids := options.get("ids")) is None else list(ids)
        with log_stage("list"):
            self._complete_listing = list_source(source)
        self._directory_url: str | None = None  # set once the source's name is resolved
        if not database.exists():
            self._select_entries({})
        self._clusters_fingerprint = _compute_clusters_fingerprint(options.get("clusters"))
        name = self._complete_listing.source
        self.summary = RunSummary(name)
        self.record = runs.RunRecord(get_utc_now(), command, name, PACKAGE_VERSION)

    def extract_entries(self) -> None:
        """Measure the stale entries, retire the unlisted ones, and assign families."""
        stored_entries = self._load_inventory()
        listing = self._select_entries(stored_entries)
        self._directory_url = listing.directory_url
        self.summary.source = self.record.source = listing.source
        plan = plan_extraction(
            listing,
            stored_entries,
            density=self._options.get("density", True),
            take_over=self._options.get("take_over", False),
            retry_failed=self._options.get("retry_failed", False),
            confirm_retirement=self._options.get("confirm_retirement", False),
        )
        self._summarize_plan(listing, plan)
        has_moved = any(
            stored.source == listing.source and stored.directory_url != listing.directory_url
            for stored in stored_entries.values()
        )
        if plan.jobs or plan.retirement_reasons or has_moved:
            inventory.delete_inventory_copy(self.database)
            # A row without `finished_at` marks a run that is in progress, or was killed.
            with (
                suppress(DatabaseBusyError),
                begin_transaction(self.database, SHORT_LOCK_TIMEOUT_SECONDS) as db,
            ):
                self.save_record(db)
        if plan.jobs:
            with log_stage("extract"):
                self._run_jobs(plan.jobs, listing.local)
        self._require_readable_entry(listing)
        if plan.retirement_reasons:
            with begin_transaction(self.database) as db:
                retire_entries(db, plan.retirement_reasons)
            self.summary.retired = len(plan.retirement_reasons)
        inventory.write_inventory_copy(self.database, PACKAGE_VERSION)
        with log_stage("families"):
            self._update_families()

    def save_record(self, db: DuckDBPyConnection) -> None:
        """Store `record` with the current summary, and the location of a directory source."""
        self.record.summary = asdict(self.summary)
        runs.record_run(db, self.record)
        if self._directory_url:
            inventory.record_directory(db, self.record.source, self._directory_url)

    def _load_inventory(self) -> Inventory:
        try:
            recover_database(self.database, SHORT_LOCK_TIMEOUT_SECONDS)
        except DatabaseBusyError:
            copy = inventory.read_inventory_copy(self.database, PACKAGE_VERSION)
            if copy and not spool.list_batches(self.database):
                return copy
            recover_database(self.database)
        return inventory.read_inventory(self.database)

    def _select_entries(self, stored_entries: Inventory) -> Listing:
        listing = resolve_directory(self._complete_listing, stored_entries)
        listing = select_entries(listing, self._ids, self._options.get("limit"))
        if not listing.entries:
            requested = _format_ids(listing.not_found) or "none given"
            raise SourceError(f"{self._source} has none of the entries asked for: {requested}.")
        return listing

    def _summarize_plan(self, listing: Listing, plan: ExtractionPlan) -> None:
        summary = self.summary
        summary.listed = len(listing.entries)
        summary.not_found = len(listing.not_found)
        summary.unchanged = plan.unchanged_count
        summary.failed_before = plan.failed_before_count
        summary.of_other_sources = len(plan.foreign_jobs)
        summary.retirement_withheld = plan.withheld_retirement_count
        summary.ignored_files = [
            f"{job.files.model_path}: the entry {job.files.entry_id} belongs to {job.stored.source}"
            for job in plan.foreign_jobs
            if job.files.model_path
        ] + [f"{path}: {reason}" for path, reason in listing.ignored_files]
        if listing.not_found:
            logger.warning("Not in %s: %s.", self._source, _format_ids(listing.not_found))
        if plan.foreign_jobs:
            logger.warning(
                "Left unchanged, because another source has entries with these ids: %s. "
                "Give another --db to survey them, or --take-over to replace the stored ones.",
                _format_ids([job.files.entry_id for job in plan.foreign_jobs]),
            )
        if outdated_count := sum(job.has_outdated_features for job in plan.jobs):
            logger.info(
                "%s stored entries were measured by another version, and are measured again.",
                f"{outdated_count:,}",
            )

    def _run_jobs(self, jobs: Sequence[ExtractionJob], has_local_files: bool) -> None:
        from survey.extraction.runner import extract_jobs  # imports pyarrow and numba

        extract_jobs(jobs, self.database, self.cluster, has_local_files, self._count_outcome)

    def _count_outcome(self, job: ExtractionJob, outcome: Outcome) -> None:
        counter_name: str = outcome
        if outcome is outcome.OK:
            counter_name = "revised" if job.stored.status == EntryStatus.OK else "new"
        setattr(self.summary, counter_name, getattr(self.summary, counter_name) + 1)

    def _require_readable_entry(self, listing: Listing) -> None:
        if self.summary.failed + self.summary.failed_before < self.summary.listed:
            return
        stored_entries = inventory.read_inventory(self.database)
        if not any(stored_entries[files.entry_id].is_readable for files in listing.entries):
            entry_id = listing.entries[0].entry_id
            raise SourceError(
                f"No entry of {listing.source} could be read. "
                f"{entry_id}: {stored_entries[entry_id].last_error}"
            )

    def _update_families(self) -> None:
        with connect_read_only(self.database) as db:
            is_stale = runs.count_entries_without_family(db) or (
                self._clusters_fingerprint not in (None, runs.fetch_clusters_fingerprint(db))
                and runs.fetch_status(db)["ok"]
            )
        if is_stale:
            from survey.workflows.families import assign_families  # imports numba

            assign_families(self.database, self._options.get("clusters"), self.cluster)
            self.record.clusters_fingerprint = self._clusters_fingerprint or "computed"


def _format_ids(entry_ids: Sequence[str]) -> str:
    omitted_count = len(entry_ids) - _MAX_LISTED_IDS
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(entry_ids[:_MAX_LISTED_IDS]) + suffix


def _compute_clusters_fingerprint(url: str | None) -> str | None:
    return url and hashlib.sha256(repr(read_clusters(url)).encode()).hexdigest()[:16]
