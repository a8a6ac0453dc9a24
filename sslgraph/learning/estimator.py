"""What every estimator does around its own mathematics: checks, labels, probabilities and stored state."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from sslgraph.core.errors import InputError
from sslgraph.core.executor import threads
from sslgraph.core.features import Matrix, check_features
from sslgraph.core.parameters import Count, Jobs, Seed, check_parameters
from sslgraph.core.state import State
from sslgraph.learning.labels import UNLABELED, Marker, encode_labels, match_labels


@dataclass(frozen=True)
class Transduction:
    """What a fit concludes about its own rows."""

    logits: np.ndarray
    """(n, C) finite float32 log-probabilities, up to a constant in each row."""
    reached: np.ndarray | None = None
    """False where no label bears on the row, so that its class is a guess. None if there is no such row."""


@dataclass(kw_only=True, repr=False, eq=False)
class SemiSupervisedClassifier(ClassifierMixin, BaseEstimator, ABC):
    """Subclasses are dataclasses too, so that a parameter's type, range, default and meaning are written once."""

    unlabeled: Marker = "auto"
    random_state: Seed = 0
    n_jobs: Jobs = None

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from all rows of `X`, of which those with a class in `y` are labeled."""
        check_parameters(type(self), self.get_params(deep=False))
        self.__dict__.pop("transduction_", None)  # a fit that fails must not leave half of an earlier one in use
        with threads(self.n_jobs):
            X = self._check_features(X, reset=True)
            labels = encode_labels(y, X.shape[0], self.unlabeled)
            self.classes_, self.unlabeled_ = labels.classes, labels.marker
            self._conclude(labels.codes, self._fit(X, labels.codes))
        return self

    def fit_predict(self, X: Any, y: Any) -> np.ndarray:
        """Fit, and return the class of each row of `X`."""
        return self.fit(X, y).transduction_

    def predict(self, X: Any) -> np.ndarray:
        """The class of each new row."""
        codes = self._new_logits(X).argmax(axis=1)
        return self.classes_[codes]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_` for each new row."""
        return self._probabilities(self._new_logits(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy on those rows that have a class in `y`."""
        predicted = self._new_logits(X).argmax(axis=1)
        truth = match_labels(y, len(predicted), self.classes_, self.unlabeled_)
        known = truth != UNLABELED
        if not known.any():
            raise InputError("No row of y has a label, so there is nothing to score.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(np.average(predicted[known] == truth[known], weights=weights))

    @property
    def label_distributions_(self) -> np.ndarray:
        """(n, C) probabilities of the training rows, made on first use."""
        check_is_fitted(self)
        if self._distributions is None:
            self._distributions: np.ndarray | None = self._training_probabilities(slice(None))
        return self._distributions

    def top_labels(self, k: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """The `k` likeliest classes of each training row and their probabilities, best first."""
        check_is_fitted(self)
        if not 1 <= k <= len(self.classes_):
            raise InputError(f"k={k} is not between 1 and the number of classes, {len(self.classes_)}.")
        best, shares = [], []
        step = max(1, 2**20 // len(self.classes_))
        for start in range(0, len(self._logits), step):
            block = self._training_probabilities(slice(start, start + step))
            best.append(block.argmax(axis=1)[:, None] if k == 1 else np.argsort(-block, kind="stable")[:, :k])
            shares.append(np.take_along_axis(block, best[-1], axis=1))
        return self.classes_[np.concatenate(best)], np.concatenate(shares)

    def summary(self) -> dict[str, Any]:
        """How the fit went, in JSON values. Subclasses add their own entries."""
        check_is_fitted(self)
        return {
            "rows": len(self.labeled_),
            "labeled": int(self.labeled_.sum()),
            "unreached": int((~self.reached_).sum()),
            "classes": self.classes_.tolist(),
            "unlabeled_marker": self.unlabeled_,
        }

    def export_state(self) -> dict[str, Any]:
        """Everything that was fitted, as a tree of dicts with numeric arrays and JSON values for leaves."""
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None)
        return {
            "classes": self.classes_.tolist(),
            "marker": np.asarray(self.unlabeled_).item(),
            "n_features": self.n_features_in_,
            "feature_names": None if names is None else names.tolist(),
            "given": self._given,
            "logits": self._logits,
            "reached": self.reached_,
            "method": self._export(),
        }

    def import_state(self, state: State) -> Self:
        """Become the fitted estimator whose `export_state` this is."""
        check_parameters(type(self), self.get_params(deep=False))
        classes = state.value("classes", list[bool] | list[int] | list[float] | list[str])
        state.require(len(classes) > 1 and classes == sorted(set(classes)), "classes")
        self.classes_ = np.array(classes, dtype=object if isinstance(classes[0], str) else None)
        self.unlabeled_ = state.value("marker", Marker)
        self.n_features_in_ = state.value("n_features", Count)
        if "feature_names" in state:
            self.feature_names_in_ = np.array(state.value("feature_names", list[str]), dtype=object)
        given = state.indices("given", (None,), len(classes), start=UNLABELED)
        logits = state.array("logits", (len(given), len(classes)), np.float32)
        self._import(state.child("method"), len(given))
        self._conclude(given, Transduction(logits, state.array("reached", given.shape, np.bool_)))
        return self

    @abstractmethod
    def _fit(self, X: Matrix, codes: np.ndarray) -> Transduction:
        """Fit checked input. `classes_` is set, and `codes` holds positions in it or `UNLABELED`."""

    @abstractmethod
    def _predict_logits(self, X: Matrix) -> np.ndarray:
        """Logits of checked new rows, on the scale of the training rows' own."""

    @abstractmethod
    def _export(self) -> dict[str, Any]:
        """What `_fit` set, in the form of `export_state`."""

    @abstractmethod
    def _import(self, state: State, n_rows: int) -> None:
        """Set what `_export` gave. `classes_` and `n_features_in_` are set already."""

    def _keeps_given_labels(self) -> bool:
        return True

    def _conclude(self, codes: np.ndarray, result: Transduction) -> None:
        self._given, self._logits, self._distributions = codes, result.logits, None
        self.labeled_ = codes != UNLABELED
        self.reached_ = np.ones(len(codes), dtype=bool) if result.reached is None else result.reached
        inferred = result.logits.argmax(axis=1)
        if self._keeps_given_labels():
            inferred[self.labeled_] = codes[self.labeled_]
        self.transduction_ = self.classes_[inferred]

    def _check_features(self, X: Any, *, reset: bool) -> Matrix:
        checked = check_features(X)
        try:
            validate_data(self, X if hasattr(X, "columns") else checked, reset=reset, skip_check_array=True)
        except ValueError as error:
            raise InputError(str(error)) from None
        return checked

    def _new_logits(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        with threads(self.n_jobs):
            return self._predict_logits(self._check_features(X, reset=False))

    def _probabilities(self, logits: np.ndarray) -> np.ndarray:
        return softmax(logits.astype(np.float64), axis=1)

    def _training_probabilities(self, rows: slice) -> np.ndarray:
        probabilities = self._probabilities(self._logits[rows])
        if self._keeps_given_labels():
            labeled = self.labeled_[rows]
            probabilities[labeled] = self._given[rows][labeled, None] == np.arange(len(self.classes_))
        return probabilities

    def __sklearn_is_fitted__(self) -> bool:
        return "transduction_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
