"""Made-up data of any size, dense or sparse and narrow or wide. Nothing is negative, so every method applies."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfTransformer

from bench import datasets

SHAPES = {"dense-narrow": 8, "dense-wide": 256, "sparse-narrow": 200, "sparse-wide": 50_000}
_HIDDEN = 8


def make_data(n_rows: int, shape: str, n_classes: int) -> tuple[Any, np.ndarray]:
    """Row i is of class `i % n_classes`. The first five of each class have a label."""
    rng, truth = np.random.default_rng(0), np.arange(n_rows) % n_classes
    X = (_clouds if shape.startswith("dense") else _texts)(truth, SHAPES[shape], rng)
    return X, datasets.hide(truth, np.arange(5 * n_classes))


def _clouds(truth: np.ndarray, n_columns: int, rng: np.random.Generator) -> np.ndarray:
    """Gaussian classes, bent into more or as many columns."""
    centers, bend = 1.5 * rng.normal(size=(truth.max() + 1, _HIDDEN)), rng.normal(size=(_HIDDEN, n_columns)) / 6
    hidden = centers[truth] + rng.normal(size=(len(truth), _HIDDEN))
    return 1 + np.tanh(hidden.astype(np.float32) @ bend.astype(np.float32))


def _texts(truth: np.ndarray, n_columns: int, rng: np.random.Generator) -> sp.csr_array:
    """TF-IDF of words that follow Zipf's law, half in a general order and half in their class's own."""
    shifts, n_words = rng.choice(n_columns, truth.max() + 1, replace=False), 10 if n_columns < 1000 else 40
    words = (n_columns ** rng.random((len(truth), n_words))).astype(np.int32)
    words[:, ::2] = (words[:, ::2] + shifts[truth, None]) % n_columns
    starts = np.arange(len(truth) + 1, dtype=np.int32) * n_words
    counts = sp.csr_array((np.ones(words.size, np.float32), words.ravel(), starts), (len(truth), n_columns))
    counts.sum_duplicates()
    return sp.csr_array(TfidfTransformer(sublinear_tf=True).fit_transform(counts))
