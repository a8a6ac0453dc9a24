"""From a path to bytes or text, and from a library's failure to a message that names the file."""

import bz2
import gzip
import json
import lzma
import mmap
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from sslgraph.core.errors import InputError
from sslgraph.io.options import Format

Bytes = bytes | bytearray | mmap.mmap

UNPACKED_BYTES = 1 << 28
UNPACKED_RATIO = 200
"""A packed file may grow to either of these. Tables seldom shrink to less than a twentieth."""

_SUFFIXES: dict[Format, tuple[str, ...]] = {
    "parquet": (".parquet", ".pq"),
    "xlsx": (".xlsx", ".xlsm", ".xls", ".ods"),
    "jsonl": (".jsonl", ".ndjson", ".json"),
    "npy": (".npy",),
    "npz": (".npz",),
    "svmlight": (".svm", ".svmlight", ".libsvm"),
    "edges": (".edges", ".edgelist", ".el"),
    "mtx": (".mtx",),
}


def _open_zip(file: IO[bytes]) -> IO[bytes]:
    with zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise InputError(f"it holds {len(names)} files. Unpack the one that you mean.")
        return archive.open(names[0])


_UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda file: pa.input_stream(file, compression="zstd"),
    ".zip": _open_zip,
}


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Put the file's name before any error. Parsers raise all kinds of exceptions on damaged files."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if not (path.is_file() or path.is_dir()):  # files are opened more than once
        raise InputError(f"{path} is a pipe or a device. Save its contents as a file first.")
    try:
        yield
    except InputError as error:
        if str(error).startswith((f"{path.name}: ", f"{path.name} cannot")):
            raise
        raise InputError(f"{path.name}: {error}") from None
    except (MemoryError, Warning):
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"{path.name} cannot be read: {reason or type(error).__name__}") from error


def plain_suffix(path: Path) -> str:
    """`.csv` for `a.CSV.gz`."""
    return (path.with_suffix("") if is_packed(path) else path).suffix.lower()


def format_by_name(path: Path) -> Format | None:
    if path.is_dir():
        return "parquet"
    return next((name for name, suffixes in _SUFFIXES.items() if plain_suffix(path) in suffixes), None)


def unpacked(path: Path, file: IO[bytes]) -> IO[bytes]:
    return _UNPACKERS[path.suffix.lower()](file) if is_packed(path) else file


def is_packed(path: Path) -> bool:
    return path.suffix.lower() in _UNPACKERS


def check_growth(packed_size: int, size: int) -> None:
    if size > max(UNPACKED_BYTES, UNPACKED_RATIO * packed_size):
        raise InputError(
            f"it unpacks to over {UNPACKED_BYTES >> 20} MiB and over {UNPACKED_RATIO} times its size, which is the "
            "limit. If that is meant, save it as plain text."
        )


def read_bytes(path: Path) -> Bytes:
    """A plain file is mapped, not copied."""
    with path.open("rb") as file:
        if not is_packed(path) and path.stat().st_size:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        data, stream = bytearray(), unpacked(path, file)
        while piece := stream.read(1 << 24):
            data += piece
            check_growth(file.tell(), len(data))
        return data


def read_utf8(path: Path, encoding: str | None = None) -> Bytes:
    """The text of a file in `encoding`, or else in one of Unicode's, as UTF-8. A byte-order mark may remain."""
    data = read_bytes(path)
    encoding = encoding or json.detect_encoding(bytes(data[:4]))
    if encoding in ("utf-8", "utf-8-sig"):
        with suppress(pa.ArrowInvalid):
            as_one_string(data).validate(full=True)  # decoding would copy it twice
            return data
    try:
        return str(data, encoding).encode()
    except UnicodeError as error:
        line = data[: getattr(error, "start", 0)].count(b"\n") + 1
        raise InputError(
            f"line {line} is not {encoding.removesuffix('-sig')} text. Save the file as UTF-8, or set `encoding`, "
            "which is cp1252 for most files from Windows. If it is not text at all, set `format`."
        ) from None


def as_one_string(data: Bytes | memoryview) -> pa.Array:
    """A view for Arrow's string functions."""
    offsets = pa.array([0, len(data)], pa.int64()).buffers()[1]
    return pa.Array.from_buffers(pa.large_string(), 1, [None, offsets, pa.py_buffer(data)])
