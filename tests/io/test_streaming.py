"""Large Parquet files and maps are read in pieces, with the results of reading them whole."""

import tracemalloc
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp

import sslgraph
from sslgraph import InputError
from sslgraph.core.features import check_features
from sslgraph.core.mapped import file_map, release_pages
from sslgraph.io import parquet
from sslgraph.io.dataset import load_dataset
from sslgraph.io.features import TableFeatures
from sslgraph.io.options import DataOptions

N = 3000


def table(text):
    rng = np.random.default_rng(0)
    columns = {
        "id": rng.permutation(N),
        "size": pa.array(rng.normal(size=N), mask=rng.random(N) < 0.1),
        "count": rng.integers(0, 9, N),
        "rare": np.arange(N) == 2999,
        "day": [f"{1 + (row > 2500) * 20 + row % 5:02}/0{1 + row % 7}/2024" for row in range(N)],
        "shop": pa.array(rng.choice(["north", "south"], N)).dictionary_encode(),
        "vector": rng.random((N, 5)).tolist(),
        "label": [("a", "b")[row % 2] if row % 7 == 0 else None for row in range(N)],
    }
    if text:
        columns["note"] = [" ".join(rng.choice([f"word{letter}" for letter in "abcdefghij"], 6)) for _ in range(N)]
    return pa.table(columns)


@pytest.fixture
def stream(monkeypatch):
    def begin():
        monkeypatch.setattr(parquet, "LOADED_VALUES", 0)
        monkeypatch.setattr(parquet, "_BATCH_VALUES", 4000)

    return begin


def features(path, counts=False):
    data = load_dataset(DataOptions(path=path, label_column="label"))
    step = TableFeatures(counts=counts)
    X = step.fit_transform(data.features, data.y)
    return data, step, X.toarray() if sp.issparse(X) else X


@pytest.mark.parametrize(("text", "counts", "folder"), [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)])
def test_batches_give_the_same_features(tmp_path, stream, text, counts, folder):
    path = tmp_path / "rows.parquet"
    if folder:
        pq.write_to_dataset(table(text), path, partition_cols=["shop"])
    else:
        pq.write_table(table(text), path, row_group_size=1100)
    whole, whole_step, expected = features(path, counts)
    stream()
    data, step, X = features(path, counts)
    assert isinstance(data.features, parquet.ParquetTable)
    assert "cells" not in vars(data.features) | vars(data.rows.content)
    assert step.report_ == whole_step.report_
    assert data.rows.ids.equals(whole.rows.ids)
    np.testing.assert_array_equal(data.y, whole.y)
    np.testing.assert_array_equal(X, expected)
    pytest.importorskip("dask.array")
    parts = step.transform_on_workers(data.features)
    np.testing.assert_array_equal(parts.toarray() if text else parts[:], expected)


def test_a_bad_row_in_a_later_batch_can_be_found(tmp_path, stream):
    vectors = np.random.default_rng(0).random((N, 3)).tolist()
    pq.write_table(pa.table({"v": vectors, "label": table(False)["label"]}), tmp_path / "good.parquet")
    vectors[2010] = [1.0]
    pq.write_table(pa.table({"v": vectors}), tmp_path / "bad.parquet")
    stream()
    step = features(tmp_path / "good.parquet")[1]
    with pytest.raises(InputError, match=r"Counting from row 1,3\d\d.*row 67\d has 1"):
        step.transform(parquet.read_parquet(tmp_path / "bad.parquet"))


@pytest.mark.parametrize(("dtype", "order"), [("uint8", "C"), ("float16", "C"), ("float32", "F"), (">f8", "C")])
def test_a_map_of_another_type_is_converted_on_disk(tmp_path, monkeypatch, dtype, order):
    monkeypatch.setattr("sslgraph.core.features._SPOOLED_VALUES", 0)
    monkeypatch.setattr("sslgraph.core.mapped._BLOCK_VALUES", 1000)
    values = np.random.default_rng(0).integers(0, 200, (700, 9)).astype(dtype, order=order)
    np.save(tmp_path / "X.npy", values)
    X = check_features(np.load(tmp_path / "X.npy", mmap_mode="r"))
    assert file_map(X) is not None
    assert X.flags.c_contiguous
    np.testing.assert_array_equal(X, values)


def test_a_private_maps_changes_are_never_dropped(tmp_path):
    np.save(tmp_path / "X.npy", np.zeros((2000, 4), np.float32))
    X = np.load(tmp_path / "X.npy", mmap_mode="c")
    X += 1
    release_pages(check_features(X))
    assert (X == 1).all()


@pytest.mark.parametrize("name", ["LabelPropagation", "SemiSupervisedGMM", "SemiSupervisedNB", "TransductiveSVM"])
def test_no_pipeline_copies_a_map(tmp_path, name):
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 2, 40_000)
    X = np.abs((rng.normal(size=(40_000, 4)) + truth[:, None]).astype("f") @ rng.random((4, 512), np.float32))
    X[:, 0] *= 1000  # the SVM rescales such a column,
    X[-1] *= 1e4  # and leaves out such a row
    np.save(tmp_path / "X.npy", X)
    X, y = np.load(tmp_path / "X.npy", mmap_mode="r"), np.where(np.arange(40_000) < 200, truth, -1)
    model = getattr(sslgraph, name)(n_jobs=1, **{"covariance_type": "diag"} if name.endswith("GMM") else {})
    with warnings.catch_warnings(action="ignore", category=sslgraph.DataWarning):
        model.fit(X[:13_000], y[:13_000])  # compiling allocates too
        tracemalloc.start()
        try:
            model.fit(X, y)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < X.nbytes / 2
