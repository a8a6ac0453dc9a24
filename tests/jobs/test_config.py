import json
from pathlib import Path

import pytest

from sslgraph import InputError
from sslgraph.jobs.config import load_job, parse_setting
from sslgraph.jobs.reference import with_reference
from sslgraph.jobs.schema import json_schema

DATA = "data:\n  path: a.csv\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


def load(tmp_path, text, *settings):
    (tmp_path / "job.yaml").write_text(text)
    return load_job(tmp_path / "job.yaml", dict(map(parse_setting, settings)))


def test_values_mean_what_people_intend(tmp_path):
    job = load(tmp_path, DATA + "  label_column: no\n  id_column: 007\nmodel:\n  tol: 1e-3\n  max_iter: 1e3\n")
    assert (job.data.label_column, job.data.id_column) == ("no", "007")
    assert json.dumps(job.parameters, sort_keys=True) == '{"max_iter": 1000, "tol": 0.001}'
    assert (job.data.path, job.output.folder) == (tmp_path / "a.csv", tmp_path / "results")


def test_overrides(tmp_path):
    job = load(
        tmp_path, DATA + "output: out\n", "output.format=parquet", "features.columns.a.b=text", "model.method=gmm"
    )
    assert (job.output.folder.name, job.output.format, job.features.columns) == ("out", "parquet", {"a.b": "text"})
    assert job.model.method == "gmm"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DATA + "model:\n  n_neigbors: 5\n", "line 4: model.n_neigbors .* Did you mean n_neighbors"),
        (DATA + "  path: b.csv\n", "line 3: data.path is repeated"),
        (DATA + "label_column: y\n", "line 3: .* Did you mean data.label_column"),
        (DATA + "  labels: {path: b, shet: 1}\n", "line 3: .* Did you mean sheet"),
        (DATA + "model:\n  method: poison\n", "line 4: .* Did you mean poisson"),
        (DATA + "model:\n  n_neighbors: 0\n", "line 4: model.n_neighbors is 0"),
        (DATA + "\tlabels: b\n", "line 3: .* not tabs"),
        (DATA + "---\n" + DATA, "second document"),
        ("data:\n  label_column: y\n", "line 1: data needs either"),
        ("model: {}\n", "data is missing"),
        ("", "is a mapping"),
        ("a: &a [*a]\n", "line 1"),
        pytest.param(BOMB, r"line \d+: .* limit of 50,000", id="aliases"),
        pytest.param("a: " + "[" * 100_000, "line 1: .* nested deeper", id="nesting"),
        pytest.param("#" * 300_000, "at most 262,144 bytes", id="size"),
    ],
)
def test_errors_name_the_line_and_the_key(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


def test_the_schema_follows_the_estimators():
    assert json_schema()["$defs"]["LabelSpreading"]["properties"]["n_neighbors"]["minimum"] == 1


def test_the_reference_is_current():
    page = (Path(__file__).parents[2] / "docs/jobs.md").read_text(encoding="utf-8")
    assert page == with_reference(page), "run: python -m sslgraph.jobs.reference docs/jobs.md"
