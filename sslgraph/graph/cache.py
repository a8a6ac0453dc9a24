"""Graphs that are kept from one fit to the next, under a key that holds everything that they depend on."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from hashlib import sha256
from importlib.metadata import version
from typing import Any, Protocol

import numpy as np

from sslgraph.core.context import holding
from sslgraph.core.executor import map_rows
from sslgraph.core.features import Matrix
from sslgraph.graph.build import Recipe
from sslgraph.graph.graphs import Graph

_BLOCK_ROWS = 65_536


class Shelf(Protocol):
    def get(self, key: str, X: Matrix, recipe: Recipe) -> Graph | None: ...

    def put(self, key: str, graph: Graph) -> None: ...


_shelf: ContextVar[Shelf | None] = ContextVar("shelf", default=None)


def keeping_graphs(shelf: Shelf) -> AbstractContextManager[Shelf]:
    return holding(_shelf, shelf)


def remembered(X: Matrix, recipe: Recipe, seed: Any, build: Callable[[], Graph]) -> Graph:
    """`build()`, unless the shelf in use has this very graph."""
    shelf = _shelf.get()
    if shelf is None or not isinstance(seed, int):
        return build()
    key = fingerprint(X, recipe, seed)
    if (graph := shelf.get(key, X, recipe)) is None:
        shelf.put(key, graph := build())
    return graph


def fingerprint(X: Matrix, *settings: Any) -> str:
    """Changes with any value of `X`, any of the settings, and the release."""
    everything = version("sslgraph"), X.shape, X.dtype, map_rows(_digest, X, _BLOCK_ROWS), settings
    return sha256(repr(everything).encode()).hexdigest()[:32]


def _digest(block: Matrix) -> list[str]:
    parts = [block] if isinstance(block, np.ndarray) else [block.data, block.indices, block.indptr]
    return [sha256(np.ascontiguousarray(part).data).hexdigest() for part in parts]
