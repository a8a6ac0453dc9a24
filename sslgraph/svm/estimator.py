"""The transductive SVM as a scikit-learn estimator."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from sslgraph.core.errors import warn
from sslgraph.core.features import Matrix
from sslgraph.core.parameters import Count, NonNegative, Positive
from sslgraph.core.progress import stage
from sslgraph.core.state import State
from sslgraph.learning.estimator import Transduction
from sslgraph.learning.labels import UNLABELED
from sslgraph.learning.loop import SemiSupervisedClassifier
from sslgraph.learning.prior import ClassPrior, check_prior
from sslgraph.linalg.product_views import products_of
from sslgraph.linalg.products import MAX_COLUMNS, padded_width
from sslgraph.svm.search import Settings, Solution, class_scores, solve
from sslgraph.svm.spread import even_out, measure_spread

_COST = 5.0  # of a labeled row, where the rows' mean squared distance from their mean is 1
_UNLABELED_WEIGHT = 1 / 3  # of all unlabeled rows together, against that of the labeled rows
_LOGITS_PER_MARGIN = 3.0
_MAX_LOGIT = 1e30


@dataclass(kw_only=True, repr=False, eq=False)
class TransductiveSVM(SemiSupervisedClassifier):
    """A linear classifier whose boundary keeps away from the unlabeled rows too.

    It minimizes ½‖w‖² + C_labeled Σ loss + C_unlabeled Σ loss over the weights, the intercept and the unlabeled rows'
    classes, with bounds on the size of each class. With more than two classes it sums one such term for each class.

    Attributes
    ----------
    coef_, intercept_ : one row and one value for each class, or for the second of two classes alone.
    C_labeled_, C_unlabeled_ : the costs that were used.
    class_bounds_ : (2, classes), the least and the most unlabeled rows that each class was allowed.
    objective_history_, cost_history_ : after each round, the objective and the unlabeled rows' cost in its stage.
    n_iter_, converged_ : the rounds of all stages together, and whether the last stage met `tol`.
    """

    C_labeled: Annotated[
        Positive | Literal["auto"],
        Field(description="Cost of a labeled row's loss. `auto`: 5 over the features' total variance."),
    ] = "auto"
    C_unlabeled: Annotated[
        NonNegative | Literal["auto"],
        Field(
            description="Cost of an unlabeled row's loss in the last stage. 0: the SVM of the labeled rows alone. "
            "`auto`: together they weigh a third of the labeled rows, and none more than a labeled row."
        ),
    ] = "auto"
    loss: Annotated[
        Literal["squared_hinge", "hinge"],
        Field(description="The loss of a row. `hinge` is the textbook's, and slower."),
    ] = "squared_hinge"
    class_prior: ClassPrior = None
    tol: Annotated[
        Positive, Field(description="The last stage ends when a round gains less than this share of the objective.")
    ] = 1e-4
    max_iter: Annotated[Count, Field(description="The most rounds in one stage.")] = 500

    def decision_function(self, X: Any) -> np.ndarray:
        """`X @ coef_.T + intercept_`. With two classes, one value for each row, positive for the second class."""
        scores = self._predict_new(X).logits[:] / _LOGITS_PER_MARGIN
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def summary(self) -> dict[str, Any]:
        check_is_fitted(self)
        return super().summary() | {
            "C_labeled": self.C_labeled_,
            "C_unlabeled": self.C_unlabeled_,
            "class_bounds": self.class_bounds_.T.tolist(),
            "iterations": self.n_iter_,
            "converged": self.converged_,
            "history": self.objective_history_.tolist(),
            "cost_history": self.cost_history_.tolist(),
        }

    def _fit(self, X: Matrix, codes: np.ndarray) -> Transduction:
        prior = check_prior(self.class_prior, self.classes_)
        with stage("tsvm"):
            products, spread, factors = products_of(X), measure_spread(X), np.ones(X.shape[1])
            if self.C_labeled == self.C_unlabeled == "auto":
                products, spread, factors = even_out(products, spread)
            else:  # the objective as it is written, over every row
                spread = replace(spread, near=np.ones(len(codes), bool))
            self._set_costs(float(spread.variances.sum()), int(np.count_nonzero(codes == UNLABELED)), len(codes))
            squared = self.loss == "squared_hinge"
            settings = Settings(self.C_labeled_, self.C_unlabeled_, squared, prior, self.tol, self.max_iter)
            solution = solve(products, spread, codes, len(self.classes_), settings)
        self.coef_, self.intercept_ = np.ascontiguousarray(solution.weights.T * factors), solution.intercepts
        self.cost_history_, self.objective_history_ = np.array(solution.history).T.copy()
        self.class_bounds_, self.n_iter_, self.converged_ = solution.bounds, len(solution.history), solution.converged
        if not self.converged_:
            message = (
                f"The SVM's last stage reached max_iter={self.max_iter} while a round still gained "
                f"{solution.remaining:.2g} of the objective (tol={self.tol:g}). Raise max_iter, or lower the costs."
            )
            warn(message, ConvergenceWarning)
        return Transduction(_training_logits(solution, codes == UNLABELED, may_split_copies=prior is not None))

    def _settled_parameters(self, thinning: float) -> dict[str, Any]:
        return {} if self.C_unlabeled == "auto" else {"C_unlabeled": self.C_unlabeled_ * thinning}

    def _set_costs(self, variance: float, n_unlabeled: int, n_rows: int) -> None:
        self.C_labeled_ = _COST / (variance or 1) if self.C_labeled == "auto" else float(self.C_labeled)
        share = min(_UNLABELED_WEIGHT * (n_rows - n_unlabeled) / max(n_unlabeled, 1), 1)
        self.C_unlabeled_ = share * self.C_labeled_ if self.C_unlabeled == "auto" else float(self.C_unlabeled)

    def _predict(self, X: Matrix) -> Transduction:
        products, outputs = products_of(X), np.empty((X.shape[0], len(self.coef_)))
        for start in range(0, len(self.coef_), MAX_COLUMNS):
            group = slice(start, start + MAX_COLUMNS)
            n_columns = len(self.coef_[group])
            block = np.zeros((X.shape[1], padded_width(n_columns)))
            block[:, :n_columns] = self.coef_[group].T
            outputs[:, group] = products.times(block)[:, :n_columns] + self.intercept_[group]
        return Transduction(_LOGITS_PER_MARGIN * class_scores(outputs))

    def _export(self) -> dict[str, Any]:
        return {
            "coef": self.coef_,
            "intercept": self.intercept_,
            "C_labeled": self.C_labeled_,
            "C_unlabeled": self.C_unlabeled_,
            "class_bounds": self.class_bounds_,
            "objective_history": self.objective_history_,
            "cost_history": self.cost_history_,
            "converged": self.converged_,
        }

    def _import(self, state: State, n_rows: int) -> None:
        n_classes = len(self.classes_)
        n_columns = 1 if n_classes == 2 else n_classes
        self.coef_ = state.array("coef", (n_columns, self.n_features_in_), np.float64)
        self.intercept_ = state.array("intercept", (n_columns,), np.float64)
        self.C_labeled_, self.C_unlabeled_ = state.value("C_labeled", Positive), state.value("C_unlabeled", NonNegative)
        self.class_bounds_ = state.indices("class_bounds", (2, n_classes), n_rows + 1, dtype=np.int64)
        self.objective_history_ = state.array("objective_history", (None,), np.float64)
        self.cost_history_ = state.array("cost_history", self.objective_history_.shape, np.float64)
        self.n_iter_, self.converged_ = len(self.objective_history_), state.value("converged", bool)


def _training_logits(solution: Solution, unlabeled: np.ndarray, *, may_split_copies: bool) -> np.ndarray:
    """The scores, moved just enough that each unlabeled row's guessed class is its likeliest."""
    shifted = _LOGITS_PER_MARGIN * (solution.scores + solution.guesses.offsets)
    logits = np.clip(shifted, -_MAX_LOGIT, _MAX_LOGIT, out=shifted).astype(np.float32)
    rows, guesses = np.flatnonzero(unlabeled), solution.guesses.labels
    disputed = logits.argmax(axis=1)[rows] != guesses
    rows, guesses = rows[disputed], guesses[disputed]
    if len(rows) and not may_split_copies:  # a bound may fall among the copies of a row, which then go the same way
        alike = np.flatnonzero(np.isin(solution.scores[:, 0], solution.scores[rows, 0]))
        _, groups = np.unique(solution.scores[alike], axis=0, return_inverse=True)
        verdicts = np.full(len(alike), UNLABELED)
        verdicts[groups[np.searchsorted(alike, rows)]] = guesses
        moved = verdicts[groups] != UNLABELED
        rows, guesses = alike[moved], verdicts[groups[moved]]
    best = logits[rows].max(axis=1)
    logits[rows, guesses] = best + 1e-5 * (1 + np.abs(best))
    return logits
