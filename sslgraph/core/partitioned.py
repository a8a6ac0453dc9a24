"""A dense matrix whose rows lie in parts on Dask's workers.

Code sends a function to the parts, or gathers the few rows that it needs. Tasks are stateless and their results come
back in order, so Dask may redo any of them anywhere without a change in the outcome. A task must be picklable, and
must call kernels through a module's own functions: a pickled kernel would be compiled again.
"""

import pickle
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from sslgraph.core.blas import serial_blas

Lazy: TypeAlias = Any
"""A `dask.delayed` value."""

GATHER_BYTES = 1 << 24
"""Up to this size, fetching rows once is quicker than sending them work again and again."""
_REMEMBERED_BYTES = 1 << 27
_FEWEST_PARTS = 8
_MOST_PART_ROWS = 1 << 19
_PARTS_IN_MEMORY = 24
"""A worker holds its inputs, their rearranged copies and what is in transit, each several times over."""


def is_dask_array(X: Any) -> bool:
    return "dask.array" in sys.modules and isinstance(X, sys.modules["dask.array"].Array)


def later(task: Callable[..., Any], inputs: Sequence[Lazy], *args: Any) -> Lazy:
    """`task(*inputs, *args)` on a worker, with `args` as they are now."""
    import cloudpickle
    from dask import delayed

    # As one opaque buffer, the call is neither searched by Dask nor unpacked by the scheduler.
    call = np.frombuffer(cloudpickle.dumps((task, args)), np.uint8)
    return delayed(_run, pure=False)(call, *inputs)


def compute(values: Iterable[Lazy]) -> list[Any]:
    import dask

    with _large_tasks():
        return list(dask.compute(*values, traverse=False, optimize_graph=False))


def keep(values: Iterable[Any]) -> list[Any]:
    """The same values, held by the cluster once they are made. With no cluster they are made anew for each use."""
    import dask

    with _large_tasks():
        return list(dask.persist(*values, traverse=False) if _client() else values)


class Partitioned:
    """Stands in for a `Matrix`. Its parts stay in the cluster's memory, or on the workers' disks, while it lives."""

    ndim = 2

    def __init__(self, array: Any) -> None:
        """`array` is a Dask array with known chunks."""
        wanted, sizes = part_rows(array.shape, array.dtype), array.chunks[0]
        suits = array.numblocks[1] == 1 and min(sizes) > 0 and wanted <= 4 * np.mean(sizes) and max(sizes) <= 2 * wanted
        self.array = array if suits else array.rechunk((wanted, -1))
        self.shape, self.dtype, self.size = array.shape, array.dtype, array.size
        self.starts = np.cumsum([0, *self.array.chunks[0]])
        self.part_rows = int(max(self.array.chunks[0]))
        self._parts: tuple[Any, list[Lazy]] | None = None
        self._remembered: dict[bytes, np.ndarray] = {}
        self._lock = threading.RLock()

    def __len__(self) -> int:
        return self.shape[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return Partitioned, (self.array,)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        """These rows, brought here, read-only. The latest are remembered, since fits ask for the same few often."""
        rows = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else np.asarray(rows)
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64)
        if rows.ndim == 0:
            return self[rows[None]][0]
        if len(rows) and not -len(self) <= rows.min() <= rows.max() < len(self):
            raise IndexError(f"Some of these rows are not among the {len(self):,} of the matrix.")
        with self._lock:
            found = self._remembered.pop(key := rows.tobytes(), None)
            if found is None:
                found = np.empty((len(rows), self.shape[1]), self.dtype)
                for positions, piece in self.map_parts(_take, rows % len(self)):
                    found[positions] = piece
                found.flags.writeable = False
            self._remembered[key] = found
            while sum(piece.nbytes for piece in self._remembered.values()) > _REMEMBERED_BYTES:
                del self._remembered[next(iter(self._remembered))]
        return found

    def take(self, rows: np.ndarray, axis: Literal[0]) -> np.ndarray:
        return self[rows]

    @property
    def parts(self) -> list[Lazy]:
        from dask.base import get_scheduler

        with self._lock:
            scheduler = get_scheduler()
            if self._parts is None or self._parts[0] != scheduler:
                self._parts = scheduler, list(keep([self.array])[0].to_delayed(optimize_graph=False)[:, 0])
            return self._parts[1]

    def is_few(self, n_rows: int) -> bool:
        return n_rows * self.shape[1] * self.dtype.itemsize <= GATHER_BYTES

    def split(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Lazy, np.ndarray]]:
        """For each part that holds any of `rows`: their positions in `rows`, the part, and their numbers in it."""
        homes = np.searchsorted(self.starts[1:], rows, side="right").astype(np.min_scalar_type(len(self.starts)))
        order, parts = np.argsort(homes, kind="stable").astype(np.int32), self.parts
        for home, positions in enumerate(np.split(order, np.cumsum(np.bincount(homes))[:-1])):
            if len(positions):
                yield positions, parts[home], (rows[positions] - self.starts[home]).astype(np.int32)

    def map_parts(
        self, task: Callable[..., Any], rows: np.ndarray, arguments: Callable[[np.ndarray], Any] = lambda at: ()
    ) -> list[tuple[np.ndarray, Any]]:
        """`at` and `task(part, its rows, *arguments(at))`, for each `rows[at]` that one part holds."""
        pieces = list(self.split(rows))
        results = compute(later(task, [part], local, *arguments(at)) for at, part, local in pieces)
        return [(piece[0], result) for piece, result in zip(pieces, results, strict=True)]

    def fetch(self, rows: np.ndarray) -> Lazy:
        """These rows as one array on some worker. They do not pass through this process."""
        pieces = list(self.split(rows))
        taken = [later(_take, [part], local) for _, part, local in pieces]
        return taken[0] if len(taken) == 1 else later(_interleave, taken, [piece[0] for piece in pieces])

    def transformed(self, task: Callable[[np.ndarray], np.ndarray], n_columns: int) -> Any:
        """The Dask array of `task` of each part."""
        return stack([later(task, [part]) for part in self.parts], np.diff(self.starts), n_columns, self.dtype)


