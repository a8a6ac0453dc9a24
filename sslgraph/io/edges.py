"""A user's own graph as a list of edges between nodes with any ids."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from sslgraph.core.errors import InputError, warn
from sslgraph.io.cells import numbers
from sslgraph.io.ids import id_keys
from sslgraph.io.options import FileOptions
from sslgraph.io.readers import read_table
from sslgraph.io.source import reading
from sslgraph.io.table import Table, listing

_SOURCES, _TARGETS, _WEIGHTS = (
    ("source", "src", "from", "node1"),
    ("target", "dst", "to", "node2"),
    ("weight", "weights"),
)


@dataclass(frozen=True)
class EdgeList:
    weights: sp.csr_array
    nodes: pa.Array
    """In the order in which the file first names them."""


def read_edges(path: Path, options: FileOptions) -> EdgeList:
    """An edge that is listed twice counts once, with its larger weight."""
    table = read_table(path, options, (*_SOURCES, *_TARGETS, *_WEIGHTS, "1", "2"))
    with reading(path):
        source, target, weight = _edge_columns(table)
        n_edges = len(table)
        ends = pa.concat_arrays([id_keys(table[source]), id_keys(table[target])])
        if (gap := pc.index(ends, "").as_py()) >= 0:
            raise InputError(f"edge {gap % n_edges + 1:,} lacks a node.")
        encoded = ends.dictionary_encode()
        codes, order = pd.factorize(encoded.indices.to_numpy().reshape(2, -1).T.ravel())
        weights = np.ones(n_edges) if weight is None else numbers(table[weight], table.decimal).to_numpy()
        if not (usable := np.isfinite(weights) & (weights >= 0)).all():
            first = int(usable.argmin())
            found = table[str(weight)][first].as_py()
            raise InputError(f"edge {first + 1:,} has the weight {found!r}, but weights are numbers from 0 up.")
    n_nodes = len(order)
    pairs = codes[::2] * n_nodes + codes[1::2]
    by_pair = np.argsort(pairs)
    unique, starts = np.unique(pairs[by_pair], return_index=True)
    matrix = sp.csr_array(
        (np.maximum.reduceat(weights[by_pair], starts), divmod(unique, n_nodes)), shape=(n_nodes,) * 2
    )
    return EdgeList(matrix, encoded.dictionary.take(order))


def _edge_columns(table: Table) -> tuple[str, str, str | None]:
    if len(table.names) < 2:
        raise InputError("an edge list needs two columns of nodes. Set `delimiter`.")
    source, target, weight = (
        next(filter(None, map(table.match, names)), None) for names in (_SOURCES, _TARGETS, _WEIGHTS)
    )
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
