"""From weighted lists of neighbors to a symmetric graph, without a transposed copy."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from sslgraph.core.errors import InputError
from sslgraph.core.executor import map_blocks
from sslgraph.core.jit import kernel
from sslgraph.core.lanes import prefetch
from sslgraph.linalg.adjacency import Adjacency, node_ahead
from sslgraph.linalg.blocks import BLOCK_ROWS
from sslgraph.linalg.groups import Groups, group_by, starts_of

Symmetrize = Annotated[
    Literal["union", "mutual"], Field(description="Link two rows if either lists the other, or only if both do.")
]
MAX_LISTED = 2**31 - 1


def check_size(n_rows: int, k: int) -> None:
    if n_rows * min(k, n_rows) > MAX_LISTED:
        raise InputError(
            f"{n_rows:,} rows times n_neighbors={k} is past the limit of {MAX_LISTED:,}. Lower n_neighbors."
        )


def symmetrize(ids: np.ndarray, weights: np.ndarray, one_way: float) -> Adjacency:
    """An edge that only one end lists has its weight multiplied by `one_way`. Overwrites `weights`.

    Entries of weight zero are no edges, and their ids are not used.
    """
    n_nodes = len(ids)
    unlisted_by, sizes = np.empty_like(ids), np.empty(n_nodes, np.int64)
    listed = weights > 0
    if not listed.all():
        ids = np.where(listed, ids, -1)
    map_blocks(_match, n_nodes, BLOCK_ROWS, ids, weights, float(one_way), unlisted_by, sizes)
    incoming = group_by(unlisted_by.reshape(-1), n_nodes)
    del unlisted_by, listed
    indptr = starts_of(sizes + incoming.sizes)
    graph = Adjacency(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1], weights.dtype))
    map_blocks(_fill, n_nodes, BLOCK_ROWS, ids, weights, incoming, graph)
    return graph


@kernel
def _match(
    ids: np.ndarray,
    weights: np.ndarray,
    one_way: float,
    unlisted_by: np.ndarray,
    sizes: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Both ends of a mutual edge take the larger weight, whichever thread comes first: they may differ by rounding."""
    for node in range(start, stop):
        sizes[node] = 0
        for slot in range(ids.shape[1]):
            ahead = max(ids[min(node + 12, stop - 1), slot], 0)
            prefetch(ids, (ahead, 0))
            prefetch(weights, (ahead, 0))
            near, back = ids[node, slot], 0
            if near >= 0:
                for other in range(ids.shape[1]):
                    back += (other + 1) * (ids[near, other] == node)
            if back:
                weights[node, slot] = max(weights[node, slot], weights[near, back - 1])
            else:
                weights[node, slot] *= one_way
            unlisted_by[node, slot] = near if back == 0 and weights[node, slot] > 0 else -1
            sizes[node] += weights[node, slot] > 0


@kernel
def _fill(ids: np.ndarray, weights: np.ndarray, incoming: Groups, graph: Adjacency, start: int, stop: int) -> None:
    entries, starts = incoming
    k, flat_weights = np.uint32(ids.shape[1]), weights.reshape(-1)
    for node in range(start, stop):
        edge = graph.indptr[node]
        for slot in range(ids.shape[1]):
            if weights[node, slot] > 0:
                graph.indices[edge], graph.weights[edge] = ids[node, slot], weights[node, slot]
                edge += 1
        for place in range(starts[node], starts[node + 1]):
            prefetch(flat_weights, node_ahead(entries, place, 64))
            graph.indices[edge], graph.weights[edge] = np.uint32(entries[place]) // k, flat_weights[entries[place]]
            edge += 1
