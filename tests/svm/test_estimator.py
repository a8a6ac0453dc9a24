import json

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_digits, load_wine, make_blobs, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_classifiers_classes, check_estimator

from sslgraph.core.errors import DataWarning, InputError
from sslgraph.core.state import State
from sslgraph.svm.estimator import TransductiveSVM


def keep(truth, counts):
    y = np.full(len(truth), -1)
    for code, count in enumerate(counts):
        y[np.flatnonzero(truth == code)[:count]] = code
    return y


def blobs(sizes, n_features=5, distance=8):
    return make_blobs(sizes, centers=np.eye(len(sizes), n_features) * distance / np.sqrt(2), random_state=0)


@pytest.fixture(scope="module")
def overlapping():
    X, truth = make_classification(600, 12, n_informative=6, n_classes=3, n_clusters_per_class=1, random_state=0)
    return X, keep(truth, [6, 9, 5])


def test_passes_scikit_learns_checks():
    expected = {"check_classifiers_classes": "-1 marks unlabeled rows"}
    check_estimator(TransductiveSVM(), expected_failed_checks=expected, on_skip=None)
    check_classifiers_classes("TransductiveSVM", TransductiveSVM(unlabeled=None))


def test_unlabeled_rows_help():
    X, truth = load_digits(return_X_y=True)
    X, truth = X[truth < 4], truth[truth < 4]
    y = keep(truth, [2] * 4)
    alone, together = (np.mean(TransductiveSVM(C_unlabeled=c).fit_predict(X, y) == truth) for c in (0, "auto"))
    assert together > alone + 0.02


@pytest.mark.parametrize(("factor", "offset"), [(1e-6, 0), (1e6, 0), (1, 1e6)])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_units_offsets_and_layouts_leave_the_labels(overlapping, factor, offset, layout):
    X, y = overlapping
    moved = TransductiveSVM().fit(layout(X * factor + offset), y)
    plain = TransductiveSVM().fit(X, y)
    np.testing.assert_array_equal(moved.transduction_, plain.transduction_)
    np.testing.assert_array_equal(moved.predict(X * factor + offset), plain.predict(X))


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_columns_in_small_units_keep_their_say(layout):
    X, truth = load_wine(return_X_y=True)
    model = TransductiveSVM().fit(layout(X), keep(truth, [5] * 3))
    as_given = TransductiveSVM(C_labeled=5 / X.var(axis=0).sum()).fit(X, keep(truth, [5] * 3))
    assert model.score(X, truth) > as_given.score(X, truth) + 0.1


@pytest.mark.parametrize("prior", [None, [1, 1, 1]])
def test_a_far_row_harms_no_other(prior):
    X, truth = blobs([200] * 3, n_features=3)
    y = keep(truth, [3] * 3)
    X[-1] = 1e9
    with pytest.warns(DataWarning, match="1 of the rows"):
        model = TransductiveSVM(class_prior=prior).fit(X, y)
    assert np.mean(model.transduction_ == truth) > 0.99
    np.testing.assert_allclose(model.label_distributions_.sum(axis=1), 1)
    np.testing.assert_allclose(model.predict_proba(-1e9 * X[-2:]).sum(axis=1), 1)


@pytest.mark.parametrize("n_features", [3, 60])
@pytest.mark.parametrize(
    ("sizes", "counts"),
    [([950, 50], [5, 5]), ([950, 50], [30, 30]), ([500, 500], [10, 1]), ([800, 150, 50], [4, 4, 4])],
)
def test_class_sizes_follow_the_data(sizes, counts, n_features):
    X, truth = blobs(sizes, n_features)
    assert np.mean(TransductiveSVM().fit_predict(X, keep(truth, counts)) == truth) > 0.98


def test_the_range_is_wider_for_fewer_labels():
    X, truth = blobs([500, 500])
    few, many = (np.ptp(TransductiveSVM().fit(X, keep(truth, [n, n])).class_bounds_[:, 0]) for n in (4, 100))
    assert few > 2 * many > 0


def test_a_prior_is_met_exactly_even_among_copies(overlapping):
    X, y = overlapping
    model = TransductiveSVM(class_prior={0: 0.5, 1: 0.3, 2: 0.2}).fit(
        np.where(y[:, None] < 0, X[-7:].repeat(86, 0)[2:], X), y
    )
    assert np.bincount(model.transduction_).tolist() == [300, 180, 120]


def test_a_prior_that_the_labels_overshoot():
    X, truth = blobs([50, 50])
    labels = TransductiveSVM(class_prior=[0.95, 0.05]).fit_predict(X, keep(truth, [10, 10]))
    assert np.bincount(labels).tolist() == [90, 10]


