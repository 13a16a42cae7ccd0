"""The `ionsurvey` command."""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from survey.errors import SurveyError

from .commands import (
    check,
    curate,
    demo,
    evaluate,
    fix,
    localize,
    models,
    query,
    report,
    run,
    serve,
    train,
)

app = typer.Typer(
    help="Find waters and ions that are probably mislabelled, in one model or the whole PDB.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.demonstrate_survey,
    "check": check.check_sites,
    "fix": fix.fix_sites,
    "run": run.update_survey,
    "extract": run.extract_entries,
    "predict": run.predict_sites,
    "status": run.print_status,
    "train": train.train_model,
    "evaluate": evaluate.print_evaluation,
    "models": models.manage_models,
    "suspects": query.list_suspects,
    "stats": query.print_statistics,
    "sql": query.run_query,
    "schema": query.print_schema,
    "report": report.write_pages,
    "serve": serve.serve_survey,
    "homologs": curate.list_homologs,
    "decisions": curate.manage_decisions,
    "precision": curate.print_precision,
    "release": curate.publish_release,
}
for name, command in _COMMANDS.items():
    # Unless it is given a summary, Typer cuts the docstring short in a narrow terminal.
    app.command(name, short_help=(command.__doc__ or "").partition("\n")[0])(command)
app.add_typer(localize.app, name="localize")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print("ionsurvey", version("ionsurvey"))
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def _skip_final_collection() -> None:
    """Collecting numba's and SciPy's objects would take a fifth of a short command's time."""
    if "torch" not in sys.modules:  # whose Triton reports each uncollected object as a leak
        gc.freeze()


def main() -> None:
    """Run the command in `sys.argv`, and print a user error without a traceback."""
    # The work is spread over processes; threads inside BLAS and JAX would only compete with them.
    variables = ["OPENBLAS_NUM_THREADS", "PJRT_NPROC"]
    if sys.argv[1:2] != ["localize"]:  # which has no workers, and whose PyTorch obeys these two
        variables += ["OMP_NUM_THREADS", "MKL_NUM_THREADS"]
    for variable in variables:
        os.environ.setdefault(variable, "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # whose encoding may lack Å
        sys.stdout.reconfigure(errors="replace")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("survey").setLevel(logging.INFO)
    atexit.register(_skip_final_collection)
    try:
        app()
    except (SurveyError, OSError) as error:
        if isinstance(error, OSError) and error.filename:
            sys.exit(
                f"error: Cannot use {error.filename}: {error.strerror}. "
                "Check the path and its permissions, or give another."
            )
        sys.exit(f"error: {error}")
