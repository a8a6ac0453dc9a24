"""Exact search by a k-d tree, for dense rows of few columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.spatial import KDTree

from sslgraph.core.executor import map_blocks
from sslgraph.neighbors.index import Index
from sslgraph.neighbors.points import Points

_BLOCK_ROWS = 16_384


@dataclass(frozen=True, eq=False)
class TreeIndex(Index):
    name: ClassVar[str] = "tree"

    @classmethod
    def build(cls, points: Points, rows: np.ndarray) -> "TreeIndex":
        """Nodes are numbered leaf by leaf. Searching a second tree, of rows in that order, repays building it."""
        return cls(points, rows[cls(points, rows)._tree.indices])

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points.scaled(self.rows), leafsize=24, balanced_tree=False, compact_nodes=False)

    def _candidates(self, queries: Points, rows: np.ndarray, k: int) -> np.ndarray:
        tree, found = self._tree, np.empty((len(rows), k), np.int32)

        def search(start: int, stop: int) -> None:
            nodes = tree.query(queries.scaled(rows[start:stop]), k)[1].reshape(-1, k)
            found[start:stop] = np.where(nodes < tree.n, nodes, -1)

        map_blocks(search, len(rows), _BLOCK_ROWS)
        return found
