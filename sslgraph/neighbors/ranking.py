"""From candidates to sorted lists of neighbors."""

import numpy as np

from sslgraph.core.executor import map_blocks
from sslgraph.core.jit import kernel
from sslgraph.neighbors.metrics import listed_distances
from sslgraph.neighbors.points import Points

BLOCK_PAIRS = 1 << 17
Lists = tuple[np.ndarray, np.ndarray]
"""(n, k) ids and distances, nearest first. A short list ends in -1 at an infinite distance."""


def empty_lists(n_queries: int, k: int, dtype: np.dtype) -> Lists:
    return np.full((n_queries, k), -1, np.int32), np.full((n_queries, k), np.inf, dtype)


def rank(
    queries: Points,
    rows: np.ndarray,
    targets: Points,
    nodes: np.ndarray,
    candidates: np.ndarray,
    own: np.ndarray,
    k: int,
) -> Lists:
    """The `k` best of each query's candidates by exact distance, without its `own`. All are positions in `nodes`."""
    ids, distances = np.empty((len(rows), k), np.int32), np.empty((len(rows), k), targets.X.dtype)

    def rank_block(start: int, stop: int) -> None:
        block = candidates[start:stop]
        found = listed_distances(queries, rows[start:stop], targets, nodes[block])
        _keep_nearest(block, found, own[start:stop], ids[start:stop], distances[start:stop], _largest(distances))

    map_blocks(rank_block, len(rows), max(1, BLOCK_PAIRS // candidates.shape[1]))
    return ids, distances


def merge(lists: Lists, queries: np.ndarray, more: Lists) -> None:
    """Offer the lists of these `queries` the entries of `more`, which name other nodes."""
    nearer = np.flatnonzero(more[1][:, 0] < lists[1][queries, -1])
    queries = queries[nearer]
    candidates, found = (np.hstack([old[queries], new[nearer]]) for old, new in zip(lists, more, strict=True))
    ids, distances = empty_lists(len(queries), lists[0].shape[1], lists[1].dtype)
    nobody = np.full(len(queries), -1, np.int32)
    _keep_nearest(candidates, found.astype(np.float64), nobody, ids, distances, _largest(distances))
    lists[0][queries], lists[1][queries] = ids, distances


def _largest(distances: np.ndarray) -> float:
    return float(np.finfo(distances.dtype).max)


@kernel
def _keep_nearest(
    candidates: np.ndarray, found: np.ndarray, own: np.ndarray, ids: np.ndarray, distances: np.ndarray, largest: float
) -> None:
    """An insertion sort, since engines list their candidates nearly in order."""
    k = ids.shape[1]
    for query in range(len(candidates)):
        filled = 0
        for slot in range(candidates.shape[1]):
            if candidates[query, slot] == own[query] or candidates[query, slot] < 0:
                continue
            distance, place = min(found[query, slot], largest), filled
            while place > 0 and distances[query, place - 1] > distance:
                if place < k:
                    ids[query, place], distances[query, place] = ids[query, place - 1], distances[query, place - 1]
                place -= 1
            if place < k:
                ids[query, place], distances[query, place] = candidates[query, slot], distance
            filled = min(filled + 1, k)
        for place in range(filled, k):
            ids[query, place], distances[query, place] = -1, np.inf
