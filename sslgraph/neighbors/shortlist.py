"""Each query's nearest targets so far, in a sorted list that takes a new entry without a branch.

An entry is a float64 whose upper half is a float32 distance and whose lower half is the target's id. Such numbers
sort by distance and then by id, so inserting is one SIMD minimum and one maximum for every eight entries.
"""

import sys
from typing import Any, NamedTuple

import numpy as np

from sslgraph.core.jit import inline
from sslgraph.core.lanes import greatest, least, load, shifted, store, zeros
from sslgraph.linalg.blocks import aligned_zeros

ROUNDING = np.float32(1e-5)
"""Bounds the error of a distance found from dot products, as a share of the two squared norms."""
KEPT = np.float32(1 - ROUNDING)
"""Norms are scaled down by this before a target is ruled out, so that rounding hides no neighbor."""
CANCELLED = np.float32(1 / 16)
"""A distance below this share of the norms has lost too many digits, and is worked out again directly."""
LARGEST = np.float32(1e16)
"""Scaled coordinates are clamped to this, so that no outlier overflows a sum of squares."""

_STEP = 8
_STEP_WIDTH = (0,) * _STEP
_EMPTY = np.uint64(0x7F800000_FFFFFFFF).view(np.float64)  # infinitely far, with id -1


class Shortlists(NamedTuple):
    entries: np.ndarray
    k: int

    def ids(self) -> np.ndarray:
        """(n, k) targets, nearest first, and -1 where there were too few."""
        return self.entries.view(np.int32)[:, int(sys.byteorder == "big") : 2 * self.k : 2]


def new_shortlists(n_queries: int, k: int) -> Shortlists:
    entries = aligned_zeros((n_queries, -(-k // _STEP) * _STEP), np.float64)
    entries[:] = _EMPTY
    return Shortlists(entries, k)


@inline
def clamped(value: Any) -> Any:
    return np.float32(min(max(value, -LARGEST), LARGEST))


@inline
def entry_of(distance: float, target: int) -> Any:
    bits = np.uint64(np.float32(distance).view(np.uint32)) << np.uint64(32) | np.uint64(np.uint32(target))
    return np.uint64(bits).view(np.float64)


@inline
def parts_of(entry: float) -> Any:
    """The distance and the target."""
    bits = np.float64(entry).view(np.uint64)
    return np.uint32(bits >> np.uint64(32)).view(np.float32), np.uint32(bits)


@inline
def bound(lists: Shortlists, query: int) -> Any:
    """The squared distance that a target has to beat."""
    return parts_of(lists.entries[query, lists.k - 1])[0]


@inline
def offer(lists: Shortlists, query: int, distance: float, target: int) -> None:
    entry, before = entry_of(distance, target), zeros(lists.entries, _STEP_WIDTH)
    for place in range(0, lists.k, _STEP):
        here = load(lists.entries, (query, place), _STEP_WIDTH)
        store(lists.entries, (query, place), least(here, greatest(shifted(before, here), entry)))
        before = here
