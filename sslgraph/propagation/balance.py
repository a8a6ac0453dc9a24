"""From an equation's scores to logits whose classes come out in sensible sizes.

With few labels on a graph of many dimensions, each class's score is nearly a constant, and the class with the largest
constant would take almost every row. Where the scores do vary, their levels reflect real class sizes and should stay.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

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
_FLAT = 0.1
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
    """Each class's mean score among the unlabeled nodes of each region, and the variance about those means."""

    def __init__(self, seeds: Seeds) -> None:
        self._present, self._counted = seeds.present, seeds.free
        self._sizes = np.bincount(seeds.region[self._counted], minlength=len(seeds.present))
        self._averaging = seeds.averaging(self._counted)
        self._means, self._squares = np.zeros(seeds.present.shape), 0.0

    def observe(self, scores: np.ndarray, classes: slice) -> None:
        """Take in the float64 scores of all nodes for one block of classes."""
        self._means[:, classes] = means = self._averaging @ scores
        self._squares += np.einsum("ij,ij->i", scores, scores)[self._counted].sum() - self._sizes @ (means**2).sum(1)

    def correction(self, rule: str, prior: np.ndarray, *, signed: bool) -> Correction:
        """Scores are shares that sum to 1 in each row, unless they are `signed` and centered on zero already."""
        means, n_counted = self._means, max(self._sizes.sum(), 1)
        squares = max(self._squares, LEAST_SHARE**2)
        is_linear, scale, shifts = signed or rule == "center", 1.0, np.zeros_like(means)
        if is_linear:
            scale = _LOGITS_PER_DEVIATION / np.sqrt(squares / n_counted)
            shifts = scale * means * (rule == "center")
        elif rule == "mass":
            shifts += np.log(np.maximum(self._sizes @ means / n_counted, LEAST_SHARE) / prior)
        elif rule != "none":
            # The variance of the scores, as a share of what it would be if each were 0 or 1.
            spread = squares / max(self._sizes @ (means * (1 - means)).sum(axis=1), squares)
            shifts = np.log(np.maximum(means, LEAST_SHARE)) / (1 + (spread / _FLAT) ** 2)
        return Correction(is_linear, np.float32(scale), np.where(self._present, shifts, _RULED_OUT).astype(np.float32))
