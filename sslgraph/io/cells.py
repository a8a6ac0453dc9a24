"""What the text in a cell means: a missing value, a number, a date, or a word in one of several spellings."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from sslgraph.core.errors import InputError

PLACEHOLDERS = ("?", "na", "n/a", "n.a.", "<na>", "#n/a", "nan", "null", "\\n", "-", "--", "–", "—", ".")
MISSING = ("", *PLACEHOLDERS, "none", "nat", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
"""In a column of numbers or dates, in any letter case."""

_SIGNED = r"[+-]?(?:(?:[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}}|\d+)(?:{mark}\d*)?|{mark}\d+)(?:[eE][+-]?\d+)?"
_NUMBER = {".": _SIGNED.format(group="[,' ]", mark=r"\."), ",": _SIGNED.format(group="[.' ]", mark=",")}
_RESPELLINGS = [("[−–]", "-"), (r"\s*\p{Sc}\s*", ""), ("’", "'"), (r"^\((.*)\)$", r"-\1"), (r"^(.*\d)-$", r"-\1")]
_UNIT = r"\d ?(?P<unit>[^\d\s.,]{1,8})$"

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)[-/.](?:\d{4}|\d\d)\b")
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"
_DATE = re.compile(
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d{{4}}-\d\d|{_DAY_AND_MONTH.pattern}"
    rf"|(?:[a-z]{{3,9}},? )?(?:\d\d?[ -]{_MONTH}|{_MONTH}(?: \d\d?)?),?[ -]\d{{2,4}})"
    rf"(?:,?[ t]{_TIME} ?(?:z|utc|gmt|[+-][\d:]{{2,5}})?)?|{_TIME}",
    re.IGNORECASE,
)


def fold(text: str) -> str:
    """One spelling for texts that differ only in letter case, spacing or Unicode form, and for 12 and 12.0."""
    return whole(" ".join(unicodedata.normalize("NFKC", text).casefold().replace("\0", "").split()))


def whole(text: str) -> str:
    """Programs write 12 as 12.0 once a column has a gap."""
    return text.partition(".")[0] if text.endswith("0") and re.fullmatch(r"-?\d+\.0+", text) else text


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def is_number(cell: str) -> bool:
    return any(re.fullmatch(pattern, cell.strip()) for pattern in _NUMBER.values())


def is_date(cell: str) -> bool:
    return _DATE.fullmatch(cell.strip()) is not None


def holds_text(column: pa.ChunkedArray) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def as_text(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    """In one piece, with "" for an empty cell."""
    text = column.cast(pa.large_string()).fill_null("")
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def distinct(column: pa.ChunkedArray) -> tuple[np.ndarray, list[str]]:
    """Each row's position among the column's different values, and those as text. An empty cell is ""."""
    encoded = as_text(column).dictionary_encode()
    return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()


def decimal_mark(cells: Iterable[str], delimiter: str | None) -> str:
    """The mark that most of a table's numbers agree on."""
    marked = [cell.strip() for cell in cells if len(cell) < 40 and ("," in cell or "." in cell)]
    point, comma = ({cell for cell in marked if re.fullmatch(_NUMBER[mark], cell)} for mark in ".,")
    if point != comma:
        return "," if len(comma) > len(point) else "."
    unclear = [cell for cell in sorted(point) if delimiter != "," and ("," in cell or delimiter == ";")]
    if unclear:
        raise InputError(f"{unclear[0]} may have a decimal mark or a thousands mark. Set `decimal` to '.' or ','.")
    return "."


