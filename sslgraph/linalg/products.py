"""A feature matrix, dense or CSR, times a block of columns, and its transpose likewise.

Up to `MAX_COLUMNS` columns share one pass over a run of rows, as one SIMD vector. Sums are taken in the block's
precision, whatever the matrix's own. Only a few widths are compiled, and a block is copied to `padded_width`.
"""

from collections.abc import Callable
from copy import copy
from typing import Self

import numpy as np

from sslgraph.core.executor import map_blocks
from sslgraph.core.features import Matrix, csr_parts, read_only
from sslgraph.core.jit import kernel
from sslgraph.core.lanes import Width, load, store, total, zeros
from sslgraph.core.rows import BLOCK_VALUES
from sslgraph.linalg.blocks import aligned_zeros

MAX_COLUMNS = 32
_WIDTHS = 0, 1, 4, 8, 12, 16, 20, 24, MAX_COLUMNS
_MAX_PARTIAL_SUMS = 64


def padded_width(n_columns: int) -> int:
    left = n_columns % MAX_COLUMNS
    return n_columns - left + next(width for width in _WIDTHS if width >= left)


class FeatureProducts:
    """Products with `X`. Results have the type of the block."""

    def __init__(self, X: Matrix) -> None:
        self.n_features, self._rows = X.shape[1], np.arange(X.shape[0], dtype=np.int32)
        dense = isinstance(X, np.ndarray)
        self._parts = (read_only(X),) if dense else csr_parts(X)
        self._forward, self._backward = (_dense_times, _dense_back) if dense else (_sparse_times, _sparse_back)
        self._row_values = self._parts[-1].size / max(X.shape[0], 1) + 4

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, rows: np.ndarray) -> Self:
        """Products with `X[rows]`, which is not copied."""
        subset = copy(self)
        subset._rows = self._rows[rows]
        return subset

    def times(self, block: np.ndarray, shift: np.ndarray | None = None) -> np.ndarray:
        """`X @ block + shift`, where `shift` has one value for each column."""
        padded = _padded(block)
        added = np.zeros(padded.shape[1], block.dtype) if shift is None else _padded(shift)
        result = np.empty((len(self), padded.shape[1]), block.dtype)

        def task(start: int, stop: int) -> None:
            self._run(self._forward, start, stop, padded, added, result[start:stop])

        map_blocks(task, len(self), self._task_rows(block))
        return np.ascontiguousarray(result[:, : block.shape[1]])

    def transposed_times(self, block: np.ndarray) -> np.ndarray:
        """`X.T @ block`, followed by one more row with the sums of the block's columns."""
        padded = _padded(block)
        return self._sum_over_rows(padded, lambda start, stop: padded[start:stop])[:, : block.shape[1]]

    def gram_times(self, block: np.ndarray, shift: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """`transposed_times(weights * times(block, shift))` of padded arrays, with the matrix read from memory once."""

        def weighted(start: int, stop: int) -> np.ndarray:
            outputs = np.empty((stop - start, block.shape[1]), block.dtype)
            self._run(self._forward, start, stop, block, shift, outputs)
            return np.multiply(outputs, weights[start:stop], out=outputs)

        return self._sum_over_rows(block, weighted)

    def _task_rows(self, block: np.ndarray) -> int:
        """Column groups take turns in the cache, so each turn has to use a group's values many times."""
        turn = 20 * self.n_features if block.shape[1] > MAX_COLUMNS else 0
        return max(4, int(max(BLOCK_VALUES, turn) / self._row_values))

    def _run(self, task: Callable[..., None], start: int, stop: int, block: np.ndarray, *arrays: np.ndarray) -> None:
        for first in range(0, block.shape[1], MAX_COLUMNS):
            width = (0,) * min(block.shape[1] - first, MAX_COLUMNS)
            task(*self._parts, self._rows[start:stop], first, width, block, *arrays)

    def _sum_over_rows(self, like: np.ndarray, factors: Callable[[int, int], np.ndarray]) -> np.ndarray:
        def task(first: int, last: int) -> np.ndarray:
            sums = aligned_zeros((self.n_features + 1, like.shape[1]), like.dtype)
            for start in range(first, last, step := self._task_rows(like)):
                stop = min(start + step, last)
                self._run(self._backward, start, stop, factors(start, stop), sums)
            return sums

        # A task clears and returns sums of its own, so it must do several times that much work.
        least_values = max(16 * self.n_features, 16 * BLOCK_VALUES / (like.shape[1] + 3), 1024 * self._row_values)
        n_tasks = 2 ** int(np.log2(min(max(len(self) * self._row_values / least_values, 1), _MAX_PARTIAL_SUMS)))
        result, *others = map_blocks(task, len(self), max(1, -(-len(self) // n_tasks))) or [task(0, 0)]

        def add(start: int, stop: int) -> None:
            for other in others:
                result[start:stop] += other[start:stop]

        map_blocks(add, len(result) if others else 0, max(1, BLOCK_VALUES // like.shape[1]))
        return result


def _padded(block: np.ndarray) -> np.ndarray:
    n_columns = block.shape[-1]
    if n_columns == padded_width(n_columns):
        return np.require(block, requirements=["C", "W"])
    padded = np.zeros((*block.shape[:-1], padded_width(n_columns)), block.dtype)
    padded[..., :n_columns] = block
    return padded


@kernel
def _sparse_times(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    rows: np.ndarray,
    first: int,
    width: Width,
    block: np.ndarray,
    shift: np.ndarray,
    out: np.ndarray,
) -> None:
    for i in range(len(rows)):
        at, stop = np.uint64(indptr[rows[i]]), np.uint64(indptr[rows[i] + 1])  # unsigned, so never wrapped around
        even, odd, one = load(shift, first, width), zeros(block, width), np.uint64(1)
        while at + one < stop:  # two sums, so that each waits less for its last addition
            even += data[at] * load(block, (indices[at], first), width)
            odd += data[at + one] * load(block, (indices[at + one], first), width)
            at += one + one
        if at < stop:
            even += data[at] * load(block, (indices[at], first), width)
        store(out, (i, first), even + odd)


@kernel
def _sparse_back(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    rows: np.ndarray,
    first: int,
    width: Width,
    block: np.ndarray,
    sums: np.ndarray,
) -> None:
    totals = load(sums, (len(sums) - 1, first), width)
    for i in range(len(rows)):
        factors = load(block, (i, first), width)
        if total(factors * factors) == 0:  # as most are, among many classes
            continue
        totals += factors
        for at in range(np.uint64(indptr[rows[i]]), np.uint64(indptr[rows[i] + 1])):
            feature = (indices[at], first)
            store(sums, feature, load(sums, feature, width) + data[at] * factors)
    store(sums, (len(sums) - 1, first), totals)


@kernel
def _dense_times(
    X: np.ndarray, rows: np.ndarray, first: int, width: Width, block: np.ndarray, shift: np.ndarray, out: np.ndarray
) -> None:
    last = len(rows) - 1
    if len(width) == 1 and block.shape[1] == 1:  # the compiler vectorizes along the features instead
        for i in range(len(rows)):
            row, output = X[rows[i]], shift[0]
            for j in range(len(row)):
                output += row[j] * block[j, 0]
            out[i, 0] = output
        return
    for i in range(0, len(rows), 4):  # four rows share each load of the block; the last row fills a short tile
        i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        x0, x1, x2, x3 = X[rows[i]], X[rows[i1]], X[rows[i2]], X[rows[i3]]
        sum0 = sum1 = sum2 = sum3 = load(shift, first, width)
        for j in range(len(x0)):
            weights = load(block, (j, first), width)
            sum0 += x0[j] * weights
            sum1 += x1[j] * weights
            sum2 += x2[j] * weights
            sum3 += x3[j] * weights
        store(out, (i, first), sum0)
        store(out, (i1, first), sum1)
        store(out, (i2, first), sum2)
        store(out, (i3, first), sum3)


@kernel
def _dense_back(X: np.ndarray, rows: np.ndarray, first: int, width: Width, block: np.ndarray, sums: np.ndarray) -> None:
    last, totals = len(rows) - 1, (len(sums) - 1, first)
    for i in range(0, len(rows), 4):
        i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        x0, x1, x2, x3 = X[rows[i]], X[rows[i1]], X[rows[i2]], X[rows[i3]]
        f0, f1 = load(block, (i, first), width), load(block, (i1, first), width) * (i1 - i)
        f2, f3 = load(block, (i2, first), width) * (i2 - i1), load(block, (i3, first), width) * (i3 - i2)
        store(sums, totals, load(sums, totals, width) + f0 + f1 + f2 + f3)
        if len(width) == 1 and block.shape[1] == 1:
            g0, g1, g2, g3 = total(f0), total(f1), total(f2), total(f3)
            for j in range(len(x0)):
                sums[j, 0] += x0[j] * g0 + x1[j] * g1 + x2[j] * g2 + x3[j] * g3
            continue
        for j in range(len(x0)):
            at = (j, first)
            store(sums, at, load(sums, at, width) + x0[j] * f0 + x1[j] * f1 + x2[j] * f2 + x3[j] * f3)
