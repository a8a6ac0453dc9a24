"""An encoder for each useful column of a table, weighted so that no kind of column drowns the others."""

import re
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sslgraph.core.errors import InputError, warn
from sslgraph.io.cells import day_comes_first, days, numbers
from sslgraph.io.encoders import Category, Encoder, Number, Text, Vector, vectors
from sslgraph.io.options import Role
from sslgraph.io.roles import Verdict, find_leak, guess_role
from sslgraph.io.table import Table, listing

_SAMPLE_ROWS = 16_384
_TEXT_ROWS = 100_000
_FAMILY = 16
_WIDE_WEIGHT = 8
"""A text or a vector weighs as much as all plain columns together, and at least as much as this many."""


def choose_encoders(
    table: Table, labels: np.ndarray | None, roles: dict[str, Role], scale: bool
) -> tuple[list[Encoder], dict[str, dict[str, Any]]]:
    """The encoders, and what was done with each column. `labels` has None in unlabeled rows."""
    roles = {table.find(name, "features.columns"): role for name, role in roles.items()}
    spread = _spread_rows(len(table), _SAMPLE_ROWS)
    telling = spread if labels is None else _rows_of_both_kinds(labels)
    either = spread | telling
    seen = Table(table.filter(either))  # in one pass, since the table may be on disk
    sample = seen.filter(spread[either])
    verdicts = {name: guess_role(name, sample[name], table.decimal) for name in table.names if name not in roles}
    if labels is not None:
        names = [name for name, verdict in verdicts.items() if verdict.role != "ignore"]
        verdicts |= _find_leaks(seen.filter(telling[either]), labels[telling], names)
    verdicts |= {name: Verdict(role, "as configured") for name, role in roles.items()}

    encoders: list[Encoder] = []
    report: dict[str, dict[str, Any]] = {}
    for name in table.names:
        verdict = verdicts[name]
        encoder = None if verdict.role == "ignore" else _fit(table, name, verdict.role, sample[name])
        if encoder is not None:
            encoders.append(encoder)
        elif verdict.role != "ignore":
            verdict = Verdict("ignore", "its texts share no word" if verdict.role == "text" else "it does not vary")
        report[name] = {"role": verdict.role, "note": verdict.reason or _describe(encoder)}
    if not encoders:
        notes = [f"{name!r}: {entry['note']}" for name, entry in report.items()]
        reasons = "; ".join(notes[:8]) or "there are none"
        raise InputError(f"No column can serve as a feature ({reasons}). Give a column a role in features.columns.")

    plain = [encoder for encoder in encoders if isinstance(encoder, Number) and encoder.role == "number"]
    if scale:
        for encoder in _share_scales(plain, sample, table.decimal):
            report[encoder.name]["note"] = "on one scale with the columns named like it"
    else:
        for encoder in plain:
            encoder.scale, encoder.limit = 1.0, None
            report[encoder.name]["note"] = "centered"
    _weigh_wide(encoders, sample)
    return encoders, report


def _spread_rows(n_rows: int, most: int) -> np.ndarray:
    """Marks runs of rows from all over the table. Runs show whether a column counts the rows."""
    chosen = np.full(n_rows, n_rows <= most)
    if n_rows > most:
        chosen[np.linspace(0, n_rows - most // 128, 128).astype(int)[:, None] + np.arange(most // 128)] = True
    return chosen


def _rows_of_both_kinds(labels: np.ndarray) -> np.ndarray:
    labeled = pd.notna(labels)
    chosen = np.zeros(len(labels), dtype=bool)
    for kind in np.flatnonzero(labeled), np.flatnonzero(~labeled):
        chosen[kind[:: 1 + len(kind) // 1000]] = True
    return chosen


def _find_leaks(sample: pa.Table, labels: np.ndarray, names: list[str]) -> dict[str, Verdict]:
    labeled = pd.notna(labels)
    leaks = {name: leak for name in names if (leak := find_leak(name, sample[name], labels, labeled))}
    for name, leak in leaks.items():
        warn(f"Column {name!r} is left out: {leak.reason}.")
    return leaks


def _fit(table: Table, name: str, role: Role, sample: pa.ChunkedArray) -> Encoder | None:
    if role != "vector" and pa.types.is_nested(sample.type):
        raise InputError(f"Column {name!r} holds lists, so its role can only be vector or ignore.")
    if role == "category":
        category = Category.fit(name, table[name])
        return category if len(category.values) > 1 else None
    if role == "text":
        return Text.fit(name, table[name].filter(_spread_rows(len(table), _TEXT_ROWS)))
    if role == "vector":
        X = vectors(sample, name)
        X = X[np.isfinite(X).all(axis=1)]
        if not X.size or not X.std(axis=0).any():
            return None
        return Vector(name=name, center=X.mean(axis=0).tolist(), signed=bool(X.min() < 0), length=X.shape[1])
    day_first = table.day_first
    if role == "date" and day_first is None:
        day_first = day_comes_first(table[name])
    for whole in False, True:  # a rare value may lie outside the sample
        column = table[name] if whole else sample
        values = (days(column, name, day_first) if role == "date" else numbers(column, table.decimal)).to_numpy()
        values = values[np.isfinite(values)]
        if len(values) and values.min() < values.max():
            with np.errstate(over="ignore", invalid="ignore"):
                return Number.fit(name, "date" if role == "date" else "number", values, day_first)
    return None


def _describe(encoder: Encoder | None) -> str:
    match encoder:
        case Category():
            return f"one-hot: {listing(encoder.values, 4)}"
        case Text():
            return f"TF-IDF of {len(encoder.terms):,} terms"
        case Vector():
            return f"{encoder.length:,} numbers on one scale"
    return "standardized, with the mean for a missing value"


def _share_scales(encoders: list[Number], sample: pa.Table, decimal: str) -> list[Number]:
    """Give one scale to many numbered columns of like range, such as pixels or the axes of an embedding.

    Standardizing each would blow up those that hardly vary.
    """
    families = defaultdict(list)
    for encoder in encoders:
        families[re.sub(r"\d+", "", encoder.name)].append(encoder)
    shared = []
    for family in families.values():
        if len(family) < _FAMILY:
            continue
        ends = np.array([_ends(numbers(sample[member.name], decimal).to_numpy()) for member in family])
        ranges = ends[:, 1] - ends[:, 0]
        low, middle, high = np.quantile(ranges, [0.25, 0.5, 0.9])
        if not 0 < high <= 10 * low:
            continue
        members = [member for member, extent in zip(family, ranges, strict=True) if extent <= 10 * middle]
        scale = float(np.sqrt(np.mean([member.scale**2 for member in members])))
        for member in members:
            member.scale, member.limit = scale, 20 * float(middle) / scale
            member.edges = None if ends.min() == 0 else member.edges
        shared += members
    return shared


def _ends(values: np.ndarray) -> tuple[float, float]:
    values = values[np.isfinite(values)]
    return (values.min(), values.max()) if len(values) else (0, 0)


def _weigh_wide(encoders: list[Encoder], sample: pa.Table) -> None:
    wide = [encoder for encoder in encoders if isinstance(encoder, Text | Vector)]
    if len(encoders) == 1:
        return
    variance = max(_WIDE_WEIGHT, len(encoders) - len(wide))
    for encoder in wide:
        if isinstance(encoder, Text):
            encoder.weight = variance**0.5
        else:
            own = np.nanvar(vectors(sample[encoder.name], encoder.name), axis=0).sum()
            encoder.weight = float(np.sqrt(min(variance, encoder.length) / own))
