"""The search over the unlabeled rows' classes (Joachims 1999, with the multiple switch of Sindhwani and Keerthi 2006).

The cost of unlabeled rows rises by stages. Each round of a stage improves the weights for the present guesses, and
then makes every switch of guesses that pays for those weights. Neither half can raise the objective.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sslgraph.core.executor import map_blocks
from sslgraph.core.progress import advance
from sslgraph.learning.labels import UNLABELED
from sslgraph.learning.quota import Assignment, assign
from sslgraph.linalg.blocks import BLOCK_ROWS
from sslgraph.linalg.product_views import Products
from sslgraph.linalg.products import MAX_COLUMNS
from sslgraph.svm import kernels
from sslgraph.svm.balance import exact_counts, plausible_counts
from sslgraph.svm.solver import Machines
from sslgraph.svm.spread import Spread

_FIRST_WEIGHT = 0.01  # of all unlabeled rows together in the first stage, against that of the labeled rows
_GROWTH = 2.5
_STAGE_TOLERANCE = 3e-3  # a stage before the last is only a warm start
_STAGE_ROUNDS = 8


@dataclass(frozen=True)
class Settings:
    C_labeled: float
    C_unlabeled: float
    squared: bool
    prior: np.ndarray | None
    tol: float
    max_iter: int


class Round(NamedTuple):
    C_unlabeled: float
    objective: float


@dataclass(frozen=True)
class Solution:
    weights: np.ndarray
    """(features, columns). Two classes have one column, which is positive for the second."""
    intercepts: np.ndarray
    scores: np.ndarray
    """(rows, classes) outputs."""
    guesses: Assignment
    """Of the unlabeled rows, in order. Its offsets are in the units of `scores`."""
    bounds: np.ndarray
    """The least and the most unlabeled rows that each class was allowed."""
    history: list[Round]
    remaining: float
    """The share of the objective that the last round still gained."""
    converged: bool


def solve(products: Products, spread: Spread, codes: np.ndarray, n_classes: int, settings: Settings) -> Solution:
    """Minimize the objective. Unlabeled rows that are not `spread.near` are given a class, but no say."""
    labeled, unlabeled = np.flatnonzero(codes != UNLABELED), np.flatnonzero(codes == UNLABELED)
    guessed, given = unlabeled[spread.near[unlabeled]], codes[labeled]
    transductive = len(guessed) > 0 and settings.C_unlabeled > 0

    search = _Search(products.take(labeled), spread, given, n_classes, settings)
    search.run_stage(0.0, settings.tol if transductive else settings.tol**2, settings.max_iter)
    search.widen(products, codes, guessed)
    if settings.prior is not None:
        search.bounds[:] = exact_counts(settings.prior, given, len(guessed))
    elif transductive:
        scores = search.scores()
        search.bounds[:] = plausible_counts(scores[labeled], given, scores[guessed])

    if transductive:
        search.switch()
        *early, last = _schedule(_FIRST_WEIGHT * settings.C_labeled * len(labeled) / len(guessed), settings.C_unlabeled)
        for done, cost in enumerate(early, 1):
            search.run_stage(cost, _STAGE_TOLERANCE, min(_STAGE_ROUNDS, settings.max_iter), rough=True)
            advance(done / (len(early) + 2))
        search.run_stage(last, settings.tol, settings.max_iter)

    if settings.prior is None:
        search.bounds[1] += len(unlabeled) - len(guessed)
    else:
        search.bounds[:] = exact_counts(settings.prior, given, len(unlabeled))
    return search.conclude(unlabeled)


def class_scores(outputs: np.ndarray) -> np.ndarray:
    """A score for each class, where two classes share one column of `outputs`."""
    return outputs * [-0.5, 0.5] if outputs.shape[1] == 1 else outputs


def _schedule(first: float, last: float) -> list[float]:
    n_early = max(0, int(np.ceil((np.log(last) - np.log(first)) / np.log(_GROWTH))))
    return [last / _GROWTH**stage for stage in range(n_early, -1, -1)]


class _Search:
    """The machines and the guesses. It starts on the labeled rows alone."""

    def __init__(
        self, products: Products, spread: Spread, given: np.ndarray, n_classes: int, settings: Settings
    ) -> None:
        columns = range(1, 2) if n_classes == 2 else range(n_classes)
        groups = (columns[start : start + MAX_COLUMNS] for start in range(0, len(columns), MAX_COLUMNS))
        self._machines = [Machines(products, spread, group, settings.squared) for group in groups]
        self._settings, self._offsets = settings, np.zeros(n_classes)
        self._history: list[Round] = []
        self._set_rows(given, np.empty(0, np.intp))

    def widen(self, products: Products, codes: np.ndarray, guessed: np.ndarray) -> None:
        """Take in the unlabeled rows, of which those `guessed` will count."""
        for machines in self._machines:
            machines.widen(products, codes != UNLABELED)
        self._set_rows(codes, guessed)

    def run_stage(self, cost: float, tol: float, max_rounds: int, *, rough: bool = False) -> None:
        """Run rounds, and keep the best. A step on the hinge may be worse, and guesses then wait for a better one."""
        self._costs[self._guessed], least = cost, np.inf
        for _ in range(max_rounds):
            gain = sum(machines.improve(self._labels, self._costs) for machines in self._machines)
            objective = sum(machines.objective(self._labels, self._costs) for machines in self._machines)
            n_switched, saved = 0, 0.0
            if objective <= least:
                n_switched, saved = self.switch()
                least = objective = objective - cost * saved
                best = [machines.save() for machines in self._machines]
            self._history.append(Round(cost, least))
            self._remaining = (gain + cost * saved) / least
            if rough:  # the unlabeled rows' part of the objective is small at first, and it is their part that moves
                self._converged = self._remaining <= tol * cost / self._settings.C_unlabeled
            else:
                self._converged = self._remaining <= tol and n_switched <= 10 * tol * len(self._guessed)
            if self._converged:
                break
        if objective > least:
            for machines, weights in zip(self._machines, best, strict=True):
                machines.restore(weights)

    def switch(self) -> tuple[int, float]:
        """Make the best guesses for the present weights. Returns how many changed, and the loss that this saves."""
        if len(self._guessed) == 0:
            return 0, 0.0
        gains, before = self._gains(self._guessed), self._labels[self._guessed]
        best = assign(gains, self.bounds[0], self.bounds[1], self._offsets)
        switched = np.flatnonzero(best.labels != before)
        saved = float(np.sum(gains[switched, best.labels[switched]] - gains[switched, before[switched]]))
        self._labels[self._guessed], self._offsets = best.labels, best.offsets
        return (len(switched), saved) if saved > 0 else (0, 0.0)  # copies of a row may trade places for nothing

    def scores(self) -> np.ndarray:
        return class_scores(np.hstack([machines.outputs[:, : len(machines.classes)] for machines in self._machines]))

    def conclude(self, unlabeled: np.ndarray) -> Solution:
        weights = np.hstack([machines.weights[:, : len(machines.classes)] for machines in self._machines])
        intercepts = np.hstack([machines.intercepts[: len(machines.classes)] for machines in self._machines])
        best = assign(self._gains(unlabeled), self.bounds[0], self.bounds[1], self._offsets)
        guesses = Assignment(best.labels, best.offsets / (4 if self._settings.squared else 2))  # the gain's slope
        progress = self._history, self._remaining, self._converged
        return Solution(weights, intercepts, self.scores(), guesses, self.bounds, *progress)

    def _set_rows(self, codes: np.ndarray, guessed: np.ndarray) -> None:
        self._labels, self._guessed = codes.copy(), guessed
        self._costs = np.where(codes == UNLABELED, 0.0, self._settings.C_labeled)
        self.bounds = np.outer([0, len(guessed)], np.ones(len(self._offsets), np.int64))

    def _gains(self, rows: np.ndarray) -> np.ndarray:
        gains = np.zeros((len(rows), len(self._offsets)))
        for machines in self._machines:
            arguments = machines.outputs, rows, self._settings.squared, machines.classes.start, gains
            map_blocks(kernels.class_gains, len(rows), BLOCK_ROWS, *arguments)
        return gains
