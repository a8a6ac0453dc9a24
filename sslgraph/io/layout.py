"""Where the table lies in a grid of text, as people arrange one: title, header, units, empty rows and totals."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslgraph.core.errors import InputError, warn
from sslgraph.io.cells import decimal_mark, fold, is_date, is_missing, is_number
from sslgraph.io.options import FileOptions
from sslgraph.io.table import Table, column_names, name_key

Row = tuple[int, list[str]]
"""The line on which a row begins, counting from 1, and its cells."""

TOP_ROWS = 200
TITLE_ROWS = 30
_LONGEST_NAME = 60
_USUAL_NAMES = {"label", "class", "target", "category", "text", "message", "id"}
_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt|totale|合计|合計|总计|итого")


@dataclass(frozen=True)
class Layout:
    header: list[str] | None
    width: int
    first_line: int
    """Where the data begins."""
    decimal: str

    @property
    def names(self) -> list[str]:
        header = _padded(self.header or [], self.width)
        if self.header and not header[0].strip():
            header[0] = "index"  # as pandas and R write it
        return column_names(header)


def is_blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


def find_layout(top: list[Row], options: FileOptions, wanted: Collection[str], delimiter: str | None = None) -> Layout:
    """The layout that the first rows show. `wanted` are the columns that the caller will ask for."""
    skipped = options.skip_rows or 0
    rows = [(line, cells) for line, cells in top if line > skipped and not is_blank(cells)]
    if not rows:
        raise InputError("it has no rows.")
    keys = {name_key(name) for name in wanted if not is_number(name)}
    start = 0 if options.skip_rows is not None else _below_titles([cells for _, cells in rows], keys)
    line, first = rows[start]
    body = [cells for _, cells in rows[start + 1 :]]
    named = options.header
    if named is None:
        named = not keys.isdisjoint(map(name_key, first)) or _is_header(line, first, body, bool(wanted) and not keys)
    width = max(len(first), _usual_width(body))
    if named:
        if len(first) + 1 == width and any(not is_blank(cells[width - 1 :]) for cells in body):
            first = ["", *first]  # R leaves the row names out of the header
        line += 1 + sum(cell.count("\n") for cell in first)
        if len(body) > 2 and _is_units(body[0], body[1:]):
            warn(f"Line {rows[start + 1][0]} holds units or a second header, and is not read as a row.")
            line = rows[start + 1][0] + 1
    elif _stands_apart(rows[:start], line):
        warn(f"The lines above line {line} are taken as a title. If they are rows, set `skip_rows` to 0.")
    elif start and _is_header(*rows[0], [first, *body], numbered=False):
        raise InputError(f"line {rows[0][0]} may be a title or a row. Set `skip_rows` to {line - 1} or to 0.")
    else:
        line = skipped + 1
    body = body if named else [first, *body]
    decimal = options.decimal or decimal_mark((cell for cells in body for cell in cells[:200]), delimiter)
    return Layout(first if named else None, width, line, decimal)


def gather(rows: Iterable[Row], layout: Layout, keep_blank: bool = False) -> pa.Table:
    """The rows of data as columns of text."""
    short: list[int] = []

    def fitted(line: int, cells: list[str]) -> list[str]:
        if len(cells) < layout.width and not is_blank(cells):
            short.append(line)
        elif not is_blank(cells[layout.width :]):
            raise InputError(
                f"line {line} has {len(cells)} cells, but the table has {layout.width} columns. "
                "Put quotes around a cell that holds the delimiter, or set `delimiter` or `skip_rows`."
            )
        return _padded(cells, layout.width)

    def is_row(cells: list[str]) -> bool:
        return (keep_blank or len(cells) == layout.width or not is_blank(cells)) and cells != ["```"]

    body = (fitted(line, cells) for line, cells in rows if line >= layout.first_line and is_row(cells))
    batches = []
    while batch := list(islice(body, 1 + 2**20 // layout.width)):
        columns = [pa.array(cells, pa.string()) for cells in zip(*batch, strict=True)]
        batches.append(pa.record_batch(columns, layout.names))
    if short:
        warn(f"{len(short):,} rows have too few cells, the first on line {short[0]}. Their last cells count as empty.")
    return pa.Table.from_batches(batches, pa.schema(dict.fromkeys(layout.names, pa.string())))


def empty_rows(cells: pa.Table) -> np.ndarray:
    empty = np.ones(len(cells), dtype=bool)
    for column in cells.columns:
        if empty.any():
            is_text = column.type == pa.string()
            empty &= (pc.equal(pc.utf8_trim_whitespace(column), "") if is_text else column.is_null()).to_numpy()
    return empty


def finish(cells: pa.Table, layout: Layout, options: FileOptions, **details: object) -> Table:
    """Without empty rows, a row of totals, or margins: columns that have neither a name nor a value."""
    if layout.width > 1 and (empty := empty_rows(cells)).any():  # in a single column, "" is written on purpose
        cells = cells.filter(~empty)
        if empty.argmax() < len(cells):
            warn(f"Rows with only empty cells are skipped, and get no row number: {empty.sum():,} of them.")
    if not cells:
        raise InputError("it has no rows below the header.")
    margins = [
        name
        for name, written in zip(layout.names, _padded(layout.header or [], layout.width), strict=True)
        if not written.strip()
        and cells[name].type == pa.string()
        and pc.max(pc.binary_length(cells[name])).as_py() == 0
    ]
    if layout.header is None:  # the columns' numbers must not shift
        margins = [name for name in margins if name == layout.names[-1] and layout.width > 2]
    cells = cells.drop_columns(margins)
    if _ends_with_totals(cells):
        warn("The last row holds totals, and is not read as a row.")
        cells = cells.slice(0, len(cells) - 1)
    details |= {"header": layout.header is not None, "first_line": layout.first_line, "decimal": layout.decimal}
    return Table(cells, layout.decimal, options.day_first, details)


def _padded(cells: list[str], width: int) -> list[str]:
    return cells[:width] + [""] * (width - len(cells))


def _usual_width(rows: list[list[str]]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0] if rows else 0


def _below_titles(rows: list[list[str]], keys: set[str]) -> int:
    """The first row that has a cell in most of the columns in use, or that names a wanted column below emptier rows."""
    counts = Counter(column for cells in rows for column, cell in enumerate(cells) if cell.strip())
    used = sorted(column for column, count in counts.items() if 2 * count >= len(rows))
    needed = used[1:] or used  # the first may be an index with no name
    candidates = rows[:TITLE_ROWS]
    fullness = [sum(bool(cell.strip()) for cell in cells) for cells in candidates]
    for position, cells in enumerate(candidates):
        is_fullest = fullness[position] > max([len(used) // 2, *fullness[:position]])
        if is_fullest and not keys.isdisjoint(map(name_key, cells)):
            return position
    for position, cells in enumerate(candidates):
        if sum(column < len(cells) and bool(cells[column].strip()) for column in needed) >= 0.75 * len(needed):
            return position
    return 0


def _stands_apart(above: list[Row], line: int) -> bool:
    """Without a header, a line is a title only if it has one cell, and that is all or an empty line follows."""
    if not above or not all(is_blank(cells[1:]) for _, cells in above):
        return False
    return above[-1][0] < line - 1 or all(len(cells) == 1 for _, cells in above)


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def _above_values(first: list[str], body: list[list[str]]) -> list[str]:
    """The cells of `first` that stand above a column of numbers or dates."""
    above = []
    for cell, column in zip(first, zip_longest(*body[:30], fillvalue=""), strict=False):
        values = [value for value in column if not is_missing(value)]
        if values and not is_missing(cell) and sum(map(_is_value, values)) > 0.8 * len(values):
            above.append(cell)
    return above


def _is_header(line: int, first: list[str], body: list[list[str]], numbered: bool) -> bool:
    """`numbered`: the caller knows the columns by position, so a line that might be either must not be guessed at."""
    digits = [cell.strip() for cell in first if is_number(cell)]
    counting = [str(number) for number in range(len(digits))]
    if len(digits) > 2 and digits == counting and any("." in cell for cells in body for cell in cells):
        return True  # pandas' default names
    if above := _above_values(first, body):
        return 2 * sum(map(_is_value, above)) < len(above)
    below = {fold(cell) for cells in body for cell in cells} - {""}
    for cell, column in zip(first, zip_longest(*body, fillvalue=""), strict=False):
        if len(cell) > _LONGEST_NAME or _is_value(cell) or fold(cell) in below or cell in column:
            return False
    if numbered and _USUAL_NAMES.isdisjoint(map(fold, first)):
        if any(len(cell.split()) > 4 or cell.endswith((".", "!")) for cell in first):
            return False
        raise InputError(f"line {line} may be a header or a row: {', '.join(first[:5])}. Set `header`.")
    return True


def _is_units(row: list[str], body: list[list[str]]) -> bool:
    if {cell.strip() for cell in row} == {"", "-"}:
        return True
    above = _above_values(row, body)
    return len(above) > 0 and not any(map(_is_value, row)) and not any(char.isdigit() for char in above[0][:1])


def _ends_with_totals(cells: pa.Table) -> bool:
    last = [(column, str(value)) for column in cells.columns if (value := column[-1].as_py()) not in (None, "")]
    if len(last) < 2 or not _TOTAL.fullmatch(fold(last[0][1])) or not all(is_number(cell) for _, cell in last[1:]):
        return False
    return pc.sum(pc.equal(*last[0])).as_py() == 1
