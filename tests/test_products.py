import numpy as np
import pytest
import scipy.sparse as sp

from sslgraph.core.executor import threads
from sslgraph.linalg.products import FeatureProducts, padded_width


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n_columns", [1, 4, 33, 36])
@pytest.mark.parametrize("n_rows", [0, 1, 6, 40_003])
def test_products_match_numpy_on_any_thread_count(layout, n_columns, n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows + 3, 37)) * (rng.random((n_rows + 3, 37)) < 0.6)
    X[1] = 0
    rows = rng.permutation(len(X))[:n_rows]
    products, with_ones = FeatureProducts(layout(X)).take(rows), np.c_[X[rows], np.ones(n_rows)]
    block, weights = rng.normal(size=(38, n_columns)), rng.random((n_rows, n_columns))

    np.testing.assert_allclose(products.times(block[:-1], block[-1]), with_ones @ block, atol=1e-12)
    np.testing.assert_allclose(products.transposed_times(weights), with_ones.T @ weights, atol=1e-9)
    if n_columns != padded_width(n_columns):
        return
    gram = products.gram_times(block[:-1], block[-1], weights)
    np.testing.assert_allclose(gram, with_ones.T @ (weights * (with_ones @ block)), atol=1e-8)
    with threads(1):
        np.testing.assert_array_equal(products.gram_times(block[:-1], block[-1], weights), gram)
