"""Made-up data of any size, dense or sparse and narrow or wide. Nothing is negative, so every method applies."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfTransformer

from bench import datasets

SHAPES = {"dense-narrow": 8, "dense-wide": 256, "sparse-narrow": 200, "sparse-wide": 50_000}
_HIDDEN, _LEVELS = 8, 10
_THREAD_ROWS, _THREAD_WORDS = 50, 20


def make_data(n_rows: int, shape: str, n_classes: int) -> tuple[Any, np.ndarray]:
    """Row i is of class `i % n_classes`. The first five of each class have a label."""
    rng, truth = np.random.default_rng(0), np.arange(n_rows) % n_classes
    X = {"sparse-narrow": _categories, "sparse-wide": _texts}.get(shape, _clouds)(truth, SHAPES[shape], rng)
    return X, datasets.hide(truth, np.arange(5 * n_classes))


def _clouds(truth: np.ndarray, n_columns: int, rng: np.random.Generator) -> np.ndarray:
    """Gaussian classes, bent into more or as many columns."""
    centers, bend = 1.5 * rng.normal(size=(truth.max() + 1, _HIDDEN)), rng.normal(size=(_HIDDEN, n_columns)) / 6
    hidden = centers[truth] + rng.normal(size=(len(truth), _HIDDEN))
    return 1 + np.tanh(hidden.astype(np.float32) @ bend.astype(np.float32))


def _categories(truth: np.ndarray, n_columns: int, rng: np.random.Generator) -> sp.csr_array:
    """A one-hot table: each column of such clouds, cut into ten levels."""
    levels = (_clouds(truth, n_columns // _LEVELS, rng) * (_LEVELS / 2)).astype(np.int32).clip(max=_LEVELS - 1)
    return _counts(levels + np.arange(0, n_columns, _LEVELS, dtype=np.int32), n_columns)


def _texts(truth: np.ndarray, n_columns: int, rng: np.random.Generator) -> sp.csr_array:
    """TF-IDF of words that follow Zipf's law: general ones, the class's, and a few that a thread of rows shares."""
    n_rows, n_classes = len(truth), truth.max() + 1
    threads = truth + n_classes * rng.integers(1 + n_rows // (n_classes * _THREAD_ROWS), size=n_rows)
    vocabularies = rng.integers(n_columns, size=(threads.max() + 1, _THREAD_WORDS), dtype=np.int32)
    general, topical = (n_columns ** rng.random((2, n_rows, 15))).astype(np.int32)
    topical = (topical + rng.integers(n_columns, size=n_classes, dtype=np.int32)[truth, None]) % n_columns
    shared = vocabularies[threads[:, None], rng.integers(_THREAD_WORDS, size=(n_rows, 7))]
    counts = _counts(np.hstack([general, topical, shared]), n_columns)
    return sp.csr_array(TfidfTransformer(sublinear_tf=True).fit_transform(counts))


def _counts(columns: np.ndarray, n_columns: int) -> sp.csr_array:
    starts = np.arange(len(columns) + 1, dtype=np.int32) * columns.shape[1]
    counts = sp.csr_array((np.ones(columns.size, np.float32), columns.ravel(), starts), (len(columns), n_columns))
    counts.sum_duplicates()
    return counts
