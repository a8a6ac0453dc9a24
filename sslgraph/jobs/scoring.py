"""How the result compares with the truth, on the rows whose label was not given."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sslgraph.core.errors import warn
from sslgraph.core.executor import map_rows
from sslgraph.core.features import Matrix
from sslgraph.io.dataset import Dataset
from sslgraph.learning.labels import UNLABELED, match_labels

MAX_CONFUSION_CLASSES = 30
_BASELINE_ROWS = 20_000


def check_truth(data: Dataset) -> None:
    """Fail before the fit if the truth is spelled differently from the labels."""
    if data.truth is not None and len(classes := pd.unique(data.y[pd.notna(data.y)])):
        match_labels(data.truth, len(data.y), classes, None)


def score(estimator: Any, X: Matrix, y: np.ndarray, truth: np.ndarray | None) -> dict[str, Any] | None:
    if truth is None:
        return None
    classes, n_classes = estimator.classes_, len(estimator.classes_)
    actual = match_labels(truth, len(y), classes, None)
    scored = (actual != UNLABELED) & ~estimator.labeled_
    if not scored.any():
        warn("The truth covers no unlabeled row, so there is nothing to score.")
        return None
    inferred = pd.Index(classes).get_indexer(estimator.transduction_)
    actual, predicted = actual[scored].astype(np.int64), inferred[scored]
    if n_strange := np.count_nonzero(actual == n_classes):
        warn(f"{n_strange:,} rows have a true class that no labeled row has. They count as wrong.")
    support, chosen, hits = (
        np.bincount(codes, minlength=n_classes + 1) for codes in (actual, predicted, actual[actual == predicted])
    )
    scores: dict[str, Any] = {
        "scored_rows": len(actual),
        **_accuracies(actual, predicted),
        "classes": [
            {
                "class": name,
                "rows": int(support[code]),
                "precision": _share(hits[code], chosen[code]),
                "recall": _share(hits[code], support[code]),
            }
            for code, name in enumerate(classes.tolist())
        ],
    }
    if n_classes <= MAX_CONFUSION_CLASSES:
        cells = np.bincount(actual * n_classes + predicted, minlength=(n_classes + 1) * n_classes)
        scores["confusion"] = cells.reshape(-1, n_classes)[: n_classes + bool(n_strange)].tolist()
    if not is_bare_graph(estimator):
        given = match_labels(y, len(y), classes, None)
        scores["labels_only"] = _accuracies(actual, _labels_only(X, given)[scored])
    return scores


def is_bare_graph(estimator: Any) -> bool:
    """Whether it was given weights or distances, and no features."""
    return "precomputed" in (getattr(estimator, "affinity", None), getattr(estimator, "metric", None))


def _labels_only(X: Matrix, given: np.ndarray) -> np.ndarray:
    """Each row's class by a logistic regression that sees only the labeled rows."""
    from sklearn.linear_model import LogisticRegression

    rows = np.flatnonzero(given != UNLABELED)
    if len(rows) > _BASELINE_ROWS:
        firsts = rows[np.unique(given[rows], return_index=True)[1]]
        rows = np.union1d(np.random.default_rng(0).choice(rows, _BASELINE_ROWS, replace=False), firsts)
    known = X[rows].astype(np.float64)
    center = 0 if sp.issparse(X) else known.mean(axis=0)
    known = known - center
    # The penalty assumes features of about unit size. A weaker baseline would flatter the result.
    scale = np.sqrt((known * known).sum() / len(rows) / min(X.shape[1], 64)) or 1
    with warnings.catch_warnings(action="ignore"):
        model = LogisticRegression(max_iter=200).fit(known / scale, given[rows])
    return np.concatenate(map_rows(lambda block: model.predict((block - center) / scale), X, 1 << 14))


def _accuracies(actual: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    right, support = actual == predicted, np.bincount(actual)
    recalls = np.bincount(actual, right)[support > 0] / support[support > 0]
    return {"accuracy": float(right.mean()), "balanced_accuracy": float(recalls.mean())}


def _share(part: int, total: int) -> float | None:
    return float(part / total) if total else None
