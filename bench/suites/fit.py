"""The whole job, from features to labels, with 100 labels a class."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import sslgraph
from bench import datasets
from bench.harness import Row, isolated, selected, timed
from bench.peers import assembled, libraries


def ours(X: np.ndarray, y: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
    return sslgraph.LabelPropagation(n_jobs=n_jobs).fit_predict(X, y)


PIPELINES = {
    "sslgraph": ours,
    "sslgraph, 1 thread": partial(ours, n_jobs=1),
    "pynndescent + scipy + approx-chol": assembled.labels,
    "sslgraph AutoClassifier": lambda X, y: sslgraph.AutoClassifier().fit_predict(X, y),
    "scikit-learn LabelSpreading": libraries.sklearn_spreading,
}
CASES = {"fashion1m": (1_000_000, list(PIPELINES)[:4]), "fashion100k": (100_000, list(PIPELINES))}


def rows() -> Iterator[Row]:
    for case in selected(CASES):
        n_rows, pipelines = CASES[case]
        truth = np.load(datasets.generated_files("fashion1m")[1])[:n_rows]
        labeled = datasets.per_class(truth, 100)
        y = datasets.hide(truth, labeled).astype(np.int8)
        results = {pipeline: isolated(measure, pipeline, y) for pipeline in pipelines}
        for pipeline, result in results.items():
            right = datasets.accuracy(result.pop("labels"), truth, labeled)
            ratio = result["s"] / results["sslgraph"]["s"]
            yield {"case": case, "pipeline": pipeline, **result, "× ours": ratio, "% right": right}
    if selected(["command"]):
        for review in "true", "false":
            pipeline = f"sslgraph run, harmonic, review: {review}"
            yield {"case": "command", "pipeline": pipeline, "s": command_seconds(review)}
    if selected(["predict"]):
        yield {"case": "predict", "pipeline": "sslgraph", **isolated(measure_predict)}


def measure(pipeline: str, y: np.ndarray) -> Row:
    X = np.load(datasets.generated_files("fashion1m")[0])[: len(y)]
    PIPELINES[pipeline](X[:15_000], np.where(np.arange(15_000) < 1000, np.arange(15_000) % 10, -1))
    labels, seconds = timed(lambda: PIPELINES[pipeline](X, y))
    return {"s": seconds, "labels": labels}


def command_seconds(review: str) -> float:
    features, truth = datasets.generated_files("fashion1m")
    with TemporaryDirectory() as temporary:
        folder, truth = Path(temporary), np.load(truth)
        np.save(folder / "y.npy", datasets.hide(truth, datasets.per_class(truth, 100)))
        (folder / "job.yaml").write_text(
            f"data: {{path: '{features}', labels: y.npy}}\nmodel: {{method: harmonic}}\noutput: out\n"
        )
        options = "--quiet", "--set", f"output.review={review}"
        command = [sys.executable, "-m", "sslgraph", "run", folder / "job.yaml", *options]
        subprocess.run([*command, "--out", folder / "warm-up"], check=True)
        return timed(lambda: subprocess.run(command, check=True))[1]


def measure_predict() -> Row:
    X, truth = datasets.load("fashion1m")
    model = sslgraph.LabelPropagation().fit(X, datasets.hide(truth, datasets.per_class(truth, 100)))
    rng = np.random.default_rng(0)
    new = (X[:200_000] + rng.normal(scale=0.1, size=(200_000, 64))).astype(np.float32)
    model.predict(new[:1000])
    single = [timed(partial(model.predict, row[None]))[1] for row in new[:200]]
    return {"rows/s": len(new) / timed(lambda: model.predict(new))[1], "one row, ms": 1000 * float(np.median(single))}
