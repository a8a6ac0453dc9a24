"""From a graph and labels to the logits of every row: solve, balance, and look after the rows that no label reaches."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.special import softmax

from sslgraph.core.errors import InputError, warn
from sslgraph.core.progress import advance, stage
from sslgraph.graph.graphs import Graph
from sslgraph.learning.labels import UNLABELED
from sslgraph.learning.logits import Logits, fill, keeps_few
from sslgraph.linalg.blocks import column_groups
from sslgraph.linalg.refinement import Solver
from sslgraph.propagation.balance import LEAST_SHARE, Levels
from sslgraph.propagation.equations import Equation, Harmonic, Poisson, Spreading
from sslgraph.propagation.mbo import fit_proportions
from sslgraph.propagation.scores import AllScores, BestScores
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

    @property
    def is_signed(self) -> bool:
        """Whether scores are centered on zero, and not shares of one."""
        return self.method == "poisson"

    def equation(self, graph: Graph, seeds: Seeds, like: Solver | None) -> Equation:
        if self.method == "harmonic":
            return Harmonic(graph.adjacency, seeds, self.reweight)  # its matrix changes with the labels
        if self.method == "spreading":
            return Spreading(graph.adjacency, seeds, self.alpha, like)
        return Poisson(graph.adjacency, seeds, like)


@dataclass(frozen=True)
class Outcome:
    logits: Logits
    """(rows, C)."""
    reached: np.ndarray
    prior: np.ndarray
    """The class proportions that were given, or else those of the labels."""
    n_iter: int
    residual: float


def transduce(
    graph: Graph,
    codes: np.ndarray,
    n_classes: int,
    settings: Settings,
    rng: np.random.Generator,
    scores: np.ndarray | None = None,
    warm: bool = False,
    shared: list[Solver] | None = None,
) -> Outcome:
    """`scores`, (nodes, C), receives the equation's own solution. If `warm`, it holds a first guess of that.

    Calls that pass the same `shared` list, empty at first, set up one preconditioner between them if they can.
    """
    labeled = codes != UNLABELED
    label_shares = np.bincount(codes[labeled], minlength=n_classes) / labeled.sum()
    prior = label_shares if settings.prior is None else settings.prior
    few = keeps_few(graph.adjacency.n_nodes + 1, n_classes)
    rule = _rule(settings, few)
    with stage("solve"):
        seeds = Seeds.of(graph, codes, n_classes)
        equation = settings.equation(graph, seeds, shared[0] if shared else None)
        if shared == [] and settings.method != "harmonic":
            shared.append(equation.solver)
        kept = BestScores(seeds) if few else AllScores(seeds)
        logits, n_iter, residual = _solve(equation, seeds, settings, rule, prior, kept, scores, warm)
        del equation, kept
    with stage("labels"):
        if settings.is_signed and rule == "mass":
            logits[:-1] = _by_mass(seeds, softmax(logits[:-1], axis=1), prior)
        if rule == "proportions":
            given = logits[seeds.nodes]
            logits[:-1] = fit_proportions(graph, seeds, codes, logits[:-1], prior, settings.mbo_rounds)
            logits[seeds.nodes] = given
        if settings.method != "spreading":
            fill(logits, seeds.nodes, lambda nodes: np.log(np.maximum(seeds.votes_at(nodes), LEAST_SHARE)))
        _guess_unreached(graph, seeds, prior, rng, logits)
        logits = logits.take(graph.node_of_row, axis=0)
        nodeless = np.flatnonzero(labeled & (graph.node_of_row < 0))
        fill(logits, nodeless, lambda rows: _favoring(codes[rows], n_classes, -np.log(LEAST_SHARE)))
    return Outcome(logits, np.append(seeds.reached, False)[graph.node_of_row] | labeled, prior, n_iter, residual)


def warn_of_unreached(reached: np.ndarray) -> None:
    if not reached.all():
        warn(
            f"No label reaches {np.count_nonzero(~reached)} of the {len(reached)} rows, so their classes are guesses, "
            "and are marked unreached. Label some of them, or raise n_neighbors."
        )


def _solve(
    equation: Equation,
    seeds: Seeds,
    settings: Settings,
    rule: str,
    prior: np.ndarray,
    kept: AllScores | BestScores,
    scores: np.ndarray | None,
    warm: bool,
) -> tuple[Logits, int, float]:
    """The nodes' balanced logits, a block of classes at a time, with the worst block's iterations and residual."""
    levels, n_iter, residual = None, 0, 0.0
    for classes in column_groups(len(prior)):
        guess = scores[:, classes] if warm and scores is not None else None
        part = equation.solve(classes, settings.tol, settings.max_iter, guess)
        n_iter, residual = max(n_iter, part.n_iter), max(residual, part.residual)
        if scores is not None:
            scores[:, classes] = part.solution
        comparable = equation.comparable(part.solution, settings.tol, settings.max_iter)
        levels = levels or Levels(seeds)  # after the first solve, whose peak memory it would add to
        levels.observe(comparable, classes)
        correction = levels.correction(rule, prior, signed=settings.is_signed)
        kept.add(comparable, classes, correction)
        del part, comparable
        advance(classes.stop / len(prior))
    return kept.logits(correction, total=0 if settings.is_signed else 1), n_iter, residual


def _rule(settings: Settings, keeps_few: bool) -> str:
    signed = settings.is_signed
    if settings.balance == "auto" and settings.prior is not None:
        return "mass" if keeps_few and not signed else _rule(replace(settings, balance="proportions"), keeps_few)
    if keeps_few and (settings.balance == "proportions" or (signed and settings.balance == "mass")):
        raise InputError(
            "Balancing to proportions needs every row's score for every class, and there are too many to keep. "
            "Use LabelPropagation with balance='mass'."
        )
    return settings.balance


def _by_mass(seeds: Seeds, shares: np.ndarray, prior: np.ndarray) -> np.ndarray:
    levels = Levels(seeds)
    levels.observe(shares, slice(None))
    correction = levels.correction("mass", prior, signed=False)
    return correction.apply(shares, correction.shifts[seeds.region])


def _guess_unreached(graph: Graph, seeds: Seeds, prior: np.ndarray, rng: np.random.Generator, logits: Logits) -> None:
    """The nearest reached node's class, at little more than even odds. Without features, the prior.

    The last row of `logits` stands for the rows that have no node.
    """
    unreached = np.flatnonzero(~seeds.reached)
    nearest = (
        graph.nearest(unreached, np.flatnonzero(seeds.reached), rng) if 0 < len(unreached) < len(seeds.region) else None
    )
    fill(logits, np.append(unreached, -1), lambda nodes: np.tile(np.log(prior), (len(nodes), 1)))
    if nearest is not None:

        def guess(nodes: np.ndarray) -> np.ndarray:
            return _favoring(
                logits[nearest[np.searchsorted(unreached, nodes)]].argmax(axis=1), len(prior), _GUESS_MARGIN
            )

        fill(logits, unreached, guess)


def _favoring(codes: np.ndarray, n_classes: int, margin: float) -> np.ndarray:
    return margin * (codes[:, None] == np.arange(n_classes))
