"""How one column becomes features. Each encoder is plain data, so that a model file holds it as JSON."""

from collections import Counter
from typing import Annotated, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from pydantic import BaseModel, ConfigDict, Field, model_validator
from sklearn.utils.sparsefuncs_fast import inplace_csr_row_normalize_l2

from sslgraph.core.errors import InputError, warn
from sslgraph.core.parameters import Count, Positive
from sslgraph.io.cells import as_text, days, distinct, filled, fold, holds_text, numbers
from sslgraph.io.table import Table
from sslgraph.io.words import Unit, count_terms

MAX_CATEGORIES = 1000
MAX_TERMS = 100_000
_BINS = 10
_REACH = 6
"""Values are held within this many standard deviations, so that a stray one cannot outweigh the other columns."""


class _Encoder(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)

    name: str


class Number(_Encoder):
    """(value - center) / scale, held within ±limit, and 0 where it is missing. A date is a number of days."""

    role: Literal["number", "date"]
    center: float
    scale: Positive
    limit: Positive | None
    edges: list[float] | None
    """Where bins meet, for methods that take counts. None if the values are like counts already."""
    day_first: bool | None = None

    @classmethod
    def fit(cls, name: str, role: Literal["number", "date"], sample: np.ndarray, day_first: bool | None) -> Self:
        ordered = np.sort(sample.astype(np.float64))
        tail = len(ordered) // 200
        trimmed = ordered.clip(ordered[tail], ordered[-1 - tail])
        trimmed = trimmed if trimmed[0] < trimmed[-1] else ordered
        cuts = np.unique(ordered[len(ordered) * np.arange(1, _BINS) // _BINS])
        scale = float(trimmed.std())
        if np.isin(ordered, ordered[[0, -1]]).all():  # a flag weighs as much as a category, however rare it is
            scale, cuts = float(np.ptp(ordered)) / 2**0.5, ordered[:1]
        if not 0 < scale < np.inf:
            raise InputError(f"Column {name!r} has values too large or too close to be scaled.")
        center, edges = float(trimmed.mean()), cuts.tolist()
        return cls(name=name, role=role, center=center, scale=scale, limit=_REACH, edges=edges, day_first=day_first)

    def bins(self, values: pa.ChunkedArray) -> sp.csr_array:
        array = values.to_numpy()
        known = np.isfinite(array)
        if self.edges is None:
            return sp.csr_array(np.where(known, array, 0).clip(0)[:, None], dtype=np.float32)
        return _one_hot(np.where(known, np.searchsorted(self.edges, array), -1), len(self.edges) + 1)


class Category(_Encoder):
    """One feature for each value. An unseen or rare value has none."""

    role: Literal["category"] = "category"
    values: list[str]

    @classmethod
    def fit(cls, name: str, column: pa.ChunkedArray) -> Self:
        codes, texts = distinct(column)
        counts: Counter[str] = Counter()
        for text, count in zip(texts, np.bincount(codes).tolist(), strict=True):
            counts[_category(text)] += count
        commonest = sorted(counts, key=lambda value: (-counts[value], value))[:MAX_CATEGORIES]
        return cls(name=name, values=sorted(commonest))

    def encode(self, table: Table, name: str, counts: bool) -> sp.csr_array:
        codes, texts = distinct(table[name])
        positions = {value: position for position, value in enumerate(self.values)}
        return _one_hot(np.array([positions.get(_category(text), -1) for text in texts])[codes], len(self.values))


class Text(_Encoder):
    """TF-IDF with damped counts, in rows of length `weight`."""

    role: Literal["text"] = "text"
    unit: Unit
    terms: list[str]
    idf: list[Positive]
    weight: Positive = 1.0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not 0 < len(self.idf) == len(self.terms) == len(set(self.terms)):
            raise ValueError("each term must stand once, with one weight")
        return self

    @classmethod
    def fit(cls, name: str, column: pa.ChunkedArray) -> Self | None:
        """None if no term occurs in two texts."""
        texts = list(dict.fromkeys(map(fold, distinct(column)[1])))
        unit: Unit = "words" if any(" " in text or not text.isascii() for text in texts[:100]) else "letters"
        counts, terms = count_terms(pa.array(texts, pa.large_string()), unit)
        n_texts = np.bincount(counts.indices, minlength=len(terms))
        commonest = np.argsort(-n_texts, kind="stable")[: min(MAX_TERMS, np.count_nonzero(n_texts > 1))]
        kept = sorted(commonest.tolist(), key=terms.__getitem__)
        if not kept:
            return None
        idf = 1 + np.log((1 + len(texts)) / (1 + n_texts[kept]))
        return cls(name=name, unit=unit, terms=[terms[column] for column in kept], idf=idf.round(4).tolist())

    def encode(self, table: Table, name: str, counts: bool) -> sp.csr_array:
        X = count_terms(as_text(table[name]), self.unit, self.terms)[0]
        X.data = 1 + np.log(X.data)
        if not counts:
            X.data *= np.array(self.idf, np.float32)[X.indices]
            inplace_csr_row_normalize_l2(X)
            X.data *= np.float32(self.weight)
        return X


class Vector(_Encoder):
    """A list of numbers in each cell, such as an embedding. One factor scales them all, so their geometry stays."""

    role: Literal["vector"] = "vector"
    center: list[float]
    weight: Positive = 1.0
    signed: bool
    length: Count

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.center) != self.length:
            raise ValueError("the center has another length than the vectors")
        return self

    def encode(self, table: Table, name: str, counts: bool) -> np.ndarray:
        X = vectors(table[name], name, self.length)
        if not np.isfinite(X).all():
            X = np.where(np.isfinite(X), X, np.array(self.center, np.float32))
        if counts:
            return (np.hstack([X, -X]) if self.signed else X).clip(0)
        return X if self.weight == 1 else (X - np.array(self.center, np.float32)) * np.float32(self.weight)


Encoder = Annotated[Number | Category | Text | Vector, Field(discriminator="role")]


def read_numbers(table: Table, name: str, role: str, day_first: bool | None) -> pa.ChunkedArray:
    """A column of numbers or dates, with a warning if some cell holds something else."""
    column = table[name]
    values = days(column, name, day_first) if role == "date" else numbers(column, table.decimal)
    if holds_text(column):
        present = filled(column).is_valid().to_numpy()
        odd = np.flatnonzero(present & ~np.isfinite(values.to_numpy()))
        if len(odd):
            found = f"{column[odd[0]].as_py()[:40]!r} in row {odd[0]:,}"
            if len(odd) > max(2, present.sum() / 2):
                raise InputError(f"Column {name!r} should hold {role}s, but has {found}.")
            warn(
                f"Column {name!r} holds {role}s, but {len(odd):,} of its cells do not, such as {found}. "
                "They count as missing."
            )
    return values


def vectors(column: pa.ChunkedArray, name: str, length: int | None = None) -> np.ndarray:
    """A row for each cell, with NaN for an empty one."""
    try:
        if holds_text(column):  # as pandas writes a list to CSV
            column = pc.split_pattern_regex(pc.utf8_trim(filled(column), "[] \n"), r"[,\s]+")
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        values = pc.list_flatten(column).cast(pa.float32(), safe=False).to_numpy()
    except pa.ArrowException:
        raise InputError(f"Column {name!r} does not hold lists of numbers.") from None
    length = length or int(lengths.max())
    if (uneven := (lengths != length) & (lengths > 0)).any():
        row = int(uneven.argmax())
        raise InputError(f"Column {name!r} holds lists of {length} numbers, but row {row:,} has {lengths[row]}.")
    if lengths.all():
        return values.reshape(-1, length)
    X = np.full((len(column), length), np.nan, np.float32)
    X[lengths > 0] = values.reshape(np.count_nonzero(lengths), length)
    return X


def _category(text: str) -> str:
    return fold(text).removesuffix(".")


def _one_hot(positions: np.ndarray, width: int) -> sp.csr_array:
    known = positions >= 0
    parts = np.ones(known.sum(), np.float32), positions[known], np.r_[0, np.cumsum(known)]
    return sp.csr_array(parts, shape=(len(positions), width))
