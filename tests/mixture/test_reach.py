"""Far rows, empty rows and copies, for all three estimators that have no graph."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import make_blobs

from sslgraph import DataWarning, SemiSupervisedGMM, SemiSupervisedNB, TransductiveSVM
from sslgraph.core.state import State
from sslgraph.learning.logits import TopLogits


@pytest.fixture(params=[SemiSupervisedGMM, SemiSupervisedNB, TransductiveSVM])
def model(request):
    return request.param(calibrate=False)


def keep(truth, per_class):
    y = np.full(len(truth), -1)
    for code, count in enumerate(per_class):
        y[np.flatnonzero(truth == code)[:count]] = code
    return y


def three_classes():
    X, truth = make_blobs(450, centers=10 + 8 * np.eye(3, 4), random_state=0)
    return X, keep(truth, [5] * 3), truth


@pytest.mark.parametrize(
    ("sizes", "labels"), [([200] * 3, 3), ([200] * 3, 1), ([6] * 3, 1), ([50, 50, 1500], 3), ([3000, 3000, 5], 3)]
)
def test_a_far_cluster_gets_the_nearest_class_in_fit_and_predict(model, sizes, labels):
    X, truth = make_blobs(sizes, centers=[[110, 10, 10], [10, 110, 10], [10, 110, 310]], random_state=1)
    with pytest.warns(DataWarning, match=f"{sizes[2]:,} of the rows") as warned:
        model.fit(X, keep(truth, [labels, labels, 0]))
    assert len(warned) == 1
    assert np.array_equal(model.transduction_, np.minimum(truth, 1))
    stored = type(model)(calibrate=False).import_state(State(model.export_state()))
    for shares, reached in (model.label_distributions_, model.reached_), stored.predict_reached(X):
        assert np.array_equal(reached, truth < 2)
        assert np.array_equal(shares.argmax(axis=1), np.minimum(truth, 1))
        assert shares[truth == 2].max() < 0.6


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_empty_texts_are_marked_in_fit_and_predict(model, layout):
    rng, truth = np.random.default_rng(0), np.arange(200) % 2
    X = rng.multinomial(20, rng.dirichlet(np.full(150, 0.2), 2)[truth]).astype(float)
    X[-2:] = 0
    with pytest.warns(DataWarning, match="2 of the rows"):
        model.fit(layout(X), keep(truth, [5, 5]))
    for reached in model.reached_, model.predict_reached(layout(X))[1]:
        assert np.flatnonzero(~reached).tolist() == [198, 199]


@pytest.mark.parametrize(("n_rows", "value"), [(1, 1e6), (1, 1e200), (2, 1e6)])
def test_wild_rows_with_labels_harm_no_other(model, n_rows, value):
    X, y, truth = three_classes()
    wild = value * np.random.default_rng(0).random((n_rows, 4))
    labels = model.fit_predict(np.vstack([X, wild]), np.r_[y, :n_rows])
    assert np.mean(labels == np.r_[truth, :n_rows]) > 0.99


def test_many_classes_with_one_label_each_leave_no_row_unreached(model):
    X, truth = make_blobs(120, 20, centers=30, center_box=(10, 30), random_state=0)
    assert model.fit(X, keep(truth, [1] * 30)).reached_.all()


def test_unlabeled_copies_take_the_vote(model):
    X, y, truth = three_classes()
    copies = np.tile(X[(truth == 0) & (y < 0)][0] + 0.01, (8, 1))
    labels = model.fit_predict(np.vstack([X, copies]), np.r_[y, 2, 1, 1, [-1] * 5])
    assert labels[-8:].tolist() == [2] + [1] * 7


def test_many_classes_keep_their_best_logits_only(model, monkeypatch):
    X, truth = make_blobs(700, 8, centers=70, center_box=(10, 60), random_state=0)
    X[-1], y = 1e4 * np.eye(8)[0], keep(truth[:-1], [2] * 70)
    with pytest.warns(DataWarning, match="1 of the rows"):
        dense = model.fit_predict(X, np.append(y, -1))
    monkeypatch.setattr("sslgraph.learning.logits._DENSE_VALUES", 0)
    with pytest.warns(DataWarning, match="1 of the rows"):
        assert np.array_equal(model.fit_predict(X, np.append(y, -1)), dense)
    assert isinstance(model._logits, TopLogits)
