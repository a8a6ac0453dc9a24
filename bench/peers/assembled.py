"""Label propagation as a user would assemble it: scipy's sparse matrices and `cg`, with a preconditioner."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import cg
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from bench.peers import descent


def labels(X: Any, y: np.ndarray, exact: bool = False) -> np.ndarray:
    """The whole job. pynndescent gets narrow lists, which are its quickest, whatever their recall."""
    X = sp.csr_matrix(X) if sp.issparse(X) else X
    if exact:
        distances, indices = NearestNeighbors(n_neighbors=10, n_jobs=-1).fit(X).kneighbors()
    else:
        indices, distances = descent.neighbors(X, 10, 12)
    return harmonic(gaussian_weights(indices, distances), y, approx_chol).argmax(axis=1)


def gaussian_weights(indices: np.ndarray, distances: np.ndarray) -> sp.csr_array:
    """A bandwidth for each row, as GraphLearning has it."""
    n, k = indices.shape
    weights = np.exp(-4 * (distances.astype(np.float64) / distances[:, -1:]) ** 2)
    W = sp.csr_array((weights.ravel(), indices.ravel(), np.arange(0, n * k + 1, k, dtype=np.int32)), shape=(n, n))
    return (W + W.T) / 2


def approx_chol(A: sp.csr_array) -> Any:
    from approx_chol import factorize

    return factorize(A)


def pyamg(A: sp.csr_array) -> Any:
    from pyamg import smoothed_aggregation_solver

    return smoothed_aggregation_solver(sp.csr_matrix(A)).aspreconditioner()


def harmonic(W: sp.csr_array, y: np.ndarray, preconditioner: Callable[..., Any], tol: float = 1e-6) -> np.ndarray:
    """The harmonic scores. One preconditioner serves all classes, which are solved side by side on threads."""
    labeled, free = np.flatnonzero(y >= 0), np.flatnonzero(y < 0)
    scores = (y[:, None] == np.unique(y[labeled])).astype(np.float64)
    rows = W[free]
    A = sp.csr_array(sp.diags_array(rows.sum(axis=1)) - rows[:, free])
    B, M = rows[:, labeled] @ scores[labeled], preconditioner(A)
    with ThreadPoolExecutor(2) as pool, threadpool_limits(1):  # BLAS threads on top would double the time
        scores[free] = np.column_stack(list(pool.map(lambda b: cg(A, b, rtol=tol, M=M)[0], B.T.copy())))
    return scores
