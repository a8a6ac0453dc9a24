"""Sparse rows listed column by column, heaviest entry first, and the search through those lists.

Near texts share heavy words, which are rare ones. So a query reads only the head of each of its columns' lists, adds up
the products that it finds there, and works out true distances for the few rows that lead.
"""

from typing import Any, NamedTuple

import numpy as np

from sslgraph.core.executor import map_blocks
from sslgraph.core.jit import inline, kernel
from sslgraph.core.lanes import prefetch
from sslgraph.neighbors.points import Points, scale_of, sparse_distance
from sslgraph.neighbors.shortlist import CANCELLED, LARGEST, Shortlists, clamped, entry_of, offer, parts_of

LEAST_DEPTH = 16
"""A query reads this much of every list, so shorter ones need no order."""
_ROWS_AHEAD = 6
_HALVINGS = 24
_TINY = np.float32(1e-30)


class Postings(NamedTuple):
    entries: np.ndarray
    """Weights and nodes, packed as in a shortlist. List i is `entries[starts[i] : starts[i + 1]]`, heaviest last."""
    starts: np.ndarray
    """A column has one list for each sign, since only values of the same sign bring two rows nearer."""
    norms: np.ndarray
    """Each node's squared length, or one value if all are alike."""
    shortest: np.ndarray
    """The nodes from short to long. The first are the nearest among those that share no column with a query."""


class Scratch(NamedTuple):
    products: np.ndarray
    """For each node. All zeros between queries, as is `query`."""
    query: np.ndarray
    met: np.ndarray
    """The nodes that a query has come across."""
    gains: np.ndarray
    """How much nearer each of those seems than a point at the origin."""


def scratch_for(postings: Postings) -> Scratch:
    n_nodes, n_columns = len(postings.shortest), len(postings.starts) // 2
    products, query, gains = (np.zeros(size, np.float32) for size in (n_nodes, n_columns, n_nodes))
    return Scratch(products, query, np.empty(n_nodes + 1, np.uint32), gains)


def invert(points: Points, rows: np.ndarray) -> Postings:
    starts, norms = np.zeros(2 * points.X.shape[1] + 2, np.int64), np.zeros(len(rows), np.float32)
    _count(points.arrays, rows, starts[2:], norms)
    entries = np.empty(np.cumsum(starts, out=starts)[-1])
    _deal(points.arrays, rows, starts[1:], entries)  # each list's write position ends up as the start of the next
    long_lists = np.flatnonzero(np.diff(starts) > LEAST_DEPTH)

    def sort(start: int, stop: int) -> None:
        for number in long_lists[start:stop]:
            entries[starts[number] : starts[number + 1]].sort()

    map_blocks(sort, len(long_lists), 256)
    are_alike = norms.min() > 0.999 * norms.max()
    return Postings(entries, starts, norms[:1] if are_alike else norms, np.argsort(norms).astype(np.int32))


@inline
def _value(points: Any, row: int, entry: int) -> Any:
    _, _, values, scales = points
    return clamped(values[entry] * scale_of(scales, row))


@inline
def _list_of(points: Any, entry: int) -> Any:
    _, columns, values, _ = points
    return 2 * np.int64(columns[entry]) + (values[entry] < 0)


@kernel
def _count(points: Any, rows: np.ndarray, sizes: np.ndarray, norms: np.ndarray) -> None:
    for node, row in enumerate(rows):
        for entry in range(points[0][row], points[0][row + 1]):
            sizes[_list_of(points, entry)] += 1
            norms[node] += _value(points, row, entry) * _value(points, row, entry)


@kernel
def _deal(points: Any, rows: np.ndarray, positions: np.ndarray, entries: np.ndarray) -> None:
    for node, row in enumerate(rows):
        for entry in range(points[0][row], points[0][row + 1]):
            entries[positions[_list_of(points, entry)]] = entry_of(abs(_value(points, row, entry)), node)
            positions[_list_of(points, entry)] += 1


@inline
def _read_heads(
    queries: Any, row: int, postings: Postings, depth_per_square: float, scratch: Scratch, n_met: int
) -> Any:
    """Add up products, and list the nodes that are new after the first `n_met`. Returns those and the entries read."""
    n_read = 0
    for entry in range(queries[0][row], queries[0][row + 1]):
        value, number = abs(_value(queries, row, entry)), _list_of(queries, entry)
        stop = postings.starts[number + 1]
        length = int(min(LEAST_DEPTH + depth_per_square * value * value, stop - postings.starts[number]))
        for place in range(np.uint64(stop - length), np.uint64(stop)):
            weight, node = parts_of(postings.entries[place])
            scratch.met[np.uint64(n_met)] = node
            n_met += scratch.products[node] == 0
            scratch.products[node] += value * weight + _TINY
        n_read += length
    return n_met, n_read


