"""What happens while a job runs: time for each stage, memory and warnings."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any

from sslgraph.core.errors import noting_warnings
from sslgraph.core.progress import observing


@dataclass
class Journal:
    warnings: list[str]
    seconds: dict[str, float] = field(default_factory=dict)

    def advanced(self, stage: str, fraction: float) -> None:
        pass

    def finished(self, stage: str, seconds: float) -> None:
        self.seconds[stage] = self.seconds.get(stage, 0) + seconds

    @contextmanager
    def rest_as(self, stage: str) -> Iterator[None]:
        """Let the block mark its own stages, and count the time outside them as `stage`."""
        start = perf_counter() - sum(self.seconds.values())
        yield
        self.finished(stage, perf_counter() - sum(self.seconds.values()) - start)

    def entries(self) -> dict[str, Any]:
        return {
            "seconds": {stage: round(seconds, 3) for stage, seconds in self.seconds.items()},
            "peak_memory_mb": peak_megabytes(),
            "warnings": list(dict.fromkeys(self.warnings)),
        }


@contextmanager
def keeping_journal() -> Iterator[Journal]:
    with noting_warnings() as warnings, observing(journal := Journal(warnings)):
        yield journal


def peak_megabytes() -> int | None:
    if sys.platform == "win32":
        return None
    if (status := Path("/proc/self/status")).exists() and (peak := re.search(r"VmHWM:\s*(\d+)", status.read_text())):
        return round(int(peak[1]) * 1024 / 1e6)  # on Linux, getrusage starts from the parent's figure
    import resource

    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)
