"""Progress bars on a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from sslgraph.core.progress import observing


class _Bars:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._tasks: dict[str, TaskID] = {}

    def advanced(self, stage: str, fraction: float) -> None:
        if stage not in self._tasks:
            self._tasks[stage] = self._progress.add_task(stage, total=None)  # it pulses until a share is known
        if fraction:
            self._progress.update(self._tasks[stage], total=1, completed=fraction)

    def finished(self, stage: str, seconds: float) -> None:
        self.advanced(stage, 1)


@contextmanager
def showing_bars() -> Iterator[None]:
    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress, observing(_Bars(progress)):
        yield