@inline
def _keep_leaders(norms: np.ndarray, scratch: Scratch, first: int, n_met: int, wanted: int) -> int:
    """Cut `met` down to about `wanted` nodes past the `first`, and clear the products. Returns its new length."""
    products, _, met, gains = scratch
    low, high = np.float32(np.inf), np.float32(-np.inf)
    for place in range(np.uint64(first), np.uint64(n_met)):
        gains[place] = np.float32(2) * products[met[place]] - scale_of(norms, met[place])
        products[met[place]] = 0
        low, high = min(low, gains[place]), max(high, gains[place])
    n_above = np.int32(n_met - first)
    for _ in range(_HALVINGS):
        if 8 * n_above <= 9 * wanted:
            break
        middle, count = (low + high) / np.float32(2), np.int32(0)
        for place in range(np.uint64(first), np.uint64(n_met)):
            count = np.int32(count + (gains[place] >= middle))
        if count >= wanted:
            low, n_above = middle, count
        else:
            high = middle
    n_kept, n_tied = first, 0
    for place in range(np.uint64(first), np.uint64(n_met)):
        if gains[place] >= low and (gains[place] >= high or (n_tied := n_tied + 1) <= 2 * wanted):
            met[n_kept] = met[place]
            n_kept += 1
    return min(n_kept, first + 3 * wanted)


@inline
def _measure(queries: Any, row: int, norm: Any, targets: Any, target: int, query: np.ndarray) -> Any:
    indptr, columns, values, scales = targets
    scale, product, own_norm = values.dtype.type(scale_of(scales, target)), values.dtype.type(0), values.dtype.type(0)
    for entry in range(np.uint64(indptr[target]), np.uint64(indptr[target + 1])):
        value = values[entry] * scale
        product += query[np.uint32(columns[entry])] * value
        own_norm += value * value
    distance = norm + own_norm - 2 * product
    if distance > CANCELLED * (norm + own_norm):
        return distance
    return min(sparse_distance(queries, row, targets, target), LARGEST * LARGEST)


@kernel
def search(
    queries: Any,
    rows: np.ndarray,
    targets: Any,
    target_rows: np.ndarray,
    postings: Postings,
    effort: tuple[int, int],
    scratch: Scratch,
    lists: Shortlists,
) -> int:
    """Fill the list of each of `rows`, and return the entries read. `effort` is the depth and the number of leaders.

    A query's lists share the depth as its columns share its squared length.
    """
    (indptr, columns, _, _), (depth, wanted), met, all_read = queries, effort, scratch.met, 0
    for query, row in enumerate(rows):
        norm = np.float32(0)
        for entry in range(indptr[row], indptr[row + 1]):
            scratch.query[columns[entry]] = _value(queries, row, entry)
            norm += scratch.query[columns[entry]] * scratch.query[columns[entry]]
            prefetch(postings.entries, max(postings.starts[_list_of(queries, entry) + 1] - 1, 0))
        for place in range(lists.k):
            met[place] = postings.shortest[place]
            scratch.products[met[place]] = 1
        n_met, n_read = _read_heads(queries, row, postings, depth / max(norm, _TINY), scratch, lists.k)
        n_leaders = _keep_leaders(postings.norms, scratch, lists.k, n_met, wanted)
        all_read += n_read

        for place in range(n_leaders):
            prefetch(targets[0], target_rows[met[place]])
            prefetch(targets[3], min(target_rows[met[place]], len(targets[3]) - 1))
        for place in range(-_ROWS_AHEAD, n_leaders):
            _fetch_row(targets, target_rows[met[min(place + _ROWS_AHEAD, n_leaders - 1)]])
            if place >= 0:
                distance = _measure(queries, row, norm, targets, target_rows[met[place]], scratch.query)
                offer(lists, query, distance, met[place])
        for entry in range(indptr[row], indptr[row + 1]):
            scratch.query[columns[entry]] = 0
    return all_read


@inline
def _fetch_row(points: Any, row: int) -> None:
    indptr, columns, values, _ = points
    for entry in range(indptr[row], min(indptr[row + 1], indptr[row] + 128), 16):
        prefetch(columns, entry)
        prefetch(values, entry)


@kernel
def find_heaviest(points: Any, heaviest: np.ndarray, start: int, stop: int) -> None:
    """The column of each row's largest value."""
    indptr, columns, values, _ = points
    for row in range(start, stop):
        most = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            if abs(values[entry]) > most:
                most, heaviest[row] = abs(values[entry]), columns[entry]
