"""`FeatureProducts` for features that lie on Dask's workers, or whose columns are rescaled. Neither is copied."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from sslgraph.core.features import Matrix
from sslgraph.core.partitioned import Lazy, Partitioned, compute, keep, later
from sslgraph.linalg.products import FeatureProducts


class Products(Protocol):
    """As `FeatureProducts`."""

    @property
    def n_features(self) -> int: ...
    def __len__(self) -> int: ...
    def take(self, rows: np.ndarray) -> "Products": ...
    def times(self, block: np.ndarray, shift: Any = None) -> np.ndarray: ...
    def transposed_times(self, block: np.ndarray) -> np.ndarray: ...
    def gram_times(self, block: np.ndarray, shift: np.ndarray, weights: np.ndarray) -> np.ndarray: ...


def products_of(X: Matrix) -> Products:
    return PartitionedProducts(X, np.arange(len(X))) if isinstance(X, Partitioned) else FeatureProducts(X)


@dataclass
class PartitionedProducts:
    """Each part makes its own products, and sums over rows are added up here, in order."""

    X: Partitioned
    rows: np.ndarray
    _kept: tuple[Any, list[tuple[Lazy, Lazy]]] = field(default=(None, []), repr=False)
    """An iteration uses the same weights many times, so they stay beside their rows."""

    @property
    def n_features(self) -> int:
        return self.X.shape[1]

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: np.ndarray) -> Products:
        rows = self.rows[rows]
        return FeatureProducts(self.X[rows]) if self.X.is_few(len(rows)) else PartitionedProducts(self.X, rows)

    def times(self, block: np.ndarray, shift: Any = None) -> np.ndarray:
        result = np.empty((len(self), block.shape[1]), block.dtype)
        for at, outputs in self.X.map_parts(_times, self.rows, lambda at: (block, shift)):
            result[at] = outputs
        return result

    def transposed_times(self, block: np.ndarray) -> np.ndarray:
        return np.sum([sums for _, sums in self.X.map_parts(_back, self.rows, lambda at: [block[at]])], axis=0)

    def gram_times(self, block: np.ndarray, shift: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """`weights` must not be changed in place between calls."""
        if self._kept[0] is not weights:
            pieces = list(self.X.split(self.rows))
            held = keep(later(_beside, [part], rows, weights[at]) for at, part, rows in pieces)
            self._kept = weights, [(piece[1], own) for piece, own in zip(pieces, held, strict=True)]
        return np.sum(compute(later(_gram, inputs, block, shift) for inputs in self._kept[1]), axis=0)


@dataclass
class ScaledProducts:
    """Products with `X * factors`, for one factor a column."""

    plain: Products
    factors: np.ndarray

    @property
    def n_features(self) -> int:
        return self.plain.n_features

    def __len__(self) -> int:
        return len(self.plain)

    def take(self, rows: np.ndarray) -> Products:
        return ScaledProducts(self.plain.take(rows), self.factors)

    def times(self, block: np.ndarray, shift: Any = None) -> np.ndarray:
        return self.plain.times(block * self.factors[:, None], shift)

    def transposed_times(self, block: np.ndarray) -> np.ndarray:
        return self._scaled(self.plain.transposed_times(block))

    def gram_times(self, block: np.ndarray, shift: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self._scaled(self.plain.gram_times(block * self.factors[:, None], shift, weights))

    def _scaled(self, sums: np.ndarray) -> np.ndarray:
        sums[:-1] *= self.factors[:, None]
        return sums


def _times(part: np.ndarray, rows: np.ndarray, block: np.ndarray, shift: np.ndarray | None) -> np.ndarray:
    return FeatureProducts(part).take(rows).times(block, shift)


def _back(part: np.ndarray, rows: np.ndarray, block: np.ndarray) -> np.ndarray:
    return FeatureProducts(part).take(rows).transposed_times(block)


def _beside(part: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Takes the part only to run where that is."""
    return rows, weights


def _gram(part: np.ndarray, own: tuple[np.ndarray, np.ndarray], block: np.ndarray, shift: np.ndarray) -> np.ndarray:
    return FeatureProducts(part).take(own[0]).gram_times(block, shift, own[1])
