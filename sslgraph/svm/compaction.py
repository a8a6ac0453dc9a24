"""Fewer columns for wide sparse data, on which the SVM has the same minimum.

The solver's vectors have a value for every column, and with few rows those cost far more than the products do. But a
column that no row uses gets no weight, and the columns that one row alone uses get weights in proportion to its values.
"""

import numpy as np
import scipy.sparse as sp

from sslgraph.core.features import Matrix

_WORTHWHILE_SHARE = 0.75
_MOST_VALUES_A_COLUMN = 32


def compacting_basis(X: Matrix, factors: np.ndarray | None) -> sp.csr_array | None:
    """`factors` times orthonormal columns that span the rows of `X * factors`. None if they would be hardly fewer."""
    n_columns = X.shape[1]
    if not sp.issparse(X) or X.size > _MOST_VALUES_A_COLUMN * n_columns:
        return None
    factors = np.ones(n_columns) if factors is None else factors
    entries = X.tocoo()
    entries.eliminate_zeros()
    users = np.bincount(entries.col, minlength=n_columns)
    shared, is_own = np.flatnonzero(users > 1), users[entries.col] == 1
    own = entries.col[is_own]
    _, firsts, merged = np.unique(entries.row[is_own], return_index=True, return_inverse=True)
    width = len(shared) + len(firsts)
    if not 0 < width < _WORTHWHILE_SHARE * n_columns:
        return None
    values = entries.data[is_own] * factors[own]
    values /= np.hypot.reduceat(values, firsts)[merged]
    old, new = np.r_[shared, own], np.r_[: len(shared), len(shared) + merged]
    return sp.csr_array((np.r_[np.ones(len(shared)), values] * factors[old], (old, new)), shape=(n_columns, width))
