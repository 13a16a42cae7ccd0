"""Training of an ensemble: one member per fold, calibrated on the proteins that each left out."""

import logging

import numpy as np
from scipy.special import log_softmax
from sklearn.svm import SVC

from survey.localization.calibration import fit_calibration
from survey.localization.classifier import LocalizationClassifier
from survey.localization.constructs import sample_construct_spans
from survey.localization.dataset import LabeledSequences
from survey.localization.methods import Method
from survey.localization.network import predict_logits
from survey.localization.network_training import fit_network
from survey.localization.references import ReferenceProteins
from survey.numeric.arrays import FloatArray, IntArray
from survey.sequence.residues import SequenceBatch

log = logging.getLogger(__name__)

_SVM_COST = 2.0


def fit_ensemble(
    dataset: LabeledSequences, folds: IntArray, method: Method, *extra_scores: FloatArray
) -> LocalizationClassifier:
    """Train a classifier of `method` on `dataset`, given the fold of each sequence.

    `extra_scores`, of shape (sequences, locations), are out-of-fold scores of further components.
    Their weights are fitted too, and come last.
    """
    sequences, labels = dataset.sequences, dataset.labels
    full_spans = np.array([(0, len(sequence)) for sequence in sequences])
    spans = sample_construct_spans(sequences) if method is Method.FRAGMENT else full_spans
    references = ReferenceProteins(method, sequences, spans)
    features, regions = references.features, references.regions
    targets = np.eye(len(dataset.locations), dtype=np.float32)[labels]
    kernel = references.compute_kernel(features)
    components = np.zeros((1 if method is Method.PAPER else 3, *targets.shape))
    svms, networks = [], []
    for fold in np.unique(folds):
        log.info("training fold %d of %d", fold + 1, folds.max() + 1)
        training_rows, test_rows = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        dual, intercept = _fit_svms(kernel, targets, training_rows)
        svms.append((dual, intercept))
        components[0, test_rows] = kernel[test_rows] @ dual + intercept
        if method is not Method.PAPER:
            batch = SequenceBatch.from_sequences([references.segments[i] for i in training_rows])
            networks.append(
                fit_network(batch, regions, features[training_rows], targets[training_rows], fold)
            )
            test_segments = [references.segments[i] for i in test_rows]
            batch = SequenceBatch.from_sequences(test_segments)
            logits = predict_logits(networks[-1], batch, regions, features[test_rows])
            components[1, test_rows] = log_softmax(logits, axis=1)
            components[2, test_rows] = references.compute_votes(
                test_segments, labels, folds != fold
            )
    components = np.array([*components, *extra_scores])
    weights, bias = fit_calibration(components, labels)
    predicted = (np.tensordot(weights, components, 1) + bias).argmax(axis=1)
    dual, intercept = (np.mean(arrays, axis=0) for arrays in zip(*svms, strict=True))
    return LocalizationClassifier(
        method=np.array(method.value),
        locations=np.array(dataset.locations),
        accuracy=np.array(np.mean(predicted == labels)),
        sequences=np.frombuffer("\n".join(sequences).encode(), dtype=np.uint8),
        spans=spans.astype(np.int32),
        labels=labels.astype(np.int16),
        dual=dual.astype(np.float32),
        motifs=np.array([network.motifs for network in networks], dtype=np.float16),
        hidden=np.array([network.hidden for network in networks], dtype=np.float16),
        output=np.array([network.output for network in networks], dtype=np.float16),
        weights=weights,
        bias=bias + weights[0] * intercept,
    )


def _fit_svms(
    kernel: FloatArray, targets: FloatArray, rows: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the dual coefficients and intercept of each location's SVM, trained on `rows`."""
    dual, intercept = np.zeros_like(targets), np.zeros(targets.shape[1])
    training_kernel = kernel[np.ix_(rows, rows)].astype(float)
    for location, is_member in enumerate(targets[rows].T):
        svm = SVC(C=_SVM_COST, kernel="precomputed").fit(training_kernel, is_member)
        dual[rows[svm.support_], location] = svm.dual_coef_[0]
        intercept[location] = svm.intercept_[0]
    return dual, intercept
