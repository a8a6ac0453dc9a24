"""Features that are mapped from a file, so that the system can drop their pages and read them again."""

import mmap
from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import Any

import numpy as np

_BLOCK_VALUES = 1 << 22


def file_map(array: Any) -> mmap.mmap | None:
    """The read-only map that `array` is a view of, if any."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return array.base if array.mode == "r" else None
        array = array.base
    return None


def release_pages(array: Any) -> None:
    """Say that a mapped array will not be read for a while. Its pages go back to being the system's file cache."""
    if (pages := file_map(array)) is not None and hasattr(mmap, "MADV_DONTNEED"):
        pages.madvise(mmap.MADV_DONTNEED)


def row_blocks(X: Any) -> Iterator[np.ndarray]:
    step = max(1, _BLOCK_VALUES // X.shape[1])
    for start in range(0, X.shape[0], step):
        yield X[start : start + step]
        release_pages(X)


def spool(X: Any, dtype: Any) -> np.ndarray:
    """`X` in C order and of this type, in a temporary file that lasts as long as the result."""
    with TemporaryFile(prefix="sslgraph-") as file:
        for block in row_blocks(X):
            file.write(np.ascontiguousarray(block, dtype).data)
        file.flush()
        return np.asarray(np.memmap(file, dtype, "r", shape=X.shape))