@pytest.mark.parametrize("seed", range(5))
def test_copies_get_one_label(seed):
    rng = np.random.default_rng(seed)
    distinct, copy_of = rng.normal(size=(40, 50)), np.r_[:20, rng.integers(20, 40, 500)]
    labels = TransductiveSVM().fit_predict(distinct[copy_of], np.r_[np.arange(20) % 3, np.full(500, -1)])
    assert len(set(zip(copy_of, labels, strict=True))) == len(set(copy_of))


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_no_class_vanishes_when_the_first_guess_is_all_one_class(loss):
    X, truth = blobs([200, 200])
    y = keep(truth, [12, 2])
    alone = TransductiveSVM(C_labeled=1e-3, C_unlabeled=0, loss=loss).fit(X, y)
    model = TransductiveSVM(C_labeled=1e-3, C_unlabeled=1e-3, loss=loss).fit(X, y)
    assert not alone.predict(X).any()
    assert model.transduction_[y < 0].sum() > 10
    if loss == "squared_hinge":  # at so low a cost the hinge's weights are about 0, and any rows serve it as well
        assert (truth[model.transduction_ == 1] == 1).all()
    assert np.linalg.norm(model.coef_ - alone.coef_) > 0.3 * np.linalg.norm(alone.coef_)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("seed", range(25))
def test_tiny_and_degenerate_inputs_fit_within_their_bounds(seed, loss):
    rng = np.random.default_rng(seed)
    n_classes, n_unlabeled = rng.integers(2, 5), rng.choice([0, 1, 2, 5, 30])
    y = np.r_[:n_classes, rng.integers(0, n_classes, rng.integers(4)), np.full(n_unlabeled, -1)]
    X = rng.normal(size=(len(y), rng.choice([1, 3, 50]))) * (seed > 0)
    X[:, 1:2] = 7
    model = TransductiveSVM(loss=loss).fit(X, y)
    lower, upper = model.class_bounds_
    assert lower.sum() <= n_unlabeled <= upper.sum()
    assert np.isfinite(model.label_distributions_).all()
    np.testing.assert_array_equal(model.transduction_[y >= 0], y[y >= 0])
    if seed > 0:
        counts = np.bincount(model.transduction_[y < 0], minlength=n_classes)
        assert ((lower <= counts) & (counts <= upper)).all()


def test_thread_count_changes_no_bit():
    X, truth = blobs([20_000, 15_000, 5_000], n_features=30, distance=3)
    one, two = (TransductiveSVM(n_jobs=n_jobs).fit(X, keep(truth, [20] * 3)) for n_jobs in (1, 2))
    np.testing.assert_array_equal(one.coef_, two.coef_)


def test_the_round_limit_warns(overlapping):
    with pytest.warns(ConvergenceWarning, match="max_iter=1 "):
        model = TransductiveSVM(max_iter=1).fit(*overlapping)
    assert model.summary()["converged"] is False
    assert model.cost_history_[-1] == model.C_unlabeled_


@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_features_beyond_the_arithmetic_are_refused(overlapping, factor):
    X, y = overlapping
    with pytest.raises(InputError, match="Rescale"):
        TransductiveSVM().fit(X * factor, y)


def test_state_round_trip(overlapping):
    X, y = overlapping
    model = TransductiveSVM().fit(X, y)
    loaded = TransductiveSVM().import_state(State(model.export_state()))
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    np.testing.assert_array_equal(loaded.transduction_, model.transduction_)
    assert json.dumps(loaded.summary()) == json.dumps(model.summary())


def test_a_rare_label_keeps_its_texts():
    rng, truth = np.random.default_rng(0), np.repeat([0, 1], 500)
    X = sp.csr_array(rng.multinomial(40, rng.dirichlet(np.full(1000, 0.1), 2)[truth]))
    assert np.mean(TransductiveSVM().fit_predict(X, keep(truth, [10, 1])) == truth) > 0.99


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("prior", [None, [3, 2, 1]])
def test_samples_stand_for_all_unlabeled_rows(monkeypatch, loss, prior):
    X, truth = blobs([3000, 2000, 1000], distance=4)
    model, y = TransductiveSVM(loss=loss, class_prior=prior), keep(truth, [9, 6, 3])
    from_all = model.fit_predict(X, y)
    monkeypatch.setattr("sslgraph.svm.search._EARLY_ROWS", 500)
    monkeypatch.setattr("sslgraph.svm.search.MOST_OUTPUTS", 3 * 1500)
    assert 0.98 < np.mean(model.fit_predict(X, y) == from_all) < 1
    assert prior is None or np.bincount(model.transduction_).tolist() == [3000, 2000, 1000]
