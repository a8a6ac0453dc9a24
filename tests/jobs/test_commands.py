import csv
import errno
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix

import sslgraph
from sslgraph.cli import main
from sslgraph.io.methods import METHODS
from sslgraph.jobs import results

CONFIGS = Path(__file__).parents[2] / "configs"
CLASSES = ["=1+1", "<script>猫"]


@pytest.fixture(autouse=True)
def frame(tmp_path, monkeypatch):
    """Two clear groups, in data.csv in the working folder."""
    monkeypatch.chdir(tmp_path)
    rng, group = np.random.default_rng(0), np.arange(80) % 2
    truth = np.array(CLASSES)[group]
    frame = pd.DataFrame(
        {
            "id": ["@first", *(f"{row:03}" for row in range(79, 0, -1))],
            "a": rng.normal(8 * group).round(2),
            "b": rng.normal(-8 * group).round(2),
            "color": np.array(["red", "blue"])[group],
            "kind": np.where(np.arange(80) < 8, truth, ""),
            "truth": truth,
        }
    )
    frame.to_csv("data.csv", index=False)
    return frame


LABEL = ["label", "data.csv", "--label-column", "kind", "--truth-column", "truth"]


def read(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return pd.DataFrame(csv.DictReader(file))


@pytest.mark.parametrize("method", METHODS)
def test_label_then_predict(frame, method, capsys):
    assert main([*LABEL, "--method", method, "--out", "out"]) == 0
    assert "72 hidden labels: 100.0%" in capsys.readouterr().out
    result = read("out/predictions.csv")
    assert list(result) == ["id", "label", "confidence", "source", "novelty"]
    assert result["id"].tolist() == ["'@first", *frame["id"][1:]]
    assert result["label"].tolist() == ["'=1+1", "<script>猫"] * 40
    assert result["source"].tolist() == ["given"] * 8 + ["inferred"] * 72
    report = Path("out/report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;猫" in report
    assert "<script" not in report

    Path("new.csv").write_text("Color;b;a\ngreen;-7,5;8,25\nred;0;0,5\n")
    assert main(["predict", "out/model.sslg", "new.csv", "--out", "new.parquet", "--probabilities", "-q"]) == 0
    new = pd.read_parquet("new.parquet")
    assert new["label"].tolist() == CLASSES[::-1]
    np.testing.assert_allclose(new[[f"p_{name}" for name in CLASSES]].sum(axis=1), 1, atol=1e-5)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("config", sorted(CONFIGS.glob("*.yaml")), ids=lambda path: path.name)
def test_every_config_runs(config):
    summary = sslgraph.run(config, {"data.rows": 2000, "output.folder": Path.cwd()})
    assert summary == json.loads(Path("summary.json").read_text(encoding="utf-8"))
    assert all(Path(path).stat().st_size for path in summary["outputs"].values())
    assert summary["labeled"] < summary["rows"] / 5
    if summary["scores"]:
        assert summary["accuracy"] > 0.75


def test_the_quick_start_beats_the_labels_alone():
    from sklearn.datasets import load_digits

    scores = sslgraph.run(CONFIGS / "quickstart.yaml", {"output.folder": Path.cwd()})["scores"]
    result = pd.read_csv("predictions.csv")
    hidden = result["source"] != "given"
    assert scores["confusion"] == confusion_matrix(load_digits().target[hidden], result["label"][hidden]).tolist()
    assert scores["accuracy"] > scores["labels_only"]["accuracy"] + 0.05


def test_input_columns_keep_their_spelling():
    assert main([*LABEL, "--input-columns", "-q"]) == 0
    result, data = read("results/predictions.csv"), read("data.csv")
    assert list(result)[5:] == list(data)[1:]
    assert result["a"].equals(data["a"])


def test_a_table_with_no_header(frame):
    frame[["kind", "a", "b"]].to_csv("bare.csv", index=False, header=False)
    frame[["a", "b"]].to_csv("new.csv", index=False, header=False)
    assert main(["label", "bare.csv", "--label-column", "1"]) == 0
    frame[["a", "b"]].to_csv("named.csv", index=False)
    for name in "new.csv", "named.csv", "bare.csv":
        assert main(["predict", "results", name, "--out", "out.csv"]) == 0
        assert read("out.csv")["label"].tolist() == ["'=1+1", "<script>猫"] * 40
    assert main(["predict", "results", "data.csv", "--out", "out.csv"]) == 2


def test_flags_add_to_a_config_from_the_working_folder(capsys):
    Path("jobs").mkdir()
    Path("jobs/a.yaml").write_text("data: {path: ../data.csv, label_column: kind, labels: a.csv}\noutput: ../out\n")
    Path("jobs/a.csv").write_text("id,label\n001,<script>猫\n", encoding="utf-8")
    Path("b.csv").write_text("id,label\n002,=1+1\n")
    assert main(["run", "jobs/a.yaml", "--labels", "b.csv", "--method", "harmonic"]) == 0
    printed = capsys.readouterr().out
    assert "from 10 given labels" in printed
    assert "Results are in out\n" in printed


def test_svmlight_rows_that_skip_the_outer_features():
    Path("a.svm").write_text("1 0:1 1:1\n-1 2:1 3:1\n" + "0 0:1 1:2\n0 2:2 3:1\n" * 3)
    Path("new.svm").write_text("0 1:1\n0 2:1\n")
    assert main(["label", "a.svm", "--method", "naive_bayes"]) == 0
    assert main(["predict", "results/model.sslg", "new.svm", "--out", "out.csv"]) == 0
    assert read("out.csv")["label"].tolist() == ["1", "-1"]


def test_a_graph(capsys):
    Path("g.csv").write_text("from,to\na,b\nb,c\nx,y\np,q\n")
    Path("known.csv").write_text("name,label\na,left\ny,right\n")
    assert main(["label", "g.csv", "--format", "edges", "--labels", "known.csv"]) == 0
    result = read("results/predictions.csv").set_index("node")
    assert result["label"][list("abcxy")].tolist() == ["left"] * 3 + ["right"] * 2
    assert result["source"][list("pq")].tolist() == ["unreached"] * 2
    assert capsys.readouterr().err.count("warning:") == 1


def test_texts_default_to_cosine():
    summary = sslgraph.run(
        {"data": {"path": CONFIGS / "tickets.csv", "label_column": "team"}, "model": {"method": "harmonic"}}
    )
    assert summary["config"]["model"]["metric"] == "cosine"
    assert [entry["role"] for entry in summary["columns"].values()] == [
        "ignore",
        "date",
        "category",
        "number",
        "text",
        "label",
    ]


def test_truth_in_another_spelling(frame, capsys):
    frame.assign(truth=frame["truth"] + ".").to_csv("data.csv", index=False)
    assert main(LABEL) == 2
    message = capsys.readouterr().err
    assert "'=1+1.'" in message
    assert "'=1+1'" in message
    assert message.count("\n") == 1
    assert not Path("results").exists()


def test_an_output_that_is_an_input(capsys):
    Path("predictions.csv").symlink_to("data.csv")
    assert main([*LABEL, "--out", "."]) == 2
    assert main(["predict", "model.sslg", "data.csv", "--out", "./data.csv"]) == 2
    assert capsys.readouterr().err.count("would overwrite the input") == 2


@pytest.mark.parametrize(("mishap", "status"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "disk full"), 1)])
def test_earlier_results_survive_a_failed_write(monkeypatch, mishap, status):
    def fail(*_):
        raise mishap

    assert main(LABEL) == 0
    before = {path: path.read_bytes() for path in Path("results").iterdir()}
    monkeypatch.setattr(results, "render_report", fail)
    assert main([*LABEL, "--probabilities"]) == status
    assert {path: path.read_bytes() for path in Path("results").iterdir()} == before


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_help_imports_nothing_heavy(flag):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "sslgraph", flag], capture_output=True, text=True, check=True
    )
    assert "sslgraph" in done.stdout
    assert "numpy" not in done.stderr
