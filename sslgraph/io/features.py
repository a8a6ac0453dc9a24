"""From a table to a matrix, as a scikit-learn transformer that a model file can hold."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin

from sslgraph.core.errors import InputError
from sslgraph.core.executor import map_blocks
from sslgraph.core.features import Matrix, check_features
from sslgraph.core.partitioned import later, stack
from sslgraph.core.state import State
from sslgraph.io.cells import day_comes_first, holds_text
from sslgraph.io.encoder_choice import choose_encoders
from sslgraph.io.encoders import Encoder, Number, Text, read_numbers
from sslgraph.io.options import Role
from sslgraph.io.parquet import ParquetTable
from sslgraph.io.table import Table, listing

_DENSE_WIDTH = 256
_JOINED_ROWS = 8192


@dataclass(kw_only=True, repr=False, eq=False)
class TableFeatures(TransformerMixin, BaseEstimator):
    """From a table or data frame to a matrix. With `counts`, every feature is like a count, and none is negative."""

    columns: dict[str, Role] = field(default_factory=dict)
    scale: bool = True
    counts: bool = False

    def fit(self, X: Any, y: np.ndarray | None = None) -> Self:
        """`y`, with None for unlabeled rows, serves only to find columns that give the labels away."""
        self.encoders_, self.report_ = choose_encoders(_as_table(X), y, self.columns, self.scale)
        return self

    @property
    def has_text(self) -> bool:
        return any(isinstance(encoder, Text) for encoder in self.encoders_)

    def transform(self, X: Any) -> Matrix:
        """Columns are found by name, and others are ignored."""
        return self._encode(*self._prepare(_as_table(X)))

    def transform_on_workers(self, table: ParquetTable) -> Matrix:
        """`transform`, where each row group is read by one of Dask's workers. Sparse features are made here."""
        used, parsed = self._prepare(table)
        first = next(used.batches())
        if sp.issparse(like := self._encode(first, _slices(parsed, 0, len(first)))):
            return self._encode(used, parsed)
        groups = used.row_groups()
        sizes = np.array([len(group) for group in groups])
        parts = [
            later(self._encode, [], group, _slices(parsed, start, len(group)))
            for group, start in zip(groups, np.cumsum(sizes) - sizes, strict=True)
        ]
        return check_features(stack(parts, sizes, like.shape[1], like.dtype))

    def _prepare(self, table: Table) -> tuple[Any, dict[str, pa.ChunkedArray]]:
        """The columns in use, and the numbers of those that hold them as text, which only a whole column settles."""
        if missing := [encoder.name for encoder in self.encoders_ if not table.match(encoder.name)]:
            raise InputError(f"The model needs the columns {listing(missing)}. The table has {listing(table.names)}.")
        names = [table.find(encoder.name, "the model") for encoder in self.encoders_]
        schema, parsed = table.schema, {}
        for encoder, name in zip(self.encoders_, names, strict=True):
            if isinstance(encoder, Number) and (encoder.role == "date" or holds_text(schema.field(name))):
                parsed[name] = read_numbers(table, name, encoder.role, _date_order(table, name, encoder))
        return table.without(set(table.names) - set(names)), parsed

    def _encode(self, table: Table, parsed: dict[str, pa.ChunkedArray]) -> Matrix:
        if isinstance(table, ParquetTable):
            return _stacked(self._encode_batches(table, parsed), len(table))
        plain, values, blocks = [], [], []
        for encoder in self.encoders_:
            name = table.find(encoder.name, "the model")
            if isinstance(encoder, Number):
                plain.append(encoder)
                values.append(parsed[name] if name in parsed else read_numbers(table, name, "number", None))
            else:
                blocks.append(encoder.encode(table, name, self.counts))
        if self.counts:
            blocks = [*map(Number.bins, plain, values), *blocks]
        elif plain:
            blocks.insert(0, _standardized(plain, values))
        return _joined(blocks, sparse=self.has_text)

    def _encode_batches(self, table: ParquetTable, parsed: dict[str, pa.ChunkedArray]) -> Iterator[Matrix]:
        start = 0
        for batch in table.batches():
            try:
                yield self._encode(batch, _slices(parsed, start, len(batch)))
            except InputError as error:
                raise InputError(f"Counting from row {start:,}: {error}") from None
            start += len(batch)

    def export_state(self) -> dict[str, Any]:
        return {"counts": self.counts, "encoders": [encoder.model_dump() for encoder in self.encoders_]}

    def import_state(self, state: State) -> Self:
        self.counts, self.encoders_ = state.value("counts", bool), state.value("encoders", list[Encoder])
        state.require(len(self.encoders_) > 0, "encoders")
        return self


