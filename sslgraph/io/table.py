"""A table in memory, and how its columns are found by name."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from sslgraph.core.errors import InputError
from sslgraph.io.cells import fold

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^(index|idx|key|row|rowid|unnamed: 0|__index_level_0__)$)|[a-z]I[dD]$"
)


@dataclass
class Table:
    cells: pa.Table
    """Columns have different names. Cells from a text file are text, unless they are plainly numbers."""
    decimal: str = "."
    day_first: bool | None = None
    details: dict[str, Any] = field(default_factory=dict)
    """How the file was read, for the summary."""

    def __len__(self) -> int:
        return self.cells.num_rows

    def __getitem__(self, name: str) -> pa.ChunkedArray:
        return self.cells.column(name)

    @classmethod
    def from_arrow(cls, cells: pa.Table) -> "Table":
        names = column_names(cells.column_names)
        return cls(pa.table([_plain_type(column) for column in cells.columns], names=names))

    @cached_property
    def names(self) -> list[str]:
        return self.cells.column_names

    @cached_property
    def _by_spelling(self) -> dict[str, str]:
        return {name_key(name): name for name in reversed(self.names)} | {name: name for name in self.names}

    @property
    def schema(self) -> pa.Schema:
        return self.cells.schema

    def select(self, names: list[str]) -> pa.Table:
        return self.cells.select(names)

    def filter(self, chosen: np.ndarray) -> pa.Table:
        return self.cells if chosen.all() else self.cells.filter(chosen).combine_chunks()

    def without(self, names: Collection[str | None]) -> "Table":
        return replace(self, cells=self.cells.select([name for name in self.names if name not in names]))

    def match(self, name: str) -> str | None:
        """The column of this name, give or take letter case, spaces and underscores."""
        return self._by_spelling.get(name) or self._by_spelling.get(name_key(name))

    def first_match(self, names: Iterable[str]) -> str | None:
        return next(filter(None, map(self.match, names)), None)

    def find(self, reference: str, purpose: str) -> str:
        """The column with this name, or else with this number."""
        if name := self.match(reference):
            return name
        if (position := position_of(reference, len(self.names))) is not None:
            return self.names[position]
        nearest = difflib.get_close_matches(reference, self.names, n=1)
        hint = f"Did you mean {nearest[0]!r}?" if nearest else f"The columns are {listing(self.names)}."
        if reference.isdigit() or self.details.get("header") is False:
            hint += f" A column can be given by its number, from 1 to {len(self.names)}."
        if self.details.get("header") and not nearest:
            hint += " If that is not the header, set `skip_rows` or `header`."
        raise InputError(f"There is no column {reference!r} for {purpose}. {hint}")


def name_key(name: str) -> str:
    return re.sub(r"[\s_]|(?<=\w)-", "", fold(name))


def position_of(reference: str, n_columns: int) -> int | None:
    """The index of a column that is given as 1, 2, ... or from the right as -1, -2, ..."""
    number = int(reference) if re.fullmatch(r"-?\d{1,9}", reference) else 0
    return (number - (number > 0)) % n_columns if 1 <= abs(number) <= n_columns else None


def is_id_name(name: str) -> bool:
    return _ID_NAME.search(name) is not None


def column_names(header: Iterable[str]) -> list[str]:
    """A different name for each column. One that has none is called by its number."""
    seen: Counter[str] = Counter()
    names = []
    for number, cell in enumerate(header, 1):
        name = cell.strip() or f"column_{number}"
        while seen[name]:
            seen[name] += 1
            name = f"{name}_{seen[name]}"
        seen[name] += 1
        names.append(name)
    return names


def listing(values: Iterable[Any], most: int = 8) -> str:
    values = list(values)
    shown = ", ".join(repr(value)[:60] for value in values[:most])
    return f"{shown} and {len(values) - most:,} more" if values[most:] else shown


def _plain_type(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        return column.cast(column.type.value_type)
    if pa.types.is_duration(column.type):
        return column.cast(pa.int64())
    if pa.types.is_float16(column.type):
        return column.cast(pa.float32())
    if pa.types.is_string_view(column.type) or pa.types.is_null(column.type):
        return column.cast(pa.large_string())
    return column
