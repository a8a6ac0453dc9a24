"""400,000 rows in 1,000 classes: keeping each row's best few scores, against keeping them all."""

from collections.abc import Iterator

import numpy as np

import sslgraph
from bench import datasets
from bench.harness import Row, isolated, timed
from sslgraph.learning import logits

N_ROWS, N_CLASSES, LABELS_A_CLASS = 400_000, 1000, 4


def rows() -> Iterator[Row]:
    results = {"best 16": isolated(measure, keep_all=False), "all": isolated(measure, keep_all=True)}
    expected = results["all"]["labels"]
    for kept, result in results.items():
        yield {"scores kept": kept, "labels that differ": int(np.sum(result.pop("labels") != expected)), **result}


def measure(keep_all: bool) -> Row:
    if keep_all:
        logits.KEPT_CLASSES = N_CLASSES
    rng, truth = np.random.default_rng(0), np.arange(N_ROWS) % N_CLASSES
    X = (1.4 * rng.normal(size=(N_CLASSES, 16))[truth] + rng.normal(size=(N_ROWS, 16))).astype(np.float32)
    labeled = np.arange(LABELS_A_CLASS * N_CLASSES)
    labels, seconds = timed(lambda: sslgraph.LabelPropagation().fit_predict(X, datasets.hide(truth, labeled)))
    return {"s": seconds, "% right": datasets.accuracy(labels, truth, labeled), "labels": labels}
