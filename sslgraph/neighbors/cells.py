"""Approximate search: each row is compared with the rows of its nearest few k-means cells.

How many cells is not a parameter. The true neighbors of a sample show which cells a search has to reach, and so give
the least effort that meets the recall, before the search is run.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from sslgraph.core.executor import map_blocks
from sslgraph.core.parameters import Count
from sslgraph.core.progress import advance
from sslgraph.core.state import State, export_matrix
from sslgraph.linalg.groups import Groups, one_group, starts_of
from sslgraph.neighbors.index import Index
from sslgraph.neighbors.partition import Partition, as_centers, partition
from sslgraph.neighbors.points import Points
from sslgraph.neighbors.recall import Sample
from sslgraph.neighbors.scan import nearest_in_cells, nearest_in_group, task_rows

_CELL_ROWS = 192
_REACHES = 256, 512, 1024
_TASK_PROBES = 1 << 23
_TASK_ROWS = 1 << 16
_WORTHWHILE_SHARE = 0.6


@dataclass(frozen=True, eq=False)
class CellIndex(Index):
    name: ClassVar[str] = "cells"
    cells: Partition
    n_probes: int
    choices: Groups | None = None
    """For each cell, the nearby cells that its own rows choose their probes among. New rows choose among all."""

    def export(self) -> dict[str, Any]:
        return {
            "centers": export_matrix(self.cells.centers.X),
            "starts": self.cells.cells.starts,
            "probes": self.n_probes,
        }

    @classmethod
    def restore(cls, points: Points, rows: np.ndarray, state: State) -> Self:
        centers = as_centers(state.matrix("centers", None, points.X.shape[1]))
        state.require((centers.is_sparse, centers.X.dtype) == (points.is_sparse, points.X.dtype), "centers")
        starts = state.indices("starts", (centers.X.shape[0] + 1,), len(rows) + 1, dtype=np.int64)
        state.require(starts[0] == 0 and starts[-1] == len(rows) and (np.diff(starts) > 0).all(), "starts")
        n_probes = min(state.value("probes", Count), len(starts) - 1)
        return cls(points, rows, Partition(centers, Groups(rows, starts)), n_probes)

    def among(self, nodes: np.ndarray) -> "CellIndex":
        """An index of these sorted nodes alone, in the same cells."""
        used, sizes = np.unique(self.cells.homes()[nodes], return_counts=True)
        cells = Partition(as_centers(self.cells.centers.X[used]), Groups(self.rows[nodes], starts_of(sizes)))
        return CellIndex(self.points, cells.cells.members, cells, min(self.n_probes, len(used)))

    def _candidates(self, queries: Points, rows: np.ndarray, k: int) -> np.ndarray:
        return self._search(queries, rows, *self._choices_of(np.full(len(rows), -1)), k)

    def _own_candidates(self, nodes: np.ndarray, k: int) -> np.ndarray:
        return self._search(self.points, self.rows[nodes], *self._choices_of(nodes), k)

    def _visits(self, queries: Points, rows: np.ndarray, own: np.ndarray) -> tuple[Groups, np.ndarray]:
        return self.cells.cells, self._probes(queries, rows, *self._choices_of(own))

    def _choices_of(self, own: np.ndarray) -> tuple[Groups, np.ndarray]:
        """Sets of cells, and the set among which each query chooses."""
        if self.choices is None or (own < 0).all():
            return one_group(np.arange(self.cells.centers.X.shape[0])), np.zeros(len(own), np.int32)
        return self.choices, self.cells.homes()[own]

    def _probes(self, queries: Points, rows: np.ndarray, choices: Groups, homes: np.ndarray) -> np.ndarray:
        return choices.members[nearest_in_group(queries, rows, self.cells.centers, choices, homes, self.n_probes)]

    def _search(self, queries: Points, rows: np.ndarray, choices: Groups, homes: np.ndarray, k: int) -> np.ndarray:
        found = np.empty((len(rows), k), np.int32)

        def search(start: int, stop: int) -> None:
            block = queries.compact(rows[start:stop])
            probes = self._probes(*block, choices, homes[start:stop])
            found[start:stop] = nearest_in_cells(*block, self.points, self.cells.cells, probes, k)
            advance(stop / len(rows))

        map_blocks(search, len(rows), task_rows(len(rows), min(_TASK_ROWS, _TASK_PROBES // self.n_probes)))
        return found


def plan_cells(points: Points, rows: np.ndarray, sample: Sample, recall: float, rng: np.random.Generator) -> Index:
    """The cheapest index that meets `recall`: an exact one if cells would save little."""
    for cells, choices in _layouts(points, rows, rng):
        ranked, ranks = _rank_cells(cells, choices, points, sample)
        reach = ranked.shape[1]
        if reach == len(choices.sizes) or sample.expected(ranks < reach).estimate >= 1 - (1 - recall) / 4:
            break

    counts = range(reach + 1)
    n_probes = bisect_left(counts, True, lo=1, key=lambda count: sample.expected(ranks < count).lower_bound >= recall)
    if n_probes > reach or cells.cells.sizes[ranked[:, :n_probes]].sum(axis=1).mean() > _WORTHWHILE_SHARE * len(rows):
        return Index(points, cells.cells.members)
    return CellIndex(points, cells.cells.members, cells, n_probes, choices)


def _layouts(points: Points, rows: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[Partition, Groups]]:
    """Cells, and the nearby cells that each one's rows may probe, which take in ever more of the data.

    Choosing among thousands of cells would cost more than searching them, so past a point the cells grow instead.
    """
    cell_rows = _CELL_ROWS
    while True:
        cells = partition(points, rows, cell_rows, rng)
        least = min(2 * len(cells.cells.sizes) ** 0.5, _REACHES[-1])  # two regions' worth; less seldom does
        for reach in _REACHES[bisect_left(_REACHES, least) :]:
            yield cells, cells.nearby(reach)
        cell_rows *= 4


def _rank_cells(cells: Partition, choices: Groups, points: Points, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """The cells in the order that each sampled row would probe them, and where each true neighbor's cell comes."""
    home, reach = np.empty(points.X.shape[0], np.int32), int(choices.sizes[0])
    home[cells.cells.members] = cells.homes()
    ranked = choices.members[nearest_in_group(points, sample.rows, cells.centers, choices, home[sample.rows], reach)]
    ranks, rank_of_cell = np.empty_like(sample.neighbor_rows), np.empty(len(choices.sizes), np.int32)
    for sampled, order in enumerate(ranked):
        rank_of_cell[:] = reach
        rank_of_cell[order] = np.arange(reach)
        ranks[sampled] = rank_of_cell[home[sample.neighbor_rows[sampled]]]
    return ranked, ranks
