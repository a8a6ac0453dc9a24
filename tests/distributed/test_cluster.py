"""Each pipeline on real worker processes, against the same fit in one process."""

import os
import signal
from itertools import count

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs

import sslgraph
from sslgraph.core import partitioned

da = pytest.importorskip("dask.array")

X, TRUTH = make_blobs(8000, 12, centers=3, cluster_std=6, random_state=0)
X = np.abs(X + 30).astype(np.float32)
Y = np.where(np.arange(len(X)) < 90, TRUTH, -1)
MODELS = {
    "graph": sslgraph.LabelPropagation(engine="cells", recall=0.9),
    "mixture": sslgraph.SemiSupervisedGMM(covariance_type="full", unlabeled_weight=1, batch_size=None),
    "counts": sslgraph.SemiSupervisedNB(),
    "svm": sslgraph.TransductiveSVM(tol=1e-2),
}


def spread(X):
    return da.from_array(X, chunks=(2000, -1))


@pytest.mark.parametrize("name", MODELS)
def test_workers_agree_with_one_process(on_cluster, name, tmp_path):
    alone, shared = clone(MODELS[name]).fit(X, Y), clone(MODELS[name]).fit(spread(X), Y)
    assert np.mean(alone.transduction_ == shared.transduction_) > 0.995
    assert np.mean(shared.transduction_ == TRUTH) > 0.8
    new = X[:3000] + 0.5
    predicted = shared.predict(spread(new))
    assert np.mean(predicted == alone.predict(new)) > 0.995
    sslgraph.save(shared.set_params(calibrate=False), tmp_path / "model.sslg")
    assert np.mean(sslgraph.load(tmp_path / "model.sslg").predict(new) == predicted) > 0.999


@pytest.mark.parametrize(("name", "after"), [("graph", 20), ("svm", 12)])
def test_a_killed_worker_changes_nothing(on_cluster, monkeypatch, name, after):
    import dask

    expected = clone(MODELS[name]).set_params(calibrate=False).fit(spread(X), Y).label_distributions_
    before, calls, compute = set(on_cluster.run(os.getpid).values()), count(), dask.compute

    def compute_and_kill(*args, **kwargs):
        if next(calls) == after:
            os.kill(min(before), signal.SIGKILL)
        return compute(*args, **kwargs)

    monkeypatch.setattr(dask, "compute", compute_and_kill)
    found = clone(MODELS[name]).set_params(calibrate=False).fit(spread(X), Y).label_distributions_
    assert next(calls) > after + 1
    np.testing.assert_array_equal(found, expected)
    on_cluster.wait_for_workers(2, timeout=30)
    assert set(on_cluster.run(os.getpid).values()) != before


def test_only_samples_of_the_features_come_to_the_client(on_cluster, monkeypatch):
    sizes, gather = [], partitioned.Partitioned.__getitem__

    def noting(self, rows):
        sizes.append(len(found := gather(self, rows)))
        return found

    monkeypatch.setattr(partitioned.Partitioned, "__getitem__", noting)
    clone(MODELS["graph"]).fit(spread(X), Y)
    assert 0 < sum(sizes) < len(X) / 10
