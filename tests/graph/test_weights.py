import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist

import sslgraph

X = np.random.default_rng(0).normal(size=(120, 6))


def listed(D, k):
    return (np.sort(D, axis=1)[:, [k]] >= D) & ~np.eye(len(D), dtype=bool)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("symmetrize", "combine"), [("union", np.logical_or), ("mutual", np.logical_and)])
def test_a_given_sigma_gives_the_formula(metric, symmetrize, combine):
    D = cdist(X, X, metric)
    W = sslgraph.knn_graph(X, 7, sigma=0.8, symmetrize=symmetrize, metric=metric)
    assert isinstance(W, sp.csr_array)
    assert W.has_canonical_format
    assert (W != W.T).nnz == 0
    np.testing.assert_allclose(W.toarray(), combine(listed(D, 7), listed(D, 7).T) * np.exp(-(D**2) / 1.28), rtol=1e-10)


def test_the_local_bandwidth_is_as_documented():
    D = cdist(X, X)
    ratio = D**2 / np.outer(*[np.sort(D, axis=1)[:, 7]] * 2)
    exponent = 8 * np.where(ratio <= 1, ratio, 2 - 1 / np.maximum(ratio, 1))
    expected = (listed(D, 7) / 2 + listed(D, 7).T / 2) * np.exp(-exponent)
    np.testing.assert_allclose(sslgraph.knn_graph(X, 7).toarray(), expected, rtol=1e-5)


def test_copies_make_no_islands_and_an_outlier_stays_linked():
    W = sslgraph.knn_graph(np.vstack([np.repeat(X, 30, axis=0), X[:1] + 1e9]), 5)
    assert csgraph.connected_components(W)[0] == 1
    assert 1e-8 < W.data.min() <= W.data.max() <= 1


def test_weights_that_underflow_are_no_edges():
    W = sslgraph.knn_graph(np.array([[0.0], [0.1], [1e3]]), 2, sigma=0.1)
    assert W.nnz == 2
    assert W[0, 1] == pytest.approx(np.exp(-0.5))


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_matrix, sp.coo_array])
def test_laplacian_and_energy_of_a_directed_graph_with_loops(layout):
    rng = np.random.default_rng(0)
    given, f = rng.random((30, 30)) * (rng.random((30, 30)) < 0.2), rng.normal(size=(30, 3))
    given[5] = given[:, 5] = 0
    W = np.maximum(given, given.T) * (1 - np.eye(30))
    L = csgraph.laplacian(W)
    np.testing.assert_allclose(sslgraph.laplacian(layout(given)).toarray(), L)
    normalized = sslgraph.laplacian(layout(given), normalized=True)
    np.testing.assert_allclose(normalized.toarray(), csgraph.laplacian(W, normed=True))
    assert sslgraph.energy(layout(given), f[:, 0]) == pytest.approx(f[:, 0] @ L @ f[:, 0])
    assert sslgraph.energy(layout(given), f) == pytest.approx(np.trace(f.T @ L @ f))


def test_one_weak_directed_edge_is_noticed():
    W = 2 * (1 - np.eye(4)) * np.kron(np.eye(2), np.ones((2, 2)))
    W[0, 3] = 1e-12
    assert sslgraph.laplacian(W)[3, 0] == -1e-12


def test_bad_weights_are_refused():
    with pytest.raises(sslgraph.InputError, match=r"negative.*-2 at row 1, column 0"):
        sslgraph.laplacian(np.array([[0, 1], [-2, 0]]))
    with pytest.raises(sslgraph.InputError, match="square"):
        sslgraph.laplacian(np.ones((2, 3)))
