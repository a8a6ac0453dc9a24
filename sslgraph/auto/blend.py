"""How much each member counts, and the reasons in words."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from sslgraph.auto.members import MEMBERS
from sslgraph.core.state import State
from sslgraph.learning.assessment import accuracies

_TRUST_IN_LABELS = 1.5
_STEPS = 200
_LEAST_WEIGHT = 0.03
_FEW_LABELS = 30


@dataclass(frozen=True)
class Blend:
    weights: dict[str, float]
    """Of the members that count."""
    offsets: np.ndarray
    """Added to each class's logit."""

    @classmethod
    def fit(cls, held_out: dict[str, np.ndarray], truth: np.ndarray, balanced: bool) -> Self:
        """From each member's probabilities for the held-out labels."""
        likelihoods = np.array([shares[np.arange(len(truth)), truth] for shares in held_out.values()])
        counts = np.bincount(truth)
        row_weights = len(truth) / (np.count_nonzero(counts) * counts[truth]) if balanced else np.ones(len(truth))
        weights = stack(likelihoods, np.array([MEMBERS[name].trust for name in held_out]), row_weights)
        kept = {name: weight for name, weight in zip(held_out, weights.tolist(), strict=True) if weight}
        return cls(kept, np.zeros(next(iter(held_out.values())).shape[1]))

    def balanced(self, class_sizes: dict[str, np.ndarray]) -> Self:
        """The same blend, deciding as if all classes were of one size. Each member has its estimate of those."""
        return type(self)(self.weights, -self.logits(class_sizes).clip(-14).astype(np.float64))

    def logits(self, shares: dict[str, np.ndarray]) -> np.ndarray:
        mixed = sum(weight * shares[name] for name, weight in self.weights.items())
        return (np.log(np.maximum(mixed, 1e-30)) + self.offsets).astype(np.float32)

    @classmethod
    def restore(cls, state: State, n_classes: int) -> Self:
        weights = state.value("weights", dict[str, Annotated[float, Field(gt=0, le=1)]])
        state.require(len(weights) > 0 and weights.keys() <= MEMBERS.keys(), "weights")
        return cls(weights, state.array("offsets", (n_classes,), np.float64))


def stack(likelihoods: np.ndarray, trust: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """The weights of the mixture of members that best predicts the held-out labels, found by EM.

    `likelihoods` is (members, labels). `trust` counts as a couple of further labels, so it decides when there are few.
    """
    weights = prior = trust / trust.sum()
    for _ in range(_STEPS):
        credit = weights[:, None] * likelihoods
        weights = ((credit / credit.sum(axis=0)) @ row_weights + _TRUST_IN_LABELS * prior) / (
            row_weights.sum() + _TRUST_IN_LABELS
        )
    weights = np.where(weights >= _LEAST_WEIGHT, weights, 0)
    return weights / weights.sum()


def scorecard(truth: np.ndarray, shares: np.ndarray) -> dict[str, float | None]:
    scores = accuracies(truth, shares.argmax(axis=1)) if len(truth) else {}
    return {name: scores.get(name) for name in ("accuracy", "balanced_accuracy")}


def explain(
    members: list[dict[str, Any]], blend: dict[str, Any], n_tested: int, scoring: str
) -> tuple[str, float | None]:
    """What was chosen and why, and what the unlabeled rows gained over the best model of the labels alone."""
    chosen = sorted((member for member in members if member["weight"]), key=lambda member: -member["weight"])
    text = "Chose " + ", ".join(f"{member['name']} ({member['weight']:.0%})" for member in chosen)
    if n_tested == 0:
        return f"{text}. No label could be spared for a test, so these are the default weights.", None
    text += f", the blend that best predicted {n_tested:,} held-out labels"
    text += ". They are few, so the default weights count too." if n_tested < _FEW_LABELS else "."
    text += f" Its {scoring.replace('_', ' ')} on them is {blend[scoring]:.1%}"
    baselines = [member for member in members if member["labels_only"]]
    if not baselines:
        return f"{text}.", None
    best = max(baselines, key=lambda member: member[scoring])
    gain = blend[scoring] - best[scoring]
    verdict = f"gained {100 * gain:.1f} points" if gain > 0 else "showed no gain"
    return (
        f"{text}, against {best[scoring]:.1%} for {best['name']} on the labels alone: the unlabeled rows {verdict}.",
        gain,
    )
