"""Solving (L + diag(excess)) X = B to float64 accuracy at float32 speed.

CG runs in float32, whose true residual stalls near 1e-5. So the residual is worked out afresh in float64, and CG is
run on that in turn. If float32 gets nowhere, as with weights of vastly different sizes, the solver moves to float64.
"""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import scipy.sparse as sp
from pydantic import Field
from sklearn.exceptions import ConvergenceWarning

from sslgraph.core.errors import warn
from sslgraph.core.executor import map_blocks
from sslgraph.core.jit import kernel
from sslgraph.core.lanes import Width, load, store, zeros
from sslgraph.linalg.adjacency import Adjacency
from sslgraph.linalg.blocks import BLOCK_ROWS, column_groups, new_block, width_of
from sslgraph.linalg.cg import ConjugateGradient
from sslgraph.linalg.multigrid import Cycle, Hierarchy
from sslgraph.linalg.system import System, multiply

Tolerance = Annotated[
    float, Field(gt=0, lt=1, description="Stop when every class's residual is this share of its right-hand side.")
]
MaxIterations = Annotated[int, Field(ge=1, description="The most conjugate gradient steps for a block of classes.")]

_FLOAT32_RANGE = 1e12
_FLOAT32_GAIN = 1e-5
_FLOAT32_STEPS = 40


@dataclass(frozen=True)
class Solution:
    solution: np.ndarray
    n_iter: int
    """Of the slowest column."""
    residual: float
    """The largest ‖b - A x‖ / ‖b‖ among the columns, computed from `solution` in float64."""
    converged: bool


