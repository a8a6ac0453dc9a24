"""Start-up, in units of the time that Python takes to import scikit-learn and pandas."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.harness import Row, selected, timed

QUICKSTART = Path(__file__).parents[2] / "configs" / "quickstart.yaml"


def rows() -> Iterator[Row]:
    unit = _seconds(["-c", "import sklearn, pandas"], repeats=3)
    with TemporaryDirectory() as folder:
        job = ["-m", "sslgraph", "run", str(QUICKSTART), "--out", folder]
        cases = {
            "--help": (0.5, lambda: _seconds(["-m", "sslgraph", "--help"], repeats=3)),
            "small job, nothing compiled": (20, lambda: _seconds(job, repeats=1, NUMBA_CACHE_DIR=f"{folder}/cache")),
            "small job, warm": (4, lambda: _seconds(job, repeats=3, NUMBA_CACHE_DIR=f"{folder}/cache")),
        }
        for case in selected(cases):
            target, measure = cases[case]
            seconds = measure()
            yield {"case": case, "seconds": seconds, "unit seconds": unit, "units": seconds / unit, "target": target}


def _seconds(arguments: list[str], repeats: int, **variables: str) -> float:
    command, environment = [sys.executable, *arguments], os.environ | variables
    return timed(lambda: subprocess.run(command, env=environment, check=True, capture_output=True), repeats)[1]
