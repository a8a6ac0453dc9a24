"""`sslgraph compare`: each method on one job's data, beside a model of the labels alone."""

import json
import warnings
from collections.abc import Mapping
from contextlib import suppress
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from sslgraph.core.errors import InputError, silenced, warn
from sslgraph.core.executor import threads
from sslgraph.core.progress import advance, stage
from sslgraph.io.atomic import check_outputs, replacing
from sslgraph.io.methods import METHODS
from sslgraph.jobs.compute import cluster
from sslgraph.jobs.config import Config, load_job
from sslgraph.jobs.inputs import Inputs, prepare
from sslgraph.jobs.journal import keeping_journal, peak_megabytes
from sslgraph.jobs.memory import check_files
from sslgraph.jobs.report import render
from sslgraph.jobs.results import write_text
from sslgraph.jobs.schema import model_section
from sslgraph.jobs.scoring import baseline, class_codes, hidden_truth, is_bare_graph
from sslgraph.learning.assessment import accuracies, wilson_interval
from sslgraph.learning.folds import sample_of

BASELINE = "labels alone"
_WARM_UP_ROWS = 2000


def compare(config: Config, overrides: Mapping[str, Any] | None = None) -> list[dict[str, Any]]:
    """Run each method in a process of its own, and write `comparison.json` and `comparison.html`."""
    job = load_job(config, overrides)
    paths = [job.output.folder / f"comparison.{kind}" for kind in ("json", "html")]
    check_outputs(paths, job.inputs)
    names = [job.model.method, *(name for name in METHODS if name != job.model.method), BASELINE]
    results: list[dict[str, Any]] = []
    with stage("compare"):
        for name in names:
            method = name if name in METHODS else "harmonic"
            kept = {key: value for key, value in job.parameters.items() if key in model_section(method).model_fields}
            settings = {key: value for key, value in (overrides or {}).items() if not key.startswith("model")}
            settings["model"] = kept | {"method": method}
            try:
                with ProcessPoolExecutor(1) as process:
                    results.append({"method": name} | process.submit(_measure, config, settings, name).result())
            except InputError as error:
                results.append({"method": name, "skipped": str(error)})
            except BrokenProcessPool:
                results.append({"method": name, "skipped": "Its process was ended, most likely for lack of memory."})
            if "skipped" in results[0]:  # the job itself is at fault
                raise InputError(results[0]["skipped"])
            advance(len(results) / len(names))
    for message in results[0]["warnings"]:
        warn(message)
    with replacing() as draft:
        write_text(json.dumps(results, indent=1), draft(paths[0]))
        page = render("comparison.html", basis=_basis(results), table=_table(results), skipped=_skipped(results))
        write_text(page, draft(paths[1]))
    return results


def as_lines(results: list[dict[str, Any]]) -> list[str]:
    table = _table(results)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    rows = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table]
    return [*rows, _basis(results), *_skipped(results)]


def _measure(config: Config, overrides: dict[str, Any], name: str) -> dict[str, Any]:
    warnings.simplefilter("ignore")  # this process is ours alone, and its warnings go back with the result
    job = load_job(config, overrides)
    check_files(job)
    with cluster(job.compute), keeping_journal() as journal, threads(job.model.n_jobs):
        inputs = prepare(job)
        estimator, X, y = inputs.estimator, inputs.X, inputs.data.y
        if name == BASELINE:
            if is_bare_graph(estimator):
                raise InputError("A graph has no features to learn from.")
            estimator = baseline(estimator)
        _warm_up(estimator, inputs)
        start = perf_counter()
        estimator.fit(X, y)
        costs = {"seconds": perf_counter() - start, "peak_memory_mb": peak_megabytes()}
        return _quality(estimator, inputs) | costs | {"warnings": journal.entries()["warnings"]}


def _warm_up(estimator: Any, inputs: Inputs) -> None:
    """So that compiling is not timed."""
    labeled = pd.notna(inputs.data.y)
    rows = np.union1d(np.flatnonzero(labeled), sample_of(~labeled, _WARM_UP_ROWS, np.random.default_rng(0)))
    with silenced(), suppress(InputError):  # a part of a graph may be unusable where the whole is not
        estimator.fit(inputs.X[rows][:, rows] if is_bare_graph(estimator) else inputs.X[rows], inputs.data.y[rows])


def _quality(estimator: Any, inputs: Inputs) -> dict[str, Any]:
    if inputs.data.truth is None:
        estimate = estimator.assess(inputs.data.picked)
        shares = {name: getattr(estimate, name) for name in ("accuracy", "balanced_accuracy", "majority_accuracy")}
        n_tested, tested_on = estimate.n_held_out, "held-out labels"
    else:
        scored, actual = hidden_truth(estimator, inputs.data.truth)
        shares = accuracies(actual, class_codes(estimator)[scored]) if len(actual) else {}
        n_tested, tested_on = len(actual), "true classes"
    if n_tested == 0:
        raise InputError("There is nothing to compare by. Label two rows of each class or more, or give a truth.")
    interval = wilson_interval(round(shares["accuracy"] * n_tested), n_tested)
    return shares | {"interval": list(interval), "tested_on": tested_on, "n_tested": n_tested}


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
    sentence = "Tested on {n_tested:,} {tested_on}. Always the commonest class: {majority_accuracy:.1%}."
    return sentence.format(**results[0])


def _skipped(results: list[dict[str, Any]]) -> list[str]:
    return [f"Skipped {result['method']}: {result['skipped']}" for result in results if "skipped" in result]
