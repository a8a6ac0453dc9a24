"""Labels as files hold them: in a column, an array or a table of their own, in whatever spelling."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslgraph.core.errors import InputError, warn
from sslgraph.io.cells import PLACEHOLDERS, distinct, fold, holds_text, whole
from sslgraph.io.ids import id_keys, unescaped
from sslgraph.io.matrices import read_npy
from sslgraph.io.options import LabelFile
from sslgraph.io.readers import find_format, read_table
from sslgraph.io.source import reading
from sslgraph.io.table import Table, is_id_name, listing

_MARKERS = (*PLACEHOLDERS, "unknown", "unlabeled", "unlabelled")
_LABEL_NAMES = ("label", "labels", "class")
SUGGESTION_COLUMNS = "label", "guess", "reason"
_ID_NAMES = ("id", "row", "node")


@dataclass(frozen=True)
class LabelTable:
    labels: pa.Array
    ids: pa.Array | None
    """None if the labels are in the rows' own order."""
    picked: pa.Array | None = None
    """The ids that a list of suggestions chose for a reason, and not at random."""


@dataclass(frozen=True)
class Spellings:
    """The one value that stands for each class, whichever way a cell spells it."""

    values: dict[str, Any]
    merged: dict[str, list[str]]
    merge: bool

    def apply(self, labels: pa.Array) -> np.ndarray:
        """An array of objects, with None for an empty cell. A new class keeps its spelling, unless it is a marker."""
        rows = _labeled_rows(labels)
        codes, texts = distinct(pa.chunked_array([labels.take(rows)]))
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
    if pa.types.is_floating(labels.type):
        labels = pc.if_else(pc.is_nan(labels), None, labels)
    text = labels.cast(pa.large_string()).fill_null("")
    text = unescaped(text) if holds_text(labels) else text
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def settle_marker(labels: pa.Array, unlabeled: Any, *, svmlight: bool = False) -> tuple[pa.Array, Any]:
    """The labels with the marker's cells emptied, and the marker: None if only empty cells are unlabeled."""
    tally = _tally(labels)
    counts = Counter({"": len(labels) - sum(tally.values())})
    for text, count in tally.items():
        counts[fold(text)] += count
    marker = unlabeled
    if unlabeled == "auto":
        marker = _svmlight_marker(+counts) if svmlight else _table_marker(+counts)
        if marker is not None:
            marker = (
                int(marker) if marker in ("0", "-1") else next(text for text in tally if fold(text) == marker).strip()
            )
    emptied = [text for text in tally if fold(text) in ("", "" if marker is None else fold(str(marker)))]
    if emptied:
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


def read_labels(file: LabelFile, id_name: str | None, label_name: str | None, n_rows: int) -> LabelTable:
    """`id_name` and `label_name` are what the data calls these columns."""
    if find_format(file.path, file) == "npy":
        return LabelTable(label_text(read_npy(file.path)), None)
    id_names = [name for name in (file.id_column, id_name, *_ID_NAMES) if name]
    label_names = [name for name in (file.label_column, label_name, *_LABEL_NAMES) if name]
    table = read_table(file.path, file, id_names + label_names, verbatim=True)
    if len(table.names) == 1 and not is_id_name(table.names[0]):  # here an empty line is an unlabeled row
        labels = label_text(read_table(file.path, file, label_names, verbatim=True, keep_blank=True).cells.column(0))
        if len(labels) == n_rows - 1 and table.details.get("header") and not any(map(table.match, label_names)):
            labels = pa.concat_arrays([pa.array(table.names, labels.type), labels])
        return LabelTable(labels if any(labels[n_rows:].to_pylist()) else labels[:n_rows], None)
    if all(map(table.match, SUGGESTION_COLUMNS)):  # our own suggestions: only `label` may count, never the guess
        filled, _, reason = (table[table.find(name, "")] for name in SUGGESTION_COLUMNS)
        ids = id_keys(
            table[
                table.find(file.id_column, "the ids")
                if file.id_column
                else _first_match(table, id_names) or table.names[0]
            ]
        )
        return LabelTable(label_text(filled), ids, ids.filter(pc.not_equal(label_text(reason), "random")))
    with reading(file.path):
        label = table.find(file.label_column, "the labels") if file.label_column else _first_match(table, label_names)
        others = [name for name in table.names if name != label]
        key = table.find(file.id_column, "the ids") if file.id_column else _first_match(table, id_names)
        key = key or next(filter(is_id_name, others), others[0] if len(table.names) == 2 else None)
        if label is None and len(table.names) == 2:
            label = next(name for name in table.names if name != key)
        if label is None or key is None:
            raise InputError(f"its columns are {listing(table.names)}. Set its `id_column` and `label_column`.")
        labels = label_text(table[label])
        if table.match("source") and table.match("confidence"):  # our own predictions: guesses must not become facts
            labels = pc.if_else(pc.equal(table[table.find("source", "")], "given"), labels, pa.scalar("", labels.type))
            labels = labels.combine_chunks()
        return LabelTable(labels, id_keys(table[key]))


def align(file: LabelFile, found: LabelTable, ids: pa.Array) -> pa.Array:
    """A label for each of the data's rows, whose ids are `ids`."""
    name = file.path.name
    if found.ids is None:
        if len(found.labels) != len(ids):
            raise InputError(f"{name} has {len(found.labels):,} labels, but the data has {len(ids):,} rows.")
        return found.labels
    pairs = pa.table(
        {"id": found.ids, "label": found.labels, "key": pc.utf8_lower(pc.utf8_trim_whitespace(found.labels))}
    )
    pairs = pairs.filter(pc.not_equal(pairs["key"], ""))
    kinds = pairs.group_by("id").aggregate([("key", "count_distinct")])
    if clashes := kinds.filter(pc.greater(kinds["key_count_distinct"], 1))["id"].to_pylist():
        raise InputError(f"{name} gives different labels to the same id: {listing(sorted(clashes))}.")
    strangers = pairs["id"].filter(pc.invert(pc.is_in(pairs["id"], ids))).to_pylist()
    if strangers and len(strangers) == len(pairs):
        raise InputError(
            f"No id in {name} is among the data's: {listing(strangers, 3)} against {listing(ids[:3].to_pylist())}. "
            "Set `id_column`."
        )
    if strangers:
        warn(f"{len(strangers):,} ids in {name} are not in the data, and are not used: {listing(strangers, 3)}.")
    return pairs["label"].combine_chunks().take(pc.index_in(ids, pairs["id"])).fill_null("")


def _labeled_rows(labels: pa.Array) -> np.ndarray:
    return pc.indices_nonzero(pc.binary_length(labels)).to_numpy()


def _tally(labels: pa.Array) -> dict[str, int]:
    """How often each spelling stands, empty cells aside."""
    return {entry["values"]: entry["counts"] for entry in labels.take(_labeled_rows(labels)).value_counts().to_pylist()}


def _first_match(table: Table, names: list[str]) -> str | None:
    return next(filter(None, map(table.match, names)), None)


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
