"""Assigning a survey's entries to sequence families."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from survey.archive.clusters import ClusterMember, read_clusters
from survey.classifier.families import group_entries
from survey.classifier.parallel import MapFunction, map_sequentially
from survey.execution.cluster import Cluster
from survey.execution.task_queue import ClusterMap
from survey.numeric.arrays import Array, Columns, select_rows
from survey.store.connection import begin_transaction, connect_read_only
from survey.store.queries.families import has_ungrouped_entries, read_families, update_families
from survey.store.writer import lock_for_update

_MIN_CLUSTER_ENTRY_COUNT = 3000  # fewer are grouped before a worker would have loaded the code


def assign_families(
    database: Path, clusters: str | Path | None = None, worker_cluster: Cluster | None = None
) -> None:
    """Fill `family` and `sequence_group` for the new entries of `database`.

    If `clusters` names a cluster file or its URL, every entry's `family` is taken from that.
    Many new entries are grouped on `worker_cluster`.
    """
    with connect_read_only(database) as db:
        stored = read_families(db)
    listed = {"family": find_cluster_names(stored, read_clusters(clusters))} if clusters else {}
    is_large = np.count_nonzero(~stored["sequence_group"].astype(bool)) >= _MIN_CLUSTER_ENTRY_COUNT
    map_function: MapFunction = (
        ClusterMap(worker_cluster) if worker_cluster and is_large else map_sequentially
    )
    groups = group_entries(stored | listed, map_function)
    is_changed = np.logical_or.reduce([groups[name] != stored[name] for name in groups])
    if is_changed.any():
        with begin_transaction(database) as db:
            update_families(db, select_rows(groups | {"entry_id": stored["entry_id"]}, is_changed))


def ensure_families(database: Path) -> None:
    """Assign the families that an interrupted extraction left unassigned."""
    with connect_read_only(database) as db:
        is_incomplete = has_ungrouped_entries(db)
    if is_incomplete:
        with lock_for_update(database):
            assign_families(database)


def find_cluster_names(entries: Columns, clusters: Sequence[Sequence[ClusterMember]]) -> Array:
    """Return each entry's index in `clusters` as text, or None if it is not listed.

    An entry that is listed several times takes the cluster of its longest polymer's `entity`.
    """
    names_by_entry: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for index, members in enumerate(clusters):
        for entry_id, entity in members:
            names_by_entry[entry_id][entity] = str(index)

    def get_name(entry_id: str, entity: str) -> str | None:
        names = names_by_entry[entry_id]
        return next(iter(names.values())) if len(names) == 1 else names.get(entity)

    return np.array(
        list(map(get_name, entries["entry_id"], entries["entity"], strict=True)), object
    )
