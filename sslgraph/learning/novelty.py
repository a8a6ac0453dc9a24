"""How far each row is from every labeled one."""

from typing import Any

import numpy as np
from scipy.special import expit

from sslgraph.core.executor import map_rows
from sslgraph.core.features import Matrix
from sslgraph.learning.folds import sample_of
from sslgraph.learning.labels import UNLABELED
from sslgraph.neighbors.index import Index
from sslgraph.neighbors.points import Points

_MOST_LABELS = 2048
_BLOCK_ROWS = 16_384
_NOVEL_SPREADS = 3.0


def labeled_index(X: Matrix, metric: str, codes: np.ndarray, rng: np.random.Generator) -> Index | None:
    """The labeled rows, or a sample that has every class. None if under two of them have a place in the space."""
    firsts = np.unique(codes, return_index=True)[1]
    points = Points.of(
        X[np.union1d(sample_of(codes != UNLABELED, _MOST_LABELS, rng), firsts[codes[firsts] >= 0])], metric
    )
    return Index(points, points.placed_rows()) if len(points.placed_rows()) > 1 else None


def distances_to(index: Index | None, X: Matrix) -> np.ndarray:
    """From each row to the nearest of the index's, or infinity where there is no distance."""
    return np.concatenate(map_rows(_nearest_distances, X, _BLOCK_ROWS, index))


def _nearest_distances(block: Matrix, index: Any) -> np.ndarray:
    distances = np.full(block.shape[0], np.inf)
    if index is not None and len(placed := (queries := index.points.like(block)).placed_rows()):
        distances[placed] = index.query(queries, placed, 1)[1][:, 0]
    return distances


def novelty_of(remoteness: np.ndarray) -> np.ndarray:
    """From 0 to 1, and above one half for a row that is far more remote than most.

    What is usual is judged by the nearer half of the rows, which a large unlabeled class leaves alone.
    """
    usable = remoteness[(remoteness > 0) & np.isfinite(remoteness)]
    low, middle = np.quantile(usable, [0.16, 0.5]) if len(usable) else (1, 1)
    spread = max(middle - low, 0.01 * middle)
    return np.where(remoteness > 0, expit((remoteness - middle) / spread - _NOVEL_SPREADS), 0)
