"""Two one-thread Dask workers beside one two-thread process, with 100 labels a class."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import sslgraph
from bench import datasets
from bench.harness import Row, peak_megabytes, selected, timed
from sslgraph.core.executor import threads
from sslgraph.core.features import check_features
from sslgraph.io.matrices import read_npy_on_workers
from sslgraph.jobs.compute import ComputeOptions, cluster
from sslgraph.neighbors.points import Points
from sslgraph.neighbors.recall import Sample

PIPELINES = {"harmonic": "LabelPropagation", "gmm": "SemiSupervisedGMM", "tsvm": "TransductiveSVM"}
_WARM_UP_ROWS = 80_000
_SMALL_WORKER = "700MB"


def rows() -> Iterator[Row]:
    for case in selected(f"speed {method}" for method in PIPELINES):
        with cluster(ComputeOptions(backend="dask", workers=2)):
            yield {"case": case, **_compare(case.split()[1], "fashion1m")}
    for case in selected(f"small workers {method}" for method in PIPELINES):  # the features are 768 MB
        with cluster(ComputeOptions(backend="dask", workers=3, worker_memory=_SMALL_WORKER)) as client:
            before, row = set(client.nthreads()), _compare(case.split()[2], "unit384")
            peak = round(max(client.run(peak_megabytes).values()))
            yield {"case": case, **row, "worker peak MB": peak, "workers lost": len(before - set(client.nthreads()))}
    if selected(["neighbors"]):
        with cluster(ComputeOptions(backend="dask", workers=2)):
            yield from _neighbors()


def _compare(method: str, name: str) -> Row:
    """The time on Dask includes reading the file."""
    path, truth = datasets.generated_files(name)
    X, truth = np.load(path, mmap_mode="r"), np.load(truth)
    y = datasets.hide(truth, labeled := datasets.per_class(truth, 100))
    model = getattr(sslgraph, PIPELINES[method])(n_jobs=2)
    few = np.where(np.arange(_WARM_UP_ROWS) < 1000, truth[:_WARM_UP_ROWS], -1)
    for some in X[:_WARM_UP_ROWS, :64], read_npy_on_workers(path)[:_WARM_UP_ROWS, :64]:
        model.fit(some, few)
    alone, seconds_alone = timed(lambda: model.fit_predict(X, y))
    shared, seconds = timed(lambda: model.fit_predict(read_npy_on_workers(path), y))
    return {
        "s": seconds,
        "one process s": seconds_alone,
        "ratio": seconds / seconds_alone,
        "% agree": f"{100 * np.mean(alone == shared):.4f}",
        "% right": f"{datasets.accuracy(shared, truth, labeled):.2f}",
        "one process % right": f"{datasets.accuracy(alone, truth, labeled):.2f}",
    }


def _neighbors() -> Iterator[Row]:
    path = datasets.generated_files("fashion1m")[0]
    X = check_features(np.load(path, mmap_mode="r"))
    with threads(2):
        sample = Sample(Points.of(X, "euclidean"), np.arange(len(X), dtype=np.int32), 10, np.random.default_rng(1))
    for name, search in {"sslgraph": lambda X: sslgraph.knn(X)[0], "pynndescent out_of_core": _out_of_core}.items():
        search(read_npy_on_workers(path)[:_WARM_UP_ROWS].rechunk((_WARM_UP_ROWS // 8, -1)))
        ids, seconds = timed(partial(search, read_npy_on_workers(path)))
        distances = np.linalg.norm(X[ids[sample.rows]].astype(np.float64) - X[sample.rows, None], axis=2)
        yield {"case": f"neighbors, {name}", "s": seconds, "recall": sample.measured(distances).estimate}


def _out_of_core(X: Any) -> np.ndarray:
    """Cheaper settings than its defaults, which aim at a higher recall."""
    from pynndescent.out_of_core import build_knn_graph

    options = {"spill": 2, "build_width": 11, "preflight_queries": 0, "sample_size": 100_000, "n_jobs": 1}
    return np.asarray(build_knn_graph(X, 11, n_clusters=8, random_state=0, **options)[0])[:, 1:]
