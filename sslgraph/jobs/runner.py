"""A job from end to end: read, make features, fit, score, write."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sslgraph.core.errors import InputError
from sslgraph.core.executor import threads
from sslgraph.core.features import Matrix
from sslgraph.core.progress import stage
from sslgraph.io.atomic import check_outputs, replacing
from sslgraph.io.dataset import Dataset, load_dataset
from sslgraph.io.features import Projection, TableFeatures
from sslgraph.io.methods import METHODS
from sslgraph.io.model_file import Origin, assemble, write_model
from sslgraph.io.parquet import ParquetTable
from sslgraph.io.predictions import prediction_columns, rounded, with_rows, write_predictions
from sslgraph.io.table import Table
from sslgraph.jobs.compute import cluster, on_workers
from sslgraph.jobs.config import Config, load_job
from sslgraph.jobs.journal import Journal, keeping_journal
from sslgraph.jobs.memory import check_files, check_fit
from sslgraph.jobs.report import render_report
from sslgraph.jobs.review import NO_REVIEW, Review, review_fit, write_suggestions
from sslgraph.jobs.schema import Job
from sslgraph.jobs.scoring import check_truth, score
from sslgraph.jobs.store import Store
from sslgraph.jobs.summary import summarize


@dataclass(frozen=True)
class Fitted:
    data: Dataset
    steps: list[Any]
    X: Matrix
    estimator: Any
    review: Review


def run(config: Config, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Run the job in a YAML file or a mapping, write its results, and return its summary.

    `overrides` has dotted keys, as in `{"model.n_neighbors": 15}`.
    """
    job = load_job(config, overrides)
    check_outputs(
        output_paths(job).values(),
        job.inputs if isinstance(config, Mapping) else [*job.inputs, Path(os.fspath(config))],
    )
    check_files(job)
    with cluster(job.compute), keeping_journal() as journal, threads(job.model.n_jobs):
        data, steps, X = prepare(job)
        estimate = {"estimated_memory_mb": check_fit(job, X, len(pd.factorize(data.y)[1]))}
        store = Store(job.output.folder, job.output.reuse)
        with journal.rest_as("fit"):
            estimator = store.fit(make_estimator(job, data, steps), X, data.y)
        with journal.rest_as("review"):
            review = review_fit(estimator, data, job.output.suggestions) if job.output.review else NO_REVIEW
        with stage("score"):
            scores = score(estimator, X, data.y, data.truth)
        summary = summarize(job, data, steps, estimator, scores) | review.entries | {"reused": store.reused} | estimate
        summary = write_results(job, Fitted(data, steps, X, estimator, review), summary, journal)
        store.tidy()
        return summary


def prepare(job: Job) -> tuple[Dataset, list[Any], Matrix]:
    """The data, the fitted feature steps, and the features."""
    with stage("read"):
        data = load_dataset(
            job.data, job.model.unlabeled, job.model.random_state, job.output.input_columns, job.compute.on_dask
        )
        check_truth(data)
    with stage("features"):
        return data, *make_features(job, data)


def output_paths(job: Job) -> dict[str, Path]:
    output = job.output
    names = {
        "predictions": f"predictions.{output.format}",
        "model": "model.sslg",
        "report": "report.html",
        "summary": "summary.json",
    }
    return {kind: output.folder / name for kind, name in names.items() if getattr(output, kind, True)}


def make_features(job: Job, data: Dataset) -> tuple[list[Any], Matrix]:
    """The fitted feature steps, and their result."""
    options, method = job.features, METHODS[job.model.method]
    steps: list[Any] = []
    X, n_axes = data.features, options.reduce
    if isinstance(X, Table):
        steps.append(TableFeatures(columns=options.columns, scale=options.scale, counts=method.takes_counts))
        in_parts = job.compute.on_dask and isinstance(X, ParquetTable)
        X = steps[0].fit(X, data.y).transform_on_workers(X) if in_parts else steps[0].fit_transform(X, data.y)
        n_axes = n_axes or (method.text_axes if steps[0].has_text else None)
    elif options.columns:
        raise InputError(f"features.columns is for tables, but the data is {data.rows.format}.")
    if n_axes and method.takes_counts:
        raise InputError(f"features.reduce gives negative features, which {job.model.method} cannot take.")
    if n_axes or options.normalize:
        if data.rows.is_graph:
            raise InputError("features.reduce and features.normalize are for features, but the data is a graph.")
        steps.append(Projection(n_axes=n_axes, unit_rows=options.normalize, random_state=job.model.random_state))
        X = steps[-1].fit_transform(X)
    return steps, on_workers(X) if job.compute.on_dask else X


def make_estimator(job: Job, data: Dataset, steps: list[Any]) -> Any:
    """The config's parameters, over defaults that suit the data."""
    method = METHODS[job.model.method]
    defaults: dict[str, Any] = {"calibrate": job.output.review}
    if data.rows.is_graph:
        if not method.takes_graph:
            raise InputError(f"The data is a graph, but {job.model.method} needs features. Choose a graph method.")
        defaults["affinity"] = "precomputed"
    elif "metric" in type(job.model).model_fields and any(getattr(step, "has_text", False) for step in steps):
        defaults["metric"] = "cosine"
    return method.estimator(**defaults | job.parameters | {"unlabeled": data.marker})


def write_results(job: Job, fitted: Fitted, summary: dict[str, Any], journal: Journal) -> dict[str, Any]:
    """Write all files or none. The summary takes its place last."""
    paths, output = output_paths(job), job.output
    estimator, rows = fitted.estimator, fitted.data.rows
    with replacing() as draft:
        with stage("write"):
            confidence = estimator.top_labels(1)[1][:, 0]
            columns = prediction_columns(
                estimator.classes_,
                estimator.transduction_,
                confidence,
                np.where(estimator.labeled_, 0, np.where(estimator.reached_, 1, 2)),
                output.min_confidence,
                estimator.label_distributions_ if output.probabilities else None,
            )
            if output.review:
                columns["novelty"] = rounded(estimator.novelty_)
            own_columns = rows.content.cells if output.input_columns and isinstance(rows.content, Table) else None
            write_predictions(
                with_rows(rows.id_table(), columns, own_columns), draft(paths["predictions"]), output.format
            )
            if len(fitted.review.suggested):
                paths["to_label"] = write_suggestions(fitted.review, fitted.data, estimator, confidence, job, draft)
            if output.model:
                write_model(assemble(fitted.steps, estimator), draft(paths["model"]), _origin(fitted.data))
        summary |= {"left_unlabeled": columns["label"].null_count} | journal.entries()
        summary["outputs"] = {kind: str(path) for kind, path in paths.items()}
        if output.report:
            with stage("report"):
                page = render_report(summary, estimator, fitted.X, confidence)
                draft(paths["report"]).write_text(page, encoding="utf-8")
        summary |= journal.entries()
        draft(paths["summary"]).write_text(json.dumps(summary, indent=1, ensure_ascii=False), encoding="utf-8")
    return summary


def _origin(data: Dataset) -> Origin:
    rows = data.rows
    id_column = None if rows.ids is None else rows.ids.column_names[0]
    numbered = None
    if rows.details.get("header") is False:
        numbered = [name for name in rows.content.names if name in data.features.names or name == id_column]
    return Origin(id_column, rows.details.get("first_index"), numbered)
