import numpy as np
import pytest

from sslgraph.linalg.cg import ConjugateGradient


def plain_step(A):
    def step(residual, z, image):
        z[:] = residual
        image[:] = A @ z

    return step


@pytest.mark.parametrize(("dtype", "goal"), [(np.float32, 1e-4), (np.float64, 1e-10)])
def test_each_column_matches_a_dense_solve(dtype, goal):
    rng = np.random.default_rng(0)
    root = rng.normal(size=(200, 40))
    A, B = root.T @ root, rng.normal(size=(40, 3)) * [1, 0, 5]
    cg = ConjugateGradient(40, 3, dtype)
    for _ in range(2):  # the buffers serve a second solve
        cg.residual[:, :3] = B
        assert cg.solve(plain_step(A), goal, 100) < 40
        np.testing.assert_allclose(cg.solution[:, :3], np.linalg.solve(A, B), atol=goal)


def test_a_column_that_is_done_stops_moving():
    A = np.diag(np.arange(1.0, 31))
    cg = ConjugateGradient(30, 2, np.float64)
    cg.residual[:, :2] = 1
    cg.solve(plain_step(A), np.array([1.0, 1e-9]), 100)
    loose, tight = np.linalg.norm(1 - A @ cg.solution[:, :2], axis=0)
    assert 0.1 < loose <= 1
    assert tight <= 1e-9
