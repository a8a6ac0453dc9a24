"""Where scores wait, as they arrive a block of classes at a time, until the correction that makes them logits is known.

Both kinds have a spare last row, which stands for the rows that have no node.
"""

import numpy as np

from sslgraph.core.executor import map_blocks
from sslgraph.learning.logits import KEPT_CLASSES, Logits, TopLogits
from sslgraph.linalg.blocks import BLOCK_ROWS
from sslgraph.propagation.balance import Correction
from sslgraph.propagation.seeds import Seeds


class AllScores:
    def __init__(self, seeds: Seeds) -> None:
        self._region = seeds.region
        self._scores = np.zeros((len(seeds.region) + 1, seeds.present.shape[1]), np.float32)

    def add(self, scores: np.ndarray, classes: slice, so_far: Correction) -> None:
        self._scores[:-1, classes] = scores

    def logits(self, correction: Correction, total: float) -> Logits:
        def correct(start: int, stop: int) -> None:
            shifts = correction.shifts.take(self._region[start:stop], axis=0)
            self._scores[start:stop] = correction.apply(self._scores[start:stop], shifts)

        map_blocks(correct, len(self._region), BLOCK_ROWS)
        return self._scores


class BestScores:
    """Keeps the classes that lead under the correction so far, which later blocks change only a little."""

    def __init__(self, seeds: Seeds) -> None:
        self._region, self._n_classes = seeds.region, seeds.present.shape[1]
        shape = len(seeds.region) + 1, KEPT_CLASSES
        self._classes, self._scores = np.zeros(shape, np.int16), np.zeros(shape, np.float32)

    def add(self, scores: np.ndarray, classes: slice, so_far: Correction) -> None:
        def merge(start: int, stop: int) -> None:
            rows, n_kept = slice(start, stop), min(classes.start, KEPT_CLASSES)
            new = np.tile(np.arange(classes.start, classes.stop, dtype=np.int16), (stop - start, 1))
            rivals = np.hstack([self._classes[rows, :n_kept], new])
            values = np.hstack([self._scores[rows, :n_kept], scores[rows]], dtype=np.float32)
            best = np.argpartition(-self._corrected(so_far, rows, rivals, values), KEPT_CLASSES - 1)[:, :KEPT_CLASSES]
            self._classes[rows], self._scores[rows] = (np.take_along_axis(part, best, 1) for part in (rivals, values))

        map_blocks(merge, len(self._region), BLOCK_ROWS // 4)

    def logits(self, correction: Correction, total: float) -> Logits:
        """The other classes share evenly what the kept ones leave of a row's `total`."""
        left = (total - self._scores[:-1].sum(axis=1)) / (self._n_classes - KEPT_CLASSES)
        rest = correction.apply(left, np.median(correction.shifts, axis=1)[self._region])
        self._scores[:-1] = self._corrected(correction, slice(len(left)), self._classes[:-1], self._scores[:-1])
        rest = np.append(np.minimum(rest, self._scores[:-1].min(axis=1)), np.float32(0))
        return TopLogits(self._classes, self._scores, rest, self._n_classes)

    def _corrected(self, correction: Correction, rows: slice, classes: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return correction.apply(scores, correction.shifts[self._region[rows, None], classes])