def filled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The column with every kind of missing value as null."""
    if holds_text(column):
        column = pc.utf8_trim_whitespace(column)
        return pc.if_else(pc.is_in(pc.ascii_lower(column), pa.array(MISSING, column.type)), None, column)
    return pc.if_else(pc.is_nan(column), None, column) if pa.types.is_floating(column.type) else column


def numbers(column: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray:
    """The column in a type of number, with null where a cell holds none."""
    if not holds_text(column):
        return column if pa.types.is_floating(column.type) else column.cast(pa.float64(), safe=False)
    text = filled(column)
    if decimal == ".":
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.float64())
    text = pc.utf8_normalize(text, "NFKC")
    for pattern, replacement in _RESPELLINGS:
        text = pc.replace_substring_regex(text, pattern, replacement)
    units = pc.struct_field(pc.extract_regex(text[:1000], _UNIT), "unit").drop_null().to_pylist()
    if len(set(units)) == 1 and 2 * len(units) > len(text[:1000].drop_null()):  # as in 12 kg or 5%
        text = pc.replace_substring_regex(text, f" ?{re.escape(units[0])}$", "")
    fits = {mark: pc.match_substring_regex(text, f"^{pattern}$") for mark, pattern in _NUMBER.items()}
    mark = max(fits, key=lambda mark: (pc.sum(fits[mark]).as_py() or 0, mark == decimal))
    text = pc.replace_substring_regex(pc.if_else(fits[mark], text, None), rf"[^\deE+\-{mark}]", "")
    return pc.replace_substring(text, ",", ".").cast(pa.float64())


def day_comes_first(column: pa.ChunkedArray) -> bool | None:
    """The order in dates like 31/01/2024, or None if the column does not show it."""
    if not holds_text(column):
        return None
    column = column.filter(pc.match_substring_regex(column, rf"^\s*{_DAY_AND_MONTH.pattern}"))
    parts = [match.groups() for text in distinct(column)[1] if (match := _DAY_AND_MONTH.match(text.strip()))]
    day_first = any(int(first) > 12 or mark == "." for first, mark, _ in parts)
    month_first = any(int(second) > 12 for _, _, second in parts)
    return day_first if day_first != month_first else None


def days(column: pa.ChunkedArray, name: str, day_first: bool | None) -> pa.ChunkedArray:
    """Days since 1970, with NaN where a cell holds no date."""
    if holds_text(column):
        for zone in None, "UTC":
            with suppress(pa.ArrowInvalid):  # Arrow takes ISO 8601 only, and is much faster
                filled(column[:1000]).cast(pa.timestamp("us", zone))  # it would go on past a failure
                column = filled(column).cast(pa.timestamp("us", zone))
                break
    if pa.types.is_timestamp(column.type):
        return pa.chunked_array([_since_1970(pd.to_datetime(column.to_pandas(), utc=True))])
    codes, texts = distinct(column)
    spelled = [_month_first(text.strip(), name, day_first) if is_date(text) else None for text in texts]
    dates = pd.Series(spelled, dtype=object).str.replace(rf"^(?={_TIME}$)", "1970-01-01 ", regex=True, case=False)
    values = np.full(len(dates), np.nan)
    if dates.notna().any():
        for spelling in guess_datetime_format(dates.dropna().iloc[0]) or "mixed", "mixed":  # one is 100 times faster
            left = np.isnan(values)
            values[left] = _since_1970(pd.to_datetime(dates[left], format=spelling, utc=True, errors="coerce"))
    return pa.chunked_array([values[codes]])


def _month_first(date: str, column_name: str, day_first: bool | None) -> str | None:
    """In the order that pandas assumes. None if the month is impossible, where pandas would swap it with the day."""
    if not (parts := _DAY_AND_MONTH.match(date)):
        return date
    if day_first is None:
        raise InputError(f"In column {column_name!r}, {date} may begin with the day or the month. Set `day_first`.")
    month, day = (parts[3], parts[1]) if day_first else (parts[1], parts[3])
    return f"{month}/{day}/{date[parts.end(3) + 1 :]}" if int(month) <= 12 else None


def _since_1970(moments: pd.Series) -> np.ndarray:
    return (moments.dt.tz_localize(None).to_numpy("datetime64[ms]") - np.datetime64(0, "ms")) / np.timedelta64(1, "D")
