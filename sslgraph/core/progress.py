"""Named stages of work, for whoever wants to show or time them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from time import perf_counter
from typing import Any, Protocol

from sslgraph.core.context import holding


class Observer(Protocol):
    def advanced(self, stage: str, fraction: float) -> None:
        """`stage` has begun (0) or has done about this share of its work."""

    def finished(self, stage: str, seconds: float) -> None:
        """`stage` has ended. A stage of the same name may run again."""


_observers: ContextVar[tuple[Observer, ...]] = ContextVar("observers", default=())
_stage: ContextVar[str | None] = ContextVar("stage", default=None)


def observing(observer: Observer) -> AbstractContextManager[Any]:
    return holding(_observers, (*_observers.get(), observer))


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Mark a stage. One inside another counts as part of the outer one, so that the seconds add up."""
    if _stage.get() is not None:
        yield
        return
    start = perf_counter()
    with holding(_stage, name):
        advance(0)
        yield
    for observer in _observers.get():
        observer.finished(name, perf_counter() - start)


def advance(fraction: float) -> None:
    """Say how much of the current stage is done."""
    if name := _stage.get():
        for observer in _observers.get():
            observer.advanced(name, min(max(fraction, 0), 1))
