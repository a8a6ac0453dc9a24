"""Gaussian components with full, tied, diagonal or spherical covariances.

A covariance is (scatter + κ·target) / (count + κ): the rows' own, with κ imaginary rows that are spread like the
target. That maximizes the log-likelihood less κ · KL(N(0, target) ‖ N(0, covariance)).
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpotrf, dtrtri

from sslgraph.core.errors import InputError
from sslgraph.core.features import Matrix
from sslgraph.core.rows import densify, is_thin
from sslgraph.core.state import State
from sslgraph.linalg.products import FeatureProducts
from sslgraph.mixture.dense_kernels import STRIP, moments, round_up, scatters, squared_distances
from sslgraph.mixture.model import Statistics
from sslgraph.mixture.passes import block_rows

CovarianceType = Literal["full", "tied", "diag", "spherical"]
MATRIX_TYPES = ("full", "tied")
_LARGEST = 1e154
"""Its square is finite, so a wild row with no weight adds nothing to a sum."""


@dataclass(frozen=True)
class GaussianFamily:
    kind: CovarianceType
    origin: np.ndarray
    """(d,) a point within the data. Sums are taken around it, so that an offset costs no precision."""
    target: np.ndarray
    """What covariances shrink towards: (d, d) for `full`, and otherwise a diagonal (d,)."""
    pseudo_rows: np.ndarray
    """(K,) each component's κ. A tied covariance takes their sum."""
    constant: np.ndarray
    """(d,) True for columns that never vary. They keep the target's variance, or they would favor large classes."""
    precision: np.dtype
    """Of distances. Sums are always in float64."""

    @property
    def n_parameters(self) -> int:
        n_components, d = len(self.pseudo_rows), len(self.origin)
        spread = {"full": n_components * d * d // 2, "tied": d * d // 2, "diag": n_components * d, "spherical": 0}
        return n_components * (d + 2) + spread[self.kind]

    def block_rows(self, X: Matrix) -> int:
        if self.kind in MATRIX_TYPES:
            return max(block_rows(X, len(self.pseudo_rows), densified=True), 2 * X.shape[1])
        return block_rows(X, len(self.pseudo_rows))

    def batch_rows(self, X: Matrix) -> int:
        n_components, d = len(self.pseudo_rows), len(self.origin)
        for_covariance = {"full": 16 * n_components * d, "tied": 8 * d}.get(self.kind, 0)
        return max(4096, 128 * n_components, for_covariance, 2 * self.block_rows(X) * is_thin(X))

    def sums(self, X: Matrix, responsibilities: np.ndarray) -> tuple[np.ndarray, ...]:
        if self.kind not in MATRIX_TYPES:
            return centered_moments(X, self.origin, responsibilities)
        X = densify(X)
        weights = responsibilities if self.kind == "full" else np.einsum("ik->i", responsibilities)[:, None]
        return moments(X, self.origin, responsibilities)[0], scatters(X, self.origin, weights)

    def estimate(self, statistics: Statistics) -> "Gaussians":
        offsets, d = mean_offsets(statistics), len(self.origin)
        if self.kind not in MATRIX_TYPES:
            return Gaussians(self, offsets, np.empty((0, 0, 0), self.precision), self.variances(statistics))
        factors = np.zeros((len(statistics.sums[1]), round_up(d, STRIP), round_up(d, STRIP)), self.precision)
        for factor, covariance in zip(factors, self.matrices(statistics), strict=True):
            factor[:d, :d] = inverse_root(covariance)
        return Gaussians(self, offsets, factors, np.ones_like(offsets))

    def variances(self, statistics: Statistics) -> np.ndarray:
        """(K, d) variances of the `diag` and `spherical` kinds."""
        counts, pseudo_rows = statistics.counts[:, None], self.pseudo_rows[:, None]
        scatter = column_scatter(statistics)
        if self.kind == "spherical":
            scatter[:] = scatter.mean(axis=1, keepdims=True)
        else:
            scatter += np.multiply(counts, self.constant * self.target, out=np.empty_like(scatter))
        scatter += np.multiply(pseudo_rows, self.target, out=np.empty_like(scatter))  # in either order of the axes
        return np.divide(scatter, counts + pseudo_rows, out=scatter)

    @cached_property
    def target_root(self) -> np.ndarray:
        """The Cholesky factor of the `full` kind's target."""
        return np.linalg.cholesky(self.target).astype(self.precision)

    def matrices(self, statistics: Statistics) -> Iterator[np.ndarray]:
        """The covariances of the `full` kind, or the one of the `tied` kind. Only lower triangles are valid."""
        sums, second_moments = statistics.sums
        offsets, constant = mean_offsets(statistics), np.flatnonzero(self.constant)
        target = self.target if self.kind == "full" else np.diag(self.target)
        for k, second_moment in enumerate(second_moments):
            members = slice(k, k + 1) if self.kind == "full" else slice(None)
            count, pseudo_rows = statistics.counts[members].sum(), self.pseudo_rows[members].sum()
            covariance = pseudo_rows * target
            covariance += second_moment
            covariance -= np.dot(sums[members].T, offsets[members])
            covariance[constant, constant] += count * target[constant, constant]
            covariance /= count + pseudo_rows
            yield covariance

    def covariances(self, statistics: Statistics) -> np.ndarray:
        """In the shapes of scikit-learn's `GaussianMixture`."""
        if self.kind not in MATRIX_TYPES:
            variances = self.variances(statistics)
            return variances if self.kind == "diag" else variances[:, 0]
        matrices = np.array([mirrored(matrix) for matrix in self.matrices(statistics)])
        return matrices if self.kind == "full" else matrices[0]

    def export(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)} | {"precision": self.precision.name}

    @classmethod
    def restore(cls, state: State, n_components: int, d: int) -> "GaussianFamily":
        kind = state.value("kind", CovarianceType)
        target = state.array("target", (d, d) if kind == "full" else (d,), np.float64)
        pseudo_rows = state.array("pseudo_rows", (n_components,), np.float64)
        state.require(((target.diagonal() if kind == "full" else target) > 0).all(), "target")
        state.require((pseudo_rows > 0).all(), "pseudo_rows")
        origin, constant = state.array("origin", (d,), np.float64), state.array("constant", (d,), np.bool_)
        precision = np.dtype(state.value("precision", Literal["float32", "float64"]))
        return cls(kind, origin, target, pseudo_rows, constant, precision)

    @property
    def sum_shapes(self) -> list[tuple[int, ...]]:
        n_components, d = len(self.pseudo_rows), len(self.origin)
        return [(n_components, d), {"full": (n_components, d, d), "tied": (1, d, d)}.get(self.kind, (n_components, d))]


