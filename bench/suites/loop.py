"""The labeling loop: suggested labels against random ones, and finding flipped labels."""

import warnings
from collections.abc import Iterator

import numpy as np

import sslgraph
from bench import datasets
from bench.harness import Row, isolated, selected

SEEDS, BATCHES, BATCH = range(4), 10, 10


def rows() -> Iterator[Row]:
    for name in selected(["fashion", "20ng", "covertype"]):
        yield {"case": f"{name}: 1 label a class, and 100 more", **isolated(measure_suggestions, name)}
    if selected(["flips"]):
        yield {"case": "mnist: 5% of the 1% of labels flipped", **isolated(measure_flips)}


def measure_suggestions(name: str) -> Row:
    warnings.simplefilter("ignore")
    (X, truth), results = datasets.load(name), []
    for seed in SEEDS:
        first = datasets.per_class(truth, 1, seed)
        model = sslgraph.LabelPropagation(random_state=seed).fit(X, datasets.hide(truth, first))
        for _ in range(BATCHES):
            model.update({row: truth[row] for row in model.suggest(BATCH)})
        drawn = np.union1d(first, np.random.default_rng(seed).choice(len(truth), BATCHES * BATCH, replace=False))
        at_random = sslgraph.LabelPropagation(random_state=seed).fit_predict(X, datasets.hide(truth, drawn))
        results.append(
            [datasets.accuracy(model.transduction_, truth, model.labeled_), datasets.accuracy(at_random, truth, drawn)]
        )
    suggested, random = np.mean(results, axis=0).tolist()
    return {"% right, suggested": suggested, "% right, random": random, "gain": suggested - random}


def measure_flips() -> Row:
    (X, truth), found = datasets.load("mnist"), []
    for seed, labeled in enumerate(datasets.splits("mnist", truth, "many")):
        rng, y = np.random.default_rng(seed), datasets.hide(truth, labeled)
        flipped = rng.choice(labeled, len(labeled) // 20, replace=False)
        y[flipped] = (y[flipped] + rng.integers(1, 10, len(flipped))) % 10
        found.append(np.isin(flipped, sslgraph.LabelPropagation().fit(X, y).suspect_labels(len(flipped))["row"]).mean())
    return {"% of flips among the most suspect 5%": 100 * float(np.mean(found))}
