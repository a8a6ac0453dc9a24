"""The metrics, and the distances of listed pairs under any of them."""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal

import numba
import numpy as np

from sslgraph.core.errors import InputError
from sslgraph.core.jit import kernel
from sslgraph.neighbors.points import NATIVE_METRICS, Points, dense_distance, fetch_row, sparse_distance

MetricName = Literal[
    "euclidean", "cosine",
    # pynndescent's, of those that are distances and take no parameter
    "braycurtis", "canberra", "chebyshev", "correlation", "dice", "hamming", "haversine", "hellinger", "jaccard",
    "jensen_shannon", "kulsinski", "manhattan", "matching", "rogerstanimoto", "russellrao", "sokalmichener",
    "sokalsneath", "spearmanr", "sqeuclidean", "symmetric_kl", "wasserstein_1d", "yule",
]  # fmt: skip


def listed_distances(queries: Points, rows: np.ndarray, targets: Points, listed: np.ndarray) -> np.ndarray:
    """The float64 distance from `rows[i]` to each of the rows `listed[i]`."""
    distances = np.empty(listed.shape)
    if targets.metric in NATIVE_METRICS:
        fill = _fill_sparse if targets.is_sparse else _fill_dense
        fill(queries.arrays, rows, targets.arrays, listed, distances)
        return distances / 2 if targets.metric == "cosine" else np.sqrt(distances) / targets.scale
    if targets.metric == "haversine" and targets.X.shape[1] != 2:
        raise InputError("metric='haversine' needs two columns: latitude and longitude, in radians.")
    fill, extra = _borrowed(targets.metric, targets.is_sparse, targets.X.shape[1])
    fill(queries.arrays, rows, targets.arrays, listed, distances, extra)
    if np.isnan(distances).any():
        raise InputError(f"metric={targets.metric!r} is not defined for some of these rows. Are any values negative?")
    return np.maximum(distances, 0)


@kernel
def _fill_dense(queries: Any, rows: np.ndarray, targets: Any, listed: np.ndarray, distances: np.ndarray) -> None:
    for query in range(len(rows)):
        for slot in range(listed.shape[1]):
            fetch_row(targets[0], listed[min(query + 1, len(rows) - 1), slot])
            distances[query, slot] = dense_distance(queries, rows[query], targets, listed[query, slot])


@kernel
def _fill_sparse(queries: Any, rows: np.ndarray, targets: Any, listed: np.ndarray, distances: np.ndarray) -> None:
    for query in range(len(rows)):
        for slot in range(listed.shape[1]):
            distances[query, slot] = sparse_distance(queries, rows[query], targets, listed[query, slot])


def _borrowed(metric: str, is_sparse: bool, n_columns: int) -> tuple[Callable[..., None], tuple[int, ...]]:
    from pynndescent import distances, sparse  # takes seconds, so only where it is needed

    known = sparse.sparse_named_distances if is_sparse else distances.named_distances
    if metric not in known:
        raise InputError(f"metric={metric!r} needs dense features.")
    extra = (n_columns,) if is_sparse and metric in sparse.sparse_need_n_features else ()
    return _compile(known[metric], is_sparse), extra


@cache
def _compile(distance: Callable[..., float], is_sparse: bool) -> Callable[..., None]:
    """Not a kernel: these functions allocate, and their declared types are writable float32."""

    @numba.njit
    def dense_row(points: Any, row: int) -> Any:
        return (points[0][row].astype(np.float32),)

    @numba.njit
    def sparse_row(points: Any, row: int) -> Any:
        entries = slice(points[0][row], points[0][row + 1])
        return points[1][entries].copy(), points[2][entries].astype(np.float32)

    row_of = sparse_row if is_sparse else dense_row

    @numba.njit(nogil=True)
    def fill(queries: Any, rows: np.ndarray, targets: Any, listed: np.ndarray, out: np.ndarray, extra: Any) -> None:
        for query in range(len(rows)):
            here = row_of(queries, rows[query])
            for slot in range(listed.shape[1]):
                out[query, slot] = distance(*(here + row_of(targets, listed[query, slot]) + extra))

    return fill
