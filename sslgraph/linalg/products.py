"""A feature matrix, dense or CSR, times a block of a few columns, and its transpose likewise.

All columns share one pass over the matrix, as one SIMD vector. Sums are taken in the block's precision, whatever the
matrix's own. Each width is compiled once, so pad blocks to `padded_width` and keep them to `MAX_COLUMNS`.
"""

from collections.abc import Callable
from copy import copy
from typing import Self

import numpy as np

from sslgraph.core.executor import map_blocks
from sslgraph.core.features import Matrix, csr_parts, read_only
from sslgraph.core.jit import kernel
from sslgraph.core.lanes import Width, load, store, total, zeros
from sslgraph.linalg.blocks import aligned_zeros, width_of

MAX_COLUMNS = 32
_WIDTHS = 1, 4, 8, 12, 16, 20, 24, MAX_COLUMNS
_TASK_VALUES = 1 << 18  # of the matrix: enough to outweigh a call, and few enough to stay in the cache
_MAX_PARTIAL_SUMS = 64


def padded_width(n_columns: int) -> int:
    return next((width for width in _WIDTHS if width >= n_columns), n_columns)


class FeatureProducts:
    """Products with `X`. Blocks are C-ordered and writable, and results have their type."""

    def __init__(self, X: Matrix) -> None:
        self.n_features, self._rows = X.shape[1], np.arange(X.shape[0], dtype=np.int32)
        dense = isinstance(X, np.ndarray)
        self._parts = (read_only(X),) if dense else csr_parts(X)
        self._forward, self._backward = (_dense_times, _dense_back) if dense else (_sparse_times, _sparse_back)
        self._row_values = self._parts[-1].size / max(X.shape[0], 1) + 4
        self._task_rows = max(4, int(_TASK_VALUES / self._row_values))

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, rows: np.ndarray) -> Self:
        """Products with `X[rows]`, which is not copied."""
        subset = copy(self)
        subset._rows = self._rows[rows]
        return subset

    def times(self, block: np.ndarray, shift: np.ndarray | None = None, out: np.ndarray | None = None) -> np.ndarray:
        """`X @ block + shift`, where `shift` has one value for each column."""
        result = np.empty((len(self), block.shape[1]), block.dtype) if out is None else out
        added = np.zeros(block.shape[1], block.dtype) if shift is None else shift

        def task(start: int, stop: int) -> None:
            self._forward(*self._parts, self._rows[start:stop], block, added, width_of(block), result[start:stop])

        map_blocks(task, len(self), self._task_rows)
        return result

    def transposed_times(self, block: np.ndarray) -> np.ndarray:
        """`X.T @ block`, followed by one more row with the sums of the block's columns."""
        return self._sum_over_rows(block, lambda start, stop: block[start:stop])

    def gram_times(self, block: np.ndarray, shift: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """`transposed_times(weights * times(block, shift))`, with the matrix read from memory once."""

        def weighted(start: int, stop: int) -> np.ndarray:
            outputs = np.empty((stop - start, block.shape[1]), block.dtype)
            self._forward(*self._parts, self._rows[start:stop], block, shift, width_of(block), outputs)
            return np.multiply(outputs, weights[start:stop], out=outputs)

        return self._sum_over_rows(block, weighted)

    def _sum_over_rows(self, like: np.ndarray, factors: Callable[[int, int], np.ndarray]) -> np.ndarray:
        def task(first: int, last: int) -> np.ndarray:
            sums = aligned_zeros((self.n_features + 1, like.shape[1]), like.dtype)
            for start in range(first, last, self._task_rows):
                stop = min(start + self._task_rows, last)
                self._backward(*self._parts, self._rows[start:stop], factors(start, stop), width_of(like), sums)
            return sums

        # A task clears and returns sums of its own, so it must do several times that much work.
        worthwhile = len(self) * self._row_values / max(4 * self.n_features, _TASK_VALUES / (like.shape[1] + 3))
        n_tasks = 2 ** int(np.log2(min(max(worthwhile / 4, 1), _MAX_PARTIAL_SUMS)))
        result, *others = map_blocks(task, len(self), max(1, -(-len(self) // n_tasks))) or [task(0, 0)]

        def add(start: int, stop: int) -> None:
            for other in others:
                result[start:stop] += other[start:stop]

        map_blocks(add, len(result), _TASK_VALUES // like.shape[1])
        return result


@kernel
def _sparse_times(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    rows: np.ndarray,
    block: np.ndarray,
    shift: np.ndarray,
    width: Width,
    out: np.ndarray,
) -> None:
    for i in range(len(rows)):
        at, stop = np.uint64(indptr[rows[i]]), np.uint64(indptr[rows[i] + 1])  # unsigned, so never wrapped around
        even, odd, one = load(shift, 0, width), zeros(block, width), np.uint64(1)
        while at + one < stop:  # two sums, so that each waits less for its last addition
            even += data[at] * load(block, (indices[at], 0), width)
            odd += data[at + one] * load(block, (indices[at + one], 0), width)
            at += one + one
        if at < stop:
            even += data[at] * load(block, (indices[at], 0), width)
        store(out, (i, 0), even + odd)


@kernel
def _sparse_back(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    rows: np.ndarray,
    block: np.ndarray,
    width: Width,
    sums: np.ndarray,
) -> None:
    totals = load(sums, (len(sums) - 1, 0), width)
    for i in range(len(rows)):
        factors = load(block, (i, 0), width)
        totals += factors
        for at in range(np.uint64(indptr[rows[i]]), np.uint64(indptr[rows[i] + 1])):
            feature = (indices[at], 0)
            store(sums, feature, load(sums, feature, width) + data[at] * factors)
    store(sums, (len(sums) - 1, 0), totals)


@kernel
def _dense_times(
    X: np.ndarray, rows: np.ndarray, block: np.ndarray, shift: np.ndarray, width: Width, out: np.ndarray
) -> None:
    last = len(rows) - 1
    if len(width) == 1:  # the compiler vectorizes along the features instead
        for i in range(len(rows)):
            row, output = X[rows[i]], shift[0]
            for j in range(len(row)):
                output += row[j] * block[j, 0]
            out[i, 0] = output
        return
    for i in range(0, len(rows), 4):  # four rows share each load of the block; the last row fills a short tile
        i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        x0, x1, x2, x3 = X[rows[i]], X[rows[i1]], X[rows[i2]], X[rows[i3]]
        sum0 = sum1 = sum2 = sum3 = load(shift, 0, width)
        for j in range(len(x0)):
            weights = load(block, (j, 0), width)
            sum0 += x0[j] * weights
            sum1 += x1[j] * weights
            sum2 += x2[j] * weights
            sum3 += x3[j] * weights
        store(out, (i, 0), sum0)
        store(out, (i1, 0), sum1)
        store(out, (i2, 0), sum2)
        store(out, (i3, 0), sum3)


@kernel
def _dense_back(X: np.ndarray, rows: np.ndarray, block: np.ndarray, width: Width, sums: np.ndarray) -> None:
    last, totals = len(rows) - 1, (len(sums) - 1, 0)
    for i in range(0, len(rows), 4):
        i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        x0, x1, x2, x3 = X[rows[i]], X[rows[i1]], X[rows[i2]], X[rows[i3]]
        f0, f1 = load(block, (i, 0), width), load(block, (i1, 0), width) * (i1 - i)
        f2, f3 = load(block, (i2, 0), width) * (i2 - i1), load(block, (i3, 0), width) * (i3 - i2)
        store(sums, totals, load(sums, totals, width) + f0 + f1 + f2 + f3)
        if len(width) == 1:
            g0, g1, g2, g3 = total(f0), total(f1), total(f2), total(f3)
            for j in range(len(x0)):
                sums[j, 0] += x0[j] * g0 + x1[j] * g1 + x2[j] * g2 + x3[j] * g3
            continue
        for j in range(len(x0)):
            store(sums, (j, 0), load(sums, (j, 0), width) + x0[j] * f0 + x1[j] * f1 + x2[j] * f2 + x3[j] * f3)
