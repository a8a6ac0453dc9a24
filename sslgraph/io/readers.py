"""Which reader a file goes to, and the readers of tables that a library hands over whole."""

import datetime
import re
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import Any

from python_calamine import CalamineWorkbook

from sslgraph.core.errors import InputError
from sslgraph.io.delimited import read_delimited
from sslgraph.io.layout import TOP_ROWS, Row, find_layout, finish, gather
from sslgraph.io.options import FileOptions, Format
from sslgraph.io.parquet import read_parquet
from sslgraph.io.source import format_by_name, open_bytes, plain_suffix, reading
from sslgraph.io.table import Table, listing, name_key

TABLES = ("csv", "parquet", "xlsx")
_SVMLIGHT_LINE = re.compile(rb"\s*[+-]?[\d.]+(\s+qid:\d+)?\s+\d+:[-+.\deE]+(\s|$)")


def find_format(path: Path, options: FileOptions) -> Format:
    """By the option, else by the name. Text files, which have many names, are svmlight or delimited."""
    if known := options.format or format_by_name(path):
        return known
    if plain_suffix(path) in (".csv", ".tsv"):
        return "csv"
    with reading(path), open_bytes(path) as file:
        lines = [line for line in file.read(1 << 16).splitlines() if line.strip() and not line.startswith(b"#")]
    return "svmlight" if 2 * sum(bool(_SVMLIGHT_LINE.match(line)) for line in lines) > len(lines) else "csv"


def read_table(
    path: Path, options: FileOptions, wanted: Collection[str] = (), *, verbatim: bool = False, keep_blank: bool = False
) -> Table:
    """`wanted` are the names or numbers of columns that the caller will ask for. They help to find the header."""
    with reading(path):
        match options.format if options.format in TABLES else format_by_name(path):
            case "parquet":
                return _read_parquet(path, options)
            case "xlsx":
                return _read_workbook(path, options, wanted, keep_blank)
            case _:
                return read_delimited(path, options, wanted, verbatim=verbatim, keep_blank=keep_blank)


def _read_parquet(path: Path, options: FileOptions) -> Table:
    table = read_parquet(path)
    table.decimal, table.day_first = options.decimal or ".", options.day_first
    return table


def _read_workbook(path: Path, options: FileOptions, wanted: Collection[str], keep_blank: bool) -> Table:
    with open_bytes(path) as file:
        workbook = CalamineWorkbook.from_filelike(file)
    if options.sheet is not None and options.sheet not in workbook.sheet_names:
        raise InputError(f"it has no sheet {options.sheet!r}, only {listing(workbook.sheet_names)}.")
    sheets = {
        name: _sheet_rows(workbook, name) for name in ([options.sheet] if options.sheet else workbook.sheet_names)
    }
    sheet = _choose_sheet(sheets, set(map(name_key, wanted)))
    layout = find_layout(sheets[sheet][: TOP_ROWS + (options.skip_rows or 0)], options, wanted)
    return finish(gather(sheets[sheet], layout, keep_blank), layout, options, sheet=sheet)


def _sheet_rows(workbook: CalamineWorkbook, name: str) -> list[Row]:
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    first_line = (sheet.start or (0, 0))[0] + 1
    return [(line, list(map(_cell_text, cells))) for line, cells in enumerate(sheet.to_python(), first_line)]


def _cell_text(value: Any) -> str:
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if not isinstance(value, float):
        return str(value)
    # A stored 1.234 must not pass for a thousand in a sheet whose typed text has decimal commas.
    return str(int(value)) if value.is_integer() else re.sub(r"\.\d{3}$", r"\g<0>0", repr(value))


def _choose_sheet(sheets: dict[str, list[Row]], keys: set[str]) -> str:
    """The one sheet that has a wanted column, or else the one that is more than a list of notes."""
    named = [
        name
        for name, rows in sheets.items()
        if any(name_key(cell) in keys for _, cells in islice(rows, 30) for cell in cells)
    ]
    tables = [name for name in named or sheets if len(sheets[name]) > 1 and len(sheets[name][0][1]) > 1]
    if len(tables) > 1:
        raise InputError(f"it has tables on the sheets {listing(tables)}. Set `sheet`.")
    return (tables or named or list(sheets))[0]
