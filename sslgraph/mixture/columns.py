"""What labeled and unlabeled rows together say about each column."""

from dataclasses import dataclass

import numpy as np

from sslgraph.core.errors import InputError
from sslgraph.core.features import Matrix
from sslgraph.mixture.gaussian import centered_moments, densify
from sslgraph.mixture.model import IGNORED
from sslgraph.mixture.passes import Batch, Rows, block_rows, stream

_SAMPLE_ROWS = 8192
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Columns:
    mean: np.ndarray
    variance: np.ndarray
    """Positive. A constant column takes the mean of the others'."""
    tails: np.ndarray
    """Kurtosis over a Gaussian's, and at least 1. It is large for a column that is rarely set."""
    constant: np.ndarray

    @classmethod
    def of(cls, rows: Rows, rng: np.random.Generator) -> "Columns":
        sample = rows.pooled_batch(_SAMPLE_ROWS, rng)
        pivot = densify(rows.X[rows.labeled[:1]])[0].astype(np.float64)
        mean, variance = _mean_and_variance(rows.X, sample, pivot)
        if (flat := variance == 0).any() and sample.size < len(rows.codes):
            whole = _mean_and_variance(rows.X, rows.pooled_batch(len(rows.codes), rng), pivot)
            mean[flat], variance[flat] = whole[0][flat], whole[1][flat]
        constant = variance == 0
        variance[constant] = 1 if constant.all() else variance[~constant].mean()

        def fourth_powers(X: Matrix, codes: np.ndarray) -> np.ndarray:
            return _fourth_powers(X[codes != IGNORED], mean, variance)

        kurtosis = sum(stream(fourth_powers, sample, block_rows(rows.X, 1), mean.nbytes)) / np.float64(sample.size)
        unseen = np.where(flat & ~constant, sample.size, 0)  # rarer than one row of the sample
        return cls(mean, variance, np.maximum(np.maximum(kurtosis, unseen) / 3, 1), constant)


def _mean_and_variance(X: Matrix, batch: Batch, pivot: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    def powers(X: Matrix, codes: np.ndarray) -> np.ndarray:
        weights = (codes != IGNORED).astype(np.float64)[:, None]
        return np.vstack([np.full_like(pivot, weights.sum()), *centered_moments(X, pivot, weights)])

    with np.errstate(over="ignore", invalid="ignore"):
        n_rows, sums, squares = np.asarray(sum(stream(powers, batch, block_rows(X, 1), 3 * pivot.nbytes)))
        variance = squares / n_rows - np.square(sums / n_rows)
    if not np.isfinite(variance).all():
        raise InputError(f"Column {np.argmin(np.isfinite(variance))} has values too large to square. Scale it down.")
    if not isinstance(X, np.ndarray):  # sparse sums are centered afterwards, which leaves a trace of a constant
        variance[variance < _ROUNDING * np.square(pivot)] = 0
    return pivot + sums / n_rows, np.maximum(variance, 0)


def _fourth_powers(X: Matrix, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    if isinstance(X, np.ndarray):
        squares = np.square(X - mean) / variance
        return np.einsum("ij,ij->j", squares, squares)
    stored = np.square(np.square(X.data - mean[X.indices]) / variance[X.indices])
    n_zeros = X.shape[0] - np.bincount(X.indices, minlength=len(mean))
    return np.bincount(X.indices, stored, len(mean)) + n_zeros * np.square(np.square(mean) / variance)
