"""The logits of many rows: an (n, C) array, or each row's best few where that would not fit in memory."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from sslgraph.core.executor import map_blocks
from sslgraph.core.state import State

KEPT_CLASSES = 16
_DENSE_VALUES = 1 << 25
_BLOCK_VALUES = 1 << 17


@dataclass(frozen=True)
class TopLogits:
    """Indexing it by rows gives their dense logits."""

    classes: np.ndarray
    """(n, kept) int16."""
    values: np.ndarray
    rest: np.ndarray
    """(n,) the logit of every other class, which is no greater than any that is kept."""
    n_classes: int

    def __len__(self) -> int:
        return len(self.rest)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.n_classes

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        dense = np.repeat(self.rest[rows, None], self.n_classes, axis=1)
        np.put_along_axis(dense, self.classes[rows], self.values[rows], axis=1)
        return dense

    def take(self, rows: np.ndarray, axis: Literal[0]) -> "TopLogits":
        return TopLogits(self.classes[rows], self.values[rows], self.rest[rows], self.n_classes)

    def __setitem__(self, rows: slice | np.ndarray, dense: np.ndarray) -> None:
        best = np.argpartition(-dense, self.classes.shape[1] - 1, axis=1)[:, : self.classes.shape[1]]
        kept = np.take_along_axis(dense, best, axis=1)
        left = dense.sum(axis=1, dtype=np.float64) - kept.sum(axis=1, dtype=np.float64)
        rest = left / (self.n_classes - best.shape[1])
        self.classes[rows], self.values[rows], self.rest[rows] = best, kept, np.minimum(rest, kept.min(axis=1))


Logits: TypeAlias = np.ndarray | TopLogits


def keeps_few(n_rows: int, n_classes: int) -> bool:
    return n_classes > 4 * KEPT_CLASSES and n_rows * n_classes > _DENSE_VALUES


def new_logits(n_rows: int, n_classes: int) -> Logits:
    """To be filled a block of rows at a time."""
    if not keeps_few(n_rows, n_classes):
        return np.empty((n_rows, n_classes), np.float32)
    shape = n_rows, KEPT_CLASSES
    return TopLogits(np.zeros(shape, np.int16), np.zeros(shape, np.float32), np.zeros(n_rows, np.float32), n_classes)


def block_rows(logits: Logits) -> int:
    return max(1, _BLOCK_VALUES // logits.shape[1])


def fill(logits: Logits, rows: np.ndarray, task: Any) -> None:
    """Set `logits[part] = task(part)` for each block of `rows`."""

    def one_block(start: int, stop: int) -> None:
        logits[rows[start:stop]] = task(rows[start:stop])

    map_blocks(one_block, len(rows), block_rows(logits))


def best_classes(logits: Logits) -> np.ndarray:
    best = np.empty(len(logits), np.int32)

    def one_block(start: int, stop: int) -> None:
        best[start:stop] = logits[start:stop].argmax(axis=1)

    map_blocks(one_block, len(logits), block_rows(logits))
    return best


def leads_of(logits: Logits, rows: np.ndarray) -> np.ndarray:
    """How far each of these rows' best class is ahead of its second."""

    def one_block(start: int, stop: int) -> np.ndarray:
        return np.diff(np.sort(logits[rows[start:stop]], axis=1)[:, -2:])[:, 0]

    return np.concatenate(map_blocks(one_block, len(rows), block_rows(logits)))


def export_logits(logits: Logits) -> Any:
    if isinstance(logits, np.ndarray):
        return logits
    return {"classes": logits.classes, "values": logits.values, "rest": logits.rest}


def import_logits(state: State, n_rows: int, n_classes: int) -> Logits:
    if not state.is_tree("logits"):
        return state.array("logits", (n_rows, n_classes), np.float32)
    parts = state.child("logits")
    classes = parts.indices("classes", (n_rows, None), n_classes, dtype=np.int16)
    values, rest = parts.array("values", classes.shape, np.float32), parts.array("rest", (n_rows,), np.float32)
    return TopLogits(classes, values, rest, n_classes)
