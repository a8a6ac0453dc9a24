"""One step of coarsening: strongly linked nodes merge into aggregates, which are the nodes of a smaller system."""

from typing import Any

import numpy as np

from sslgraph.core.executor import map_blocks
from sslgraph.core.jit import kernel
from sslgraph.core.lanes import prefetch
from sslgraph.linalg.adjacency import Adjacency, fetch_edges, node_ahead
from sslgraph.linalg.groups import Groups, starts_of
from sslgraph.linalg.system import System

_STRONG = 0.3
_CROWDING = 0.1
_DOMINANT = 0.8
_BLOCK_AGGREGATES = 8192
_TIE, _SIZE = 0, 1  # the columns of the tally, side by side to share a cache line


def aggregate(system: System) -> np.ndarray:
    """Each node's aggregate, or -1 for a node that smoothing alone settles.

    What smoothing cannot fix is an error that is constant on a tight cluster, so no aggregate should straddle two. Each
    node in turn joins the nearby aggregate that it is tied to most, with a discount for large ones. Aggregates end up
    with about three nodes, and never fewer than two.
    """
    n_nodes = system.graph.n_nodes
    aggregate_of = np.arange(n_nodes, dtype=np.int32)
    aggregate_of[(system.inverse_diagonal == 0) | (system.excess * system.inverse_diagonal > _DOMINANT)] = n_nodes
    tally = np.zeros((n_nodes + 1, 2), system.excess.dtype)
    tally[:-1, _SIZE] = aggregate_of < n_nodes
    _join(system.graph, aggregate_of, tally)
    kept = tally[:, _SIZE] > 1
    return np.where(kept, np.cumsum(kept, dtype=np.int32) - 1, -1)[aggregate_of]


@kernel
def _join(graph: Adjacency, aggregate_of: np.ndarray, tally: np.ndarray) -> None:
    indptr, indices, weights = graph
    outside = len(aggregate_of)
    for node in range(len(aggregate_of)):
        own = aggregate_of[node]
        edges = np.uint64(indptr[node]), np.uint64(indptr[node + 1])
        if own == outside or tally[own, _SIZE] == 2:  # leaving would strand its partner
            continue
        tally[own, _SIZE] -= 1
        strongest = 0.0
        for edge in range(*edges):
            prefetch(aggregate_of, node_ahead(indices, edge, 192))
            prefetch(tally, (aggregate_of[np.uint32(node_ahead(indices, edge, 96))], 0))
            near = np.uint32(aggregate_of[np.uint32(indices[edge])])
            tally[near, _TIE] += weights[edge]
            strongest = max(strongest, weights[edge] * (near != outside))
        best, best_score = own, 0.0
        for edge in range(*edges):
            near = np.uint32(aggregate_of[np.uint32(indices[edge])])
            tie, tally[near, _TIE] = tally[near, _TIE], 0
            score = tie / (1 + _CROWDING * tally[near, _SIZE]) * ((near != outside) & (tie >= _STRONG * strongest))
            best, best_score = near if score > best_score else best, max(score, best_score)
        aggregate_of[node] = best
        tally[best, _SIZE] += 1


def coarsen(system: System, aggregate_of: np.ndarray, aggregates: Groups) -> System:
    """Pᵀ A P, where P copies an aggregate's value to its members. It is again a Laplacian plus a diagonal."""
    n_aggregates, dtype = len(aggregates.sizes), system.excess.dtype
    sizes, excess = np.empty(n_aggregates, np.int64), np.empty(n_aggregates)
    # Each task writes where there is room for all its edges. The pages that stay untouched take no memory.
    offsets = starts_of(np.diff(system.graph.indptr)[aggregates.members] + 1)[aggregates.starts]
    spread = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], dtype)

    def merge(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        merged = tuple(part[offsets[start] : offsets[stop]] for part in spread)
        sums = np.zeros(n_aggregates + 1)
        n_edges = _merge_rows(system, aggregate_of, aggregates, sums, merged, sizes, excess, start, stop)
        return merged[0][:n_edges], merged[1][:n_edges]

    parts = map_blocks(merge, n_aggregates, max(_BLOCK_AGGREGATES, n_aggregates // 64)) or [spread]
    indices, weights = (np.concatenate(part) for part in zip(*parts, strict=True))
    return System.of(Adjacency(starts_of(sizes), indices, weights), excess, True, dtype)


@kernel
def _merge_rows(
    system: System,
    aggregate_of: np.ndarray,
    aggregates: Groups,
    sums: np.ndarray,
    merged: Any,
    sizes: np.ndarray,
    excess: np.ndarray,
    start: int,
    stop: int,
) -> int:
    """Edges to nodes outside every aggregate collect in the last of `sums`, and become excess."""
    (indptr, indices, weights), (members, starts), (new_indices, new_weights) = system.graph, aggregates, merged
    n_edges = 0
    for aggregate in range(start, stop):
        first = n_edges
        sums[aggregate] = sums[-1] = 1e-300  # not zero, so that neither is listed as a neighbor
        excess[aggregate] = 0
        for place in range(starts[aggregate], starts[aggregate + 1]):
            node = members[place]
            prefetch(indptr, node_ahead(members, place, 32))
            fetch_edges(indices, indptr[node_ahead(members, place, 16)])
            fetch_edges(weights, indptr[node_ahead(members, place, 16)])
            excess[aggregate] += system.excess[node]
            for edge in range(indptr[node], indptr[node + 1]):
                near = aggregate_of[indices[edge]]
                new_indices[n_edges] = near
                n_edges += sums[near] == 0
                sums[near] += weights[edge]
        for edge in range(first, n_edges):
            new_weights[edge], sums[new_indices[edge]] = sums[new_indices[edge]], 0
        excess[aggregate] += sums[-1] - 1e-300
        sums[aggregate], sizes[aggregate] = 0, n_edges - first
    return n_edges
