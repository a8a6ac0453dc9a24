"""Products of a block of rows with a table of any width, in float64."""

from collections.abc import Callable

import numpy as np

from sslgraph.core.features import Matrix, csr_parts
from sslgraph.core.jit import kernel
from sslgraph.linalg.products import MAX_COLUMNS, FeatureProducts, padded_width


def product(X: Matrix, table: np.ndarray) -> np.ndarray:
    """`X @ table`."""
    return _by_column_groups(FeatureProducts(X).times, table)


def transposed_product(X: Matrix, weights: np.ndarray) -> np.ndarray:
    """`X.T @ weights`."""
    return _by_column_groups(FeatureProducts(X).transposed_times, weights)[:-1]


def row_totals(X: Matrix) -> np.ndarray:
    """(n, 1) sums of the rows."""
    if isinstance(X, np.ndarray):
        return X.sum(axis=1, dtype=np.float64, keepdims=True)
    indptr, _, data = csr_parts(X)
    totals = np.empty((X.shape[0], 1))
    _add_rows(indptr, data, totals)
    return totals


@kernel
def _add_rows(indptr: np.ndarray, data: np.ndarray, totals: np.ndarray) -> None:
    for row in range(len(totals)):
        values, total = data[indptr[row] : indptr[row + 1]], 0.0
        for entry in range(len(values)):
            total += values[entry]
        totals[row, 0] = total


def _by_column_groups(multiply: Callable[[np.ndarray], np.ndarray], table: np.ndarray) -> np.ndarray:
    parts = []
    for first in range(0, table.shape[1], MAX_COLUMNS):
        group = table[:, first : first + MAX_COLUMNS]
        n_columns = group.shape[1]
        if padding := padded_width(n_columns) - n_columns:
            group = np.hstack([group, np.zeros((len(group), padding))])
        parts.append(multiply(np.ascontiguousarray(group))[:, :n_columns])
    return np.ascontiguousarray(parts[0]) if len(parts) == 1 else np.hstack(parts)
