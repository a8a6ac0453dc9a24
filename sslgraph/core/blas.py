"""Keeping BLAS to one thread while the executor has the cores.

After each call OpenBLAS's threads spin for a while, waiting for the next. Between kernels that makes both several
times slower.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  (it has a BLAS of its own, which must be loaded to be found)
from threadpoolctl import ThreadpoolController


class _SharedLimit:
    """The limit holds for the whole process, so the first user sets it and the last one lifts it."""

    def __init__(self) -> None:
        self.lock, self.users, self.undo = threading.Lock(), 0, ExitStack()


_shared = cache(_SharedLimit)
_controller = cache(ThreadpoolController)
_shared()


@contextmanager
def serial_blas() -> Iterator[None]:
    shared = _shared()
    with shared.lock:
        if shared.users == 0:
            shared.undo.enter_context(_controller().limit(limits=1, user_api="blas"))
        shared.users += 1
    try:
        yield
    finally:
        with shared.lock:
            shared.users -= 1
            if shared.users == 0:
                shared.undo.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.cache_clear)  # a parent's thread may have held the lock
