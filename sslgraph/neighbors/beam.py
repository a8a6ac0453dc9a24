"""Best-first search along the links of a graph, on rows that are rounded to one byte a column.

The search waits for memory, not for arithmetic, so rows of a quarter the size take about a quarter of the time.
"""

from typing import Any, NamedTuple

import numpy as np

from sslgraph.core.executor import map_blocks
from sslgraph.core.jit import inline, kernel
from sslgraph.core.lanes import prefetch
from sslgraph.linalg.blocks import aligned_zeros
from sslgraph.neighbors.points import Points
from sslgraph.neighbors.shortlist import Shortlists, bound, entry_of, new_shortlists, offer, parts_of

_LINE = 64
_STAMPS = 255
_SAMPLE_ROWS = 500
_BLOCK_VALUES = 1 << 17


def codes_of(points: Points, rows: np.ndarray) -> np.ndarray:
    """These rows in bytes, which span the values of all but the farthest. Rows are padded to whole cache lines."""
    sample, n_columns = _dense(points, rows[:: 1 + len(rows) // _SAMPLE_ROWS]), points.X.shape[1]
    center = np.median(sample, axis=0)
    factor = 127 / max(float(np.quantile(np.abs(sample - center).max(axis=1), 0.95)), 1e-30)
    codes = aligned_zeros((len(rows), -(-n_columns // _LINE) * _LINE), np.int8)

    @np.errstate(over="ignore")
    def encode(start: int, stop: int) -> None:
        block = _dense(points, rows[start:stop])
        block -= center
        block *= factor
        codes[start:stop, :n_columns] = np.rint(block.clip(-127, 127, out=block), out=block)

    map_blocks(encode, len(rows), 1 + _BLOCK_VALUES // n_columns)
    return codes


def _dense(points: Points, rows: np.ndarray) -> np.ndarray:
    scaled = points.scaled(rows)
    return scaled if isinstance(scaled, np.ndarray) else scaled.toarray()


class Scratch(NamedTuple):
    beam: Shortlists
    """The nearest nodes so far, each as twice its number, plus one once its links have been followed."""
    stamps: np.ndarray
    """For each node, the stamp of the last query that met it."""
    fresh: np.ndarray


def scratch_for(links: np.ndarray, width: int) -> Scratch:
    return Scratch(new_shortlists(1, width), np.zeros(len(links), np.uint8), np.empty(links.shape[1], np.uint32))


@inline
def _distance(codes: np.ndarray, first: int, second: int) -> Any:
    squared = np.int32(0)
    for column in range(np.uint64(codes.shape[1])):
        gap = np.int16(codes[first, column] - codes[second, column])
        squared = np.int32(squared + gap * gap)
    return np.float32(squared)


@inline
def _follow(links: np.ndarray, source: int, codes: np.ndarray, query: int, stamp: int, scratch: Scratch) -> int:
    """Offer the beam those of the links of `source` that the query has not met. Returns their number."""
    beam, stamps, fresh = scratch
    n_fresh = 0
    for node in links[source]:
        fresh[n_fresh] = node
        n_fresh += stamps[np.uint32(node)] != stamp
        stamps[np.uint32(node)] = stamp
    for place in range(n_fresh):
        for column in range(0, codes.shape[1], _LINE):
            prefetch(codes, (fresh[place], column))
    for place in range(n_fresh):
        distance = _distance(codes, query, fresh[place])
        if distance < bound(beam, 0):
            offer(beam, 0, distance, 2 * fresh[place])
            prefetch(links, (fresh[place], 0))
            prefetch(links, (fresh[place], links.shape[1] - 1))
    return n_fresh


@kernel
def search(nodes: np.ndarray, codes: np.ndarray, links: np.ndarray, scratch: Scratch, found: np.ndarray) -> int:
    """Follow links from each of `nodes` until none leads into its beam. Returns the distances worked out."""
    beam, width, n_measured = scratch.beam.entries[0], scratch.beam.k, 0
    for turn, query in enumerate(nodes):
        if turn % _STAMPS == 0 and turn:
            scratch.stamps[:] = 0
        beam[:] = entry_of(np.inf, -1)
        source, place = np.int64(query), 0
        while place < width:
            n_measured += _follow(links, source, codes, query, turn % _STAMPS + 1, scratch)
            place = 0
            while place < width and parts_of(beam[place])[1] & 1:
                place += 1
            if place < width:
                distance, doubled = parts_of(beam[place])
                beam[place], source = entry_of(distance, doubled + 1), np.int64(doubled >> 1)
        for place in range(found.shape[1]):
            distance, doubled = parts_of(beam[place])
            found[turn, place] = np.int32(doubled >> 1) if distance < np.inf else -1
    return n_measured


@kernel
def link_back(links: np.ndarray, n_own: int, sizes: np.ndarray) -> None:
    """Fill the columns past `n_own` with the nodes that list a node one way, those that rank it high first."""
    for rank in range(n_own):
        for node in range(len(links)):
            ahead = links[min(node + 16, len(links) - 1), rank]
            prefetch(links, (ahead, 0))
            prefetch(sizes, ahead)
            near, is_listed = links[node, rank], False
            for place in range(n_own):
                is_listed |= links[near, place] == node
            if not is_listed and n_own + sizes[near] < links.shape[1]:
                links[near, n_own + sizes[near]] = node
                sizes[near] += 1
