"""CSV, TSV and their relatives.

Python's `csv` module is strict about quotes and knows line numbers, so it reads the top of every file and the whole
of a small or irregular one. Arrow reads the large, regular ones.
"""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sslgraph.core.errors import InputError
from sslgraph.io.cells import MISSING, is_missing
from sslgraph.io.layout import TOP_ROWS, Layout, Row, empty_rows, find_layout, finish, gather, is_blank
from sslgraph.io.options import FileOptions
from sslgraph.io.source import Bytes, as_one_string, plain_suffix, read_utf8
from sslgraph.io.table import Table, is_id_name, name_key, position_of

LARGE_BYTES = 1 << 18
_DELIMITERS = "\t;|,"  # the comma is last, since it is the likeliest to stand inside a cell
_DECLARATION = re.compile(rb"(?:\xef\xbb\xbf)?sep=([\t;|,])[\r\n]")  # Excel's first line


def read_delimited(
    path: Path, options: FileOptions, wanted: Collection[str] = (), *, verbatim: bool = False, keep_blank: bool = False
) -> Table:
    """`wanted` columns and ids keep their spelling, and with `verbatim` all do. Others may arrive as floats."""
    data = read_utf8(path, options.encoding)
    if declared := _DECLARATION.match(data):
        implied = {"delimiter": declared[1].decode(), "skip_rows": 1}
        options = options.model_copy(update=implied | options.model_dump(exclude_none=True))
    if options.format == "edges":
        data = _without_comments(data)
    csv.field_size_limit(2**31 - 1)
    spaces = plain_suffix(path) not in (".csv", ".tsv") or options.format == "edges"
    delimiter = options.delimiter or _find_delimiter(data, wanted, spaces)
    is_tsv = delimiter == "\t" and plain_suffix(path) != ".csv"
    quotes = _quotes_enclose(data, delimiter, is_tsv) if options.quotes is None else options.quotes
    top = list(islice(_rows(data, delimiter, quotes), TOP_ROWS + (options.skip_rows or 0)))
    layout = find_layout(top, options, wanted, delimiter)
    cells = None
    if len(data) > LARGE_BYTES and not keep_blank and (not quotes or _well_quoted(data, delimiter, padded=False)):
        floats = [] if verbatim else _float_columns(top, layout, wanted)
        cells = _read_regular(data, delimiter, quotes, layout, floats)
        if floats and not cells:
            cells = _read_regular(data, delimiter, quotes, layout, [])
    cells = cells or gather(_rows(data, delimiter, quotes), layout, keep_blank)
    return finish(cells, layout, options, delimiter=delimiter, quotes=quotes)


def _without_comments(data: Bytes) -> Bytes:
    """Lines that begin with "# " or "%" are emptied, so that the others keep their numbers."""
    if data.find(b"#") < 0 and data.find(b"%") < 0:
        return data
    return re.sub(rb"(?m)^(?:\xef\xbb\xbf)?(?:#(?:[ \t#][^\r\n]*|(?=\r?$))|%[^\r\n]*)", b"", data)


def _lines(data: Bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BufferedReader(pa.BufferReader(data)), encoding="utf-8-sig", newline=None)


def _reader(lines: Iterable[str], delimiter: str, quotes: bool, strict: bool) -> Any:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(
        lines,
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )


def _rows(data: Bytes, delimiter: str, quotes: bool) -> Iterator[Row]:
    lines = _lines(data)
    if quotes and delimiter != " ":  # the csv module allows spaces before a quoted cell, but not after one
        padding = re.compile(rf'" +(?={re.escape(delimiter)}|$)')
        lines = (padding.sub('"', line) if line.count('"') == 2 else line for line in lines)
    reader = _reader(lines, delimiter, quotes, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"line {line} has a quote that is not closed at the end of its cell. "
            "Correct it, or set `quotes` to false if quotes are plain text in this file."
        ) from None


