"""The contents of summary.json, and the few lines of it that a terminal shows."""

import platform
import shlex
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from sslgraph.io.table import listing
from sslgraph.jobs.inputs import Inputs
from sslgraph.jobs.schema import Job

_PACKAGES = ("sslgraph", "numpy", "scipy", "numba", "scikit-learn", "pandas", "pyarrow")


def summarize(job: Job, inputs: Inputs, codes: np.ndarray, scores: dict[str, Any] | None) -> dict[str, Any]:
    estimator, data = inputs.estimator, inputs.data
    totals = np.bincount(codes, minlength=len(estimator.classes_)).tolist()
    given = np.bincount(codes[estimator.labeled_], minlength=len(estimator.classes_)).tolist()
    config = job.model_dump(mode="json")
    config["model"] |= {name: value for name, value in estimator.get_params(deep=False).items() if name != "unlabeled"}
    return {
        "method": job.model.method,
        **estimator.summary(),
        **{name: scores[name] for name in ("accuracy", "balanced_accuracy") if scores},
        "class_sizes": [
            {"class": name, "rows": total, "given": labeled}
            for name, total, labeled in zip(estimator.classes_.tolist(), totals, given, strict=True)
        ],
        "scores": scores,
        "input": {"format": data.rows.format, **data.rows.details, "features": estimator.n_features_in_},
        "columns": _columns(inputs),
        "merged_spellings": data.merged_spellings,
        "config": config,
        "versions": {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}},
        "estimated_memory_mb": inputs.estimated_memory_mb,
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
        lines.append(f"The given labels of these rows look wrong: {listing([entry['id'] for entry in suspects], 5)}.")
    if scores := summary["scores"]:
        lines.append(f"Accuracy on {scores['scored_rows']:,} hidden labels: {_accuracies(scores)}")
        if "labels_only" in scores:
            lines.append(f"Logistic regression on the given labels alone: {scores['labels_only']['accuracy']:.1%}")
    lines.append(f"Results are in {_short(summary['config']['output']['folder'])}")
    if path := summary["outputs"].get("to_label"):
        lines.append(
            f"To improve them, fill in {Path(path).name}, and add to this command: --labels {shlex.quote(_short(path))}"
        )
    return lines


def _short(path: str) -> str:
    return str(Path(path).relative_to(Path.cwd())) if Path.cwd() in Path(path).parents else path


def _accuracies(scores: dict[str, Any]) -> str:
    return (
        f"{scores['accuracy']:.1%} (balanced {scores['balanced_accuracy']:.1%}; "
        f"always the commonest class {scores['majority_accuracy']:.1%})"
    )


def _columns(inputs: Inputs) -> dict[str, dict[str, Any]]:
    rows = inputs.data.rows
    if rows.table is None:
        return {}
    known = {rows.id_name: {"role": "id", "note": "names the rows"}} | inputs.steps[0].report_
    return {name: known.get(name, {"role": "label", "note": "not a feature"}) for name in rows.table.names}
