"""The one check of a feature matrix. Code behind it sees two layouts only, and never writes to either."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from sslgraph.core.errors import InputError
from sslgraph.core.executor import map_blocks

Matrix: TypeAlias = np.ndarray | sp.csr_array
"""C-ordered, or CSR with sorted indices and no repeats. Values are finite, and float32 or float64."""

MAX_ROWS = 2**31 - 1
_BLOCK_VALUES = 1 << 18


def check_features(X: Any, name: str = "X") -> Matrix:
    """`X` as a `Matrix`. Its values are copied only if their type or layout must change."""
    try:
        if sp.issparse(X) and X.format in ("csr", "csc"):  # scipy's own conversions trust the indices
            type(X)((X.data, X.indices, X.indptr), shape=X.shape).check_format()
        X = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name=name)
        X = X.astype(np.float32 if np.can_cast(X.dtype, np.float32) else np.float64, copy=False)
    except ValueError as error:
        raise InputError(f"{name} is not a matrix of numbers with a row for each point. {error}") from None
    if max(X.shape) > MAX_ROWS:
        raise InputError(f"{name} has shape {X.shape}, but the limit is {MAX_ROWS:,} rows or columns.")
    X = _canonical(X) if sp.issparse(X) else read_only(X)
    _check_finite(X, name)
    return X


def read_only(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """numba compiles once for writable arrays and once for read-only ones, so inputs are always the latter."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def csr_parts(X: sp.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`indptr`, `indices` and `data` in the one set of types that kernels are compiled for."""
    return read_only(X.indptr, np.int64), read_only(X.indices, np.int32), read_only(X.data)


def _canonical(X: Any) -> sp.csr_array:
    X = sp.csr_array(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def _check_finite(X: Matrix, name: str) -> None:
    values = X.data if sp.issparse(X) else X.reshape(-1)
    finite = map_blocks(lambda start, stop: np.isfinite(values[start:stop]).all(), len(values), _BLOCK_VALUES)
    if all(finite):
        return
    block = int(np.argmin(finite)) * _BLOCK_VALUES
    first = block + int(np.argmin(np.isfinite(values[block : block + _BLOCK_VALUES])))
    if isinstance(X, np.ndarray):
        row, column = divmod(first, X.shape[1])
    else:
        row, column = int(np.searchsorted(X.indptr, first, side="right")) - 1, X.indices[first]
    found = "NaN" if np.isnan(values[first]) else "infinity"
    raise InputError(f"{name} holds {found} at row {row}, column {column}. Fill or drop such values first.")
