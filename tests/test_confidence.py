"""Calibration, the model's estimate of itself, and the labeling loop."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn.datasets import load_digits, make_blobs

import sslgraph
from sslgraph.io.methods import METHODS
from sslgraph.learning.assessment import neglected_classes, wilson_interval
from sslgraph.learning.calibration import fit_calibration

DIGITS, DIGIT = load_digits(return_X_y=True)
each_method = pytest.mark.parametrize("method", METHODS)


def some_labels(truth, n, seed=0, among=True):
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(np.broadcast_to(among, truth.shape)))[:n]
    return np.where(np.isin(np.arange(len(truth)), rows), truth, -1)


def calibration_error(shares, truth):
    confidence, right = shares.max(axis=1), shares.argmax(axis=1) == truth
    return np.abs(np.bincount((10 * confidence).astype(int), confidence - right)).sum() / len(truth)


@pytest.mark.parametrize("distortion", [1e-4, 1, 300])
def test_calibration_recovers_true_probabilities(distortion):
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(4000, 4))
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    calibration = fit_calibration(logits * distortion, logits * distortion, truth)
    np.testing.assert_allclose(calibration.apply(logits * distortion), softmax(logits, axis=1), atol=0.04)


@each_method
def test_confidence_is_the_chance_of_being_right(method):
    X, truth = make_blobs(8000, centers=20 + 5 * np.eye(3, 10), cluster_std=3, random_state=0)
    y = some_labels(truth[:6000], 600)
    model = METHODS[method].estimator().fit(X[:6000], y)
    assert calibration_error(model.label_distributions_[y < 0], truth[:6000][y < 0]) < 0.05
    assert calibration_error(model.predict_proba(X[6000:]), truth[6000:]) < 0.06
    estimate, accuracy = model.assess(), np.mean((model.transduction_ == truth[:6000])[y < 0])
    assert (estimate.enough_labels, estimate.representative, estimate.notes) == (True, True, [])
    assert estimate.accuracy == pytest.approx(accuracy, abs=0.05)


def test_without_calibration_harmonic_probabilities_are_its_scores():
    y = some_labels(DIGIT, 100)
    model = sslgraph.LabelPropagation(balance="none", reweight=False, calibrate=False, tol=1e-8).fit(DIGITS, y)
    np.testing.assert_allclose(model.label_distributions_, sslgraph.propagate(model.graph_, y).scores, atol=1e-4)


def test_the_interval_is_wilsons():
    assert wilson_interval(7, 20) == pytest.approx(binomtest(7, 20).proportion_ci(method="wilson"), abs=1e-4)


def test_it_says_when_the_estimate_cannot_be_trusted():
    X, truth = make_blobs(5000, 12, centers=2, cluster_std=9, random_state=0)
    assert "too few labels" in sslgraph.LabelPropagation().fit(X, some_labels(truth, 8)).assess().notes[0]
    skewed = sslgraph.LabelPropagation().fit(X, some_labels(truth, 200, among=X[:, 4] < np.median(X[:, 4]))).assess()
    assert not skewed.representative
    assert "do not look like the rest" in skewed.notes[0]


def test_a_class_that_is_almost_never_predicted_is_found():
    assert neglected_classes(np.array([0] * 8 + [1, 2]), np.array([0] * 950 + [1] * 2 + [2] * 48), 3).tolist() == [1]


@pytest.mark.parametrize("method", ["harmonic", "gmm"])
def test_a_class_without_labels_is_novel_and_gets_suggested(method):
    model = METHODS[method].estimator().fit(DIGITS, some_labels(DIGIT, 150, among=DIGIT != 0))
    assert np.mean(model.novelty_[DIGIT == 0] > 0.5) > 0.9
    assert np.mean(model.novelty_[DIGIT != 0] > 0.5) < 0.2
    assert 0 in DIGIT[model.suggest(20)]


def test_flipped_labels_are_the_most_suspect():
    y = some_labels(DIGIT, 300)
    flipped = np.flatnonzero(y >= 0)[::30]
    y[flipped] = (y[flipped] + 3) % 10
    model = sslgraph.LabelPropagation().fit(DIGITS, y)
    worst = model.suspect_labels(10)
    assert np.isin(worst["row"], flipped).sum() >= 8
    assert (worst["likely"] == DIGIT[worst["row"]]).sum() >= 7
    assert 8 <= len(model.suspect_labels()) <= 16


@each_method
def test_suggestions_are_new_distinct_and_partly_random(method):
    X, truth = np.tile(DIGITS[:400], (3, 1)), np.tile(DIGIT[:400], 3)
    y = some_labels(truth, 60, among=np.arange(1200) < 400)
    model = METHODS[method].estimator().fit(X, y)
    rows, reasons = model.suggest(30, return_reasons=True)
    assert len(set(rows % 400) - set(np.flatnonzero(y >= 0))) == 30
    assert np.count_nonzero(reasons == "random") == 3
    tested = model.assess().n_held_out
    assert model.update(dict(zip(rows, truth[rows], strict=True))).assess().n_held_out <= tested + 3 + 2
    assert len(model.suggest(1000)) == 400 - 90


def test_suggested_labels_beat_random_ones():
    first = np.where(np.arange(len(DIGIT)) < 10, DIGIT, -1)
    model = sslgraph.LabelPropagation().fit(DIGITS, first)
    for _ in range(3):
        model.update({row: DIGIT[row] for row in model.suggest(10)})
    at_random = [
        sslgraph.LabelPropagation().fit_predict(DIGITS, np.maximum(first, some_labels(DIGIT, 30, s))) for s in range(5)
    ]
    assert np.mean(model.transduction_ == DIGIT) > np.mean(np.equal(at_random, DIGIT)) + 0.02


@pytest.mark.parametrize("method", ["auto", "harmonic", "spreading", "poisson", "tsvm"])
def test_an_update_equals_a_new_fit_and_may_bring_a_class(method, monkeypatch):
    names = np.array([*"jihgfedcba", None])
    before, added = some_labels(DIGIT, 100, among=DIGIT != 4), some_labels(DIGIT, 50, seed=1)
    expected = METHODS[method].estimator().fit_predict(DIGITS, names[np.maximum(before, added)])
    model = METHODS[method].estimator().fit(DIGITS, names[before])
    monkeypatch.setattr("sslgraph.graph.build.search", None)  # no graph is built again
    assert np.mean(model.update(names[added]).transduction_ == expected) > 0.998
    assert model.classes_.tolist() == list("abcdefghij")


def test_a_failed_update_leaves_the_model_as_it_was():
    model = sslgraph.LabelPropagation(class_prior=[1] * 9).fit(DIGITS, some_labels(DIGIT, 100, among=DIGIT != 4))
    before = model.predict(DIGITS)
    for y, message in [({4: 4}, "class_prior"), ({5000: 1}, "row numbers"), ([1, 2], "2 labels")]:
        with pytest.raises(sslgraph.InputError, match=message):
            model.update(y)
    np.testing.assert_array_equal(model.predict(DIGITS), before)


def test_the_splitter_tests_each_label_once_and_keeps_copies_together():
    texts, y = (
        np.array([f"text {row % 50}" for row in range(100)]),
        np.where(np.arange(100) % 50 < 12, np.arange(100) % 2, -1),
    )
    splits = list(sslgraph.LabeledKFold(3).split(texts, y))
    assert sorted(np.concatenate([test for _, test in splits])) == np.flatnonzero(y >= 0).tolist()
    for train, test in splits:
        assert len(train) + len(test) == 100
        assert not set(texts[train]) & set(texts[test])
