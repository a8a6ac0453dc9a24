"""Folds of the labeled rows, for judging a model on labels that it has not seen."""

import numpy as np
import pandas as pd

from sslgraph.core.columns import keep_columns, used_columns
from sslgraph.core.features import Matrix
from sslgraph.learning.labels import UNLABELED
from sslgraph.neighbors.copies import first_copies
from sslgraph.neighbors.points import Points

_ENOUGH_UNLABELED = 20_000
_COSTLY_ROWS, _MANY_LABELS = 200_000, 30


def labeled_folds(
    X: Matrix, codes: np.ndarray, n_folds: int, rng: np.random.Generator, nodes: np.ndarray | None = None
) -> list[np.ndarray]:
    """Up to `n_folds` disjoint, sorted, non-empty sets of labeled rows to hold out, each class spread evenly over them.

    Copies of a row share a fold, or one would give the other's label away. `nodes` tells copies apart in place of `X`.
    Hiding a fold never hides a whole class: rows that would take their class along are in no fold.
    """
    rows = np.flatnonzero(codes != UNLABELED)
    classes = codes[rows]
    groups = copy_groups(X, rows) if nodes is None else pd.factorize(nodes[rows])[0]
    firsts = np.unique(groups, return_index=True)[1]
    # Chance is dealt out in an order that the rows' values settle, so their positions and class names change nothing.
    shuffled = rng.permutation(np.argsort(_remoteness(X[rows[firsts]]), kind="stable"))
    dealt = shuffled[np.argsort(pd.factorize(classes[firsts[shuffled]])[0], kind="stable")]
    folds = (np.argsort(dealt) % n_folds)[groups]

    pairs = np.unique(classes.astype(np.int64) * n_folds + folds)
    in_one_fold = np.bincount(pairs // n_folds) == 1
    folds[np.isin(groups, groups[in_one_fold[classes]])] = -1
    return [rows[folds == fold] for fold in np.unique(folds[folds >= 0])]


def _remoteness(X: Matrix) -> np.ndarray:
    """How far each row is from their mean, rounded so that no scale, offset or layout changes the order."""
    X = X.astype(np.float64) / (abs(X).max() or 1)
    if isinstance(X, np.ndarray):
        squares = np.square(X - X.mean(axis=0)).sum(axis=1)
    else:
        X = keep_columns(X, used_columns(X))
        squares = (X * X).sum(axis=1) - 2 * (X @ X.mean(axis=0))
    return np.round((squares - squares.min()) / (np.ptp(squares) or 1), 6)


def copy_groups(X: Matrix, rows: np.ndarray) -> np.ndarray:
    """For each of `rows`, a number that it shares with its copies alone. Numbers go by first appearance."""
    return np.unique(first_copies(Points.of(X[rows], "euclidean")), return_inverse=True)[1]


def usual_folds(
    X: Matrix, codes: np.ndarray, rng: np.random.Generator, nodes: np.ndarray | None = None
) -> list[np.ndarray]:
    """As many folds as a typical class has labels, up to ten, and fewer where each costs much.

    A fit that lacks a fold does worse than the real one. More folds shrink that bias, and so do more labels.
    """
    typical = np.median(np.bincount(codes[codes != UNLABELED]))
    most = 10 if len(codes) <= _ENOUGH_UNLABELED else 3 if len(codes) > _COSTLY_ROWS and typical >= _MANY_LABELS else 5
    return labeled_folds(X, codes, int(np.clip(typical, 3, most)), rng, nodes)


def hide(codes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    hidden = codes.copy()
    hidden[rows] = UNLABELED
    return hidden


def sample_of(marked: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `most` of the marked rows, in rising order."""
    rows = np.flatnonzero(marked)
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


def with_few_unlabeled(codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The labeled rows, and enough of the others for a model of few parameters, in rising order."""
    return np.union1d(np.flatnonzero(codes != UNLABELED), sample_of(codes == UNLABELED, _ENOUGH_UNLABELED, rng))
