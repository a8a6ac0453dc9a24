"""The harmonic solve to a relative residual of 1e-6, set-up included, on one graph with its rows in random order."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import scipy.sparse as sp

import sslgraph
from bench import datasets
from bench.harness import Row, isolated, selected, timed
from bench.peers import assembled, libraries

SOLVERS = {
    "sslgraph": lambda W, y: sslgraph.propagate(W, y, tol=1e-6, balance="none").scores,
    "cg + approx-chol": partial(assembled.harmonic, preconditioner=assembled.approx_chol),
    "cg + pyamg": partial(assembled.harmonic, preconditioner=assembled.pyamg),
    "GraphLearning": libraries.graphlearning_harmonic,
}
CASES = {  # data, rows, labels a class, solvers
    "fashion1m": ("fashion1m", 1_000_000, 100, list(SOLVERS)[:2]),
    "moons1m": ("moons1m", 1_000_000, 10, list(SOLVERS)[:3]),
    "fashion100k": ("fashion1m", 100_000, 100, list(SOLVERS)),
    "moons100k": ("moons1m", 100_000, 10, list(SOLVERS)),
}


def rows() -> Iterator[Row]:
    for case in selected(CASES):
        name, n_rows, per_class, solvers = CASES[case]
        X, truth = (array[:n_rows] for array in datasets.load(name))
        with TemporaryDirectory() as temporary:
            folder, y = Path(temporary), datasets.hide(truth, datasets.per_class(truth, per_class))
            sp.save_npz(folder / "graph.npz", sslgraph.knn_graph(X), compressed=False)
            sp.save_npz(folder / "small.npz", sslgraph.knn_graph(X[:3000]), compressed=False)
            results = {solver: isolated(measure, solver, folder, y, truth[:3000]) for solver in solvers}
        ours = dict(results["sslgraph"])
        for solver, result in results.items():
            gap = float(np.abs(result.pop("scores") - ours["scores"]).max())
            yield {
                "case": case,
                "solver": solver,
                **result,
                "× ours": result["s"] / ours["s"],
                "largest score gap": gap,
            }


def measure(solver: str, folder: Path, y: np.ndarray, small_truth: np.ndarray) -> Row:
    SOLVERS[solver](sp.load_npz(folder / "small.npz"), datasets.hide(small_truth, np.arange(300)))
    W = sp.load_npz(folder / "graph.npz")
    scores, seconds = timed(lambda: SOLVERS[solver](W, y))
    return {"s": seconds, "scores": scores}
