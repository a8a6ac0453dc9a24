"""Which rows to label next.

A good row to label is typical of many others that are in doubt and far from every label. Picks are made one at a time,
each the row that brings such rows nearest to a label, so they spread out and reach regions that have none. Nearness is
measured in a diffusion map, which follows the data's shape.
"""

import numpy as np

from sslgraph.graph.diffusion import diffusion_map
from sslgraph.graph.graphs import FeatureGraph, Graph
from sslgraph.learning.novelty import index_of, nearest_in

_NEIGHBORS = 100
_POOL_ROWS = 2000
_POOL_ROWS_A_PICK = 4
_DOUBT = 2
_FARTHEST = 4.0


def choose_rows(graph: Graph, labeled: np.ndarray, leads: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `n` of the graph's rows, each of another node that has no label. A node of small `leads` is in doubt."""
    seeds = np.setdiff1d(graph.node_of_row[labeled], [-1])
    free = np.setdiff1d(np.arange(graph.adjacency.n_nodes), seeds, assume_unique=True)
    if len(free) <= max(n, 1) or n == 0:
        return graph.first_rows[free[:n]]
    degrees = graph.adjacency.degrees()[free]
    chances = 1e-3 + np.minimum(degrees / (np.quantile(degrees, 0.99) or 1), 1)  # typical rows are well linked
    size = min(len(free), max(_POOL_ROWS, _POOL_ROWS_A_PICK * n))
    pool = rng.choice(free, size, replace=False, p=chances / chances.sum())
    coordinates = _coordinates(graph, np.concatenate([pool, seeds]), rng)
    labels = index_of(coordinates[size:], "euclidean") if len(seeds) else None
    distances = np.minimum(nearest_in(labels, coordinates[:size], rng)[1], _FARTHEST)
    need = (1 - np.searchsorted(np.sort(leads[pool]), leads[pool]) / size) ** _DOUBT
    return graph.first_rows[pool[_cover(coordinates[:size], need, distances, n)]]


def _coordinates(graph: Graph, nodes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Walks do not get far in few dimensions, and never leave a component, so dense features have a say too."""
    walks = diffusion_map(graph.adjacency, rng)[nodes]
    if not isinstance(graph, FeatureGraph) or graph.index.points.is_sparse:
        return walks
    features = graph.index.points.scaled(graph.index.rows[nodes]).astype(np.float64)
    features -= np.median(features, axis=0)
    typical = np.median(np.linalg.norm(features, axis=1)) or 1
    return np.hstack([walks, (features / typical).clip(-1e6, 1e6)], dtype=np.float32)


def _cover(pool: np.ndarray, need: np.ndarray, distances: np.ndarray, n: int) -> np.ndarray:
    """Greedy facility location. `distances` are each row's to its nearest label."""
    index = index_of(pool, "euclidean")
    assert index is not None
    near, gaps = index.neighbors(min(_NEIGHBORS, len(pool) - 1))
    # A row's gain for itself is that for its nearest neighbor, or outliers would come first.
    near, gaps = np.column_stack([np.arange(len(pool)), near]), np.column_stack([gaps[:, 0], gaps])

    def gains_from(rows: np.ndarray | slice) -> np.ndarray:
        saved = need[rows, None] * np.maximum(distances[rows, None] - gaps[rows], 0)
        return np.bincount(near[rows].ravel(), saved.ravel(), len(pool))

    gains, picks = gains_from(slice(None)), []
    for _ in range(n):
        picks.append(gains.argmax())
        rows, slots = np.nonzero(near == picks[-1])
        gains -= gains_from(rows)
        distances[rows] = np.minimum(distances[rows], gaps[rows, slots])
        gains += gains_from(rows)
        gains[picks[-1]] = -np.inf
    return np.array(picks)
