"""From a path to bytes or text, and from a library's failure to a message that names the file."""

import bz2
import gzip
import lzma
import mmap
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from sslgraph.core.errors import InputError, warn
from sslgraph.io.options import Format

Bytes = bytes | mmap.mmap

_SUFFIXES: dict[Format, tuple[str, ...]] = {
    "parquet": (".parquet", ".pq"),
    "xlsx": (".xlsx", ".xlsm", ".xls", ".ods"),
    "npy": (".npy",),
    "npz": (".npz",),
    "svmlight": (".svm", ".svmlight", ".libsvm"),
    "edges": (".edges", ".edgelist", ".el"),
    "mtx": (".mtx",),
}
_ENCODINGS = [
    *(f"cp{page}" for page in (*range(1250, 1257), 874, 932, 949)),
    *("gb18030", "big5", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
]
_FOREIGN_CELL = re.compile(rb"(?<![^,;\t\r\n])[^,;\t\r\n\x80-\xff]*+[\x80-\xff][^,;\t\r\n]*")


def _open_zip(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise InputError(f"it holds {len(names)} files. Unpack the one that you mean.")
        return archive.open(names[0])


_UNPACKERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
    ".zip": _open_zip,
}


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Put the file's name before any error. Parsers raise all kinds of exceptions on damaged files."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    try:
        yield
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    except (MemoryError, Warning):
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"{path.name} cannot be read: {reason or type(error).__name__}") from error


def plain_suffix(path: Path) -> str:
    """`.csv` for `a.CSV.gz`."""
    return (path.with_suffix("") if path.suffix.lower() in _UNPACKERS else path).suffix.lower()


def format_by_name(path: Path) -> Format | None:
    return next((name for name, suffixes in _SUFFIXES.items() if plain_suffix(path) in suffixes), None)


def open_bytes(path: Path) -> IO[bytes]:
    return _UNPACKERS.get(path.suffix.lower(), lambda path: path.open("rb"))(path)


def read_utf8(path: Path, encoding: str | None = None) -> tuple[Bytes, str]:
    """The file's text as UTF-8, and the encoding that it was in. A plain UTF-8 file is mapped, not copied."""
    with open_bytes(path) as file:
        mappable = path.suffix.lower() not in _UNPACKERS and path.stat().st_size > 0
        data: Bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if mappable else file.read()
    wide = data[:2] in (b"\xff\xfe", b"\xfe\xff") or data[:64].count(0) > 8
    if encoding is None and not wide:
        with suppress(pa.ArrowInvalid):
            as_one_string(data).validate(full=True)
            return data, "utf-8"
    if encoding is None:
        import chardet  # slow to load, and seldom needed

        # Numbers and English cells would only dilute the evidence.
        sample = data[:4096] if wide else b" ".join(cell[0] for cell in islice(_FOREIGN_CELL.finditer(data), 2000))
        encoding = chardet.detect(sample, prefer_superset=True, include_encodings=_ENCODINGS)["encoding"]
        if encoding is None or (not wide and data.find(b"\0") >= 0):
            raise InputError("it is not text. Set `format`, or `encoding` if it is text after all.")
        if not wide:
            warn(f"{path.name} is not UTF-8, and was read as {encoding}. If letters look wrong, set `encoding`.")
    try:
        return str(data, encoding).encode(), encoding
    except UnicodeError as error:
        raise InputError(f"it is not {encoding} text ({error}). Set `encoding`.") from None


def as_one_string(data: Bytes | memoryview) -> pa.Array:
    """A view for Arrow's string functions."""
    offsets = pa.array([0, len(data)], pa.int64()).buffers()[1]
    return pa.Array.from_buffers(pa.large_string(), 1, [None, offsets, pa.py_buffer(data)])
