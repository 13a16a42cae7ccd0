"""`ionsurvey localize`: subcellular location from sequence."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from survey.io.file_kinds import FileKind
from survey.io.output import require_safe_outputs
from survey.localization.methods import Method

from ..options import FormatOption, OutputFormat, OutputOption
from ..output import write_records

log = logging.getLogger(__name__)
app = typer.Typer(
    help="Predict where in the cell eukaryotic proteins go.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

FastaArgument = Annotated[Path, typer.Argument(metavar="FASTA", help="Protein sequences.")]
LabeledFastaArgument = Annotated[
    Path, typer.Argument(metavar="FASTA", help="Proteins, with the location as each second word.")
]
ModelOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|FILE",
        help="`default` or `esm` for whole proteins, `fragment` for constructs, "
        "or a file from `train`.",
        show_default="default",
    ),
]
MethodOption = Annotated[
    Method | None,
    typer.Option(
        case_sensitive=False,
        metavar="NAME",
        help="Use this method's shipped model. `esm` is the most accurate, and needs the extra "
        "ionsurvey[esm].",
    ),
]
WeightsOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|DIRECTORY",
        help="For the method `esm`: ESM-2 by its name on Hugging Face, or from a directory.",
    ),
]


@app.command("predict")
def predict_locations(
    fasta: FastaArgument,
    model: ModelOption = None,
    method: MethodOption = None,
    weights: WeightsOption = None,
    output_format: FormatOption = OutputFormat.TABLE,
    output: OutputOption = None,
) -> None:
    """Give each protein a probability for every location."""
    from survey.sequence.fasta import read_fasta
    from survey.workflows.localize import select_classifier

    require_safe_outputs([(output, FileKind.TABLE)], [fasta, model])
    rows = select_classifier(model, method, weights).predict_records(read_fasta(fasta))
    write_records(rows, list(rows[0]), output_format, output)


@app.command("train")
def train_model(
    fasta: LabeledFastaArgument,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The model file to write.")
    ] = Path("localization.npz"),
    method: Annotated[
        Method, typer.Option(case_sensitive=False, help="What the model reads.")
    ] = Method.DEFAULT,
    weights: WeightsOption = None,
    output_format: FormatOption = OutputFormat.TABLE,
) -> None:
    """Train a model, for use as `predict --model FILE`."""
    from survey.workflows.localize import train_classifier

    summary = train_classifier(fasta, output, method, weights)
    write_records([summary], list(summary), output_format)


@app.command("evaluate")
def evaluate_paper_method(
    fasta: LabeledFastaArgument,
    per_location: Annotated[
        int, typer.Option(min=5, max=1000, help="Most sequences of a location to train an SVM on.")
    ] = 200,
    figures: Annotated[
        Path, typer.Option(metavar="FILE", help="The page of figures to write.")
    ] = Path("localization.html"),
    output_format: FormatOption = OutputFormat.TABLE,
    output: OutputOption = None,
) -> None:
    """Repeat the published experiments on composition SVMs.

    They are those of Habib et al. (2008), by ten-fold cross-validation.
    """
    from survey.localization import paper
    from survey.localization.dataset import LabeledSequences
    from survey.localization.figures import write_figures

    require_safe_outputs([(figures, FileKind.REPORT), (output, FileKind.TABLE)], [fasta])
    experiments = paper.run_experiments(LabeledSequences.read(fasta), per_location)
    if output_format is OutputFormat.TABLE and output is None:
        for title, rows in paper.format_tables(experiments):
            typer.echo(f"\n{title}")
            write_records(rows, list(rows[0]), output_format)
    else:
        write_records(paper.list_result_rows(experiments), paper.COLUMNS, output_format, output)
    write_figures(experiments, figures)
    log.info("The paper's measure is one_vs_rest_accuracy. The figures are in %s.", figures)


@app.command("score")
def score_model(
    fasta: LabeledFastaArgument,
    model: ModelOption = None,
    method: MethodOption = None,
    weights: WeightsOption = None,
    constructs: Annotated[
        bool, typer.Option("--constructs", help="First truncate and tag them, as for a crystal.")
    ] = False,
    output_format: FormatOption = OutputFormat.TABLE,
    output: OutputOption = None,
) -> None:
    """Measure a model on proteins that it was not trained on."""
    from survey.workflows.localize import score_fasta, select_classifier

    require_safe_outputs([(output, FileKind.TABLE)], [fasta, model])
    rows = score_fasta(fasta, select_classifier(model, method, weights), as_constructs=constructs)
    write_records(rows, list(rows[0]), output_format, output)
