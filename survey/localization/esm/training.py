"""Training of the head over ESM-2 embeddings: kernel ridge regression on principal components."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.preprocessing import StandardScaler

from survey.localization.dataset import LabeledSequences
from survey.localization.ensemble_training import fit_ensemble
from survey.localization.esm.classifier import PROBE_SEQUENCE, EsmClassifier
from survey.localization.esm.encoder import EsmEncoder
from survey.localization.methods import Method
from survey.numeric.arrays import FloatArray, IntArray

# These were chosen by cross-validation on DeepLoc's training set.
_REGION_WEIGHTS = np.array([3, 1, 0.5])  # of POOLED_REGIONS, in the squared distance
_DIMENSION_COUNT = 256
_L2_PENALTY = 0.25


def fit_esm_classifier(dataset: LabeledSequences, folds: IntArray, weights: str) -> EsmClassifier:
    """Train on `dataset` with the ESM-2 `weights`, and calibrate out of fold by `folds`."""
    embeddings = EsmEncoder(weights).embed_sequences([PROBE_SEQUENCE, *dataset.sequences])
    probe, embeddings = embeddings[0], embeddings[1:]
    mean, projection = embeddings.mean(axis=0), _fit_projection(embeddings).astype(np.float16)
    support = ((embeddings - mean) @ projection.astype(np.float32)).astype(np.float16)
    inputs = support.astype(np.float32)
    targets = np.eye(len(dataset.locations), dtype=np.float32)[dataset.labels]
    head = KernelRidge(alpha=_L2_PENALTY, kernel="rbf", gamma=1)
    scores = cross_val_predict(head, inputs, targets, cv=PredefinedSplit(folds))
    return EsmClassifier(
        **vars(fit_ensemble(dataset, folds, Method.ESM, scores)),
        encoder=np.array(weights),
        probe=probe,
        embedding_mean=mean,
        projection=projection,
        support=support,
        embedding_dual=head.fit(inputs, targets).dual_coef_,
    )


def _fit_projection(embeddings: FloatArray) -> FloatArray:
    """Return a matrix that standardizes, weights and reduces centered `embeddings`.

    Before the reduction the total variance is 1, so the mean squared distance is 2.
    """
    feature_weights = np.repeat(_REGION_WEIGHTS, embeddings.shape[1] // len(_REGION_WEIGHTS))
    scales = np.sqrt(feature_weights / feature_weights.sum())
    scales /= StandardScaler().fit(embeddings).scale_
    pca = PCA(min(_DIMENSION_COUNT, len(embeddings)), random_state=0).fit(embeddings * scales)
    return np.asarray((pca.components_ * scales).T)
