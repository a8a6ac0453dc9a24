"""EM against plain numpy and scikit-learn, and minibatches against full passes."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal
from sklearn.exceptions import ConvergenceWarning
from sklearn.naive_bayes import MultinomialNB

from sslgraph.mixture.dense_kernels import moments, round_up, scatters, squared_distances
from sslgraph.mixture.estimators import SemiSupervisedGMM, SemiSupervisedNB

KINDS = ["full", "tied", "diag", "spherical"]


def gaussians(n_rows=600, d=5, labels=15, seed=0):
    """Three overlapping classes, sorted by class."""
    rng = np.random.default_rng(seed)
    truth = np.arange(n_rows) * 3 // n_rows
    roots = np.eye(d) + 0.6 * rng.standard_normal((3, d, d)) / np.sqrt(d)
    X = np.einsum("ij,ijk->ik", rng.standard_normal((n_rows, d)), roots[truth]) + 2.5 * np.eye(d)[truth]
    return X, np.where(np.arange(n_rows) % (n_rows // 3) < labels, truth, -1), truth


def counts(n_rows=300, d=40, seed=0):
    rng = np.random.default_rng(seed)
    truth = np.arange(n_rows) % 3
    X = rng.multinomial(rng.integers(3, 12, n_rows), rng.dirichlet(np.full(d, 0.5), 3)[truth])
    return X.astype(float), np.where(np.arange(n_rows) < 15, truth, -1)


def oracle_em(X, y, weight, n_steps, log_densities_from):
    """The mixture weights, what `log_densities_from` last gave, and the objective before each step."""
    labeled, history = y >= 0, []
    shares = (y[:, None] == np.arange(3)).astype(float)
    for _ in range(n_steps + 1):
        weights = shares.sum(axis=0) / shares.sum()
        log_densities, *parameters = log_densities_from(shares)
        joint = log_densities + np.log(weights)
        shares[~labeled] = weight * softmax(joint[~labeled], axis=1)
        objective = joint[labeled, y[labeled]].sum() + weight * logsumexp(joint[~labeled], axis=1).sum()
        history.append(objective / shares.sum())
    return weights, [log_densities, *parameters], history[:-1]


def fit_steps(model, X, y):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        return model.set_params(tol=0, batch_size=None).fit(X, y)


@pytest.mark.parametrize("weight", [1, 0.1])
@pytest.mark.parametrize("kind", KINDS)
def test_gaussians_match_numpy(kind, weight):
    X, y, _ = gaussians()

    def log_densities_from(shares):
        means = shares.T @ X / shares.sum(axis=0)[:, None]
        full = np.array([np.cov(X.T, aweights=column, bias=True) for column in shares.T])
        tied, diag = np.average(full, axis=0, weights=shares.sum(axis=0)), full.diagonal(axis1=1, axis2=2)
        covariances = {"full": full, "tied": tied, "diag": diag, "spherical": diag.mean(axis=1)}[kind]
        each = [tied] * 3 if kind == "tied" else covariances
        densities = [multivariate_normal(*pair).logpdf(X) for pair in zip(means, each, strict=True)]
        return np.transpose(densities), means, covariances

    weights, (log_densities, means, covariances), history = oracle_em(X, y, weight, 6, log_densities_from)
    model = fit_steps(SemiSupervisedGMM(covariance_type=kind, unlabeled_weight=weight, shrinkage=0, max_iter=6), X, y)
    joint = log_densities + np.log(weights)
    np.testing.assert_allclose(model.weights_, weights, atol=1e-6)
    np.testing.assert_allclose(model.means_, means, atol=1e-6)
    np.testing.assert_allclose(model.covariances_, covariances, atol=1e-6, strict=True)
    np.testing.assert_allclose(model.history_, history, atol=1e-6)
    np.testing.assert_allclose(model.score_samples(X), logsumexp(joint, axis=1), atol=1e-5)
    np.testing.assert_allclose(model.set_params(calibrate=False).predict_proba(X), softmax(joint, axis=1), atol=1e-5)
    assert not model.summary()["converged"]


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("row_total", [None, 10])
def test_multinomials_match_scikit_learn(layout, row_total):
    X, y = counts()
    scaled = X if row_total is None else row_total * X / X.sum(axis=1, keepdims=True)

    def log_densities_from(shares):
        peer = MultinomialNB(alpha=0.5).fit(np.tile(scaled, (3, 1)), np.arange(3).repeat(len(X)), shares.T.ravel())
        return scaled @ peer.feature_log_prob_.T, peer.feature_log_prob_

    weights, (log_densities, table), _ = oracle_em(X, y, 0.5, 4, log_densities_from)
    model = fit_steps(SemiSupervisedNB(alpha=0.5, row_total=row_total, unlabeled_weight=0.5, max_iter=4), layout(X), y)
    np.testing.assert_allclose(model.feature_log_prob_, table)
    np.testing.assert_allclose(model.score_samples(layout(X)), logsumexp(log_densities + np.log(weights), axis=1))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", [*KINDS, "low_rank", "counts"])
def test_the_objective_never_falls(kind, seed):
    options = {"unlabeled_weight": [1, 0.3, 0.02][seed], "components_per_class": seed + 1, "max_iter": 12}
    options["class_prior"] = [1, 2, 3] if seed == 1 else None
    if kind == "counts":
        model = fit_steps(SemiSupervisedNB(row_total=15, **options), *counts(seed=seed))
    else:
        X, y, _ = gaussians(labels=4, seed=seed)
        model = fit_steps(SemiSupervisedGMM(covariance_type=kind, **options), np.c_[X, np.ones(len(X))], y)
    assert np.diff(model.history_).min() > -1e-10
    assert model.history_[-1] > model.history_[0]


def test_minibatches_of_a_sorted_file_reach_the_full_batch_fit_within_one_pass():
    X, y, _ = gaussians(600_000, d=3)
    options = {"covariance_type": "full", "unlabeled_weight": 1}
    stepwise = SemiSupervisedGMM(**options).fit(X, y)
    full = SemiSupervisedGMM(batch_size=None, **options).fit(X, y)
    assert stepwise.converged_
    assert stepwise.n_passes_ < 1 < full.n_passes_
    assert np.mean(stepwise.transduction_ == full.transduction_) > 0.98
    assert stepwise.score_samples(X).mean() > full.score_samples(X).mean() - 2e-3


@pytest.mark.parametrize("batch_size", [1, 32, 500])
def test_small_batches_grow_until_the_fit_is_good(batch_size):
    X, y, _ = gaussians(3000)
    options = {"covariance_type": "tied", "unlabeled_weight": 1}
    small = SemiSupervisedGMM(batch_size=batch_size, **options).fit(X, y)
    assert small.score_samples(X).mean() > SemiSupervisedGMM(**options).fit(X, y).score_samples(X).mean() - 0.02


def test_low_rank_is_the_tied_model_of_the_labels():
    X, y, _ = gaussians(150, d=60, labels=8)
    tied, low_rank = (
        SemiSupervisedGMM(covariance_type=kind, unlabeled_weight=0).fit(X, y) for kind in ("tied", "low_rank")
    )
    np.testing.assert_allclose(low_rank.covariances_, tied.covariances_, atol=1e-9)
    np.testing.assert_allclose(low_rank.score_samples(X), tied.score_samples(X))


@pytest.mark.parametrize(("n_rows", "d"), [(1, 1), (33, 3), (130, 17), (64, 32)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_kernels_at_awkward_sizes(n_rows, d, dtype):
    rng = np.random.default_rng(d)
    X, origin = rng.standard_normal((n_rows, d)).astype(dtype), rng.standard_normal(d)
    X.flags.writeable = False
    weights, Z = rng.standard_normal((n_rows, 2)).clip(0), X - origin
    np.testing.assert_allclose(moments(X, origin, weights), [weights.T @ Z, weights.T @ Z**2], atol=1e-10)
    expected = np.einsum("nk,ni,nj->kij", weights, Z, Z)
    np.testing.assert_allclose(np.tril(scatters(X, origin, weights)), np.tril(expected), atol=1e-10)

    factors = np.zeros((2, round_up(d, 4), round_up(d, 4)), dtype)
    factors[:, :d, :d] = np.tril(rng.standard_normal((2, d, d)))
    scales, shifts = rng.standard_normal((2, 2, d)).astype(dtype)
    expected = np.square(np.einsum("kij,nj->nki", factors[:, :d, :d], Z) * scales - shifts).sum(axis=2)
    np.testing.assert_allclose(squared_distances(X, origin, factors, scales, shifts), expected, rtol=1e-4)
