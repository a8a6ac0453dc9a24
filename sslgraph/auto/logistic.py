"""Logistic regression on the labeled rows alone: the baseline that the unlabeled rows have to beat."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize
from scipy.special import log_softmax

from sslgraph.core.blas import serial_blas
from sslgraph.core.columns import keep_columns, used_columns
from sslgraph.core.features import Matrix
from sslgraph.core.parameters import Positive, random_generator
from sslgraph.core.rows import densify, fill_rows
from sslgraph.core.state import State
from sslgraph.learning.estimator import Transduction
from sslgraph.learning.folds import sample_of
from sslgraph.learning.labels import UNLABELED
from sslgraph.learning.logits import new_logits
from sslgraph.learning.loop import SemiSupervisedClassifier

_MOST_LABELS = 20_000
_SPAN_ROWS = 2000
_BLOCK_VALUES = 1 << 15


@dataclass(kw_only=True, repr=False, eq=False)
class LabelsOnly(SemiSupervisedClassifier):
    """`C` is scikit-learn's, on features whose total variance is 1. That one would warn wherever it stops early."""

    C: Positive = 10.0

    @serial_blas()
    def _fit(self, X: Matrix, codes: np.ndarray) -> Transduction:
        rows = sample_of(codes != UNLABELED, _MOST_LABELS, random_generator(self.random_state))
        known, used = X[rows].astype(np.float64), np.arange(X.shape[1])
        if sp.issparse(known):  # the mean is subtracted from the products instead
            known = keep_columns(known, used := used_columns(known))
            shift = mean = known.mean(axis=0)
        else:
            mean = known.mean(axis=0)
            known, shift = known - mean, np.zeros(len(mean))
        scale = np.sqrt(max((known * known).sum() / len(rows) - shift @ shift, 0)) or 1
        minimize_loss = _minimize_in_span if len(rows) < min(len(used), _SPAN_ROWS) else _minimize_loss
        weights, self._intercepts = minimize_loss(known / scale, shift / scale, codes[rows], len(self.classes_), self.C)
        self._weights = np.zeros((X.shape[1], len(self.classes_)))
        self._weights[used] = weights / scale
        self._intercepts -= mean @ weights / scale
        return self._predict(X)

    @serial_blas()
    def _predict(self, X: Matrix) -> Transduction:
        logits, task = new_logits(X.shape[0], len(self.classes_)), partial(_logits, self._weights, self._intercepts)
        return Transduction(fill_rows(task, X, 1 + _BLOCK_VALUES // len(self.classes_), logits))

    def _rows_for_folds(self, rng: np.random.Generator) -> np.ndarray:
        return np.flatnonzero(self.labeled_)

    def _export(self) -> dict[str, Any]:
        return {"weights": self._weights, "intercepts": self._intercepts}

    def _import(self, state: State, n_rows: int) -> None:
        self._weights = state.array("weights", (self.n_features_in_, len(self.classes_)), np.float64)
        self._intercepts = state.array("intercepts", self.classes_.shape, np.float64)


def _logits(weights: np.ndarray, intercepts: np.ndarray, block: Matrix) -> np.ndarray:
    return (block @ weights + intercepts).clip(-1e30, 1e30).astype(np.float32)


def _minimize_in_span(X: Matrix, shift: np.ndarray, *problem: Any) -> tuple[np.ndarray, np.ndarray]:
    """The best weights are a sum of rows, so a square root of the rows' products can stand in for many more columns."""
    along = X @ shift
    root = cholesky(densify(X @ X.T) - along - along[:, None] + shift @ shift + 1e-8 * np.eye(len(along)), lower=True)
    weights, intercepts = _minimize_loss(root, np.zeros(len(root)), *problem)
    shares = solve_triangular(root.T, weights)
    return X.T @ shares - np.outer(shift, shares.sum(axis=0)), intercepts


def _minimize_loss(
    X: Matrix, shift: np.ndarray, codes: np.ndarray, n_classes: int, C: float
) -> tuple[np.ndarray, np.ndarray]:
    truth = np.arange(len(codes)), codes
    penalty = (2 if n_classes == 2 else 1) / C  # two classes have two opposite columns here, and one in scikit-learn

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights, intercepts = np.split(flat.reshape(-1, n_classes), [-1])
        logs = log_softmax(X @ weights + (intercepts - shift @ weights), axis=1)
        errors = np.exp(logs)
        errors[truth] -= 1
        totals = errors.sum(axis=0)
        gradient = np.vstack([X.T @ errors - np.outer(shift, totals) + penalty * weights, totals])
        return penalty * (weights**2).sum() / 2 - logs[truth].sum(), gradient.ravel()

    options = {"maxiter": 100, "ftol": 1e-5, "maxcor": 5}
    best = minimize(loss, np.zeros((X.shape[1] + 1) * n_classes), jac=True, method="L-BFGS-B", options=options).x
    return best[:-n_classes].reshape(-1, n_classes), best[-n_classes:].copy()
