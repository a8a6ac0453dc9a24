"""A user's own graph as a list of edges between nodes with any ids."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from sslgraph.core.errors import InputError, warn
from sslgraph.io.cells import numbers
from sslgraph.io.ids import id_keys
from sslgraph.io.table import Table, listing

_SOURCES = ("source", "src", "from", "node1")
_TARGETS = ("target", "dst", "to", "node2")
_WEIGHTS = ("weight", "weights")
EDGE_COLUMNS = (*_SOURCES, *_TARGETS, *_WEIGHTS, "1", "2")


def edge_weights(table: Table) -> tuple[sp.csr_array, pa.Array]:
    """The weights, and the nodes in the order in which the table first names them.

    An edge that is listed twice counts once, with its larger weight.
    """
    source, target, weight = _edge_columns(table)
    ends = pa.concat_arrays([id_keys(table[source]), id_keys(table[target])])
    if (gap := pc.index(ends, "").as_py()) >= 0:
        raise InputError(f"edge {gap % len(table) + 1:,} lacks a node.")
    weights = np.ones(len(table)) if weight is None else _weights(table, weight)
    encoded = ends.dictionary_encode()
    codes, order = pd.factorize(encoded.indices.to_numpy().reshape(2, -1).T.ravel())
    pairs = codes[::2] * len(order) + codes[1::2]
    by_pair = np.argsort(pairs)
    unique, starts = np.unique(pairs[by_pair], return_index=True)
    largest = np.maximum.reduceat(weights[by_pair], starts)
    return sp.csr_array((largest, divmod(unique, len(order))), shape=(len(order),) * 2), encoded.dictionary.take(order)


def _weights(table: Table, name: str) -> np.ndarray:
    weights = numbers(table[name], table.decimal).to_numpy()
    if not (usable := np.isfinite(weights) & (weights >= 0)).all():
        first = int(usable.argmin())
        found = table[name][first].as_py()
        raise InputError(f"edge {first + 1:,} has the weight {found!r}, but weights are numbers from 0 up.")
    return weights


def _edge_columns(table: Table) -> tuple[str, str, str | None]:
    if len(table.names) < 2:
        raise InputError("an edge list needs two columns of nodes. Set `delimiter`.")
    source, target, weight = map(table.first_match, (_SOURCES, _TARGETS, _WEIGHTS))
    if source is None or target is None:
        if len(others := [name for name in table.names if name != weight]) < 2:
            raise InputError("an edge list needs two columns of nodes besides the weights.")
        source, target = others[:2]
    rest = [name for name in table.names if name not in (source, target, weight)]
    if weight is None and len(rest) == 1 and numbers(table[rest[0]], table.decimal).null_count < len(table):
        weight = rest.pop()
        if table.details.get("header", True):
            warn(f"Column {weight!r} of the edge list is taken as the weight.")
    if rest:
        warn(f"The edge list's columns {listing(rest)} are not used. Weights go in a column named weight.")
    return source, target, weight
