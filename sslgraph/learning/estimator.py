"""What every estimator does around its own mathematics: checks, labels, probabilities and stored state."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from sslgraph.core.columns import narrowed
from sslgraph.core.errors import InputError, silenced
from sslgraph.core.executor import map_blocks, threads
from sslgraph.core.features import Matrix, check_features
from sslgraph.core.parameters import Count, Jobs, Seed, check_parameters, random_generator
from sslgraph.core.progress import stage
from sslgraph.core.state import State
from sslgraph.learning.calibration import Calibration, fit_calibration
from sslgraph.learning.findings import Findings, HeldOut
from sslgraph.learning.folds import hide, sample_of, usual_folds, with_few_unlabeled
from sslgraph.learning.labels import UNLABELED, Marker, encode_labels, match_labels
from sslgraph.learning.logits import Logits, best_classes, block_rows, export_logits, import_logits

_TYPICAL_ROWS = 2000


@dataclass(frozen=True)
class Transduction:
    """What a model concludes about some rows."""

    logits: Logits
    """(n, C) finite float32 log-probabilities, up to a constant in each row."""
    reached: np.ndarray | None = None
    """False where no label bears on the row, so that its class is a guess. None if there is no such row."""


@dataclass(kw_only=True, repr=False, eq=False)
class Classifier(ClassifierMixin, BaseEstimator, ABC):
    """Subclasses are dataclasses too, so that a parameter's type, range, default and meaning are written once."""

    unlabeled: Marker = "auto"
    calibrate: Annotated[
        bool, Field(description="Fit the probabilities to held-out labels, on first use. False gives the method's own.")
    ] = True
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
            self._conclude(X, labels.codes, self._fit(X, labels.codes))
        return self

    def fit_predict(self, X: Any, y: Any) -> np.ndarray:
        """Fit, and return the class of each row of `X`."""
        return self.fit(X, y).transduction_

    def predict(self, X: Any) -> np.ndarray:
        """The class of each new row."""
        codes = best_classes(self._predict_new(X).logits)
        return self.classes_[codes]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_` for each new row."""
        return self.predict_reached(X)[0]

    def predict_reached(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """`predict_proba`, and for each row whether any label bears on it."""
        result = self._predict_new(X)
        reached = np.ones(len(result.logits), dtype=bool) if result.reached is None else result.reached
        return self._probabilities(result.logits[:], reached), reached

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy on those rows that have a class in `y`."""
        predicted = best_classes(self._predict_new(X).logits)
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
        if self._findings.distributions is None:
            self._findings.distributions = np.concatenate(self._map_probabilities(lambda block: block))
        return self._findings.distributions

    def top_labels(self, k: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """The `k` likeliest classes of each training row and their probabilities, best first."""
        check_is_fitted(self)
        if not 1 <= k <= len(self.classes_):
            raise InputError(f"k={k} is not between 1 and the number of classes, {len(self.classes_)}.")

        def top(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            best = block.argmax(axis=1)[:, None] if k == 1 else np.argsort(-block, kind="stable")[:, :k].copy()
            return best, np.take_along_axis(block, best, axis=1)

        best, shares = map(np.concatenate, zip(*self._map_probabilities(top), strict=True))
        return self.classes_[best], shares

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
        self._calibration()
        names = getattr(self, "feature_names_in_", None)
        return {
            "classes": self.classes_.tolist(),
            "marker": np.asarray(self.unlabeled_).item(),
            "n_features": self.n_features_in_,
            "feature_names": None if names is None else names.tolist(),
            "given": self._given,
            "logits": export_logits(self._logits),
            "reached": self.reached_,
            "findings": self._findings.export(),
            "method": self._export(),
        }

    def import_state(self, state: State, X: Matrix | None = None) -> Self:
        """Become the fitted estimator whose `export_state` this is. A checked `X` gives it its training rows back."""
        check_parameters(type(self), self.get_params(deep=False))
        classes = state.value("classes", list[bool] | list[int] | list[float] | list[str])
        state.require(len(classes) > 1 and classes == sorted(set(classes)), "classes")
        self.classes_ = np.array(classes, dtype=object if isinstance(classes[0], str) else None)
        self.unlabeled_ = state.value("marker", Marker)
        self.n_features_in_ = state.value("n_features", Count)
        if "feature_names" in state:
            self.feature_names_in_ = np.array(state.value("feature_names", list[str]), dtype=object)
        given = state.indices("given", (None,), len(classes), start=UNLABELED)
        logits = import_logits(state, len(given), len(classes))
        self._import(state.child("method"), len(given))
        result = Transduction(logits, state.array("reached", given.shape, np.bool_))
        self._conclude(self._own_features() if X is None else X, given, result)
        self._findings.restore(state.child("findings"), self.labeled_, len(classes))
        return self

    @abstractmethod
    def _fit(self, X: Matrix, codes: np.ndarray) -> Transduction:
        """Fit checked input. `classes_` is set, and `codes` holds positions in it or `UNLABELED`."""

    @abstractmethod
    def _predict(self, X: Matrix) -> Transduction:
        """For checked new rows, on the scale of the training rows' own logits."""

    @abstractmethod
    def _export(self) -> dict[str, Any]:
        """What `_fit` set, in the form of `export_state`."""

    @abstractmethod
    def _import(self, state: State, n_rows: int) -> None:
        """Set what `_export` gave. `classes_` and `n_features_in_` are set already."""

    def _fit_codes(self, X: Matrix, codes: np.ndarray, n_classes: int) -> Self:
        """`fit`, for input that is checked already and classes that are their own codes."""
        self.classes_, self.unlabeled_, self.n_features_in_ = np.arange(n_classes), UNLABELED, X.shape[1]
        self._conclude(X, codes, self._fit(X, codes))
        return self

    def _firm_rows(self) -> np.ndarray:
        """Marks the rows that keep their given label, whatever their logits."""
        return self.labeled_

    def _own_features(self) -> Matrix | None:
        """The training rows, if the method keeps them anyway."""
        return None

    def _settled_parameters(self, thinning: float) -> dict[str, Any]:
        """What makes a fit repeat this one's choices, on data with `thinning` times fewer unlabeled rows."""
        return {}

    def _twin(self, thinning: float = 1) -> Self:
        twin = type(self)(**self.get_params(deep=False) | self._settled_parameters(thinning))
        twin.classes_ = self.classes_
        return twin

    def _folds(self, rng: np.random.Generator) -> list[np.ndarray]:
        return usual_folds(self._findings.features(), self._given, rng)

    def _rows_for_folds(self, rng: np.random.Generator) -> np.ndarray:
        return with_few_unlabeled(self._given, rng)

    def _cross_validate(self, folds: list[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
        """The logits of each fold, from a fit in which its labels were hidden."""
        rows = self._rows_for_folds(rng)
        X, codes = narrowed(self._findings.features()[rows]), self._given[rows]
        thinning = float((1 + np.sum(~self.labeled_)) / (1 + np.sum(codes == UNLABELED)))
        places = [np.searchsorted(rows, fold) for fold in folds]
        return [self._twin(thinning)._fit(X, hide(codes, hidden)).logits[hidden] for hidden in places]

    def _held_out(self, folds: list[np.ndarray] | None = None) -> HeldOut:
        if self._findings.held_out is None:
            rng = random_generator(self.random_state)
            with threads(self.n_jobs), silenced(), stage("confidence"):
                folds = self._folds(rng) if folds is None else folds
                rows = np.concatenate([np.empty(0, np.int32), *folds], dtype=np.int32)
                logits = np.concatenate([self._logits[:0], *self._cross_validate(folds, rng)], dtype=np.float32)
            self._findings.held_out = HeldOut(rows, logits)
        return self._findings.held_out

    def _calibration(self) -> Calibration:
        if not self.calibrate:
            return Calibration()
        if self._findings.calibration is None:
            held_out, rng = self._held_out(), random_generator(self.random_state)
            typical = self._logits[sample_of(self.reached_ & ~self.labeled_, _TYPICAL_ROWS, rng)]
            self._findings.calibration = fit_calibration(typical, held_out.logits, self._given[held_out.rows])
        return self._findings.calibration

    def _conclude(self, X: Matrix | None, codes: np.ndarray, result: Transduction) -> None:
        self._given, self._logits, self._findings = codes, result.logits, Findings(X)
        self.labeled_ = codes != UNLABELED
        self.reached_ = np.ones(len(codes), dtype=bool) if result.reached is None else result.reached
        inferred, self._firm = best_classes(result.logits), self._firm_rows()
        inferred[self._firm] = codes[self._firm]
        self.transduction_ = self.classes_[inferred]

    def _check_features(self, X: Any, *, reset: bool) -> Matrix:
        checked = check_features(X)
        try:
            validate_data(self, X if hasattr(X, "columns") else checked, reset=reset, skip_check_array=True)
        except (TypeError, ValueError) as error:
            raise InputError(str(error)) from None
        return checked

    def _predict_new(self, X: Any) -> Transduction:
        check_is_fitted(self)
        with threads(self.n_jobs):
            return self._predict(self._check_features(X, reset=False))

    def _probabilities(self, logits: np.ndarray, reached: np.ndarray) -> np.ndarray:
        """A guess stays as unsure as the method made it."""
        probabilities = self._calibration().apply(logits)
        probabilities[~reached] = Calibration().apply(logits[~reached])
        return probabilities

    def _training_probabilities(self, rows: slice | np.ndarray) -> np.ndarray:
        probabilities = self._probabilities(self._logits[rows], self.reached_[rows])
        firm = self._firm[rows]
        probabilities[firm] = self._given[rows][firm, None] == np.arange(len(self.classes_))
        return probabilities

    def _map_probabilities(self, task: Any) -> list[Any]:
        """`task` of each block of the training rows' probabilities."""
        self._calibration()  # once, before the threads start
        with threads(self.n_jobs):
            return map_blocks(
                lambda start, stop: task(self._training_probabilities(slice(start, stop))),
                len(self._logits),
                block_rows(self._logits),
            )

    def __getstate__(self) -> dict[str, Any]:
        if not self.__sklearn_is_fitted__():
            return super().__getstate__()
        self._calibration()  # while the training rows are at hand
        return super().__getstate__() | {
            "_findings": replace(self._findings, X=self._own_features(), distributions=None)
        }

    def __sklearn_is_fitted__(self) -> bool:
        return "transduction_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
