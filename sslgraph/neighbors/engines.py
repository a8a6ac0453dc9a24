"""The choice of engine, and the search among a data set's distinct rows."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from sslgraph.core.errors import InputError
from sslgraph.core.mapped import spool
from sslgraph.core.state import State, export_matrix
from sslgraph.neighbors.cells import CellIndex, CellPlanner
from sslgraph.neighbors.copies import first_copies
from sslgraph.neighbors.descent import DescentIndex
from sslgraph.neighbors.index import Index, exact_plan
from sslgraph.neighbors.inverted import MAX_COLUMNS, InvertedIndex, plan_inverted
from sslgraph.neighbors.linked import plan_links
from sslgraph.neighbors.metrics import MetricName
from sslgraph.neighbors.points import NATIVE_METRICS, Points
from sslgraph.neighbors.recall import Recall, Sample
from sslgraph.neighbors.tree import TreeIndex

MAX_NEIGHBORS = 1024
Neighbors = Annotated[int, Field(ge=1, description=f"Neighbors of each row, {MAX_NEIGHBORS:,} at most.")]
Metric = Annotated[MetricName, Field(description="The distance between rows.")]
Engine = Annotated[
    Literal["auto", "exact", "tree", "cells", "inverted", "pynndescent"],
    Field(description="How neighbors are found. `auto` takes the fastest engine for the data."),
]
RecallTarget = Annotated[
    float, Field(gt=0, le=1, description="The least share of true neighbors that an approximate search must find.")
]

_INDEXES = {kind.name: kind for kind in (Index, TreeIndex, CellIndex, InvertedIndex, DescentIndex)}
_TREE_COLUMNS = 3
_EXACT_ROWS = 12_000
_WIDE_COLUMNS = 1000
_CHEAP_SHARE = 0.4  # of the time of an exact search; below it, planning cells too would not pay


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
    while True:
        (ids, distances), reached = index.neighbors(k), Recall()
        if sample is not None and index.name != "exact":
            reached = sample.measured(distances[index.nodes_of(sample.rows)])
        if reached.lower_bound >= recall:
            break
        index = index.harder()
    return Search(index.for_new_rows(), index.nodes_of(first), ids, distances, reached)


def nearest_nodes(index: Index, queries: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each of the nodes `queries`, the nearest of the sorted nodes `targets`, or very nearly."""
    if isinstance(index, CellIndex) and len(queries) * len(targets) > _EXACT_ROWS**2:
        return targets[index.among(targets).query(index.points, index.rows[queries], 1)[0][:, 0]]
    points, rows = index.points, index.rows[targets]
    engine = "exact" if len(queries) <= _EXACT_ROWS else _choose("auto", points, len(rows), 0.9)
    among_targets = _first_index(points, rows, 1, engine, 0.9, rng)[0].for_new_rows()
    return index.nodes_of(among_targets.rows[among_targets.query(points, index.rows[queries], 1)[0][:, 0]])


def _choose(engine: str, points: Points, n_nodes: int, recall: float) -> str:
    """The engine, or `auto` where only a trial can tell cells from an inverted index."""
    native = points.metric in NATIVE_METRICS
    is_invertible = points.is_sparse and points.X.shape[1] <= MAX_COLUMNS
    if points.is_partitioned and (not native or engine in ("tree", "pynndescent")):
        raise InputError("On Dask, the metric must be euclidean or cosine, and the engine auto, cells or exact.")
    if engine in ("tree", "cells", "inverted") and not native:
        raise InputError(f"engine={engine!r} knows only euclidean and cosine distance. Use engine='auto'.")
    if engine == "tree" and points.is_sparse:
        raise InputError("engine='tree' needs dense features. Use engine='auto'.")
    if engine == "inverted" and not is_invertible:
        raise InputError(f"engine='inverted' needs sparse features, of {MAX_COLUMNS:,} columns at most.")
    if engine != "auto":
        return engine
    if native and not points.is_sparse and points.X.shape[1] <= _TREE_COLUMNS:
        return "tree"
    if recall == 1 or n_nodes <= _EXACT_ROWS:
        return "exact"
    if not native:
        return "pynndescent"
    return "auto" if is_invertible and points.X.shape[1] >= _WIDE_COLUMNS else "cells"


def _first_index(
    points: Points, rows: np.ndarray, k: int, engine: str, recall: float, rng: np.random.Generator
) -> tuple[Index, Sample | None]:
    if engine == "tree":
        return TreeIndex.build(points, rows), None
    if engine == "exact" or 4 * (k + 1) > len(rows):
        return Index(points, rows), None
    sample = Sample(points, rows, k, rng)
    if engine == "pynndescent":
        return DescentIndex(points, rows, k + 1 + k // 2, int(rng.integers(2**31))), sample
    plans = [] if engine == "cells" else [plan_inverted(points, rows, sample, recall)]
    if engine == "cells" or (engine == "auto" and plans[0].cost > _CHEAP_SHARE * exact_plan(points, rows).cost):
        planner = CellPlanner(points, rows, sample, rng)
        plans.append(plan_links(planner, points, sample, recall) or planner.plan(recall))
    return min(plans, key=lambda plan: plan.cost).index, sample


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
