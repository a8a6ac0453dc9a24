"""What a mixture is fitted to, and the batches that are drawn from it a block at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sslgraph.core.features import Matrix
from sslgraph.core.rows import spread_rows
from sslgraph.learning.labels import UNLABELED
from sslgraph.mixture.model import IGNORED


@dataclass(frozen=True)
class Batch:
    X: Matrix
    size: int
    block: Callable[[int, int], tuple[Any, np.ndarray]]
    """`block(start, stop)` gives the rows of `X` in that part of the batch, and their codes."""
    unlabeled_weight: float = 1.0

    @classmethod
    def of(cls, X: Matrix, rows: np.ndarray, codes: np.ndarray) -> "Batch":
        return cls(X, len(rows), lambda start, stop: (rows[start:stop], codes[start:stop]))


@dataclass(frozen=True)
class Rows:
    X: Matrix
    codes: np.ndarray
    """A class, `UNLABELED` or `IGNORED` for each row."""
    n_classes: int
    labeled: np.ndarray
    """The rows whose class is used, in rising order. Other rows that have one are held out altogether."""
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

    def em_batch(self, size: int, unlabeled_weight: float, rng: np.random.Generator) -> Batch:
        """The labeled rows, and the unlabeled ones among `size` random rows, weighted to stand for all."""
        n_rows, n_labeled = len(self.codes), len(self.labeled)
        if unlabeled_weight * self.n_unlabeled == 0:
            return self.batch(self.labeled)
        if size >= n_rows:
            return replace(self._sample(size, rng, self._codes_in_use), unlabeled_weight=unlabeled_weight)
        sample = self._sample(size, rng, lambda rows: np.where(self.codes[rows] == UNLABELED, UNLABELED, IGNORED))

        def block(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
            labeled = self.labeled[start:stop]
            drawn, codes = sample.block(max(start - n_labeled, 0), max(stop - n_labeled, 0))
            return np.concatenate([labeled, drawn]), np.concatenate([self.codes[labeled], codes])

        return Batch(self.X, n_labeled + size, block, unlabeled_weight * n_rows / size)

    def pooled_batch(self, size: int, rng: np.random.Generator) -> Batch:
        """`size` random rows, or all if there are no more than that, as members of component 0."""
        return self._sample(size, rng, lambda rows: np.where(self.codes[rows] == IGNORED, IGNORED, 0))

    def _codes_in_use(self, rows: slice) -> np.ndarray:
        codes = np.where(self.codes[rows] == UNLABELED, UNLABELED, IGNORED)
        used = self.labeled[slice(*np.searchsorted(self.labeled, [rows.start, rows.stop]))]
        codes[used - rows.start] = self.codes[used]
        return codes

    def _sample(self, size: int, rng: np.random.Generator, codes_of: Callable[[Any], np.ndarray]) -> Batch:
        n_rows, seed = len(self.codes), int(rng.integers(2**63))

        def block(start: int, stop: int) -> tuple[slice | np.ndarray, np.ndarray]:
            part = slice(start, stop)
            rows = part if size >= n_rows else spread_rows(n_rows, size, np.random.default_rng([seed, start]), part)
            return rows, codes_of(rows)

        return Batch(self.X, min(size, n_rows), block)
