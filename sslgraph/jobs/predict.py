"""Labels for the rows of a new file, from a saved model."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp

from sslgraph.core.errors import InputError, warn
from sslgraph.core.parameters import Share, checked
from sslgraph.core.progress import stage
from sslgraph.io.atomic import check_outputs, replacing
from sslgraph.io.encoders import Number, read_numbers
from sslgraph.io.features import TableFeatures
from sslgraph.io.ids import find_id_column
from sslgraph.io.model_file import Origin, read_model, take_apart
from sslgraph.io.options import FileOptions
from sslgraph.io.predictions import prediction_columns, with_rows, write_table
from sslgraph.io.readers import Rows, read_rows
from sslgraph.io.side_files import read_ids
from sslgraph.io.table import Table, listing
from sslgraph.jobs.scoring import is_bare_graph

_BLOCK_PROBABILITIES = 1 << 24


@checked
def predict_file(
    model_path: Path,
    path: Path,
    output: Path,
    options: FileOptions,
    *,
    id_column: str | None = None,
    ids: Path | None = None,
    probabilities: bool = False,
    input_columns: bool = False,
    min_confidence: Share = 0,
) -> int:
    """Write predictions for the rows in `path`, and return how many there are. A job's folder stands for its model."""
    model_path = model_path / "model.sslg" if model_path.is_dir() else model_path
    check_outputs([output], filter(None, [model_path, path, ids]))
    if (kind := output.suffix.lower()[1:]) not in ("csv", "parquet"):
        raise InputError(f"The output {output} must end in .csv or .parquet.")
    with stage("read"):
        model, origin = read_model(model_path)
        steps, estimator = take_apart(model)
        first = (steps or [estimator])[0]
        rows = _read_for(first, origin, path, options, id_column, input_columns)
        if rows.is_graph or (is_bare_graph(estimator) and rows.table):
            raise InputError("A graph's nodes are labeled together. Run the job again on the whole graph.")
        X = rows.content
        if rows.table and not isinstance(first, TableFeatures):
            X = _plain_matrix(X.without([rows.id_name]), first)
        if ids:
            rows = replace(rows, own_ids=read_ids(ids, len(rows)))
    with stage("predict"):
        for step in steps:
            X = step.transform(X)
        size = 1 + _BLOCK_PROBABILITIES // len(estimator.classes_)
        blocks = (_named(X[start : start + size], estimator) for start in range(0, len(rows), size))
        table = pa.concat_tables(_predictions(estimator, block, min_confidence, probabilities) for block in blocks)
    with stage("write"), replacing() as draft:
        columns = dict(zip(table.column_names, table.columns, strict=True))
        own_columns = rows.table.cells if input_columns and rows.table else None
        write_table(with_rows(rows.ids, columns, own_columns), draft(output), kind)
    return len(rows)


def _predictions(estimator: Any, X: Any, min_confidence: float, probabilities: bool) -> pa.Table:
    shares, reached = estimator.predict_reached(X)
    columns = prediction_columns(
        estimator.classes_,
        shares.argmax(axis=1),
        shares.max(axis=1),
        given=np.zeros_like(reached),
        reached=reached,
        min_confidence=min_confidence,
        probabilities=shares if probabilities else None,
    )
    return pa.table(columns)


def _read_for(
    first: Any, origin: Origin, path: Path, options: FileOptions, id_column: str | None, verbatim: bool
) -> Rows:
    """The file's rows, lined up with what the model's first step was fitted on."""
    encoders = first.encoders_ if isinstance(first, TableFeatures) else []
    wanted = [name for name in (id_column, origin.id_column) if name]
    wanted += [encoder.name for encoder in encoders if not isinstance(encoder, Number)]
    if not origin.header:  # then it knows its columns by position, and their spelling may matter
        wanted, verbatim = ["1"], verbatim or bool(wanted)
    n_features = getattr(first, "n_features_in_", None)
    rows = read_rows(path, options, wanted, verbatim=verbatim, first_index=origin.first_index, n_features=n_features)
    if (table := rows.table) is None:
        return rows
    id_position = table.names.index(table.find(id_column, "id_column")) if id_column else None
    is_named = table.details.get("header", True)
    by_name = is_named and (origin.header or all(table.match(encoder.name) for encoder in encoders))
    if origin.columns and not by_name:
        if is_named:
            warn(f"The model's table had no header, so the columns of {path.name} are matched by position.")
        table = Table(table.cells.rename_columns(_names_by_position(table, origin)), table.decimal, table.day_first)
    name = table.match(origin.id_column or "") if id_position is None else table.names[id_position]
    name = name or find_id_column(table, [])
    return replace(rows, content=table, own_ids=table.select([name]) if name else None)


def _names_by_position(table: Table, origin: Origin) -> list[str]:
    columns = origin.columns or []
    unlabeled = [name for name in columns if name not in (origin.label_columns or [])]
    for names in columns, unlabeled:
        if len(names) == len(table.names):
            return names
    raise InputError(
        f"Without a header, columns are matched by position. The model takes {len(unlabeled):,}, or "
        f"{len(columns):,} with the labels, but the table has {len(table.names):,}. Check `delimiter`."
    )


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
