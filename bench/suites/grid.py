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
from bench.shapes import SHAPES, make_data
from sslgraph.io.methods import METHODS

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


