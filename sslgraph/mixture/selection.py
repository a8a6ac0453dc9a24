"""Choosing among settings by labels that each was fitted without. They race through the folds, and losers drop out."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from sslgraph.core.executor import map_blocks
from sslgraph.core.features import Matrix
from sslgraph.core.progress import advance, stage
from sslgraph.core.rows import fill_rows, spread_rows, values_per_row
from sslgraph.learning.folds import labeled_folds
from sslgraph.learning.labels import UNLABELED
from sslgraph.mixture.em import Fit, Schedule, is_closed_form, run_em
from sslgraph.mixture.model import IGNORED, Mixture
from sslgraph.mixture.passes import Rows
from sslgraph.mixture.start import FamilyMaker, Setting, first_mixture
from sslgraph.mixture.verdict import CLEAR_LEAD, Trial, lead, winner

_N_FOLDS = 5
_TOLERANCE = 3e-3
_STEPS, _FEWER_STEPS = 15, 6
_MANY_PARAMETERS = 1 << 18
"""Such a model is slow to update, and settles in few steps, because its guesses are nearly all certain."""
_MOST_ROWS = 1 << 15
_MOST_VALUES = 1 << 24
_MOST_LABELS = 5000
_LEAST_A_CLASS = 20
_ENOUGH_HELD_OUT = 2000
_THREADED_VALUES = 1 << 15
"""On less data, threads would mostly wait for the interpreter."""
_LOPSIDED = 0.25
"""The share of the rows that would have to change class to make the classes equal."""
_TO_OVERRULE = 1.5
"""Standard errors. The full fit has seen the labels, so it should do better than its trial, not worse."""


def fit_best(
    rows: Rows,
    families_of: Callable[[Rows], FamilyMaker],
    settings: list[Setting],
    fit: Callable[[Setting], Fit],
    rng: np.random.Generator,
) -> tuple[Setting, Fit, list[Trial]]:
    """The best of `settings`, of which the first is the safe one, its `fit`, and the evidence."""
    with stage("choose settings"):
        race = _Race(rows, families_of, rng) if len(settings) > 1 else None
        trials, finalists, needs_class_sizes = [], [], False
        if race and race.folds:
            needs_class_sizes = _by_quota(rows) and _is_lopsided(rows, families_of(rows), settings[0], rng)
            trials = [Trial(setting) for setting in settings if not setting.costly]
            finalists = race.run(trials)
            leader = winner(finalists, trials[0], needs_class_sizes).setting
            challengers = [Trial(setting) for setting in settings if setting.costly and _may_beat(setting, leader)]
            trials, finalists = trials + challengers, race.run(finalists + challengers)
    while finalists:
        best = winner(finalists, trials[0], needs_class_sizes)
        result = fit(best.setting)
        # Trials are short, and EM can leave the labels behind long after.
        wrong = _scores(result.mixture, rows, best.rows, _by_quota(rows)).argmax(axis=1) != rows.codes[best.rows]
        if best is trials[0] or lead(best.wrong, wrong) < _TO_OVERRULE:
            return best.setting, result, trials
        best.overruled = True
        finalists = [trial for trial in finalists if trial is not best]
    return settings[0], fit(settings[0]), trials


def _may_beat(costly: Setting, leader: Setting) -> bool:
    """Unless the unlabeled rows help a simpler model, or this form does best without them, they will not help it."""
    return 0 < leader.unlabeled_weight <= costly.unlabeled_weight or leader.form == costly.form


class _Race:
    def __init__(self, rows: Rows, families_of: Callable[[Rows], FamilyMaker], rng: np.random.Generator) -> None:
        self._rows, self._families_of, self._seed = rows, families_of, int(rng.integers(2**63))
        self._labeled = labeled = _thin_labels(rows, rng)
        self.folds = [labeled[fold] for fold in labeled_folds(rows.X[labeled], rows.codes[labeled], _N_FOLDS, rng)]
        self._sample = cache(partial(_sample, rows, labeled, self._seed))

    def run(self, racing: list[Trial]) -> list[Trial]:
        """The trials that stay in to the end. Some may have seen the folds before."""
        n_held_out, threaded = 0, self._rows.X.size >= _THREADED_VALUES
        for number, held_out in enumerate(self.folds, 1):
            training = replace(self._rows, labeled=np.setdiff1d(self._labeled, held_out, assume_unique=True))
            due = [trial for trial in racing if len(trial.folds) < number]
            arguments = due[::-1], training, held_out, self._families_of(training)  # the slowest start first
            map_blocks(self._judge, len(due), 1 if threaded else len(racing), *arguments)
            advance(number / len(self.folds))
            n_held_out += len(held_out)
            mistakes = [trial.wrong[:n_held_out] for trial in racing]
            fewest = min(mistakes, key=np.sum)
            racing = [trial for trial, wrong in zip(racing, mistakes, strict=True) if lead(fewest, wrong) < CLEAR_LEAD]
            if len(racing) == 1 or n_held_out >= _ENOUGH_HELD_OUT:
                break
        return racing

    def _judge(
        self, trials: list[Trial], training: Rows, held_out: np.ndarray, make_family: FamilyMaker, start: int, stop: int
    ) -> None:
        truth = training.codes[held_out]
        for trial in trials[start:stop]:
            mixture, to_come = self._fit(trial.setting, training, make_family)
            densities = _scores(mixture, training, held_out, equal_classes=True)
            logits = densities if _by_quota(self._rows) else densities + mixture.log_class_shares
            trial.folds.append((held_out, truth, logits))
            trial.log_likelihood += (densities[np.arange(len(truth)), truth] + to_come).sum()

    def _fit(self, setting: Setting, rows: Rows, make_family: FamilyMaker) -> tuple[Mixture, float]:
        """A quick fit to a sample, and the log-likelihood a row that it should gain from seeing all rows."""
        rng = np.random.default_rng([self._seed, 0])
        weight = setting.unlabeled_weight * len(self._labeled) / len(self._rows.labeled)  # thinned like the labels
        mixture = first_mixture(rows, make_family, replace(setting, unlabeled_weight=weight), rng)
        if is_closed_form(mixture, mass := weight * rows.n_unlabeled):
            return mixture, 0.0
        most = min(_MOST_ROWS, int(_MOST_VALUES / values_per_row(rows.X)) + 1)
        chosen, X = self._sample(min(mixture.family.batch_rows(rows.X), most))
        used = (rows.codes[chosen] == UNLABELED) | np.isin(chosen, rows.labeled)
        sample = Rows.of(X, np.where(used, rows.codes[chosen], IGNORED), rows.n_classes)
        n_parameters, n_drawn = mixture.family.n_parameters, max(sample.n_unlabeled, 1)
        schedule = Schedule(_FEWER_STEPS if n_parameters > _MANY_PARAMETERS else _STEPS, _TOLERANCE, len(chosen))
        unseen = max(1 / n_drawn - 1 / max(rows.n_unlabeled, 1), 0)
        to_come = (mass / (mass + len(rows.labeled))) ** 2 * unseen * n_parameters / 2
        return run_em(mixture, sample, mass / n_drawn, schedule, rng).mixture, to_come


def _sample(rows: Rows, labeled: np.ndarray, seed: int, size: int) -> tuple[np.ndarray, Matrix]:
    """These labeled rows and `size` unlabeled ones, or all rows if they are not many more, and their features."""
    if 2 * (size + len(labeled)) > len(rows.codes):
        return np.arange(len(rows.codes)), rows.X
    drawn = spread_rows(
        len(rows.codes), size * len(rows.codes) // max(rows.n_unlabeled, 1), np.random.default_rng(seed)
    )
    chosen = np.union1d(labeled, drawn[rows.codes[drawn] == UNLABELED])
    return chosen, rows.X[chosen]


def _by_quota(rows: Rows) -> bool:
    """Equal numbers of labels say nothing of the class sizes, and must not punish a model for knowing them."""
    return bool(rows.n_unlabeled and np.ptp(rows.class_counts) == 0)


def _is_lopsided(rows: Rows, make_family: FamilyMaker, setting: Setting, rng: np.random.Generator) -> bool:
    mixture = first_mixture(rows, make_family, setting, rng)
    sample = spread_rows(len(rows.codes), max(1024, 32 * rows.n_classes), rng)
    guesses = _scores(mixture, rows, sample, equal_classes=True).argmax(axis=1)
    shares = np.bincount(guesses, minlength=rows.n_classes) / len(sample)
    return bool(np.abs(shares - 1 / rows.n_classes).sum() / 2 > _LOPSIDED)


def _scores(mixture: Mixture, rows: Rows, chosen: np.ndarray, equal_classes: bool) -> np.ndarray:
    """log p(x, class), or log p(x given class) with `equal_classes`."""
    scores, step = np.empty((len(chosen), rows.n_classes)), mixture.family.block_rows(rows.X)
    fill_rows(lambda part: mixture.log_joint(rows.X[part]), chosen, step, scores)
    return scores - mixture.log_class_shares if equal_classes else scores


def _thin_labels(rows: Rows, rng: np.random.Generator) -> np.ndarray:
    """The labeled rows that take part. More would cost time, and hardly change the choice."""
    shares = np.maximum(_MOST_LABELS / len(rows.labeled), _LEAST_A_CLASS / np.maximum(rows.class_counts, 1))
    return rows.labeled[rng.random(len(rows.labeled)) < shares[rows.codes[rows.labeled]]]
