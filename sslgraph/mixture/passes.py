"""Passes over chosen rows, on all threads or on Dask's workers, in memory that does not grow with the rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from operator import iadd
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from sslgraph.core.executor import map_blocks, map_rows, thread_count
from sslgraph.core.features import Matrix
from sslgraph.core.partitioned import Partitioned
from sslgraph.learning.labels import UNLABELED
from sslgraph.mixture.model import IGNORED, Family, Mixture, Statistics, gather

Result = TypeVar("Result")
_WAVE_BYTES = 32 << 20
_BLOCK_VALUES = 1 << 18
_DENSE_ENOUGH = 0.25


@dataclass(frozen=True)
class Batch:
    X: Matrix
    size: int
    block: Callable[[int, int], tuple[slice | np.ndarray, np.ndarray]]
    """`block(start, stop)` gives the rows of `X` in that part of the batch, and their codes."""

    @classmethod
    def of(cls, X: Matrix, rows: np.ndarray, codes: np.ndarray) -> "Batch":
        return cls(X, len(rows), lambda start, stop: (rows[start:stop], codes[start:stop]))


@dataclass(frozen=True)
class Rows:
    """What a mixture is fitted to."""

    X: Matrix
    codes: np.ndarray
    """A class, `UNLABELED` or `IGNORED` for each row."""
    n_classes: int
    labeled: np.ndarray
    """The rows whose class is used. Other rows that have one are held out altogether."""
    n_unlabeled: int

    @classmethod
    def of(cls, X: Matrix, codes: np.ndarray, n_classes: int) -> "Rows":
        return cls(X, codes, n_classes, np.flatnonzero(codes >= 0), int(np.count_nonzero(codes == UNLABELED)))

    @cached_property
    def class_counts(self) -> np.ndarray:
        return np.bincount(self.codes[self.labeled], minlength=self.n_classes)

    def component_shares(self, per_class: int) -> np.ndarray:
        """How to divide imaginary rows among the components.

        Equal parts would blur a small class more than a large one, and in many dimensions that alone decides.
        """
        counts = np.maximum(self.class_counts, 1)
        return np.repeat(counts / (counts.sum() * per_class), per_class)

    def batch(self, rows: np.ndarray) -> Batch:
        return Batch.of(self.X, rows, self.codes[rows])

    def unlabeled_batch(self, size: int, rng: np.random.Generator) -> Batch:
        """The unlabeled ones among `size` random rows, or among all rows if there are no more than that."""
        return self._sample(size, rng, lambda codes: np.where(codes == UNLABELED, UNLABELED, IGNORED))

    def pooled_batch(self, size: int, rng: np.random.Generator) -> Batch:
        """`size` random rows, or all if there are no more than that, as members of component 0."""
        return self._sample(size, rng, lambda codes: np.where(codes == IGNORED, IGNORED, 0))

    def _sample(self, size: int, rng: np.random.Generator, recode: Callable[[np.ndarray], np.ndarray]) -> Batch:
        n_rows, seed = len(self.codes), int(rng.integers(2**63))

        def block(start: int, stop: int) -> tuple[slice | np.ndarray, np.ndarray]:
            rows: slice | np.ndarray = slice(start, stop)
            if size < n_rows:
                rows = spread_rows(n_rows, size, np.random.default_rng([seed, start]), start, stop)
            return rows, recode(self.codes[rows])

        return Batch(self.X, min(size, n_rows), block)


def take(X: Matrix, rows: slice | np.ndarray) -> Matrix:
    """`X[rows]`. scipy copies a range of rows value by value, which would cost a quarter of a pass."""
    if isinstance(X, np.ndarray) or isinstance(rows, np.ndarray):
        return X[rows]
    indptr = X.indptr[rows.start : rows.stop + 1]
    stored = slice(indptr[0], indptr[-1])
    return sp.csr_array((X.data[stored], X.indices[stored], indptr - indptr[0]), shape=(len(indptr) - 1, X.shape[1]))


def values_per_row(X: Matrix) -> float:
    return max(X.size / X.shape[0], 1)  # the size of a sparse matrix is its stored values


def is_thin(X: Matrix) -> bool:
    """Whether skipping the zeros pays."""
    return values_per_row(X) < _DENSE_ENOUGH * X.shape[1]


def block_rows(X: Matrix, n_components: int, densified: bool = False) -> int:
    """Rows in one task: few enough for the cache, but enough to outweigh the making of its (K, d) sums."""
    if densified or not is_thin(X):
        return int(np.clip(_BLOCK_VALUES / max(X.shape[1], n_components), 64, 4096))
    return int(min(max(20 * X.shape[1] / values_per_row(X), 4096), 8 * _BLOCK_VALUES / n_components))


def spread_rows(n_rows: int, size: int, rng: np.random.Generator, start: int, stop: int) -> np.ndarray:
    """A random row from each of the stretches `start` to `stop`, out of `size` equal ones.

    Every row is as likely as any other, a sorted file is sampled evenly, and a memory map is read front to back.
    """
    positions = (np.arange(start, stop) + rng.random(stop - start)) * (n_rows / size)
    return np.minimum(positions.astype(np.intp), n_rows - 1)


def expect(mixture: Mixture, batch: Batch, block_rows: int) -> tuple[Statistics, float]:
    """The statistics of a batch under the mixture, and its log-likelihood."""

    def task(X: Matrix, codes: np.ndarray) -> tuple[Statistics, float]:
        responsibilities, likelihood = mixture.responsibilities(X, codes)
        return gather(mixture.family, X, responsibilities), likelihood

    return total(task, batch, block_rows, 8 * mixture.family.n_parameters)


def count(family: Family, batch: Batch, n_components: int, block_rows: int) -> Statistics:
    """The statistics of a batch whose codes are components."""

    def task(X: Matrix, codes: np.ndarray) -> Statistics:
        return gather(family, X, (codes[:, None] == np.arange(n_components)).astype(np.float64))

    return total(task, batch, block_rows, 8 * family.n_parameters)


def mean_log_likelihood(mixture: Mixture, batch: Batch, block_rows: int) -> float:
    def task(X: Matrix, codes: np.ndarray) -> tuple[float, int]:
        return mixture.responsibilities(X, codes)[1], int(np.count_nonzero(codes != IGNORED))

    likelihood, n_rows = total(task, batch, block_rows, 16)
    return float(likelihood / max(n_rows, 1))


def fill_rows(task: Callable[[Matrix], np.ndarray], X: Matrix, block_rows: int, result: np.ndarray) -> np.ndarray:
    """Set each block of `result` to `task` of the same rows of `X`."""
    if isinstance(X, Partitioned):
        return np.concatenate(map_rows(_converted, X, block_rows, task, result.dtype), out=result)

    def fill(start: int, stop: int) -> None:
        result[start:stop] = task(take(X, slice(start, stop)))

    map_blocks(fill, X.shape[0], block_rows)
    return result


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
    wave = block_rows * thread_count() * int(np.clip(_WAVE_BYTES // (result_bytes * thread_count()), 1, 16))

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


def _converted(X: Matrix, task: Callable[[Matrix], np.ndarray], dtype: np.dtype) -> np.ndarray:
    return task(X).astype(dtype, copy=False)
