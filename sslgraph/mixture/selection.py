"""Choosing among settings by labels that each was fitted without.

Settings race through the folds, and clear losers drop out. The first setting is the safe one: a few held-out labels
are noisy, so another must earn its place. Among those that classify about equally well, the likeliest wins.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from sslgraph.core.executor import map_blocks
from sslgraph.core.progress import advance
from sslgraph.learning.folds import labeled_folds
from sslgraph.mixture.em import Schedule, first_batch_size, is_closed_form, run_em
from sslgraph.mixture.model import Mixture
from sslgraph.mixture.passes import Rows, fill_rows, spread_rows
from sslgraph.mixture.start import FamilyMaker, Setting, first_mixture

_N_FOLDS = 5
_QUICK_EM = Schedule(max_iter=15, tol=3e-3, refine=False)
_QUICKER_EM = replace(_QUICK_EM, max_iter=6)
_MANY_PARAMETERS = 1 << 18
"""Such a model is slow to update, and settles in few steps, because its guesses are nearly all certain."""
_MOST_LABELS = 5000
_LEAST_A_CLASS = 20
_ENOUGH_HELD_OUT = 2000
_THREADED_VALUES = 1 << 15
"""On less data, threads would mostly wait for the interpreter."""

# Leads, in standard errors.
_TO_ELIMINATE = 2.4
_TO_OUTWEIGH_LIKELIHOOD = 1.5
_TO_REPLACE_SAFE = 0.9

_NEARLY_PERFECT = 0.02
"""An error rate that leaves no room to show a lead."""
_LOPSIDED = 0.25
"""The share of the rows that would have to change class to make the classes equal."""
_INVERSE_TEMPERATURES = np.geomspace(1e-4, 1, 17)


@dataclass
class Trial:
    setting: Setting
    folds: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)
    """The held-out rows' logits and true classes."""
    wrong: np.ndarray = field(default_factory=lambda: np.empty(0))
    log_likelihood: float = 0.0
    """Of the held-out rows, given their classes."""

    def losses(self) -> np.ndarray:
        """Each row's Brier score, a steadier measure than its error, at the temperature that suits the rows best."""
        logits, truth = (np.concatenate(parts) for parts in zip(*self.folds, strict=True))
        own = truth[:, None] == np.arange(logits.shape[1])
        scores = (np.square(softmax(scale * logits, axis=1) - own).sum(axis=1) / 2 for scale in _INVERSE_TEMPERATURES)
        return min(scores, key=lambda rows: rows.sum())

    def describe(self, form_name: str) -> dict[str, Any]:
        return {
            form_name: self.setting.form,
            "unlabeled_weight": self.setting.unlabeled_weight,
            "held_out": len(self.wrong),
            "accuracy": 1 - float(self.wrong.mean()),
        }


@dataclass(frozen=True)
class _Fold:
    training: Rows
    held_out: np.ndarray
    make_family: FamilyMaker
    share_of_labels: float
    """Of all labels, those that take part. The unlabeled rows are weighed down to match."""
    by_quota: bool
    seed: int

    def judge(self, trials: list[Trial], start: int, stop: int) -> None:
        for trial in trials[start:stop]:
            mixture, noise = self._fit(trial.setting)
            scores, truth = _log_joint(mixture, self.training, self.held_out), self.training.codes[self.held_out]
            densities = scores - np.log(mixture.weights.sum(axis=1))
            if self.by_quota:  # such labels would punish a model for knowing the true class sizes
                scores = densities
            trial.folds.append((scores, truth))
            trial.wrong = np.append(trial.wrong, scores.argmax(axis=1) != truth)
            trial.log_likelihood += (densities[np.arange(len(truth)), truth] + noise).sum()

    def _fit(self, setting: Setting) -> tuple[Mixture, float]:
        """A quick fit, and the log-likelihood a row that it should gain from seeing all rows and not just a batch."""
        rows, rng = self.training, np.random.default_rng(self.seed)
        weight = self.share_of_labels * setting.unlabeled_weight
        mixture = first_mixture(rows, self.make_family, replace(setting, unlabeled_weight=weight), rng)
        if is_closed_form(mixture, weight):
            return mixture, 0.0
        share = weight * rows.n_unlabeled / (weight * rows.n_unlabeled + len(rows.labeled))
        unseen = 1 / first_batch_size(mixture, rows, None) - 1 / len(rows.codes)
        n_parameters = mixture.family.n_parameters
        fit = run_em(mixture, rows, weight, _QUICKER_EM if n_parameters > _MANY_PARAMETERS else _QUICK_EM, rng)
        return fit.mixture, share**2 * unseen * n_parameters / 2


