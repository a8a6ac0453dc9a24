"""Approximate search of wide sparse rows, such as texts, by an inverted index.

How deep to read is not a parameter. A sample is searched ever deeper, until it meets the recall.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field

from sslgraph.core.executor import map_blocks
from sslgraph.core.progress import advance
from sslgraph.core.rows import values_per_row
from sslgraph.core.state import State
from sslgraph.neighbors import postings
from sslgraph.neighbors.index import Index, Plan, exact_plan
from sslgraph.neighbors.points import Points
from sslgraph.neighbors.recall import Sample
from sslgraph.neighbors.scan import task_rows
from sslgraph.neighbors.shortlist import new_shortlists

MAX_COLUMNS = 1 << 25
_FIRST_DEPTH, _MAX_DEPTH, _GROWTH = 500, 1 << 30, 1.6
_LEADERS = 0.35
_READ_COST, _LEADER_COST, _LEADER_ENTRY_COST = 3, 90, 0.45


@dataclass(frozen=True, eq=False)
class InvertedIndex(Index):
    name: ClassVar[str] = "inverted"
    lists: postings.Postings
    depth: int
    """The most entries that a query reads, beyond the first few of each list."""

    def export(self) -> dict[str, Any]:
        return {"depth": self.depth}

    @classmethod
    def restore(cls, points: Points, rows: np.ndarray, state: State) -> Self:
        depth = state.value("depth", Annotated[int, Field(ge=1, le=_MAX_DEPTH)])
        return cls(points, rows, postings.invert(points, rows), depth)

    def cost(self, rows: np.ndarray, k: int) -> float:
        """As in a `Plan`, judged by a search for these rows."""
        n_read, row_entries = self._search(self.points, rows, k)[1], values_per_row(self.points.X)
        return _READ_COST * n_read / len(rows) + self._n_leaders(k) * (_LEADER_COST + _LEADER_ENTRY_COST * row_entries)

    def _n_leaders(self, k: int) -> int:
        return min(k + int(_LEADERS * (k * self.depth) ** 0.5), len(self.rows))

    def _candidates(self, queries: Points, rows: np.ndarray, k: int) -> np.ndarray:
        return self._search(queries, rows, k)[0]

    def _search(self, queries: Points, rows: np.ndarray, k: int) -> tuple[np.ndarray, int]:
        found, effort = np.empty((len(rows), k), np.int32), (self.depth, self._n_leaders(k))

        def search(start: int, stop: int) -> int:
            scratch, nearest = postings.scratch_for(self.lists), new_shortlists(stop - start, k)
            targets = self.points.arrays, self.rows, self.lists
            n_read = postings.search(queries.arrays, rows[start:stop], *targets, effort, scratch, nearest)
            found[start:stop] = nearest.ids()
            advance(stop / len(rows))
            return n_read

        return found, sum(map_blocks(search, len(rows), task_rows(len(rows), 8192)))


def plan_inverted(points: Points, rows: np.ndarray, sample: Sample, recall: float) -> Plan:
    """The shallowest index that meets `recall`, or an exact one if that would take less time."""
    rows = rows[np.argsort(_heaviest_columns(points)[rows], kind="stable")]  # near rows get near positions
    index = InvertedIndex(points, rows, postings.invert(points, rows), _FIRST_DEPTH)
    nodes, exact = index.nodes_of(sample.rows), exact_plan(points, rows)
    while index.depth <= _MAX_DEPTH and (cost := index.cost(sample.rows[::10], sample.k + 1)) < exact.cost:
        if sample.measured(index.neighbors(sample.k, nodes)[1]).lower_bound >= recall:
            return Plan(index, cost)
        index = replace(index, depth=int(_GROWTH * index.depth))
    return exact


def _heaviest_columns(points: Points) -> np.ndarray:
    columns = np.zeros(points.X.shape[0], np.int32)
    map_blocks(postings.find_heaviest, len(columns), 16_384, points.arrays, columns)
    return columns
