"""From a method's logits to probabilities that mean what they say.

Raw harmonic scores are nearly flat, and a mixture's are nearly certain. Each class's gap behind the row's best class
is mapped to `sharpness · gap ** power`, which keeps the order of the classes, and so every label. The two numbers are
fitted to held-out labels, under a prior that makes a typical row fairly, but not very, confident.
"""

from dataclasses import dataclass, fields

import numpy as np
from scipy.optimize import minimize

from sslgraph.core.parameters import Positive
from sslgraph.core.state import State
from sslgraph.learning.prior import likely_shares

_TYPICAL_LEAD = 1.5
_SHARPNESS_SPREAD, _POWER_SPREAD = 1.0, 0.4  # of the prior, on a log scale
_FITTED_VALUES = 200_000
_LEAST_ROWS = 500


@dataclass(frozen=True)
class Calibration:
    unit: float = 1.0
    """A typical gap between the two best classes."""
    sharpness: float = 1.0
    power: float = 1.0
    doubt: float = 0.0
    """The share that is spread evenly, since n labels cannot show an error rate below about 1 / n."""

    @classmethod
    def restore(cls, state: State) -> "Calibration":
        unit, sharpness, power, doubt = (state.value(field.name, Positive) for field in fields(cls))
        state.require(power <= 3 and doubt <= 1, "power")
        return cls(unit, sharpness, power, doubt)

    def apply(self, logits: np.ndarray) -> np.ndarray:
        gaps = (logits.max(axis=1, keepdims=True).astype(np.float64) - logits) / self.unit
        shares = np.exp(-self.sharpness * gaps**self.power)
        return shares * ((1 - self.doubt) / shares.sum(axis=1, keepdims=True)) + self.doubt / logits.shape[1]


def fit_calibration(typical: np.ndarray, held_out: np.ndarray, truth: np.ndarray) -> Calibration:
    """`typical` holds logits of any unlabeled rows, and `held_out` those of rows whose classes were hidden."""
    ordered = np.sort(np.vstack([typical, held_out]).astype(np.float64), axis=1)
    leads = ordered[:, -1] - ordered[:, -2]
    unit = float(np.median(leads[leads > 0])) if (leads > 0).any() else 1.0
    doubt, step = 1 / (len(truth) + 20), 1 + len(truth) // max(_LEAST_ROWS, _FITTED_VALUES // held_out.shape[1])
    held_out, truth = held_out[::step], truth[::step]
    # A class that has more than its share of the labels by chance is easier than most, and must not count for more.
    _, classes, counts = np.unique(truth, return_inverse=True, return_counts=True)
    weights = (likely_shares(counts) * len(truth) / counts)[classes] if len(counts) > 1 else np.ones(len(truth))
    usual = _TYPICAL_LEAD + np.log(held_out.shape[1] - 1) / 2

    def candidate(logs: np.ndarray) -> Calibration:
        return Calibration(unit, float(usual * np.exp(logs[0])), float(np.exp(logs[1])), doubt)

    def loss(logs: np.ndarray) -> float:
        likelihoods = candidate(logs).apply(held_out)[np.arange(len(truth)), truth]
        return -weights @ np.log(likelihoods) + np.sum((logs / (_SHARPNESS_SPREAD, _POWER_SPREAD)) ** 2) / 2

    return candidate(minimize(loss, np.zeros(2), method="L-BFGS-B", bounds=[(-6, 6), (-2, 0.7)]).x)
