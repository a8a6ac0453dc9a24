"""The one search primitive: groups of targets, each visited by some of the queries."""

import numpy as np

from sslgraph.core.executor import map_blocks, thread_count
from sslgraph.linalg.groups import Groups, group_by, one_group, starts_of
from sslgraph.neighbors import dense_scan, sparse_scan
from sslgraph.neighbors.points import Points
from sslgraph.neighbors.shortlist import Shortlists, new_shortlists


def scan(
    queries: Points, rows: np.ndarray, targets: Points, groups: Groups, visited: np.ndarray, lists: Shortlists
) -> None:
    """Offer the members of the groups `visited[i]` to list i, as positions in `groups.members`. -1 visits nothing."""
    arguments = queries.arrays, rows, targets.arrays, groups, group_by(visited, len(groups.starts) - 1), lists
    if targets.is_sparse:
        sparse_scan.scan(*arguments, sparse_scan.scratch_for(targets), sparse_scan.gather(queries, rows))
    else:
        dense_scan.scan(*arguments, dense_scan.scratch_for(targets))


def nearest_in_cells(
    queries: Points, rows: np.ndarray, targets: Points, cells: Groups, probes: np.ndarray, k: int
) -> np.ndarray:
    """Each query's `k` nearest members of the cells that it probes, on one thread."""
    lists = new_shortlists(len(rows), k)
    for some in np.hsplit(probes, [1]):  # the nearest cell leaves bounds so tight that the others seldom touch a list
        scan(queries, rows, targets, cells, some, lists)
    return lists.ids()


def nearest_in_group(
    queries: Points, rows: np.ndarray, targets: Points, groups: Groups, visited: np.ndarray, k: int
) -> np.ndarray:
    """Each query's `k` nearest members of the one group that it visits, nearest first."""
    found = np.empty((len(rows), k), np.int32)
    if queries.is_partitioned:
        for at, places in queries.map_parts(_places, rows, lambda at: (*_excerpt(targets, groups, visited[at]), k)):
            found[at] = places + groups.starts[visited[at], None]
        return found

    def search(start: int, stop: int) -> None:
        lists = new_shortlists(stop - start, k)
        scan(queries, rows[start:stop], targets, groups, visited[start:stop], lists)
        found[start:stop] = lists.ids()

    map_blocks(search, len(rows), task_rows(len(rows), 8192))
    return found


def _excerpt(targets: Points, groups: Groups, visited: np.ndarray) -> tuple[Points, Groups, np.ndarray]:
    """Only the groups that are visited and their members, numbered anew, so that a task carries no more."""
    kept = np.bincount(visited, minlength=len(groups.sizes)) > 0
    members = groups.members[np.repeat(kept, groups.sizes)]
    used = np.bincount(members, minlength=targets.X.shape[0]) > 0
    members, visited = (np.cumsum(used, dtype=np.int32) - 1)[members], (np.cumsum(kept, dtype=np.int32) - 1)[visited]
    few = Points(targets.X[used], targets.metric, targets.scale_at(used))
    return few, Groups(members, starts_of(groups.sizes[kept])), visited


def _places(
    queries: Points, rows: np.ndarray, targets: Points, groups: Groups, visited: np.ndarray, k: int
) -> np.ndarray:
    """`nearest_in_group`, counted from the start of each group."""
    places = nearest_in_group(queries, rows, targets, groups, visited, k) - groups.starts[visited, None]
    return places.astype(np.min_scalar_type(groups.sizes.max()))


def nearest(queries: Points, rows: np.ndarray, targets: Points, target_rows: np.ndarray, k: int) -> np.ndarray:
    """Exact search. The ids are positions in `target_rows`."""
    return nearest_in_group(queries, rows, targets, one_group(target_rows), np.zeros(len(rows), np.int32), k)


def task_rows(n_queries: int, most: int) -> int:
    """Equal tasks for all threads, and large ones, since each packs its own panels.

    A query's result does not depend on which others share its task, so the thread count may decide this.
    """
    n_tasks = thread_count() * -(-n_queries // (most * thread_count()))
    return max(64, -(-n_queries // max(n_tasks, 1)))
