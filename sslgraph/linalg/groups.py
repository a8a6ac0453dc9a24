"""Items listed group by group, as in a CSR matrix."""

from typing import NamedTuple

import numpy as np

from sslgraph.core.jit import kernel


class Groups(NamedTuple):
    members: np.ndarray
    """int32. Group g is `members[starts[g] : starts[g + 1]]`."""
    starts: np.ndarray
    """int64."""

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)


def one_group(members: np.ndarray) -> Groups:
    return Groups(np.array(members, np.int32), np.array([0, len(members)], np.int64))


def starts_of(sizes: np.ndarray) -> np.ndarray:
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def group_by(keys: np.ndarray, n_groups: int) -> Groups:
    """The rows of `keys`, (n,) or (n, m), that hold each key, in rising order. Negative keys are skipped."""
    keys = np.require(keys[:, None] if keys.ndim == 1 else keys, np.int32, ["C", "W"])
    members, starts = np.empty(keys.size, np.int32), np.zeros(n_groups + 2, np.int64)
    _counting_sort(keys, members, starts)
    return Groups(members[: starts[-1]], starts[:-1])


@kernel
def _counting_sort(keys: np.ndarray, members: np.ndarray, starts: np.ndarray) -> None:
    for row in range(keys.shape[0]):
        for column in range(keys.shape[1]):
            if keys[row, column] >= 0:
                starts[keys[row, column] + 2] += 1
    for group in range(2, len(starts)):
        starts[group] += starts[group - 1]
    for row in range(keys.shape[0]):  # each group's write position ends up as the start of the next
        for column in range(keys.shape[1]):
            if keys[row, column] >= 0:
                members[starts[keys[row, column] + 1]] = row
                starts[keys[row, column] + 1] += 1
