"""Logistic regression on the labeled rows alone: the baseline that the unlabeled rows have to beat."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import log_softmax

from sslgraph.core.blas import serial_blas
from sslgraph.core.executor import map_rows
from sslgraph.core.features import Matrix
from sslgraph.core.parameters import Positive, random_generator
from sslgraph.core.state import State
from sslgraph.learning.estimator import Transduction
from sslgraph.learning.folds import sample_of
from sslgraph.learning.labels import UNLABELED
from sslgraph.learning.loop import SemiSupervisedClassifier

_MOST_LABELS = 20_000
_BLOCK_ROWS = 16_384


@dataclass(kw_only=True, repr=False, eq=False)
class LabelsOnly(SemiSupervisedClassifier):
    """`C` is scikit-learn's, on features whose total variance is 1. That one would warn wherever it stops early."""

    C: Positive = 10.0

    @serial_blas()
    def _fit(self, X: Matrix, codes: np.ndarray) -> Transduction:
        rows = sample_of(codes != UNLABELED, _MOST_LABELS, random_generator(self.random_state))
        known, used = X[rows].astype(np.float64), np.arange(X.shape[1])
        mean = known.mean(axis=0)
        if sp.issparse(known):  # the mean is subtracted from the products instead
            used = np.unique(known.indices)
            known, shift = known[:, used], mean[used]
        else:
            known, shift = known - mean, np.zeros(len(mean))
        scale = np.sqrt(max((known * known).sum() / len(rows) - shift @ shift, 0)) or 1
        weights, self._intercepts = _minimize_loss(
            known / scale, shift / scale, codes[rows], len(self.classes_), self.C
        )
        self._weights = np.zeros((X.shape[1], len(self.classes_)))
        self._weights[used] = weights / scale
        self._intercepts -= mean @ self._weights
        return self._predict(X)

    @serial_blas()
    def _predict(self, X: Matrix) -> Transduction:
        return Transduction(np.concatenate(map_rows(_logits, X, _BLOCK_ROWS, self._weights, self._intercepts)))

    def _export(self) -> dict[str, Any]:
        return {"weights": self._weights, "intercepts": self._intercepts}

    def _import(self, state: State, n_rows: int) -> None:
        self._weights = state.array("weights", (self.n_features_in_, len(self.classes_)), np.float64)
        self._intercepts = state.array("intercepts", self.classes_.shape, np.float64)


def _logits(block: Matrix, weights: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
    return (block @ weights + intercepts).clip(-1e30, 1e30).astype(np.float32)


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
