"""A mixture, its sufficient statistics, and the two steps of EM on one block of rows.

Component k belongs to class `k // per_class`. What kind of distribution a component is, is up to a `Family`.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from sslgraph.core.features import Matrix, read_only
from sslgraph.core.jit import kernel
from sslgraph.learning.labels import UNLABELED

IGNORED = -2
"""The code of a row that takes no part."""
LOWEST = -1e30
"""Log-densities stop here, so that a row at any distance has finite logits in float32."""
_TINY = 1e-300


@dataclass
class Statistics:
    """Weighted sums over rows. Those of two sets of rows add up."""

    counts: np.ndarray
    """(K,) the weight that each component has received."""
    sums: tuple[np.ndarray, ...]
    """Whatever else the family needs."""

    def __iadd__(self, other: "Statistics") -> Self:
        for mine, theirs in zip(self._arrays(), other._arrays(), strict=True):
            mine += theirs
        return self

    def __imul__(self, factor: float) -> Self:
        for array in self._arrays():
            array *= factor
        return self

    def _arrays(self) -> Iterable[np.ndarray]:
        return self.counts, *self.sums


class Components(Protocol):
    def log_densities(self, X: Matrix) -> np.ndarray:
        """(n, K), in a new array."""

    def penalty(self) -> float:
        """What shrinkage takes off the log-likelihood."""


class Family(Protocol):
    """A kind of component, with its shrinkage fixed."""

    @property
    def n_parameters(self) -> int:
        """Of all components together."""

    @property
    def sum_shapes(self) -> list[tuple[int, ...]]:
        """The shapes of `Statistics.sums`."""

    def block_rows(self, X: Matrix) -> int:
        """Rows in one task: few enough for the cache, but enough to outweigh the making of its sums."""

    def batch_rows(self, X: Matrix) -> int:
        """The fewest rows that give a usable estimate."""

    def sums(self, X: Matrix, responsibilities: np.ndarray) -> tuple[np.ndarray, ...]:
        """`Statistics.sums` of a block."""

    def estimate(self, statistics: Statistics) -> Components:
        """The components of the highest penalized likelihood."""

    def export(self) -> dict[str, Any]:
        """The family as arrays and JSON values."""


@dataclass(frozen=True)
class Mixture:
    family: Family
    statistics: Statistics
    """What the rest was estimated from."""
    components: Components
    weights: np.ndarray
    """(C, per_class), summing to 1."""
    class_prior: np.ndarray | None

    @classmethod
    def estimate(cls, family: Family, statistics: Statistics, n_classes: int, class_prior: np.ndarray | None) -> Self:
        """The M-step."""
        counts = np.maximum(statistics.counts, _TINY).reshape(n_classes, -1)
        if class_prior is not None:
            counts = counts / counts.sum(axis=1, keepdims=True) * class_prior[:, None]
        weights = np.maximum(counts / counts.sum(), _TINY)
        return cls(family, statistics, family.estimate(statistics), weights, class_prior)

    @property
    def log_class_shares(self) -> np.ndarray:
        return np.log(self.weights.sum(axis=1))

    def updated(self, statistics: Statistics) -> Self:
        return self.estimate(self.family, statistics, len(self.weights), self.class_prior)

    def responsibilities(self, X: Matrix, codes: np.ndarray, unlabeled_weight: float) -> tuple[np.ndarray, float]:
        """The E-step: each row's weight in (K,) shares, within its class if it has one, and the log-likelihood."""
        scores, codes = self.components.log_densities(X), read_only(codes, np.int32)
        # Shares that the rows' own precision cannot tell from zero are dropped, which spares most of the sums.
        negligible = 8 * float(np.finfo(X.dtype).eps)
        peaks = self._subtract_peaks(scores, codes, np.log(negligible) - 1)
        row_weights, totals = np.where(codes == UNLABELED, unlabeled_weight, codes != IGNORED), np.empty(len(scores))
        _normalize(np.exp(scores, out=scores), negligible, row_weights, totals)
        return scores, float(row_weights @ (peaks + np.log(totals)))

    def log_joint(self, X: Matrix) -> np.ndarray:
        """(n, C) values of log p(x, class)."""
        scores = self.components.log_densities(X)
        scores += np.log(self.weights).ravel()
        return self._by_class(np.fmax(scores, LOWEST, out=scores))

    def logits(self, X: Matrix) -> np.ndarray:
        """`log_joint` less each row's highest score, which leaves float32 all its digits for the differences."""
        scores = self.components.log_densities(X)
        self._subtract_peaks(scores, read_only(np.full(len(scores), UNLABELED, np.int32)), LOWEST)
        return self._by_class(scores).astype(np.float32)

    def _subtract_peaks(self, scores: np.ndarray, codes: np.ndarray, floor: float) -> np.ndarray:
        peaks = np.empty(len(scores))
        _subtract_peaks(scores, np.log(self.weights).ravel(), codes, self.weights.shape[1], floor, peaks)
        return peaks

    def _by_class(self, scores: np.ndarray) -> np.ndarray:
        if self.weights.shape[1] == 1:
            return scores
        return np.logaddexp.reduce(scores.reshape(-1, *self.weights.shape), axis=2)


def gather(family: Family, X: Matrix, responsibilities: np.ndarray) -> Statistics:
    return Statistics(np.einsum("ik->k", responsibilities), family.sums(X, responsibilities))


@kernel
def _subtract_peaks(
    scores: np.ndarray, log_weights: np.ndarray, codes: np.ndarray, per_class: int, floor: float, peaks: np.ndarray
) -> None:
    """Add the weights, and take off each row's highest score within its class, down to the `floor`."""
    for row in range(len(scores)):
        values, code = scores[row], codes[row]
        first, stop = (0, len(values)) if code < 0 else (code * per_class, (code + 1) * per_class)
        peak = LOWEST
        for k in range(len(values)):
            score = values[k] + log_weights[k]
            values[k] = (score if score > LOWEST else LOWEST) if first <= k < stop else -np.inf
            peak = max(peak, values[k])
        for k in range(len(values)):
            values[k] = max(values[k] - peak, floor)
        peaks[row] = peak


@kernel
def _normalize(odds: np.ndarray, negligible: float, row_weights: np.ndarray, totals: np.ndarray) -> None:
    for row in range(len(odds)):
        values, total = odds[row], 0.0
        for k in range(len(values)):
            values[k] *= values[k] > negligible
            total += values[k]
        totals[row], scale = total, row_weights[row] / total
        for k in range(len(values)):
            values[k] *= scale
