"""The one search primitive: groups of targets, each visited by some of the queries."""

import numpy as np

from sslgraph.core.executor import map_blocks, thread_count
from sslgraph.linalg.groups import Groups, group_by, one_group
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


def nearest_in_group(
    queries: Points, rows: np.ndarray, targets: Points, groups: Groups, visited: np.ndarray, k: int
) -> np.ndarray:
    """Each query's `k` nearest members of the one group that it visits, nearest first."""
    found = np.empty((len(rows), k), np.int32)

    def search(start: int, stop: int) -> None:
        lists = new_shortlists(stop - start, k)
        scan(queries, rows[start:stop], targets, groups, visited[start:stop], lists)
        found[start:stop] = lists.ids()

    map_blocks(search, len(rows), task_rows(len(rows), 8192))
    return found


def nearest(queries: Points, rows: np.ndarray, targets: Points, target_rows: np.ndarray, k: int) -> np.ndarray:
    """Exact search. The ids are positions in `target_rows`."""
    return nearest_in_group(queries, rows, targets, one_group(target_rows), np.zeros(len(rows), np.int32), k)


def task_rows(n_queries: int, most: int) -> int:
    """Equal tasks for all threads, and large ones, since each packs its own panels.

    A query's result does not depend on which others share its task, so the thread count may decide this.
    """
    n_tasks = thread_count() * -(-n_queries // (most * thread_count()))
    return max(64, -(-n_queries // max(n_tasks, 1)))
