"""What labels mean as files spell them: which cells are unlabeled, and which spellings are one class."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslgraph.core.errors import InputError, warn
from sslgraph.io.cells import PLACEHOLDERS, as_text, distinct, filled, fold, holds_text, whole
from sslgraph.io.ids import unescaped
from sslgraph.io.table import listing

_MARKERS = (*PLACEHOLDERS, "unknown", "unlabeled", "unlabelled")


@dataclass(frozen=True)
class Spellings:
    """The one value that stands for each class, whichever way a cell spells it."""

    values: dict[str, Any]
    merged: dict[str, list[str]]
    merge: bool

    def apply(self, labels: pa.Array) -> np.ndarray:
        """An array of objects, with None for an empty cell. A new class keeps its spelling, unless it is a marker."""
        rows = _labeled_rows(labels)
        codes, texts = distinct(labels.take(rows))
        keys = [_key(text, self.merge) for text in texts]
        values = [self.values.get(key, None if fold(key) in ("", "-1", *_MARKERS) else key) for key in keys]
        y = np.empty(len(labels), dtype=object)
        y[rows] = np.array(values, dtype=object)[codes]
        return y


def label_text(labels: Any) -> pa.Array:
    """Labels of any type as text, with "" for a missing one."""
    if isinstance(labels, np.ndarray):
        if labels.ndim != 1 and labels.shape[1:] != (1,):
            raise InputError(f"Labels have the shape {labels.shape}, but there must be one for each row.")
        labels = pa.array(labels.ravel().astype(labels.dtype.newbyteorder("=")), from_pandas=True)
    if pa.types.is_nested(labels.type):
        raise InputError("Labels are lists, but there must be one for each row.")
    return unescaped(as_text(labels)) if holds_text(labels) else as_text(filled(labels))


def settle_marker(labels: pa.Array, unlabeled: Any, *, svmlight: bool = False) -> tuple[pa.Array, Any]:
    """The labels with the marker's cells emptied, and the marker: None if only empty cells are unlabeled."""
    tally = _tally(labels)
    counts = Counter({"": len(labels) - sum(tally.values())})
    for text, count in tally.items():
        counts[fold(text)] += count
    marker = unlabeled
    if unlabeled == "auto":
        marker = _svmlight_marker(+counts) if svmlight else _table_marker(+counts)
        if marker in ("0", "-1"):
            marker = int(marker)
        elif marker is not None:
            marker = next(text for text in tally if fold(text) == marker).strip()
    blank = {""} if marker is None else {"", fold(str(marker))}
    if emptied := [text for text in tally if fold(text) in blank]:
        labels = pc.if_else(pc.is_in(labels, pa.array(emptied, labels.type)), pa.scalar("", labels.type), labels)
    return labels, marker


def settle_spellings(labels: pa.Array, merge: bool, marker: Any) -> Spellings:
    """A class keeps its commonest spelling. Classes are integers if all are written as plain ones."""
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for text, count in _tally(labels).items():
        groups[_key(text, merge)][text] = count
    names = {key: min(counts, key=lambda text: (-counts[text], text)).strip() for key, counts in groups.items()}
    if len(fractions := [key for key in names if re.fullmatch(r"-?\d*[.,]\d+(e.*)?", key)]) > 20:
        raise InputError(f"The labels are measurements, not classes: {listing(fractions, 3)}.")
    merged = {names[key]: sorted(counts) for key, counts in groups.items() if len(counts) > 1}
    for name, spellings in list(merged.items())[:5]:
        if len({whole(text.strip()) for text in spellings}) > 1:
            warn(
                f"The labels {listing(spellings)} are one class, {name!r}. "
                "Set `merge_spellings` to false to keep them apart."
            )
    if twins := [names[key] for key in names if key.endswith(".") and key[:-1] in names]:
        warn(f"The labels {twins[0]!r} and {twins[0][:-1]!r} are taken as two classes. Are they one?")
    integers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names.values())
    values: dict[str, Any] = {key: int(name) if integers else name for key, name in names.items()}
    return Spellings(values if marker is None else values | {_key(str(marker), merge): None}, merged, merge)


def _labeled_rows(labels: pa.Array) -> np.ndarray:
    return pc.indices_nonzero(pc.binary_length(labels)).to_numpy()


def _tally(labels: pa.Array) -> dict[str, int]:
    """How often each spelling stands, empty cells aside."""
    return {entry["values"]: entry["counts"] for entry in labels.take(_labeled_rows(labels)).value_counts().to_pylist()}


def _key(text: str, merge: bool) -> str:
    return fold(text) if merge else whole(text.strip())


def _table_marker(counts: Counter[str]) -> str | None:
    commonest = max(counts, key=lambda key: (counts[key], key in _MARKERS))
    if commonest in _MARKERS:
        return commonest
    if counts["-1"] > counts[""] > 0:
        raise InputError(
            f"The labels have {counts['']:,} empty cells and {counts['-1']:,} times -1, so it is unclear which rows "
            "are unlabeled. Set `unlabeled` to -1 if both kinds are, or to null if -1 is a class."
        )
    if counts["-1"] and not counts[""]:
        if len(counts) == 2:
            raise InputError(
                "-1 marks an unlabeled row, which leaves only one class. If -1 is a class, set `unlabeled` to null, "
                "and leave the unlabeled rows' cells empty."
            )
        return "-1"
    if suspects := [key for key in _MARKERS if counts[key]]:
        advice = f"Set `unlabeled` to {suspects[0]!r} if it marks unlabeled rows, or to null if it is a class."
        if not counts[""]:
            raise InputError(f"No label is empty, but {counts[suspects[0]]:,} are {suspects[0]!r}. {advice}")
        warn(f"The label {suspects[0]!r} is taken as a class. {advice}")
    return None


def _svmlight_marker(counts: Counter[str]) -> str | None:
    if not counts["0"]:
        return "-1" if counts["-1"] and len(counts) > 2 else None
    if counts["-1"] or 2 * counts["0"] > counts.total():
        return "-1" if counts["-1"] > counts["0"] else "0"
    raise InputError(
        "In an svmlight file 0 marks an unlabeled row, but here it is no commoner than a class would be. "
        "Set `unlabeled` to 0, or to null if 0 is a class."
    )
