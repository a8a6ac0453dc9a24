"""Which rows are copies of each other. Searching one of each keeps copies from filling each other's lists."""

from typing import Any

import numpy as np

from sslgraph.core.executor import map_blocks
from sslgraph.core.jit import inline, kernel
from sslgraph.neighbors.points import Points, scale_of

_BLOCK_ROWS = 16_384
_ODD = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)


def first_copies(points: Points) -> np.ndarray:
    """For each row, the first row that is the same point.

    Rows are compared by a 64-bit hash. Among ten million, the chance of any false match is 3 in a million.
    """
    if points.is_partitioned:
        hashes = np.concatenate([part for _, part in points.map_parts(_hashes, np.arange(points.X.shape[0]))])
    else:
        hashes = _hashes(points)
    ordered = np.sort(hashes)
    if (ordered[1:] != ordered[:-1]).all():
        return np.arange(len(hashes), dtype=np.int32)
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    return first.astype(np.int32)[inverse]


def _hashes(points: Points, every_row: np.ndarray | None = None) -> np.ndarray:
    hashes = np.empty(points.X.shape[0], np.uint64)
    map_blocks(_hash_sparse if points.is_sparse else _hash_dense, len(hashes), _BLOCK_ROWS, points.arrays, hashes)
    return hashes


@inline
def _hash_entry(column: int, value: float) -> Any:
    """Zero for a zero of either sign, so that it makes no difference whether one is stored."""
    bits = np.float64(value).view(np.uint64)
    for odd in _ODD:
        bits = (bits ^ (bits >> np.uint64(32))) * odd + np.uint64(column) * _ODD[0]
    bits = (bits ^ (bits >> np.uint64(29))) * _ODD[1]
    return bits ^ (bits >> np.uint64(32)) if value != 0 else np.uint64(0)


@kernel
def _hash_dense(points: Any, hashes: np.ndarray, start: int, stop: int) -> None:
    X, scales = points
    for row in range(start, stop):
        scale, combined = scale_of(scales, row), np.uint64(0)
        for column in range(X.shape[1]):
            combined += _hash_entry(column, X.dtype.type(X[row, column] * scale))
        hashes[row] = combined


@kernel
def _hash_sparse(points: Any, hashes: np.ndarray, start: int, stop: int) -> None:
    indptr, columns, values, scales = points
    for row in range(start, stop):
        scale, combined = scale_of(scales, row), np.uint64(0)
        for entry in range(indptr[row], indptr[row + 1]):
            combined += _hash_entry(columns[entry], values.dtype.type(values[entry] * scale))
        hashes[row] = combined
