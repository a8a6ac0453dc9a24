"""From an equation's scores to logits whose classes come out in sensible sizes.

With few labels on a graph of many dimensions, each class's score is nearly a constant, and the class with the largest
constant would take almost every row. Where the scores do vary, their levels reflect real class sizes and should stay.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import pandas as pd
import scipy.sparse as sp
from pydantic import Field

from sslgraph.linalg.adjacency import Adjacency
from sslgraph.propagation.seeds import Seeds

Balance = Annotated[
    Literal["auto", "none", "center", "mass", "proportions"],
    Field(
        description="How scores become classes. `none`: the largest wins. `center`: after subtracting each class's "
        "mean. `mass`: after scaling each class's total to its prior. `proportions`: class sizes match the prior. "
        "`auto`: `proportions` if `class_prior` is given, and otherwise a correction as strong as the scores are flat."
    ),
]

LEAST_SHARE = 1e-12
_FLAT, _SIGNED_FLAT = 0.1, 0.07
_LOGITS_PER_DEVIATION = 2.0
_RULED_OUT = 1e4


@dataclass(frozen=True)
class Correction:
    """logit = scale · (score or its logarithm) - shift."""

    is_linear: bool
    scale: np.float32
    shifts: np.ndarray
    """(regions, C). Huge for a class that has no label in the region."""

    def apply(self, scores: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        return self.scale * (scores if self.is_linear else np.log(np.maximum(scores, LEAST_SHARE))) - shifts


class Levels:
    """For scores that sum to 1 in each row: each class's mean among a region's unlabeled nodes, and their variance."""

    row_total = 1.0

    def __init__(self, seeds: Seeds) -> None:
        self._present, self._counted = seeds.present, seeds.free
        self._sizes = np.bincount(seeds.region[self._counted], minlength=len(seeds.present))
        self._averaging = seeds.averaging(self._counted)
        self._means, self._squares = np.zeros(seeds.present.shape), 0.0

    def observe(self, scores: np.ndarray, classes: slice) -> None:
        """Take in the float64 scores of all nodes for one block of classes."""
        self._means[:, classes] = means = self._averaging @ scores
        self._squares += np.einsum("ij,ij->i", scores, scores)[self._counted].sum() - self._sizes @ (means**2).sum(1)

    def correction(self, rule: str, prior: np.ndarray) -> Correction:
        means = self._means
        if rule == "center":
            return self._linear(means)
        shifts = np.zeros_like(means)
        if rule == "mass":
            shifts += np.log(np.maximum(self._sizes @ means / max(self._sizes.sum(), 1), LEAST_SHARE) / prior)
        elif rule != "none":
            spread = self._spread((means * (1 - means)).sum(axis=1))
            flatness = 1 / (1 + (spread / _FLAT) ** 2)
            shifts = flatness * np.log(np.maximum(means, LEAST_SHARE)) + (1 - flatness) * self._log_strengths()
        return self._finished(False, 1, shifts)

    def _log_strengths(self) -> np.ndarray | float:
        """How much each class is favored even where the scores vary."""
        return 0.0

    def _spread(self, variances: np.ndarray) -> float:
        """The scores' variance, as a share of each region's `variances` for classes that are told apart cleanly."""
        return max(self._squares, 0) / max(self._sizes @ variances, self._squares, LEAST_SHARE**2)

    def _linear(self, levels: np.ndarray) -> Correction:
        deviation = np.sqrt(max(self._squares, LEAST_SHARE**2) / max(self._sizes.sum(), 1))
        return self._finished(True, _LOGITS_PER_DEVIATION / deviation, _LOGITS_PER_DEVIATION / deviation * levels)

    def _finished(self, is_linear: bool, scale: float, shifts: np.ndarray) -> Correction:
        return Correction(is_linear, np.float32(scale), np.where(self._present, shifts, _RULED_OUT).astype(np.float32))


class SpreadLevels(Levels):
    """For spreading's shares. Every label spreads as much, so a class with more labels for its size would swamp others.

    A class's strength is its plain score where it leads. `totals` turn each node's shares back into such scores.
    """

    def __init__(self, seeds: Seeds, totals: np.ndarray) -> None:
        super().__init__(seeds)
        self._totals, self._strengths = totals, np.ones(seeds.present.shape)

    def observe(self, scores: np.ndarray, classes: slice) -> None:
        super().observe(scores, classes)
        weighted = np.square(scores)
        weights = self._averaging @ weighted
        weighted *= scores
        weighted *= self._totals[:, None]
        self._strengths[:, classes] = self._averaging @ weighted / np.maximum(weights, LEAST_SHARE**2)

    def _log_strengths(self) -> np.ndarray:
        return np.log(np.maximum(self._strengths, LEAST_SHARE))


class SignedLevels(Levels):
    """For Poisson's scores. Their mean is zero, which would hand a small class much of a large one.

    The boundary belongs midway between the levels that the scores have around each class's labels.
    """

    row_total = 0.0

    def __init__(self, seeds: Seeds, graph: Adjacency) -> None:
        super().__init__(seeds)
        # A site is the labels of one class in one region.
        votes, n_classes = seeds.votes.tocoo(), np.int64(seeds.present.shape[1])
        sites, site = np.unique(seeds.region[seeds.nodes][votes.row] * n_classes + votes.col, return_inverse=True)
        members = sp.csr_array((votes.data, (site, votes.row)), (len(sites), len(seeds.nodes)))
        self._around_sites = _averaging(members) @ _averaging(graph.as_csr()[seeds.nodes])
        self._site_regions, self._labels_a_site = sites // n_classes, max(len(seeds.nodes) / max(len(sites), 1), 1)
        self._middles, self._variances = np.zeros(seeds.present.shape), np.zeros(len(seeds.present))

    def observe(self, scores: np.ndarray, classes: slice) -> None:
        super().observe(scores, classes)
        if len(self._site_regions):
            levels = pd.DataFrame(self._around_sites @ scores).groupby(self._site_regions)
            self._middles[:, classes] = levels.median()
            self._variances += levels.var(ddof=0).to_numpy().sum(axis=1)

    def correction(self, rule: str, prior: np.ndarray) -> Correction:
        if rule != "auto":
            return self._linear(self._means * (rule == "center"))
        # Around a label, flat scores show only its own spike. Scores that vary in full come from even classes already.
        spread = self._spread(self._variances)
        trust = (1 - spread**2) * spread**2 / (spread**2 + _SIGNED_FLAT**2)
        trust *= 1 - self._labels_a_site**-2  # a lone label may lie anywhere in its class
        return self._linear(trust * self._middles)


def _averaging(weights: sp.csr_array) -> sp.csr_array:
    totals = weights.sum(axis=1, dtype=np.float64)
    return sp.diags_array(1 / np.where(totals > 0, totals, 1)) @ weights
