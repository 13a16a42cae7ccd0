"""Training of a localization classifier by any method."""

from survey.errors import SurveyError, TooLargeError
from survey.localization.classifier import LEADING_COLUMNS, LocalizationClassifier
from survey.localization.dataset import LabeledSequences, LabelError
from survey.localization.ensemble_training import fit_ensemble
from survey.localization.esm.encoder import DEFAULT_WEIGHTS
from survey.localization.esm.training import fit_esm_classifier
from survey.localization.methods import Method

MAX_SEQUENCE_COUNT = 30_000  # the kernel matrix and its copies then take 10 GB
_FOLD_COUNT = 5


def fit_classifier(
    dataset: LabeledSequences, method: Method = Method.DEFAULT, weights: str | None = None
) -> LocalizationClassifier:
    """Train `method` on `dataset`. `weights` names ESM-2, for the method `esm` only."""
    if len(dataset.sequences) > MAX_SEQUENCE_COUNT:
        raise TooLargeError(
            f"{len(dataset.sequences):,} sequences exceed the limit of {MAX_SEQUENCE_COUNT:,} for "
            "training: remove redundant ones"
        )
    if reserved := set(LEADING_COLUMNS) & set(dataset.locations):
        raise LabelError(f"{reserved.pop()!r} names a column of the output: rename that location")
    if weights and method is not Method.ESM:
        raise SurveyError(f"--weights applies to --method esm, not to {method}")
    folds = dataset.assign_folds(_FOLD_COUNT)
    if method is Method.ESM:
        return fit_esm_classifier(dataset, folds, weights or DEFAULT_WEIGHTS)
    return fit_ensemble(dataset, folds, method)
