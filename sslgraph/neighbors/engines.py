"""The choice of engine, and the search among a data set's distinct rows."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from sslgraph.core.errors import InputError
from sslgraph.core.mapped import spool
from sslgraph.core.state import State, export_matrix
from sslgraph.neighbors.cells import CellIndex, plan_cells
from sslgraph.neighbors.copies import first_copies
from sslgraph.neighbors.descent import MAX_WIDTH, DescentIndex
from sslgraph.neighbors.index import Index
from sslgraph.neighbors.metrics import MetricName
from sslgraph.neighbors.points import NATIVE_METRICS, Points
from sslgraph.neighbors.recall import Recall, Sample
from sslgraph.neighbors.tree import TreeIndex

MAX_NEIGHBORS = 1024
Neighbors = Annotated[int, Field(ge=1, description=f"Neighbors of each row, {MAX_NEIGHBORS:,} at most.")]
Metric = Annotated[MetricName, Field(description="The distance between rows.")]
Engine = Annotated[
    Literal["auto", "exact", "tree", "cells", "pynndescent"],
    Field(description="How neighbors are found. `auto` takes the fastest engine for the data."),
]
RecallTarget = Annotated[
    float, Field(gt=0, le=1, description="The least share of true neighbors that an approximate search must find.")
]

_INDEXES = {kind.name: kind for kind in (Index, TreeIndex, CellIndex, DescentIndex)}
_TREE_COLUMNS = 3
_EXACT_DENSE_ROWS = 12_000
_EXACT_SPARSE_ROWS = 30_000


@dataclass(frozen=True)
class Search:
    """Neighbors among the distinct rows, which are the nodes of `index`."""

    index: Index
    node_of_row: np.ndarray
    """Copies share a node. -1 for a row that has no place in the space."""
    ids: np.ndarray
    """(nodes, k) nearest first. k is less than was asked if there are too few nodes."""
    distances: np.ndarray
    recall: Recall


def search(points: Points, k: int, engine: str, recall: float, rng: np.random.Generator) -> Search:
    if points.is_partitioned and engine in ("auto", "tree") and points.X.shape[1] <= _TREE_COLUMNS:
        points = replace(points, X=points.X[:])  # such features are far smaller than their graph
    first, rows = first_copies(points), points.placed_rows()
    rows = rows[first[rows] == rows]
    if len(rows) == 0:
        raise InputError("Every row is all zeros, so cosine distance cannot tell them apart.")
    if min(k, points.X.shape[0] - 1) > MAX_NEIGHBORS:
        raise InputError(f"n_neighbors={k:,} is past the limit of {MAX_NEIGHBORS:,}.")
    k = min(k, len(rows) - 1)
    index, sample = _first_index(points, rows, k, _choose(engine, points, len(rows), recall), recall, rng)
    node_of_row = np.full(len(first), -1, np.int32)
    node_of_row[index.rows] = np.arange(len(rows))
    while True:
        ids, distances = index.neighbors(k)
        reached = (
            Recall()
            if sample is None or index.name == "exact"
            else sample.measured(distances[node_of_row[sample.rows]])
        )
        if reached.lower_bound >= recall:
            break
        index = _harder(index)
    if isinstance(index, CellIndex):
        index = replace(index, choices=None)  # only the search above needed them
    return Search(index, node_of_row[first], ids, distances, reached)


def nearest_nodes(index: Index, queries: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each of the nodes `queries`, the nearest of the sorted nodes `targets`, or very nearly."""
    if isinstance(index, CellIndex) and len(queries) * len(targets) > _EXACT_DENSE_ROWS**2:
        return targets[index.among(targets).query(index.points, index.rows[queries], 1)[0][:, 0]]
    points, rows = index.points, index.rows[targets]
    engine = "exact" if len(queries) <= _EXACT_DENSE_ROWS else _choose("auto", points, len(rows), 0.9)
    among_targets = _first_index(points, rows, 1, engine, 0.9, rng)[0]
    node_of_row = np.empty(points.X.shape[0], np.int32)
    node_of_row[rows] = targets
    return node_of_row[among_targets.rows[among_targets.query(points, index.rows[queries], 1)[0][:, 0]]]


def _choose(engine: str, points: Points, n_nodes: int, recall: float) -> str:
    native = points.metric in NATIVE_METRICS
    if points.is_partitioned and (not native or engine in ("tree", "pynndescent")):
        raise InputError("On Dask, the metric must be euclidean or cosine, and the engine auto, cells or exact.")
    if engine in ("tree", "cells") and not native:
        raise InputError(f"engine={engine!r} knows only euclidean and cosine distance. Use engine='auto'.")
    if engine == "tree" and points.is_sparse:
        raise InputError("engine='tree' needs dense features. Use engine='auto'.")
    if engine != "auto":
        return engine
    if native and not points.is_sparse and points.X.shape[1] <= _TREE_COLUMNS:
        return "tree"
    if recall == 1 or n_nodes <= (_EXACT_SPARSE_ROWS if points.is_sparse else _EXACT_DENSE_ROWS):
        return "exact"
    return "cells" if native else "pynndescent"


def _first_index(
    points: Points, rows: np.ndarray, k: int, engine: str, recall: float, rng: np.random.Generator
) -> tuple[Index, Sample | None]:
    if engine == "tree":
        return TreeIndex.build(points, rows), None
    if engine == "exact" or 4 * (k + 1) > len(rows):
        return Index(points, rows), None
    sample = Sample(points, rows, k, rng)
    if engine == "cells":
        return plan_cells(points, rows, sample, recall, rng), sample
    return DescentIndex(points, rows, k + 1 + k // 2, int(rng.integers(2**31))), sample


def _harder(index: Index) -> Index:
    """The next thing to try after a search that missed its recall. Exact search ends every such series."""
    if isinstance(index, CellIndex) and index.choices is not None and 2 * index.n_probes <= index.choices.sizes[0]:
        return replace(index, n_probes=2 * index.n_probes)
    if isinstance(index, DescentIndex) and (2 * index.width) ** 2 <= min(len(index.rows), MAX_WIDTH**2):
        return replace(index, width=2 * index.width)
    return Index(index.points, index.rows)


def export_index(index: Index, with_features: bool) -> dict[str, Any]:
    entries, X = {"engine": index.name, "rows": index.rows, **index.export()}, index.points.X
    if with_features:
        entries["features"] = export_matrix(spool(X, X.dtype) if index.points.is_partitioned else X)
    return entries


def import_index(state: State, metric: str, n_rows: int, n_columns: int, X: Any = None) -> Index:
    """`X` stands in for features that were left out."""
    points = Points.of(state.matrix("features", n_rows, n_columns) if X is None else X, metric)
    engine, rows = state.value("engine", str), np.array(state.indices("rows", (None,), n_rows))
    state.require(engine in _INDEXES and len(rows) > 0, "engine")
    return _INDEXES[_choose(engine, points, len(rows), 1)].restore(points, rows, state)
