"""Distances and top-k in one pass, for dense rows.

A run of targets is transposed into a panel. Six queries at a time then meet two SIMD vectors of targets, which keeps
twelve sums in registers, and a sum is looked at only if it beats its query's list. Both sides are first moved to a
nearby origin, so that |q|² - 2 q·t + |t|² stays accurate in float32 wherever the data lies.
"""

from typing import Any, NamedTuple

import numpy as np

from sslgraph.core.jit import inline, kernel
from sslgraph.core.lanes import HAS_AVX512, below, load, lowest_bit, prefetch, store
from sslgraph.linalg.blocks import aligned_zeros
from sslgraph.neighbors.points import Points, dense_distance, fetch_row, scale_of
from sslgraph.neighbors.shortlist import CANCELLED, LARGEST, ROUNDING, Shortlists, bound, offer

_TILE = 6
_STRIP = 32 if HAS_AVX512 else 16
_STRIP_WIDTH = (0,) * _STRIP
_PANEL_VALUES = 100_000  # stays in the second-level cache
_MAX_PANEL_ROWS = 1024
_KEPT = np.float32(1 - ROUNDING)


class _Scratch(NamedTuple):
    origin: np.ndarray
    panel: np.ndarray
    panel_norms: np.ndarray
    tile: np.ndarray
    tile_norms: np.ndarray
    sums: np.ndarray


def scratch_for(targets: Points) -> _Scratch:
    d = targets.X.shape[1]
    n_strips = max(1, min(_PANEL_VALUES // d, _MAX_PANEL_ROWS) // _STRIP)
    shapes = (n_strips, d, _STRIP), (n_strips * _STRIP,), (_TILE, -(-d // 16) * 16), (_TILE,), (_TILE, _STRIP)
    return _Scratch(np.zeros(d, targets.X.dtype), *map(aligned_zeros, shapes))


@kernel
def _center(points: Any, row: int, scratch: _Scratch, slot: int) -> None:
    """Put a row, scaled and moved to the origin, in a slot of the tile."""
    X, scales = points
    scale = X.dtype.type(scale_of(scales, row))
    norm = np.float32(0)
    for column in range(X.shape[1]):
        value = np.float32(X[row, column] * scale - scratch.origin[column])
        value = value if value < LARGEST else LARGEST
        value = value if value > -LARGEST else -LARGEST
        scratch.tile[slot, column] = value
        norm += value * value
    scratch.tile_norms[slot] = norm


@kernel
def _pack(targets: Any, members: np.ndarray, first: int, count: int, scratch: _Scratch) -> None:
    X, scales = targets
    for column in range(X.shape[1]):
        scratch.origin[column] = X[members[first], column] * scale_of(scales, members[first])
    for place in range(count):
        fetch_row(X, members[first + min(place + 8, count - 1)])
        _center(targets, members[first + place], scratch, np.int64(0))
        for column in range(X.shape[1]):
            scratch.panel[place // _STRIP, column, place % _STRIP] = np.float32(-2) * scratch.tile[0, column]
        scratch.panel_norms[place] = _KEPT * scratch.tile_norms[0]  # low on purpose: rounding must hide no neighbor
    for place in range(count, -(-count // _STRIP) * _STRIP):
        scratch.panel_norms[place] = np.inf


@inline
def _multiply(scratch: _Scratch, strip: int) -> None:
    """sums = |t|² - 2 q·t, for the tile's queries and one strip of targets."""
    panel, tile = scratch.panel, scratch.tile
    s0 = s1 = s2 = s3 = s4 = s5 = load(scratch.panel_norms, strip * _STRIP, _STRIP_WIDTH)
    for column in range(panel.shape[1]):
        values = load(panel, (strip, column, 0), _STRIP_WIDTH)
        s0 += values * tile[0, column]
        s1 += values * tile[1, column]
        s2 += values * tile[2, column]
        s3 += values * tile[3, column]
        s4 += values * tile[4, column]
        s5 += values * tile[5, column]
    store(scratch.sums, (0, 0), s0)
    store(scratch.sums, (1, 0), s1)
    store(scratch.sums, (2, 0), s2)
    store(scratch.sums, (3, 0), s3)
    store(scratch.sums, (4, 0), s4)
    store(scratch.sums, (5, 0), s5)


@kernel
def scan(
    queries: Any, rows: np.ndarray, targets: Any, groups: Any, visits: Any, lists: Shortlists, scratch: Any
) -> None:
    """Offer each group's members to the lists of the queries that visit it."""
    (members, member_starts), (visitors, visitor_starts) = groups, visits
    panel_rows = len(scratch.panel_norms)
    for group in range(len(member_starts) - 1):
        last_visit = visitor_starts[group + 1] - 1
        if last_visit < visitor_starts[group]:
            continue
        for first in range(member_starts[group], member_starts[group + 1], panel_rows):
            count = min(panel_rows, member_starts[group + 1] - first)
            _pack(targets, members, first, count, scratch)
            for visit in range(visitor_starts[group], last_visit + 1, _TILE):
                n_slots = min(_TILE, last_visit + 1 - visit)
                for slot in range(n_slots):
                    upcoming = visitors[min(visit + _TILE + slot, last_visit)]
                    fetch_row(queries[0], rows[upcoming])
                    prefetch(lists.entries, (upcoming, 0))
                    prefetch(lists.entries, (upcoming, lists.k - 1))
                    _center(queries, rows[visitors[visit + slot]], scratch, slot)
                for strip in range(-(-count // _STRIP)):
                    _multiply(scratch, strip)
                    for slot in range(n_slots):
                        query, norm = visitors[visit + slot], scratch.tile_norms[slot]
                        sums = load(scratch.sums, (slot, 0), _STRIP_WIDTH)
                        hits = below(sums, bound(lists, query) - _KEPT * norm)
                        while hits:
                            lane = lowest_bit(hits)
                            place = strip * _STRIP + lane
                            target_norm = scratch.panel_norms[place]
                            distance = scratch.sums[slot, lane] + norm + ROUNDING * target_norm
                            if distance < CANCELLED * (norm + target_norm):
                                direct = dense_distance(queries, rows[query], targets, members[first + place])
                                distance = np.float32(direct)
                            offer(lists, query, distance, first + place)
                            hits &= hits - 1
                            if lists.k == 1:
                                hits &= below(sums, bound(lists, query) - _KEPT * norm)
