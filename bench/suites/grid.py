"""Seconds for every method on made-up data of many shapes, each beside the peer that does the same work.

Cases are named like `30000 sparse-wide 100 tsvm`, so that `--only` can pick any part of the grid.
"""

import warnings
from collections.abc import Iterator
from itertools import groupby, product
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from bench import datasets
from bench.harness import Row, isolated, selected, timed
from bench.peers import libraries
from sslgraph.io.methods import METHODS

SHAPES = {"dense-narrow": 8, "dense-wide": 256, "sparse-narrow": 200, "sparse-wide": 50_000}
_PEER_ROWS = 30_000  # its search is quadratic


def rows() -> Iterator[Row]:
    grid = product((1000, 30_000, 1_000_000), SHAPES, (2, 100), METHODS)
    cases = [case.split() for case in selected(" ".join(map(str, cell)) for cell in grid)]
    for (n_rows, shape, n_classes), group in groupby(cases, key=lambda case: case[:3]):
        result = isolated(measure, int(n_rows), shape, int(n_classes), [case[3] for case in group])
        yield {"rows": n_rows, "shape": shape, "classes": n_classes, **result}


def measure(n_rows: int, shape: str, n_classes: int, methods: list[str]) -> Row:
    warnings.simplefilter("ignore")
    fits = {method: METHODS[method].estimator().fit_predict for method in methods}
    if n_rows <= _PEER_ROWS and "spreading" in methods:
        fits["scikit-learn spreading"] = libraries.sklearn_spreading
    small, (X, y) = make_data(min(n_rows, 1000), shape, n_classes), make_data(n_rows, shape, n_classes)
    seconds = {}
    for name, fit in fits.items():
        fit(*small)
        seconds[name] = timed(lambda fit=fit: fit(X, y))[1]
    return seconds


def make_data(n_rows: int, shape: str, n_classes: int) -> tuple[Any, np.ndarray]:
    """Nothing is negative, so that every method applies. Five rows of each class have a label."""
    rng, n_columns = np.random.default_rng(0), SHAPES[shape]
    truth = np.arange(n_rows) % n_classes
    if shape.startswith("dense"):  # curved clouds of 8 dimensions
        hidden = 1.5 * rng.normal(size=(n_classes, 8))[truth] + rng.normal(size=(n_rows, 8))
        X = 1 + np.tanh(hidden.astype(np.float32) @ rng.normal(size=(8, n_columns)).astype(np.float32) / 6)
    else:  # words of Zipf's law, half from a general vocabulary and half from one of the class's topics
        n_words, topic = (10 if n_columns < 1000 else 60), truth + n_classes * rng.integers(20, size=n_rows)
        ranks = (n_columns ** rng.random((n_rows, n_words))).astype(np.int32)
        ranks[:, ::2] = (ranks[:, ::2] + rng.integers(n_columns, size=20 * n_classes)[topic, None]) % n_columns
        X = sp.csr_array(
            (np.ones(ranks.size, np.float32), ranks.ravel(), np.arange(n_rows + 1, dtype=np.int32) * n_words),
            (n_rows, n_columns),
        )
        X.sum_duplicates()
        X = normalize(X)
    return X, datasets.hide(truth, np.arange(5 * n_classes))
