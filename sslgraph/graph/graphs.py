"""The graph that labels spread on, in three kinds, by what the user gave: weights, distances or features.

Its nodes are not the rows. They come in an order that suits the cache, and copies of a row share one node.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from sslgraph.core.features import Matrix, check_local
from sslgraph.core.mapped import release_pages
from sslgraph.graph.operators import check_not_negative
from sslgraph.graph.weights import Gaussian
from sslgraph.linalg.adjacency import Adjacency, components
from sslgraph.neighbors.engines import nearest_nodes
from sslgraph.neighbors.index import Index
from sslgraph.neighbors.recall import Recall


@dataclass(frozen=True, eq=False)
class Graph:
    adjacency: Adjacency
    node_of_row: np.ndarray
    """-1 for a row that has no node."""

    @cached_property
    def component(self) -> np.ndarray:
        return components(self.adjacency)

    @cached_property
    def first_rows(self) -> np.ndarray:
        """Each node's first row."""
        first = np.empty(self.adjacency.n_nodes + 1, np.int32)
        first[self.node_of_row[::-1]] = np.arange(len(self.node_of_row))[::-1]  # of repeated indices the last counts
        return first[:-1]

    def link(self, X: Matrix) -> sp.csr_array:
        """Weights from new rows to the nodes, up to a factor in each row. A row may have none."""
        X = sp.csr_array(X)
        check_not_negative(X, "weights")
        return sp.csr_array((X.data, self.node_of_row[X.indices], X.indptr), shape=X.shape)

    def nearest(self, queries: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
        """For each of the nodes `queries` the nearest of `targets`, or None if only edges are known."""
        return None

    def by_rows(self) -> sp.csr_array:
        """The (n, n) weights between rows. A later copy of a row hangs on the first by an edge of weight 1."""
        placed, first_row = np.flatnonzero(self.node_of_row >= 0).astype(np.int32), self.first_rows
        W, shape = self.adjacency.as_csr().tocoo(), (len(self.node_of_row),) * 2
        W = sp.csr_array((W.data.astype(np.float64), (first_row[W.row], first_row[W.col])), shape=shape)
        later = placed[first_row[self.node_of_row[placed]] != placed]
        if len(later) == 0:
            return W
        ties = sp.csr_array((np.ones(len(later)), (later, first_row[self.node_of_row[later]])), shape=shape)
        return W + (ties + ties.T)

    def describe(self) -> dict[str, Any]:
        sizes = np.bincount(self.component)
        return {
            "nodes": self.adjacency.n_nodes,
            "edges": len(self.adjacency.indices) // 2,
            "components": len(sizes),
            "largest_component": int(sizes.max()),
        }


@dataclass(frozen=True, eq=False)
class DistanceGraph(Graph):
    gaussian: Gaussian
    k: int

    def link(self, X: Matrix) -> sp.csr_array:
        rows, distances = nearest_listed(X, self.k, skip_diagonal=False)
        return self._weigh(np.where(rows < 0, -1, self.node_of_row[rows]), distances)

    def _weigh(self, ids: np.ndarray, distances: np.ndarray) -> sp.csr_array:
        weights, starts = self.gaussian.for_new_rows(ids, distances), np.arange(len(ids) + 1) * ids.shape[1]
        return sp.csr_array((weights.ravel(), np.maximum(ids, 0).ravel(), starts), (len(ids), self.adjacency.n_nodes))


@dataclass(frozen=True, eq=False)
class FeatureGraph(DistanceGraph):
    index: Index
    recall: Recall

    def link(self, X: Matrix) -> sp.csr_array:
        queries, k = self.index.points.like(X), min(self.k, self.adjacency.n_nodes)
        placed = queries.placed_rows()
        ids, distances = np.full((X.shape[0], k), -1, np.int32), np.ones((X.shape[0], k), queries.X.dtype)
        if len(placed):
            ids[placed], distances[placed] = self.index.query(queries, placed, k)
        drop_unrelated(self.index, self.gaussian, ids, distances)
        return self._weigh(ids, distances)

    def nearest(self, queries: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
        nearest = nearest_nodes(self.index, queries, targets, rng)
        release_pages(self.index.points.X)
        return nearest

    def describe(self) -> dict[str, Any]:
        search = {
            "engine": self.index.name,
            "recall": self.recall.estimate,
            "recall_lower_bound": self.recall.lower_bound,
        }
        return super().describe() | search


def drop_unrelated(index: Index, gaussian: Gaussian, ids: np.ndarray, distances: np.ndarray) -> None:
    """Texts with no word in common all tie at cosine distance 1, so which of them were listed is an accident."""
    if index.points.metric == "cosine" and index.points.is_sparse and gaussian.sigma == "auto":
        ids[np.abs(distances - 1) < 1e-7] = -1


def nearest_listed(D: Matrix, k: int, *, skip_diagonal: bool) -> tuple[np.ndarray, np.ndarray]:
    """The k least of each row's distances, all of them or those stored. Short rows end in -1 at their last distance."""
    check_local(D, "distances")
    n_rows, n_columns = D.shape
    if isinstance(D, np.ndarray):
        D = sp.csr_array((D.ravel(), np.tile(np.arange(n_columns), n_rows), np.arange(n_rows + 1) * n_columns), D.shape)
    check_not_negative(D, "distances")
    rows = np.repeat(np.arange(n_rows), np.diff(D.indptr))
    entries = np.flatnonzero(rows != D.indices) if skip_diagonal else np.arange(D.nnz)
    entries = entries[np.lexsort((D.data[entries], rows[entries]))]
    sizes = np.bincount(rows[entries], minlength=n_rows)
    ranks = np.arange(len(entries)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    entries, ranks, k = entries[ranks < k], ranks[ranks < k], max(1, min(k, sizes.max()))
    ids, distances = np.full((n_rows, k), -1, np.int32), np.zeros((n_rows, k), D.dtype)
    ids[rows[entries], ranks], distances[rows[entries], ranks] = D.indices[entries], D.data[entries]
    return ids, np.maximum.accumulate(distances, axis=1)
