"""Grouping entries into families by their longest polymers, and assigning families to folds.

Each `entries` parameter is a table with the columns `entry_id`, `sequence`, `family` and
`sequence_group`. The last two are None for an entry that has not been grouped.
"""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from survey.classifier.folds import FoldMap
from survey.classifier.parallel import MapFunction, map_sequentially
from survey.numeric.arrays import Array, BoolArray, Columns, IntArray, count_rows, select_rows
from survey.sequence.families import cluster_sequences
from survey.sequence.sketches import SketchIndex

MIN_IDENTITIES = {"family": 0.3, "sequence_group": 0.9}
_CANDIDATE_COUNT = 6  # the grouped sequences that each new sequence is aligned with
_MAX_LOOKUP_QUERIES = 2000


def group_entries(entries: Columns, map_function: MapFunction = map_sequentially) -> Columns:
    """Return the columns `family` and `sequence_group`, with each group named by its first entry.

    Entries that already share a value in one of these columns stay together.
    """
    first_rows = map_function(_extend_groups, entries, list(MIN_IDENTITIES))
    return {
        column: entries["entry_id"][rows]
        for column, rows in zip(MIN_IDENTITIES, first_rows, strict=True)
    }


def assign_folds(
    entries: Columns, fold_count: int, seed: int | None, previous: FoldMap | None = None
) -> FoldMap:
    """Assign each family to a fold: that of `previous` if `seed` is None, else at random.

    Families that share a `sequence_group` are assigned together, whatever a cluster file says.
    """
    edges = (_link_equal_values(entries[column]) for column in MIN_IDENTITIES)
    components = _find_components(count_rows(entries), edges)
    first_rows, family = np.unique(components, return_inverse=True)
    if seed is not None or previous is None or previous.count != fold_count:
        folds = np.random.default_rng(seed or 0).permutation(len(first_rows)) % fold_count
    else:
        known_folds = previous.get_known_folds(entries)
        votes = np.zeros((len(first_rows), fold_count), int)
        np.add.at(votes, (family[known_folds >= 0], known_folds[known_folds >= 0]), 1)
        folds, is_new = votes.argmax(axis=1), ~votes.any(axis=1)
        folds[is_new] = previous.find_folds(select_rows(entries, first_rows[is_new]))
    return FoldMap.from_entries(entries, folds[family], fold_count)


def count_lookup_misses(entries: Columns) -> tuple[int, int]:
    """Return the number of test queries, and of those whose nearest sketch is of another family.

    A query is a `sequence_group` whose family has other groups. It is excluded from its results.
    """
    _, rows = np.unique(entries["sequence_group"], return_index=True)
    sequences, family = entries["sequence"][rows], _link_equal_values(entries["family"][rows])[1]
    with_homologs = np.flatnonzero(np.bincount(family)[family] > 1)
    queries = np.random.default_rng(0).permutation(with_homologs)[:_MAX_LOOKUP_QUERIES]
    sketches, miss_count = SketchIndex.from_sequences(sequences), 0
    for query in queries.tolist():
        matches = [row for row in sketches.find_nearest(sequences[query]) if row != query]
        miss_count += not matches or bool(family[matches[0]] != family[query])
    return len(queries), miss_count


def _extend_groups(entries: Columns, column: str) -> IntArray:
    """Return the first row of each row's group, after clustering the rows without a `column`."""
    group_names, sequences = entries[column], entries["sequence"]
    is_new = ~group_names.astype(bool)
    named_rows = np.flatnonzero(~is_new)
    edges = [named_rows[_link_equal_values(group_names[named_rows])]]
    if is_new.any():
        rows = np.flatnonzero(is_new | _find_candidates(sequences, is_new))
        clusters = cluster_sequences(sequences[rows].tolist(), MIN_IDENTITIES[column])
        # Only a new entry can merge two groups, so that a cluster file's grouping is kept.
        has_new_entry = np.isin(clusters, clusters[is_new[rows]])
        edges.append(rows[has_new_entry][_link_equal_values(clusters[has_new_entry])])
    return _find_components(len(group_names), edges)


def _find_candidates(sequences: Array, is_new: BoolArray) -> BoolArray:
    """Return a mask of the grouped rows that may be homologs of new ones."""
    queries = set(sequences[is_new])
    row_by_sequence = {sequences[row]: row for row in np.flatnonzero(~is_new)}
    if len(queries) * _CANDIDATE_COUNT >= len(row_by_sequence):
        return ~is_new
    rows = np.array(list(row_by_sequence.values()))
    sketches, is_candidate = SketchIndex.from_sequences(row_by_sequence), np.zeros_like(is_new)
    for query in queries:
        if query in row_by_sequence:
            is_candidate[row_by_sequence[query]] = True
        else:
            is_candidate[rows[sketches.find_nearest(query)[:_CANDIDATE_COUNT]]] = True
    return is_candidate


def _link_equal_values(values: Array) -> IntArray:
    """Return edges, shape (2, n_rows), from each row to the first row with the same value."""
    first_row_by_value: dict[object, int] = {}
    targets = [first_row_by_value.setdefault(v, row) for row, v in enumerate(values.tolist())]
    return np.array([range(len(values)), targets], int)


def _find_components(row_count: int, edges: Iterable[IntArray]) -> IntArray:
    """Return the first row of each row's connected component."""
    pairs = np.hstack(list(edges))
    graph = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape=(row_count, row_count))
    return np.asarray(_link_equal_values(connected_components(graph, directed=False)[1])[1])
