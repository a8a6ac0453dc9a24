"""The three equations, each written as (L + diag(excess)) X = B on the one graph.

An equation is set up once and solved for any block of classes. Nodes that no label reaches get scores of zero.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from sslgraph.core.executor import map_blocks
from sslgraph.linalg.adjacency import Adjacency
from sslgraph.linalg.blocks import BLOCK_ROWS
from sslgraph.linalg.refinement import Solution, Solver
from sslgraph.propagation.balance import Levels, SignedLevels, SpreadLevels
from sslgraph.propagation.seeds import Seeds

_LABEL_WEIGHT = 6.0


class Equation(ABC):
    solver: Solver

    def __init__(self, graph: Adjacency, seeds: Seeds) -> None:
        self._graph, self._seeds = graph, seeds

    @abstractmethod
    def solve(self, classes: slice, tol: float, max_iter: int, guess: np.ndarray | None) -> Solution:
        """The scores of all nodes for these classes."""

    def comparable(self, scores: np.ndarray, tol: float, max_iter: int) -> np.ndarray:
        """A block of scores, in a form that means the same in every row."""
        return scores

    @cached_property
    def levels(self) -> Levels:
        """Made on first use, after the first solve, whose peak memory it would add to."""
        return Levels(self._seeds)


class Harmonic(Equation):
    """(D_uu - W_uu) f_u = W_ul f_l.

    A label is one node among many, so alone it makes a spike in a flat solution. `reweight` raises the weights of its
    edges, which widens it to its neighborhood (after Shi, Osher and Zhu, 2017).
    """

    def __init__(self, graph: Adjacency, seeds: Seeds, reweight: bool) -> None:
        super().__init__(graph, seeds)
        factor = _LABEL_WEIGHT if reweight else 1.0
        to_seeds = graph.as_csr()[seeds.nodes].T.astype(np.float64)
        self._sources = sp.csc_array(factor * to_seeds @ seeds.votes)
        self.solver = Solver(graph, (factor - 1) * to_seeds.sum(axis=1), seeds.free, bounds=(0, 1))

    def solve(self, classes: slice, tol: float, max_iter: int, guess: np.ndarray | None) -> Solution:
        result = self.solver.solve(self._sources[:, classes], tol, max_iter, guess)
        result.solution[self._seeds.nodes] = self._seeds.votes[:, classes].toarray()
        return result


class Spreading(Equation):
    """(I - αS) F = (1 - α) Y. With F = D^½ G that is (D / α - W) G = (1 / α - 1) D^½ Y."""

    def __init__(self, graph: Adjacency, seeds: Seeds, alpha: float, like: Solver | None) -> None:
        super().__init__(graph, seeds)
        self._alpha, degrees = alpha, graph.degrees()
        self._totals: np.ndarray | None = None
        # A lone node counts as one of degree 1 whose row of S is zero.
        excess = np.where(degrees > 0, (1 / alpha - 1) * degrees, 1 / alpha)
        self._roots = np.sqrt(np.where(degrees > 0, degrees, 1))[:, None]
        self._sources = seeds.on_nodes(seeds.votes * ((1 / alpha - 1) * self._roots[seeds.nodes]))
        self.solver = Solver(graph, excess, seeds.reached, 1 / self._roots[:, 0], bounds=(0, np.inf), like=like)

    def solve(self, classes: slice, tol: float, max_iter: int, guess: np.ndarray | None) -> Solution:
        guess = None if guess is None else guess / self._roots
        result = self.solver.solve(self._sources[:, classes], tol, max_iter, guess)
        np.multiply(result.solution, self._roots, out=result.solution)
        return result

    def comparable(self, scores: np.ndarray, tol: float, max_iter: int) -> np.ndarray:
        """Shares of each row's total. Scores fade exponentially, and are interpolated where the error hides them."""
        if self._totals is None:
            whole = scores if scores.shape[1] == self._sources.shape[1] else self._solve_totals(tol, max_iter)
            self._totals = whole.sum(axis=1)
            faint = self._seeds.reached & (self._totals <= tol * (1 - self._alpha))
            self._totals[faint | ~self._seeds.reached] = np.inf
            self._filler = Solver(self._graph, np.zeros(len(faint)), faint, bounds=(0, 1)) if faint.any() else None
        shares = scores / self._totals[:, None]
        if self._filler:
            shares += self._filler.solve(self._graph.as_csr() @ shares, max(tol, 1e-6), max_iter).solution
        return shares

    @cached_property
    def levels(self) -> Levels:
        assert self._totals is not None
        return SpreadLevels(self._seeds, np.nan_to_num(self._totals, posinf=0) / self._roots[:, 0])

    def _solve_totals(self, tol: float, max_iter: int) -> np.ndarray:
        return self.solver.solve(self._sources.sum(axis=1)[:, None], tol, max_iter).solution * self._roots


class Poisson(Equation):
    """L U = Y minus the mean label, with degree-weighted mean zero, in each component (Calder et al., 2020)."""

    def __init__(self, graph: Adjacency, seeds: Seeds, like: Solver | None) -> None:
        super().__init__(graph, seeds)
        self._averaging = seeds.averaging(graph.degrees())
        self._mean_votes = seeds.averaging(seeds.reached & ~seeds.free)[:, seeds.nodes] @ seeds.votes
        contested = seeds.reached & np.append(seeds.present.sum(axis=1) > 1, False)[seeds.region]
        self.solver = Solver(graph, np.zeros(graph.n_nodes), contested, like=like)

    def solve(self, classes: slice, tol: float, max_iter: int, guess: np.ndarray | None) -> Solution:
        seeds = self._seeds
        mean_votes = sp.csr_array(self._mean_votes[:, classes])[seeds.region[seeds.nodes]]
        result = self.solver.solve(seeds.on_nodes(seeds.votes[:, classes] - mean_votes), tol, max_iter, guess)
        means = np.vstack([self._averaging @ result.solution, np.zeros(result.solution.shape[1])])
        map_blocks(_subtract_means, len(seeds.region), BLOCK_ROWS, result.solution, means, seeds.region)
        return result

    @cached_property
    def levels(self) -> Levels:
        return SignedLevels(self._seeds, self._graph)


def _subtract_means(scores: np.ndarray, means: np.ndarray, region: np.ndarray, start: int, stop: int) -> None:
    scores[start:stop] -= means.take(region[start:stop], axis=0)
