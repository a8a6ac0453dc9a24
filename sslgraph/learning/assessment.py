"""What held-out labels say about a model, and about themselves."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtri
from scipy.stats import rankdata

from sslgraph.core.columns import keep_columns, used_columns
from sslgraph.core.features import Matrix
from sslgraph.learning.novelty import nearest_in
from sslgraph.neighbors.index import Index

_WIDEST_INTERVAL = 0.3
_FALSE_ALARMS = 0.002
_LARGE_SHIFT = 0.5  # standard deviations of a column
_MOSTLY_FARTHER = 0.65
_RARE_SHARE = 0.05


@dataclass(frozen=True)
class Assessment:
    """Shares are None where no label could be spared for a test."""

    n_held_out: int
    accuracy: float | None
    balanced_accuracy: float | None
    majority_accuracy: float | None
    """Of calling every row by the commonest class. Its balanced accuracy is one over the number of classes."""
    interval: tuple[float, float]
    """Holds the accuracy 19 times in 20, if the labeled rows are a fair sample."""
    enough_labels: bool
    representative: bool
    """False if the labeled rows are visibly unlike the rest, so that the estimate may be far off."""
    notes: list[str]
    """Whatever is amiss, in plain words."""


def accuracies(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    right, support = truth == predicted, np.bincount(truth)
    recalls = np.bincount(truth, right)[support > 0] / support[support > 0]
    shares = right.mean(), recalls.mean(), support.max() / len(truth)
    return dict(zip(("accuracy", "balanced_accuracy", "majority_accuracy"), map(float, shares), strict=True))


def assess(truth: np.ndarray, predicted: np.ndarray, representative: bool, neglected: list[object]) -> Assessment:
    low, high = wilson_interval(int(np.count_nonzero(truth == predicted)), len(truth))
    enough, notes = high - low <= _WIDEST_INTERVAL, []
    if not enough:
        notes.append(f"There are too few labels to tell how accurate the result is: {len(truth)} could be tested.")
    if not representative:
        notes.append(
            "The labeled rows do not look like the rest, so the estimated accuracy and the confidences may be far off. "
            "Label some rows that are drawn at random."
        )
    if neglected:
        notes.append(f"These labeled classes are almost never predicted: {', '.join(map(repr, neglected[:10]))}.")
    shares = accuracies(truth, predicted).values() if len(truth) else [None] * 3
    accuracy, balanced, majority = shares
    return Assessment(len(truth), accuracy, balanced, majority, (low, high), enough, representative, notes)


def neglected_classes(given: np.ndarray, inferred: np.ndarray, n_classes: int) -> np.ndarray:
    """The classes that get under a twentieth of the rows that their share of the labels would suggest."""
    expected = np.bincount(given, minlength=n_classes) / len(given) * len(inferred)
    return np.flatnonzero(np.bincount(inferred, minlength=n_classes) + 1 <= _RARE_SHARE * expected)


def look_alike(labeled: Matrix, others: Matrix, index: Index | None, rng: np.random.Generator) -> bool:
    """Whether two samples could be of the same rows. A difference must be both beyond chance and large."""
    if min(labeled.shape[0], others.shape[0]) < 10:
        return True
    return not _column_differs(labeled, others) and (index is None or not _others_are_farther(index, others, rng))


def _column_differs(labeled: Matrix, others: Matrix) -> bool:
    """Rare values are judged by how many rows hold them, since a few of them can move a mean by any amount."""
    n_labeled, n_others = labeled.shape[0], others.shape[0]
    if isinstance(labeled, np.ndarray):
        both = rankdata(np.vstack([labeled, others]), axis=0)
    else:
        both = (sp.vstack([labeled, others], format="csr") != 0).astype(np.float64)
        both = keep_columns(both, used_columns(both)) if both.nnz else both[:, :1]
    mean = both.mean(axis=0)
    spread = np.sqrt(np.maximum((both * both).mean(axis=0) - mean**2, 1e-12))
    shifts = np.abs(both[:n_labeled].mean(axis=0) - both[n_labeled:].mean(axis=0)) / spread
    common = np.asarray((both != (np.median(both, axis=0) if isinstance(both, np.ndarray) else 0)).mean(axis=0))
    chance = -ndtri(_FALSE_ALARMS / 2 / both.shape[1]) * np.sqrt(1 / n_labeled + 1 / n_others)
    return bool(((shifts > max(chance, _LARGE_SHIFT)) & (common * min(n_labeled, n_others) >= 5)).any())


def _others_are_farther(index: Index, others: Matrix, rng: np.random.Generator) -> bool:
    """Compares each row's distance to the nearest labeled one, among labeled and other rows (Mann and Whitney)."""
    own, theirs = np.sort(index.neighbors(1)[1][:, 0]), nearest_in(index, others, rng)[1]
    share = np.mean(np.searchsorted(own, theirs) + np.searchsorted(own, theirs, side="right")) / 2 / len(own)
    chance = -ndtri(_FALSE_ALARMS) * np.sqrt((2 / len(own) + 1 / len(theirs)) / 12)  # nearest neighbors come in pairs
    return bool(share > max(0.5 + chance, _MOSTLY_FARTHER))


def wilson_interval(n_right: int, n: int) -> tuple[float, float]:
    z = 1.96
    middle = (n_right + z**2 / 2) / (n + z**2)
    margin = z * np.sqrt(n_right * (n - n_right) / max(n, 1) + z**2 / 4) / (n + z**2)
    return float(max(middle - margin, 0)), float(min(middle + margin, 1))
