"""What covariances shrink towards, and how hard. Everything follows the scale of each column."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from sslgraph.core.features import Matrix
from sslgraph.core.rows import densify
from sslgraph.mixture.batches import Rows
from sslgraph.mixture.columns import Columns
from sslgraph.mixture.gaussian import CovarianceType, GaussianFamily, column_scatter, mean_offsets, mirrored
from sslgraph.mixture.low_rank import LowRankFamily
from sslgraph.mixture.model import Statistics
from sslgraph.mixture.passes import block_rows, count, total

MAX_RANK = 256
_RESIDUAL_VALUES = 1 << 22
_SMOOTHING_ROWS = 0.5
_TAIL_POWER, _FLAG_POWER = 0.35, 0.8
"""Heavy-tailed columns, and rarely set flags most of all, are noisier than their variance says, and trusted less."""
_PER_CLASS = 0.75
_MOST_ROWS_PER_COLUMN = 10
_LEAST_SHARE = 1e-9
"""Of imaginary rows among all. Less would drown in rounding."""


@dataclass(frozen=True)
class Shrinkage:
    """The spread of the labeled rows around their class means, and the families that shrink towards it."""

    rows: Rows
    columns: Columns
    pseudo_rows: float | None
    """For each class, or in all for a shared covariance. None chooses them."""

    def family(
        self, kind: CovarianceType | Literal["low_rank"], unlabeled_weight: float, per_class: int
    ) -> GaussianFamily | LowRankFamily:
        if kind == "low_rank":
            return self._low_rank(per_class)
        target, pseudo_rows = self._variances, self.pseudo_rows
        if kind == "full":
            target = self._pooled_covariance
        elif kind == "spherical":
            target = np.full_like(target, target.mean())
        if pseudo_rows is None:
            pseudo_rows = self._pooled_pseudo_rows if kind == "tied" else len(target)
        if kind != "tied":
            pseudo_rows *= self.rows.n_classes
        mass = len(self.rows.labeled) + unlabeled_weight * self.rows.n_unlabeled
        pseudo_rows = max(pseudo_rows, _LEAST_SHARE * mass)
        return self._family(kind, target, pseudo_rows * self.rows.component_shares(per_class))

    @cached_property
    def _moments(self) -> Statistics:
        return self._count("diag")

    @cached_property
    def _variances(self) -> np.ndarray:
        """(d,) variances within classes, helped out by a little of what all rows show."""
        columns, scatter = self.columns, column_scatter(self._moments).sum(axis=0)
        within_share = columns.compactness  # all there is to go by with one label a class
        if len(self.rows.labeled) > self._n_means and not columns.constant.all():
            within_share = np.clip((scatter / columns.variance)[~columns.constant].mean() / self._freedom, 1e-6, 1)
        cautious = within_share * columns.variance * columns.tails
        smoothed = (scatter + _SMOOTHING_ROWS * cautious) / (self._freedom + _SMOOTHING_ROWS)
        distrust = columns.tails ** np.where(columns.two_valued, _FLAG_POWER, _TAIL_POWER)
        return np.where(columns.constant, within_share * columns.variance, smoothed * distrust)

    @cached_property
    def _pooled_pseudo_rows(self) -> float:
        residuals_of = self._residuals

        def fourth_powers(X: Matrix, codes: np.ndarray) -> float:
            residuals = residuals_of(X, codes)
            return np.square(np.einsum("ij,ij->i", residuals, residuals)).sum()

        batch, deviations = self.rows.batch(self.rows.labeled), np.sqrt(self._variances)
        fourth = total(fourth_powers, batch, block_rows(self.rows.X, 1, densified=True), 8)
        scatter = self._scatter()
        scatter /= np.outer(deviations, deviations)
        return self._ledoit_wolf(batch.size, fourth, np.einsum("ij,ij->", scatter, scatter), scatter.diagonal())

    @cached_property
    def _pooled_covariance(self) -> np.ndarray:
        scatter, pseudo_rows, n_labeled = self._scatter(), self._pooled_pseudo_rows, len(self.rows.labeled)
        scatter[np.diag_indices_from(scatter)] += (pseudo_rows + n_labeled * self.columns.constant) * self._variances
        return scatter / (n_labeled + pseudo_rows)

    def _low_rank(self, per_class: int) -> LowRankFamily:
        """The tied covariance of the labeled rows, by way of their Gram matrix."""
        labeled, d = self.rows.labeled, len(self._variances)
        size = min(len(labeled), 4 * MAX_RANK, max(_RESIDUAL_VALUES // d, 16))
        used = labeled[np.arange(size) * len(labeled) // size]
        residuals = self._residuals(self.rows.X[used], self.rows.codes[used])
        gram, diagonal = residuals @ residuals.T, np.einsum("ij,ij->j", residuals, residuals)
        pseudo_rows = self.pseudo_rows
        if pseudo_rows is None:
            pseudo_rows = self._ledoit_wolf(size, np.square(gram.diagonal()).sum(), np.square(gram).sum(), diagonal)
        strengths, vectors = np.linalg.eigh(gram)
        kept = np.flatnonzero(strengths > _LEAST_SHARE * max(strengths[-1], 1))[-MAX_RANK:]
        axes = (vectors[:, kept] / np.sqrt(strengths[kept])).T @ residuals
        floor = max(pseudo_rows + np.delete(strengths, kept).sum() / d, _LEAST_SHARE * size)
        deviations = np.sqrt(self._variances * floor / (size + pseudo_rows))
        n_components = self.rows.n_classes * per_class
        return LowRankFamily(n_components, self.columns.mean, deviations, axes, strengths[kept] / floor)

    def _ledoit_wolf(self, n_rows: int, fourth: float, squares: float, diagonal: np.ndarray) -> float:
        """Imaginary rows for a scatter of `n_rows` residuals, from Σ‖residual‖⁴, its squared norm and its diagonal.

        Ledoit and Wolf weigh the noise in the correlations against their size. Telling classes apart calls for more
        shrinkage than estimating the matrix does, so their amount grows with the number of classes.
        """
        freedom = n_rows * self._freedom / len(self.rows.labeled)
        noise = (fourth * n_rows - squares) / freedom
        signal = squares - np.square(diagonal).sum() - noise
        most = _MOST_ROWS_PER_COLUMN * len(diagonal)
        if signal <= 0 or self._freedom == 1:
            return most
        return float(np.clip(_PER_CLASS * self._n_means * n_rows * noise / signal, 1, most))

    @property
    def _residuals(self) -> Callable[[Matrix, np.ndarray], np.ndarray]:
        """A function that holds no rows, so that it can be sent to them."""
        means, deviations = self.columns.mean + mean_offsets(self._moments), np.sqrt(self._variances)

        def residuals(X: Matrix, codes: np.ndarray) -> np.ndarray:
            gaps = densify(X) - means[codes]
            return np.divide(gaps, deviations, out=gaps)

        return residuals

    def _scatter(self) -> np.ndarray:
        statistics = self._count("tied")
        sums, (second_moment,) = statistics.sums
        return mirrored(second_moment - sums.T @ mean_offsets(statistics))

    @property
    def _n_means(self) -> int:
        return int(np.count_nonzero(self.rows.class_counts))

    @property
    def _freedom(self) -> int:
        return max(len(self.rows.labeled) - self._n_means, 1)

    def _family(self, kind: CovarianceType, target: np.ndarray, pseudo_rows: np.ndarray) -> GaussianFamily:
        return GaussianFamily(kind, self.columns.mean, target, pseudo_rows, self.columns.constant, self.rows.X.dtype)

    def _count(self, kind: CovarianceType) -> Statistics:
        family = self._family(kind, self.columns.variance, np.ones(self.rows.n_classes))
        return count(family, self.rows.batch(self.rows.labeled), self.rows.n_classes)
