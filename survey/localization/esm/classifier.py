"""Prediction with a stored head over ESM-2 embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, override

import numpy as np
from scipy.spatial.distance import cdist

from survey.localization.classifier import LocalizationClassifier
from survey.localization.esm.encoder import EncoderError, EsmEncoder
from survey.numeric.arrays import Array, FloatArray
from survey.sequence.residues import AMINO_ACIDS

PROBE_SEQUENCE = f"M{AMINO_ACIDS * 2}"  # its embedding identifies a set of weights
_PROBE_TOLERANCE = 0.05  # relative; it admits half precision and rejects another model


@dataclass(frozen=True)
class EsmClassifier(LocalizationClassifier):
    """Adds an RBF kernel head over embeddings. ESM-2's weights are not in the model file."""

    encoder: Array  # the name or directory of the ESM-2 weights
    probe: FloatArray  # the embedding of PROBE_SEQUENCE
    embedding_mean: FloatArray  # shape (embedding size,)
    projection: FloatArray  # shape (embedding size, dimensions), scaled so that gamma is 1
    support: FloatArray  # the projected training proteins, shape (proteins, dimensions)
    embedding_dual: FloatArray  # shape (proteins, locations)

    def replace_weights(self, weights: str) -> Self:
        """Return this classifier with ESM-2 loaded from the name or directory `weights`."""
        return replace(self, encoder=np.array(weights))

    @override
    def _compute_logits(self, sequences: Sequence[str]) -> FloatArray:
        projection, support = self.projection.astype(np.float32), self.support.astype(np.float32)
        scores = np.empty((len(sequences), len(self.locations)))
        for rows, embeddings in self._load_encoder().iter_embeddings(sequences):
            distances = cdist(
                (embeddings - self.embedding_mean) @ projection, support, "sqeuclidean"
            )
            scores[rows] = np.exp(-distances) @ self.embedding_dual
        return np.asarray(super()._compute_logits(sequences) + self.weights[-1] * scores)

    def _load_encoder(self) -> EsmEncoder:
        encoder = EsmEncoder(self.encoder.item())
        probe = encoder.embed_sequences([PROBE_SEQUENCE])[0]
        tolerance = _PROBE_TOLERANCE * np.linalg.norm(self.probe)
        if probe.shape != self.probe.shape or np.linalg.norm(probe - self.probe) > tolerance:
            raise EncoderError(
                f"{self.encoder.item()!r} does not hold the ESM-2 weights that this model was "
                "trained with. Give those to --weights, or run `localize train` with these."
            )
        return encoder
