"""`propagate`: labels for every node of a given graph."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from sslgraph.core.executor import threads
from sslgraph.core.parameters import Jobs, checked
from sslgraph.graph.build import graph_of_weights
from sslgraph.learning.labels import Marker, encode_labels
from sslgraph.learning.logits import best_classes
from sslgraph.learning.prior import ClassPrior, check_prior
from sslgraph.linalg.refinement import MaxIterations, Tolerance
from sslgraph.propagation.balance import Balance
from sslgraph.propagation.transduce import Alpha, MboRounds, Reweight, Settings, Transducer, warn_of_unreached


@dataclass(frozen=True)
class Propagation:
    labels: np.ndarray
    """Each node's class, after balancing."""
    scores: np.ndarray
    """(n, C). The equation's own solution, before any balancing. Zero where no label reaches."""
    classes: np.ndarray
    reached: np.ndarray
    """False for a node whose component has no label. It gets the likeliest class of the prior."""
    n_iter: int
    residual: float
    """The largest true relative residual among the classes."""
    converged: bool


@checked
def propagate(
    W: Any,
    y: Any,
    method: Annotated[Literal["harmonic", "spreading", "poisson"], Field(description="The equation.")] = "harmonic",
    *,
    alpha: Alpha = Settings.alpha,
    reweight: Reweight = False,
    balance: Balance = "auto",
    class_prior: ClassPrior = None,
    mbo_rounds: MboRounds = Settings.mbo_rounds,
    tol: Tolerance = 1e-6,
    max_iter: MaxIterations = Settings.max_iter,
    unlabeled: Marker = "auto",
    n_jobs: Jobs = None,
) -> Propagation:
    """Spread the labels in `y` along the weights `W`.

    A directed `W` becomes max(W, Wᵀ), and self-loops are dropped. `alpha` is for spreading, `reweight` for harmonic.
    """
    with threads(n_jobs):
        graph = graph_of_weights(W)
        given = encode_labels(y, graph.adjacency.n_nodes, unlabeled)
        prior = check_prior(class_prior, given.classes)
        settings = Settings(method, balance, prior, tol, max_iter, mbo_rounds, alpha, reweight)
        scores = np.empty((graph.adjacency.n_nodes, len(given.classes)))
        outcome = Transducer(graph, len(given.classes), settings, np.random.default_rng(0))(given.codes, scores)
        labels, scores = given.classes[best_classes(outcome.logits)], scores.take(graph.node_of_row, axis=0)
    warn_of_unreached(outcome.reached)
    progress = outcome.n_iter, outcome.residual, outcome.residual <= tol
    return Propagation(labels, scores, given.classes, outcome.reached, *progress)