def _as_table(X: Any) -> Table:
    if isinstance(X, Table):
        return X
    if not hasattr(X, "columns"):
        raise InputError("This model was fitted on a table. Pass a data frame with the same column names.")
    try:
        cells = pa.Table.from_pandas(X, preserve_index=False) if isinstance(X, pd.DataFrame) else pa.table(X)
        return Table.from_arrow(cells)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"Each column needs its own name and one type of value: {error}") from None


def _slices(columns: dict[str, pa.ChunkedArray], start: int, size: int) -> dict[str, pa.ChunkedArray]:
    """Copies, since a pickled view would take its whole column along."""
    return {name: column.slice(start, size).take(np.arange(size)) for name, column in columns.items()}


def _stacked(blocks: Iterator[Matrix], n_rows: int) -> Matrix:
    first = next(blocks)
    if sp.issparse(first):
        return sp.vstack([first, *blocks], format="csr")
    X, start = np.empty((n_rows, first.shape[1]), first.dtype), 0
    for block in chain([first], blocks):
        X[start : start + len(block)] = block
        start += len(block)
    return X


def _date_order(table: Table, name: str, encoder: Number) -> bool | None:
    if encoder.role != "date":
        return None
    orders = table.day_first, day_comes_first(table[name]), encoder.day_first
    return next((order for order in orders if order is not None), None)


def _standardized(encoders: list[Number], values: list[pa.ChunkedArray]) -> np.ndarray:
    X = np.empty((len(values[0]), len(encoders)), np.float32)
    centers = np.array([[encoder.center] for encoder in encoders])
    factors = np.array([[1 / encoder.scale] for encoder in encoders])
    limits = np.array([[min(encoder.limit or np.inf, 1e30)] for encoder in encoders], np.float32)
    columns = pa.table(values, names=[encoder.name for encoder in encoders])

    def fill(start: int, stop: int) -> None:
        for batch in columns.slice(start, stop - start).to_batches():
            block = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy().T
            with np.errstate(over="ignore"):
                scaled = np.multiply(block - centers, factors, out=np.empty(block.shape, np.float32))
            if not np.isfinite(block).all():
                scaled[~np.isfinite(block)] = 0
            X[start : start + len(batch)] = scaled.clip(-limits, limits, out=scaled).T
            start += len(batch)

    map_blocks(fill, len(X), max(256, 2**17 // len(encoders)))
    return X


def _joined(blocks: list[Any], sparse: bool) -> Matrix:
    """Sparse for text, or where most features are one-hot and there are many. The rows at hand have no say."""
    width = sum(block.shape[1] for block in blocks)
    stored = sum(1 if sp.issparse(block) else block.shape[1] for block in blocks)
    if sparse or width > max(_DENSE_WIDTH, 8 * stored):
        blocks = [sp.csr_array(block) for block in blocks]
        return blocks[0] if len(blocks) == 1 else sp.hstack(blocks, format="csr", dtype=np.float32)
    if len(blocks) == 1 and not sp.issparse(blocks[0]):
        return blocks[0]
    X = np.empty((blocks[0].shape[0], width), np.float32)

    def fill(start: int, stop: int) -> None:
        parts = (block[start:stop] for block in blocks)
        np.concatenate([part.toarray() if sp.issparse(part) else part for part in parts], axis=1, out=X[start:stop])

    map_blocks(fill, len(X), _JOINED_ROWS)
    return X
