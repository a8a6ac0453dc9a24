"""Spreadsheets. Their cells become text, so that they are understood just as those of a CSV file are."""

import datetime
import io
import re
import zipfile
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import Any

from python_calamine import CalamineWorkbook

from sslgraph.core.errors import InputError
from sslgraph.io.layout import TITLE_ROWS, TOP_ROWS, Row, find_layout, finish, gather
from sslgraph.io.options import FileOptions
from sslgraph.io.source import check_growth, read_bytes
from sslgraph.io.table import Table, listing, name_key

MAX_CELLS = 1 << 25
"""With the empty ones between them: one stray cell in a far corner makes a small file huge."""


def read_workbook(path: Path, options: FileOptions, wanted: Collection[str], keep_blank: bool) -> Table:
    file = io.BytesIO(read_bytes(path))
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            check_growth(path.stat().st_size, sum(member.file_size for member in archive.infolist()))
    file.seek(0)
    workbook = CalamineWorkbook.from_filelike(file)
    if options.sheet is not None and options.sheet not in workbook.sheet_names:
        raise InputError(f"it has no sheet {options.sheet!r}, only {listing(workbook.sheet_names)}.")
    names = [options.sheet] if options.sheet else workbook.sheet_names
    sheets = {name: _sheet_rows(workbook, name) for name in names}
    sheet = _choose_sheet(sheets, set(map(name_key, wanted)))
    layout = find_layout(sheets[sheet][: TOP_ROWS + (options.skip_rows or 0)], options, wanted)
    return finish(gather(sheets[sheet], layout, keep_blank), layout, options, sheet=sheet)


def _sheet_rows(workbook: CalamineWorkbook, name: str) -> list[Row]:
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    if sheet.height * sheet.width > MAX_CELLS:
        raise InputError(
            f"sheet {name!r} spans {sheet.height:,} rows and {sheet.width:,} columns, but the limit is "
            f"{MAX_CELLS:,} cells. Delete any stray cell, or save the sheet as CSV."
        )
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
        if any(name_key(cell) in keys for _, cells in islice(rows, TITLE_ROWS) for cell in cells)
    ]
    tables = [name for name in named or sheets if len(sheets[name]) > 1 and len(sheets[name][0][1]) > 1]
    if len(tables) > 1:
        raise InputError(f"it has tables on the sheets {listing(tables)}. Set `sheet`.")
    return (tables or named or list(sheets))[0]
