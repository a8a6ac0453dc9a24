"""Blocks of column vectors, laid out so that one row of a block is one SIMD vector."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sslgraph.core.lanes import LANES, Width

BLOCK_ROWS = 16_384
"""Rows in one task of a pass over a block."""
_CACHE_LINE = 64
_WIDTHS = 2, 4, 6, 8, 10, 12, LANES


def new_block(n_rows: int, n_columns: int, dtype: Any = np.float32) -> np.ndarray:
    """Zeros for up to `LANES` columns, padded to a width that takes one or two vector loads."""
    return aligned_zeros((n_rows, next(width for width in _WIDTHS if width >= n_columns)), dtype)


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    """Zeros that start on a cache line. numpy promises 16 bytes only, which would split every vector load."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + _CACHE_LINE, np.uint8)
    skip = -memory.__array_interface__["data"][0] % _CACHE_LINE
    return memory[skip : skip + n_bytes].view(dtype).reshape(shape)


def width_of(block: np.ndarray) -> Width:
    return (0,) * block.shape[1]


def column_groups(n_columns: int) -> Iterator[slice]:
    """Columns in groups that each fit one block."""
    return (slice(start, min(start + LANES, n_columns)) for start in range(0, n_columns, LANES))
