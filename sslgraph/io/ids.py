"""The column that names each row."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from sslgraph.io.cells import as_text, filled
from sslgraph.io.table import Table, is_id_name


def id_keys(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    """Ids as text that can be compared across files: 12, "12" and "12.0" are one id, and "012" is another."""
    if pa.types.is_floating(column.type):
        column = filled(column)
        with suppress(pa.ArrowInvalid):  # large whole numbers must not get an exponent
            column = column.cast(pa.int64())
    text = pc.utf8_trim_whitespace(as_text(column))
    if pc.any(pc.ends_with(text, ".0")).as_py() or pa.types.is_decimal(column.type):
        text = pc.replace_substring_regex(text, r"^(-?\d+)\.0+$", r"\1")
    return unescaped(text)


def unescaped(text: pa.Array) -> pa.Array:
    """Without the apostrophe that keeps a spreadsheet from running a cell, so that our own output can be read back."""
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    return pc.replace_substring_regex(text, r"^'(\s*[=+\-@]|[\t\r])", r"\1")


def find_id_column(table: Table, taken: list[str]) -> str | None:
    """The first column that is named like an id and tells all rows apart. A bare index is the last choice."""
    candidates = [name for name in table.names if is_id_name(name) and name not in taken]
    for name in sorted(candidates, key=lambda name: "index" in name or name.startswith("Unnamed")):
        if not pa.types.is_nested(table[name].type) and len(table[name].unique()) == len(table):
            return name
    return None