def _find_delimiter(data: Bytes, wanted: Collection[str], spaces: bool) -> str:
    """The one that gives the most rows the same number of cells."""
    lines = [line for line in islice(_lines(data), TOP_ROWS) if line.strip()]
    if lines and name_key(lines[0]) in map(name_key, wanted):  # one column, whatever its texts hold
        return "\t"

    def agreement(delimiter: str) -> float:
        widths = Counter(map(len, _reader(lines, delimiter, quotes=delimiter != "\t", strict=False)))
        width = max(widths, key=lambda width: (widths[width], width), default=0)
        return widths[width] / widths.total() if width > 1 else 0

    shares = {delimiter: agreement(delimiter) for delimiter in _DELIMITERS}
    if any(shares.values()):
        return max(shares, key=lambda delimiter: shares[delimiter])
    if spaces and agreement(" ") > 0.6:
        return " "
    # Most lines have one cell. They are short rows if the first has the most, and otherwise whole texts.
    for delimiter in _DELIMITERS:
        if lines and lines[0].count(delimiter) >= max(1, *(line.count(delimiter) for line in lines)):
            return delimiter
    return "\t"


def _well_quoted(data: Bytes, delimiter: str, *, padded: bool = True, line_breaks: bool = True) -> bool:
    """Whether every cell that begins with a quote ends with one, as RFC 4180 has it."""
    last_quote = data.rfind(b'"')
    if last_quote < 0:
        return True
    start = len(codecs.BOM_UTF8) if data[:3] == codecs.BOM_UTF8 else 0
    end = data.find(b"\n", last_quote)
    text = as_one_string(memoryview(data)[start : len(data) if end < 0 else end])
    stop, pad = rf"\x{ord(delimiter):02x}\r\n", " *" if padded else ""
    inside = '[^"]' if line_breaks else r'[^"\r\n]'
    cell = rf'(?:{pad}"(?:{inside}|"")*"{pad}| *(?:[^" {stop}][^{stop}]*)?)'
    return pc.match_substring_regex(text, rf"\A{cell}(?:[{stop}]{cell})*\z")[0].as_py()


def _quotes_enclose(data: Bytes, delimiter: str, is_tsv: bool) -> bool:
    """Quotes are plain text where they do not pair up and every line is a whole row without them.

    TSV writers seldom quote, so there two stray quotes that happen to pair up across lines count as text too.
    """
    if _well_quoted(data, delimiter, line_breaks=not is_tsv):
        return True
    widths = (len(cells) for _, cells in _rows(data, delimiter, quotes=False) if not is_blank(cells))
    below_titles = set(dropwhile(lambda width: width == 1, widths))
    return len(below_titles) > 1


def _float_columns(top: list[Row], layout: Layout, wanted: Collection[str]) -> list[str]:
    plain = re.compile(rf"-?(0|[1-9]\d{{0,8}})([{layout.decimal}]\d+)?([eE][+-]?\d+)?").fullmatch
    rows = [cells for line, cells in top if line >= layout.first_line and len(cells) == layout.width]
    keys, positions = set(map(name_key, wanted)), {position_of(name, layout.width) for name in wanted}
    return [
        name
        for position, (name, column) in enumerate(zip(layout.names, zip(*rows[:50], strict=True), strict=False))
        if not (position in positions or name_key(name) in keys or is_id_name(name))
        and any(map(plain, column))
        and all(plain(cell) or is_missing(cell) for cell in column)
    ]


def _read_regular(data: Bytes, delimiter: str, quotes: bool, layout: Layout, floats: list[str]) -> pa.Table | None:
    """None if a row has another length, or a cell in `floats` is no number."""
    reading = pyarrow.csv.ReadOptions(skip_rows=layout.first_line - 1, column_names=layout.names, block_size=1 << 22)
    parsing = pyarrow.csv.ParseOptions(
        delimiter=delimiter,
        quote_char=quotes and '"',
        newlines_in_values=quotes and not _well_quoted(data, delimiter, line_breaks=False),
    )
    converting = pyarrow.csv.ConvertOptions(
        check_utf8=False,
        column_types=dict.fromkeys(layout.names, pa.string()) | dict.fromkeys(floats, pa.float64()),
        null_values=[spell(word) for word in MISSING for spell in (str.lower, str.upper, str.title)],
        decimal_point=layout.decimal,
    )
    try:
        cells = pyarrow.csv.read_csv(pa.BufferReader(data), reading, parsing, converting)
    except pa.ArrowInvalid:
        return None
    return None if floats and empty_rows(cells).any() else cells  # as floats, a row of NA looks like an empty one
