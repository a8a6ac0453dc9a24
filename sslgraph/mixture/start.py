"""The mixture that EM starts from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.cluster import kmeans_plusplus
from sklearn.metrics.pairwise import euclidean_distances

from sslgraph.core.features import Matrix
from sslgraph.core.rows import fill_rows, is_thin, spread_rows
from sslgraph.learning.labels import UNLABELED
from sslgraph.mixture.batches import Batch, Rows
from sslgraph.mixture.model import Family, Mixture
from sslgraph.mixture.passes import count

FamilyMaker = Callable[[Any, float, int], Family]
"""Takes a setting's form, unlabeled weight and components a class."""
_ROWS_PER_COMPONENT = 256


@dataclass(frozen=True)
class Setting:
    form: Any
    """What the family is asked for: a covariance type, or a row total."""
    unlabeled_weight: float
    per_class: int
    class_prior: np.ndarray | None


def first_mixture(rows: Rows, make_family: FamilyMaker, setting: Setting, rng: np.random.Generator) -> Mixture:
    """The model of the labels alone, with each class cut into its parts."""
    per_class, unlabeled_weight = setting.per_class, setting.unlabeled_weight

    def estimate(batch: Batch, per_class: int) -> Mixture:
        family = make_family(setting.form, unlabeled_weight, per_class)
        statistics = count(family, batch, rows.n_classes * per_class)
        return Mixture.estimate(family, statistics, rows.n_classes, setting.class_prior)

    if per_class == 1:
        return estimate(rows.batch(rows.labeled), 1)

    members, classes = rows.labeled, rows.codes[rows.labeled]
    short = rows.class_counts < per_class  # these classes need the rows that look like their labels to be cut up
    if short.any() and unlabeled_weight * rows.n_unlabeled:
        whole = estimate(rows.batch(rows.labeled), 1)
        sample = spread_rows(len(rows.codes), _ROWS_PER_COMPONENT * rows.n_classes * per_class, rng)
        sample = sample[rows.codes[sample] == UNLABELED]
        guesses = np.empty(len(sample), np.intp)
        fill_rows(lambda X: whole.log_joint(X).argmax(axis=1), rows.X[sample], whole.family.block_rows(rows.X), guesses)
        members, classes = np.append(members, sample[short[guesses]]), np.append(classes, guesses[short[guesses]])

    chosen, components = [], []
    for code in np.unique(classes):
        chosen.append(rng.permutation(members[classes == code])[: _ROWS_PER_COMPONENT * per_class])
        components.append(int(code) * per_class + _cut(rows.X[chosen[-1]], per_class, rng))
    return estimate(Batch.of(rows.X, np.concatenate(chosen), np.concatenate(components)), per_class)


def _cut(X: Matrix, n_parts: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's nearest k-means++ seed. EM itself does the rest of k-means' work."""
    X = X.astype(np.float64)
    if not is_thin(X):
        X = X - X.mean(axis=0)  # the distances below come from inner products, which an offset would swamp
    seeds, _ = kmeans_plusplus(X, min(n_parts, X.shape[0]), random_state=int(rng.integers(2**31)))
    return euclidean_distances(X, seeds).argmin(axis=1)
