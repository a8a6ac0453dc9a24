"""Folds of the labeled rows, for judging a model on labels that it has not seen."""

from hashlib import blake2b

import numpy as np

from sslgraph.core.features import Matrix
from sslgraph.learning.labels import UNLABELED


def labeled_folds(X: Matrix | None, codes: np.ndarray, n_folds: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Up to `n_folds` disjoint, sorted, non-empty sets of labeled rows to hold out, each class spread evenly over them.

    Copies of a row share a fold, or one would give the other's label away. `X` is None where there are no features.
    Hiding a fold never hides a whole class: rows that would take their class along are in no fold.
    """
    rows = np.flatnonzero(codes != UNLABELED)
    classes = codes[rows]
    groups = np.arange(len(rows)) if X is None else copy_groups(X, rows)
    group_classes = classes[np.unique(groups, return_index=True)[1]]
    dealt = np.lexsort((rng.random(len(group_classes)), group_classes))
    folds = (np.argsort(dealt) % n_folds)[groups]

    pairs = np.unique(classes.astype(np.int64) * n_folds + folds)
    in_one_fold = np.bincount(pairs // n_folds) == 1
    folds[np.isin(groups, groups[in_one_fold[classes]])] = -1
    return [rows[folds == fold] for fold in np.unique(folds[folds >= 0])]


def copy_groups(X: Matrix, rows: np.ndarray) -> np.ndarray:
    """For each of `rows`, a number that it shares with its copies alone. Numbers go by first appearance."""
    numbers: dict[bytes, int] = {}
    return np.array([numbers.setdefault(_fingerprint(X, row), len(numbers)) for row in rows], dtype=np.intp)


def _fingerprint(X: Matrix, row: int) -> bytes:
    if isinstance(X, np.ndarray):
        content = (X[row] + 0).tobytes()  # adding zero turns -0.0 into 0.0
    else:
        stored = slice(X.indptr[row], X.indptr[row + 1])
        nonzero = X.data[stored] != 0
        content = X.indices[stored][nonzero].tobytes() + X.data[stored][nonzero].tobytes()
    return blake2b(content, digest_size=16).digest()
