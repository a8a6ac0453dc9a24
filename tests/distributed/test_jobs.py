"""The `compute` section of a job."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import psutil
import pytest

import sslgraph
from sslgraph import DataWarning, InputError
from sslgraph.jobs.compute import ComputeOptions, cluster


def job(folder, path, method, **sections):
    labels = {"labels": folder / "y.npy"} if path.endswith("npy") else {"label_column": "label"}
    return {
        "data": {"path": folder / path, **labels},
        "model": {"method": method},
        "output": folder / "out",
        **sections,
    }


@pytest.fixture
def files(tmp_path):
    truth = np.arange(3000) % 3
    X = (np.random.default_rng(0).normal(size=(3000, 12)) * 15 + 100 + 30 * np.eye(12)[truth]).astype(np.uint8)
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", y := np.where(np.arange(3000) < 60, truth, -1))
    frame = pd.DataFrame(X).add_prefix("x").assign(label=y)
    frame.to_parquet(tmp_path / "X.parquet", row_group_size=700)
    frame.to_csv(tmp_path / "X.csv", index=False)
    return tmp_path


@pytest.mark.parametrize(("path", "method"), [("X.npy", "harmonic"), ("X.parquet", "gmm"), ("X.csv", "auto")])
def test_a_job_joins_a_scheduler(workers, files, monkeypatch, path, method):
    monkeypatch.setattr("sslgraph.io.parquet.LOADED_VALUES", 0)
    sslgraph.run(job(files, path, method), {"output": files / "alone"})
    tasks_before = workers.scheduler.n_tasks
    sslgraph.run(job(files, path, method, compute={"address": workers.scheduler_address}))
    assert workers.scheduler.n_tasks > tasks_before + 20
    alone, shared = (pd.read_csv(files / folder / "predictions.csv") for folder in ("alone", "out"))
    assert (alone.label == shared.label).mean() > 0.995
    assert (shared.confidence - alone.confidence).abs().mean() < 0.002  # tied neighbors may differ
    assert len(workers.scheduler.workers) == 2


def test_sparse_features_stay_local(workers, files):
    (files / "a.svm").write_text("".join(f"{(1, 2, -1, -1)[row % 4]} {1 + row % 2}:{1 + row}\n" for row in range(40)))
    config = job(files, "a.svm", "naive_bayes", compute={"address": workers.scheduler_address})
    with pytest.warns(DataWarning, match="cluster is not used"):
        sslgraph.run(config | {"data": {"path": files / "a.svm"}})


def test_features_larger_than_a_worker_on_a_cluster_that_only_loopback_reaches():
    da = pytest.importorskip("dask.array")
    truth = np.arange(160_000) % 2
    X = da.random.default_rng(0).random((160_000, 1024), np.float32, chunks=(5000, -1))
    X += da.from_array(truth[:, None].astype(np.float32) / 2, 5000)
    assert X.nbytes > 650e6
    with cluster(ComputeOptions(backend="dask", workers=2, worker_memory="650MB")) as client:
        processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
        listening = [c.laddr.ip for process in processes for c in process.net_connections() if c.status == "LISTEN"]
        model = sslgraph.SemiSupervisedGMM(covariance_type="spherical", unlabeled_weight=0)
        labels = model.fit_predict(X, np.where(np.arange(160_000) < 20, truth, -1))
    assert len(listening) >= 6
    assert set(listening) == {"127.0.0.1"}
    np.testing.assert_array_equal(labels, truth)


def test_without_dask_the_error_says_how_to_install_it(files):
    program = (
        "import sys; sys.modules.update(dask=None, distributed=None); from sslgraph.cli import main; sys.exit(main())"
    )
    (files / "job.yaml").write_text("data: {path: X.npy, labels: y.npy}\ncompute: {backend: dask}\n")
    result = subprocess.run([sys.executable, "-c", program, "run", files / "job.yaml"], capture_output=True, text=True)
    assert result.returncode == 2
    assert "pip install 'sslgraph[distributed]'" in " ".join(result.stderr.split())


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        ({"backend": "local", "workers": 2}, "backend: dask"),
        ({"address": "tcp://127.0.0.1:1", "workers": 2}, "no `workers`"),
        ({"backend": "dask", "worker_memory": 4}, "such as 8GB"),
        ({"bakend": "dask"}, "backend"),
    ],
)
def test_bad_sections(files, compute, message):
    with pytest.raises(InputError, match=message):
        sslgraph.run(job(files, "X.npy", "gmm", compute=compute))
