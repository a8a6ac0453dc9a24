"""What each column of a table is: a number, a category, a date, text, a vector, or of no use."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslgraph.core.errors import warn
from sslgraph.io.cells import distinct, filled, fold, holds_text, is_date, numbers
from sslgraph.io.options import Role
from sslgraph.io.table import is_id_name
from sslgraph.io.words import phrase_length, terms

_MOSTLY = 0.8
"""The share of filled cells that makes a column one of numbers or dates."""
_LIST = re.compile(r"\[[\d\s,.eE+-]*\]")
_FEW_VALUES = 50
_CLEAR_LABELS = 20
"""With fewer rows, a column can follow the label by chance."""


@dataclass(frozen=True)
class Verdict:
    role: Role
    reason: str | None = None


def guess_role(name: str, column: pa.ChunkedArray, decimal: str) -> Verdict:
    """From a sample of the column's rows."""
    kind = column.type
    if pa.types.is_nested(kind):
        items = getattr(kind, "value_type", pa.null())
        numeric = pa.types.is_floating(items) or pa.types.is_integer(items)
        return Verdict("vector") if numeric else Verdict("ignore", f"its type is {kind}")
    if pa.types.is_temporal(kind):
        return Verdict("date")
    if "binary" in str(kind) or isinstance(kind, pa.BaseExtensionType):
        return Verdict("ignore", f"its type is {kind}")
    present = filled(column).drop_null()
    if pa.types.is_boolean(kind) or not len(present):
        return Verdict("category")
    values = numbers(present, decimal).drop_null().to_numpy()
    zero_padded = holds_text(column) and pc.any(pc.match_substring_regex(present, r"^0\d+$")).as_py()
    if len(values) >= _MOSTLY * len(present) and not zero_padded:
        return _numeric_role(name, values)
    texts = distinct(present)[1]
    if sum(map(is_date, texts[:500])) >= _MOSTLY * len(texts[:500]):
        return Verdict("date")
    if all(map(_LIST.fullmatch, texts[:50])):
        return Verdict("vector")
    return _word_role(name, texts, len(present))


def find_leak(name: str, column: pa.ChunkedArray, labels: np.ndarray, labeled: np.ndarray) -> Verdict | None:
    """Why a column gives the labels away, if it does. The arguments cover a sample with both kinds of rows."""
    if pa.types.is_nested(column.type) or labeled.all() or not labeled.any():
        return None
    present = filled(column).is_valid().to_numpy()
    if present[~labeled].mean() < 0.02 and present[labeled].mean() > 0.5:
        return Verdict("ignore", "it is filled only on labeled rows")
    if labeled.sum() > 200 and len(column.filter(labeled)[:200].unique()) == 200:
        return None
    codes, texts = distinct(column.filter(labeled))
    given = labels[labeled]
    pairs = set(zip(codes.tolist(), given.tolist(), strict=True))
    if not len(texts) == len(pairs) == len(set(given.tolist())):
        return None
    # Two rows of each class, as 0 and 1 in a column of flags, prove nothing.
    clear = len(given) >= max(_CLEAR_LABELS, 3 * len(texts))
    if all(fold(texts[code]) == fold(str(label)) for code, label in pairs) and (clear or not texts[0][:1].isdigit()):
        return Verdict("ignore", "it repeats the label")
    elsewhere = distinct(column.filter(~labeled))[1]
    if len(elsewhere) == 1 and (~labeled).sum() >= _CLEAR_LABELS and elsewhere[0] not in texts:
        return Verdict("ignore", "it is a code for the label")
    if clear:
        warn(
            f"Column {name!r} matches the label on every labeled row. If it restates the label, set its role to ignore."
        )
    return None


def _numeric_role(name: str, values: np.ndarray) -> Verdict:
    if (values != np.floor(values)).any() or not np.isfinite(values).all():
        return Verdict("number")
    different = np.unique(values)
    if is_id_name(name):
        repeated = len(different) <= min(_FEW_VALUES, len(values) / 2)
        return Verdict("category", "its values are codes") if repeated else Verdict("ignore", "it is an id")
    steps = np.diff(values)
    if len(values) >= 10 and (np.mean(steps == 1) > _MOSTLY or len(different) == len(values) == np.ptp(values) + 1):
        return Verdict("ignore", "it counts the rows")
    return Verdict("number")


def _word_role(name: str, texts: list[str], n_filled: int) -> Verdict:
    """Ids and texts can both be unique. Texts are phrases that share words."""
    varied = len(texts) > n_filled / 2
    some = texts[:2000]
    length = np.mean([phrase_length(text) for text in some])
    if (varied and length >= 1.5) or (len(texts) > _FEW_VALUES and length >= 3):
        counts = Counter(term for text in some for term in set(terms(text)) if term[0].isalpha())
        shared = sum(count for count in counts.values() if 1 < count < len(some))
        if not is_id_name(name) and (shared > 0.2 * counts.total() or length >= 4):
            return Verdict("text")
    if (varied and n_filled >= 10) or (is_id_name(name) and len(texts) > max(_FEW_VALUES, n_filled / 10)):
        return Verdict("ignore", "it is an id")
    return Verdict("category")
