"""A job's rows, ids, labels and truth, from whatever files hold them."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from sslgraph.core.errors import InputError, warn
from sslgraph.core.features import check_features
from sslgraph.io.edges import read_edges
from sslgraph.io.examples import make_example
from sslgraph.io.ids import find_id_column, id_keys
from sslgraph.io.labels import LabelTable, align, label_text, read_labels, settle_marker, settle_spellings
from sslgraph.io.matrices import read_matrix_market, read_npy, read_npy_on_workers, read_npz, read_svmlight
from sslgraph.io.options import DataOptions, FileOptions, LabelFile
from sslgraph.io.readers import TABLES, find_format, read_table
from sslgraph.io.source import reading
from sslgraph.io.table import Table, listing


@dataclass
class Rows:
    """One file's contents."""

    content: Any
    """A `Table`, a matrix of features, or a graph's weights."""
    format: str
    ids: pa.Table | None = None
    """One column. None if the rows are just numbered."""
    labels: pa.Array | None = None
    is_graph: bool = False
    details: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.content) if isinstance(self.content, Table) else self.content.shape[0]

    def id_table(self) -> pa.Table:
        return pa.table({"row": np.arange(len(self))}) if self.ids is None else self.ids


@dataclass(frozen=True)
class Dataset:
    rows: Rows
    features: Any
    """The content, without a table's columns of ids, labels and truth."""
    y: np.ndarray
    """Objects, with None in unlabeled rows. So is `truth`."""
    truth: np.ndarray | None
    marker: Any
    merged_spellings: dict[str, list[str]]
    picked: np.ndarray
    """Rows that were labeled because a job suggested them, and so are no fair test."""


def read_rows(
    path: Path,
    options: FileOptions,
    wanted: Collection[str] = (),
    *,
    verbatim: bool = False,
    first_index: int | None = None,
    n_features: int | None = None,
    on_dask: bool = False,
) -> Rows:
    """`first_index` and `n_features` line an svmlight file up with a model's."""
    kind = find_format(path, options)
    if kind in TABLES:
        table = read_table(path, options, wanted, verbatim=verbatim)
        return Rows(table, kind, details=table.details)
    if kind == "edges":
        graph = read_edges(path, options.model_copy(update={"format": "edges"}))
        return Rows(graph.weights, kind, ids=pa.table({"node": graph.nodes}), is_graph=True)
    labels, details = None, {}
    if kind == "svmlight":
        parsed = read_svmlight(path, options.encoding, first_index, n_features)
        X, labels, details = parsed.X, parsed.labels, {"first_index": parsed.first_index}
    elif kind == "npz":
        X, labels = read_npz(path)
    elif kind == "npy":
        X = read_npy_on_workers(path) if on_dask else read_npy(path)
    else:
        X = read_matrix_market(path, options.encoding)
    with reading(path):
        is_graph = kind == "mtx" and X.shape[0] == X.shape[1] and n_features is None
        return Rows(
            check_features(X, "the data"), kind, None, None if labels is None else label_text(labels), is_graph, details
        )


