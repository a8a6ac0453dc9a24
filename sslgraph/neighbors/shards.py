"""Search among rows that lie on Dask's workers.

A shard is a run of whole cells, about one part in size. Each query goes to the shards that hold its probes, which
scan and rank as one machine would, and their lists are merged here. A task holds one shard and as many queries at most.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from sslgraph.core.partitioned import Lazy, compute, later
from sslgraph.linalg.groups import Groups, group_by, starts_of
from sslgraph.neighbors.points import Points
from sslgraph.neighbors.ranking import Lists, empty_lists, merge, rank
from sslgraph.neighbors.scan import nearest_in_cells


def visit_all(targets: Points, nodes: np.ndarray, n_queries: int) -> tuple[Groups, np.ndarray]:
    """The cells and probes of an exact search."""
    starts = np.append(np.arange(0, len(nodes), targets.parts.part_rows), len(nodes))
    return Groups(nodes, starts), np.tile(np.arange(len(starts) - 1, dtype=np.int32), (n_queries, 1))


def search_shards(
    queries: Points, rows: np.ndarray, targets: Points, cells: Groups, probes: np.ndarray, own: np.ndarray, k: int
) -> Lists:
    """Each query's `k` nearest members of the cells that it probes, as positions in `cells.members`, less its `own`."""
    lists = empty_lists(len(rows), k, targets.X.dtype)
    if k == 0:
        return lists
    visits = list(_visits(queries, rows, targets, cells, probes, own, k))
    results = compute(task for _, _, task in visits)
    for visitors, nodes, _ in visits:
        ids, distances = results.pop(0)
        found = np.append(nodes, np.int32(-1))[ids], distances
        if (lists[0][visitors, 0] < 0).all():
            lists[0][visitors], lists[1][visitors] = found
        else:
            merge(lists, visitors, found)
    return lists


def _visits(
    queries: Points, rows: np.ndarray, targets: Points, cells: Groups, probes: np.ndarray, own: np.ndarray, k: int
) -> Iterator[tuple[np.ndarray, np.ndarray, Lazy]]:
    """Some queries, the nodes of a shard that they visit, and the search. Those of the shards' own rows come first."""
    probed = np.zeros(len(cells.sizes), bool)
    probed[probes] = True
    nodes, starts = np.flatnonzero(np.repeat(probed, cells.sizes)).astype(np.int32), starts_of(cells.sizes * probed)
    place = np.full(len(cells.members) + 1, -1, np.int32)
    place[nodes] = np.arange(len(nodes))
    own, shard_of_cell = place[own], (starts[:-1] // targets.parts.part_rows).astype(np.int32)
    shards = np.sort(shard_of_cell[probes], axis=1)
    shards[:, 1:][shards[:, 1:] == shards[:, :-1]] = -1
    callers = group_by(shards, shard_of_cell[-1] + 1)

    from_afar = []
    for shard, (first, last) in enumerate(pairwise(np.searchsorted(shard_of_cell, range(len(callers.starts))))):
        visitors, held = callers.members[slice(*callers.starts[shard : shard + 2])], nodes[starts[first] : starts[last]]
        if len(visitors) == 0:
            continue
        members, at = cells.members[held], own[visitors] - np.int32(starts[first])
        space = targets.metric, targets.scale_at(members), starts[first : last + 1] - starts[first], k
        X, inside = targets.parts.fetch(members), (at >= 0) & (at < len(held))
        if inside.any():
            local = _within(probes[visitors[inside]], first, last)
            yield visitors[inside], held, later(_search, [X, X], at[inside], space[1], local, *space)
        outside = visitors[~inside]
        for start in range(0, len(outside), targets.parts.part_rows):
            batch = outside[start : start + targets.parts.part_rows]
            arguments = None, queries.scale_at(rows[batch]), _within(probes[batch], first, last), *space
            if queries.is_partitioned:
                from_afar.append((batch, held, later(_search, [X, queries.parts.fetch(rows[batch])], *arguments)))
            else:
                from_afar.append((batch, held, later(_search, [X], queries.X[rows[batch]], *arguments)))
    yield from from_afar


def _within(probes: np.ndarray, first: int, last: int) -> np.ndarray:
    """The probes in a shard's own numbers, with -1 for those that lie outside."""
    return np.where((probes >= first) & (probes < last), probes - first, -1).astype(np.min_scalar_type(first - last))


def _search(X: np.ndarray, Q: np.ndarray, own: np.ndarray | None, scale: np.ndarray, probes: Any, *space: Any) -> Lists:
    """The queries are the rows `own` of `Q`, which is then `X`, or else all its rows."""
    metric, target_scale, starts, k = space
    queries, targets = Points(Q, metric, scale), Points(X, metric, target_scale)
    nodes = np.arange(len(X), dtype=np.int32)
    if own is None:
        rows, own, wanted = np.arange(len(Q), dtype=np.int32), np.full(len(Q), -1, np.int32), k
    else:
        rows, wanted = own, k + 1
    candidates = nearest_in_cells(queries, rows, targets, Groups(nodes, starts), probes, wanted)
    return rank(queries, rows, targets, nodes, np.ascontiguousarray(candidates), own, k)
