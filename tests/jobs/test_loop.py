"""A job's confidence, its suggestions coming back as labels, reuse between runs, and `compare`."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

import sslgraph
from sslgraph.cli import main

X, TRUTH = make_blobs(600, 4, centers=3, cluster_std=3.5, random_state=0)
NAMES = np.array(["ant", "bee", "=cat"])[TRUTH]


@pytest.fixture
def job(tmp_path):
    table = pd.DataFrame(X, columns=list("abcd")).assign(id=[f"n{row}" for row in range(600)], guess=NAMES)
    table.loc[60:, "guess"] = None  # the labels' column has the name of one of the suggestions' columns
    table.to_csv(tmp_path / "data.csv", index=False)
    data = {"path": str(tmp_path / "data.csv"), "label_column": "guess"}
    return {"data": data, "model": {"method": "harmonic"}, "output": str(tmp_path / "out")}


def test_the_loop_closes_and_edits_are_kept(job, tmp_path):
    path = tmp_path / "out" / "to_label.csv"
    sslgraph.run(job)
    first = sslgraph.run(job)
    assert first["outputs"]["to_label"] == str(path)  # an untouched file is replaced
    asked = pd.read_csv(path, dtype=str)
    assert list(asked) == ["id", "label", "guess", "confidence", "reason", *"abcd"]
    answered = asked.index[:5].append(asked.index[asked["reason"] == "random"])
    asked.loc[answered, "label"] = NAMES[asked["id"][answered].str[1:].astype(int)]
    asked.to_csv(path, index=False, sep=";")
    edited = path.read_bytes()

    with pytest.warns(sslgraph.DataWarning, match="to_label.csv has been edited"):
        assert sslgraph.run(job)["labeled"] == 60
    second = sslgraph.run(job, {"data.labels": [str(path), str(tmp_path / "out" / "to_label-2.csv")]})
    assert (second["labeled"], second["estimate"]["n_held_out"], second["reused"]) == (67, 62, ["graph"])
    assert second["outputs"]["to_label"].endswith("to_label-3.csv")
    assert path.read_bytes() == edited


def test_a_graph_is_never_reused_when_stale_or_damaged(job, tmp_path):
    def run(**changes):
        return sslgraph.run(job, changes)["reused"], (tmp_path / "out" / "predictions.csv").read_bytes()

    _, expected = run()
    assert run() == (["graph"], expected)
    (stored,) = (tmp_path / "out").glob(".graph-*")
    stored.write_bytes(stored.read_bytes()[:-500])
    assert run() == ([], expected)
    assert run(**{"model.n_neighbors": 11})[0] == []
    assert not stored.exists()
    table = pd.read_csv(tmp_path / "data.csv")
    table.loc[300, "a"] += 0.01
    table.to_csv(tmp_path / "data.csv", index=False)
    assert run(**{"model.n_neighbors": 11})[0] == []


@pytest.mark.parametrize("method", ["auto", "gmm"])
def test_a_job_that_dies_after_a_long_fit_resumes_with_the_same_result(job, tmp_path, monkeypatch, method):
    job["model"]["method"] = method
    sslgraph.run(job, {"output": str(tmp_path / "whole")})
    monkeypatch.setattr("sslgraph.jobs.store.LONG_FIT_SECONDS", 0)
    with monkeypatch.context() as dying:
        dying.setattr("sslgraph.jobs.runner.review_fit", None)
        with pytest.raises(TypeError):
            sslgraph.run(job)
    assert sslgraph.run(job)["reused"] == ["fit"]
    for name in "predictions.csv", "to_label.csv":
        assert (tmp_path / "out" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
    assert not list((tmp_path / "out").glob(".fit-*"))


@pytest.mark.filterwarnings("ignore::sslgraph.DataWarning")
def test_two_jobs_at_once_each_list_their_own_warnings(job, tmp_path):
    def run(name):
        (tmp_path / name).write_text("id,label\nn70,ant\nstranger,bee\n")
        return sslgraph.run(job, {"data.labels": tmp_path / name, "output": tmp_path / name[0]})["warnings"]

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(run, ["a.csv", "b.csv"])
    assert first == ["1 ids in a.csv are not in the data, and are not used: 'stranger'."]
    assert second == [first[0].replace("a.csv", "b.csv")]


def test_doubtful_rows_are_left_unlabeled(job, tmp_path):
    summary = sslgraph.run(job, {"output.min_confidence": 0.7})
    arguments = [summary["outputs"]["model"], job["data"]["path"], "--out", str(tmp_path / "new.csv")]
    assert main(["predict", *arguments, "--min-confidence", "0.7", "-q"]) == 0
    for path in tmp_path / "out" / "predictions.csv", tmp_path / "new.csv":
        table = pd.read_csv(path)
        assert table["label"].isna().equals(table["confidence"] < 0.7)
        assert 0 < summary["left_unlabeled"] == table["label"].isna().sum() < 500


def test_the_report_shows_the_choice_and_the_estimate(job, tmp_path):
    summary = sslgraph.run(job, {"model.method": "auto"})
    page = (tmp_path / "out" / "report.html").read_text()
    for text in summary["explanation"], "logistic regression (labels alone)", f"{summary['estimate']['accuracy']:.1%}":
        assert text in page


def test_compare_lists_every_method_beside_the_labels_alone(job, tmp_path, capsys):
    settings = ["--set", "features.reduce=3", "--set", "model.n_neighbors=8"]
    assert main(["compare", job["data"]["path"], "--label-column", "guess", "--out", job["output"], *settings]) == 0
    results = {entry["method"]: entry for entry in json.loads((tmp_path / "out" / "comparison.json").read_text())}
    assert "negative" in results.pop("naive_bayes")["skipped"]
    assert set(results) == {"auto", "harmonic", "spreading", "poisson", "gmm", "tsvm", "labels alone"}
    printed = capsys.readouterr().out
    for name, entry in results.items():
        assert entry["interval"][0] < entry["accuracy"] < entry["interval"][1]
        assert entry["accuracy"] > entry["majority_accuracy"]
        assert name in printed


def test_without_review_no_label_is_held_out(job, tmp_path, monkeypatch):
    monkeypatch.setattr("sslgraph.learning.estimator.Classifier._held_out", None)
    assert sslgraph.run(job, {"output.review": False})["estimate"] is None
    assert list(pd.read_csv(tmp_path / "out" / "predictions.csv")) == ["id", "label", "confidence", "source"]
    assert "uncalibrated" in (tmp_path / "out" / "report.html").read_text()
