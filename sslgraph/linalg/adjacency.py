"""A symmetric weighted graph in the form that kernels take, and an order of its nodes that suits the cache."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sslgraph.core.executor import map_blocks
from sslgraph.core.jit import inline, kernel
from sslgraph.core.lanes import prefetch
from sslgraph.linalg.blocks import BLOCK_ROWS
from sslgraph.linalg.groups import starts_of

_BALL_NODES = 512


class Adjacency(NamedTuple):
    """CSR with positive weights, no diagonal and no repeats. A row's entries may come in any order."""

    indptr: np.ndarray
    """int64."""
    indices: np.ndarray
    """int32."""
    weights: np.ndarray

    @classmethod
    def of(cls, W: sp.csr_array) -> "Adjacency":
        parts = zip((W.indptr, W.indices, W.data), (np.int64, np.int32, W.dtype), strict=True)
        return cls(*(np.require(part, dtype, ["C", "W"]) for part, dtype in parts))

    @property
    def n_nodes(self) -> int:
        return len(self.indptr) - 1

    def as_csr(self) -> sp.csr_array:
        """Shares `indices` and `weights`, which scipy would copy if `indptr` stayed int64."""
        indptr = self.indptr.astype(np.int32) if self.indptr[-1] < 2**31 else self.indptr
        return sp.csr_array((self.weights, self.indices, indptr), shape=(self.n_nodes, self.n_nodes))

    def degrees(self) -> np.ndarray:
        degrees = np.empty(self.n_nodes)
        map_blocks(_sum_rows, self.n_nodes, BLOCK_ROWS, self, degrees)
        return degrees

    def reordered(self, order: np.ndarray) -> "Adjacency":
        """The same graph, with node `order[i]` renamed to i."""
        indptr = starts_of(np.diff(self.indptr)[order])
        moved = Adjacency(indptr, np.empty_like(self.indices), np.empty_like(self.weights))
        map_blocks(_move_rows, self.n_nodes, BLOCK_ROWS, self, order, inverse_of(order), moved)
        return moved


def inverse_of(order: np.ndarray) -> np.ndarray:
    positions = np.empty(len(order), np.int32)
    positions[order] = np.arange(len(order), dtype=np.int32)
    return positions


def components(graph: Adjacency) -> np.ndarray:
    """Each node's connected component. scipy's would first copy the graph twice."""
    component = np.arange(graph.n_nodes, dtype=np.int32)
    _unite(graph.indptr, graph.indices, component)
    return component


def locality_order(graph: Adjacency) -> np.ndarray:
    """The nodes in an order that keeps neighbors close.

    It is a series of small breadth-first balls, each grown from the rim of an earlier one. One large ball would not
    do: in many dimensions its layers are as wide as the graph.
    """
    order, rim, queue, ball = (np.full(graph.n_nodes, -1, np.int32) for _ in range(4))
    _grow_balls(graph.indptr, graph.indices, order, rim, queue, ball)
    return order


@inline
def node_ahead(nodes: np.ndarray, place: Any, distance: int) -> Any:
    """The node that comes `distance` places later, for prefetching."""
    return nodes[min(np.uint64(place) + np.uint64(distance), np.uint64(len(nodes) - 1))]


@inline
def fetch_edges(edges: np.ndarray, first: int) -> None:
    if first + 16 < len(edges):
        prefetch(edges, first)
        prefetch(edges, first + 16)


@kernel
def _sum_rows(graph: Adjacency, sums: np.ndarray, start: int, stop: int) -> None:
    for node in range(start, stop):
        degree = 0.0
        for edge in range(graph.indptr[node], graph.indptr[node + 1]):
            degree += graph.weights[edge]
        sums[node] = degree


@kernel
def _move_rows(old: Adjacency, order: np.ndarray, positions: np.ndarray, new: Adjacency, start: int, stop: int) -> None:
    for node in range(start, stop):
        prefetch(old.indptr, node_ahead(order, node, 32))
        fetch_edges(old.indices, old.indptr[node_ahead(order, node, 16)])
        fetch_edges(old.weights, old.indptr[node_ahead(order, node, 16)])
        shift = old.indptr[order[node]] - new.indptr[node]
        for edge in range(new.indptr[node], new.indptr[node + 1]):
            new.indices[edge], new.weights[edge] = positions[old.indices[edge + shift]], old.weights[edge + shift]


@kernel
def _grow_balls(
    indptr: np.ndarray,
    indices: np.ndarray,
    order: np.ndarray,
    rim: np.ndarray,
    queue: np.ndarray,
    ball: np.ndarray,
) -> None:
    """`ball` holds the last ball that queued a node, or `placed`. `rim` lists the nodes seen but perhaps not placed."""
    placed = len(order)
    n_placed = n_balls = 0
    for root in range(len(order)):
        if ball[root] >= 0:
            continue
        rim[0], n_rim, next_seed = root, 1, 0
        while next_seed < n_rim:
            queue[0], n_queued, head = rim[next_seed], 1, 0
            next_seed += 1
            if ball[queue[0]] == placed:
                continue
            while head < min(n_queued, _BALL_NODES):
                node = queue[head]
                prefetch(indptr, queue[min(head + 24, n_queued - 1)])
                fetch_edges(indices, indptr[queue[min(head + 12, n_queued - 1)]])
                order[n_placed], ball[node] = node, placed
                n_placed += 1
                head += 1
                for near in indices[indptr[node] : indptr[node + 1]]:
                    if ball[near] < n_balls:
                        if ball[near] < 0:
                            rim[n_rim] = near
                            n_rim += 1
                        ball[near], queue[n_queued] = n_balls, near
                        n_queued += 1
            n_balls += 1


@kernel
def _unite(indptr: np.ndarray, indices: np.ndarray, parent: np.ndarray) -> None:
    """Union-find in which a parent always comes before its child. Ends by numbering the trees."""
    for node in range(len(parent)):
        root = np.int64(node)
        for near in indices[indptr[node] : indptr[node + 1]]:
            other = np.int64(parent[near] if near < node else root)
            while parent[other] != other:
                parent[other] = parent[parent[other]]
                other = parent[other]
            if other != root:
                parent[max(root, other)] = min(root, other)
                root = min(root, other)
    n_components = 0
    for node in range(len(parent)):
        is_root = parent[node] == node
        parent[node] = n_components if is_root else parent[parent[node]]
        n_components += is_root
