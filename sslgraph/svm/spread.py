"""Where the rows lie and how far they spread, which sets the default costs and preconditions the solver."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sslgraph.core.errors import InputError
from sslgraph.core.executor import map_rows
from sslgraph.core.features import Matrix
from sslgraph.core.rows import BLOCK_VALUES, values_per_row
from sslgraph.linalg.product_views import products_of

_FAR = 10.0  # times the distance from the mean within which nine rows in ten lie
_MAX_PASSES = 4
_MAX_RANGE = 1e60  # costs and curvatures hold its fourth power


@dataclass(frozen=True)
class Spread:
    mean: np.ndarray
    variances: np.ndarray
    ranges: np.ndarray

    def scaled(self, factors: np.ndarray) -> "Spread":
        return Spread(self.mean * factors, self.variances * np.square(factors), self.ranges * factors)


def measure_spread(X: Matrix, rows: np.ndarray) -> Spread:
    """Of these rows, less any that are so far from the rest that they alone would decide it."""
    block_rows = int(max(BLOCK_VALUES, 8 * X.shape[1]) / values_per_row(X) * X.shape[0] / len(rows)) + 1
    products, near = products_of(X), np.zeros(X.shape[0], bool)
    near[rows] = True
    for passes_left in reversed(range(_MAX_PASSES)):
        rows = np.flatnonzero(near)
        mean = products.take(rows).transposed_times(np.ones((len(rows), 1)))[:-1, 0] / len(rows)
        blocks = map_rows(_summarize, X, block_rows, mean, along=[near])
        by_row, by_column, lows, highs = zip(*blocks, strict=True)
        distances, ranges = np.concatenate(by_row), np.max(highs, axis=0).astype(np.float64) - np.min(lows, axis=0)
        if ranges.max() > _MAX_RANGE or 0 < ranges.max() < 1 / _MAX_RANGE:
            raise InputError(
                f"The widest column of X spans {ranges.max():.3g}, but the SVM's limits are {1 / _MAX_RANGE:g} "
                f"and {_MAX_RANGE:g}. Rescale the features."
            )
        far = distances > _FAR**2 * np.quantile(distances, 0.9)
        if not far.any() or not passes_left:
            break
        near[rows[far]] = False
    return Spread(mean, (ranges > 0) * np.sum(by_column, axis=0) / len(rows), ranges)


def _summarize(X: Matrix, near: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, ...]:
    """Of the `near` rows: the squared deviations summed over each row and each column, and each column's extremes."""
    X = X if near.all() else X[near]
    if isinstance(X, np.ndarray):
        deviations = X - mean
        by_row, by_column = (np.einsum(f"ij,ij->{axis}", deviations, deviations) for axis in "ij")
        return by_row, by_column, X.min(axis=0, initial=np.inf), X.max(axis=0, initial=-np.inf)
    columns = X.indices.astype(np.intp)
    centers, n_zeros = mean[columns], X.shape[0] - np.bincount(columns, minlength=len(mean))
    squares = np.square(X.data - centers)
    beyond_zeros = sp.csr_array((squares - np.square(centers), X.indices, X.indptr), shape=X.shape).sum(axis=1)
    by_column = np.bincount(columns, squares, len(mean)) + n_zeros * np.square(mean)
    low = np.where(n_zeros > 0, 0, np.inf).astype(X.dtype)
    high = -low
    np.minimum.at(low, columns, X.data)
    np.maximum.at(high, columns, X.data)
    return np.maximum(beyond_zeros + np.square(mean).sum(), 0), by_column, low, high
