"""`knn`: the nearest neighbors of every row."""

from typing import Any

import numpy as np

from sslgraph.core.errors import InputError
from sslgraph.core.executor import map_blocks, threads
from sslgraph.core.features import check_features
from sslgraph.core.jit import kernel
from sslgraph.core.parameters import Jobs, Seed, checked, random_generator
from sslgraph.linalg.groups import Groups, group_by
from sslgraph.neighbors.engines import Metric, Neighbors, RecallTarget, search
from sslgraph.neighbors.planning import Engine
from sslgraph.neighbors.points import Points


@checked
def knn(
    X: Any,
    n_neighbors: Neighbors = 10,
    *,
    metric: Metric = "euclidean",
    engine: Engine = "auto",
    recall: RecallTarget = 0.95,
    random_state: Seed = 0,
    n_jobs: Jobs = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The `(n, k)` indices and exact distances of each row's nearest other rows, nearest first.

    k is `n_neighbors`, or the number of other rows if that is less. Under cosine a row of zeros is nobody's neighbor,
    and lists arbitrary rows at distance 1.
    """
    with threads(n_jobs):
        points = Points.of(check_features(X), metric)
        found = search(points, n_neighbors, engine, recall, random_generator(random_state))
        copies = group_by(found.node_of_row, len(found.ids))
        k = min(n_neighbors, len(copies.members) - 1)
        if k == 0:
            raise InputError("X has only 1 sample that can be a neighbor. At least two are needed.")
        indices = np.empty((len(found.node_of_row), k), np.int32)
        distances = np.empty(indices.shape, found.distances.dtype)
        map_blocks(_list_rows, len(found.ids), 16_384, copies, found.ids, found.distances, indices, distances)
    unplaced = found.node_of_row < 0
    indices[unplaced], distances[unplaced] = copies.members[:k], 1
    return indices, distances


@kernel
def _list_rows(
    copies: Groups,
    ids: np.ndarray,
    node_distances: np.ndarray,
    indices: np.ndarray,
    distances: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """From neighbors among nodes to neighbors among rows: a row's own copies, then those of each near node."""
    members, starts = copies
    k = indices.shape[1]
    for node in range(start, stop):
        for row in members[starts[node] : starts[node + 1]]:
            filled = 0
            for rank in range(-1, ids.shape[1]):
                near = node if rank < 0 else ids[node, rank]
                for place in range(starts[near], starts[near + 1]):
                    if filled == k:
                        break
                    if members[place] != row:
                        indices[row, filled] = members[place]
                        distances[row, filled] = 0 if rank < 0 else node_distances[node, rank]
                        filled += 1
