"""The survey that a server shows: its current snapshot, kept in step with the database file."""

import asyncio
import logging
import os
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import duckdb
from anyio import to_thread
from duckdb import DuckDBPyConnection
from fastapi import Depends, Request

from survey.io.work_directory import create_work_directory
from survey.report import survey_data
from survey.report.rendering import serialize_json
from survey.server.database_copy import get_file_state
from survey.server.settings import ServerSettings
from survey.server.snapshot import Snapshot
from survey.store import decision_spool
from survey.store.connection import (
    DatabaseBusyError,
    DatabaseError,
    connect_read_only,
    require_database,
    require_survey_or_absent,
)
from survey.store.location import is_release
from survey.store.lock import is_running
from survey.store.queries import snapshot as queries
from survey.store.queries.decisions import DecisionRecord
from survey.store.queries.site_details import SiteKey, select_listed_rows

if TYPE_CHECKING:
    import pyarrow as pa

logger = logging.getLogger(__name__)

_RETRY_AFTER_ERROR_SECONDS = 60
_PREPARED_PAGE_COUNT = 20_000  # at about 3 kB each; any other page takes seven small queries


class SurveyService:
    """Serves a snapshot, so that it never holds DuckDB's lock on the file that jobs write.

    Attributes:
        database: The file that is followed, or None for a release.
        work_directory: A private directory for copies and uploads.
        snapshot: The state that new requests see.
    """

    def __init__(self, settings: ServerSettings, work_directory: Path) -> None:
        self.settings, self.work_directory = settings, work_directory
        self.database = None if is_release(settings.location) else Path(settings.location)
        self.snapshot = self._open_first_snapshot()
        self._decision_lock = asyncio.Lock()

    @property
    def accepts_decisions(self) -> bool:
        """Whether there is a database file that this process may write, and is allowed to."""
        if self.database is None or self.settings.read_only:
            return False
        path = self.database.resolve()
        return os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)

    async def record_decision(
        self, build_record: Callable[[DuckDBPyConnection], DecisionRecord]
    ) -> DecisionRecord:
        """Validate a decision with `build_record`, write it to the spool, and show it at once."""
        assert self.database
        async with self._decision_lock:
            record = await self.snapshot.run_query(build_record)
            await to_thread.run_sync(decision_spool.spool_record, self.database, record)
            await self.snapshot.run_query(queries.add_decisions, [record])
            self.snapshot.invalidate_decisions()
        return record

    async def follow_database(self) -> None:
        """Until cancelled, store spooled decisions and take up changes whenever no job runs."""
        if self.database is None:
            return
        with suppress(duckdb.Error):  # a request that needs the same result reports the error
            await _warm_caches(self.snapshot)
        while True:
            await asyncio.sleep(self.settings.poll_interval_seconds)
            try:
                if not is_running(self.database):
                    await to_thread.run_sync(self.store_spooled_decisions)
                    await self._refresh_snapshot(self.database)
            except DatabaseBusyError:
                continue
            except Exception as error:
                logger.warning("Still serving the previous state of the survey: %s", error)
                await asyncio.sleep(_RETRY_AFTER_ERROR_SECONDS)

    def store_spooled_decisions(self) -> None:
        """Move the spool into the database. If that is locked, the spool stays for a later call."""
        if self.database and self.accepts_decisions:
            with suppress(DatabaseBusyError):
                decision_spool.apply_spooled_records(self.database, timeout=0)

    def _open_first_snapshot(self) -> Snapshot:
        if self.database is None:
            return Snapshot.open_release(self.settings.location)
        while True:
            try:
                return Snapshot.open_database(self.database, self.work_directory)
            except DatabaseBusyError as error:
                logger.info("%s Copying it again.", error)
                time.sleep(self.settings.poll_interval_seconds)

    async def apply_spool_to_snapshot(self, snapshot: Snapshot) -> None:
        """Show in `snapshot` the decisions that have not reached the database yet."""
        if self.database and (records := decision_spool.read_spooled_records(self.database)):
            await snapshot.run_query(queries.add_decisions, records)
            snapshot.invalidate_decisions()

    async def _refresh_snapshot(self, database: Path) -> None:
        snapshot, file_state = self.snapshot, get_file_state(database)
        if file_state == snapshot.file_state:
            return
        result_hashes, stored_decisions = await to_thread.run_sync(_read_changes, database)
        if result_hashes == snapshot.result_hashes:  # only the decisions can differ
            async with self._decision_lock:
                records = decision_spool.read_spooled_records(database)
                if await snapshot.run_query(queries.replace_decisions, stored_decisions, records):
                    snapshot.invalidate_decisions()
            snapshot.file_state = file_state
            return
        replacement = await to_thread.run_sync(
            Snapshot.open_database, database, self.work_directory
        )
        try:
            await _warm_caches(replacement)
            async with self._decision_lock:
                await self.apply_spool_to_snapshot(replacement)
                self.snapshot = replacement
        finally:
            await (snapshot if self.snapshot is replacement else replacement).close_when_unused()
        logger.info("Serving the new results of %s", database)


async def fetch_typical_ranges(snapshot: Snapshot) -> dict[str, object]:
    """Return the typical ranges of `snapshot`, which every site's page shows."""
    query = survey_data.fetch_typical_ranges
    return await snapshot.run_cached_query(query, slow=True, reads_decisions=False)


@contextmanager
def open_service(settings: ServerSettings) -> Iterator[SurveyService]:
    """Yield the service of `settings.location`. On exit, its private files are deleted."""
    parent = Path(tempfile.gettempdir())
    if not is_release(settings.location):
        database = Path(settings.location)
        require_database(database)
        require_survey_or_absent(database)
        if os.access(database.resolve().parent, os.W_OK):
            parent = database.resolve().parent  # on the same file system, a copy can be a reflink
    parent = settings.snapshot_directory or parent
    with ExitStack() as resources:
        try:
            work_directory = resources.enter_context(
                create_work_directory(parent, "ionsurvey-serve-")
            )
        except OSError as error:
            raise DatabaseError(
                f"Cannot create a directory in {parent}: {error.strerror}. "
                "Give another --snapshot-dir."
            ) from error
        service = SurveyService(settings, work_directory)
        try:
            yield service
        finally:
            service.store_spooled_decisions()
            service.snapshot.close()


async def _warm_caches(snapshot: Snapshot) -> None:
    """Compute ahead of time what the pages of sites need most often."""
    await fetch_typical_ranges(snapshot)
    snapshot.prepared_pages = await snapshot.run_query(_prepare_site_pages, slow=True)


def _prepare_site_pages(db: DuckDBPyConnection) -> dict[SiteKey, str]:
    pages = survey_data.fetch_site_pages(db, select_listed_rows(_PREPARED_PAGE_COUNT))
    return {key: serialize_json(page) for key, page in pages.items()}


def _read_changes(database: Path) -> tuple[tuple[int | None, ...], pa.Table]:
    with connect_read_only(database, timeout=0) as db:
        return queries.hash_results(db), queries.fetch_decisions_table(db)


async def _get_service(request: Request) -> SurveyService:
    service: SurveyService = request.app.state.service
    return service


async def _lease_snapshot(request: Request) -> AsyncIterator[Snapshot]:
    async with request.app.state.service.snapshot.acquire_lease() as snapshot:
        yield snapshot


ServiceDependency = Annotated[SurveyService, Depends(_get_service)]
SnapshotDependency = Annotated[Snapshot, Depends(_lease_snapshot)]
