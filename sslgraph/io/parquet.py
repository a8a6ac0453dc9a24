"""Parquet files and folders. A large one stays on disk, and is read a column or a batch of rows at a time."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sslgraph.core.errors import InputError
from sslgraph.io.source import reading
from sslgraph.io.table import Table, column_names

LOADED_VALUES = 100_000_000  # streaming decodes a file twice, and so takes three times as long
_BATCH_VALUES = 1 << 21
_BUFFER_BYTES = 1 << 16


def read_parquet(path: Path) -> Table:
    groups = _row_groups(path)
    if sum(group.n_values for group in groups) > LOADED_VALUES:
        stored = next(groups[0].batches(None)).column_names
        if len(set(stored)) == len(stored) and all(group.schema == groups[0].schema for group in groups):
            return ParquetTable(groups, dict(zip(column_names(stored), stored, strict=True)))
    cells = pq.read_table(path) if path.is_dir() else pq.ParquetFile(path, memory_map=True).read()
    if not cells:
        raise InputError("it has no rows.")
    return Table.from_arrow(cells)


def parquet_shape(path: Path) -> tuple[int, int]:
    """The rows, and the values in each, from the footers alone."""
    groups = _row_groups(path)
    n_rows = sum(group.n_rows for group in groups)
    return n_rows, sum(group.n_values for group in groups) // max(n_rows, 1)


@dataclass(frozen=True)
class _RowGroup:
    path: Path
    number: int
    n_rows: int
    n_values: int
    schema: pa.Schema
    constants: dict[str, Any]
    """The columns that folders such as `year=2024` stand for."""

    def batches(self, columns: list[str] | None) -> Iterator[pa.Table]:
        stored = columns and [name for name in columns if name not in self.constants]
        constants = [name for name in self.constants if columns is None or name in columns]
        size = max(1, _BATCH_VALUES * self.n_rows // self.n_values)
        with reading(self.path), pq.ParquetFile(self.path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
            for batch in file.iter_batches(size, [self.number], stored):
                cells = pa.Table.from_batches([batch])
                for name in constants:
                    cells = cells.append_column(name, pa.repeat(self.constants[name], len(batch)))
                yield cells


class ParquetTable(Table):
    """`cells` would load every column, so code for large tables goes through the other methods."""

    def __init__(self, groups: list[_RowGroup], stored: dict[str, str]) -> None:
        self._groups, self._stored, self.names, self.details = groups, stored, list(stored), {}

    @cached_property
    def cells(self) -> pa.Table:  # type: ignore[override]
        return self.select(self.names)

    def __len__(self) -> int:
        return sum(group.n_rows for group in self._groups)

    def __getitem__(self, name: str) -> pa.ChunkedArray:
        return self.select([name]).column(0)

    @property
    def schema(self) -> pa.Schema:
        return next(self.batches()).schema

    def without(self, names: Collection[str | None]) -> Self:
        return self._like(self._groups, [name for name in self.names if name not in names])

    def select(self, names: list[str]) -> pa.Table:
        return pa.concat_tables(batch.cells for batch in self._like(self._groups, names).batches())

    def filter(self, chosen: np.ndarray) -> pa.Table:
        if not self.names:
            return pa.table({})
        pieces, start = [], 0
        for batch in self.batches():
            pieces.append(batch.cells.take(np.flatnonzero(chosen[start : start + len(batch)])))
            start += len(batch)
        return pa.concat_tables(pieces).combine_chunks()

    def batches(self) -> Iterator[Table]:
        stored = list(self._stored.values())
        for group in self._groups:
            for cells in group.batches(stored):
                batch = Table.from_arrow(cells.select(stored).rename_columns(self.names))
                batch.decimal, batch.day_first = self.decimal, self.day_first
                yield batch
        pa.default_memory_pool().release_unused()

    def row_groups(self) -> list[Self]:
        """Tables that other processes can read on their own."""
        return [self._like([group], self.names) for group in self._groups]

    def _like(self, groups: list[_RowGroup], names: list[str]) -> Self:
        other = type(self)(groups, {name: self._stored[name] for name in names})
        other.decimal, other.day_first, other.details = self.decimal, self.day_first, self.details
        return other


def _row_groups(path: Path) -> list[_RowGroup]:
    files: list[tuple[Path, dict[str, Any]]] = [(path, {})]
    if path.is_dir():
        from pyarrow.dataset import dataset, get_partition_keys

        folder = dataset(path, partitioning="hive")
        files = []
        for file in folder.get_fragments():
            keys = get_partition_keys(file.partition_expression)
            fields = [field for field in folder.schema if field.name not in file.physical_schema.names]
            files.append(
                (Path(file.path), {field.name: pa.scalar(keys.get(field.name), field.type) for field in fields})
            )
    groups = []
    for file, constants in files:
        metadata = pq.read_metadata(file)
        schema = metadata.schema.to_arrow_schema().remove_metadata()
        for number in range(metadata.num_row_groups):
            group = metadata.row_group(number)
            n_values = sum(group.column(column).num_values for column in range(group.num_columns))
            if group.num_rows and n_values:
                groups.append(_RowGroup(file, number, group.num_rows, n_values, schema, constants))
    return groups
