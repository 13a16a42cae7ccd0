"""The classifier of the methods `default`, `fragment` and `paper`, which `esm` extends.

It adds the logits of up to three components: one-against-rest RBF SVMs, motif networks, and a vote
among training proteins with a similar segment. The model file holds the training sequences, from
which the support vectors and the seed index are rebuilt on first use.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax

from survey.localization.constructs import remove_tags
from survey.localization.methods import Method
from survey.localization.network import NetworkWeights, predict_logits
from survey.localization.references import ReferenceProteins
from survey.localization.validation import select_valid_records
from survey.numeric.arrays import Array, FloatArray, IntArray
from survey.sequence.fasta import FastaRecord
from survey.sequence.residues import SequenceBatch

LEADING_COLUMNS = ("id", "location", "probability")
_CHUNK_SIZE = 256


@dataclass(frozen=True)
class LocalizationClassifier:
    """SVMs, networks and a homolog vote. Each field is one array of the model file."""

    method: Array  # the value of a Method
    locations: Array  # names, shape (locations,)
    accuracy: FloatArray  # many-class, in cross-validation
    sequences: Array  # the training proteins as bytes, one per line
    spans: IntArray  # the slice of each that was trained on, shape (proteins, 2)
    labels: IntArray
    dual: FloatArray  # the SVMs' mean coefficients over folds, shape (proteins, locations)
    motifs: FloatArray  # this and the next two: NetworkWeights, stacked over folds
    hidden: FloatArray
    output: FloatArray
    weights: FloatArray  # of the components, followed by that of a subclass
    bias: FloatArray

    @cached_property
    def _references(self) -> ReferenceProteins:
        sequences = self.sequences.tobytes().decode().split()
        return ReferenceProteins(Method(self.method.item()), sequences, self.spans)

    def count_training_sequences(self, sequences: Sequence[str]) -> int:
        """Return how many distinct `sequences` the classifier was trained on."""
        return len(set(sequences) & set(self._references.sequences))

    def predict_proba(self, sequences: Sequence[str]) -> FloatArray:
        """Return probabilities for valid protein `sequences`, shape (sequences, locations)."""
        return np.asarray(softmax(self._compute_logits(sequences) + self.bias, axis=1))

    def predict_records(self, records: Sequence[FastaRecord]) -> list[dict[str, Any]]:
        """Return an output row for each of `records`. That of an invalid one has only its id."""
        locations = self.locations.tolist()
        columns, valid_indices = [*LEADING_COLUMNS, *locations], select_valid_records(records)
        rows = [dict.fromkeys(columns) | {"id": record.id} for record in records]
        probabilities = self.predict_proba([records[index].sequence for index in valid_indices])
        for index, values in zip(valid_indices, probabilities.round(4).tolist(), strict=True):
            cells = [records[index].id, locations[values.index(max(values))], max(values), *values]
            rows[index] = dict(zip(columns, cells, strict=True))
        return rows

    def _compute_logits(self, sequences: Sequence[str]) -> FloatArray:
        if self.method == Method.FRAGMENT:
            sequences = [remove_tags(sequence) for sequence in sequences]
        references, dual = self._references, self.dual.astype(np.float32)
        layers = (layer.astype(np.float32) for layer in (self.motifs, self.hidden, self.output))
        networks = [NetworkWeights(*member) for member in zip(*layers, strict=True)]
        logits = np.empty((len(sequences), len(self.locations)))
        for start in range(0, len(sequences), _CHUNK_SIZE):
            chunk = sequences[start : start + _CHUNK_SIZE]
            features = references.compute_features(chunk)
            components: list[FloatArray] = [references.compute_kernel(features) @ dual]
            if networks:
                inputs = SequenceBatch.from_sequences(chunk), references.regions, features
                network_logits = np.mean([predict_logits(net, *inputs) for net in networks], axis=0)
                components.append(log_softmax(network_logits, axis=1))
                components.append(references.compute_votes(chunk, self.labels))
            weights = self.weights[: len(components)]
            logits[start : start + _CHUNK_SIZE] = np.tensordot(weights, components, 1)
        return logits
