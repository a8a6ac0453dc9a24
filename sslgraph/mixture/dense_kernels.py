"""The inner loops of EM on dense rows.

Distances are taken on a tile of rows that is stored transposed, so that each lane is one row. Any number of columns
then fills the vectors, a triangular factor costs half a full one, and no lanes need adding up.
"""

import numpy as np

from sslgraph.core.jit import inline, kernel
from sslgraph.core.lanes import LANES, WIDE, Width, load, store, zeros
from sslgraph.linalg.blocks import aligned_zeros

STRIP = 4
"""Rows of a factor or a scatter matrix that are computed together, in registers."""
_TILE_BYTES = 256
_CHUNK_ROWS = 64


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def squared_distances(
    X: np.ndarray, origin: np.ndarray, factors: np.ndarray, scales: np.ndarray, shifts: np.ndarray
) -> np.ndarray:
    """(n, K) values of ‖scales_k · factors_k (x - origin) - shifts_k‖², computed in the precision of `factors`.

    `factors` holds no matrix, one for all, or one for each k: lower triangular, padded to a multiple of `STRIP`.
    """
    width = (0,) * (_TILE_BYTES // factors.itemsize)
    tile, white = aligned_zeros((2, round_up(X.shape[1], STRIP), len(width)), factors.dtype)
    distances = np.empty((len(X), len(shifts)))
    _squared_distances(X, origin, factors, scales, shifts, width, tile, white, np.empty_like(tile[0]), distances)
    return distances


def moments(X: np.ndarray, origin: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(K, d) sums of x - origin and of its squares, under each column of `weights`."""
    n_columns = X.shape[1]
    sums, squares = aligned_zeros((2, weights.shape[1], round_up(n_columns, LANES)), np.float64)
    _moments(X, origin, weights, _new_chunk(n_columns), np.empty(_CHUNK_ROWS, np.uint32), sums, squares)
    return sums[:, :n_columns], squares[:, :n_columns]


def scatters(X: np.ndarray, origin: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(K, d, d) sums of (x - origin)(x - origin)ᵀ under each column of `weights`. Only lower triangles are valid."""
    n_columns = X.shape[1]
    padded = round_up(n_columns, LANES)
    sums = aligned_zeros((weights.shape[1], padded, padded), np.float64)
    _scatters(X, origin, weights, _new_chunk(n_columns), np.empty(len(X), np.uint32), sums)
    return sums[:, :n_columns, :n_columns]


def _new_chunk(n_columns: int) -> np.ndarray:
    """One more cache line a row keeps the rows from competing for the same cache sets."""
    return aligned_zeros((_CHUNK_ROWS, round_up(n_columns, LANES) + 8), np.float64)


@kernel
def _squared_distances(
    X: np.ndarray,
    origin: np.ndarray,
    factors: np.ndarray,
    scales: np.ndarray,
    shifts: np.ndarray,
    width: Width,
    tile: np.ndarray,
    white: np.ndarray,
    totals: np.ndarray,
    distances: np.ndarray,
) -> None:
    source = white if len(factors) else tile
    for first in range(0, len(X), len(width)):
        n_rows = min(len(width), len(X) - first)
        for lane in range(n_rows):
            row = X[first + lane]
            for column in range(len(row)):
                tile[column, lane] = row[column] - origin[column]
        for k in range(len(shifts)):
            if k < len(factors):
                _whiten(tile, factors[k], width, white)
            squares = zeros(tile, width)
            for column in range(X.shape[1]):
                gap = load(source, (column, 0), width) * scales[k, column] - shifts[k, column]
                squares += gap * gap
            store(totals, 0, squares)
            for lane in range(n_rows):
                distances[first + lane, k] = totals[lane]


@inline
def _whiten(tile: np.ndarray, factor: np.ndarray, width: Width, white: np.ndarray) -> None:
    for strip in range(len(factor) // STRIP):
        i = strip * STRIP
        a = b = c = d = zeros(tile, width)
        for j in range(i + STRIP):
            values = load(tile, (j, 0), width)
            a += values * factor[i, j]
            b += values * factor[i + 1, j]
            c += values * factor[i + 2, j]
            d += values * factor[i + 3, j]
        store(white, (i, 0), a)
        store(white, (i + 1, 0), b)
        store(white, (i + 2, 0), c)
        store(white, (i + 3, 0), d)


@kernel
def _moments(
    X: np.ndarray,
    origin: np.ndarray,
    weights: np.ndarray,
    chunk: np.ndarray,
    members: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
) -> None:
    for first in range(0, len(X), len(chunk)):
        shares = weights[first : first + len(chunk)]
        for row in range(len(shares)):
            _center(X[first + row], origin, 1.0, chunk[row])
        for k in range(len(sums)):
            n_members = _find_members(shares, k, members)
            for column in range(0, sums.shape[1] if n_members else 0, LANES):
                linear, quadratic = load(sums, (k, column), WIDE), load(squares, (k, column), WIDE)
                for member in range(n_members):
                    values = load(chunk, (members[member], column), WIDE)
                    weighted = values * shares[members[member], k]
                    linear += weighted
                    quadratic += weighted * values
                store(sums, (k, column), linear)
                store(squares, (k, column), quadratic)


@kernel
def _scatters(
    X: np.ndarray, origin: np.ndarray, weights: np.ndarray, chunk: np.ndarray, members: np.ndarray, sums: np.ndarray
) -> None:
    for k in range(len(sums)):
        n_members = _find_members(weights, k, members)
        for first in range(0, n_members, len(chunk)):
            n_rows = min(len(chunk), n_members - first)
            for position in range(n_rows):
                row = members[first + position]
                _center(X[row], origin, np.sqrt(weights[row, k]), chunk[position])
            _add_gram(chunk, n_rows, X.shape[1], sums[k])


@inline
def _find_members(weights: np.ndarray, k: int, members: np.ndarray) -> int:
    """List the rows that weigh anything in column k, with no branch to mispredict."""
    n_members = 0
    for row in range(len(weights)):
        members[n_members] = row
        n_members += weights[row, k] > 0
    return n_members


@inline
def _center(row: np.ndarray, origin: np.ndarray, scale: float, centered: np.ndarray) -> None:
    for column in range(len(row)):
        centered[column] = scale * (row[column] - origin[column])


@inline
def _add_gram(chunk: np.ndarray, n_rows: int, n_columns: int, gram: np.ndarray) -> None:
    for strip in range((n_columns + STRIP - 1) // STRIP):
        i = strip * STRIP
        for group in range(i // LANES + 1):
            j = group * LANES
            a, b = load(gram, (i, j), WIDE), load(gram, (i + 1, j), WIDE)
            c, d = load(gram, (i + 2, j), WIDE), load(gram, (i + 3, j), WIDE)
            for row in range(n_rows):
                values = load(chunk, (row, j), WIDE)
                a += values * chunk[row, i]
                b += values * chunk[row, i + 1]
                c += values * chunk[row, i + 2]
                d += values * chunk[row, i + 3]
            store(gram, (i, j), a)
            store(gram, (i + 1, j), b)
            store(gram, (i + 2, j), c)
            store(gram, (i + 3, j), d)
