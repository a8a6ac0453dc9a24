"""Class proportions: those that the user knows, and those that the labels suggest."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from sslgraph.core.errors import InputError
from sslgraph.core.parameters import Positive

ClassPrior = Annotated[
    dict[Any, Positive] | list[Positive] | None,
    Field(description="Known share of each class among all rows: a mapping from class, or a list in sorted order."),
]


def check_prior(class_prior: Any, classes: np.ndarray) -> np.ndarray | None:
    """One share for each of `classes`, summing to 1."""
    if class_prior is None:
        return None
    names = classes.tolist()
    if isinstance(class_prior, dict):
        by_spelling = {str(name): share for name, share in class_prior.items()}  # JSON keys are always text
        shares = [class_prior.get(name, by_spelling.get(str(name))) for name in names]
        if None in shares or len(class_prior) != len(names):
            raise InputError(f"class_prior names the classes {list(class_prior)}, but the labels hold {names}.")
        class_prior = shares
    if len(class_prior) != len(names):
        raise InputError(f"class_prior has {len(class_prior)} shares, but the labels hold the classes {names}.")
    prior = np.asarray(class_prior, dtype=np.float64)
    return prior / prior.sum()


def likely_shares(label_counts: np.ndarray) -> np.ndarray:
    """The labels' proportions, without as much of their unevenness as chance explains (James and Stein's estimate)."""
    even, freedom = label_counts.mean(), len(label_counts) - 1
    unevenness = np.square(label_counts - even).sum() / even
    return (even + (label_counts - even) * (1 - freedom / max(unevenness, freedom))) / label_counts.sum()
