"""Arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class OutputFormat(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


DEFAULT_DATABASE = Path("survey.duckdb")

DatabaseOption = Annotated[Path, typer.Option("--db", metavar="FILE", help="The survey database.")]
LocationOption = Annotated[
    str,
    typer.Option(
        "--db", metavar="FILE_OR_RELEASE", help="A survey database, or a release directory or URL."
    ),
]
FormatOption = Annotated[
    OutputFormat, typer.Option("--format", case_sensitive=False, help="How to print the rows.")
]
OutputOption = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to this file.")
]
WorkersOption = Annotated[
    int | None, typer.Option(min=1, help="Local worker processes.", show_default="one a core")
]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Use this running Dask scheduler.")
]
IdsOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Only the entries in this list.")
]
LimitOption = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Only a sample, spread over the source.")
]

ModelArgument = Annotated[str, typer.Argument(metavar="MODEL_OR_ID", help="A file, URL or PDB id.")]
ReflectionsArgument = Annotated[
    str | None, typer.Argument(metavar="REFLECTIONS", help="An MTZ or mmCIF file.")
]
LabelsOption = Annotated[
    str | None, typer.Option(metavar="COLUMNS", help="The observed columns, such as F,SIGF.")
]
WavelengthOption = Annotated[
    float | None, typer.Option(min=0.1, max=10, help="In Å, if the files lack it.")
]
ClassifierOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Judge with this exported model.")
]
