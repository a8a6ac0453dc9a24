"""The given labels as they fall on a graph's nodes and components."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sslgraph.graph.graphs import Graph
from sslgraph.learning.labels import UNLABELED


@dataclass(frozen=True)
class Seeds:
    nodes: np.ndarray
    """The labeled nodes, in rising order."""
    n_labels: np.ndarray
    """Of each labeled node, whose rows are copies of each other."""
    votes: sp.csr_array
    """(labeled nodes, C). A row sums to 1, and is split where copies of a row disagree."""
    region: np.ndarray
    """For each node, its component's number among those that hold a label, or -1."""
    present: np.ndarray
    """(regions, C). Whether the class is labeled there. There is always a row, even if no node has a label."""

    @classmethod
    def of(cls, graph: Graph, codes: np.ndarray, n_classes: int) -> "Seeds":
        rows = np.flatnonzero((codes != UNLABELED) & (graph.node_of_row >= 0))
        nodes, seed_of_row, counts = np.unique(graph.node_of_row[rows], return_inverse=True, return_counts=True)
        votes = sp.csr_array((1 / counts[seed_of_row], (seed_of_row, codes[rows])), shape=(len(nodes), n_classes))
        labeled_components = np.unique(graph.component[nodes])
        region_of_component = np.full(graph.component.max() + 1, -1, np.int32)
        region_of_component[labeled_components] = np.arange(len(labeled_components))
        region = region_of_component[graph.component]
        present = np.zeros((max(len(labeled_components), 1), n_classes), dtype=bool)
        present[region[nodes][seed_of_row], codes[rows]] = True
        return cls(nodes, counts, votes, region, present)

    @property
    def reached(self) -> np.ndarray:
        return self.region >= 0

    @property
    def free(self) -> np.ndarray:
        """The nodes that are reached and have no label."""
        free = self.reached
        free[self.nodes] = False
        return free

    def votes_at(self, nodes: np.ndarray) -> np.ndarray:
        return self.votes[np.searchsorted(self.nodes, nodes)].toarray()

    def on_nodes(self, values: sp.csr_array | np.ndarray) -> sp.csc_array:
        """One row for each labeled node, as a sparse matrix with one for every node."""
        values = sp.coo_array(values)
        return sp.csc_array((values.data, (self.nodes[values.row], values.col)), (len(self.region), values.shape[1]))

    def averaging(self, weights: np.ndarray) -> sp.csc_array:
        """The (regions, nodes) matrix that takes the weighted mean over each region."""
        weights, region = weights * self.reached, np.maximum(self.region, 0)
        totals = np.bincount(region, weights)
        shares = weights / np.where(totals > 0, totals, 1)[region]
        return sp.csc_array(
            (shares, region, np.arange(len(region) + 1, dtype=np.int32)), (len(self.present), len(region))
        )


def conflicts(graph: Graph, codes: np.ndarray) -> list[list[int]]:
    """The labeled rows of each set of copies whose labels differ."""
    rows = np.flatnonzero((codes != UNLABELED) & (graph.node_of_row >= 0))
    rows = rows[np.argsort(graph.node_of_row[rows], kind="stable")]
    nodes = graph.node_of_row[rows]
    rows = rows[np.isin(nodes, nodes[1:][(np.diff(nodes) == 0) & (np.diff(codes[rows]) != 0)])]
    groups = np.split(rows, np.flatnonzero(np.diff(graph.node_of_row[rows])) + 1)
    return sorted(group.tolist() for group in groups if len(group))
