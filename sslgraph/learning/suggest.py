"""Which rows to label next.

A good row to label is typical of many others that are in doubt and far from every label. Picks are made one at a time,
each the row that brings doubtful rows nearest to a label, so they spread out and reach regions that have none.
"""

import numpy as np

from sslgraph.core.features import Matrix
from sslgraph.neighbors.index import Index
from sslgraph.neighbors.points import Points

_NEIGHBORS = 100


def cover(pool: Matrix, metric: str, need: np.ndarray, distances: np.ndarray, n: int) -> np.ndarray:
    """`n` of the rows of `pool`. `distances` are theirs to the nearest label, and `need` is what each counts for."""
    size = len(need)
    near, gaps = Index(Points.of(pool, metric), np.arange(size, dtype=np.int32)).neighbors(min(_NEIGHBORS, size - 1))
    near, gaps = np.column_stack([np.arange(size), near]), np.column_stack([np.zeros(size), gaps])
    gaps[:, 0] = gaps[:, min(1, size - 1)] * SELF
    distances, picks = np.minimum(distances, CAP * gaps[:, -1]), []
    for _ in range(n):
        closer = (
            np.maximum(1 - gaps / np.maximum(distances, 1e-300)[:, None], 0)
            if REL
            else np.maximum(distances[:, None] - gaps, 0)
        )
        gains = np.bincount(near.ravel(), (need[:, None] * closer).ravel(), size)
        gains[picks] = -1
        picks.append(int(gains.argmax()))
        rows, slots = np.nonzero(near == picks[-1])
        distances[rows] = np.minimum(distances[rows], gaps[rows, slots])
    return np.array(picks, dtype=np.intp)


SELF, CAP, REL = 1, 1e9, 0
