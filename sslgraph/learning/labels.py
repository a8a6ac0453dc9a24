"""From a user's `y` to class codes: which rows are unlabeled, and which classes there are."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field
from sklearn.utils import column_or_1d

from sslgraph.core.errors import InputError

UNLABELED = -1
MAX_CLASSES = 10_000

Marker = Annotated[
    int | float | str | None,
    Field(
        description="The value that marks an unlabeled row, besides missing ones. None: missing values only. "
        "`auto`: missing values if there are any, and otherwise -1."
    ),
]


@dataclass(frozen=True)
class Labels:
    codes: np.ndarray
    """Each row's position in `classes`, or `UNLABELED`. int32."""
    classes: np.ndarray
    """Sorted, and spelled as they were given."""
    marker: Any
    """The value that marked unlabeled rows, or None if only missing values did."""


def encode_labels(y: Any, n_rows: int, unlabeled: Any = "auto") -> Labels:
    """Training labels, which must hold at least two classes."""
    codes, values = _factorize(y, n_rows)
    marker = _find_marker(codes, values) if unlabeled == "auto" else unlabeled
    classes = _sorted_classes(values[~_is_marker(values, marker)])
    if len(classes) == 0:
        raise InputError("No row has a label. Label at least one row of each of two classes.")
    if len(classes) == 1:
        raise InputError(_one_class_message(classes.tolist()[0], marker if _is_marker(values, marker).any() else None))
    return Labels(_recode(codes, values, classes), classes, marker)


def match_labels(y: Any, n_rows: int, classes: np.ndarray, marker: Any) -> np.ndarray:
    """Codes of further labels, such as the truth, in known `classes`. Any other class gets the code `len(classes)`."""
    codes, values = _factorize(y, n_rows)
    positions = pd.Index(classes, dtype=object).get_indexer(pd.Index(values, dtype=object))
    skipped = _is_marker(values, marker) | (_is_marker(values, -1) & (positions < 0))
    if not skipped.all() and (positions[~skipped] < 0).all():
        raise InputError(
            f"These labels share no class with the given ones: {values[~skipped][:5].tolist()} "
            f"against {classes[:5].tolist()}. Spell them the same way."
        )
    positions[positions < 0] = len(classes)
    positions[skipped] = UNLABELED
    return np.append(positions, UNLABELED).astype(np.int32)[codes]


def merge_labels(codes: np.ndarray, classes: np.ndarray, y: Any, marker: Any) -> Labels:
    """The labels in `y`, and where it has none, the earlier `codes`."""
    new_codes, values = _factorize(y, len(codes))
    known = pd.Index(values, dtype=object).isin(classes.tolist())
    added = values[~(known | _is_marker(values, marker) | _is_marker(values, -1))]
    merged = _sorted_classes(np.array([*classes.tolist(), *added.tolist()], dtype=object)) if len(added) else classes
    if classes.dtype.kind == "i":  # NaN for the unlabeled rows turns whole numbers into floats
        merged = merged.astype(np.result_type(classes, np.int64) if len(added) else classes.dtype)
    new_codes = _recode(new_codes, values, merged)
    return Labels(np.where(new_codes == UNLABELED, _recode(codes, classes, merged), new_codes), merged, marker)


def _factorize(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, and each row's position among them or -1 where it is missing."""
    if y is None:
        raise InputError("This method requires y to be passed, but the target y is None.")
    if np.ma.isMaskedArray(y):
        y = y.tolist()
    elif hasattr(y, "to_list") and not isinstance(y.dtype, np.dtype):  # as an array, integers with gaps become floats
        y = y.to_list()
    if isinstance(y, list | tuple):
        y = np.asarray(pd.Series(y, dtype=object).tolist(), dtype=object)  # numpy alone would turn NaN into "nan"
    try:
        y = column_or_1d(np.asarray(y), warn=True)
    except ValueError as error:
        raise InputError(str(error)) from None
    if len(y) != n_rows:
        raise InputError(f"There are {n_rows:,} rows but {len(y):,} labels. Mark unlabeled rows with -1 or None.")
    codes, values = pd.factorize(y)
    if values.dtype.kind in "OUS":
        blank = np.array([isinstance(value, str | bytes) and not value.strip() for value in values], dtype=bool)
        codes, values = np.append(np.where(blank, -1, np.cumsum(~blank) - 1), -1)[codes], values[~blank]
    return codes, values


def _is_marker(values: np.ndarray, marker: Any) -> np.ndarray:
    if marker is None:
        return np.zeros(len(values), dtype=bool)
    # Among strings numpy turns -1 into "-1".
    return pd.Index(values, dtype=object).isin([marker, str(marker)])


def _find_marker(codes: np.ndarray, values: np.ndarray) -> int | None:
    n_missing = np.count_nonzero(codes < 0)
    if n_missing == 0:
        if values.dtype.kind == "u" and values[np.bincount(codes).argmax()] == (top := np.iinfo(values.dtype).max):
            raise InputError(
                f"The commonest label is {top}, which is what -1 becomes in {values.dtype}. "
                f"Pass unlabeled={top} if it marks the unlabeled rows, or unlabeled=None if it is a class."
            )
        return -1
    n_minus_ones = np.count_nonzero(np.isin(codes, np.flatnonzero(_is_marker(values, -1))))
    if n_minus_ones > n_missing:
        raise InputError(
            f"y has {n_missing:,} missing values and {n_minus_ones:,} times -1, so it is unclear which rows are "
            "unlabeled. Pass unlabeled=-1 if both kinds are, or unlabeled=None if -1 is a class."
        )
    return None


def _sorted_classes(values: np.ndarray) -> np.ndarray:
    if values.dtype == object:
        n_texts = sum(isinstance(value, str) for value in values)
        if 0 < n_texts < len(values):
            raise InputError(f"y mixes text and numbers: {values[:10].tolist()}. Use one kind for all classes.")
        if n_texts == 0:
            values = np.array(values.tolist())
    if values.dtype.kind == "f" and not (np.isfinite(values) & (values == np.floor(values))).all():
        raise InputError("Unknown label type: y is continuous or infinite, but classes must be integers or strings.")
    if len(values) > MAX_CLASSES:
        raise InputError(f"y has {len(values):,} classes, but the limit is {MAX_CLASSES:,}. Is it a column of ids?")
    return np.sort(values)


def _recode(codes: np.ndarray, values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    positions = pd.Index(classes, dtype=object).get_indexer(pd.Index(values, dtype=object))
    return np.append(positions, UNLABELED).astype(np.int32)[codes]


def _one_class_message(only: Any, marker: Any) -> str:
    message = f"The labels hold only one class, {only!r}. Label at least one row of a second class."
    if marker == -1:
        message += (
            " By convention -1 marks an unlabeled row. If it is a class here, "
            "name the real marker with unlabeled=, or pass unlabeled=None."
        )
    return message
