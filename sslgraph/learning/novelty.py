"""How far each row is from every labeled one, by two measures.

The distance to the nearest label finds outliers. It misses a class that has no label, since in many dimensions its rows
are hardly farther than others. The time that a random walk takes to reach a label finds that, but misses outliers.
"""

import numpy as np
from scipy.special import expit

from sslgraph.core.executor import map_rows
from sslgraph.core.features import Matrix
from sslgraph.graph.build import Recipe, graph_of_features
from sslgraph.graph.diffusion import hitting_times
from sslgraph.graph.graphs import FeatureGraph, Graph
from sslgraph.learning.folds import sample_of
from sslgraph.learning.labels import UNLABELED
from sslgraph.neighbors.index import Index
from sslgraph.neighbors.planning import index_for_queries
from sslgraph.neighbors.points import Points

_MOST_LABELS = 2048
_BLOCK_ROWS = 32_768
_NOVEL_SPREADS = 3.0


def some_labeled(codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The labeled rows, or a sample of them that has every class."""
    labeled = np.flatnonzero(codes != UNLABELED)
    firsts = labeled[np.unique(codes[labeled], return_index=True)[1]]
    return np.union1d(sample_of(codes != UNLABELED, _MOST_LABELS, rng), firsts)


def index_of(X: Matrix, metric: str) -> Index | None:
    """None if fewer than two of the rows have a place in the space."""
    points = Points.of(X, metric)
    return Index(points, points.placed_rows()) if len(points.placed_rows()) > 1 else None


def sample_graph(
    X: Matrix, metric: str, codes: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, FeatureGraph]:
    """Some labeled rows and `size` others, and their graph. It serves a method that has none of its own."""
    rows = np.union1d(some_labeled(codes, rng), sample_of(codes == UNLABELED, size, rng))
    sample = X[rows]
    metric = metric if index_of(sample, metric) else "euclidean"
    return rows, graph_of_features(sample, Recipe(10, metric, "auto", "union", "auto", 0.9), rng)


def nearest_in(index: Index | None, X: Matrix, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest node of the index, or very nearly, and its distance. -1 and infinity where there is none."""
    if index is None:
        return np.full(X.shape[0], -1), np.full(X.shape[0], np.inf)
    quick = index_for_queries(index.points, index.rows, X.shape[0], rng)
    nodes, distances = map(np.concatenate, zip(*map_rows(_nearest_in, X, _BLOCK_ROWS, quick), strict=True))
    return np.append(index.nodes_of(quick.rows), -1)[nodes], distances


def _nearest_in(block: Matrix, index: Index) -> tuple[np.ndarray, np.ndarray]:
    nodes, distances = np.full((block.shape[0], 1), -1, np.int32), np.full((block.shape[0], 1), np.inf)
    if len(placed := (queries := index.points.like(block)).placed_rows()):
        nodes[placed], distances[placed] = index.query(queries, placed, 1)
    return nodes[:, 0], distances[:, 0]


def walking_times(graph: Graph, labeled: np.ndarray) -> np.ndarray:
    """Steps from each node to one of the `labeled` rows, and last an infinity that stands for rows with no node."""
    seeds = np.setdiff1d(graph.node_of_row[labeled], [-1])
    reached = np.isin(graph.component, graph.component[seeds])
    free = reached.copy()
    free[seeds] = False
    return np.append(np.where(reached, hitting_times(graph.adjacency, free), np.inf), np.inf)


def novelty_of(remoteness: np.ndarray) -> np.ndarray:
    """From 0 to 1, and above one half for a row that is far more remote than most.

    What is usual is judged by the nearer half of the rows, which a large unlabeled class leaves alone.
    """
    usable = remoteness[(remoteness > 0) & np.isfinite(remoteness)]
    low, middle = np.quantile(usable, [0.16, 0.5]) if len(usable) else (1, 1)
    spread = max(middle - low, 0.01 * middle)
    return np.where(remoteness > 0, expit((remoteness - middle) / spread - _NOVEL_SPREADS), 0)
