"""The error and the warnings that users see."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from sslgraph.core.context import holding

_silent = ContextVar("silent", default=False)
_noted: ContextVar[list[str] | None] = ContextVar("noted", default=None)


class InputError(ValueError):
    """Data, labels, a parameter or a file that cannot be used. The message names the cause and the fix."""


class DataWarning(UserWarning):
    """The result stands, but something in the data deserves a look."""


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn, pointing at the line outside this package that led here."""
    if _silent.get():
        return
    if (noted := _noted.get()) is not None:
        noted.append(message)
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("sslgraph.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def silenced() -> Iterator[None]:
    """For trial fits, whose troubles are not the user's. Unlike `catch_warnings`, it leaves other threads alone."""
    with holding(_silent, True):
        yield


def noting_warnings() -> AbstractContextManager[list[str]]:
    """Gives the list of this thread's warnings so far. They still reach the caller."""
    return holding(_noted, [])