class Gaussians:
    """Component k has its mean at origin + offsets_k, and factors_k makes its rows independent, with variances_k."""

    def __init__(self, family: GaussianFamily, offsets: np.ndarray, factors: np.ndarray, variances: np.ndarray) -> None:
        d = len(family.origin)
        self._family, self.offsets, self._variances = family, offsets, variances
        self._padded_factors, self._factors = factors, factors[:, :d, :d]
        if len(factors):
            inverse_deviations = np.diagonal(self._factors, axis1=1, axis2=2)
            self._log_determinants = -2 * np.log(inverse_deviations, dtype=np.float64).sum(axis=1)
        else:
            self._log_determinants = np.log(variances).sum(axis=1)

    def log_densities(self, X: Matrix) -> np.ndarray:
        scores = self._thin_distances(X) if is_thin(X) and not len(self._factors) else self._distances(densify(X))
        scores += self._log_determinants + X.shape[1] * np.log(2 * np.pi)
        scores *= -0.5
        return scores

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A row from each of these components."""
        noise = rng.normal(scale=np.sqrt(self._variances[components]))
        for k, factor in enumerate(self._factors):
            members = components == k if self._family.kind == "full" else slice(None)
            noise[members] = solve_triangular(factor, noise[members].T, lower=True).T
        return self._family.origin + self.offsets[components] + noise

    def penalty(self) -> float:
        family = self._family
        if family.kind == "full":
            traces = np.square(self._factors @ family.target_root).sum(axis=(1, 2), dtype=np.float64)
            target_log_determinant = 2 * np.log(family.target_root.diagonal(), dtype=np.float64).sum()
        else:
            tied = family.kind == "tied"
            precisions = np.square(self._factors, dtype=np.float64).sum(axis=1) if tied else 1 / self._variances
            traces, target_log_determinant = precisions @ family.target, np.log(family.target).sum()
        divergences = (traces - len(family.origin) + self._log_determinants - target_log_determinant) / 2
        return float((family.pseudo_rows * divergences).sum())

    def _distances(self, X: np.ndarray) -> np.ndarray:
        return squared_distances(X, self._family.origin, self._padded_factors, *self._scales_and_shifts)

    @cached_property
    def _scales_and_shifts(self) -> list[np.ndarray]:
        scales = 1 / np.sqrt(self._variances)
        if len(self._factors) == 1:
            shifts = self.offsets @ self._factors[0].T
        else:
            shifts = (
                np.einsum("kij,kj->ki", self._factors, self.offsets) if len(self._factors) else scales * self.offsets
            )
        return [np.ascontiguousarray(part, self._factors.dtype) for part in (scales, shifts)]

    def _thin_distances(self, X: sp.csr_array) -> np.ndarray:
        quadratic, linear, at_zero = self._polynomial
        distances = FeatureProducts(X).times(linear, at_zero)
        return np.add(distances, FeatureProducts(_squared(X)).times(quadratic), out=distances)

    @cached_property
    def _polynomial(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distance as a polynomial in x, in which zeros cost nothing."""
        centers = (self._family.origin + self.offsets).T
        quadratic = np.divide(1, self._variances.T, order="C")
        linear = np.multiply(quadratic, centers, order="C")
        at_zero = np.einsum("jk,jk->k", linear, centers)
        return quadratic, np.multiply(linear, -2, out=linear), at_zero


