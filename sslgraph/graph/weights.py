"""Gaussian weights for lists of neighbors."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from sslgraph.core.executor import map_blocks
from sslgraph.core.parameters import Positive

Sigma = Annotated[
    Positive | Literal["auto"],
    Field(description="The Gaussian's width. `auto` follows the local density, and so any scale of the features."),
]

_SHARPNESS = 8.0
_BLOCK_VALUES = 1 << 16


@dataclass(frozen=True)
class Gaussian:
    """exp(-d² / 2σ²), where σ is given or else differs from edge to edge.

    With σ² = rᵢ rⱼ / 16, for r the distance to a row's last neighbor, dense and sparse regions look alike. Past
    d² = rᵢ rⱼ the exponent levels off towards -16, so that no outlier is cut off.
    """

    sigma: float | str
    radii: np.ndarray
    """r for each node."""
    is_squared: bool
    """Whether the metric is a squared length already, as cosine distance is."""

    def exponents(self, ids: np.ndarray, distances: np.ndarray, own_radii: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", divide="ignore", under="ignore"):
            if not isinstance(self.sigma, str):
                return -0.5 * np.square(distances / np.float64(self.sigma))
            ratio = np.minimum(distances / own_radii[:, None], 1e9) * np.minimum(distances / self.radii[ids], 1e9)
            ratio = (np.sqrt(ratio) if self.is_squared else ratio).astype(np.float32, copy=False)
            return -_SHARPNESS * np.minimum(ratio, np.maximum(1, 2 - 1 / ratio))

    def among_nodes(self, ids: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """Weights of the nodes' own lists, and 0 where an id is -1."""
        weights = np.empty(ids.shape, np.float32 if self.sigma == "auto" else np.float64)

        def weigh(start: int, stop: int) -> None:
            rows = slice(start, stop)
            weights[rows] = np.exp(self.exponents(ids[rows], distances[rows], self.radii[rows])) * (ids[rows] >= 0)

        map_blocks(weigh, len(ids), _BLOCK_VALUES // max(ids.shape[1], 1) + 1)
        return weights

    def for_new_rows(self, ids: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """Weights up to a factor in each row, so that a far row keeps some. A copy of a node takes that node alone."""
        exponents = np.maximum(self.exponents(ids, distances, radii_of(distances)), -np.finfo(np.float32).max)
        weights = np.exp(exponents - exponents.max(axis=1, keepdims=True))
        return np.where(distances[:, :1] == 0, distances == 0, weights) * (ids >= 0)


def radii_of(distances: np.ndarray) -> np.ndarray:
    """Each list's last distance, but never zero."""
    last = distances[:, -1] if distances.shape[1] else np.ones(len(distances), distances.dtype)
    return np.maximum(last, np.finfo(distances.dtype).tiny)
