"""The files that a job writes."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from sslgraph.core.errors import warn
from sslgraph.core.progress import stage
from sslgraph.io.atomic import flush, remove_leftovers, replacing
from sslgraph.io.dataset import Dataset
from sslgraph.io.model_file import Origin, assemble, write_model
from sslgraph.io.predictions import prediction_columns, rounded, with_rows, write_table
from sslgraph.jobs.inputs import Inputs
from sslgraph.jobs.journal import Journal
from sslgraph.jobs.report import render_report
from sslgraph.jobs.review import Review, write_suggestions
from sslgraph.jobs.schema import Job

_NAMES = ("predictions.csv", "predictions.parquet", "model.sslg", "report.html")


def output_paths(job: Job) -> dict[str, Path]:
    output = job.output
    names = {
        "predictions": f"predictions.{output.format}",
        "model": "model.sslg",
        "report": "report.html",
        "summary": "summary.json",
    }
    return {kind: output.folder / name for kind, name in names.items() if getattr(output, kind, True)}


def write_results(
    job: Job, inputs: Inputs, codes: np.ndarray, review: Review, summary: dict[str, Any], journal: Journal
) -> dict[str, Any]:
    """Write all files or none, and return the finished summary, which takes its place last."""
    paths, output = output_paths(job), job.output
    for path in (output.folder / name for name in _NAMES):
        if path.exists() and path not in (*paths.values(), *job.inputs):
            warn(f"{path.name} in the output folder is from an earlier job, and is left as it is.")
    with replacing() as draft, ThreadPoolExecutor(1) as background:
        with stage("write"):
            confidence = inputs.estimator.top_labels(1)[1][:, 0]
            if output.model:  # the largest file, which mostly waits for the disk
                saving = background.submit(_write_model, inputs, draft(paths["model"]))
            n_empty = _write_predictions(job, inputs, codes, confidence, draft(paths["predictions"]))
            if len(review.suggested):
                paths["to_label"] = write_suggestions(job, inputs, review, confidence, draft)
        summary |= {"left_unlabeled": n_empty} | journal.entries()
        summary["outputs"] = {kind: str(path) for kind, path in paths.items()}
        if output.report:
            with stage("report"):
                page = render_report(summary, inputs.estimator, inputs.X, codes, confidence)
                write_text(page, draft(paths["report"]))
        if output.model:
            with stage("write"):
                saving.result()
        summary |= journal.entries()
        write_text(json.dumps(summary, indent=1, ensure_ascii=False), draft(paths["summary"]))
    remove_leftovers(output.folder)
    return summary


def write_text(text: str, path: Path) -> None:
    """A file's name in the text may hold bytes that are no letters. Escaped, they are valid JSON too."""
    path.write_text(text, encoding="utf-8", errors="backslashreplace")


def _write_model(inputs: Inputs, path: Path) -> None:
    write_model(assemble(inputs.steps, inputs.estimator), path, _origin(inputs.data))
    flush(path)


def _write_predictions(job: Job, inputs: Inputs, codes: np.ndarray, confidence: np.ndarray, path: Path) -> int:
    """Returns how many labels were left empty."""
    estimator, rows, output = inputs.estimator, inputs.data.rows, job.output
    columns = prediction_columns(
        estimator.classes_,
        codes,
        confidence,
        given=estimator.labeled_,
        reached=estimator.reached_,
        min_confidence=output.min_confidence,
        probabilities=estimator.label_distributions_ if output.probabilities else None,
    )
    if output.review:
        columns["novelty"] = rounded(estimator.novelty_)
    own_columns = rows.table.cells if output.input_columns and rows.table else None
    write_table(with_rows(rows.ids, columns, own_columns), path, output.format)
    return columns["label"].null_count


def _origin(data: Dataset) -> Origin:
    rows = data.rows
    if rows.table is None:
        return Origin(rows.id_name, rows.details.get("first_index"))
    label_columns = rows.table.without({*data.features.names, rows.id_name}).names
    return Origin(rows.id_name, None, rows.table.names, label_columns, rows.details.get("header", True))
