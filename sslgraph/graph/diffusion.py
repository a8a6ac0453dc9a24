"""What random walks tell about a graph's nodes."""

import numpy as np

from sslgraph.core.errors import silenced
from sslgraph.linalg.adjacency import Adjacency
from sslgraph.linalg.refinement import Solver

_COORDINATES = 16
_STOPPING_CHANCE = 0.02
_ROUGH = 1e-2, 100  # tolerance and iterations
_VERY_ROUGH = 0.2  # times are thousands of steps, and this is the error in one


@silenced()
def hitting_times(graph: Adjacency, free: np.ndarray) -> np.ndarray:
    """The mean number of steps that a walk from each node takes to leave the `free` nodes."""
    solver = Solver(graph, np.zeros(graph.n_nodes), free, bounds=(0, np.inf))
    return solver.solve(graph.degrees()[:, None], _VERY_ROUGH, _ROUGH[1]).solution[:, 0]


@silenced()
def diffusion_map(graph: Adjacency, rng: np.random.Generator) -> np.ndarray:
    """Noise, smoothed along the edges: coordinates in which nodes are near if walks from them end alike."""
    degrees = graph.degrees()
    excess = _STOPPING_CHANCE * np.where(degrees > 0, degrees, degrees.max() or 1)
    solver, coordinates = Solver(graph, excess), rng.normal(size=(graph.n_nodes, _COORDINATES))
    for _ in range(2):
        coordinates = solver.solve(excess[:, None] * coordinates, *_ROUGH).solution
    return (coordinates / np.linalg.norm(coordinates, axis=1, keepdims=True)).astype(np.float32)
