"""The contents of summary.json, and the few lines of it that a terminal shows."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sslgraph.io.dataset import Dataset
from sslgraph.io.features import TableFeatures
from sslgraph.io.table import Table, listing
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
    if "explanation" in summary:
        lines.append(summary["explanation"])
    estimate = summary["estimate"] or {"enough_labels": False, "notes": []}
    if estimate["enough_labels"]:
        low, high = estimate["interval"]
        lines.append(f"Estimated from held-out labels ({low:.0%} to {high:.0%}): {_accuracies(estimate)}")
    lines += estimate["notes"]
    if suspects := summary["suspect_labels"]:
        lines.append(f"These given labels look wrong: {listing([entry['id'] for entry in suspects], 5)}.")
    if scores := summary["scores"]:
        lines.append(f"Accuracy on {scores['scored_rows']:,} hidden labels: {_accuracies(scores)}")
        if "labels_only" in scores:
            lines.append(f"Logistic regression on the given labels alone: {scores['labels_only']['accuracy']:.1%}")
    lines.append(f"Results are in {summary['config']['output']['folder']}")
    if path := summary["outputs"].get("to_label"):
        lines.append(f"To improve them, fill in {Path(path).name} and run again with it as a further label file.")
    return lines


def _accuracies(scores: dict[str, Any]) -> str:
    return (
        f"{scores['accuracy']:.1%} (balanced {scores['balanced_accuracy']:.1%}; "
        f"always the commonest class {scores['majority_accuracy']:.1%})"
    )


def _columns(data: Dataset, steps: list[Any]) -> dict[str, dict[str, Any]]:
    if not isinstance(data.rows.content, Table):
        return {}
    report = next(step.report_ for step in steps if isinstance(step, TableFeatures))
    ids = data.rows.id_table().column_names if data.rows.ids is not None else []
    kept_apart = {True: {"role": "id", "note": "names the rows"}, False: {"role": "label", "note": "not a feature"}}
    return {name: report.get(name) or kept_apart[name in ids] for name in data.rows.content.names}
