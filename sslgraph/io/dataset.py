"""A job's rows, ids, labels and truth, from whatever files hold them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from sslgraph.core.errors import InputError, warn
from sslgraph.io.cells import filled
from sslgraph.io.examples import make_example
from sslgraph.io.ids import find_id_column, id_keys
from sslgraph.io.labels import label_text, settle_marker, settle_spellings
from sslgraph.io.options import DataOptions, LabelFile
from sslgraph.io.readers import Rows, read_rows
from sslgraph.io.side_files import LabelTable, read_ids, read_labels
from sslgraph.io.table import Table, listing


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


def load_dataset(
    options: DataOptions, unlabeled: Any = "auto", seed: int | None = 0, verbatim: bool = False, on_dask: bool = False
) -> Dataset:
    """With `verbatim`, every cell of a table keeps its spelling."""
    rows, other_columns, truth = _read_data(options, verbatim, on_dask)
    files = [_read_beside(file, "labels", rows, options.label_column) for file in options.labels]
    if rows.labels is None and not files:
        raise InputError(f"No labels are given. Set `label_column` or `labels`.{_label_hint(rows.table)}")
    if rows.format == "edges":
        for file in files:
            rows = _with_lone_nodes(rows, file)
    if options.truth:
        truth = _read_beside(options.truth, "truth", rows, options.truth_column or options.label_column).aligned(rows)

    labels, marker, picked = _merged_labels(rows, files, unlabeled)
    spellings = settle_spellings(labels, options.merge_spellings, marker)
    y = spellings.apply(labels)
    y_true = None if truth is None else spellings.apply(truth)
    if options.keep_labels:
        y_true = y if y_true is None else y_true
        y = _keep_some(y, options.keep_labels, seed)
    elif pc.index(labels, "").as_py() < 0:
        warn("Every row has a label, so there is nothing to infer. If some value means no label, set `unlabeled`.")
    features = rows.content if other_columns is None else other_columns
    return Dataset(rows, features, y, y_true, marker, spellings.merged, picked)


def _read_data(options: DataOptions, verbatim: bool, on_dask: bool) -> tuple[Rows, Table | None, pa.Array | None]:
    """The rows with their own ids and labels. For a table, also its other columns and its column of truth."""
    references = options.model_dump(include={"label_column", "truth_column", "id_column"}, exclude_none=True)
    if options.path is None:
        X, classes = make_example(options.example, options.rows)
        rows = Rows(X, "example", labels=label_text(classes))
    else:
        rows = read_rows(options.path, options, references.values(), verbatim=verbatim, on_dask=on_dask)
    if options.ids:
        if rows.format == "edges" or options.id_column:
            raise InputError("`ids` is for rows that have no names of their own.")
        rows = replace(rows, own_ids=read_ids(options.ids, len(rows)))
    if (table := rows.table) is None:
        if references:
            key = next(iter(references))
            raise InputError(
                f"`{key}` names a column, but {rows.format} data has no named columns. "
                "A file of labels has its own `data.labels.label_column` and `data.labels.id_column`."
            )
        return rows, None, None
    names = {purpose: table.find(reference, purpose) for purpose, reference in references.items()}
    if len(set(names.values())) < len(names):
        raise InputError(f"{' and '.join(names)} must name different columns.")
    id_name = None if options.ids else names.get("id_column") or find_id_column(table, list(names.values()))
    if id_name:
        rows = replace(rows, own_ids=table.select([id_name]))
    if "label_column" in names:
        rows = replace(rows, labels=label_text(table[names["label_column"]]))
    truth = label_text(table[names["truth_column"]]) if "truth_column" in names else None
    return rows, table.without([*names.values(), id_name]), truth


def _label_hint(table: Table | None) -> str:
    if table is None:
        return ""
    sample = table.filter(np.arange(len(table)) % (1 + len(table) // 1000) == 0)
    sparse = [name for name in table.names if 2 * filled(sample[name]).null_count > len(sample)]
    return (
        f" Columns that are mostly empty: {listing(sparse)}." if sparse else f" The columns are {listing(table.names)}."
    )


def _read_beside(file: LabelFile, key: str, rows: Rows, label_name: str | None) -> LabelTable:
    try:
        found = read_labels(file, rows, label_name)
    except InputError as error:
        hint = f" This file's options go under data.{key}, as in --set data.{key}.KEY=VALUE." * ("`" in str(error))
        raise InputError(f"{error}{hint}") from None
    if rows.format == "edges" and found.ids is None:  # node 7 has the label at position 7
        return replace(found, ids=id_keys(pa.array(np.arange(len(found.labels)))))
    return found


def _with_lone_nodes(graph: Rows, file: LabelTable) -> Rows:
    """An edge list cannot name a node that has no edge, but a file of labels can."""
    nodes, named = id_keys(graph.ids.column(0)), pc.unique(file.ids)
    lone = named.filter(pc.invert(pc.is_in(named, nodes)))
    if not 0 < len(lone) < len(named):
        return graph
    warn(f"{len(lone):,} nodes in {file.file_name} have no edge: {listing(lone.to_pylist(), 3)}.")
    weights = sp.block_diag([graph.content, sp.csr_array((len(lone), len(lone)))], "csr")
    return replace(graph, content=weights, own_ids=pa.table({"node": pa.concat_arrays([nodes, lone])}))


def _merged_labels(rows: Rows, files: list[LabelTable], unlabeled: Any) -> tuple[pa.Array, Any, np.ndarray]:
    """The labels, where a later file wins, then the marker of unlabeled rows, and the rows that a job had picked."""
    labels, marker, picked = None, None, np.empty(0, np.intp)
    if rows.labels is not None:
        labels, marker = settle_marker(rows.labels, unlabeled, svmlight=rows.format == "svmlight")
    for file in files:
        added, own_marker = settle_marker(file.aligned(rows), unlabeled)
        is_given = pc.not_equal(added, "")
        if file.picked is not None:
            was_picked = pc.is_in(id_keys(rows.ids.column(0)), file.picked)
            picked = np.union1d(picked, np.flatnonzero(pc.and_(was_picked, is_given)))
        marker = own_marker if marker is None else marker
        labels = added if labels is None else pc.if_else(is_given, added, labels)
    return labels, marker, picked


def _keep_some(y: np.ndarray, per_class: int, seed: int | None) -> np.ndarray:
    order = np.random.default_rng(seed).permutation(len(y))
    shuffled = pd.Series(pd.factorize(y)[0][order])
    kept = np.empty(len(y), dtype=bool)
    kept[order] = shuffled.groupby(shuffled).cumcount() < per_class
    return np.where(kept, y, np.array(None))
