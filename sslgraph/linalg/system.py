"""The matrix A = L + diag(excess) of a graph, and the passes over it. Each advances a whole block of columns.

Products are summed as differences, (A x)ᵢ = excessᵢ xᵢ + Σ wᵢⱼ (xᵢ - xⱼ). Solutions vary slowly along edges, and the
usual dᵢ xᵢ - Σ wᵢⱼ xⱼ would lose most of float32's digits on them.
"""

from typing import Any, NamedTuple

import numpy as np

from sslgraph.core.jit import inline, kernel
from sslgraph.core.lanes import Width, load, prefetch, store, zeros
from sslgraph.linalg.adjacency import Adjacency, node_ahead
from sslgraph.linalg.groups import Groups

_DAMPING = 0.8


class System(NamedTuple):
    graph: Adjacency
    excess: np.ndarray
    inverse_diagonal: np.ndarray
    """0 at a node that is held at zero. Its row and column are then no part of the system."""

    @classmethod
    def of(cls, graph: Adjacency, excess: np.ndarray, free: np.ndarray | bool, dtype: Any) -> "System":
        diagonal = graph.degrees() + excess
        usable = free & (diagonal > np.finfo(dtype).tiny)
        inverse = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=usable)
        return cls(graph, excess.astype(dtype), inverse.astype(dtype))


@inline
def _row_product(system: System, x: np.ndarray, node: int, width: Width) -> Any:
    indptr, indices, weights = system.graph
    here = load(x, (node, 0), width)
    product = here * system.excess[node]
    for edge in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
        ahead = node_ahead(indices, edge, 256)  # halves the time of a pass, which is all waiting for memory
        prefetch(x, (ahead, 0))
        if len(width) * x.itemsize not in (8, 16, 32, 64):  # a row may straddle two cache lines
            prefetch(x, (ahead, len(width) - 1))
        product += (here - load(x, (indices[edge], 0), width)) * weights[edge]
    return product


@kernel
def multiply(system: System, x: np.ndarray, out: np.ndarray, width: Width, start: int, stop: int) -> None:
    """Rows `start` to `stop` of A x. `out` holds either all rows or just those."""
    first = 0 if len(out) == len(x) else start
    for node in range(start, stop):
        store(out, (node - first, 0), _row_product(system, x, node, width) * (system.inverse_diagonal[node] > 0))


@kernel
def relax_from_zero(system: System, b: np.ndarray, x: np.ndarray, width: Width, start: int, stop: int) -> None:
    for node in range(start, stop):
        store(x, (node, 0), load(b, (node, 0), width) * (_DAMPING * system.inverse_diagonal[node]))


@kernel
def relax(system: System, b: np.ndarray, x: np.ndarray, out: np.ndarray, width: Width, start: int, stop: int) -> None:
    """A damped Jacobi step. Gauss-Seidel is no better here: between blocks it acts as Jacobi undamped."""
    for node in range(start, stop):
        residual = load(b, (node, 0), width) - _row_product(system, x, node, width)
        store(out, (node, 0), load(x, (node, 0), width) + residual * (_DAMPING * system.inverse_diagonal[node]))


@kernel
def restrict(
    b: np.ndarray, image: np.ndarray, aggregates: Groups, out: np.ndarray, width: Width, start: int, stop: int
) -> None:
    """Each aggregate's sum of the residual `b - image`."""
    members, starts = aggregates
    for aggregate in range(start, stop):
        residual = zeros(out, width)
        for place in range(starts[aggregate], starts[aggregate + 1]):
            ahead = node_ahead(members, place, 64)
            prefetch(b, (ahead, 0))
            prefetch(image, (ahead, 0))
            residual += load(b, (members[place], 0), width) - load(image, (members[place], 0), width)
        store(out, (aggregate, 0), residual)


@kernel
def prolong(coarse: np.ndarray, aggregate_of: np.ndarray, x: np.ndarray, width: Width, start: int, stop: int) -> None:
    """Add each aggregate's correction to its members."""
    for node in range(start, stop):
        if aggregate_of[node] >= 0:
            store(x, (node, 0), load(x, (node, 0), width) + load(coarse, (aggregate_of[node], 0), width))
