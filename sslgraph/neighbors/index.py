"""What every engine offers, and the exact engine that the others fall back on."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from sslgraph.core.executor import map_blocks
from sslgraph.core.rows import values_per_row
from sslgraph.core.state import State
from sslgraph.linalg.groups import Groups
from sslgraph.neighbors.metrics import listed_distances
from sslgraph.neighbors.points import NATIVE_METRICS, Points
from sslgraph.neighbors.ranking import BLOCK_PAIRS, Lists, rank
from sslgraph.neighbors.scan import nearest
from sslgraph.neighbors.shards import search_shards, visit_all


@dataclass(frozen=True, eq=False)
class Index:
    """Searches by comparing with every row. Other engines override `_candidates`, and `_visits` to run on Dask.

    The searchable rows are the index's *nodes*. Results name them by their position in `rows`.
    """

    name: ClassVar[str] = "exact"
    points: Points
    rows: np.ndarray

    def query(self, queries: Points, rows: np.ndarray, k: int) -> Lists:
        """The `k` nearest nodes of each of these rows of `queries`, nearest first, and their exact distances."""
        nobody = np.full(len(rows), -1, np.int32)
        if self.points.is_partitioned:
            return self._search_shards(queries, rows, k, nobody)
        return self._rank(queries, rows, self._candidates(queries, rows, k), k, nobody)

    def neighbors(self, k: int, nodes: np.ndarray | None = None) -> Lists:
        """As `query`, for all or some of the nodes, each leaving itself out."""
        if self.points.is_partitioned and nodes is None:
            arranged = replace(self, points=self.points.arranged(self.rows))
            return arranged.neighbors(k, np.arange(len(self.rows), dtype=np.int32))
        nodes = np.arange(len(self.rows), dtype=np.int32) if nodes is None else nodes
        if self.points.is_partitioned:
            return self._search_shards(self.points, self.rows[nodes], k, nodes)
        return self._rank(self.points, self.rows[nodes], self.own_candidates(nodes, k + 1), k, nodes)

    def own_candidates(self, nodes: np.ndarray, k: int) -> np.ndarray:
        """As `_candidates`, for queries that are nodes. A node may list itself."""
        return self._candidates(self.points, self.rows[nodes], k)

    def nodes_of(self, rows: np.ndarray) -> np.ndarray:
        """The node that each of these rows is, or -1."""
        nodes = np.full(self.points.X.shape[0], -1, np.int32)
        nodes[self.rows] = np.arange(len(self.rows))
        return nodes[rows]

    def harder(self) -> "Index":
        """The next thing to try after a search that missed its recall. Exact search ends every such series."""
        return Index(self.points, self.rows)

    def for_new_rows(self) -> "Index":
        """What is worth keeping once the nodes have their own neighbors."""
        return self

    def export(self) -> dict[str, Any]:
        """What `restore` needs besides the points and the rows."""
        return {}

    @classmethod
    def restore(cls, points: Points, rows: np.ndarray, state: State) -> Self:
        return cls(points, rows)

    def _candidates(self, queries: Points, rows: np.ndarray, k: int) -> np.ndarray:
        """At least `k` different nodes for each query, in any order, with -1 where the search fell short."""
        if self.points.metric in NATIVE_METRICS:
            return nearest(queries, rows, self.points, self.rows, k)

        def search(start: int, stop: int) -> np.ndarray:
            distances = listed_distances(queries, rows[start:stop], self.points, np.tile(self.rows, (stop - start, 1)))
            return np.argpartition(distances, k - 1, axis=1)[:, :k].astype(np.int32)

        return np.concatenate(map_blocks(search, len(rows), max(1, BLOCK_PAIRS // len(self.rows))))

    def _rank(self, queries: Points, rows: np.ndarray, candidates: np.ndarray, k: int, own: np.ndarray) -> Lists:
        short = np.unique(np.flatnonzero(candidates < 0) // candidates.shape[1])
        if len(short):
            candidates[short] = Index._candidates(self, queries, rows[short], candidates.shape[1])
        return rank(queries, rows, self.points, self.rows, candidates, own, k)

    def _visits(self, queries: Points, rows: np.ndarray, own: np.ndarray) -> tuple[Groups, np.ndarray]:
        """The nodes in cells, and the cells that each query probes. `own` is each query's node, or -1 for all."""
        return visit_all(self.points, self.rows, len(rows))

    def _search_shards(self, queries: Points, rows: np.ndarray, k: int, own: np.ndarray) -> Lists:
        ids, distances = search_shards(queries, rows, self.points, *self._visits(queries, rows, own), own, k)
        if k and len(short := np.flatnonzero(ids[:, -1] < 0)):
            visits = visit_all(self.points, self.rows, len(short))
            ids[short], distances[short] = search_shards(queries, rows[short], self.points, *visits, own[short], k)
        return ids, distances


@dataclass(frozen=True)
class Plan:
    index: Index
    cost: float
    """Rough nanoseconds for one query on one core. Only the ratios between plans matter."""


def exact_plan(points: Points, rows: np.ndarray) -> Plan:
    return Plan(Index(points, rows), len(rows) * pair_cost(points))


def pair_cost(points: Points) -> float:
    return 0.1 + values_per_row(points.X) * (0.03 if points.is_sparse else 0.009)
