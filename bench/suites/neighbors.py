"""The 10 nearest neighbors of every row at a recall of at least 0.95, checked on 1,000 random rows.

`--only "secstr$"` leaves out the peer, whose case is `secstr peer`.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.metrics import pairwise_distances_chunked

import sslgraph
from bench import datasets
from bench.harness import Row, isolated, selected, timed
from bench.peers import descent

K, RECALL = 10, 0.95
CASES = {  # the metric, and the widths at which pynndescent is tried until one reaches the recall
    "fashion1m": ("euclidean", (11, 12, 14, 20)),
    "mnist": ("euclidean", (11, 12, 14, 20)),
    "covertype": ("euclidean", (11, 14, 20)),
    "unit384": ("cosine", (12, 14, 20, 30)),
    "minilm": ("cosine", (20, 25, 30, 40)),
    "20ng": ("cosine", (30,)),
    "glosses": ("cosine", (20,)),
    "secstr": ("euclidean", (20,)),
}


def rows() -> Iterator[Row]:
    for case in selected(CASES):
        ours = isolated(measure, case, None)
        yield {"data": case, "engine": "sslgraph", **ours}
        if not selected([f"{case} peer"]):
            continue
        for width in CASES[case][1]:
            peer = isolated(measure, case, width)
            if peer["recall"] >= RECALL:
                break
        yield {"data": case, "engine": f"pynndescent, width {width}", **peer, "× ours": peer["s"] / ours["s"]}


def measure(case: str, width: int | None) -> Row:
    X, metric = datasets.load(case)[0], CASES[case][0]

    def search(X: Any) -> np.ndarray:
        return (sslgraph.knn(X, K, metric=metric) if width is None else descent.neighbors(X, K, width, metric))[0]

    search(X[:40_000] if width is None else X[:5000])
    indices, seconds = timed(lambda: search(X))
    return {"s": seconds, "recall": recall_of(X, indices, metric)}


def recall_of(X: Any, indices: np.ndarray, metric: str) -> float:
    """A neighbor that ties with the true k-th counts as found."""
    sample = np.random.default_rng(1).choice(X.shape[0], 1000, replace=False)

    def found(distances: np.ndarray, start: int) -> np.ndarray:
        listed = np.take_along_axis(distances, indices[sample[start : start + len(distances)]], axis=1)
        return listed <= np.partition(distances, K, axis=1)[:, [K]] * (1 + 1e-5)

    chunks = pairwise_distances_chunked(X[sample], X, metric=metric, reduce_func=found, working_memory=100)
    return float(np.concatenate(list(chunks)).mean())
