"""`sslgraph run` from 10,000 to 10,000,000 mapped rows of 64 columns, with 100 labels a class.

To draw the result: python -m bench.suites.scaling results/bench/scaling.json docs/images/scaling.png
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow.csv

from bench import datasets
from bench.harness import Row, selected, timed

SIZES = 10_000, 100_000, 1_000_000, 10_000_000
_FIT_STAGES = "neighbors", "weights", "solve", "labels", "choose settings", "EM", "label", "tsvm", "fit"


def rows() -> Iterator[Row]:
    warm = set()
    for case in selected(f"{method} {n_rows:.0e}" for method in ("harmonic", "gmm", "tsvm") for n_rows in SIZES):
        method, n_rows = case.split()
        if method not in warm:
            run_job(method, 20_000)
            warm.add(method)
        yield run_job(method, int(float(n_rows)))


def run_job(method: str, n_rows: int) -> Row:
    features, truth = datasets.generated_files("fashion10m" if n_rows > 1_000_000 else "fashion1m")
    truth = np.load(truth)[:n_rows]
    labeled = datasets.per_class(truth, 100)
    with TemporaryDirectory(dir=datasets.CACHE) as temporary:
        folder, X = Path(temporary), np.load(features, mmap_mode="r")
        if n_rows < len(X):
            np.save(features := folder / "X.npy", X[:n_rows])
        np.save(folder / "y.npy", datasets.hide(truth, labeled))
        job = {"data": {"path": str(features), "labels": "y.npy"}, "model": {"method": method}, "output": "out"}
        (folder / "job.yaml").write_text(json.dumps(job))
        command = [sys.executable, "-m", "sslgraph", "run", folder / "job.yaml", "--quiet"]
        seconds = timed(lambda: subprocess.run(command, check=True))[1]
        summary = json.loads((folder / "out/summary.json").read_text())
        labels = pyarrow.csv.read_csv(folder / "out/predictions.csv")["label"].to_numpy()
    return {
        "method": method,
        "rows": n_rows,
        "s": seconds,
        "fit s": sum(summary["seconds"].get(stage, 0) for stage in _FIT_STAGES),
        "peak MB": summary["peak_memory_mb"],
        "estimate MB": summary["estimated_memory_mb"],
        "recall": summary.get("graph", {}).get("recall", ""),
        "% right": datasets.accuracy(labels, truth, labeled),
        "stages": ", ".join(f"{stage} {spent:.1f}" for stage, spent in summary["seconds"].items() if spent >= 0.05),
    }


def plot(results: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    panels = zip(figure.subplots(1, 2), ("s", "peak MB"), ("Seconds, whole job", "Peak memory, MB"), strict=True)
    for axes, column, title in panels:
        for method in dict.fromkeys(row["method"] for row in results):
            points = sorted((row["rows"], row[column]) for row in results if row["method"] == method)
            axes.loglog(*zip(*points, strict=True), marker="o", label=method)
        axes.set(title=title, xlabel="Rows of 64 columns")
        axes.grid(alpha=0.3)
        axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    plot(json.loads(Path(sys.argv[1]).read_text())["rows"], Path(sys.argv[2]))
