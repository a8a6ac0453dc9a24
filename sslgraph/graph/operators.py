"""A user's weight matrix: its check, its Laplacian, and the energy of a function on it."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from sslgraph.core.errors import InputError
from sslgraph.core.features import check_features
from sslgraph.linalg.square import check_square, first_entry, is_symmetric, off_diagonal


def check_weights(W: Any) -> sp.csr_array:
    """Symmetric weights with no diagonal. Of an edge's two directions the heavier counts."""
    W = off_diagonal(check_square(W, "W"))
    check_not_negative(W, "weights")
    return W if is_symmetric(W) else W.maximum(W.T).tocsr()


def check_not_negative(A: sp.csr_array, what: str) -> None:
    if (A.data < 0).any():
        raise InputError(
            f"Negative values in data: {what} cannot be negative, but there is {first_entry(A, A.data < 0)}."
        )


def laplacian(W: Any, *, normalized: bool = False) -> sp.csr_array:
    """L = D - W, or D^-½ L D^-½ if `normalized`. A directed `W` becomes max(W, Wᵀ), and self-loops are dropped."""
    W = check_weights(W).astype(np.float64, copy=False)
    degrees = W.sum(axis=1)
    L = sp.diags_array(degrees) - W
    if normalized:
        scale = sp.diags_array(np.where(degrees > 0, degrees, 1) ** -0.5)
        L = scale @ L @ scale
    return sp.csr_array(L)


def energy(W: Any, f: Any) -> float:
    """fᵀ L f = ½ Σ wᵢⱼ (fᵢ - fⱼ)², summed over the columns of `f` if it has several."""
    W = check_weights(W)
    f = check_features(np.reshape(f, (-1, 1)) if np.ndim(f) == 1 else f, "f").astype(np.float64)
    if f.shape[0] != W.shape[0]:
        raise InputError(f"W has {W.shape[0]:,} nodes, but f has {f.shape[0]:,} rows.")
    columns, sizes = f.T.toarray() if sp.issparse(f) else f.T, np.diff(W.indptr)
    return sum(float(W.data @ (np.repeat(column, sizes) - column[W.indices]) ** 2) for column in columns) / 2
