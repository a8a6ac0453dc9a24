"""Classes of given sizes, improved by the Merriman-Bence-Osher scheme.

Diffusing each class's indicator for a short time and then assigning classes again shortens the boundaries between
them. Keeping the sizes fixed stops small classes from melting away (Jacobs, Merkurjev and Esedoglu, 2018).
"""

import numpy as np

from sslgraph.core.executor import map_blocks
from sslgraph.graph.graphs import Graph
from sslgraph.learning.labels import UNLABELED
from sslgraph.learning.quota import apportion, assign
from sslgraph.linalg.blocks import BLOCK_ROWS, column_groups, new_block, width_of
from sslgraph.linalg.system import System, relax
from sslgraph.propagation.seeds import Seeds

_DIFFUSION_STEPS = 6
_SETTLED = 1e-3
_SMOOTHING = 1e-3
_FIRST_OPINION = 0.1


def fit_proportions(
    graph: Graph, seeds: Seeds, codes: np.ndarray, logits: np.ndarray, prior: np.ndarray, max_rounds: int
) -> np.ndarray:
    """Logits of the nodes, such that the classes of the reached rows are in the proportions `prior`."""
    node_of_row, n_classes = graph.node_of_row, len(prior)
    reached = (node_of_row >= 0) & seeds.reached[node_of_row]
    movable = node_of_row[reached & seeds.free[node_of_row]]  # a node once for each of its rows
    if len(movable) == 0:
        return logits
    given = np.bincount(codes[reached & (codes != UNLABELED)], minlength=n_classes)
    counts = apportion(np.maximum(prior * reached.sum() - given, 1e-9), len(movable))

    system = System.of(graph.adjacency, np.zeros(len(logits)), True, graph.adjacency.weights.dtype)
    first, labels = logits - logits.max(axis=1, keepdims=True), np.zeros(len(logits), np.int32)
    for round_number in range(max_rounds + 1):
        if round_number:
            # The first scores settle ties, which diffusion leaves everywhere but at the boundaries.
            logits = np.log(_diffuse(system, seeds, labels, n_classes) + _SMOOTHING) + _FIRST_OPINION * first
        assignment = assign(logits[movable], counts, counts)
        n_changed = np.count_nonzero(labels[movable] != assignment.labels)
        labels[movable] = assignment.labels
        if round_number and n_changed <= _SETTLED * len(movable):
            break
    logits = (logits + assignment.offsets).astype(np.float32)
    winners = np.arange(len(logits)), labels
    logits[winners] = np.nextafter(logits.max(axis=1), np.float32(np.inf))  # rows on a boundary are exact ties
    return logits


def _diffuse(system: System, seeds: Seeds, labels: np.ndarray, n_classes: int) -> np.ndarray:
    diffused = np.empty((len(labels), n_classes), np.float32)
    for classes in column_groups(n_classes):
        n_columns, votes = classes.stop - classes.start, seeds.votes[:, classes].toarray()
        heat, following, no_sources = (new_block(len(labels), n_columns, system.excess.dtype) for _ in range(3))
        heat[:, :n_columns] = labels[:, None] == np.arange(classes.start, classes.stop)
        for _ in range(_DIFFUSION_STEPS):
            heat[seeds.nodes, :n_columns] = votes
            map_blocks(relax, len(labels), BLOCK_ROWS, system, no_sources, heat, following, width_of(heat))
            heat, following = following, heat
        diffused[:, classes] = heat[:, :n_columns]
    return diffused