def load_dataset(
    options: DataOptions, unlabeled: Any = "auto", seed: int | None = 0, verbatim: bool = False, on_dask: bool = False
) -> Dataset:
    """With `verbatim`, every cell of a table keeps its spelling."""
    references = {
        name: value for name in ("label_column", "truth_column", "id_column") if (value := getattr(options, name))
    }
    if options.path is None:
        X, classes = make_example(options.example, options.rows)
        rows = Rows(X, "example", labels=label_text(classes))
    else:
        rows = read_rows(options.path, options, references.values(), verbatim=verbatim, on_dask=on_dask)
    features, truth = rows.content, None
    if isinstance(rows.content, Table):
        features, truth = _split_table(rows, references)
    elif references:
        raise InputError(f"{next(iter(references))} names a column, but {rows.format} data has no named columns.")

    marker = None if unlabeled == "auto" else unlabeled
    labels = rows.labels
    if labels is not None:
        labels, marker = settle_marker(labels, unlabeled, svmlight=rows.format == "svmlight")
    picked = np.empty(0, np.intp)
    for file in options.labels:
        before, found = len(rows), _read_beside(file, rows, options.label_column)
        added, added_marker = settle_marker(_joined_labels(file, found, rows, grow=True), unlabeled)
        if len(rows) > before:
            features = rows.content
            labels = labels and pa.concat_arrays([labels, pa.array([""] * (len(rows) - before), labels.type)])
        if found.picked is not None:
            is_picked = pc.and_(pc.is_in(id_keys(rows.id_table().column(0)), found.picked), pc.not_equal(added, ""))
            picked = np.union1d(picked, np.flatnonzero(is_picked))
        marker = added_marker if marker is None else marker
        labels = added if labels is None else pc.if_else(pc.equal(added, ""), labels, added)
    if labels is None:
        known = f" The columns are {listing(rows.content.names)}." if isinstance(rows.content, Table) else ""
        raise InputError(f"No labels are given. Set `label_column` or `labels`.{known}")
    if options.truth:
        truth = _joined_labels(
            options.truth, _read_beside(options.truth, rows, options.truth_column or options.label_column), rows
        )

    spellings = settle_spellings(labels, options.merge_spellings, marker)
    y, y_true = spellings.apply(labels), None if truth is None else spellings.apply(truth)
    if options.keep_labels:
        y, y_true = _keep_some(y, options.keep_labels, seed), y if y_true is None else y_true
    elif pc.index(labels, "").as_py() < 0:
        warn("Every row has a label, so there is nothing to infer. If some value means no label, set `unlabeled`.")
    return Dataset(rows, features, y, y_true, marker, spellings.merged, picked)


def _split_table(rows: Rows, references: dict[str, str]) -> tuple[Table, pa.Array | None]:
    """Set the rows' ids and labels, and return the other columns and the truth."""
    table: Table = rows.content
    names = {purpose: table.find(reference, purpose) for purpose, reference in references.items()}
    if len(set(names.values())) < len(names):
        raise InputError(f"{' and '.join(names)} must name different columns.")
    if id_name := names.get("id_column") or find_id_column(table, list(names.values())):
        rows.ids = table.select([id_name])
    if "label_column" in names:
        rows.labels = label_text(table[names["label_column"]])
    truth = label_text(table[names["truth_column"]]) if "truth_column" in names else None
    return table.without([*names.values(), id_name]), truth


def _read_beside(file: LabelFile, rows: Rows, label_name: str | None) -> LabelTable:
    return read_labels(file, None if rows.ids is None else rows.ids.column_names[0], label_name, len(rows))


def _joined_labels(file: LabelFile, found: LabelTable, rows: Rows, grow: bool = False) -> pa.Array:
    keys = id_keys(rows.id_table().column(0))
    if rows.format == "edges" and found.ids is None:  # nodes are positions in the array
        found = LabelTable(found.labels, id_keys(pa.array(np.arange(len(found.labels)))))
    if rows.format == "mtx" and found.ids is not None:  # the format counts from 1
        rows.ids = pa.table({"node": np.arange(1, len(rows) + 1)})
        keys = id_keys(rows.ids.column(0))
    if rows.format == "edges" and grow and found.ids is not None:
        lonely = found.ids.filter(pc.invert(pc.is_in(found.ids, keys))).unique()
        if 0 < len(lonely) < len(found.ids.unique()):
            warn(f"{len(lonely):,} nodes in {file.path.name} have no edge: {listing(lonely.to_pylist(), 3)}.")
            keys = pa.concat_arrays([keys, lonely])
            rows.content, rows.ids = (
                sp.block_diag([rows.content, sp.csr_array((len(lonely),) * 2)], "csr"),
                pa.table({"node": keys}),
            )
    return align(file, found, keys)


def _keep_some(y: np.ndarray, per_class: int, seed: int | None) -> np.ndarray:
    order = np.random.default_rng(seed).permutation(len(y))
    shuffled = pd.Series(pd.factorize(y)[0][order])
    kept = np.empty(len(y), dtype=bool)
    kept[order] = shuffled.groupby(shuffled).cumcount() < per_class
    return np.where(kept, y, np.array(None))
