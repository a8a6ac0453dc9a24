"""`LaplacianSolver`: the engine of the graph methods, for any system of their kind."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from sslgraph.core.errors import InputError
from sslgraph.core.executor import threads
from sslgraph.core.features import check_features
from sslgraph.core.parameters import Jobs, checked
from sslgraph.linalg.adjacency import Adjacency, components, inverse_of, locality_order
from sslgraph.linalg.refinement import MaxIterations, Solution, Solver, Tolerance
from sslgraph.linalg.square import check_square, first_entry, is_symmetric, off_diagonal

_ROUNDING_STEPS = 8


class LaplacianSolver:
    """Solves A X = B, where A is a graph Laplacian plus a diagonal. Set it up once, and solve many times.

    A must be symmetric and positive semidefinite, with no positive entry off its diagonal. Where a component of A is a
    pure Laplacian, and so singular, B must sum to zero over it, and the solution is the one that does too.
    """

    @checked
    def __init__(self, A: Any, *, n_jobs: Jobs = None) -> None:
        self.n_jobs = n_jobs
        with threads(n_jobs):
            A = check_square(A, "A")
            diagonal, links = A.diagonal().astype(np.float64), off_diagonal(A)
            if (links.data > 0).any():
                raise InputError(
                    f"A Laplacian is not positive off its diagonal, but A has {first_entry(links, links.data > 0)}."
                )
            rounding = _ROUNDING_STEPS * np.finfo(A.dtype).eps
            if (diagonal < 0).any() or not (is_symmetric(links) or (abs(links - links.T) > -rounding * links).nnz == 0):
                raise InputError("A must be symmetric, with no negative entry on its diagonal.")
            graph = Adjacency.of(links)
            self._order = locality_order(graph)
            graph, diagonal = graph.reordered(self._order), diagonal[self._order]
            np.negative(graph.weights, out=graph.weights)
            excess = diagonal - graph.degrees()
            excess[np.abs(excess) <= rounding * diagonal] = 0
            self._solver = Solver(graph, excess)

        component = components(graph)
        floating = np.flatnonzero(np.bincount(component, excess != 0)[component] == 0)
        _, renumbered, self._floating_sizes = np.unique(component[floating], return_inverse=True, return_counts=True)
        shape = len(self._floating_sizes), len(component)
        self._floating = sp.csr_array((np.ones(len(floating)), (renumbered, floating)), shape=shape)

    @checked
    def solve(self, B: Any, tol: Tolerance = 1e-6, max_iter: MaxIterations = 1000) -> Solution:
        """`B` is (n,) or (n, C), dense or sparse. The solution has the same shape, and is dense."""
        shape = np.shape(B)
        with threads(self.n_jobs):
            B = check_features(np.reshape(B, (-1, 1)) if len(shape) == 1 else B, "B")
            if B.shape[0] != len(self._order):
                raise InputError(f"A has {len(self._order):,} rows, but B has {B.shape[0]:,}.")
            B = B[self._order].astype(np.float64, copy=False)
            self._check_solvable(B, tol)
            result = self._solver.solve(B, tol, max_iter)
        x = result.solution
        if len(self._floating_sizes):
            x -= self._floating.T @ (self._floating @ x / self._floating_sizes[:, None])
        return replace(result, solution=x.take(inverse_of(self._order), axis=0).reshape(shape))

    def _check_solvable(self, B: Any, tol: float) -> None:
        if len(self._floating_sizes) == 0:
            return
        least_residual = (self._floating @ B) ** 2
        if ((1 / self._floating_sizes) @ least_residual > max(tol, 1e-6) ** 2 * (B**2).sum(axis=0)).any():
            raise InputError(
                "There is no solution: A is singular on a connected component over which B does not sum to zero. "
                "Subtract B's mean there, or add to A's diagonal."
            )
