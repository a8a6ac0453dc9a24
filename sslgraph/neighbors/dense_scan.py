"""Distances and top-k in one pass, for dense rows.

A run of targets is transposed into a panel. Six queries at a time then meet two SIMD vectors of targets, which keeps
twelve sums in registers, and a sum is looked at only if it beats its query's list. Both sides are first moved to a
nearby origin, so that |q|² - 2 q·t + |t|² stays accurate in float32 wherever the data lies.
"""

from typing import Any, NamedTuple

import numpy as np

from sslgraph.core.jit import inline, kernel
from sslgraph.core.lanes import HAS_AVX512, below, least, load, lowest_bit, n_bits, prefetch, store
from sslgraph.linalg.adjacency import node_ahead
from sslgraph.linalg.blocks import aligned_zeros
from sslgraph.neighbors.points import Points, dense_distance, fetch_row, scale_of
from sslgraph.neighbors.shortlist import CANCELLED, KEPT, LARGEST, ROUNDING, Shortlists, bound, offer

_TILE = 6
_STRIP = 32 if HAS_AVX512 else 16
_STRIP_WIDTH = (0,) * _STRIP
_PANEL_VALUES = 100_000  # stays in the second-level cache
_MAX_PANEL_ROWS = 512
_ROWS_AHEAD = 16
_TINY = np.finfo(np.float32).tiny


class _Scratch(NamedTuple):
    origin: np.ndarray
    panel: np.ndarray
    panel_norms: np.ndarray
    tile: np.ndarray
    tile_norms: np.ndarray
    sums: np.ndarray
    minima: np.ndarray


def scratch_for(targets: Points) -> _Scratch:
    d = targets.X.shape[1]
    n_strips = max(1, min(_PANEL_VALUES // d, _MAX_PANEL_ROWS) // _STRIP)
    return _Scratch(
        origin=np.zeros(d, targets.X.dtype),
        panel=aligned_zeros((n_strips, d, _STRIP)),
        panel_norms=aligned_zeros((n_strips * _STRIP,)),
        tile=aligned_zeros((_TILE, -(-d // 16) * 16)),
        tile_norms=aligned_zeros((_TILE,)),
        sums=aligned_zeros((_TILE, n_strips * _STRIP)),
        minima=aligned_zeros((_STRIP,)),
    )


@inline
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
def _pack(targets: Any, members: np.ndarray, first: int, count: int, scratch: _Scratch) -> Any:
    """Returns the largest squared norm."""
    X, scales = targets
    for column in range(X.shape[1]):
        scratch.origin[column] = X[members[first], column] * scale_of(scales, members[first])
    for place in range(min(count, _ROWS_AHEAD)):
        fetch_row(X, members[first + place])
    largest = np.float32(0)
    for place in range(count):
        fetch_row(X, members[first + min(place + _ROWS_AHEAD, count - 1)])
        _center(targets, members[first + place], scratch, np.int64(0))
        for column in range(X.shape[1]):
            scratch.panel[place // _STRIP, column, place % _STRIP] = np.float32(-2) * scratch.tile[0, column]
        scratch.panel_norms[place] = KEPT * scratch.tile_norms[0]
        largest = max(largest, scratch.tile_norms[0])
    for place in range(count, -(-count // _STRIP) * _STRIP):
        scratch.panel_norms[place] = np.inf
    return largest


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
    store(scratch.sums, (0, strip * _STRIP), s0)
    store(scratch.sums, (1, strip * _STRIP), s1)
    store(scratch.sums, (2, strip * _STRIP), s2)
    store(scratch.sums, (3, strip * _STRIP), s3)
    store(scratch.sums, (4, strip * _STRIP), s4)
    store(scratch.sums, (5, strip * _STRIP), s5)


@inline
def _kth_least(values: Any, k: int, spare: np.ndarray) -> Any:
    store(spare, 0, values)
    kth = np.float32(-np.inf)
    for lane in range(np.uint64(_STRIP)):
        kth = max(kth, spare[lane] if n_bits(below(values, spare[lane])) < k else np.float32(-np.inf))
    return kth


@inline
def _select(
    pair: Any, lists: Shortlists, query: int, scratch: _Scratch, slot: int, n_strips: int, largest: float
) -> None:
    """Offer a query those targets of the panel that might belong in its list."""
    queries, row, targets, members, first = pair
    norm = scratch.tile_norms[slot]
    limit = bound(lists, query) - KEPT * norm
    minima = load(scratch.sums, (slot, 0), _STRIP_WIDTH)
    for strip in range(1, n_strips):
        minima = least(minima, load(scratch.sums, (slot, strip * _STRIP), _STRIP_WIDTH))
    if not below(minima, limit):
        return
    if limit == np.inf and lists.k <= _STRIP:  # k lanes hold a target this near, which spares an empty list most offers
        limit = _kth_least(minima, lists.k, scratch.minima) + np.float32(4) * ROUNDING * (norm + largest) + _TINY
    for strip in range(n_strips):
        hits = below(load(scratch.sums, (slot, strip * _STRIP), _STRIP_WIDTH), limit)
        while hits:
            place = np.uint64(strip * _STRIP + lowest_bit(hits))
            hits &= hits - 1
            distance = scratch.sums[slot, place] + norm + ROUNDING * scratch.panel_norms[place]
            if distance < CANCELLED * (norm + scratch.panel_norms[place]):
                distance = np.float32(dense_distance(queries, row, targets, members[first + np.int64(place)]))
            offer(lists, query, distance, first + np.int64(place))
        limit = min(limit, bound(lists, query) - KEPT * norm)


@kernel
def scan(
    queries: Any, rows: np.ndarray, targets: Any, groups: Any, visits: Any, lists: Shortlists, scratch: Any
) -> None:
    """Offer each group's members to the lists of the queries that visit it."""
    (members, member_starts), (visitors, visitor_starts) = groups, visits
    panel_rows = len(scratch.panel_norms)
    for group in range(len(member_starts) - 1):
        if visitor_starts[group] == visitor_starts[group + 1]:
            continue
        for first in range(member_starts[group], member_starts[group + 1], panel_rows):
            count = min(panel_rows, member_starts[group + 1] - first)
            n_strips, largest = -(-count // _STRIP), _pack(targets, members, first, count, scratch)
            for visit in range(visitor_starts[group], visitor_starts[group + 1], _TILE):
                n_slots = min(_TILE, visitor_starts[group + 1] - visit)
                for slot in range(n_slots):
                    _center(queries, rows[visitors[visit + slot]], scratch, slot)
                # Fetches go between the products, since a burst of them stalls.
                for step in range(max(n_strips, _TILE)):
                    if step < _TILE:
                        upcoming = node_ahead(visitors, visit + step, 2 * _TILE)
                        prefetch(rows, node_ahead(visitors, visit + step, 4 * _TILE))
                        fetch_row(queries[0], rows[upcoming])
                        prefetch(lists.entries, (upcoming, 0))
                        prefetch(lists.entries, (upcoming, lists.k - 1))
                    if step < n_strips:
                        _multiply(scratch, step)
                for slot in range(n_slots):
                    query = visitors[visit + slot]
                    pair = queries, rows[query], targets, members, first
                    _select(pair, lists, query, scratch, slot, n_strips, largest)
