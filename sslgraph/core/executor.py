"""Work spread over blocks of rows.

Kernels release the GIL and run on a plain thread pool. Unlike numba's own threading layers, that survives a fork and
two callers at once. Block boundaries never depend on the number of threads, and results come back in block order, so
every thread count gives the same bits. `map_rows` also runs on the workers that hold a `Partitioned` matrix.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

from joblib import cpu_count

from sslgraph.core.context import holding
from sslgraph.core.mapped import release_pages
from sslgraph.core.partitioned import Partitioned, compute, later

Result = TypeVar("Result")

_HUGE_VALUES = 1 << 27
_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_cores = cache(cpu_count)


def threads(n_jobs: int | None) -> AbstractContextManager[Any]:
    """Use `n_jobs` threads inside the block. -1 is all cores, -2 all but one, and None changes nothing."""
    if n_jobs is not None and n_jobs < 0:
        n_jobs = max(1, _cores() + 1 + n_jobs)
    return holding(_threads, n_jobs or _threads.get())


def thread_count() -> int:
    return min(_threads.get() or _cores(), _cores())


def map_blocks(task: Callable[..., Result], n_rows: int, block_rows: int, *args: Any) -> list[Result]:
    """`task(*args, start, stop)` for each block of `range(n_rows)`. Tasks may write to their own rows of `args`."""
    starts = range(0, n_rows, block_rows)
    n_helpers = min(thread_count(), len(starts)) - 1
    if n_helpers <= 0:
        return [task(*args, start, min(start + block_rows, n_rows)) for start in starts]

    results: list[Any] = [None] * len(starts)
    unclaimed = enumerate(starts)

    def work() -> None:
        try:
            with threads(1):  # the cores are taken, so a nested call stays on its own thread
                for position, start in unclaimed:
                    results[position] = task(*args, start, min(start + block_rows, n_rows))
        finally:
            for _ in unclaimed:  # after an error or Ctrl-C, leave the other threads nothing to start
                pass

    helpers = [_pool().submit(work) for _ in range(n_helpers)]
    try:
        work()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
    return results


def map_rows(task: Callable[..., Result], X: Any, block_rows: int, *args: Any, along: Any = ()) -> list[Result]:
    """`task(X[start:stop], *args)` for each block of rows. Tasks are stateless: they only return their results.

    The same rows of each array in `along` follow the block. A block may end early, where a part of `X` does.
    """
    if isinstance(X, Partitioned):
        tasks = (
            later(_map_part, [part], task, block_rows, args, [values[start:stop] for values in along])
            for part, (start, stop) in zip(X.parts, pairwise(X.starts), strict=True)
        )
        return [result for results in compute(tasks) for result in results]
    results = map_blocks(
        lambda start, stop: task(*(values[start:stop] for values in (X, *along)), *args), X.shape[0], block_rows
    )
    if X.size > _HUGE_VALUES:  # for less, mapping the pages again would cost more than their room is worth
        release_pages(X)
    return results


def _map_part(part: Any, task: Callable[..., Result], block_rows: int, args: Any, along: Any) -> list[Result]:
    part = part.view()
    part.flags.writeable = False
    return map_rows(task, part, block_rows, *args, along=along)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_cores(), thread_name_prefix="sslgraph")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of its parent's threads
