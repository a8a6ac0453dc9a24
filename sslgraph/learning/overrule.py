"""Giving rows another class than a model's formula would, and the same one to all their copies."""

import numpy as np
import scipy.sparse as sp

from sslgraph.core.features import Matrix
from sslgraph.core.rows import BLOCK_VALUES, fill_rows, values_per_row
from sslgraph.learning.folds import copy_groups
from sslgraph.learning.labels import UNLABELED
from sslgraph.learning.logits import Logits, fill
from sslgraph.linalg.products import FeatureProducts


def follow_labeled_copies(logits: Logits, codes: np.ndarray, X: Matrix) -> None:
    """Unlabeled copies of labeled rows take their vote."""
    labeled = np.flatnonzero(codes != UNLABELED)
    if len(labeled) < len(codes):
        overrule_copies(logits, labeled, codes[labeled], X, codes == UNLABELED)


def overrule_copies(logits: Logits, voters: np.ndarray, votes: np.ndarray, X: Matrix, movable: np.ndarray) -> None:
    """`movable` rows that equal some of the `voters` get the class with the most of their `votes`."""
    if len(voters) == 0:
        return
    probe = np.random.default_rng(0).normal(size=(X.shape[1], 1))

    def fingerprints(block: Matrix) -> np.ndarray:
        return FeatureProducts(block).times(probe)[:, 0]

    step = int(4 * BLOCK_VALUES / (values_per_row(X) + 16)) + 1
    known = np.sort(fill_rows(lambda rows: fingerprints(X[rows]), voters, step, np.empty(len(voters))))

    def is_known(block: Matrix) -> np.ndarray:
        found = fingerprints(block)
        return known.take(np.searchsorted(known, found), mode="clip") == found

    alike = np.flatnonzero(fill_rows(is_known, X, step, np.empty(len(movable), bool)) & movable)
    if len(alike) == 0:
        return
    groups = copy_groups(X, np.concatenate([voters, alike]))
    tally = sp.csr_array((np.ones(len(votes)), (groups[: len(votes)], votes)), (groups.max() + 1, logits.shape[1]))
    _lift(logits, alike, tally[groups[len(votes) :]])


def overrule(logits: Logits, rows: np.ndarray, classes: np.ndarray) -> None:
    """These rows alone get these classes."""
    tally = sp.csr_array((np.ones(len(rows)), (np.argsort(np.argsort(rows)), classes)), (len(rows), logits.shape[1]))
    _lift(logits, np.sort(rows), tally)


def _lift(logits: Logits, rows: np.ndarray, tally: sp.csr_array) -> None:
    """Raise the class with the most votes, or the likeliest of several, just enough to make it the row's best."""

    def lifted(part: np.ndarray) -> np.ndarray:
        block, votes = logits[part], tally[np.searchsorted(rows, part)].toarray()
        winners = np.where(votes == votes.max(axis=1, keepdims=True), block, -np.inf).argmax(axis=1)
        best, losing = block.max(axis=1), winners != block.argmax(axis=1)
        block[losing, winners[losing]] = (best + 1e-5 * (1 + np.abs(best)))[losing]
        return block

    fill(logits, rows, lifted)
