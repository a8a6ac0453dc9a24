"""Stepwise EM on sufficient statistics.

Every step counts all labeled rows, and a random batch that stands for the unlabeled ones. Far from the optimum a small
batch points the way as well as all rows would, so each replaces the last. Once only noise is left, batches double and
are blended into the running statistics, until more rows gain nothing or a batch is the whole set: ordinary EM.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from sslgraph.mixture.model import Mixture, Statistics
from sslgraph.mixture.passes import Rows, expect, mean_log_likelihood

_STEP_SIZE = 0.75
"""The share of a doubled batch in the running statistics. It has 2/3 of the rows, and the newer responsibilities."""
_LEEWAY = 16
"""How far below the family's own choice a batch may be. A few rows that stand for all would collapse the mixture."""
_LEAST_MONITOR = 2048
_CALM_STEPS = 2
"""Gains are estimates until the batch is the whole set, so one small gain is not enough to stop."""


@dataclass(frozen=True)
class Schedule:
    max_iter: int
    tol: float
    """The least gain in the objective, for each row's worth of weight, that is worth another step."""
    batch_size: int | None = None
    """Of the first steps. None leaves it to the family."""
    refine: bool = True
    """False stops where the batches would begin to grow."""


@dataclass(frozen=True)
class Fit:
    mixture: Mixture
    statistics: Statistics
    """What `mixture` was estimated from."""
    history: list[float]
    """The objective before each step, divided by the rows' total weight."""
    converged: bool
    passes: float
    """How many times over the unlabeled rows were read."""

    @property
    def last_gain(self) -> float:
        return float(np.diff([-np.inf, *self.history])[-1])


@dataclass
class _Pace:
    """Decides from each step's gain how large the next batch is, and when to stop."""

    schedule: Schedule
    size: int
    n_rows: int
    n_parameters: int
    growing: bool = False
    blends: bool = False
    """Whether the next batch joins the running statistics, rather than replacing them."""
    calm_steps: int = 0
    converged: bool = False

    def observe(self, gain: float, exact: bool) -> None:
        tol = self.schedule.tol
        if exact or self.size == self.n_rows:
            self.converged = abs(gain) < tol
        elif not self.schedule.refine:
            self.converged = gain < tol
        else:
            self.calm_steps = self.calm_steps + 1 if self.growing and abs(gain) < tol else 0
            self.converged = self.calm_steps == _CALM_STEPS
            from_doubling = self.n_parameters / self.size if self.growing else 0  # what less noise alone could gain
            stalled = gain < max(tol, from_doubling)
            if stalled:
                self.growing, self.size = True, _whole_if_near(2 * self.size, self.n_rows)
            self.blends = stalled and self.size < self.n_rows


def run_em(
    mixture: Mixture,
    rows: Rows,
    unlabeled_weight: float,
    schedule: Schedule,
    rng: np.random.Generator,
    on_step: Callable[[float], None] = lambda fraction: None,
) -> Fit:
    """Raise Σ_labeled log p(x, y) + unlabeled_weight · Σ_unlabeled log p(x) - penalty, starting from `mixture`."""
    n_rows, block_rows = len(rows.codes), mixture.family.block_rows(rows.X)
    unlabeled_mass = unlabeled_weight * rows.n_unlabeled
    mass = len(rows.labeled) + unlabeled_mass
    size = first_batch_size(mixture, rows, schedule.batch_size) if unlabeled_mass else n_rows
    pace = _Pace(schedule, size, n_rows, mixture.family.n_parameters)
    # Two batches differ in likelihood by more than two steps do, so progress is measured on rows that stay the same.
    monitor = None if size == n_rows else rows.unlabeled_batch(max(size // 2, _LEAST_MONITOR), rng)
    history: list[float] = []
    running = estimated_from = None
    read = 0

    def record(labeled_likelihood: float, unlabeled_likelihood: float) -> None:
        objective = labeled_likelihood + unlabeled_weight * unlabeled_likelihood - mixture.components.penalty()
        history.append(objective / mass)
        if len(history) > 1:
            pace.observe(history[-1] - history[-2], exact=monitor is None)

    while len(history) < schedule.max_iter and not pace.converged:
        statistics, labeled_likelihood = expect(mixture, rows.batch(rows.labeled), block_rows)
        if monitor is not None:
            record(labeled_likelihood, rows.n_unlabeled * mean_log_likelihood(mixture, monitor, block_rows))
            if pace.converged and estimated_from is not None:
                return Fit(mixture, estimated_from, history, True, read / n_rows)
        likelihood = 0.0
        if unlabeled_mass:
            fresh, likelihood = expect(mixture, rows.unlabeled_batch(pace.size, rng), block_rows)
            running = _blend(running if pace.blends else None, fresh, unlabeled_mass)
            statistics += running
            read += pace.size
        if monitor is None:
            record(labeled_likelihood, likelihood)
        pace.converged |= is_closed_form(mixture, unlabeled_mass)
        mixture, estimated_from = mixture.updated(statistics), statistics
        on_step(len(history) / schedule.max_iter)
    return Fit(mixture, statistics, history, pace.converged, read / n_rows)


def absorb(mixture: Mixture, statistics: Statistics, rows: Rows, unlabeled_weight: float) -> Fit:
    """One step of online EM: add new rows to the `statistics` of all earlier ones, the labeled rows first."""
    statistics, objective, mass = deepcopy(statistics), 0.0, 0.0
    everything = rows.unlabeled_batch(len(rows.codes), np.random.default_rng(0))
    for batch, n_used, weight in (
        (rows.batch(rows.labeled), len(rows.labeled), 1.0),
        (everything, rows.n_unlabeled, unlabeled_weight),
    ):
        if n_used * weight > 0:
            fresh, likelihood = expect(mixture, batch, mixture.family.block_rows(rows.X))
            fresh *= weight
            statistics += fresh
            mixture = mixture.updated(statistics)
            objective, mass = objective + weight * likelihood, mass + weight * n_used
    return Fit(mixture, statistics, [objective / mass] if mass else [], True, float(unlabeled_weight > 0))


def is_closed_form(mixture: Mixture, unlabeled_mass: float) -> bool:
    """Whether every row that counts has a known component, so that the first estimate is the last."""
    return unlabeled_mass == 0 and mixture.weights.shape[1] == 1


def first_batch_size(mixture: Mixture, rows: Rows, batch_size: int | None) -> int:
    if batch_size is not None:
        return min(max(batch_size, mixture.family.batch_rows(rows.X) // _LEEWAY), len(rows.codes))
    # Every step reads the labeled rows anyway, so a smaller batch than theirs would save little.
    return _whole_if_near(max(mixture.family.batch_rows(rows.X), len(rows.labeled)), len(rows.codes))


def _whole_if_near(size: int, n_rows: int) -> int:
    return n_rows if 2 * size > n_rows else size


def _blend(running: Statistics | None, fresh: Statistics, mass: float) -> Statistics:
    """Scale a batch's statistics to the `mass` that they stand for, and step towards them. Both are used up."""
    drawn = fresh.counts.sum()
    if drawn == 0:
        return fresh if running is None else running
    fresh *= mass / drawn * (1 if running is None else _STEP_SIZE)
    if running is not None:
        running *= 1 - _STEP_SIZE
        fresh += running
    return fresh
