"""Gaussian components with full, tied, diagonal or spherical covariances.

A covariance is (scatter + κ·target) / (count + κ): the rows' own, with κ imaginary rows that are spread like the
target. That maximizes the log-likelihood less κ · KL(N(0, target) ‖ N(0, covariance)).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpotrf, dtrtri

from sslgraph.core.errors import InputError
from sslgraph.core.features import Matrix, read_only
from sslgraph.core.state import State
from sslgraph.mixture.dense_kernels import STRIP, moments, round_up, scatters, squared_distances
from sslgraph.mixture.model import Statistics
from sslgraph.mixture.passes import block_rows, is_thin
from sslgraph.mixture.products import product, transposed_product

CovarianceType = Literal["full", "tied", "diag", "spherical"]
MATRIX_TYPES = ("full", "tied")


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
        offsets = mean_offsets(statistics)
        if self.kind not in MATRIX_TYPES:
            no_factors = np.empty((0, 0, 0), self.precision)
            return Gaussians(self, offsets, no_factors, 1 / np.sqrt(self.variances(statistics)))
        d = len(self.origin)
        factors = np.zeros((len(statistics.sums[1]), round_up(d, STRIP), round_up(d, STRIP)), self.precision)
        for factor, covariance in zip(factors, self.matrices(statistics), strict=True):
            factor[:d, :d] = inverse_root(covariance)
        return Gaussians(self, offsets, factors, np.ones_like(offsets))

    def variances(self, statistics: Statistics) -> np.ndarray:
        """(K, d) variances of the `diag` and `spherical` kinds."""
        sums, squares = statistics.sums
        scatter = np.maximum(squares - sums * mean_offsets(statistics), 0)
        counts, pseudo_rows = statistics.counts[:, None], self.pseudo_rows[:, None]
        if self.kind == "spherical":
            scatter[:] = scatter.mean(axis=1, keepdims=True)
        else:
            scatter += counts * (self.constant * self.target)
        return (scatter + pseudo_rows * self.target) / (counts + pseudo_rows)

    def matrices(self, statistics: Statistics) -> Iterator[np.ndarray]:
        """The covariances of the `full` kind, or the one of the `tied` kind. Only lower triangles are valid."""
        sums, second_moments = statistics.sums
        offsets, constant = mean_offsets(statistics), np.flatnonzero(self.constant)
        target = self.target if self.kind == "full" else np.diag(self.target)
        for k, second_moment in enumerate(second_moments):
            members = slice(k, k + 1) if self.kind == "full" else slice(None)
            count, pseudo_rows = statistics.counts[members].sum(), self.pseudo_rows[members].sum()
            covariance = second_moment - np.einsum("ki,kj->ij", sums[members], offsets[members])
            covariance += pseudo_rows * target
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
        return {**vars(self), "precision": self.precision.name}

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


class Metric:
    """Squared distances to K centers, each measured as ‖scales_k · factors_k (x - origin - offsets_k)‖²."""

    def __init__(self, origin: np.ndarray, offsets: np.ndarray, factors: np.ndarray, scales: np.ndarray) -> None:
        self.origin, self.offsets, self.scales = origin, offsets, scales
        d = len(origin)
        self.factors = factors[:, :d, :d]
        shifts = np.einsum("...ij,...j->...i", self.factors, offsets) if len(factors) else scales * offsets
        self._for_kernel = factors, *(np.ascontiguousarray(part, factors.dtype) for part in (scales, shifts))

    def squared_distances(self, X: Matrix) -> np.ndarray:
        if len(self.factors) or not is_thin(X):
            return squared_distances(densify(X), self.origin, *self._for_kernel)
        quadratic, linear, at_zero = self._expanded
        return product(squared(X), quadratic) + product(X, linear) + at_zero

    @cached_property
    def _expanded(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distance as a polynomial in x, in which zeros cost nothing."""
        centers, precisions = self.origin + self.offsets, np.square(self.scales)
        weighted = precisions * centers
        return precisions.T.copy(), (-2 * weighted).T.copy(), np.einsum("kj,kj->k", weighted, centers)


class Gaussians(Metric):
    def __init__(self, family: GaussianFamily, offsets: np.ndarray, factors: np.ndarray, scales: np.ndarray) -> None:
        super().__init__(family.origin, offsets, factors, scales)
        self._family = family
        inverse_deviations = np.diagonal(self.factors, axis1=1, axis2=2) if len(factors) else scales
        self._log_determinants = -2 * np.log(inverse_deviations, dtype=np.float64).sum(axis=1)

    def log_densities(self, X: Matrix) -> np.ndarray:
        scores = self.squared_distances(X)
        scores += self._log_determinants + len(self.origin) * np.log(2 * np.pi)
        scores *= -0.5
        return scores

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A row from each of these components."""
        noise = rng.standard_normal((len(components), len(self.origin))) / self.scales[components]
        for k, factor in enumerate(self.factors):
            members = components == k if self._family.kind == "full" else slice(None)
            noise[members] = solve_triangular(factor, noise[members].T, lower=True).T
        return self.origin + self.offsets[components] + noise

    def penalty(self) -> float:
        family = self._family
        if family.kind == "full":
            traces = np.array([np.einsum("ij,ij->", factor @ family.target, factor) for factor in self.factors])
            target_log_determinant = np.linalg.slogdet(family.target)[1]
        else:
            roots = self.scales[:, None] if family.kind != "tied" else self.factors
            traces = np.einsum("kij,kij->kj", roots, roots, dtype=np.float64) @ family.target
            target_log_determinant = np.log(family.target).sum()
        divergences = (traces - len(self.origin) + self._log_determinants - target_log_determinant) / 2
        return float((family.pseudo_rows * divergences).sum())


def mean_offsets(statistics: Statistics) -> np.ndarray:
    """(K, d) means, less the origin."""
    return statistics.sums[0] / np.maximum(statistics.counts, np.finfo(np.float64).tiny)[:, None]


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
    sums, squares = transposed_product(X, weights).T, transposed_product(squared(X), weights).T
    centered = sums - weights.sum(axis=0)[:, None] * origin
    return np.ascontiguousarray(centered), np.ascontiguousarray(squares - (sums + centered) * origin)


def densify(block: Matrix) -> np.ndarray:
    return read_only(block if isinstance(block, np.ndarray) else block.toarray())


def squared(X: sp.csr_array) -> sp.csr_array:
    return sp.csr_array((np.square(X.data, dtype=np.float64), X.indices, X.indptr), shape=X.shape)
