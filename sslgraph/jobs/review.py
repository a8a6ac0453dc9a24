"""What a job says of its own result, and `to_label.csv`, the rows that it asks to have labeled next."""

from dataclasses import asdict, dataclass
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from sslgraph.core.errors import warn
from sslgraph.core.progress import stage
from sslgraph.io.atomic import Draft
from sslgraph.io.predictions import rounded, with_rows, write_table
from sslgraph.io.table import Table
from sslgraph.jobs.inputs import Inputs
from sslgraph.jobs.schema import Job

_SUSPECTS_LISTED = 1000
_NOVEL = 0.5
_COLUMNS_SHOWN = 100


@dataclass(frozen=True)
class Review:
    entries: dict[str, Any]
    """For the summary."""
    suggested: np.ndarray
    reasons: np.ndarray


NO_REVIEW = Review({"estimate": None, "suspect_labels": [], "novel_rows": None}, np.empty(0), np.empty(0))


def review_fit(inputs: Inputs, n_suggestions: int) -> Review:
    estimator = inputs.estimator
    estimate = estimator.assess(inputs.data.picked)
    suspects = estimator.suspect_labels().head(_SUSPECTS_LISTED)
    ids = inputs.data.rows.ids.column(0).take(suspects["row"].to_numpy()).cast(pa.string()).to_pylist()
    with stage("novelty"):
        n_novel = int(np.count_nonzero(estimator.novelty_ > _NOVEL))
    with stage("suggest"):
        chosen = estimator.suggest(n_suggestions, return_reasons=True) if n_suggestions else (np.empty(0), np.empty(0))
    entries = {
        "estimate": asdict(estimate) | {"interval": list(estimate.interval)},
        "suspect_labels": suspects.assign(id=ids).to_dict("records"),
        "novel_rows": n_novel,
    }
    return Review(entries, *chosen)


def write_suggestions(job: Job, inputs: Inputs, review: Review, confidence: np.ndarray, draft: Draft) -> Path:
    """To `to_label.csv`, or under the next number if that file has been edited, since it then holds someone's work."""
    rows, data = review.suggested, inputs.data
    columns = {
        "label": pa.nulls(len(rows), pa.string()),
        "guess": pa.array(inputs.estimator.transduction_[rows].tolist()),
        "confidence": rounded(confidence[rows]),
        "reason": pa.array(review.reasons.tolist()),
    }
    shown = None
    if isinstance(data.features, Table):
        cells = data.features.filter(np.isin(np.arange(len(data.features)), rows))
        readable = [field.name for field in cells.schema if not pa.types.is_nested(field.type)]
        shown = cells.select(readable[:_COLUMNS_SHOWN]).take(np.argsort(np.argsort(rows))) if readable else None
    path = _free_path(job)
    write_table(with_rows(data.rows.ids.take(rows), columns, shown), draft(path), "csv")
    draft(_receipt(path)).write_text(_digest(draft(path)))
    return path


def _free_path(job: Job) -> Path:
    for number in count(1):
        path = job.output.folder / f"to_label{f'-{number}' if number > 1 else ''}.csv"
        if not path.exists():
            break
        if not any(source.exists() and path.samefile(source) for source in job.inputs):
            if _receipt(path).is_file() and _receipt(path).read_text() == _digest(path):
                break
            warn(f"{path.name} has been edited, and is left as it is. To use its labels, add it to the label files.")
    return path


def _receipt(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")


def _digest(path: Path) -> str:
    return sha256(path.read_bytes()).hexdigest()