class Solver:
    """Nodes that are not `free` are held at zero. A singular system is solved up to a constant in each component.

    `norm_weights` multiply the rows of B and of the residual before they are compared, for a caller whose equation is
    a scaled form of this one. Solutions are clipped to `bounds`, which the exact one must lie within. A solver that is
    `like` this one, on the same graph, lends its preconditioner if the matrix is the same too.
    """

    def __init__(
        self,
        graph: Adjacency,
        excess: np.ndarray,
        free: np.ndarray | bool = True,
        norm_weights: np.ndarray | float = 1.0,
        bounds: tuple[float, float] = (-np.inf, np.inf),
        like: "Solver | None" = None,
    ) -> None:
        self._graph, self._excess, self._bounds = graph, excess, bounds
        self._free = np.broadcast_to(free, graph.n_nodes)
        self._norm_weights = np.broadcast_to(norm_weights, graph.n_nodes)
        least, most = (float(graph.weights.min()), float(graph.weights.max())) if len(graph.weights) else (1.0, 1.0)
        self._unit = 1.0 if 1e-6 < most < 1e6 else most
        if like and np.array_equal(like._free, self._free) and np.array_equal(like._excess, excess):
            self._hierarchy: Hierarchy = like._hierarchy
        else:
            self._set_up(np.float32 if most < _FLOAT32_RANGE * least else np.float64)

    def solve(self, B: Any, tol: float, max_iter: int, guess: np.ndarray | None = None) -> Solution:
        """`B` is (n, C), dense or sparse. Its rows at held nodes are ignored."""
        B = sp.csc_array(B) if sp.issparse(B) else B  # a few entries take no memory for each row
        solution, n_iter, residual = np.empty(B.shape), 0, 0.0
        for columns in column_groups(B.shape[1]):
            n_columns = columns.stop - columns.start
            x = new_block(B.shape[0], n_columns, np.float64)
            if guess is not None:
                x[:, :n_columns] = guess[:, columns] * self._free[:, None]
            steps, reached = self._refine(B[:, columns], x, tol, max_iter, warm=guess is not None)
            solution[:, columns] = x[:, :n_columns]
            n_iter, residual = max(n_iter, steps), float(np.maximum(residual, reached))
        warn_if_unconverged(n_iter, residual, tol)
        return Solution(solution, n_iter, residual, residual <= tol)

    def _set_up(self, dtype: Any) -> None:
        weights = self._graph.weights if self._unit == 1 else self._graph.weights / np.float64(self._unit)
        graph = self._graph._replace(weights=weights.astype(dtype, copy=False))
        self._hierarchy = Hierarchy(System.of(graph, self._excess / self._unit, self._free, dtype))

    def _refine(self, B: Any, x: np.ndarray, tol: float, max_iter: int, warm: bool) -> tuple[int, float]:
        sizes, peaks = np.ones(x.shape[1]), abs(B).max(axis=0)
        sizes[: B.shape[1]] = peaks.toarray().ravel() if sp.issparse(peaks) else peaks
        sizes[sizes == 0] = 1
        steps, previous = 0, np.inf
        while True:
            hierarchy = self._hierarchy
            precise = hierarchy.system.excess.dtype == np.float64
            cg = ConjugateGradient(len(x), x.shape[1], hierarchy.system.excess.dtype)  # takes no memory until it runs
            b_norms, norms, plain_norms = self._true_residual(B, x if warm or steps else None, sizes, cg.residual)
            relative = norms / np.where(b_norms > 0, b_norms, 1)
            unfinished = ~(relative <= tol)
            stalled = not (plain_norms < previous / 2)[unfinished].all()
            if not unfinished.any() or steps >= max_iter or (stalled and precise):
                return steps, float(relative.max())
            if stalled:
                self._set_up(np.float64)
                x[:, ~(relative < 1)], previous = 0, np.inf
                continue
            gain = np.clip(0.9 * tol / np.maximum(relative, tol), 0 if precise else _FLOAT32_GAIN, 0.4)
            allowed = max_iter - steps if precise else min(max_iter - steps, _FLOAT32_STEPS)
            steps += cg.solve(Cycle(hierarchy, x.shape[1]).step, gain * plain_norms, allowed)
            correction, previous = cg.solution, plain_norms
            del cg  # before the first write to x, which keeps the peak memory down
            map_blocks(_correct, len(x), BLOCK_ROWS, x, correction, sizes / self._unit, self._bounds)
            del correction

    def _true_residual(self, B: Any, x: np.ndarray | None, sizes: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Write (B - A x) / sizes to `out`. Returns the weighted norms of B and of that, and the plain one of that."""
        system = self._hierarchy.system._replace(graph=self._graph, excess=self._excess)

        def one_block(start: int, stop: int) -> np.ndarray:
            b, image = np.zeros((2, stop - start, out.shape[1]))
            b[:, : B.shape[1]] = B[start:stop].toarray() if sp.issparse(B) else B[start:stop]
            b[~self._free[start:stop]] = 0
            if x is not None:
                multiply(system, x, image, width_of(x), start, stop)
            sums = np.empty((3, out.shape[1]))
            _subtract(b, image, 1 / sizes, self._norm_weights[start:stop].copy(), out[start:stop], sums, width_of(b))
            return sums

        return np.sqrt(np.sum(map_blocks(one_block, len(out), BLOCK_ROWS), axis=0))


def warn_if_unconverged(n_iter: int, residual: float, tol: float) -> None:
    if not residual <= tol:
        message = f"The solver stopped after {n_iter} iterations at a relative residual of {residual:.3g}"
        warn(f"{message}, above tol={tol:.3g}. Raise max_iter or tol.", ConvergenceWarning)


@kernel
def _subtract(
    b: np.ndarray,
    image: np.ndarray,
    factors: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
    sums: np.ndarray,
    width: Width,
) -> None:
    b_sum = weighted_sum = plain_sum = zeros(sums, width)
    for row in range(len(b)):
        scaled = load(b, (row, 0), width) * load(factors, 0, width)
        residual = scaled - load(image, (row, 0), width) * load(factors, 0, width)
        store(out, (row, 0), residual)
        b_sum += (scaled * weights[row]) * (scaled * weights[row])
        weighted_sum += (residual * weights[row]) * (residual * weights[row])
        plain_sum += residual * residual
    store(sums, (0, 0), b_sum)
    store(sums, (1, 0), weighted_sum)
    store(sums, (2, 0), plain_sum)


def _correct(x: np.ndarray, correction: np.ndarray, factors: np.ndarray, bounds: Any, start: int, stop: int) -> None:
    np.clip(x[start:stop] + correction[start:stop] * factors, *bounds, out=x[start:stop])
