import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import linprog

from sslgraph.core.executor import threads
from sslgraph.learning.quota import apportion, assign


def best_total(scores, lower, upper):
    n_rows, n_classes = scores.shape
    sizes = sp.kron(np.ones((1, n_rows)), sp.eye(n_classes))
    once = sp.kron(sp.eye(n_rows), np.ones((1, n_classes)))
    return -linprog(-scores.ravel(), sp.vstack([sizes, -sizes]), np.r_[upper, -lower], once, np.ones(n_rows)).fun


def assert_certified(result, scores, lower, upper):
    """Feasibility and complementary slackness, which together prove optimality."""
    counts = np.bincount(result.labels, minlength=scores.shape[1])
    assert (lower <= counts).all()
    assert (counts <= upper).all()
    shifted = scores + result.offsets
    np.testing.assert_allclose(shifted[np.arange(len(scores)), result.labels], shifted.max(axis=1), atol=1e-9)
    assert (counts == lower)[result.offsets > 1e-9].all()
    assert (counts == upper)[result.offsets < -1e-9].all()


@pytest.mark.parametrize("seed", range(40))
def test_matches_a_linear_program(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_classes = rng.integers(1, 80), rng.integers(2, 7)
    scores = rng.normal(size=(n_rows, n_classes)) + rng.normal(size=n_classes)
    if seed % 3 == 0:
        scores = scores.round()
    counts = apportion(rng.random(n_classes), n_rows)
    slack = rng.integers(0, 5, (2, n_classes)) * (seed % 2)
    lower, upper = np.maximum(counts - slack[0], 0), counts + slack[1]
    for offsets in (None, rng.normal(size=n_classes)):
        result = assign(scores, lower, upper, offsets)
        assert_certified(result, scores, lower, upper)
        assert scores[np.arange(n_rows), result.labels].sum() == pytest.approx(best_total(scores, lower, upper))


@pytest.mark.parametrize("kind", ["smooth", "separated", "ties", "all equal"])
@pytest.mark.parametrize("slack", [0, 500])
def test_large_problems_are_solved_exactly_on_any_thread_count(kind, slack):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(60_000, 5))
    scores[np.arange(len(scores)), rng.integers(0, 5, len(scores))] += 30 * (kind == "separated")
    scores = {"ties": scores.round(), "all equal": 0 * scores}.get(kind, scores).astype(np.float32)
    counts = apportion(np.array([20, 1, 3, 2, 1]), len(scores))
    result = assign(scores, counts - slack, counts + slack)
    assert_certified(result, scores, counts - slack, counts + slack)
    with threads(1):
        np.testing.assert_array_equal(assign(scores, counts - slack, counts + slack).labels, result.labels)


def test_loose_bounds_leave_the_argmax():
    scores = np.random.default_rng(0).normal(size=(50, 3))
    result = assign(scores, np.zeros(3), np.full(3, 50))
    np.testing.assert_array_equal(result.labels, scores.argmax(axis=1))
    assert not result.offsets.any()


@pytest.mark.parametrize(("lower", "upper"), [([3, 3], [5, 5]), ([0, 0], [2, 2]), ([3, 0], [2, 5])])
def test_impossible_bounds_are_refused(lower, upper):
    with pytest.raises(ValueError, match="No assignment"):
        assign(np.zeros((5, 2)), lower, upper)


def test_apportion_gives_spare_rows_to_the_largest_remainders():
    assert apportion(np.array([0.46, 0.27, 0.27]), 10).tolist() == [4, 3, 3]


def test_few_rows_of_many_classes_from_stale_offsets():
    scores = np.random.default_rng(0).random((3, 300))
    labels = assign(scores, np.zeros(300), np.full(300, 3), -np.ones(300)).labels
    np.testing.assert_array_equal(labels, scores.argmax(axis=1))
