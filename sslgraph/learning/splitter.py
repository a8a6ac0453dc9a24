"""Cross-validation that tests on labeled rows only."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field
from sklearn.model_selection import BaseCrossValidator

from sslgraph.core.errors import InputError
from sslgraph.core.features import check_features
from sslgraph.core.parameters import Seed, check_parameters, random_generator
from sslgraph.learning.folds import labeled_folds
from sslgraph.learning.labels import Marker, encode_labels


@dataclass(repr=False, eq=False)
class LabeledKFold(BaseCrossValidator):
    """Each test set is a fold of the labeled rows, and each training set is every other row, labeled or not.

    Classes are spread evenly over the folds, copies of a row share a fold, and a class's only label is never held out.
    """

    n_splits: Annotated[int, Field(ge=2)] = 5
    unlabeled: Marker = "auto"
    random_state: Seed = 0

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        check_parameters(type(self), dict(vars(self)))
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        codes = encode_labels(y, n_rows, self.unlabeled).codes
        folds = labeled_folds(_comparable(X), codes, self.n_splits, random_generator(self.random_state))
        if len(folds) < self.n_splits:
            raise InputError(f"The labels can spare {len(folds)} folds, not n_splits={self.n_splits}. Lower it.")
        for fold in folds:
            yield np.delete(np.arange(n_rows), fold), fold

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits


def _comparable(X: Any) -> Any:
    """Numbers that are equal where rows are, for the texts and tables that a pipeline may begin with."""
    try:
        return check_features(X)
    except InputError:
        hashes = pd.util.hash_pandas_object(pd.DataFrame(np.asarray(X, dtype=object)), index=False)
        return pd.factorize(hashes)[0][:, None].astype(np.float64)