def choose(
    rows: Rows, families_of: Callable[[Rows], FamilyMaker], settings: list[Setting], rng: np.random.Generator
) -> tuple[Setting, list[Trial]]:
    if len(settings) == 1:
        return settings[0], []
    labeled = _thin_labels(rows, rng)
    folds = labeled_folds(rows.X[labeled], rows.codes[labeled], _N_FOLDS, rng)
    if not folds:
        return settings[0], []
    by_quota = bool(rows.n_unlabeled and np.ptp(rows.class_counts) == 0)
    trials = racing = [Trial(setting) for setting in settings]
    for number, hidden in enumerate(folds, 1):
        training, share = replace(rows, labeled=np.delete(labeled, hidden)), len(labeled) / len(rows.labeled)
        fold = _Fold(training, labeled[hidden], families_of(training), share, by_quota, int(rng.integers(2**63)))
        map_blocks(fold.judge, len(racing), 1 if rows.X.size >= _THREADED_VALUES else len(racing), racing)
        advance(number / len(folds))
        fewest = min((trial.wrong for trial in racing), key=lambda wrong: wrong.sum())
        racing = [trial for trial in racing if _lead(fewest, trial.wrong) < _TO_ELIMINATE]
        if len(racing) == 1:
            return racing[0].setting, trials
        if len(fewest) >= _ENOUGH_HELD_OUT:
            break
    # Equal numbers of labels give the labels alone equal classes, which is no safe choice on lopsided data.
    safe = racing[0] is trials[0] and not (by_quota and _is_lopsided(rows, families_of(rows), settings[0], rng))
    return _verdict(racing, safe).setting, trials


def _verdict(finalists: list[Trial], first_is_safe: bool) -> Trial:
    losses = [trial.losses() for trial in finalists]
    least = min(losses, key=lambda rows: rows.sum())
    eligible = [
        trial
        for trial, own in zip(finalists, losses, strict=True)
        if _lead(least, own) <= _TO_OUTWEIGH_LIKELIHOOD
        and (
            not first_is_safe
            or trial is finalists[0]
            or _lead(own, losses[0]) >= _TO_REPLACE_SAFE
            or trial.wrong.mean() <= _NEARLY_PERFECT
        )
    ]
    likeliest = max(eligible, key=lambda trial: trial.log_likelihood, default=finalists[0])
    # Where more of the unlabeled rows does no harm, they know the class sizes and spreads better than the labels do.
    alike = [trial for trial in eligible if trial.setting.form == likeliest.setting.form]
    return max(alike, key=lambda trial: trial.setting.unlabeled_weight, default=likeliest)


def _lead(losses: np.ndarray, other_losses: np.ndarray) -> float:
    """By how many standard errors the first losses are lower. Half an error of doubt keeps specks from counting."""
    savings = other_losses - losses
    return float(savings.sum() / np.sqrt(np.square(savings).sum() + 0.5**2))


def _is_lopsided(rows: Rows, make_family: FamilyMaker, setting: Setting, rng: np.random.Generator) -> bool:
    size = min(len(rows.codes), max(1024, 32 * rows.n_classes))
    sample = spread_rows(len(rows.codes), size, rng, 0, size)
    guesses = _log_joint(first_mixture(rows, make_family, setting, rng), rows, sample).argmax(axis=1)
    shares = np.bincount(guesses, minlength=rows.n_classes) / size
    return bool(np.abs(shares - 1 / rows.n_classes).sum() / 2 > _LOPSIDED)


def _log_joint(mixture: Mixture, rows: Rows, chosen: np.ndarray) -> np.ndarray:
    scores, step = np.empty((len(chosen), rows.n_classes)), mixture.family.block_rows(rows.X)
    return fill_rows(lambda part: mixture.log_joint(rows.X[part]), chosen, step, scores)


def _thin_labels(rows: Rows, rng: np.random.Generator) -> np.ndarray:
    """The labeled rows that take part. More would cost time, and hardly change the choice."""
    shares = np.maximum(_MOST_LABELS / len(rows.labeled), _LEAST_A_CLASS / np.maximum(rows.class_counts, 1))
    return rows.labeled[rng.random(len(rows.labeled)) < shares[rows.codes[rows.labeled]]]
