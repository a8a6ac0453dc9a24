"""Expected calibration error of the inferred rows with 1% labeled, in 15 bins of equal width."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from bench import datasets
from bench.harness import Row, isolated, selected
from sslgraph.io.methods import METHODS
from sslgraph.io.projection import Projection

N_SPLITS = 2


def rows() -> Iterator[Row]:
    for name in selected(["mnist", "fashion", "20ng"]):
        yield {"data": name, **isolated(measure, name)}


def measure(name: str) -> Row:
    """The Gaussian mixture gets 50 principal axes, and so does the SVM on images, which saves minutes."""
    warnings.simplefilter("ignore")
    X, truth = datasets.load(name)
    axes, errors = Projection(n_axes=50).fit_transform(X), {}
    for method in METHODS:
        features = axes if method == "gmm" or (method == "tsvm" and isinstance(X, np.ndarray)) else X
        ys = [datasets.hide(truth, labeled) for labeled in datasets.splits(name, truth, "many")[:N_SPLITS]]
        errors[method] = float(np.mean([error_of(METHODS[method].estimator().fit(features, y), truth) for y in ys]))
    return errors


def error_of(model: Any, truth: np.ndarray) -> float:
    inferred = ~model.labeled_
    confidence, right = model.top_labels()[1][inferred, 0], (model.transduction_ == truth)[inferred]
    return float(np.abs(np.bincount((15 * confidence).astype(int), confidence - right)).sum() / len(right))
