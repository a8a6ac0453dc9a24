"""Labels for the rows of a new file, from a saved model."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sslgraph.core.errors import InputError
from sslgraph.core.parameters import Share, checked
from sslgraph.core.progress import stage
from sslgraph.io.atomic import check_outputs, replacing
from sslgraph.io.dataset import Rows, read_rows
from sslgraph.io.encoders import Number, read_numbers
from sslgraph.io.features import TableFeatures
from sslgraph.io.ids import find_id_column
from sslgraph.io.model_file import Origin, read_model, take_apart
from sslgraph.io.options import FileOptions
from sslgraph.io.predictions import SOURCES, prediction_columns, with_rows, write_predictions
from sslgraph.io.table import Table, listing
from sslgraph.jobs.scoring import is_bare_graph


@checked
def predict_file(
    model_path: Path,
    path: Path,
    output: Path,
    options: FileOptions,
    *,
    id_column: str | None = None,
    probabilities: bool = False,
    input_columns: bool = False,
    min_confidence: Share = 0,
) -> int:
    """Write predictions for the rows in `path`, and return how many there are."""
    check_outputs([output], [model_path, path])
    if output.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"The output {output} must end in .csv or .parquet.")
    with stage("read"):
        model, origin = read_model(model_path)
        steps, estimator = take_apart(model)
        first = (steps or [estimator])[0]
        rows = _read_for(first, origin, path, options, id_column, input_columns)
        if rows.is_graph or (is_bare_graph(estimator) and isinstance(rows.content, Table)):
            raise InputError("A graph's nodes are labeled together. Run the job again on the whole graph.")
    with stage("predict"):
        X = rows.content
        if isinstance(X, Table) and not isinstance(first, TableFeatures):
            X = _plain_matrix(X.without(rows.id_table().column_names), first)
        for step in steps:
            X = step.transform(X)
        shares, reached = estimator.predict_reached(_named(X, estimator))
    with stage("write"), replacing() as draft:
        classes, sources = estimator.classes_, np.where(reached, SOURCES.index("inferred"), SOURCES.index("unreached"))
        best = classes[shares.argmax(axis=1)], shares.max(axis=1)
        columns = prediction_columns(classes, *best, sources, min_confidence, shares if probabilities else None)
        own_columns = rows.content.cells if input_columns and isinstance(rows.content, Table) else None
        kind: Any = output.suffix.lower()[1:]
        write_predictions(with_rows(rows.id_table(), columns, own_columns), draft(output), kind)
    return len(rows)


def _read_for(
    first: Any, origin: Origin, path: Path, options: FileOptions, id_column: str | None, verbatim: bool
) -> Rows:
    """The file's rows, lined up with what the model's first step was fitted on."""
    wanted = [name for name in (id_column, origin.id_column) if name]
    if isinstance(first, TableFeatures):
        wanted += [encoder.name for encoder in first.encoders_ if not isinstance(encoder, Number)]
        if options.header is None and origin.numbered_columns:
            options = options.model_copy(update={"header": False})
    n_features = getattr(first, "n_features_in_", None)
    rows = read_rows(path, options, wanted, verbatim=verbatim, first_index=origin.first_index, n_features=n_features)
    if isinstance(table := rows.content, Table):
        if table.details.get("header") is False and len(origin.numbered_columns or []) == len(table.names):
            table = rows.content = replace(table, cells=table.cells.rename_columns(origin.numbered_columns))
        name = table.find(id_column, "id_column") if id_column else table.match(origin.id_column or "")
        if name := name or find_id_column(table, []):
            rows.ids = table.select([name])
    return rows


def _plain_matrix(table: Table, first: Any) -> np.ndarray:
    """For a model that was fitted in Python, on an array or on a data frame of numbers."""
    names = [table.find(name, "the model") for name in getattr(first, "feature_names_in_", table.names)]
    if len(names) != first.n_features_in_:
        raise InputError(
            f"The model expects {first.n_features_in_} columns of numbers, but the table has {listing(names)}."
        )
    return np.column_stack([read_numbers(table, name, "number", None).to_numpy() for name in names])


def _named(X: Any, estimator: Any) -> Any:
    named = hasattr(estimator, "feature_names_in_") and not sp.issparse(X) and X.shape[1] == estimator.n_features_in_
    return pd.DataFrame(X, columns=estimator.feature_names_in_, copy=False) if named else X
