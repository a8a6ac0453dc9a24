"""The contents of summary.json, and the few lines of it that a terminal shows."""

import platform
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from sslgraph.io.dataset import Dataset
from sslgraph.io.features import TableFeatures
from sslgraph.io.table import Table
from sslgraph.jobs.schema import Job

_PACKAGES = ("sslgraph", "numpy", "scipy", "numba", "scikit-learn", "pandas", "pyarrow")


def summarize(
    job: Job, data: Dataset, steps: list[Any], estimator: Any, scores: dict[str, Any] | None
) -> dict[str, Any]:
    codes = pd.Index(estimator.classes_).get_indexer(estimator.transduction_)
    totals, given = (
        np.bincount(part, minlength=len(estimator.classes_)).tolist() for part in (codes, codes[estimator.labeled_])
    )
    config = job.model_dump(mode="json")
    config["model"] |= {name: value for name, value in estimator.get_params(deep=False).items() if name != "unlabeled"}
    return {
        "method": job.model.method,
        **estimator.summary(),
        **((scores and {name: scores[name] for name in ("accuracy", "balanced_accuracy")}) or {}),
        "class_sizes": [
            {"class": name, "rows": total, "given": labeled}
            for name, total, labeled in zip(estimator.classes_.tolist(), totals, given, strict=True)
        ],
        "scores": scores,
        "input": {"format": data.rows.format, **data.rows.details, "features": estimator.n_features_in_},
        "columns": _columns(data, steps),
        "merged_spellings": data.merged_spellings,
        "config": config,
        "versions": {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}},
    }


def headline(summary: dict[str, Any]) -> list[str]:
    seconds = sum(summary["seconds"].values())
    lines = [
        f"Labeled {summary['rows'] - summary['labeled']:,} rows from {summary['labeled']:,} given labels "
        f"in {len(summary['classes']):,} classes, with {summary['method']}, in {seconds:.1f} s."
    ]
    unused = [f"{name} ({entry['note']})" for name, entry in summary["columns"].items() if entry["role"] == "ignore"]
    if unused:
        lines.append(f"Columns left out: {', '.join(unused[:6])}{' and others' if unused[6:] else ''}.")
    if scores := summary["scores"]:
        lines.append(f"Accuracy on {scores['scored_rows']:,} hidden labels: {scores['accuracy']:.1%}")
        if "labels_only" in scores:
            lines.append(f"Logistic regression on the given labels alone: {scores['labels_only']['accuracy']:.1%}")
    return [*lines, f"Results are in {summary['config']['output']['folder']}"]


def _columns(data: Dataset, steps: list[Any]) -> dict[str, dict[str, Any]]:
    if not isinstance(data.rows.content, Table):
        return {}
    report = next(step.report_ for step in steps if isinstance(step, TableFeatures))
    ids = data.rows.id_table().column_names if data.rows.ids is not None else []
    kept_apart = {True: {"role": "id", "note": "names the rows"}, False: {"role": "label", "note": "not a feature"}}
    return {name: report.get(name) or kept_apart[name in ids] for name in data.rows.content.names}
