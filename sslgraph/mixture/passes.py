"""Passes over chosen rows, on all threads or on Dask's workers, in memory that does not grow with the rows."""

from collections.abc import Callable, Iterator
from operator import iadd
from typing import Any, TypeVar

import numpy as np

from sslgraph.core.executor import map_blocks, thread_count
from sslgraph.core.features import Matrix
from sslgraph.core.partitioned import Partitioned
from sslgraph.core.rows import BLOCK_VALUES, is_thin, take, values_per_row
from sslgraph.mixture.batches import Batch
from sslgraph.mixture.model import Family, Mixture, Statistics, gather

Result = TypeVar("Result")
_WAVE_BYTES = 32 << 20


def block_rows(X: Matrix, n_components: int, densified: bool = False) -> int:
    """Rows in one task: few enough for the cache, but enough to outweigh the making of its (K, d) sums."""
    if densified or not is_thin(X):
        return min(max(BLOCK_VALUES // max(X.shape[1], n_components), 64), 4096)
    return int(min(max(20 * X.shape[1] / values_per_row(X), 4096), 8 * BLOCK_VALUES / n_components))


def expect(mixture: Mixture, batch: Batch) -> tuple[Statistics, float]:
    """The statistics of a batch under the mixture, and its log-likelihood."""
    weight = batch.unlabeled_weight

    def task(X: Matrix, codes: np.ndarray) -> tuple[Statistics, float]:
        responsibilities, likelihood = mixture.responsibilities(X, codes, weight)
        return gather(mixture.family, X, responsibilities), likelihood

    return total(task, batch, mixture.family.block_rows(batch.X), 8 * mixture.family.n_parameters)


def count(family: Family, batch: Batch, n_components: int) -> Statistics:
    """The statistics of a batch whose codes are components."""

    def task(X: Matrix, codes: np.ndarray) -> Statistics:
        return gather(family, X, (codes[:, None] == np.arange(n_components)).astype(np.float64))

    return total(task, batch, family.block_rows(batch.X), 8 * family.n_parameters)


def log_likelihood(mixture: Mixture, batch: Batch) -> float:
    weight, step = batch.unlabeled_weight, mixture.family.block_rows(batch.X)
    return total(lambda X, codes: mixture.responsibilities(X, codes, weight)[1], batch, step, 8)


def total(task: Callable[[Matrix, np.ndarray], Result], batch: Batch, block_rows: int, result_bytes: int) -> Result:
    """The sum of `task(features, codes)` over the blocks, in order. Tuples are added item by item."""
    n_blocks = -(-batch.size // block_rows)
    block_rows = -(-batch.size // n_blocks)  # evened out
    if not isinstance(X := batch.X, Partitioned):
        return _add_up(_stream(task, batch, block_rows, result_bytes))
    blocks = [batch.block(start, min(start + block_rows, batch.size)) for start in range(0, batch.size, block_rows)]
    rows, codes = np.r_[tuple(rows for rows, _ in blocks)], np.concatenate([codes for _, codes in blocks])
    if X.is_few(len(rows)):
        return _total_of_rows(X[rows], np.arange(len(rows)), codes, task, block_rows, result_bytes)
    parts = X.map_parts(_total_of_rows, rows, lambda at: (codes[at], task, block_rows, result_bytes))
    return _add_up(result for _, result in parts)


def _total_of_rows(X: np.ndarray, rows: np.ndarray, codes: np.ndarray, task: Any, *sizes: int) -> Any:
    return total(task, Batch.of(X, rows, codes), *sizes)


def _stream(task: Callable[..., Result], batch: Batch, block_rows: int, result_bytes: int) -> Iterator[Result]:
    """The results of the blocks in order, made a few at a time."""
    wave = block_rows * thread_count() * min(max(_WAVE_BYTES // (result_bytes * thread_count()), 1), 16)

    def run(first: int, start: int, stop: int) -> Result:
        rows, codes = batch.block(first + start, first + stop)
        return task(take(batch.X, rows), codes)

    for first in range(0, batch.size, wave):
        yield from map_blocks(run, min(wave, batch.size - first), block_rows, first)


def _add_up(results: Iterator[Any]) -> Any:
    whole = next(results)
    for more in results:
        whole = tuple(map(iadd, whole, more)) if isinstance(whole, tuple) else iadd(whole, more)
    return whole
