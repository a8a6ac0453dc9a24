"""Distances and top-k in one pass, for sparse rows.

A strip of 64 targets is spread into a dense panel that has a line for each column in use among them. A query then
costs one SIMD multiply-add for each of its own entries, with no merging of index lists and no branch.
"""

from typing import Any, NamedTuple

import numpy as np

from sslgraph.core.jit import kernel
from sslgraph.core.lanes import below, load, lowest_bit, prefetch, store, zeros
from sslgraph.linalg.adjacency import fetch_edges
from sslgraph.linalg.blocks import aligned_zeros
from sslgraph.neighbors.points import Points, scale_of, sparse_distance
from sslgraph.neighbors.shortlist import CANCELLED, KEPT, ROUNDING, Shortlists, bound, clamped, offer

_STRIP = 64
_STRIP_WIDTH = (0,) * _STRIP


class _Scratch(NamedTuple):
    line_of_column: np.ndarray
    """Line 0 stays all zeros, and stands for every column that the strip does not use."""
    panel: np.ndarray
    panel_norms: np.ndarray
    sums: np.ndarray


def scratch_for(targets: Points) -> _Scratch:
    n_columns = targets.X.shape[1]
    n_lines = 1 + min(n_columns, _STRIP * targets.longest_row)
    return _Scratch(np.zeros(n_columns, np.int32), *map(aligned_zeros, [(n_lines, _STRIP), (_STRIP,), (_STRIP,)]))


def gather(queries: Points, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """The queries side by side, scaled and with their norms, since each is read again for every strip."""
    indptr = np.append(0, np.cumsum(queries.arrays[0][rows + 1] - queries.arrays[0][rows]))
    columns, values = np.empty(indptr[-1], np.uint32), np.empty(indptr[-1], np.float32)
    gathered = indptr, columns, values, np.empty(len(rows), np.float32)
    _gather(queries.arrays, rows, gathered)
    return gathered


@kernel
def _gather(queries: Any, rows: np.ndarray, gathered: Any) -> None:
    (indptr, columns, values, scales), (new_indptr, new_columns, new_values, norms) = queries, gathered
    for query, row in enumerate(rows):
        norms[query] = 0
        for offset in range(indptr[row + 1] - indptr[row]):
            value = clamped(values[indptr[row] + offset] * scale_of(scales, row))
            new_columns[new_indptr[query] + offset] = columns[indptr[row] + offset]
            new_values[new_indptr[query] + offset] = value
            norms[query] += value * value


@kernel
def _pack(targets: Any, strip: np.ndarray, scratch: _Scratch) -> None:
    indptr, columns, values, scales = targets
    for row in strip:
        prefetch(indptr, row)
    for row in strip:
        fetch_edges(columns, indptr[row])
        fetch_edges(values, indptr[row])
    n_lines = 1
    scratch.panel_norms[:] = np.inf
    for lane, row in enumerate(strip):
        norm = np.float32(0)
        for entry in range(indptr[row], indptr[row + 1]):
            if scratch.line_of_column[columns[entry]] == 0:
                scratch.line_of_column[columns[entry]] = n_lines
                store(scratch.panel, (n_lines, 0), zeros(scratch.panel, _STRIP_WIDTH))
                n_lines += 1
            value = clamped(values[entry] * scale_of(scales, row))
            scratch.panel[scratch.line_of_column[columns[entry]], lane] = np.float32(-2) * value
            norm += value * value
        scratch.panel_norms[lane] = KEPT * norm


@kernel
def scan(
    queries: Any,
    rows: np.ndarray,
    targets: Any,
    groups: Any,
    visits: Any,
    lists: Shortlists,
    scratch: Any,
    gathered: Any,
) -> None:
    """Offer each group's members to the lists of the queries that visit it."""
    (members, member_starts), (visitors, visitor_starts) = groups, visits
    indptr, columns, values, norms = gathered
    for group in range(len(member_starts) - 1):
        if visitor_starts[group] == visitor_starts[group + 1]:
            continue
        for first in range(member_starts[group], member_starts[group + 1], _STRIP):
            strip = members[first : min(first + _STRIP, member_starts[group + 1])]
            _pack(targets, strip, scratch)
            for query in visitors[visitor_starts[group] : visitor_starts[group + 1]]:
                sums = load(scratch.panel_norms, 0, _STRIP_WIDTH)
                for entry in range(np.uint64(indptr[query]), np.uint64(indptr[query + 1])):
                    line = scratch.line_of_column[columns[entry]]
                    sums += load(scratch.panel, (line, 0), _STRIP_WIDTH) * values[entry]
                norm = norms[query]
                hits = below(sums, bound(lists, query) - KEPT * norm)
                store(scratch.sums, 0, sums)
                while hits:
                    lane = lowest_bit(hits)
                    distance = scratch.sums[lane] + norm + ROUNDING * scratch.panel_norms[lane]
                    if distance < CANCELLED * (norm + scratch.panel_norms[lane]):
                        distance = np.float32(sparse_distance(queries, rows[query], targets, strip[lane]))
                    offer(lists, query, distance, first + lane)
                    hits &= hits - 1
            for row in strip:
                for entry in range(targets[0][row], targets[0][row + 1]):
                    scratch.line_of_column[targets[1][entry]] = 0
