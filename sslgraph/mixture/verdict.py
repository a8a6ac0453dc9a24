"""Which setting the held-out labels speak for.

A few labels are noisy, so a setting must earn its place over the safe one. Accuracy cannot tell good settings apart,
but likelihood can, as long as the model is about right. An overconfident one is not.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import softmax

from sslgraph.mixture.start import Setting

# Leads, in standard errors.
CLEAR_LEAD = 2.4
_TO_OUTWEIGH_LIKELIHOOD = 1.5
_TO_REPLACE_SAFE = 0.8
_FEW_ROWS = 15
"""With this many held-out rows the lead to replace the safe setting doubles, since its standard error is a guess."""

_NEARLY_PERFECT = 0.02
"""An error rate that leaves no room to show a lead."""
_INVERSE_TEMPERATURES = np.geomspace(1e-4, 1, 17)


@dataclass(eq=False)
class Trial:
    """How one setting did on the rows that were held out so far."""

    setting: Setting
    folds: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = field(default_factory=list)
    """Rows, their true classes and their logits."""
    log_likelihood: float = 0.0
    """Of the rows, given their classes."""
    overruled: bool = False
    """Whether it won, but then did clearly worse when it was fitted in full."""

    @property
    def rows(self) -> np.ndarray:
        return np.concatenate([rows for rows, _, _ in self.folds])

    @property
    def wrong(self) -> np.ndarray:
        return np.concatenate([logits.argmax(axis=1) != truth for _, truth, logits in self.folds]).astype(np.float64)

    def losses(self) -> np.ndarray:
        """Each row's Brier score, a steadier measure than its error, at the temperature that suits the rows best."""
        _, truth, logits = (np.concatenate(parts) for parts in zip(*self.folds, strict=True))
        own, logits = truth[:, None] == np.arange(logits.shape[1]), logits - logits.max(axis=1, keepdims=True)

        def brier(scale: float) -> np.ndarray:
            odds = np.exp(scale * logits)
            errors = odds / odds.sum(axis=1, keepdims=True) - own
            return np.einsum("ij,ij->i", errors, errors) / 2

        return min(map(brier, _INVERSE_TEMPERATURES), key=np.sum)

    def is_credible(self) -> bool:
        """Whether it makes not many more mistakes than its own probabilities foresee."""
        foreseen = sum((1 - softmax(logits, axis=1).max(axis=1)).sum() for _, _, logits in self.folds)
        return bool(self.wrong.sum() <= 2 * (foreseen + 1))

    def describe(self, form_name: str) -> dict[str, Any]:
        return {
            form_name: self.setting.form,
            "unlabeled_weight": self.setting.unlabeled_weight,
            "held_out": len(self.rows),
            "accuracy": 1 - float(self.wrong.mean()),
            "overruled": self.overruled,
        }


def winner(finalists: list[Trial], safe: Trial, needs_class_sizes: bool) -> Trial:
    """The best of trials that saw the same rows. `safe` may have dropped out before.

    With `needs_class_sizes` the labels misstate them, so a credible fit to the unlabeled rows needs no lead.
    """
    losses = {trial: trial.losses() for trial in finalists}
    credible = [trial for trial in finalists if trial.is_credible()]
    least = min(losses.values(), key=lambda rows: rows.sum())
    needed = _TO_REPLACE_SAFE * (1 + _FEW_ROWS / len(least))

    def earns_place(trial: Trial) -> bool:
        if trial is safe or safe not in losses or lead(losses[trial], losses[safe]) >= needed:
            return True
        learns_sizes = needs_class_sizes and trial.setting.unlabeled_weight > 0
        return trial in credible and (learns_sizes or bool(trial.wrong.mean() <= _NEARLY_PERFECT))

    close = [trial for trial in finalists if lead(least, losses[trial]) <= _TO_OUTWEIGH_LIKELIHOOD]
    eligible = [trial for trial in close if earns_place(trial)]
    most_accurate = min(eligible, key=lambda trial: losses[trial].sum(), default=safe)
    trusted = [trial for trial in eligible if trial in credible]
    likeliest = max([most_accurate, *trusted], key=lambda trial: trial.log_likelihood)
    # Where more of the unlabeled rows does no harm, they know the class sizes and spreads better than the labels do.
    alike = [trial for trial in trusted if trial.setting.form == likeliest.setting.form]
    return max([likeliest, *alike], key=lambda trial: trial.setting.unlabeled_weight)


def lead(losses: np.ndarray, other_losses: np.ndarray) -> float:
    """By how many standard errors the first losses are lower. Half an error of doubt keeps specks from counting."""
    savings = other_losses - losses
    return float(savings.sum() / np.sqrt(np.square(savings).sum() + 0.5**2))
