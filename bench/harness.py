"""Timing and memory, with each measurement in a process of its own."""

import os
import platform
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import distributions
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter
from typing import Any

Row = dict[str, Any]
_PACKAGES = {"sslgraph", "numpy", "scipy", "numba", "scikit-learn", "pynndescent", "approx-chol", "pyamg"}


def isolated(measure: Callable[..., Row], *args: Any, **kwargs: Any) -> Row:
    """`measure(*args)` in a fresh process, with that process's peak memory added as `peak MB`."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(_with_peak, measure, *args, **kwargs).result()


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[Any, float]:
    """The result of `work`, and its least time in seconds. Warm it up first."""
    times = []
    for _ in range(repeats):
        result = None  # an earlier result would count towards the peak memory
        start = perf_counter()
        result = work()
        times.append(perf_counter() - start)
    return result, min(times)


def selected(cases: Iterable[str]) -> list[str]:
    """The cases that `--only` leaves."""
    return [case for case in cases if re.search(os.environ.get("SSLGRAPH_BENCH_ONLY", ""), case)]


def peak_megabytes() -> float:
    """Linux only. `ru_maxrss` would not do, since a child starts from its parent's figure."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def markdown(rows: list[Row]) -> str:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns), *([_cell(row.get(column, "")) for column in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def describe_machine() -> Row:
    versions = {package.name: package.version for package in distributions() if package.name in _PACKAGES}
    return {"platform": platform.platform(), "cores": os.cpu_count(), "python": platform.python_version(), **versions}


def _with_peak(measure: Callable[..., Row], *args: Any, **kwargs: Any) -> Row:
    return {**measure(*args, **kwargs), "peak MB": round(peak_megabytes())}


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return str(value)
