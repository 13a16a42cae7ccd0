"""`ionsurvey evaluate`."""

import logging
import textwrap
from typing import Annotated

import typer

from survey.evaluation.tables import CallCounts, ResultTable, TableName, merge_tables

from ..options import (
    DEFAULT_DATABASE,
    DatabaseOption,
    FormatOption,
    IdsOption,
    LimitOption,
    OutputFormat,
    OutputOption,
    SchedulerOption,
    WorkersOption,
)
from ..output import write_records, write_rows
from .models import get_optional_database

log = logging.getLogger(__name__)


def print_evaluation(
    names: Annotated[
        list[TableName] | None,
        typer.Argument(
            metavar="[TABLE]...",
            case_sensitive=False,
            help=f"The tables to make: {', '.join(TableName)}.",
            show_default="all",
        ),
    ] = None,
    model: Annotated[str, typer.Option(metavar="ID", help="The model to measure.")] = "current",
    planted: Annotated[
        str | None,
        typer.Option(
            metavar="SOURCE", help="Instead, plant errors in these entries and find them."
        ),
    ] = None,
    ids: IdsOption = None,
    limit: LimitOption = None,
    density: Annotated[bool, typer.Option(help="With --planted, use diffraction data.")] = True,
    database: DatabaseOption = DEFAULT_DATABASE,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    output_format: FormatOption = OutputFormat.TABLE,
    output: OutputOption = None,
) -> None:
    """Measure a model on the families that it was not trained on.

    table1 to table3 are those of Morshed et al. (2015).
    """
    from survey.execution.cluster import Cluster
    from survey.io.file_kinds import FileKind
    from survey.io.output import require_safe_outputs

    if names if planted else ids or limit or not density:
        raise typer.BadParameter("--planted takes --ids, --limit and --no-density, but no table")
    require_safe_outputs([(output, FileKind.TABLE)], [database, planted, ids])
    with Cluster(workers, scheduler) as cluster:
        if planted:
            from survey.archive.id_list import read_ids
            from survey.evaluation.injection_scores import RateRow
            from survey.workflows.models import load_classifier
            from survey.workflows.planted_errors import evaluate_planted_errors

            classifier = load_classifier(get_optional_database(database), model)
            entry_ids = read_ids(ids) if ids else None
            rates = evaluate_planted_errors(
                planted, classifier, cluster, ids=entry_ids, limit=limit, density=density
            )
            write_rows(rates, RateRow._fields, output_format, output)
            return

        from survey.execution.task_queue import ClusterMap
        from survey.workflows.evaluate import evaluate_model

        tables = evaluate_model(database, names or list(TableName), ClusterMap(cluster), model)
        if output_format is OutputFormat.TABLE and output is None:
            for table in tables:
                _print_table(table)
        else:
            completed = list(tables)
            log.info("%s", "\n".join(table.title for table in completed))
            rows = merge_tables(completed)
            write_records(rows, list(rows[0]) if rows else ["table"], output_format, output)


def _print_table(table: ResultTable) -> None:
    print(textwrap.fill(table.title, 100), end="\n\n")
    if not table.rows:
        print("The survey holds too few such sites.\n")
        return
    rows = [
        ["{}, {}".format(*cell) if isinstance(cell, CallCounts) else cell for cell in row.values()]
        for row in table.rows
    ]
    write_rows(rows, list(table.rows[0]), OutputFormat.TABLE, None)
    print()
