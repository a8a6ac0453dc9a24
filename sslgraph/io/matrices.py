"""Files that hold a matrix: NumPy, SciPy, svmlight and Matrix Market."""

import codecs
import io
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from sslgraph.core.errors import InputError, warn
from sslgraph.core.features import float_type
from sslgraph.core.partitioned import later, part_rows, stack
from sslgraph.io.source import read_utf8, reading
from sslgraph.io.table import listing

MAX_SPARSE_SIDE = 1 << 26
"""A few bytes of text can claim any shape, and memory is spent on each column. Hashed features have up to 2**24."""
_FEW_ROWS = 1 << 20
_LABEL_ARRAYS = ("y", "labels")
_ID_ARRAYS = ("ids", "id")


def read_npy(path: Path) -> np.ndarray:
    with reading(path):
        try:
            return np.lib.format.open_memmap(path, mode="r")
        except ValueError as error:
            if "Python objects" in str(error):
                raise InputError(
                    "it holds pickled objects, which are unsafe to load. Save numbers or strings."
                ) from None
            raise


def read_npy_on_workers(path: Path) -> Any:
    """A Dask array whose parts the workers read from `path` themselves."""
    X = read_npy(path)
    if X.ndim != 2 or X.size == 0:
        return X  # for the usual check to refuse
    step = part_rows(X.shape, float_type(X.dtype))
    starts = range(0, len(X), step)
    parts = [later(_npy_rows, [], path, start, start + step) for start in starts]
    return stack(parts, (min(step, len(X) - start) for start in starts), X.shape[1], X.dtype)


def _npy_rows(path: Path, start: int, stop: int) -> np.ndarray:
    if not path.exists():
        raise InputError(f"A worker cannot find {path}. Every worker needs the file under this path.")
    return np.array(read_npy(path)[start:stop], order="C")


def read_npz(path: Path) -> tuple[Any, np.ndarray | None, np.ndarray | None]:
    """A sparse matrix that SciPy saved, or a dense one. Then the labels and the ids, if they lie beside it."""
    with np.load(path, allow_pickle=False) as arrays:
        if "format" in arrays:
            return sp.load_npz(path), None, None
        labels = next((arrays[name] for name in _LABEL_ARRAYS if name in arrays), None)
        ids = next((arrays[name] for name in _ID_ARRAYS if name in arrays), None)
        names = ["X"] if "X" in arrays else [name for name in arrays if name not in _LABEL_ARRAYS + _ID_ARRAYS]
        if len(names) != 1:
            raise InputError(
                f"it holds the arrays {listing(arrays)}. Name the features `X`, and any others `y` and `ids`."
            )
        X = arrays[names[0]]
    if any(values is not None and values.shape[:1] != X.shape[:1] for values in (labels, ids)):
        raise InputError(f"its features have the shape {X.shape}, but it has not one label or id for each row.")
    return X, labels, ids


def read_svmlight(
    path: Path, encoding: str | None, first_index: int | None = None, n_features: int | None = None
) -> tuple[sp.csr_array, np.ndarray, int]:
    """The features, the labels, and the feature number that became column 0.

    With a training file's `first_index` and `n_features`, the columns line up with that file's.
    """
    text = _plain_lines(path, encoding)
    if (parsed := _parse_svmlight(text)) is None:
        number, line = _first_bad_line(text.split(b"\n"))
        raise InputError(f"line {number} is not a label followed by index:value pairs in rising order: {line[:60]!r}")
    X, labels = sp.csr_array(parsed[0]), parsed[1]
    if X.nnz == 0 and n_features is None:
        raise InputError("it has no features.")
    _check_side(X.shape[1])
    if first_index is None:
        first_index = int(not (X.indices == 0).any())
    if n_features is not None:
        if n_new := np.count_nonzero((X.indices < first_index) | (X.indices >= first_index + n_features)):
            warn(f"{path.name} has {n_new:,} values in features that the model has never seen. They are left out.")
        X.resize(X.shape[0], first_index + n_features)
    return X[:, first_index:], labels, first_index


def read_matrix_market(path: Path, encoding: str | None) -> Any:
    from scipy.io import mminfo, mmread

    text = _plain_lines(path, encoding).rstrip() + b"\n"
    if b"\0" in text:
        raise InputError("it is not text.")
    n_rows, n_columns, n_entries, *_ = mminfo(io.BytesIO(text))
    if n_entries > len(text):
        raise InputError(f"it announces {n_entries:,} entries but is too short for them. Is it cut off?")
    if n_rows > max(_FEW_ROWS, 10 * n_entries):
        raise InputError(f"it announces {n_rows:,} rows, but has only {n_entries:,} entries.")
    _check_side(max(n_rows, n_columns))
    return mmread(io.BytesIO(text))


def _plain_lines(path: Path, encoding: str | None) -> bytes:
    text = bytes(read_utf8(path, encoding)).removeprefix(codecs.BOM_UTF8)
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _first_bad_line(lines: list[bytes]) -> tuple[int, str]:
    """Halving, since the parser does not say where it failed."""
    low, high = 0, len(lines)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if _parse_svmlight(b"\n".join(lines[low:middle])) is None else (middle, high)
    return low + 1, lines[low].decode()


def _parse_svmlight(text: bytes) -> tuple[Any, np.ndarray] | None:
    from sklearn.datasets import load_svmlight_file

    try:
        return load_svmlight_file(io.BytesIO(text), zero_based=True)
    except (ValueError, OverflowError, IndexError):
        return None


def _check_side(length: int) -> None:
    if length > MAX_SPARSE_SIDE:
        raise InputError(f"it numbers its features or nodes up to {length:,}, but the limit is {MAX_SPARSE_SIDE:,}.")