class Arranged(Partitioned):
    """A passing copy of some rows, under their old numbers, in which those that are listed together lie together."""

    def __init__(self, X: Partitioned, rows: np.ndarray) -> None:
        runs = np.array_split(rows, -(-len(rows) // X.part_rows))
        super().__init__(stack([X.fetch(run) for run in runs], list(map(len, runs)), X.shape[1], X.dtype))
        self.shape, self._place = X.shape, np.empty(len(X), np.int32)
        self._place[rows] = np.arange(len(rows))

    def split(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Lazy, np.ndarray]]:
        return super().split(self._place[rows])


def stack(parts: list[Lazy], sizes: Iterable[int], n_columns: int, dtype: Any) -> Any:
    """The Dask array whose chunks of rows are `parts`."""
    import dask.array as da

    shapes = ((int(size), n_columns) for size in sizes)
    return da.concatenate([da.from_delayed(part, shape, dtype) for part, shape in zip(parts, shapes, strict=True)])


def part_rows(shape: tuple[int, int], dtype: Any) -> int:
    """Few parts, since a rearrangement takes a task for each pair of them, but small ones for a worker's memory."""
    import dask

    most = dask.utils.parse_bytes(dask.config.get("array.chunk-size"))
    if client := _client():
        limits = (worker["memory_limit"] for worker in client.scheduler_info(n_workers=-1)["workers"].values())
        most = min([most, *(limit // _PARTS_IN_MEMORY for limit in limits if limit)])
    return max(1, min(-(-shape[0] // _FEWEST_PARTS), _MOST_PART_ROWS, most // (shape[1] * np.dtype(dtype).itemsize)))


def _client() -> Any:
    from dask.base import get_scheduler

    owner = getattr(get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "scheduler_info") else None


def _large_tasks() -> Any:
    """Tasks carry values for each row. The scheduler has to keep them, or a lost task could not be redone."""
    import dask

    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"})


def _run(call: np.ndarray, *inputs: Any) -> Any:
    from sslgraph.core.executor import threads  # which imports this module

    task, args = pickle.loads(call.data)
    with threads(1), serial_blas():  # Dask gives each task one thread
        return task(*map(_for_kernels, inputs), *args)


def _for_kernels(value: Any) -> Any:
    """An array that came from another worker may start at any byte, and a user's chunk may have any order."""
    if isinstance(value, tuple):
        return tuple(map(_for_kernels, value))
    return np.require(value, requirements=["C", "A", "E"])


def _take(part: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return part.take(rows, axis=0)


def _interleave(*pieces_and_positions: Any) -> np.ndarray:
    *pieces, positions = pieces_and_positions
    whole = np.empty((sum(map(len, pieces)), pieces[0].shape[1]), pieces[0].dtype)
    for piece, at in zip(pieces, positions, strict=True):
        whole[at] = piece
    return whole
