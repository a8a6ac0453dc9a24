"""Which reader a file goes to, and what comes back."""

import codecs
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from sslgraph.core.errors import InputError
from sslgraph.core.features import check_features
from sslgraph.io.delimited import read_delimited
from sslgraph.io.edges import EDGE_COLUMNS, edge_weights
from sslgraph.io.labels import label_text
from sslgraph.io.matrices import read_matrix_market, read_npy, read_npy_on_workers, read_npz, read_svmlight
from sslgraph.io.options import FileOptions, Format
from sslgraph.io.parquet import read_parquet
from sslgraph.io.source import format_by_name, plain_suffix, read_utf8, reading, unpacked
from sslgraph.io.table import Table
from sslgraph.io.workbooks import read_workbook

_TABLES = ("csv", "parquet", "xlsx", "jsonl")
_SVMLIGHT_LINE = re.compile(rb"\s*[+-]?[\d.]+(\s+qid:\d+)?\s+\d+:[-+.\deE]+(\s|$)")


@dataclass(frozen=True)
class Rows:
    """One file's contents."""

    content: Any
    """A `Table`, a matrix of features, or a graph's weights."""
    format: str
    own_ids: pa.Table | None = None
    """One column. None if the rows are just numbered."""
    labels: pa.Array | None = None
    is_graph: bool = False
    details: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.content) if isinstance(self.content, Table) else self.content.shape[0]

    @property
    def table(self) -> Table | None:
        return self.content if isinstance(self.content, Table) else None

    @property
    def ids(self) -> pa.Table:
        return pa.table({"row": np.arange(len(self))}) if self.own_ids is None else self.own_ids

    @property
    def id_name(self) -> str | None:
        return None if self.own_ids is None else self.own_ids.column_names[0]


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
    """`first_index` and `n_features` line a sparse file up with a model's."""
    kind = find_format(path, options)
    if kind in _TABLES:
        table = read_table(path, options, wanted, verbatim=verbatim)
        return Rows(table, kind, details=table.details)
    if kind == "edges":
        table = read_table(path, options.model_copy(update={"format": kind}), EDGE_COLUMNS)
        with reading(path):
            weights, nodes = edge_weights(table)
        return Rows(weights, kind, pa.table({"node": nodes}), is_graph=True)
    with reading(path):
        if kind == "npy":
            return Rows(check_features((read_npy_on_workers if on_dask else read_npy)(path), "the data"), kind)
        if kind == "npz":
            X, labels, ids = read_npz(path)
            own_ids = None if ids is None else pa.table({"id": label_text(ids)})
            return Rows(check_features(X, "the data"), kind, own_ids, None if labels is None else label_text(labels))
        if kind == "svmlight":
            X, labels, first = read_svmlight(path, options.encoding, first_index, n_features)
            return Rows(check_features(X, "the data"), kind, labels=label_text(labels), details={"first_index": first})
        X = check_features(read_matrix_market(path, options.encoding), "the data")
        if X.shape[0] == X.shape[1] and n_features is None:
            return Rows(X, kind, pa.table({"node": np.arange(1, X.shape[0] + 1)}), is_graph=True)
        return Rows(X, kind)


def find_format(path: Path, options: FileOptions) -> Format:
    """By the option, else by the name. Text files, which have many names, are svmlight or delimited."""
    if known := options.format or format_by_name(path):
        return known
    if plain_suffix(path) in (".csv", ".tsv"):
        return "csv"
    with reading(path), path.open("rb") as file:
        top = unpacked(path, file).read(1 << 16)
    lines = [line for line in top.splitlines() if line.strip() and not line.startswith(b"#")]
    return "svmlight" if 2 * sum(bool(_SVMLIGHT_LINE.match(line)) for line in lines) > len(lines) else "csv"


def read_table(
    path: Path, options: FileOptions, wanted: Collection[str] = (), *, verbatim: bool = False, keep_blank: bool = False
) -> Table:
    """`wanted` are the names or numbers of columns that the caller will ask for. They help to find the header."""
    with reading(path):
        kind = options.format if options.format in _TABLES else format_by_name(path)
        if kind == "xlsx":
            return read_workbook(path, options, wanted, keep_blank)
        if kind not in ("parquet", "jsonl"):
            return read_delimited(path, options, wanted, verbatim=verbatim, keep_blank=keep_blank)
        table = read_parquet(path) if kind == "parquet" else _read_json_lines(path, options.encoding)
        table.decimal, table.day_first = options.decimal or ".", options.day_first
        return table


def _read_json_lines(path: Path, encoding: str | None) -> Table:
    data = memoryview(read_utf8(path, encoding))
    lines = pa.BufferReader(data[3:] if data[:3] == codecs.BOM_UTF8 else data)
    try:
        return Table.from_arrow(pyarrow.json.read_json(lines, pyarrow.json.ReadOptions(block_size=1 << 24)))
    except pa.ArrowInvalid as error:
        raise InputError(f"each line must be a JSON object, and each key hold one type of value. {error}") from None
