"""`sslgraph compare`: each method on one job's data, beside a model of the labels alone."""

import json
import warnings
from collections.abc import Mapping
from time import perf_counter
from typing import Any

import numpy as np
from joblib.externals.loky import ProcessPoolExecutor

from sslgraph.auto.logistic import LabelsOnly
from sslgraph.core.errors import InputError
from sslgraph.core.progress import advance, stage
from sslgraph.io.atomic import check_outputs, replacing
from sslgraph.io.methods import METHODS
from sslgraph.jobs.compute import cluster
from sslgraph.jobs.config import Config, load_job
from sslgraph.jobs.journal import peak_megabytes
from sslgraph.jobs.report import render
from sslgraph.jobs.runner import make_estimator, prepare
from sslgraph.jobs.schema import Job, model_section
from sslgraph.jobs.scoring import BASELINE_C, is_bare_graph
from sslgraph.learning.assessment import accuracies, wilson_interval
from sslgraph.learning.folds import sample_of
from sslgraph.learning.labels import UNLABELED, match_labels
from sslgraph.learning.logits import best_classes

BASELINE = "labels alone"
_WARM_UP_ROWS = 2000


def compare(config: Config, overrides: Mapping[str, Any] | None = None) -> list[dict[str, Any]]:
    """Run each method in a process of its own, and write `comparison.json` and `comparison.html`."""
    job = load_job(config, overrides)
    paths = [job.output.folder / f"comparison.{kind}" for kind in ("json", "html")]
    check_outputs(paths, job.inputs)
    results: list[dict[str, Any]] = []
    with stage("compare"):
        for name in [job.model.method, *(name for name in METHODS if name != job.model.method), BASELINE]:
            method = name if name in METHODS else "harmonic"
            kept = {key: value for key, value in job.parameters.items() if key in model_section(method).model_fields}
            settings = {key: value for key, value in (overrides or {}).items() if not key.startswith("model")}
            with ProcessPoolExecutor(1) as process:
                try:
                    measured = process.submit(
                        _measure, config, settings | {"model": {**kept, "method": method}}, name
                    ).result()
                except InputError as error:
                    if not results:  # the job itself is at fault
                        raise
                    measured = {"skipped": str(error)}
            results.append({"method": name, **measured})
            advance(len(results) / (len(METHODS) + 1))
    with replacing() as draft:
        draft(paths[0]).write_text(json.dumps(results, indent=1), encoding="utf-8")
        page = render("comparison.html", basis=_basis(results), table=_table(results), skipped=_skipped(results))
        draft(paths[1]).write_text(page, encoding="utf-8")
    return results


def as_lines(results: list[dict[str, Any]]) -> list[str]:
    table = _table(results)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    rows = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table]
    return [*rows, _basis(results), *_skipped(results)]


def _measure(config: Config, overrides: dict[str, Any], name: str) -> dict[str, Any]:
    warnings.simplefilter("ignore")
    job = load_job(config, overrides)
    with cluster(job.compute):
        return _measure_job(job, name)


def _measure_job(job: Job, name: str) -> dict[str, Any]:
    data, steps, X = prepare(job)
    estimator = make_estimator(job, data, steps)
    if name == BASELINE:
        if is_bare_graph(estimator):
            raise InputError("A graph has no features to learn from.")
        estimator = LabelsOnly(C=BASELINE_C, unlabeled=estimator.unlabeled, random_state=estimator.random_state)
    if not is_bare_graph(estimator):  # so that compiling is not timed
        labeled = np.not_equal(data.y, np.array(None))
        rows = np.union1d(np.flatnonzero(labeled), sample_of(~labeled, _WARM_UP_ROWS, np.random.default_rng(0)))
        estimator.fit(X[rows], data.y[rows])
    start = perf_counter()
    estimator.fit(X, data.y)
    costs = {"seconds": perf_counter() - start, "peak_memory_mb": peak_megabytes()}

    if data.truth is None:
        held_out = estimator._held_out()
        fair = ~np.isin(held_out.rows, data.picked)
        actual, predicted = estimator._given[held_out.rows[fair]], held_out.logits[fair].argmax(axis=1)
    else:
        actual = match_labels(data.truth, len(data.y), estimator.classes_, None)
        scored = (actual != UNLABELED) & ~estimator.labeled_
        actual, predicted = actual[scored], best_classes(estimator._logits)[scored]
    if len(actual) == 0:
        raise InputError("There is nothing to compare by. Label two rows of each class or more, or give a truth.")
    interval = wilson_interval(int(np.count_nonzero(actual == predicted)), len(actual))
    basis = {"tested_on": "held-out labels" if data.truth is None else "true classes", "n_tested": len(actual)}
    return accuracies(actual, predicted) | {"interval": list(interval)} | costs | basis


def _table(results: list[dict[str, Any]]) -> list[list[str]]:
    ranked = sorted((result for result in results if "skipped" not in result), key=lambda result: -result["accuracy"])
    return [["method", "accuracy", "95% interval", "balanced", "seconds", "peak MB"]] + [
        [
            result["method"],
            f"{result['accuracy']:.1%}",
            "{:.1%} to {:.1%}".format(*result["interval"]),
            f"{result['balanced_accuracy']:.1%}",
            f"{result['seconds']:.2f}",
            str(result["peak_memory_mb"] or "–"),
        ]
        for result in ranked
    ]


def _basis(results: list[dict[str, Any]]) -> str:
    return "Tested on {n_tested:,} {tested_on}. Always the commonest class: {majority_accuracy:.1%}.".format(
        **results[0]
    )


def _skipped(results: list[dict[str, Any]]) -> list[str]:
    return [f"Skipped {result['method']}: {result['skipped']}" for result in results if "skipped" in result]
