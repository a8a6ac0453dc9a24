"""How the result compares with the truth, on the rows whose label was not given."""

from typing import Any

import numpy as np
import pandas as pd

from sslgraph.auto.logistic import LabelsOnly
from sslgraph.core.errors import warn
from sslgraph.core.features import Matrix, check_features
from sslgraph.io.dataset import Dataset
from sslgraph.learning.assessment import accuracies
from sslgraph.learning.labels import UNLABELED, match_labels
from sslgraph.learning.logits import best_classes, keeps_few

MAX_CONFUSION_CLASSES = 30
BASELINE_C = 50.0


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
        **accuracies(actual, predicted),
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
    if not is_bare_graph(estimator) and not keeps_few(len(y), n_classes):
        baseline = LabelsOnly(C=BASELINE_C)._fit_codes(
            check_features(X), match_labels(y, len(y), classes, None), n_classes
        )
        scores["labels_only"] = accuracies(actual, best_classes(baseline._logits)[scored])
    return scores


def is_bare_graph(estimator: Any) -> bool:
    """Whether it was given weights or distances, and no features."""
    return "precomputed" in (getattr(estimator, "affinity", None), getattr(estimator, "metric", None))


def _share(part: int, total: int) -> float | None:
    return float(part / total) if total else None
