"""The transductive SVM's accuracy beside the labels alone, and its time in fits of `LinearSVC` to every true label."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from bench.datasets import BOOK, accuracy, hide, load, per_class, splits
from bench.harness import Row, isolated, selected, timed
from sslgraph.svm.estimator import TransductiveSVM

_COMP_AND_SCI = [1, 2, 3, 4, 5, 11, 12, 13, 14]


def newsgroups(binary: bool) -> Row:
    X, truth = load("20ng")
    if binary:
        truth = np.isin(truth, _COMP_AND_SCI).astype(np.int64)
    _, unit = timed(lambda: LinearSVC().fit(X, truth), repeats=3 if binary else 1)
    row = _compare(X, truth, splits("20ng", truth, "many"))
    return row | {"unit s": unit, "units": row["seconds"] / unit}


def book(name: str, loss: str) -> Row:
    X, truth = load(name)
    return _compare(X, truth, splits(name, truth, "many"), loss=loss)


def one_percent(name: str) -> Row:
    X, truth = load(name)
    return _compare(X, truth, splits(name, truth, "many")[:2])


def secstr(n_rows: int) -> Row:
    """The rows with a true class come first."""
    X, truth = load("secstr")
    known = np.flatnonzero(truth >= 0)
    drawn = [np.random.default_rng(seed).permutation(known)[:1000] for seed in range(3)]
    return _compare(X[:n_rows] if n_rows < len(truth) else X, truth[:n_rows], drawn)


def _compare(X: Any, truth: np.ndarray, drawn: list[np.ndarray], **options: Any) -> Row:
    warm_up = per_class(truth, 10)
    TransductiveSVM(**options).fit(X[warm_up], hide(truth[warm_up], np.arange(0, len(warm_up), 2)))
    results = []
    for labeled in drawn:
        y = hide(truth, labeled)
        predicted, seconds = timed(lambda y=y: TransductiveSVM(**options).fit_predict(X, y))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            alone = LinearSVC().fit(X[labeled], truth[labeled]).predict(X)
        results.append([accuracy(predicted, truth, labeled), accuracy(alone, truth, labeled), seconds])
    ours, alone, seconds = np.mean(results, axis=0).tolist()
    return {"accuracy": f"{ours:.2f}", "labels alone": f"{alone:.2f}", "seconds": seconds}


def rows() -> Iterator[Row]:
    large: dict[str, tuple[Any, ...]] = {
        "20ng, comp and sci": (newsgroups, True),
        "20ng, 20 classes": (newsgroups, False),
        "secstr, 127,315 rows": (secstr, 127_315),
        "secstr, 1,273,151 rows": (secstr, 1_273_151),
        **{f"{name}, 1% labeled": (one_percent, name) for name in ("covertype", "skin")},
    }
    for case in selected(large):
        yield {"case": case} | isolated(*large[case])
    small = {f"book {name}, loss={loss}": (name, loss) for loss in ("squared_hinge", "hinge") for name in BOOK}
    for case in selected(small):
        yield {"case": case} | book(*small[case])
