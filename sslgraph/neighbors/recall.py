"""Recall, measured against an exact search for a random sample of rows."""

from dataclasses import dataclass

import numpy as np

from sslgraph.neighbors.index import Index
from sslgraph.neighbors.points import Points

_SAMPLE_ROWS = 600
_STANDARD_ERRORS = 2.5
_TIED = 1 + 1e-6
_TIES_SEEN = 3


@dataclass(frozen=True)
class Recall:
    """The share of listed neighbors that are no farther than the true k-th nearest."""

    estimate: float = 1.0
    lower_bound: float = 1.0
    """Holds with about 99% confidence."""

    @classmethod
    def of(cls, shares: np.ndarray) -> "Recall":
        """From each sampled row's own share. The last term covers a sample that happens to show no miss."""
        margin = _STANDARD_ERRORS * shares.std() / np.sqrt(len(shares)) + 1 / len(shares)
        return cls(float(shares.mean()), float(shares.mean() - margin))


class Sample:
    """Random rows of those that are searched, with their true neighbors."""

    def __init__(self, points: Points, rows: np.ndarray, k: int, rng: np.random.Generator) -> None:
        nodes = np.sort(rng.choice(len(rows), min(_SAMPLE_ROWS, len(rows)), replace=False)).astype(np.int32)
        neighbors, distances = Index(points, rows).neighbors(min(_TIES_SEEN * k, len(rows) - 1), nodes)
        self.k, self.rows, self.neighbor_rows = k, rows[nodes], rows[neighbors]
        self._radius = distances[:, k - 1, None].astype(np.float64) * _TIED
        self._counts = distances <= self._radius

    def measured(self, distances: np.ndarray) -> Recall:
        """The recall of a finished search, from the distances that it lists for `rows`."""
        return Recall.of((distances <= self._radius).mean(axis=1))

    def expected(self, compared: np.ndarray) -> Recall:
        """The recall of a search that would come across those of `neighbor_rows` that are marked in `compared`."""
        return Recall.of(np.minimum((compared & self._counts).sum(axis=1), self.k) / self.k)
