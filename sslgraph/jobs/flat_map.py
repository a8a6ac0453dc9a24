"""A quick 2-D picture of a sample, in which similar rows lie close together."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import randomized_svd

_NEIGHBORS = 8
_ROUNDS = 150


def flat_map(X: Any, cosine: bool) -> np.ndarray:
    """Points in the unit square, from at most a few thousand rows.

    It starts from the principal axes. Then neighbors attract and random pairs repel, as in LargeVis and UMAP.
    """
    if X.shape[1] <= 2:
        plane = X.toarray() if sp.issparse(X) else X
        return _in_unit_square(np.pad(plane.astype(np.float64), ((0, 0), (0, 2 - X.shape[1]))))
    X = X.astype(np.float64)
    X = X if cosine or sp.issparse(X) else X - X.mean(axis=0)
    products = (X @ X.T).toarray() if sp.issparse(X) else X @ X.T
    if cosine:
        lengths = np.sqrt(products.diagonal()).clip(1e-30)
        products /= np.outer(lengths, lengths)
    distances = products.diagonal() - 2 * products
    np.fill_diagonal(distances, np.inf)
    n_neighbors = min(_NEIGHBORS, len(products) - 1)
    neighbors = np.argpartition(distances, n_neighbors - 1, axis=1)[:, :n_neighbors]

    products -= products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    axes = randomized_svd(products, 2, n_iter=2, random_state=0)[0]
    points = ((axes[:, 0] + 1j * axes[:, 1]) * 2 * np.sqrt(len(axes))).astype(np.complex64)
    rng, neighbors = np.random.default_rng(0), np.ascontiguousarray(neighbors.T)
    for step in np.linspace(0.6, 0.02, _ROUNDS, dtype=np.float32):
        near = points.take(neighbors) - points
        far = points.take(rng.integers(len(points), size=(2 * _NEIGHBORS, len(points)))) - points
        squares = far.real**2 + far.imag**2
        pull = near * (0.5 / (1 + near.real**2 + near.imag**2))
        push = far * (1 / ((0.05 + squares) * (1 + squares)))
        points += step * (pull.sum(axis=0) - push.sum(axis=0))
    return _in_unit_square(np.column_stack([points.real, points.imag]))


def _in_unit_square(points: np.ndarray) -> np.ndarray:
    low, high = np.quantile(points, [0.002, 0.998], axis=0)
    return ((points - low) / np.where(high > low, high - low, 1)).clip(0, 1)
