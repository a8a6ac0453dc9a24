"""The labeling loop, for every estimator: how good the labels are, what to label next, and taking new labels in."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from sslgraph.core.errors import InputError
from sslgraph.core.executor import threads
from sslgraph.core.features import Matrix
from sslgraph.core.parameters import Count, checked, random_generator
from sslgraph.graph.graphs import Graph
from sslgraph.learning.assessment import Assessment, assess, look_alike, neglected_classes
from sslgraph.learning.estimator import Classifier, Transduction
from sslgraph.learning.folds import copy_groups, sample_of
from sslgraph.learning.labels import UNLABELED, merge_labels
from sslgraph.learning.logits import best_classes, leads_of
from sslgraph.learning.novelty import index_of, nearest_in, novelty_of, sample_graph, some_labeled, walking_times
from sslgraph.learning.suggest import choose_rows

_RANDOM_SHARE = 0.1
_SUSPECT_ODDS = 20
_SUSPECT_PEERS = 5
_COMPARED_ROWS = 2000
_NOVELTY_SAMPLE = 4000
_SUGGESTION_SAMPLE = 20_000
_LARGE_GRAPH = 200_000


@dataclass(kw_only=True, repr=False, eq=False)
class SemiSupervisedClassifier(Classifier):
    def assess(self, skip: Any = ()) -> Assessment:
        """Estimate the accuracy from held-out labels, and say whether the estimate can be trusted.

        Rows that were not labeled at random are no fair test. `skip` lists them, besides those that `suggest` picked.
        """
        check_is_fitted(self)
        held_out, rng = self._held_out(), random_generator(self.random_state)
        fair = self.labeled_.copy()
        fair[np.union1d(self._findings.picked, skip).astype(np.intp)] = False
        tested, alike = fair[held_out.rows], True
        if (X := self._comparable_features()) is not None and fair.any():
            labeled, others = (X[sample_of(rows, _COMPARED_ROWS, rng)] for rows in (fair, ~self.labeled_))
            with threads(self.n_jobs):
                alike = look_alike(labeled, others, index_of(labeled, self._metric()), rng)
        inferred = best_classes(self._logits)[~self.labeled_]
        neglected = self.classes_[neglected_classes(self._given[self.labeled_], inferred, len(self.classes_))].tolist()
        return assess(self._given[held_out.rows[tested]], held_out.logits[tested].argmax(axis=1), alike, neglected)

    @checked
    def suspect_labels(self, n: Count | None = None) -> pd.DataFrame:
        """Given labels that look wrong to a fit that did not see them, worst first: the clear cases, or the worst `n`.

        The columns are `row`, `given`, `likely` (the best other class) and `probability` (of the given class).
        """
        check_is_fitted(self)
        held_out = self._held_out()
        given = np.arange(len(held_out.rows)), self._given[held_out.rows]
        shares = self._calibration().apply(held_out.logits)
        own, shares[given] = shares[given], -1
        odds = own / shares.max(axis=1).clip(1e-300)
        worst = np.argsort(odds, kind="stable")[:n]
        if n is None:  # one of a class's very few labels may be the only one of its cluster
            worst = worst[((odds * _SUSPECT_ODDS < 1) & (np.bincount(given[1])[given[1]] >= _SUSPECT_PEERS))[worst]]
        names = {"given": self.classes_[given[1][worst]], "likely": self.classes_[shares[worst].argmax(axis=1)]}
        return pd.DataFrame({"row": held_out.rows[worst], **names, "probability": own[worst]})

    @property
    def novelty_(self) -> np.ndarray:
        """From 0 to 1 for each training row, and above 0.5 if it is far from every labeled one. Made on first use."""
        check_is_fitted(self)
        if self._findings.novelty is None:
            with threads(self.n_jobs):
                self._findings.novelty = self._measure_novelty(random_generator(self.random_state))
        return self._findings.novelty

    @checked
    def suggest(self, n: Count = 10, *, return_reasons: bool = False) -> Any:
        """The `n` unlabeled rows most worth labeling next, or all if there are fewer. No two are copies.

        A tenth are drawn at random, so that `assess` has a fair test. `return_reasons` adds an array that says
        "random" or "informative" for each.
        """
        check_is_fitted(self)
        rng = np.random.default_rng([random_generator(self.random_state).integers(2**63), self.labeled_.sum()])
        with threads(self.n_jobs):
            graph, rows = self._own_graph(), np.arange(len(self._given))
            if graph is None or (len(rows) > _LARGE_GRAPH and self._comparable_features() is not None):
                size = max(_SUGGESTION_SAMPLE, 4 * n)
                rows, graph = sample_graph(self._findings.features(), self._metric(), self._given, size, rng)
            taken = self.labeled_[rows] | self._copies_a_label(rows)
            is_open = (graph.node_of_row >= 0) & ~np.isin(graph.node_of_row, graph.node_of_row[taken])
            shuffled = rng.permutation(np.flatnonzero(is_open))
            drawn = graph.first_rows[pd.unique(graph.node_of_row[shuffled])[: round(_RANDOM_SHARE * n)]]
            taken[drawn] = True
            nodes = rows[graph.first_rows]
            leads = leads_of(self._logits, nodes) * self.reached_[nodes]
            picked = rows[choose_rows(graph, np.flatnonzero(taken), leads, n - len(drawn), rng)]
        self._findings.picked = np.union1d(self._findings.picked, picked)
        chosen = np.concatenate([picked, rows[drawn]])
        return (chosen, np.repeat(["informative", "random"], [len(picked), len(drawn)])) if return_reasons else chosen

    def update(self, y: Any) -> Self:
        """Add labels, or correct them, and solve again. The graph and every choice that `fit` made are kept.

        `y` has an entry for each training row, or maps row numbers to classes, which may be new ones.
        """
        check_is_fitted(self)
        if isinstance(y, Mapping):
            if not all(isinstance(row, int | np.integer) and 0 <= row < len(self._given) for row in y):
                raise InputError(f"The keys of y must be row numbers from 0 to {len(self._given) - 1}.")
            rows, values, y = list(y), list(y.values()), np.full(len(self._given), None)
            y[rows] = values
        before, labels = dict(vars(self)), merge_labels(self._given, self.classes_, y, self.unlabeled_)
        try:
            self.classes_ = labels.classes
            with threads(self.n_jobs):
                result = self._refit(labels.codes, np.searchsorted(labels.classes, before["classes_"]))
        except BaseException:
            self.__dict__.update(before)
            raise
        self._conclude(self._findings.X, labels.codes, result)
        self._findings.picked = before["_findings"].picked
        return self

    def _refit(self, codes: np.ndarray, old_classes: np.ndarray) -> Transduction:
        """Fit the same rows to other labels. `old_classes` are the positions that the former classes now have."""
        twin, parameters = self._twin(), {field.name for field in fields(self)}
        result = twin._fit(self._findings.features(), codes)
        self.__dict__.update({name: value for name, value in vars(twin).items() if name not in parameters})
        return result

    def _own_graph(self) -> Graph | None:
        return None

    def _metric(self) -> str:
        return "cosine" if sp.issparse(self._findings.X) else "euclidean"

    def _comparable_features(self) -> Matrix | None:
        """None for a bare graph, and for a stored model that has no rows."""
        return self._findings.X

    def _copies_a_label(self, rows: np.ndarray) -> np.ndarray:
        """A sample's graph may lack some labeled rows, and so not know their copies."""
        if self.labeled_[rows].sum() == self.labeled_.sum():
            return np.zeros(len(rows), dtype=bool)
        groups = copy_groups(self._findings.features(), np.concatenate([rows, np.flatnonzero(self.labeled_)]))
        return np.isin(groups[: len(rows)], groups[len(rows) :])

    def _measure_novelty(self, rng: np.random.Generator) -> np.ndarray:
        if graph := self._own_graph():
            times = walking_times(graph, self.labeled_)[graph.node_of_row]
        else:
            rows, sampled = sample_graph(self._findings.features(), self._metric(), self._given, _NOVELTY_SAMPLE, rng)
            stand_ins = nearest_in(sampled.index, self._findings.X, rng)[0]
            times = walking_times(sampled, self._given[rows] != UNLABELED)[stand_ins]
        novelty = novelty_of(times)
        if (X := self._comparable_features()) is not None:
            index = index_of(X[some_labeled(self._given, rng)], self._metric())
            novelty = np.maximum(novelty, novelty_of(nearest_in(index, X, rng)[1]))
        return np.where(self.labeled_, 0, novelty)
