"""What every engine offers, and the exact engine that the others fall back on."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from sslgraph.core.executor import map_blocks
from sslgraph.core.jit import kernel
from sslgraph.core.state import State
from sslgraph.neighbors.metrics import listed_distances
from sslgraph.neighbors.points import NATIVE_METRICS, Points
from sslgraph.neighbors.scan import nearest

_BLOCK_PAIRS = 1 << 17


@dataclass(frozen=True, eq=False)
class Index:
    """Searches by comparing with every row. Other engines override `_candidates`.

    The searchable rows are the index's *nodes*. Results name them by their position in `rows`.
    """

    name: ClassVar[str] = "exact"
    points: Points
    rows: np.ndarray

    def query(self, queries: Points, rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The `k` nearest nodes of each of these rows of `queries`, nearest first, and their exact distances."""
        return self._rank(queries, rows, self._candidates(queries, rows, k), k, np.full(len(rows), -1, np.int32))

    def neighbors(self, k: int, nodes: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """As `query`, for all or some of the nodes, each leaving itself out."""
        nodes = np.arange(len(self.rows), dtype=np.int32) if nodes is None else nodes
        return self._rank(self.points, self.rows[nodes], self._own_candidates(nodes, k + 1), k, nodes)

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

        return np.concatenate(map_blocks(search, len(rows), max(1, _BLOCK_PAIRS // len(self.rows))))

    def _own_candidates(self, nodes: np.ndarray, k: int) -> np.ndarray:
        return self._candidates(self.points, self.rows[nodes], k)

    def _rank(
        self, queries: Points, rows: np.ndarray, candidates: np.ndarray, k: int, own: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        short = np.unique(np.flatnonzero(candidates < 0) // candidates.shape[1])
        if len(short):
            candidates[short] = Index._candidates(self, queries, rows[short], candidates.shape[1])
        ids, distances = np.empty((len(rows), k), np.int32), np.empty((len(rows), k), self.points.X.dtype)
        largest = float(np.finfo(distances.dtype).max)

        def rank(start: int, stop: int) -> None:
            block = candidates[start:stop]
            found = listed_distances(queries, rows[start:stop], self.points, self.rows[block])
            _keep_nearest(block, found, own[start:stop], ids[start:stop], distances[start:stop], largest)

        map_blocks(rank, len(rows), max(1, _BLOCK_PAIRS // candidates.shape[1]))
        return ids, distances


@kernel
def _keep_nearest(
    candidates: np.ndarray, found: np.ndarray, own: np.ndarray, ids: np.ndarray, distances: np.ndarray, largest: float
) -> None:
    """An insertion sort, since engines list their candidates nearly in order."""
    k = ids.shape[1]
    for query in range(len(candidates)):
        filled = 0
        for slot in range(candidates.shape[1]):
            if candidates[query, slot] == own[query]:
                continue
            distance, place = min(found[query, slot], largest), filled
            while place > 0 and distances[query, place - 1] > distance:
                if place < k:
                    ids[query, place], distances[query, place] = ids[query, place - 1], distances[query, place - 1]
                place -= 1
            if place < k:
                ids[query, place], distances[query, place] = candidates[query, slot], distance
            filled = min(filled + 1, k)
