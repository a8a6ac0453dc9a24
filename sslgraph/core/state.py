"""A fitted object as named arrays and JSON values: what a model file holds.

Kernels do not check their indices, so everything that is read back passes through `State`, which does.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
from pydantic import TypeAdapter, ValidationError

from sslgraph.core.errors import InputError
from sslgraph.core.features import Matrix, check_features

Shape = tuple[int | None, ...]
"""None stands for any length."""


class State:
    """A checking view of a tree of dicts whose leaves are numeric arrays and JSON values."""

    def __init__(self, entries: Mapping[str, Any], path: str = "") -> None:
        self._entries, self._path = entries, path

    def __contains__(self, name: str) -> bool:
        return self._entries.get(name) is not None

    def is_tree(self, name: str) -> bool:
        return isinstance(self._entries.get(name), Mapping)

    def child(self, name: str) -> "State":
        self.require(self.is_tree(name), name)
        return State(self._entries[name], f"{self._path}{name}.")

    def value(self, name: str, kind: Any) -> Any:
        """A JSON value of the annotated type `kind`."""
        try:
            return TypeAdapter(kind).validate_python(self._entries[name], strict=True)
        except (KeyError, ValidationError):
            raise self._damaged(name) from None

    def array(self, name: str, shape: Shape, *dtypes: Any) -> np.ndarray:
        """An array of this shape and of one of these types, with finite values."""
        array = self._entries.get(name)
        if not isinstance(array, np.ndarray) or array.dtype not in dtypes or array.ndim != len(shape):
            raise self._damaged(name)
        self.require(all(wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)), name)
        self.require(np.isfinite(array).all(), name)
        return np.require(array, requirements=["C", "A"])

    def indices(self, name: str, shape: Shape, stop: int, start: int = 0, dtype: Any = np.int32) -> np.ndarray:
        """An integer array whose values lie in `range(start, stop)`."""
        array = self.array(name, shape, dtype)
        self.require(array.size == 0 or (start <= array.min() and array.max() < stop), name)
        return array

    def matrix(self, name: str, n_rows: int | None, n_columns: int) -> Matrix:
        """A matrix that was stored through `export_matrix`."""
        if not self.is_tree(name):
            return check_features(self.array(name, (n_rows, n_columns), np.float32, np.float64))
        parts = self.child(name)
        data = parts.array("data", (None,), np.float32, np.float64)
        indices = parts.indices("indices", data.shape, n_columns)
        indptr = parts.indices("indptr", (n_rows and n_rows + 1,), len(data) + 1, dtype=np.int64)
        parts.require(len(indptr) > 1 and indptr[0] == 0 and (np.diff(indptr) >= 0).all(), "indptr")
        return check_features(sp.csr_array((data, indices, indptr), shape=(len(indptr) - 1, n_columns)))

    def require(self, holds: bool | np.bool_, name: str) -> None:
        if not holds:
            raise self._damaged(name)

    def _damaged(self, name: str) -> InputError:
        return InputError(f"The model is damaged: {self._path}{name} is missing or invalid. Fit and save it again.")


def export_matrix(X: Matrix) -> Any:
    if isinstance(X, np.ndarray):
        return X
    return {"data": X.data, "indices": X.indices.astype(np.int32, copy=False), "indptr": X.indptr.astype(np.int64)}
