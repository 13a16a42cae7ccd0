"""Predict a location for each eukaryotic protein chain of a survey that lacks a current one."""

import hashlib
import logging
from functools import cache
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from survey.execution.cluster import Cluster
from survey.execution.task_queue import map_jobs
from survey.localization.constructs import remove_tags
from survey.localization.methods import Method, get_shipped_path
from survey.localization.taxonomy import TAXONOMY_PATH, is_eukaryote
from survey.localization.validation import get_rejection_reason
from survey.numeric.arrays import Columns, concatenate_tables
from survey.store.connection import begin_transaction, connect_read_only
from survey.store.queries import locations

if TYPE_CHECKING:
    from survey.localization.classifier import LocalizationClassifier

log = logging.getLogger(__name__)

_SEQUENCES_PER_TASK = 1000
_MIN_CLUSTER_SEQUENCE_COUNT = 5000
_TASKS_PER_TRANSACTION = 20  # so that an interrupted run keeps its work


def predict_locations(database: Path, cluster: Cluster | None = None) -> int:
    """Update the view `locations` in `database`, and return the count of new distinct sequences.

    They are predicted on `cluster` if there are at least _MIN_CLUSTER_SEQUENCE_COUNT.
    """
    _classify_organisms(database)
    version = _hash_file(get_shipped_path(Method.FRAGMENT))
    with connect_read_only(database) as db:
        sequences = locations.find_new_sequences(db, version)
    if sequences:
        log.info("Predicting the locations of %d sequences", len(sequences))
    workers = cluster if len(sequences) >= _MIN_CLUSTER_SEQUENCE_COUNT else None
    jobs = batched(sequences, _SEQUENCES_PER_TASK, strict=False)
    results = map_jobs(workers, _predict_batch, version, jobs)
    for tables in batched(results, _TASKS_PER_TRANSACTION, strict=False):
        with begin_transaction(database) as db:
            locations.store_locations(db, concatenate_tables(tables), version)
    return len(sequences)


def _classify_organisms(database: Path) -> None:
    version = _hash_file(TAXONOMY_PATH)
    with connect_read_only(database) as db:
        organisms = locations.find_new_organisms(db, version)
    if organisms:
        rows = [
            row | {"is_eukaryote": is_eukaryote(**row), "version": version} for row in organisms
        ]
        columns = {name: np.array([row[name] for row in rows], object) for name in rows[0]}
        with begin_transaction(database) as db:
            locations.store_organisms(db, columns, version)


@cache
def _load_fragment_classifier() -> LocalizationClassifier:
    # This import is slow, and most runs have no new sequence.
    from survey.localization.serialization import load_classifier

    return load_classifier(get_shipped_path(Method.FRAGMENT))


def _predict_batch(version: str, sequences: tuple[str, ...]) -> Columns:
    classifier = _load_fragment_classifier()
    rows = [i for i, text in enumerate(sequences) if not get_rejection_reason(remove_tags(text))]
    probabilities = classifier.predict_proba([sequences[row] for row in rows])
    location, probability = np.full(len(sequences), None), np.full(len(sequences), np.nan)
    location[rows] = classifier.locations[probabilities.argmax(axis=1)]
    probability[rows] = probabilities.max(axis=1).round(3)
    return {
        "sequence": np.array(sequences, object),
        "location": location,
        "probability": probability,
        "version": np.full(len(sequences), version),
    }


def _hash_file(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12]
