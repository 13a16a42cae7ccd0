"""Comparison of new proteins with the training proteins: feature scaling, RBF kernel and votes."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from survey.localization.features import compute_feature_blocks, compute_paper_features
from survey.localization.methods import Method
from survey.localization.network import TERMINAL_REGIONS, WHOLE_SEQUENCE
from survey.numeric.arrays import BoolArray, FloatArray, IntArray
from survey.sequence.seeds import MIN_MATCH_SCORE, SeedIndex

_BLOCK_WEIGHTS = (0.3, 0.3, 0.3, 0.4, 0.6, 0.6)  # each block's mean term in the RBF exponent
_FEATURE_SCALE = 0.3  # the standard deviation of a network input


class ReferenceProteins:
    """The training `sequences` of `method`, of which the slices `spans` are learnt."""

    def __init__(self, method: Method, sequences: list[str], spans: IntArray) -> None:
        self.method, self.sequences = method, sequences
        self.segments = [text[slice(*span)] for text, span in zip(sequences, spans, strict=True)]
        self.regions = WHOLE_SEQUENCE if method is Method.FRAGMENT else TERMINAL_REGIONS
        blocks = self._compute_blocks(self.segments)
        self._mean = np.concatenate([block.mean(axis=0) for block in blocks])
        scales, kernel_scales = [], []
        for block, weight in zip(blocks, _BLOCK_WEIGHTS, strict=False):
            deviation = block.std(axis=0)
            # The floor keeps a rare motif from dominating. The paper does not scale features.
            floor = 1 if method is Method.PAPER else 0.1 * min(float(deviation.max()), 1) + 1e-6
            scales.append(np.maximum(deviation, floor))
            squared_distance = 2 * np.sum((deviation / scales[-1]) ** 2) + 1e-6
            kernel_scales.append(np.full(len(deviation), np.sqrt(weight / squared_distance)))
        self._scale = np.concatenate(scales) / _FEATURE_SCALE
        self._kernel_scale = (np.concatenate(kernel_scales) / _FEATURE_SCALE).astype(np.float32)
        self.features = self._standardize_blocks(blocks)
        self._vectors = self.features * self._kernel_scale
        self._squared_norms = np.square(self._vectors).sum(axis=1)

    def compute_features(self, sequences: Sequence[str]) -> FloatArray:
        """Return the standardized features of `sequences`, shape (sequences, features)."""
        return self._standardize_blocks(self._compute_blocks(sequences))

    def compute_kernel(self, features: FloatArray) -> FloatArray:
        """Return the RBF kernel of `features`, shape (sequences, training proteins)."""
        vectors = features * self._kernel_scale
        exponent: FloatArray = (2 * vectors) @ self._vectors.T
        exponent -= self._squared_norms
        exponent -= np.square(vectors).sum(axis=1, keepdims=True)
        return np.exp(exponent, out=exponent)

    def compute_votes(
        self, sequences: Sequence[str], labels: IntArray, can_vote: BoolArray | None = None
    ) -> FloatArray:
        """Return each location's smoothed fraction of the matches, shape (sequences, locations).

        `labels` and the optional mask `can_vote` have one value per training protein.
        """
        votes = np.zeros((len(sequences), labels.max() + 1))
        for vote, sequence in zip(votes, sequences, strict=True):
            rows, scores = self._index.find_matches(sequence)
            weights = np.square(np.clip(scores - MIN_MATCH_SCORE, 0, 150) / 20)
            weights = weights if can_vote is None else weights * can_vote[rows]
            vote[:] = np.bincount(labels[rows], weights, len(vote))
        return np.asarray(votes / (votes.sum(axis=1, keepdims=True) + 2))

    def _compute_blocks(self, sequences: Sequence[str]) -> list[FloatArray]:
        if self.method is Method.PAPER:
            return [compute_paper_features(sequences)]
        return compute_feature_blocks(sequences, include_termini=self.method is not Method.FRAGMENT)

    def _standardize_blocks(self, blocks: list[FloatArray]) -> FloatArray:
        return np.asarray((np.hstack(blocks) - self._mean) / self._scale, dtype=np.float32)

    @cached_property
    def _index(self) -> SeedIndex:
        index = SeedIndex(self.sequences)
        for row in range(len(self.sequences)):
            index.add_row(row)
        return index
