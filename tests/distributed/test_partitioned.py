"""Dask arrays with no cluster, where the same tasks run on Dask's threads."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

import sslgraph
from sslgraph import InputError
from sslgraph.core.executor import map_rows
from sslgraph.core.features import check_features
from sslgraph.io.projection import Projection
from sslgraph.linalg.product_views import ScaledProducts, products_of

da = pytest.importorskip("dask.array")
X = np.random.default_rng(0).normal(size=(1500, 6)).astype(np.float32)


@pytest.mark.parametrize("chunks", [(200, -1), (7, 2), (1500, 6), ((1, 0, 1199, 300), 6)])
def test_rows_come_back_from_any_chunks(chunks):
    parts, rows = check_features(da.from_array(np.asfortranarray(X), chunks)), np.array([1499, 3, 3, 700, -2])
    for index in rows, rows[:0], slice(5, 900, 7), X[:, 0] > 1, 12:
        np.testing.assert_array_equal(parts[index], X[index])
    sums = map_rows(lambda block, own, shift: block.sum(axis=1) + own + shift, parts, 64, 1, along=[X[:, 0]])
    np.testing.assert_allclose(np.concatenate(sums), X.sum(axis=1) + X[:, 0] + 1, atol=1e-5)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(parts))[rows], X[rows])
    with pytest.raises(IndexError):
        parts[np.array([1500])]


def test_unknown_chunks_and_small_integers():
    pixels = da.from_array((X * 10).astype(np.int8), 300)
    parts = check_features(pixels[pixels[:, 0] > 0])
    assert parts.dtype == np.float32
    np.testing.assert_array_equal(parts[:], (X * 10).astype(np.int8)[X[:, 0] >= 0.1])


def test_bad_arrays_are_refused_by_name():
    holed, y = X.copy(), np.where(np.arange(1500) < 20, np.arange(1500) % 2, -1)
    holed[1234, 4] = np.nan
    with pytest.raises(InputError, match="NaN at row 1234, column 4"):
        sslgraph.knn(da.from_array(holed, 200))
    with pytest.raises(InputError, match=r"shape \(1500,\)"):
        sslgraph.knn(da.from_array(X[:, 0], 200))
    with pytest.raises(InputError, match="dense NumPy chunks"):
        sslgraph.knn(da.from_array(X, 200).map_blocks(sp.csr_matrix))
    with pytest.raises(InputError, match="euclidean or cosine"):
        sslgraph.knn(da.from_array(X, 200), metric="manhattan")
    with pytest.raises(InputError, match=r"Negative values.*row 0, column 1"):
        sslgraph.SemiSupervisedNB().fit(da.from_array(X, 200), y)
    for parameter in "affinity", "metric":
        with pytest.raises(InputError, match="Dask"):
            sslgraph.LabelPropagation(**{parameter: "precomputed"}).fit(da.ones((1500, 1500)), y)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("engine", "least"), [("exact", 1), ("cells", 0.8)])
def test_neighbors_match_all_pairs(metric, engine, least):
    rows = np.random.default_rng(1).normal(size=(3000, 5))
    rows[50:60] = rows[0]
    ids, distances = sslgraph.knn(da.from_array(rows, 400), 8, metric=metric, engine=engine, recall=0.8)
    every = cdist(rows, rows, metric)
    np.fill_diagonal(every, np.inf)
    np.testing.assert_allclose(distances, np.take_along_axis(every, ids, axis=1), atol=1e-9)
    assert np.mean(distances <= np.sort(every)[:, 7:8] + 1e-9) >= least
    assert (np.diff(np.sort(ids)) > 0).all()
    np.testing.assert_array_equal(distances, sslgraph.knn(rows, 8, metric=metric, engine=engine, recall=0.8)[1])


@pytest.mark.parametrize(("n_rows", "n_columns", "k"), [(2, 5, 10), (9, 5, 10), (900, 2, 3), (1500, 6, 300)])
def test_few_rows_few_columns_and_many_neighbors(n_rows, n_columns, k):
    rows = X[:n_rows, :n_columns]
    found = sslgraph.knn(da.from_array(rows, 100), k, engine="auto" if k < 300 else "cells", recall=0.1)
    np.testing.assert_array_equal(found[1], sslgraph.knn(rows, k, engine="auto" if k < 300 else "cells", recall=0.1)[1])


def test_short_lists_are_refilled():
    from sslgraph.linalg.groups import Groups
    from sslgraph.neighbors.cells import CellIndex
    from sslgraph.neighbors.partition import Partition, as_centers
    from sslgraph.neighbors.points import Points

    points, rows = Points.of(check_features(da.from_array(X, 200)), "euclidean"), np.arange(1500, dtype=np.int32)
    cells = Partition(as_centers(points.scaled(rows[::3])), Groups(rows, np.arange(0, 1501, 3)))
    distances = CellIndex(points, rows, cells, 1).neighbors(5)[1]
    np.testing.assert_allclose(distances, np.sort(cdist(X, X))[:, 1:6], rtol=1e-5)


def test_products_match_numpy(monkeypatch):
    monkeypatch.setattr("sslgraph.core.partitioned.GATHER_BYTES", 0)
    rng = np.random.default_rng(0)
    rows, factors = rng.permutation(1500)[:900], rng.random(6)
    block, shift, weights = rng.random((6, 4)), rng.random(4), rng.random((900, 4))
    products = ScaledProducts(products_of(check_features(da.from_array(X, 200))), factors).take(rows)
    A = np.c_[X[rows] * factors, np.ones(900)]
    np.testing.assert_allclose(products.times(block, shift), outputs := A @ np.r_[block, [shift]])
    np.testing.assert_allclose(products.transposed_times(weights), A.T @ weights)
    for own in weights, weights, weights * 2:
        np.testing.assert_allclose(products.gram_times(block, shift, own), A.T @ (own * outputs))


def test_projection_maps_over_parts():
    step = Projection(n_axes=3, unit_rows=True)
    np.testing.assert_allclose(step.fit_transform(da.from_array(X, 200))[:], step.fit_transform(X), atol=1e-5)


def test_a_far_cluster_gets_its_nearest_class():
    rng = np.random.default_rng(0)
    centers = np.repeat([[0], [40], [100]], 2000, axis=0)
    rows, y = rng.normal(size=(6000, 5)) + centers, np.full(6000, -1)
    y[[0, 2000]] = 0, 1
    with pytest.warns(sslgraph.DataWarning, match="No label reaches 2000"):
        model = sslgraph.LabelPropagation(engine="cells").fit(da.from_array(rows, 750), y)
    np.testing.assert_array_equal(model.transduction_, np.repeat([0, 1, 1], 2000))
