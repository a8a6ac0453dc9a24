"""Building a graph from weights, distances or features, and `knn_graph`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from sslgraph.core.errors import InputError
from sslgraph.core.executor import threads
from sslgraph.core.features import Matrix, check_features
from sslgraph.core.mapped import release_pages
from sslgraph.core.parameters import Jobs, Seed, checked, random_generator
from sslgraph.core.progress import stage
from sslgraph.graph.graphs import DistanceGraph, FeatureGraph, Graph, drop_unrelated, nearest_listed
from sslgraph.graph.operators import check_weights
from sslgraph.graph.symmetry import Symmetrize, check_size, symmetrize
from sslgraph.graph.weights import Gaussian, Sigma, radii_of
from sslgraph.linalg.adjacency import Adjacency, inverse_of, locality_order
from sslgraph.neighbors.engines import Metric, Neighbors, RecallTarget, search
from sslgraph.neighbors.planning import Engine
from sslgraph.neighbors.points import Points


@dataclass(frozen=True)
class Recipe:
    """How neighbors become edges."""

    n_neighbors: int
    metric: str
    sigma: float | str
    symmetrize: str
    engine: str
    recall: float

    def gaussian(self, radii: np.ndarray) -> Gaussian:
        return Gaussian(self.sigma, radii, self.metric in ("cosine", "sqeuclidean"))

    @property
    def one_way(self) -> float:
        """What an edge counts for if only one end lists it. Such edges lead to hubs, and across classes more often."""
        return 0 if self.symmetrize == "mutual" else 0.5 if self.sigma == "auto" else 1


@checked
def knn_graph(
    X: Any,
    n_neighbors: Neighbors = 10,
    *,
    sigma: Sigma = "auto",
    symmetrize: Symmetrize = "union",
    metric: Metric = "euclidean",
    engine: Engine = "auto",
    recall: RecallTarget = 0.95,
    random_state: Seed = 0,
    n_jobs: Jobs = None,
) -> sp.csr_array:
    """Symmetric Gaussian weights on the edges between each row and its nearest neighbors.

    Neighbors are counted among distinct rows. A later copy of a row has one edge, of weight 1, to the first.
    """
    recipe = Recipe(n_neighbors, metric, sigma, symmetrize, engine, recall)
    with threads(n_jobs):
        return graph_of_features(check_features(X), recipe, random_generator(random_state)).by_rows()


def graph_of_features(X: Matrix, recipe: Recipe, rng: np.random.Generator) -> FeatureGraph:
    check_size(X.shape[0], recipe.n_neighbors)
    with stage("neighbors"):
        found = search(Points.of(X, recipe.metric), recipe.n_neighbors, recipe.engine, recipe.recall, rng)
        release_pages(X)
    with stage("weights"):
        gaussian = recipe.gaussian(radii_of(found.distances))
        drop_unrelated(found.index, gaussian, found.ids, found.distances)
        adjacency = symmetrize(found.ids, gaussian.among_nodes(found.ids, found.distances), recipe.one_way)
    return FeatureGraph(adjacency, found.node_of_row, gaussian, recipe.n_neighbors, found.index, found.recall)


def graph_of_distances(D: Matrix, recipe: Recipe) -> DistanceGraph:
    if D.shape[0] != D.shape[1]:
        raise InputError(f"metric='precomputed' needs square distances between the rows, but X has shape {D.shape}.")
    check_size(D.shape[0], recipe.n_neighbors)
    with stage("weights"):
        ids, distances = nearest_listed(D, recipe.n_neighbors, skip_diagonal=True)
        radii = radii_of(distances)
        adjacency = symmetrize(ids, recipe.gaussian(radii).among_nodes(ids, distances), recipe.one_way)
        order = locality_order(adjacency)
        return DistanceGraph(adjacency.reordered(order), inverse_of(order), recipe.gaussian(radii[order]), ids.shape[1])


def graph_of_weights(W: Any) -> Graph:
    with stage("weights"):
        adjacency = Adjacency.of(check_weights(W))
        order = locality_order(adjacency)
        return Graph(adjacency.reordered(order), inverse_of(order))
