"""The one check of a feature matrix. Code behind it sees three layouts only, and never writes to any."""

import re
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from sslgraph.core.errors import InputError
from sslgraph.core.executor import map_rows
from sslgraph.core.mapped import spool
from sslgraph.core.partitioned import Partitioned, is_dask_array

Matrix: TypeAlias = np.ndarray | sp.csr_array
"""C-ordered, or CSR with sorted indices and no repeats, or `Partitioned`. Values are finite, and float32 or float64."""

MAX_ROWS = 2**31 - 1
_BLOCK_VALUES = 1 << 18
_SPOOLED_VALUES = 1 << 24


def check_features(X: Any, name: str = "X") -> Matrix:
    """`X` as a `Matrix`. Values are copied only if their type or layout must change, a large map's to a file."""
    if isinstance(X, Partitioned):
        return X
    try:
        X = _partitioned(X) if is_dask_array(X) else _local(X, name)
    except ValueError as error:
        reason = re.sub(r":?\n(array=)?\[.*\]\.?\n", ". ", str(error), flags=re.DOTALL)  # the values that it prints
        raise InputError(f"{name} is not a matrix of numbers with a row for each point. {reason}") from None
    if max(X.shape) > MAX_ROWS:
        raise InputError(f"{name} has shape {X.shape}, but the limit is {MAX_ROWS:,} rows or columns.")
    if found := first_value(X, _not_finite):
        value, row, column = found
        kind = "NaN" if np.isnan(value) else "infinity"
        raise InputError(f"{name} holds {kind} at row {row}, column {column}. Fill or drop such values first.")
    return X


def check_local(X: Any, what: str) -> None:
    if isinstance(X, Partitioned) or is_dask_array(X):
        raise InputError(f"A Dask array can hold features, but not {what}. Pass a SciPy sparse matrix.")


def first_value(X: Any, test: Callable[[np.ndarray], np.ndarray]) -> tuple[float, int, int] | None:
    """The first stored value of a `Matrix` that passes `test`, with its row and column."""
    values, skipped = X.data[:, None] if sp.issparse(X) else X, 0
    for size, place, value in map_rows(_first_in_block, values, max(1, _BLOCK_VALUES // values.shape[1]), test):
        if value is not None:
            row, column = divmod(skipped + place, values.shape[1])
            if sp.issparse(X):
                row, column = int(np.searchsorted(X.indptr, row, side="right")) - 1, X.indices[row]
            return value, row, column
        skipped += size
    return None


def float_type(dtype: Any) -> np.dtype:
    """The type in which features of type `dtype` are held."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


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


def _local(X: Any, name: str) -> Matrix:
    is_mapped = isinstance(X, np.memmap)
    if sp.issparse(X) and X.format in ("csr", "csc"):  # scipy's own conversions trust the indices
        type(X)((X.data, X.indices, X.indptr), shape=X.shape).check_format()
    if isinstance(X, np.ndarray):  # scikit-learn refuses a np.matrix, and would read the values under a mask
        X = np.ma.filled(X.astype(np.float64), np.nan) if np.ma.is_masked(X) else np.asarray(X)
    X = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name=name)
    dtype = float_type(X.dtype)
    if sp.issparse(X):
        return _canonical(X.astype(dtype, copy=False))
    if is_mapped and X.size > _SPOOLED_VALUES and not (X.dtype == dtype and X.flags.c_contiguous):
        return spool(X, dtype)
    return read_only(X, dtype)


def _partitioned(X: Any) -> Any:
    if np.isnan(X.shape).any():
        X = X.copy().compute_chunk_sizes()
    if X.ndim != 2 or X.size == 0 or X.dtype.kind not in "biuf":
        raise ValueError(f"It has shape {X.shape} and type {X.dtype}.")
    if not isinstance(X._meta, np.ndarray):
        raise ValueError("A Dask array must have dense NumPy chunks. Pass a sparse matrix as it is.")
    return Partitioned(X.astype(float_type(X.dtype)))


def _not_finite(values: np.ndarray) -> np.ndarray:
    return ~np.isfinite(values)


def _first_in_block(block: np.ndarray, test: Callable[[np.ndarray], np.ndarray]) -> tuple[int, int, float | None]:
    passed = test(block).reshape(-1)
    place = int(passed.argmax())
    return block.size, place, block.flat[place] if passed[place] else None
