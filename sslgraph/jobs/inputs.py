"""From a job to what its fit takes: the data, the features and the estimator."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from sslgraph.core.errors import InputError
from sslgraph.core.features import Matrix
from sslgraph.core.progress import stage
from sslgraph.io.dataset import Dataset, load_dataset
from sslgraph.io.features import TableFeatures
from sslgraph.io.methods import METHODS
from sslgraph.io.parquet import ParquetTable
from sslgraph.io.projection import Projection
from sslgraph.io.table import Table
from sslgraph.jobs.compute import on_workers
from sslgraph.jobs.memory import check_fit
from sslgraph.jobs.schema import Job
from sslgraph.learning.labels import match_labels


@dataclass(frozen=True)
class Inputs:
    data: Dataset
    steps: list[Any]
    """The fitted feature steps, which gave `X`."""
    X: Matrix
    estimator: Any
    estimated_memory_mb: int


def prepare(job: Job) -> Inputs:
    with stage("read"):
        data = load_dataset(
            job.data, job.model.unlabeled, job.model.random_state, job.output.input_columns, job.compute.on_dask
        )
        classes = pd.unique(data.y[pd.notna(data.y)])
        if data.truth is not None and len(classes):  # so that another spelling fails before the fit
            match_labels(data.truth, len(data.y), classes, None)
    with stage("features"):
        steps, X = _make_features(job, data)
    return Inputs(data, steps, X, _make_estimator(job, data, steps), check_fit(job, X, len(classes)))


def _make_features(job: Job, data: Dataset) -> tuple[list[Any], Matrix]:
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


def _make_estimator(job: Job, data: Dataset, steps: list[Any]) -> Any:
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
