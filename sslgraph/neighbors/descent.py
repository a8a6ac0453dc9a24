"""Approximate search by pynndescent, which serves any of its metrics."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import numba
import numpy as np
import scipy.sparse as sp
from pydantic import Field

from sslgraph.core.state import State
from sslgraph.neighbors.index import Index
from sslgraph.neighbors.points import NATIVE_METRICS, Points

_MAX_WIDTH = 2048
_QUERY_SLACK = 0.2


class _NumbaThreads:
    """pynndescent runs on numba's own threads. They abort if two callers enter at once, or in a forked child."""

    def __init__(self) -> None:
        self.lock, self.usable = threading.Lock(), True

    def after_fork(self) -> None:
        self.lock = threading.Lock()
        with suppress(ValueError):  # no threads had been started
            self.usable = numba.threading_layer() != "omp"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        with self.lock, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Failed to correctly find n_neighbors")  # such rows are refilled
            yield


_numba_threads = _NumbaThreads()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_numba_threads.after_fork)


@dataclass(frozen=True, eq=False)
class DescentIndex(Index):
    """pynndescent's own index is not stored. It is built again from the seed when it is next needed."""

    name: ClassVar[str] = "pynndescent"
    width: int
    """The neighbors that it keeps for each row. More than are wanted raise the recall."""
    seed: int

    def export(self) -> dict[str, Any]:
        return {"width": self.width, "seed": self.seed}

    @classmethod
    def restore(cls, points: Points, rows: np.ndarray, state: State) -> Self:
        width = state.value("width", Annotated[int, Field(ge=2, le=min(len(rows), _MAX_WIDTH))])
        return cls(points, rows, width, state.value("seed", Annotated[int, Field(ge=0, lt=2**32)]))

    def harder(self) -> Index:
        has_room = 2 * self.width <= min(len(self.rows) ** 0.5, _MAX_WIDTH)
        return replace(self, width=2 * self.width) if has_room else super().harder()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_descent"}

    @cached_property
    def _descent(self) -> Any:
        from pynndescent import NNDescent  # takes seconds, so only where it is needed

        # Its cosine ties all pairs whose dot product is not positive. Euclidean distance of unit rows does not.
        metric = "euclidean" if self.points.metric in NATIVE_METRICS else self.points.metric
        # Its result depends on its thread count, so it keeps numba's count whatever `n_jobs` is.
        with _numba_threads.claimed():
            data = self._as_input(self.points, self.rows)
            return NNDescent(data, metric=metric, n_neighbors=self.width, random_state=self.seed)

    def _as_input(self, points: Points, rows: np.ndarray) -> Any:
        X = points.scaled(rows)
        if points.is_sparse:
            return sp.csr_matrix(X, dtype=np.float32)
        if points.metric in NATIVE_METRICS:  # keeps a large offset from eating float32's digits
            X -= np.median(self.points.scaled(self.rows[:: 1 + len(self.rows) // 255]), axis=0)
        return X.astype(np.float32, copy=False)

    def _candidates(self, queries: Points, rows: np.ndarray, k: int) -> np.ndarray:
        if not _numba_threads.usable:
            return super()._candidates(queries, rows, k)
        descent = self._descent
        with _numba_threads.claimed():
            return drop_repeats(descent.query(self._as_input(queries, rows), k=k, epsilon=_QUERY_SLACK)[0])

    def own_candidates(self, nodes: np.ndarray, k: int) -> np.ndarray:
        if not _numba_threads.usable:
            return super().own_candidates(nodes, k)
        return drop_repeats(self._descent.neighbor_graph[0][nodes, :k])


def drop_repeats(candidates: np.ndarray) -> np.ndarray:
    """A node that is listed twice for one row becomes -1, which has that row searched again."""
    candidates = np.sort(candidates.astype(np.int32), axis=1)
    candidates[:, 1:][candidates[:, 1:] == candidates[:, :-1]] = -1
    return candidates
