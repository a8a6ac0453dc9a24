import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse import csgraph
from scipy.sparse.linalg import splu
from sklearn.exceptions import ConvergenceWarning

import sslgraph
from sslgraph.linalg.adjacency import Adjacency, components, locality_order


def knn_weights(n, d):
    return sslgraph.knn_graph(np.random.default_rng(0).normal(size=(n, d)))


def path(weights):
    return sp.diags_array([weights, weights], offsets=[1, -1])


def grounded(W, amount=1.0):
    return sp.csc_array(csgraph.laplacian(W) + sp.diags_array(amount * (np.arange(W.shape[0]) == 0)))


def true_residual(A, x, B):
    return (np.linalg.norm(B - A @ x, axis=0) / np.linalg.norm(B, axis=0)).max()


SYSTEMS = {
    "plane": lambda: grounded(knn_weights(2000, 2)),
    "many dimensions": lambda: grounded(knn_weights(600, 30)),
    "tiny weights": lambda: grounded(knn_weights(600, 3) * 1e-60, 1e-60),
    "rising path": lambda: grounded(path(np.geomspace(1, 100, 1000))),
    "star": lambda: grounded(sp.block_array([[None, np.ones((1, 999))], [np.ones((999, 1)), None]], format="csr")),
    "diagonal": lambda: sp.diags_array(np.arange(1.0, 300), format="csc"),
    "one node": lambda: sp.csc_array([[2.0]]),
    "not diagonally dominant": lambda: (
        sslgraph.laplacian(knn_weights(500, 5), normalized=True) + 0.01 * sp.eye_array(500)
    ),
}


@pytest.mark.parametrize("name", SYSTEMS)
def test_matches_a_direct_solver(name):
    A = SYSTEMS[name]()
    B = np.random.default_rng(1).normal(size=(A.shape[0], 3)) * [1, 1e-40, 1e40]
    result = sslgraph.LaplacianSolver(A).solve(B, tol=1e-8)
    expected = splu(sp.csc_array(A)).solve(B)
    assert result.converged
    assert result.n_iter < 80
    assert true_residual(A, result.solution, B) < 2e-8
    assert (np.abs(result.solution - expected) <= 1e-5 * np.abs(expected).max(axis=0)).all()


def test_weights_that_span_more_than_float32():
    rng = np.random.default_rng(0)
    A = grounded(path(np.geomspace(1, 1e-50, 499)))
    B = (A @ rng.normal(size=500))[:, None]
    assert true_residual(A, sslgraph.LaplacianSolver(A).solve(B, tol=1e-10).solution, B) <= 1e-10


def test_one_set_up_serves_any_right_hand_side():
    A = SYSTEMS["many dimensions"]()
    solver, B = sslgraph.LaplacianSolver(A), np.random.default_rng(0).normal(size=(600, 19))
    B[:, 4] = 0
    expected = np.linalg.solve(A.toarray(), B)
    for given, wanted in [(B, expected), (sp.csr_array(B), expected), (B[:, 0], expected[:, 0])]:
        np.testing.assert_allclose(solver.solve(given, tol=1e-10).solution, wanted, atol=1e-4)


def test_a_singular_system_gets_its_least_norm_solution():
    L = sslgraph.laplacian(sp.block_diag([knn_weights(300, 3), knn_weights(200, 8), [[0]]]))
    B = L @ np.random.default_rng(0).normal(size=(501, 2))
    solver = sslgraph.LaplacianSolver(L)
    np.testing.assert_allclose(solver.solve(B, tol=1e-11).solution, np.linalg.pinv(L.toarray()) @ B, atol=1e-6)
    with pytest.raises(sslgraph.InputError, match="no solution"):
        solver.solve(B + 1)


@pytest.mark.parametrize("d", [2, 64])
def test_iterations_stay_nearly_flat(d):
    def iterations(n):
        B = np.random.default_rng(0).normal(size=n)
        return sslgraph.LaplacianSolver(grounded(knn_weights(n, d))).solve(B).n_iter

    assert iterations(32_000) <= iterations(2000) + 8


def test_the_iteration_limit_warns_with_the_true_residual():
    A, B = SYSTEMS["plane"](), np.ones((2000, 1))
    with pytest.warns(ConvergenceWarning, match="after 2 iterations") as caught:
        result = sslgraph.LaplacianSolver(A).solve(B, max_iter=2)
    assert not result.converged
    assert result.residual == pytest.approx(true_residual(A, result.solution, B))
    assert f"{result.residual:.3g}" in str(caught[0].message)


@pytest.mark.parametrize(("A", "message"), [([[2, 1], [1, 2]], "1 at row 0"), ([[2, -1], [0, 2]], "symmetric")])
def test_other_matrices_are_refused(A, message):
    with pytest.raises(sslgraph.InputError, match=message):
        sslgraph.LaplacianSolver(np.array(A))


@pytest.mark.parametrize("degree", [0.3, 0.7, 3])
def test_components_and_order_of_random_graphs(degree):
    half = sp.random_array((3000, 3000), density=degree / 3000, rng=0)
    graph = Adjacency.of((half + half.T).tocsr())
    np.testing.assert_array_equal(components(graph), csgraph.connected_components(half, directed=False)[1])
    np.testing.assert_array_equal(np.sort(locality_order(graph)), np.arange(3000))
