"""How many of the unlabeled rows each class may get.

Left alone, a transductive SVM on wide data puts every row in one class, and held to the labels' proportions it ruins
data whose labels were not drawn at random. So the range comes from two witnesses: the labels' proportions, and those
that the SVM of the labeled rows predicts.
"""

import numpy as np
from scipy.special import chdtrc

from sslgraph.learning.prior import likely_shares
from sslgraph.learning.quota import apportion, assign

_STANDARD_ERRORS = 1.5
_SIGNIFICANCE = 0.01
_BIAS = 0.15  # the share of rows by which a wholly untrusted SVM may miss the class sizes
_LEAST_SHARE = 1 / 3  # of its estimated size, below which no class may shrink
_WILD_SCORE = 10.0
_SURELY_PRESENT = 3  # rows that the labels' proportions must promise a class before it is owed one


def exact_counts(prior: np.ndarray, given: np.ndarray, n_unlabeled: int) -> np.ndarray:
    """The counts that, with the labels `given`, make the shares of all rows the `prior`, or come nearest to it."""
    missing = apportion(prior, len(given) + n_unlabeled) - np.bincount(given, minlength=len(prior))
    return missing if missing.min() >= 0 else apportion(np.maximum(missing, 0), n_unlabeled)


def rescaled(bounds: np.ndarray, size: int, n_unlabeled: int) -> np.ndarray:
    """The bounds of a sample of this `size`, rounded outwards."""
    return np.array([bounds[0] * size // n_unlabeled, -(-bounds[1] * size // n_unlabeled)])


def middle(bounds: np.ndarray, n_unlabeled: int) -> np.ndarray:
    """Bounds that leave only the rounding open, each as far along its range as the others."""
    lower, upper = bounds
    widths = upper - lower
    return lower + rescaled(np.array([widths, widths]), n_unlabeled - lower.sum(), max(widths.sum(), 1))


def plausible_counts(labeled: np.ndarray, given: np.ndarray, unlabeled: np.ndarray, n_unlabeled: int) -> np.ndarray:
    """The least and the most of `n_unlabeled` rows in each class.

    `labeled` and `unlabeled` are the labels-only SVM's scores, the latter of a sample.
    """
    label_counts = np.bincount(given, minlength=labeled.shape[1])
    label_shares = label_counts / len(given)

    # On wide data the scores of unseen rows shrink towards the mean, where the commonest label wins. The more they
    # shrink, the less the SVM knows about class sizes.
    tame, tame_unlabeled = (scores.clip(-_WILD_SCORE, _WILD_SCORE) for scores in (labeled, unlabeled))
    center, spread, unseen_spread = tame.mean(axis=0), tame.var(axis=0).sum(), tame_unlabeled.var(axis=0).sum()
    trust = min(unseen_spread / spread, 1) if min(spread, unseen_spread) > 0 else 1
    restored = center + (unlabeled - center) / np.sqrt(trust)
    shares = _shares(restored)
    # A strongly regularized SVM loses rare classes even among its own rows. These offsets bring them back.
    corrected = _shares(restored + assign(labeled, label_counts, label_counts).offsets)

    errors = np.sqrt(np.maximum(shares * (1 - shares), 1 / len(given)) / len(given))
    margins = trust * errors
    within_bias = np.abs(corrected - label_shares).sum() / 2 < _BIAS * (1 - trust)
    if within_bias or _look_sampled(label_counts, corrected, len(unlabeled)):
        weight = trust**2 / (trust**2 + (1 - trust) ** 2)
        shares = weight * shares + (1 - weight) * likely_shares(label_counts)
    else:  # the SVM's errors lean towards the labels' proportions, so the truth may lie as far again beyond it
        margins = np.maximum(margins, np.minimum(np.abs(shares - label_shares), errors))
    least = np.maximum(shares - _STANDARD_ERRORS * margins, _LEAST_SHARE * np.maximum(shares, corrected))
    most = np.minimum(shares + _STANDARD_ERRORS * margins, 1)

    owed = label_shares * n_unlabeled >= _SURELY_PRESENT
    room = owed + apportion(np.maximum(least, shares), n_unlabeled - owed.sum())  # the lower bounds must all fit
    lower = np.minimum(np.maximum(np.floor(least * n_unlabeled), owed), room)
    return np.array([lower, np.maximum(np.ceil(most * n_unlabeled), lower)], dtype=np.int64)


def _shares(scores: np.ndarray) -> np.ndarray:
    return np.bincount(scores.argmax(axis=1), minlength=scores.shape[1]) / len(scores)


def _look_sampled(label_counts: np.ndarray, shares: np.ndarray, n_unlabeled: int) -> bool:
    """Whether the labels could be a random sample: not equally many of each class, nor at odds with `shares`."""
    n_labeled = label_counts.sum()
    label_shares = label_counts / n_labeled
    discord = np.sum(np.square(shares - label_shares) / label_shares) / (1 / n_labeled + 1 / n_unlabeled)
    return bool(np.ptp(label_counts) > 1 and chdtrc(len(shares) - 1, discord) > _SIGNIFICANCE)
