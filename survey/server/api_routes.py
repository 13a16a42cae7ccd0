"""The JSON API. The docstrings of the routes are the text of the OpenAPI page."""

import math
from collections.abc import Callable
from dataclasses import asdict
from enum import StrEnum
from functools import partial
from typing import Annotated, Any

from duckdb import DuckDBPyConnection, DuckDBPyRelation
from fastapi import APIRouter, Depends, HTTPException, Query, Response
from pydantic import BaseModel, ConfigDict, Field, StrictInt, field_validator

from survey.assessment.columns import Direction
from survey.curation.decisions import decide_site
from survey.elements import MONATOMIC_CLASSES
from survey.io import export
from survey.report import site_page
from survey.server.responses import (
    MAX_INTEGER,
    Index,
    Probability,
    Resolution,
    Text,
    build_json_response,
    build_text_response,
    describe_errors,
)
from survey.server.security import require_token
from survey.server.service import ServiceDependency, SnapshotDependency
from survey.store.lock import is_running
from survey.store.queries import entry_pages, site_details, statistics
from survey.store.queries.decisions import (
    MATCH_RADIUS,
    DecisionRecord,
    Outcome,
    fetch_decidable_sites,
    query_decisions,
)
from survey.store.queries.row_index import select_indexed_rows
from survey.store.queries.suspects import SuspectOrder, match_entry_ids, query_suspects
from survey.store.results import stream_rows
from survey.workflows.status import read_status

type Record = dict[str, Any]

_MAX_FAST_ROW_COUNT = 1000

Label = Annotated[Text, Field(json_schema_extra={"enum": [*MONATOMIC_CLASSES]})]
Limit = Annotated[int, Field(ge=1, le=MAX_INTEGER)]
StatisticsTable = StrEnum("StatisticsTable", list(statistics.list_statistics()))  # type: ignore[misc]

router = APIRouter(prefix="/api", responses=describe_errors(422))


class SuspectParameters(BaseModel):
    """The options of `ionsurvey suspects`."""

    model_config = ConfigDict(extra="forbid")

    element: list[Label] = Field([], description="Deposited, predicted or in the verdict")
    entry: list[Text] = Field([], description="Entry ids")
    direction: list[Direction] = []
    above: Probability | None = Field(None, description="The minimum confidence")
    max_resolution: Resolution | None = None
    unique: bool = Field(False, description="One row for each site of a protein")
    order: SuspectOrder = SuspectOrder.PRIORITY
    limit: Limit | None = None
    offset: Index = 0


class StatisticsParameters(BaseModel):
    """The options of `ionsurvey stats`."""

    model_config = ConfigDict(extra="forbid")

    element: list[Label] = Field([], description="As deposited")
    trusted: bool = Field(False, description="Only well-determined, non-redundant sites")
    confirmed: bool = Field(False, description="Only trusted sites that other evidence supports")
    without_suspects: bool = False
    cofactors: bool = Field(False, description="Count the metals inside cofactors too")
    pooled: bool = Field(False, description="Do not split by resolution range")
    max_resolution: Resolution | None = None


class DecisionBody(BaseModel):
    """A curator's decision on one site."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    entry_id: Text
    site_no: StrictInt = Field(ge=0, le=MAX_INTEGER)
    decision: Outcome = Field(
        description="confirmed: the deposited label is wrong; rejected: it is right; "
        "open: withdraw the earlier decision"
    )
    element: Label | None = Field(None, description="What the site is")
    note: Text | None = None
    curator: Text | None = None
    position: tuple[float, float, float] | None = Field(
        None,
        description="The site's x, y and z in Å. If given, the decision is refused when a "
        "revision of the entry has given `site_no` to another site.",
    )

    @field_validator("site_no", mode="before")
    @classmethod
    def convert_integral_float(cls, value: object) -> object:
        """Accept 47.0, which is an integer in JSON Schema, while refusing true and "47"."""
        return int(value) if isinstance(value, float) and value.is_integer() else value


@router.get("/health")
async def get_health() -> dict[str, str]:
    """Answer as long as the server is up, without reading the survey."""
    return {"status": "ok"}


@router.get("/status", response_model=Record)
async def get_status(service: ServiceDependency, snapshot: SnapshotDependency) -> Response:
    """Return the counts of `ionsurvey status` for the served state, and whether a job runs."""
    await snapshot.update_ranking()
    status = await snapshot.run_cached_query(read_status)
    is_job_running = is_running(service.database) if service.database else False
    extra_fields = {"running": is_job_running, "accepts_decisions": service.accepts_decisions}
    return build_json_response(status | extra_fields)


@router.get("/suspects", response_model=list[Record], responses=describe_errors(404, 409))
async def list_suspects(
    snapshot: SnapshotDependency, parameters: Annotated[SuspectParameters, Query()]
) -> Response:
    """Return the rows, order and columns of `ionsurvey suspects --format json`."""

    def select_suspects(db: DuckDBPyConnection) -> DuckDBPyRelation:
        entry_ids = [resolve_entry_id(db, name) for name in parameters.entry]
        options = parameters.model_dump(exclude={"element", "entry"})
        return query_suspects(db, parameters.element, entries=entry_ids, **options)

    await snapshot.update_ranking()
    is_slow = not parameters.entry and (parameters.limit or math.inf) > _MAX_FAST_ROW_COUNT
    return await snapshot.run_query(_build_rows_response, select_suspects, slow=is_slow)


@router.get("/entries", response_model=list[Record])
async def search_entries(
    snapshot: SnapshotDependency,
    search: Annotated[
        Text, Query(description="A PDB id, UniProt accession or words of the title")
    ] = "",
    limit: Annotated[int, Query(ge=1, le=_MAX_FAST_ROW_COUNT)] = 100,
    offset: Index = 0,
) -> Response:
    """Find entries. Commas separate alternatives, and all words of one alternative must match."""
    page = await snapshot.run_query(entry_pages.search_entries, search, limit, offset)
    return build_json_response(page["rows"])


@router.get(
    "/entries/{entry_id:path}/sites", response_model=list[Record], responses=describe_errors(404)
)
async def list_entry_sites(snapshot: SnapshotDependency, entry_id: Text) -> Response:
    """Return an entry's waters, ions and unmodelled peaks, with their measures and assessments."""

    def fetch_response(db: DuckDBPyConnection) -> Response:
        site_columns = ["* EXCLUDE (entry_id, site_no)"]
        return build_json_response(
            fetch_entry_sites(db, resolve_entry_id(db, entry_id), site_columns)
        )

    return await snapshot.run_query(fetch_response)


