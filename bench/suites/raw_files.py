"""Default jobs on raw files with 1% of the rows labeled. Needs `sms.tsv` and `adult.csv.gz` in the `--data` folder."""

import gzip
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import sslgraph
from bench import datasets
from bench.harness import Row, selected

FILES = {"sms.tsv": ("\t", 0), "adult.csv.gz": (",", -1)}  # the delimiter, and which cell is the label
YOUNG = "adult.csv.gz, only those under 25 labeled"


def rows() -> Iterator[Row]:
    for case in selected([*FILES, YOUNG]):
        name = case.split(",")[0]
        path, (delimiter, column) = Path(os.environ.get("SSLGRAPH_BENCH_DATA", datasets.CACHE)) / name, FILES[name]
        text = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()
        table = [line.split(delimiter) for line in text.split("\n") if line.strip()]
        truth = np.unique([cells[column] for cells in table], return_inverse=True)[1]
        splits = datasets.splits(name, truth, "many")
        if case == YOUNG:
            young = np.flatnonzero([int(cells[0]) < 25 for cells in table])
            splits = [np.random.default_rng(seed).permutation(young)[: len(table) // 100] for seed in range(5)]
        summaries = [label(table, delimiter, column, set(labeled)) for labeled in splits]
        baselines = [summary["scores"]["labels_only"]["accuracy"] for summary in summaries]
        yield {
            "case": case,
            "% right": 100 * np.mean([summary["accuracy"] for summary in summaries]),
            "% balanced": 100 * np.mean([summary["balanced_accuracy"] for summary in summaries]),
            "% right, labels alone": 100 * np.mean(baselines),
            "% estimated": 100 * np.mean([summary["estimate"]["accuracy"] for summary in summaries]),
            "of 5, called unlike the rest": sum(not summary["estimate"]["representative"] for summary in summaries),
        }


def label(table: list[list[str]], delimiter: str, column: int, labeled: set[int]) -> Row:
    hidden = [list(cells) for cells in table]
    for row in set(range(len(table))) - labeled:
        hidden[row][column] = ""
    with TemporaryDirectory() as temporary, warnings.catch_warnings(action="ignore"):
        folder = Path(temporary)
        (folder / "data.txt").write_text("".join(delimiter.join(cells) + "\n" for cells in hidden), encoding="utf-8")
        np.save(folder / "truth.npy", [cells[column].strip() for cells in table])
        data = {"path": folder / "data.txt", "label_column": column or 1, "truth": folder / "truth.npy"}
        return sslgraph.run({"data": data, "output": folder / "results"})
