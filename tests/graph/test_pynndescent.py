"""pynndescent compiles for minutes on a new install, so everything that needs it is here."""

import multiprocessing
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs

import sslgraph

pytestmark = pytest.mark.pynndescent


def kth_distances(X, metric, k):
    return np.sort(cdist(X, X, metric), axis=1)[:, [k]]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_promised_recall_holds(metric):
    X = np.random.default_rng(0).normal(size=(3000, 24))  # the first try falls short on this
    indices, distances = sslgraph.knn(X, 5, engine="pynndescent", metric=metric)
    np.testing.assert_allclose(distances, np.take_along_axis(cdist(X, X, metric), indices, axis=1))
    assert np.mean(distances <= kth_distances(X, metric, 5) + 1e-9) >= 0.95


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("metric", "scipy_name"), [("manhattan", "cityblock"), ("hamming", "hamming")])
def test_other_metrics(layout, metric, scipy_name):
    X = np.random.default_rng(0).integers(3, size=(200, 12)).astype(float)
    _, distances = sslgraph.knn(layout(X), 4, metric=metric)
    np.testing.assert_allclose(distances[:, -1:], kth_distances(X, scipy_name, 4), rtol=1e-6)


def test_a_model_predicts_after_pickling_and_fits_after_a_fork():
    X, truth = make_blobs(1200, 8, centers=2, cluster_std=4, random_state=0)
    y = np.where(np.arange(1200) < 20, truth, -1)
    model = sslgraph.LabelPropagation(engine="pynndescent").fit(X, y)
    assert model.summary()["graph"]["engine"] == "pynndescent"
    assert model.score(X + 0.01, truth) > 0.95
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X + 1), model.predict_proba(X + 1))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.mean(pool.apply_async(model.fit_predict, (X, y)).get(60) == truth) > 0.95
