"""Predict, train and score subcellular locations from FASTA files.

Training and scoring import their libraries when called, so that prediction starts without
scikit-learn and JAX.
"""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from survey.errors import SurveyError
from survey.io.file_kinds import FileKind
from survey.io.output import require_safe_outputs
from survey.localization.classifier import LocalizationClassifier
from survey.localization.constructs import simulate_constructs
from survey.localization.esm.classifier import EsmClassifier
from survey.localization.methods import SHIPPED_METHODS, Method, get_shipped_path
from survey.localization.serialization import load_classifier, save_classifier

log = logging.getLogger(__name__)


def select_classifier(
    model: str | None = None, method: Method | None = None, weights: str | None = None
) -> LocalizationClassifier:
    """Load `model`, a shipped model's name or a file, or else the shipped model of `method`.

    `weights` is the name or directory from which a classifier of the method `esm` loads ESM-2.
    """
    model = model or method or Method.DEFAULT
    path = get_shipped_path(Method(model)) if model in SHIPPED_METHODS else Path(model)
    if not path.is_file():
        raise SurveyError(
            f"There is no model {str(model)!r}: --model is default, fragment, esm or a file from "
            "`localize train`."
        )
    classifier = load_classifier(path)
    if method and method != classifier.method:
        raise SurveyError(f"{model} has the method {classifier.method}, not {method}.")
    if not weights:
        return classifier
    if not isinstance(classifier, EsmClassifier):
        raise SurveyError(f"--weights applies to --method esm, not to {classifier.method}.")
    return classifier.replace_weights(weights)


def train_classifier(
    fasta: Path, output: Path, method: Method, weights: str | None = None
) -> dict[str, Any]:
    """Train `method` on the labeled `fasta`, write the model to `output`, and return a summary."""
    from survey.localization.dataset import LabeledSequences
    from survey.localization.training import fit_classifier

    require_safe_outputs([(output, FileKind.CLASSIFIER)], [fasta])
    dataset = LabeledSequences.read(fasta)
    classifier = fit_classifier(dataset, method, weights)
    save_classifier(classifier, output)
    return {
        "model": str(output),
        "method": method.value,
        "sequences": len(dataset.sequences),
        "locations": len(dataset.locations),
        "cross_validated_many_class_accuracy": round(float(classifier.accuracy), 4),
    }


def score_fasta(
    fasta: Path, classifier: LocalizationClassifier, *, as_constructs: bool = False
) -> list[dict[str, Any]]:
    """Score `classifier` on the labeled `fasta`, truncated and tagged if `as_constructs`."""
    from survey.localization.dataset import LabeledSequences
    from survey.localization.scores import score_classifier

    dataset = LabeledSequences.read(fasta)
    if overlap_count := classifier.count_training_sequences(dataset.sequences):
        log.warning("The model was trained on %d of these: its scores are too high.", overlap_count)
    if as_constructs:
        dataset = replace(dataset, sequences=simulate_constructs(dataset.sequences))
    return score_classifier(classifier, dataset)
