"""A numbering that depositions of one protein share: positions in a reference sequence.

A sequence is aligned to the oldest reference that it resembles, or else becomes one. References
never change, so a weekly update aligns only the sequences that are new.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import pyopal

from survey.sequence.alignment import align_sequences

MIN_IDENTITY = {"protein": 0.5, "nucleic": 0.9}  # of the aligned residues
_MIN_COVERAGE = 0.6  # of both sequences
_WORD_LENGTH = {"protein": 5, "nucleic": 10}
_WORDS_PER_REFERENCE = 48  # indexed for each reference
_MAX_CANDIDATES = 8
_MAX_LENGTH = 5000  # residues aligned: time and memory are quadratic


class ReferenceAlignment(NamedTuple):
    reference: int
    positions: list[int]  # of the residues in the reference, from 1; 0 where it has no partner


class ReferenceIndex:
    """Reference sequences as (id, kind, sequence), indexed by a sample of their words."""

    def __init__(self, references: Iterable[tuple[int, str, str]]) -> None:
        self._sequences: dict[int, str] = {}
        self._references_by_word: dict[str, list[int]] = defaultdict(list)
        for reference, kind, sequence in references:
            self._index_reference(reference, _normalize_sequence(sequence, kind), kind)
        self._last_id = max(self._sequences, default=0)

    def add(self, sequence: str, kind: str) -> ReferenceAlignment:
        """Make `sequence`, whose `kind` is "protein" or "nucleic", a reference."""
        self._last_id += 1
        self._index_reference(self._last_id, _normalize_sequence(sequence, kind), kind)
        return ReferenceAlignment(self._last_id, list(range(1, len(sequence) + 1)))

    def align(self, sequence: str, kind: str) -> ReferenceAlignment | None:
        """Align `sequence` of `kind` to the oldest similar reference, if one exists."""
        letters = _normalize_sequence(sequence, kind)
        candidates = self._find_candidates(letters, kind)
        hits = align_sequences(letters, [self._sequences[reference] for reference in candidates])
        for reference, hit in zip(candidates, hits, strict=True):
            identical_count = hit.alignment.count("M")
            aligned_count = identical_count + hit.alignment.count("X")
            is_covered = aligned_count >= _MIN_COVERAGE * max(hit.query_length, hit.target_length)
            if is_covered and identical_count >= MIN_IDENTITY[kind] * aligned_count:
                return ReferenceAlignment(reference, _map_positions(hit, len(sequence)))
        return None

    def _index_reference(self, reference: int, letters: str, kind: str) -> None:
        self._sequences[reference] = letters
        for word in _sample_words(letters, kind, step=max(1, len(letters) // _WORDS_PER_REFERENCE)):
            self._references_by_word[word].append(reference)

    def _find_candidates(self, letters: str, kind: str) -> list[int]:
        """Return the references that share most words with `letters`, oldest first."""
        words = _sample_words(letters, kind, step=1)
        postings = filter(None, map(self._references_by_word.get, words))
        word_counts = Counter(chain.from_iterable(postings))
        ranked = sorted(
            (-count, reference)
            for reference, count in word_counts.items()
            if count >= min(2, len(words))
            and _MIN_COVERAGE <= len(letters) / len(self._sequences[reference]) <= 1 / _MIN_COVERAGE
        )
        return sorted(reference for _, reference in ranked[:_MAX_CANDIDATES])


def _normalize_sequence(sequence: str, kind: str) -> str:
    """Translate `sequence` to the alphabet of the scoring matrix."""
    letters = sequence[:_MAX_LENGTH].replace("U", "T" if kind == "nucleic" else "C")
    return re.sub("[^ACDEFGHIKLMNPQRSTVWY]", "X", letters)


def _sample_words(letters: str, kind: str, step: int) -> set[str]:
    size = _WORD_LENGTH[kind]
    unknown_word = "X" * min(size, len(letters))
    if kind == "nucleic":  # the two kinds share one index
        letters, unknown_word = letters.lower(), unknown_word.lower()
    starts = range(0, max(1, len(letters) - size + 1), step)
    return {letters[start : start + size] for start in starts} - {unknown_word}


def _map_positions(hit: pyopal.FullResult, length: int) -> list[int]:
    positions = [0] * length
    query_index, target_index = hit.query_start, hit.target_start
    for step in hit.alignment:
        if step in "MX":
            positions[query_index] = target_index + 1
        query_index += step != "I"
        target_index += step != "D"
    return positions
