"""Percent of hidden labels that default settings get right, over each set's label splits."""

import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import sslgraph
from bench import datasets
from bench.harness import Row, isolated, selected

SETS = (*datasets.BOOK, "mnist", "fashion", "20ng", "covertype")


def rows() -> Iterator[Row]:
    cells = [
        {"data": name, "labels": regime, **isolated(measure, name, regime)}
        for name, regime in map(str.split, selected(f"{name} {regime}" for name in SETS for regime in ("few", "many")))
    ]
    for cell in cells:
        del cell["peak MB"]
        yield cell
    if cells:
        yield {"data": "mean", **{key: np.mean([cell[key] for cell in cells]) for key in list(cells[0])[2:]}}
    if selected(["cora"]):
        (W, truth), split = datasets.load("cora"), datasets.stored_arrays("cora")
        y, test = datasets.hide(truth, split["train_idx"]), split["test_idx"]
        with warnings.catch_warnings(action="ignore"):
            yield {"data": "cora", "labels": "standard"} | {
                name: 100 * np.mean(kind(affinity="precomputed").fit_predict(W, y)[test] == truth[test])
                for name, kind in [("auto", sslgraph.AutoClassifier), ("harmonic", sslgraph.LabelPropagation)]
            }


def measure(name: str, regime: str) -> Row:
    warnings.simplefilter("ignore")
    (X, truth), results = datasets.load(name), []
    for labeled in datasets.splits(name, truth, regime):
        y = datasets.hide(truth, labeled)
        models = {"auto": sslgraph.AutoClassifier().fit(X, y), "harmonic": sslgraph.LabelPropagation().fit(X, y)}
        labels = {method: model.transduction_ for method, model in models.items()} | {
            "logistic regression": LogisticRegression(C=10, max_iter=300).fit(X[labeled], y[labeled]).predict(X),
            "1-NN": KNeighborsClassifier(1).fit(X[labeled], y[labeled]).predict(X),
        }
        results.append({method: datasets.accuracy(found, truth, labeled) for method, found in labels.items()})
    return {key: float(np.mean([result[key] for result in results])) for key in results[0]}
