"""`ionsurvey run`, `extract`, `predict` and `status`."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..options import (
    DEFAULT_DATABASE,
    DatabaseOption,
    FormatOption,
    IdsOption,
    LimitOption,
    OutputFormat,
    SchedulerOption,
    WorkersOption,
)
from ..output import write_records
from .training_options import (
    CommonResolutionOption,
    FeaturesOption,
    FilterPredictionsOption,
    FoldSeedOption,
    IonsOption,
    MaxWatersOption,
    MethodOption,
    NestedOption,
    ResolutionOption,
    SeedOption,
    StringentOption,
)

if TYPE_CHECKING:
    from survey.workflows.extract import RunOptions

_MAX_PRINTED_FILES = 50
_TRAINING_OPTION_NAMES = (
    "method", "resolution", "common_resolution", "stringent", "ions", "features", "max_waters",
    "filter_predictions", "nested", "seed", "fold_seed",
)  # fmt: skip

SourceArgument = Annotated[
    str,
    typer.Argument(
        metavar="SOURCE",
        help="wwpdb, pdb-redo, the path or URL of a mirror, or a directory of models.",
    ),
]
NoDensityOption = Annotated[
    bool, typer.Option("--no-density", help="Read no diffraction data. Stored density is kept.")
]
ClustersOption = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Take families from this file or URL of RCSB's clusters."),
]
TakeOverOption = Annotated[
    bool, typer.Option("--take-over", help="Replace entries that another source owns.")
]
RetryFailedOption = Annotated[
    bool,
    typer.Option(
        "--retry-failed", help="Retry failed entries and rejected data, if unchanged too."
    ),
]
ConfirmRetirementOption = Annotated[
    bool, typer.Option("--confirm-retirement", help="Retire unlisted entries, however many.")
]


def update_survey(
    source: SourceArgument,
    database: DatabaseOption = DEFAULT_DATABASE,
    retrain: Annotated[
        bool, typer.Option("--retrain", help="Train a new model if enough entries are new.")
    ] = False,
    report: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write the report here.", show_default="survey-report"),
    ] = None,
    no_report: Annotated[bool, typer.Option("--no-report", help="Write no report.")] = False,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    no_density: NoDensityOption = False,
    ids: IdsOption = None,
    limit: LimitOption = None,
    clusters: ClustersOption = None,
    take_over: TakeOverOption = False,
    retry_failed: RetryFailedOption = False,
    confirm_retirement: ConfirmRetirementOption = False,
    method: MethodOption = None,
    resolution: ResolutionOption = None,
    common_resolution: CommonResolutionOption = None,
    stringent: StringentOption = None,
    ions: IonsOption = None,
    features: FeaturesOption = None,
    max_waters: MaxWatersOption = None,
    filter_predictions: FilterPredictionsOption = None,
    nested: NestedOption = None,
    seed: SeedOption = None,
    fold_seed: FoldSeedOption = None,
    output_format: FormatOption = OutputFormat.TABLE,
) -> None:
    """Extract what is new or changed, predict, and summarise.

    --retrain keeps the settings of the current model. The options from --method to --fold-seed
    change them, as in `ionsurvey train`.
    """
    arguments = locals()
    options = _build_run_options(arguments)
    training = {name: arguments[name] for name in _TRAINING_OPTION_NAMES}
    from survey.workflows.run import run_survey

    report = None if no_report else report or database.parent / f"{database.stem}-report"
    summary = run_survey(
        source, database, retrain=retrain, training=training, report=report, **options
    )
    _print_fields(asdict(summary), output_format)


def extract_entries(
    source: SourceArgument,
    database: DatabaseOption = DEFAULT_DATABASE,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    no_density: NoDensityOption = False,
    ids: IdsOption = None,
    limit: LimitOption = None,
    clusters: ClustersOption = None,
    take_over: TakeOverOption = False,
    retry_failed: RetryFailedOption = False,
    confirm_retirement: ConfirmRetirementOption = False,
    output_format: FormatOption = OutputFormat.TABLE,
) -> None:
    """Measure what is new or changed, without predicting."""
    options = _build_run_options(locals())
    from survey.workflows.run import extract_source

    _print_fields(asdict(extract_source(source, database, **options)), output_format)


def predict_sites(
    database: DatabaseOption = DEFAULT_DATABASE,
    rescore_all: Annotated[bool, typer.Option("--all", help="Score every entry again.")] = False,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    output_format: FormatOption = OutputFormat.TABLE,
) -> None:
    """Score the entries that the current model has not scored."""
    from survey.execution.cluster import Cluster
    from survey.workflows.predict import update_predictions
    from survey.workflows.status import get_survey_status, warn_of_outdated_features

    entry_count = update_predictions(database, Cluster(workers, scheduler), again=rescore_all)
    survey_status = get_survey_status(database)
    totals = {name: survey_status[name] for name in ("model_id", "suspects")}
    _print_fields({"predicted": entry_count} | totals, output_format)
    warn_of_outdated_features(survey_status["to_measure"])


def print_status(
    database: DatabaseOption = DEFAULT_DATABASE, output_format: FormatOption = OutputFormat.TABLE
) -> None:
    """Show what the survey holds and how its last run went."""
    from survey.workflows.status import get_survey_status, warn_of_pending_work

    survey_status = get_survey_status(database)
    _print_fields(survey_status, output_format)
    warn_of_pending_work(survey_status)


def _build_run_options(arguments: Mapping[str, Any]) -> RunOptions:
    """Convert the `arguments` that `run` and `extract` share to their library form."""
    from survey.archive.id_list import read_ids
    from survey.execution.cluster import Cluster

    return {
        "cluster": Cluster(arguments["workers"], arguments["scheduler"]),
        "density": not arguments["no_density"],
        "ids": read_ids(arguments["ids"]) if arguments["ids"] else None,
        "limit": arguments["limit"],
        "clusters": arguments["clusters"],
        "take_over": arguments["take_over"],
        "retry_failed": arguments["retry_failed"],
        "confirm_retirement": arguments["confirm_retirement"],
    }


def _print_fields(fields: Mapping[str, Any], output_format: OutputFormat) -> None:
    """Print all `fields` as CSV or JSON, or the non-empty ones as one line each."""
    if output_format is not OutputFormat.TABLE:
        write_records([fields], list(fields), output_format)
        return
    for name, value in fields.items():
        if value or name == "sites" or (name == "suspects" and fields["model_id"]):
            print(f"{name.replace('_', ' '):<21}{_format_value(value)}")


def _format_value(value: Any) -> str:
    match value:
        case True:
            return "yes"
        case int():
            return f"{value:,}"
        case list():
            lines = [f"{len(value):,}", *value[:_MAX_PRINTED_FILES]]
            if len(value) > _MAX_PRINTED_FILES:
                lines.append("... (--format json lists them all)")
            return "\n  ".join(lines)
    return str(value)
