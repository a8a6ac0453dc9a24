"""How the result compares with the truth, on the rows whose label was not given."""

from typing import Any

import numpy as np
import pandas as pd

from sslgraph.auto.logistic import LabelsOnly
from sslgraph.core.errors import warn
from sslgraph.jobs.inputs import Inputs
from sslgraph.learning.assessment import accuracies
from sslgraph.learning.labels import UNLABELED, match_labels
from sslgraph.learning.logits import keeps_few

MAX_CONFUSION_CLASSES = 30
_BASELINE_C = 50.0


def baseline(like: Any) -> LabelsOnly:
    """What the unlabeled rows have to beat."""
    return LabelsOnly(C=_BASELINE_C, unlabeled=like.unlabeled, random_state=like.random_state)


def class_codes(estimator: Any) -> np.ndarray:
    """Each training row's class, as a position in `classes_`."""
    return pd.Index(estimator.classes_).get_indexer(estimator.transduction_)


def hidden_truth(estimator: Any, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The unlabeled rows that have a true class, and its code. One past the last is a class that has no label."""
    actual = match_labels(truth, len(truth), estimator.classes_, None)
    scored = (actual != UNLABELED) & ~estimator.labeled_
    return scored, actual[scored].astype(np.int64)


def score(inputs: Inputs, codes: np.ndarray) -> dict[str, Any] | None:
    estimator, data = inputs.estimator, inputs.data
    if data.truth is None:
        return None
    scored, actual = hidden_truth(estimator, data.truth)
    if not scored.any():
        warn("The truth covers no unlabeled row, so there is nothing to score.")
        return None
    classes, n_classes, predicted = estimator.classes_, len(estimator.classes_), codes[scored]
    if n_strange := np.count_nonzero(actual == n_classes):
        warn(f"{n_strange:,} rows have a true class that no labeled row has. They count as wrong.")
    support, chosen, hits = (
        np.bincount(part, minlength=n_classes + 1) for part in (actual, predicted, actual[actual == predicted])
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
    if not is_bare_graph(estimator) and not keeps_few(len(codes), n_classes):
        alone = baseline(estimator).fit(inputs.X, data.y)
        scores["labels_only"] = accuracies(actual, class_codes(alone)[scored])
    return scores


def is_bare_graph(estimator: Any) -> bool:
    """Whether it was given weights or distances, and no features."""
    return "precomputed" in (getattr(estimator, "affinity", None), getattr(estimator, "metric", None))


def _share(part: int, total: int) -> float | None:
    return float(part / total) if total else None
