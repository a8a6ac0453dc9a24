"""The table of predictions, as CSV or Parquet."""

import codecs
import csv
import io
import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from sslgraph.core.executor import map_blocks, map_rows
from sslgraph.io.cells import holds_text

_BATCH_CELLS = 1 << 18
_BATCHES_AT_ONCE = 16


def prediction_columns(
    classes: np.ndarray,
    codes: np.ndarray,
    confidence: np.ndarray,
    *,
    given: np.ndarray,
    reached: np.ndarray,
    min_confidence: float,
    probabilities: np.ndarray | None,
) -> dict[str, Any]:
    """`codes` are positions in `classes`. A label that was not given is left empty below `min_confidence`."""
    columns = {
        "label": pa.array(classes.tolist()).take(pa.array(codes, mask=(confidence < min_confidence) & ~given)),
        "confidence": rounded(confidence),
        "source": pa.array(["given", "inferred", "unreached"]).take(np.select([given, reached], [0, 1], 2)),
    }
    if probabilities is not None:
        names = [f"p_{name}" for name in classes.tolist()]
        blocks = map_rows(_rounded_columns, probabilities, 1 + _BATCH_CELLS // len(names), names)
        columns |= zip(names, pa.Table.from_batches(blocks).columns, strict=True)
    return columns


def with_rows(ids: pa.Table, columns: dict[str, Any], own_columns: pa.Table | None) -> pa.Table:
    """`columns` between the one column of `ids` and the input's own, which give way where names clash."""
    ours = {name.casefold() for name in columns}

    def free(name: str) -> str:
        return free(f"input_{name}") if name in columns or name.casefold() in ours else name

    columns = {free(ids.column_names[0]): ids.column(0), **columns}
    if own_columns is not None:
        for name in own_columns.column_names:
            if not (name in ids.column_names and own_columns[name].equals(ids.column(0))):
                columns[free(name)] = own_columns[name]
    return pa.table(columns)


def write_table(table: pa.Table, path: Path, kind: str) -> None:
    if kind == "parquet":
        pyarrow.parquet.write_table(table, path)
        return
    names = _for_spreadsheets(pa.chunked_array([table.column_names])).to_pylist()
    table = pa.table([_for_spreadsheets(column) for column in table.columns], names=table.column_names)
    texts = [column for column in table.columns if holds_text(column)]
    quoted = any(pc.any(pc.match_substring_regex(column, '[",\r\n]')).as_py() for column in texts)
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if quoted else "none")

    def render(rows: pa.Table, start: int, stop: int) -> bytes:
        sink = io.BytesIO()
        pyarrow.csv.write_csv(rows.slice(start, stop - start), sink, options)
        return sink.getvalue()

    header, step = io.StringIO(), 1 + _BATCH_CELLS // len(names)
    csv.writer(header, lineterminator="\n").writerow(names)
    plain = header.getvalue().isascii() and all(pc.all(pc.string_is_ascii(text), min_count=0).as_py() for text in texts)
    with path.open("wb") as file:
        if not plain:
            file.write(codecs.BOM_UTF8)  # without it, Excel takes the file for its local code page
        file.write(header.getvalue().encode())
        for first in range(0, len(table), step * _BATCHES_AT_ONCE):  # so that the whole text is never in memory
            rows = table.slice(first, step * _BATCHES_AT_ONCE)
            file.writelines(map_blocks(render, len(rows), step, rows))


def rounded(shares: np.ndarray) -> pa.Array:
    return pa.array(shares.astype(np.float64).round(6))


def _rounded_columns(block: np.ndarray, names: list[str]) -> pa.RecordBatch:
    return pa.record_batch(list(np.ascontiguousarray(block.T, np.float64).round(6)), names)


def _for_spreadsheets(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A spreadsheet would run a cell that begins like a formula, so that cell gets an apostrophe."""
    if pa.types.is_nested(column.type) or "binary" in str(column.type):
        column = pa.chunked_array([[json.dumps(cell, default=str) for cell in column.to_pylist()]])
    if not holds_text(column):
        return column
    risky = pc.match_substring_regex(column, r"^\s*[=+\-@]|^[\t\r]")
    if not pc.any(risky).as_py():
        return column
    number = pc.match_substring_regex(column, r"^\s*[+-]?[\d.,]*([eE][+-]?\d+)?$")
    return pc.if_else(pc.and_not(risky, number), pc.replace_substring_regex(column, r"(?s)^(.)", r"'\1"), column)
