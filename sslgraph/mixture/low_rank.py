"""Gaussians that share a fixed covariance of the form diagonal plus low rank: `tied`, for very many columns.

With columns divided by `deviations`, the covariance is I + Σ_r spikes_r · axes_r axes_rᵀ, and no d x d matrix is made.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from sslgraph.core.features import Matrix
from sslgraph.core.rows import densify
from sslgraph.core.state import State
from sslgraph.mixture.gaussian import centered_moments, mean_offsets
from sslgraph.mixture.model import Statistics
from sslgraph.mixture.passes import block_rows


@dataclass(frozen=True)
class LowRankFamily:
    kind: ClassVar[str] = "low_rank"
    n_components: int
    origin: np.ndarray
    deviations: np.ndarray
    axes: np.ndarray
    """(r, d), orthonormal."""
    spikes: np.ndarray

    @property
    def n_parameters(self) -> int:
        return self.n_components * (len(self.origin) + 1)

    @property
    def sum_shapes(self) -> list[tuple[int, ...]]:
        return [(self.n_components, len(self.origin))]

    def block_rows(self, X: Matrix) -> int:
        return block_rows(X, self.n_components, densified=True)

    def batch_rows(self, X: Matrix) -> int:
        return max(4096, 128 * self.n_components)

    def sums(self, X: Matrix, responsibilities: np.ndarray) -> tuple[np.ndarray, ...]:
        return centered_moments(X, self.origin, responsibilities)[:1]

    def estimate(self, statistics: Statistics) -> "LowRankGaussians":
        return LowRankGaussians(self, mean_offsets(statistics))

    def covariances(self, statistics: Statistics) -> np.ndarray:
        loadings = self.axes * self.deviations
        return (loadings.T * self.spikes) @ loadings + np.diag(np.square(self.deviations))

    def stretch(self, Z: np.ndarray, power: float) -> np.ndarray:
        """Rows in units of `deviations`, times this power of the covariance."""
        return Z + (Z @ self.axes.T * ((1 + self.spikes) ** power - 1)) @ self.axes

    def export(self) -> dict[str, Any]:
        return {"kind": self.kind} | {name: getattr(self, name) for name in ("origin", "deviations", "axes", "spikes")}

    @classmethod
    def restore(cls, state: State, n_components: int, d: int) -> "LowRankFamily":
        origin, deviations = state.array("origin", (d,), np.float64), state.array("deviations", (d,), np.float64)
        axes = state.array("axes", (None, d), np.float64)
        spikes = state.array("spikes", (len(axes),), np.float64)
        state.require((deviations > 0).all(), "deviations")
        state.require((spikes >= 0).all(), "spikes")
        return cls(n_components, origin, deviations, axes, spikes)


class LowRankGaussians:
    def __init__(self, family: LowRankFamily, offsets: np.ndarray) -> None:
        self._family, self.offsets = family, offsets
        centers = offsets / family.deviations
        self._slopes = family.stretch(centers, -1)
        log_determinant = 2 * np.log(family.deviations).sum() + np.log1p(family.spikes).sum()
        at_origin = np.einsum("kj,kj->k", centers, self._slopes)
        self._intercepts = -(at_origin + log_determinant + len(family.origin) * np.log(2 * np.pi)) / 2

    def log_densities(self, X: Matrix) -> np.ndarray:
        family = self._family
        with np.errstate(over="ignore", invalid="ignore"):
            Z = (densify(X) - family.origin) / family.deviations
            explained = np.square(Z @ family.axes.T) @ (family.spikes / (1 + family.spikes))
            return Z @ self._slopes.T + self._intercepts - (np.einsum("ij,ij->i", Z, Z) - explained)[:, None] / 2

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        family = self._family
        noise = family.stretch(rng.standard_normal((len(components), len(family.origin))), 0.5)
        return family.origin + self.offsets[components] + noise * family.deviations

    def penalty(self) -> float:
        return 0.0