def mean_offsets(statistics: Statistics) -> np.ndarray:
    """(K, d) means, less the origin."""
    return statistics.sums[0] / np.maximum(statistics.counts, np.finfo(np.float64).tiny)[:, None]


def column_scatter(statistics: Statistics) -> np.ndarray:
    """(K, d) sums of squared deviations from each component's mean, from `centered_moments`."""
    sums, squares = statistics.sums
    scatter = mean_offsets(statistics)
    np.subtract(squares, np.multiply(scatter, sums, out=scatter), out=scatter)
    return np.maximum(scatter, 0, out=scatter)


def inverse_root(covariance: np.ndarray) -> np.ndarray:
    """The lower triangular W with W Σ Wᵀ = I, from the lower triangle of Σ, which is overwritten."""
    root, failed = dpotrf(covariance.T, lower=False, overwrite_a=True)  # LAPACK reads the transpose without a copy
    if failed:
        raise InputError("A covariance is singular. Raise shrinkage, or use covariance_type='diag'.")
    return dtrtri(root, lower=False, overwrite_c=True)[0].T


def mirrored(lower: np.ndarray) -> np.ndarray:
    return np.where(np.tri(len(lower), dtype=bool), lower, lower.T)


def centered_moments(X: Matrix, origin: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(K, d) sums of x - origin and of its squares, under each column of `weights`."""
    if not is_thin(X):
        return moments(densify(X), origin, weights)
    sums = FeatureProducts(X).transposed_times(weights)
    squares = FeatureProducts(_squared(X)).transposed_times(weights)[:-1]
    sums, centered = sums[:-1], np.einsum("j,k->jk", -origin, sums[-1])
    centered += sums
    sums += centered
    squares -= np.multiply(sums, origin[:, None], out=sums)
    return centered.T, squares.T  # they stay in the products' order, since transposing would cost more than all this


def _squared(X: sp.csr_array) -> sp.csr_array:
    squares = np.square(X.data if X.dtype == np.float32 else X.data.clip(-_LARGEST, _LARGEST), dtype=np.float64)
    return sp.csr_array((squares, X.indices, X.indptr), shape=X.shape)