@router.get("/entries/{entry_id:path}", response_model=Record, responses=describe_errors(404))
async def get_entry(snapshot: SnapshotDependency, entry_id: Text) -> Response:
    """Return an entry's row of the table `entries`, with its UniProt accessions."""
    entry = await snapshot.run_query(
        lambda db: entry_pages.fetch_entry(db, resolve_entry_id(db, entry_id))
    )
    return build_json_response(site_page.round_floats(entry))


@router.get("/statistics")
async def list_statistics() -> dict[str, str]:
    """Return the name and description of each table of statistics."""
    return statistics.list_statistics()


@router.get("/statistics/{table}", response_model=list[Record], responses=describe_errors(404, 409))
async def get_statistics(
    snapshot: SnapshotDependency,
    table: StatisticsTable,
    parameters: Annotated[StatisticsParameters, Query()],
) -> Response:
    """Return the rows of `ionsurvey stats TABLE --format json`."""
    await snapshot.update_ranking()
    rows = await snapshot.run_cached_query(
        _fetch_statistics,
        table,
        parameters.model_dump_json(),
        slow=True,
        reads_decisions=parameters.without_suspects,
    )
    return build_json_response(rows)


@router.get("/decisions", response_model=list[Record])
async def list_decisions(snapshot: SnapshotDependency) -> Response:
    """Return the rows of `ionsurvey decisions --format json`."""
    return await snapshot.run_query(_build_rows_response, query_decisions, slow=True)


@router.post(
    "/decisions",
    dependencies=[Depends(require_token)],
    responses=describe_errors(400, 401, 403, 404, 409, 413, 507),
)
async def record_decision(service: ServiceDependency, body: DecisionBody) -> Record:
    """Record a decision, which replaces any earlier one on the site, and return its row.

    It is on disk when the response is sent, and moves into the database once no job runs.
    """

    def build_record(db: DuckDBPyConnection) -> DecisionRecord:
        entry_id = resolve_entry_id(db, body.entry_id)
        details = body.model_dump(include={"element", "note", "curator"})
        if not fetch_decidable_sites(db, [entry_id], body.site_no):
            raise HTTPException(404, f"The survey has no site {body.site_no} in {entry_id!r}.")
        record = decide_site(db, entry_id, body.site_no, body.decision, **details)
        position = (record.x, record.y, record.z)
        if math.dist(body.position or position, position) > MATCH_RADIUS:
            message = (
                f"Site {body.site_no} of {entry_id} is now at {position}. Open the site again."
            )
            raise HTTPException(409, message)
        return record

    return asdict(await service.record_decision(build_record))


def resolve_entry_id(db: DuckDBPyConnection, name: str) -> str:
    """Return the stored id of the entry `name`, in any case or id form, or raise a 404."""
    if (entry_id := match_entry_ids(db, [name]).get(name)) is None:
        raise HTTPException(404, f"The survey has no entry {name!r}.")
    return entry_id


def fetch_entry_sites(
    db: DuckDBPyConnection, entry_id: str, site_columns: list[str]
) -> list[Record]:
    """Return `site_columns`, the assessment and any decision of each site of `entry_id`."""
    sites = site_details.fetch_sites(
        db,
        select_indexed_rows(db, entry_id),
        site_columns=site_columns,
        prediction_columns=("predicted", *site_page.PREDICTION_COLUMNS),
        suspect_columns=("direction", *site_page.SUSPECT_COLUMNS),
    )
    decisions = entry_pages.fetch_site_decisions(db, entry_id)
    return [
        site_page.round_floats(site) | {"decision": decisions.get(site_no, {}).get("decision")}
        for (_, site_no), site in sorted(sites.items())
    ]


def _fetch_statistics(db: DuckDBPyConnection, table: str, parameters_json: str) -> list[Record]:
    parameters = StatisticsParameters.model_validate_json(parameters_json)
    options = parameters.model_dump(exclude={"element", "pooled"})
    result = statistics.query_statistics(
        db, table, parameters.element, by_resolution=not parameters.pooled, **options
    )
    columns, rows = stream_rows(db, result)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _build_rows_response(
    db: DuckDBPyConnection, select_rows: Callable[[DuckDBPyConnection], DuckDBPyRelation]
) -> Response:
    columns, rows = stream_rows(db, select_rows(db))
    return build_text_response(partial(export.write_json, rows, columns), "application/json")
