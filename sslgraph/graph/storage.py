"""A graph as the arrays of a model file, and back."""

from typing import Any

import numpy as np

from sslgraph.core.parameters import Count
from sslgraph.core.state import State
from sslgraph.graph.build import Recipe
from sslgraph.graph.graphs import DistanceGraph, FeatureGraph, Graph
from sslgraph.linalg.adjacency import Adjacency
from sslgraph.neighbors.engines import export_index, import_index
from sslgraph.neighbors.recall import Recall


def export_graph(graph: Graph, with_features: bool = True) -> dict[str, Any]:
    entries = {**graph.adjacency._asdict(), "node_of_row": graph.node_of_row}
    if isinstance(graph, DistanceGraph):
        entries |= {"radii": graph.gaussian.radii, "k": int(graph.k)}
    if isinstance(graph, FeatureGraph):
        entries |= {
            "index": export_index(graph.index, with_features),
            "recall": [graph.recall.estimate, graph.recall.lower_bound],
        }
    return entries


def import_graph(state: State, recipe: Recipe | None, n_rows: int, n_columns: int, X: Any = None) -> Graph:
    """`recipe` is None for a graph of the user's own weights. `X` stands in for features that were left out."""
    has_features = recipe is not None and recipe.metric != "precomputed"
    adjacency = _import_adjacency(state)
    node_of_row = state.indices("node_of_row", (n_rows,), adjacency.n_nodes, start=-1 if has_features else 0)
    state.require(np.bincount(node_of_row + 1, minlength=adjacency.n_nodes + 1)[1:].all(), "node_of_row")
    state.require(has_features or n_rows == n_columns == adjacency.n_nodes, "node_of_row")
    if recipe is None:
        return Graph(adjacency, node_of_row)
    radii = state.array("radii", (adjacency.n_nodes,), np.float32, np.float64)
    state.require((radii > 0).all(), "radii")
    gaussian, k = recipe.gaussian(radii), state.value("k", Count)
    if not has_features:
        return DistanceGraph(adjacency, node_of_row, gaussian, k)
    index = import_index(state.child("index"), recipe.metric, n_rows, n_columns, X)
    recall = state.value("recall", list[float])
    state.require(len(index.rows) == adjacency.n_nodes and len(recall) == 2, "index")
    return FeatureGraph(adjacency, node_of_row, gaussian, k, index, Recall(*recall))


def _import_adjacency(state: State) -> Adjacency:
    weights = state.array("weights", (None,), np.float32, np.float64)
    indptr = state.indices("indptr", (None,), len(weights) + 1, dtype=np.int64)
    state.require(len(indptr) > 1 and indptr[0] == 0 and indptr[-1] == len(weights), "indptr")
    state.require((np.diff(indptr) >= 0).all() and (weights > 0).all(), "weights")
    parts = indptr, state.indices("indices", weights.shape, len(indptr) - 1), weights
    return Adjacency(*(np.require(part, requirements=["W"]) for part in parts))
