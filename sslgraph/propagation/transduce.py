"""From a graph and labels to the logits of every row: solve, balance, and look after the rows that no label reaches."""

import warnings
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.special import softmax

from sslgraph.core.errors import DataWarning
from sslgraph.core.executor import map_blocks
from sslgraph.core.progress import advance, stage
from sslgraph.graph.graphs import Graph
from sslgraph.learning.labels import UNLABELED
from sslgraph.linalg.blocks import BLOCK_ROWS, column_groups
from sslgraph.linalg.refinement import Solution, Solver
from sslgraph.propagation.balance import LEAST_SHARE, Levels
from sslgraph.propagation.equations import Equation, Harmonic, Poisson, Spreading
from sslgraph.propagation.mbo import fit_proportions
from sslgraph.propagation.seeds import Seeds

Alpha = Annotated[
    float, Field(gt=0, lt=1, description="How much a row trusts its neighbors over its own label, from 0 to 1.")
]
Reweight = Annotated[bool, Field(description="Raise the weights of the edges at labeled rows, which helps with few.")]
MboRounds = Annotated[
    int, Field(ge=0, description="The most rounds of smoothing the class boundaries, when balancing to proportions.")
]

_GUESS_MARGIN = 0.2


@dataclass(frozen=True)
class Settings:
    method: str
    balance: str
    prior: np.ndarray | None
    tol: float
    max_iter: int = 1000
    mbo_rounds: int = 10
    alpha: float = 0.99
    reweight: bool = False

    def equation(self, graph: Graph, seeds: Seeds) -> Equation:
        if self.method == "harmonic":
            return Harmonic(graph.adjacency, seeds, self.reweight)
        return (
            Poisson(graph.adjacency, seeds)
            if self.method == "poisson"
            else Spreading(graph.adjacency, seeds, self.alpha)
        )


@dataclass(frozen=True)
class Outcome:
    logits: np.ndarray
    """(rows, C)."""
    reached: np.ndarray
    prior: np.ndarray
    """The class proportions that were given, or else those of the labels."""
    solved: Solution
    """The equation's own solution at the nodes, in the precision that was asked for."""


def transduce(
    graph: Graph,
    codes: np.ndarray,
    n_classes: int,
    settings: Settings,
    rng: np.random.Generator,
    dtype: type = np.float32,
    guess: np.ndarray | None = None,
) -> Outcome:
    labeled = codes != UNLABELED
    prior = (
        np.bincount(codes[labeled], minlength=n_classes) / labeled.sum() if settings.prior is None else settings.prior
    )
    with stage("solve"):
        seeds = Seeds.of(graph, codes, n_classes)
        solved = _solve(settings.equation(graph, seeds), graph.adjacency.n_nodes, n_classes, settings, dtype, guess)
    with stage("labels"):
        logits = np.empty((graph.adjacency.n_nodes + 1, n_classes), np.float32)  # the last is for rows with no node
        logits[:] = np.log(prior)
        if len(seeds.nodes):
            _balance(graph, seeds, codes, solved.solution, settings, prior, logits[:-1])
            _guess_unreached(graph, seeds, prior, rng, logits[:-1])
        reached = np.append(seeds.reached, False)[graph.node_of_row] | labeled
        logits = logits.take(graph.node_of_row, axis=0)
        homeless = np.flatnonzero(labeled & (graph.node_of_row < 0))
        logits[homeless, codes[homeless]] = -np.log(LEAST_SHARE)
    return Outcome(logits, reached, prior, solved)


def warn_of_unreached(reached: np.ndarray) -> None:
    if not reached.all():
        warnings.warn(
            f"No label reaches {np.count_nonzero(~reached)} of the {len(reached)} rows, so their classes are guesses, "
            "and are marked unreached. Label some of them, or raise n_neighbors.",
            DataWarning,
            stacklevel=4,
        )


def _solve(
    equation: Equation, n_nodes: int, n_classes: int, settings: Settings, dtype: type, guess: np.ndarray | None
) -> Solution:
    scores, n_iter, residual = np.empty((n_nodes, n_classes), dtype), 0, 0.0
    for classes in column_groups(n_classes):
        part = equation.solve(classes, settings.tol, settings.max_iter, None if guess is None else guess[:, classes])
        scores[:, classes], n_iter, residual = part.solution, max(n_iter, part.n_iter), max(residual, part.residual)
        advance(classes.stop / n_classes)
    return Solution(scores, n_iter, residual, residual <= settings.tol)


def _balance(
    graph: Graph,
    seeds: Seeds,
    codes: np.ndarray,
    scores: np.ndarray,
    settings: Settings,
    prior: np.ndarray,
    out: np.ndarray,
) -> None:
    rule = "proportions" if settings.balance == "auto" and settings.prior is not None else settings.balance
    signed = settings.method == "poisson"
    if settings.method == "spreading":
        scores = _spreading_shares(graph, seeds, scores, settings)
    if signed and rule == "mass":
        _correct(seeds, scores, "none", prior, signed, out)
        scores, signed = softmax(out, axis=1), False
    _correct(seeds, scores, rule, prior, signed, out)
    given = (
        out[seeds.nodes] if settings.method == "spreading" else np.log(np.maximum(seeds.votes.toarray(), LEAST_SHARE))
    )
    if rule == "proportions":
        out[:] = fit_proportions(graph, seeds, codes, out, prior, settings.mbo_rounds)
    out[seeds.nodes] = given


def _correct(seeds: Seeds, scores: np.ndarray, rule: str, prior: np.ndarray, signed: bool, out: np.ndarray) -> None:
    levels = Levels(seeds)
    for classes in column_groups(len(prior)):
        levels.observe(scores[:, classes].astype(np.float64), classes)
    correction = levels.correction(rule, prior, signed=signed)

    def correct(start: int, stop: int) -> None:
        out[start:stop] = correction.apply(scores[start:stop], correction.shifts.take(seeds.region[start:stop], axis=0))

    map_blocks(correct, len(out), BLOCK_ROWS)


def _spreading_shares(graph: Graph, seeds: Seeds, scores: np.ndarray, settings: Settings) -> np.ndarray:
    """Scores fade exponentially away from the labels. Where they sink into the solver's error, interpolate instead."""
    totals = scores.sum(axis=1)
    clear = totals > settings.tol * (1 - settings.alpha)
    shares = scores / np.where(clear, totals, np.inf)[:, None]
    faint = seeds.reached & ~clear
    if faint.any():
        solver = Solver(graph.adjacency, np.zeros(len(faint)), faint, bounds=(0, 1))
        shares += solver.solve(graph.adjacency.as_csr() @ shares, max(settings.tol, 1e-6), settings.max_iter).solution
    return shares


def _guess_unreached(
    graph: Graph, seeds: Seeds, prior: np.ndarray, rng: np.random.Generator, logits: np.ndarray
) -> None:
    """The nearest reached node's class, at little more than even odds. Without features, the prior."""
    unreached = np.flatnonzero(~seeds.reached)
    nearest = graph.nearest(unreached, np.flatnonzero(seeds.reached), rng) if len(unreached) else None
    if nearest is None:
        logits[unreached] = np.log(prior)
    else:
        logits[unreached] = _GUESS_MARGIN * (logits[nearest].argmax(axis=1)[:, None] == np.arange(len(prior)))
