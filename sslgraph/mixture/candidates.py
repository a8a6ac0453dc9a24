"""The settings that `auto` tries, each list with the safest first."""

from dataclasses import replace

import numpy as np

from sslgraph.core.rows import is_thin, spread_rows
from sslgraph.mixture.gaussian import MATRIX_TYPES
from sslgraph.mixture.passes import Rows
from sslgraph.mixture.shrinkage import MAX_RANK
from sslgraph.mixture.start import Setting

_SHORT_ROW = 15.0
_LONGEST_ROW = 1e5
_SAMPLE_ROWS = 256
_TYPES = ("tied", "diag", "spherical", "full")
_VALUES_FACTORED_ONCE = 1 << 23
_VALUES_FACTORED_OFTEN = 1 << 20
_COSTLY_VALUES = 1 << 12


def weight_grid(rows: Rows) -> list[float]:
    """The labels alone, the unlabeled rows together counting as much as the labeled ones, and the textbook."""
    if rows.n_unlabeled == 0:
        return [0.0]
    even = len(rows.labeled) / rows.n_unlabeled
    return [0.0, even, 1.0] if even < 0.25 else [0.0, 1.0]


def covariance_values(kind: str, rows: Rows, per_class: int) -> int:
    """How many values the covariance matrices of this type hold."""
    return {"tied": 1, "full": rows.n_classes * per_class}.get(kind, 0) * rows.X.shape[1] ** 2


def affordable_types(rows: Rows, unlabeled_weight: float, per_class: int) -> list[str]:
    """Matrices are factored at every step of EM, but just once for the labels alone, which may use larger ones."""
    limit = _VALUES_FACTORED_OFTEN if unlabeled_weight > 0 or per_class > 1 else _VALUES_FACTORED_ONCE
    kinds = [kind for kind in _TYPES if covariance_values(kind, rows, per_class) <= limit]
    one_matrix = covariance_values("tied", rows, per_class)
    if one_matrix <= _VALUES_FACTORED_OFTEN:
        return kinds
    if len(rows.labeled) <= MAX_RANK:  # then low_rank is tied exactly, and a class has too few rows for a matrix
        kinds = ["diag", "spherical"]
    if unlabeled_weight == 0 and (one_matrix <= _VALUES_FACTORED_ONCE or not is_thin(rows.X)):
        kinds.insert("tied" in kinds, "low_rank")
    return kinds


def gaussian_settings(rows: Rows, by_weight: list[Setting]) -> list[Setting]:
    """Each with its covariance types. Without correlations, a middle weight is seldom better than both ends."""
    large = covariance_values("full", rows, by_weight[0].per_class) > _COSTLY_VALUES
    return [
        replace(setting, form=kind, costly=large and kind == "full" and setting is not by_weight[0])
        for setting in by_weight
        for kind in affordable_types(rows, setting.unlabeled_weight, setting.per_class)
        if kind in MATRIX_TYPES or setting is by_weight[0] or setting is by_weight[-1]
    ]


def row_total_grid(rows: Rows, rng: np.random.Generator) -> list[float]:
    """Short rows keep EM's guesses soft, which suits text. Their true length lets small differences add up.

    That length is counted in the least step between two values, so that it does not depend on the data's scale.
    """
    sample = rows.X[spread_rows(len(rows.codes), _SAMPLE_ROWS, rng)]
    values = (sample if isinstance(sample, np.ndarray) else sample.data).astype(np.float64)
    length = values.sum() / sample.shape[0] / np.diff(np.union1d(values, 0)).min(initial=np.inf)
    weighted_text = length > _LONGEST_ROW and is_thin(rows.X)  # such as TF-IDF, which has no true length
    if length < 2 * _SHORT_ROW or weighted_text:
        return [_SHORT_ROW]
    return [_SHORT_ROW, float(f"{min(length, _LONGEST_ROW):.2g}")]
