"""What a job will need of this process's memory, so that one that cannot fit stops before it starts.

The bytes a row come from measured peaks, which docs/scaling.md lists.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import scipy.sparse as sp

from sslgraph.core.errors import InputError
from sslgraph.core.mapped import file_map
from sslgraph.io.matrices import read_npy
from sslgraph.io.parquet import parquet_shape
from sslgraph.io.readers import find_format
from sslgraph.io.source import reading
from sslgraph.jobs.compute import size_in_bytes
from sslgraph.jobs.schema import Job
from sslgraph.svm.search import MOST_OUTPUTS

_LIBRARIES = 400e6
_LABEL_BYTES = 70
"""For each row: its label as read, as an object and as a code, and its line of the results."""
_OUTPUT_BYTES = 30
_WITHOUT_GRAPH = ("gmm", "naive_bayes", "tsvm")
_GRAPH_METHODS = ("harmonic", "spreading", "poisson")
_MOST_DENSE_CLASSES = 64


@dataclass(frozen=True)
class Demand:
    method: str
    n_rows: int
    n_classes: int = 2
    n_neighbors: int = 10
    feature_bytes: int = 0
    """Those held in this process. A mapped file's are not, and neither are those on Dask."""
    probabilities: bool = False

    @property
    def bytes(self) -> float:
        outputs = min(self.n_rows * self.n_classes, MOST_OUTPUTS) if self.method == "tsvm" else 0
        return _LIBRARIES + self.feature_bytes + self.n_rows * self.row_bytes + _OUTPUT_BYTES * outputs

    @property
    def row_bytes(self) -> int:
        fitting = 50 + 4 * min(self.n_classes, _MOST_DENSE_CLASSES)
        if self.method not in _WITHOUT_GRAPH:
            fitting = 390 + 22 * min(self.n_neighbors, self.n_rows) + 12 * min(self.n_classes, _MOST_DENSE_CLASSES)
        return _LABEL_BYTES + fitting + 16 * self.n_classes * self.probabilities


def check_files(job: Job) -> None:
    """Before anything is read, from the sizes that a file's header gives."""
    data, n_values = job.data, 0
    if data.path is None:
        n_rows = 0 if data.example == "digits" else data.rows
    elif (kind := find_format(data.path, data)) == "npy":
        n_rows = (*read_npy(data.path).shape, 0)[0]
    elif kind == "parquet":
        with reading(data.path):
            n_rows, n_values = parquet_shape(data.path)
    else:
        return
    ignored = sum(role == "ignore" for role in job.features.columns.values())
    held = 0 if job.compute.on_dask or ignored else 4 * n_rows * max(n_values - 3, 0)  # less ids, labels and truth
    _check(job, _demand(job, n_rows, 2, held))


def check_fit(job: Job, X: Any, n_classes: int) -> int:
    """Once the features and the classes are known. Returns the expected peak in MB."""
    held = X.data.nbytes + X.indices.nbytes if sp.issparse(X) else 0
    mapped = 0
    if isinstance(X, np.ndarray) and file_map(X) is None:
        held = X.nbytes
    elif isinstance(X, np.ndarray) and job.model.method not in _GRAPH_METHODS:  # those let go of it before their peak
        mapped = X.nbytes  # the system can take these pages back, so they are no reason to refuse
    demand = _demand(job, X.shape[0], n_classes, held)
    if X.shape[0] == X.shape[1] and sp.issparse(X):  # a user's own graph, whose size is counted already
        demand = replace(demand, n_neighbors=0)
    _check(job, demand)
    return round((demand.bytes + mapped) / 1e6)


def available_bytes() -> float:
    """What this process holds, and what the machine and its control group have left."""
    own = psutil.Process().memory_info()
    limits = [psutil.virtual_memory().available + psutil.swap_memory().free + own.rss - getattr(own, "shared", 0)]
    for name in "memory.max", "memory/memory.limit_in_bytes":
        with suppress(OSError, ValueError):  # no such group, or no limit
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)


def _demand(job: Job, n_rows: int, n_classes: int, feature_bytes: int) -> Demand:
    n_neighbors = getattr(job.model, "n_neighbors", Demand.n_neighbors)
    return Demand(job.model.method, n_rows, n_classes, n_neighbors, feature_bytes, job.output.probabilities)


def _check(job: Job, demand: Demand) -> None:
    limit = size_in_bytes(job.compute.memory) if job.compute.memory else available_bytes()
    if demand.bytes <= limit:
        return
    changes = [advice for advice, changed in _changes(demand) if changed.bytes <= limit]
    n_rows = int(max(limit - _LIBRARIES, 0) * demand.n_rows / (demand.bytes - _LIBRARIES))
    if n_rows > 0:
        changes.append(f"fit on {float(f'{0.95 * n_rows:.2g}'):,.0f} rows and label the rest with `sslgraph predict`")
    changes.append("raise compute.memory" if job.compute.memory else "use a larger machine")
    source = "compute.memory allows" if job.compute.memory else "this machine has"
    raise InputError(
        f"This job needs about {demand.bytes / 1e9:,.1f} GB of memory for {demand.n_rows:,} rows, but {source} "
        f"{limit / 1e9:,.1f} GB. To make it fit, {', or '.join(changes)}."
    )


def _changes(demand: Demand) -> Iterator[tuple[str, Demand]]:
    yield "turn off output.probabilities", replace(demand, probabilities=False)
    yield "set compute.backend to dask or save the features as .npy", replace(demand, feature_bytes=0)
    fewer = min(demand.n_neighbors, Demand.n_neighbors if demand.n_neighbors > Demand.n_neighbors else 5)
    yield f"set model.n_neighbors to {fewer}", replace(demand, n_neighbors=fewer)
    yield "set model.method to gmm", replace(demand, method="gmm")
