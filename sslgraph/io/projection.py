"""Fewer columns, or rows of length 1, as a scikit-learn transformer that a model file can hold."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin

from sslgraph.core.errors import InputError
from sslgraph.core.features import Matrix, check_features
from sslgraph.core.mapped import release_pages
from sslgraph.core.parameters import Count
from sslgraph.core.partitioned import Partitioned
from sslgraph.core.state import State

_REDUCTION_VALUES = 1 << 26


@dataclass(kw_only=True, repr=False, eq=False)
class Projection(TransformerMixin, BaseEstimator):
    """Principal axes (without centering, for sparse data), then rows of length 1. Either is optional."""

    n_axes: int | None = None
    unit_rows: bool = False
    random_state: int | None = 0

    def fit(self, X: Any, y: Any = None) -> Self:
        from sklearn.decomposition import PCA, TruncatedSVD

        X = check_features(X)
        self.n_features_in_, self.axes_, self.offset_ = X.shape[1], None, None
        if self.n_axes is not None and self.n_axes < min(X.shape):
            sample = X[:: 1 + X.size // _REDUCTION_VALUES]
            method = TruncatedSVD if sp.issparse(X) else PCA
            solver = method(min(self.n_axes, sample.shape[0]), random_state=self.random_state)
            self.axes_ = np.ascontiguousarray(solver.fit(sample).components_.T, np.float32)
            self.offset_ = getattr(solver, "mean_", np.zeros(X.shape[1])).astype(np.float64) @ self.axes_
        return self

    def transform(self, X: Any) -> Matrix:
        X = check_features(X)
        if X.shape[1] != self.n_features_in_:
            raise InputError(f"The data has {X.shape[1]:,} features, but the model expects {self.n_features_in_:,}.")
        if isinstance(X, Partitioned):
            width = X.shape[1] if self.axes_ is None else self.axes_.shape[1]
            return check_features(X.transformed(self._project, width))
        projected = self._project(X)
        release_pages(X)
        return projected

    def _project(self, X: Matrix) -> Matrix:
        from sklearn.preprocessing import normalize

        if self.axes_ is not None:
            X = X @ self.axes_
            X -= self.offset_
        return normalize(X, copy=self.axes_ is None) if self.unit_rows else X

    def export_state(self) -> dict[str, Any]:
        return {
            "n_features": self.n_features_in_,
            "axes": self.axes_,
            "offset": self.offset_,
            "unit_rows": self.unit_rows,
        }

    def import_state(self, state: State) -> Self:
        self.n_features_in_, self.unit_rows = state.value("n_features", Count), state.value("unit_rows", bool)
        self.axes_ = self.offset_ = None
        if "axes" in state:
            self.axes_ = state.array("axes", (self.n_features_in_, None), np.float32)
            self.n_axes = self.axes_.shape[1]
            self.offset_ = state.array("offset", (self.n_axes,), np.float64)
        return self
