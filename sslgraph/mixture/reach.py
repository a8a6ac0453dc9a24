"""Rows that lie far beyond everything labeled.

A Gaussian stretches to cover whatever it is given, so one wild row, or a far cluster that has no label, would spoil a
class. Such rows are recognized by a wide gap in the rows' distances to the nearest class, and left out of the fit.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from sslgraph.core.features import Matrix
from sslgraph.linalg.groups import starts_of
from sslgraph.mixture.gaussian import Metric, densify
from sslgraph.mixture.passes import Rows, block_rows, fill_rows, spread_rows

_GAP = 3.0
"""The ratio of two consecutive distances that makes a gap."""
_SAMPLE_ROWS = 4096
_FEWEST_ROWS = 16
"""Among fewer rows, gaps come by chance."""
_CANDIDATES = 15
_STRAY_SHARE = 0.001


def far_rows(rows: Rows, known_means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """True for each row beyond the first gap that has no labels behind it, or nothing but strays.

    `known_means` are those of an earlier fit, if any, and count as classes too.
    """
    X, n_rows = rows.X, len(rows.codes)
    centers = np.vstack([known_means, *_class_centers(rows, rng)])
    offsets = centers - centers[0]
    scales = np.full_like(offsets, 1 / (np.abs(offsets).max() or 1))  # keeps the squares within float32
    metric, step = Metric(centers[0], offsets, np.empty((0, 0, 0), X.dtype), scales), block_rows(X, len(centers))

    def distances(block: Matrix) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            squares = np.ascontiguousarray(metric.squared_distances(block).T).min(axis=0)
        return np.sqrt(np.nan_to_num(squares, nan=np.inf).clip(0))

    def measure(chosen: np.ndarray) -> np.ndarray:
        return fill_rows(lambda part: distances(X[part]), chosen, step, np.empty(len(chosen)))

    size = min(_SAMPLE_ROWS, n_rows)
    radius = _radius(measure(spread_rows(n_rows, size, rng, 0, size)), measure(rows.labeled))
    return fill_rows(lambda block: distances(block) > radius, X, step, np.empty(n_rows, dtype=bool))


def _radius(sample: np.ndarray, labeled: np.ndarray) -> float:
    ordered = np.unique(sample[sample > 0])
    bounds = _GAP * ordered
    before_gap = np.append(ordered[1:], np.inf) > bounds
    n_behind = len(sample) - np.searchsorted(np.sort(sample), bounds, side="right")
    second_farthest, farthest = np.sort(np.append(labeled, [0, 0]))[-2:]
    stray = (n_behind <= max(1, _STRAY_SHARE * len(sample))) & (bounds >= second_farthest)
    unlabeled = (bounds >= farthest) & (n_behind <= 0.9 * len(sample))
    found = before_gap & (stray | unlabeled) & (np.arange(1, len(ordered) + 1) >= _FEWEST_ROWS)
    return float(bounds[found][0]) if found.any() else np.inf


def _class_centers(rows: Rows, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """One labeled row of each class: a middling one, since a stray would be no center."""
    if len(rows.labeled) == 0:
        return
    shuffled = rng.permutation(rows.labeled)
    classes = rows.codes[shuffled]
    listed = [shuffled[:_CANDIDATES], *(shuffled[classes == code][:_CANDIDATES] for code in np.unique(classes))]
    X = rows.X[np.concatenate(listed)]  # at once, since on Dask each visit is a round trip
    blocks = (densify(X[start:stop]) for start, stop in pairwise(starts_of(np.array([len(some) for some in listed]))))
    middle = np.median(next(blocks).astype(np.float64), axis=0)
    for candidates in blocks:
        yield candidates[np.argsort(np.abs(candidates - middle).sum(axis=1))[(len(candidates) - 1) // 2]]
