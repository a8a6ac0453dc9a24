"""What a user of scikit-learn would fit in place of the mixtures. In `y`, -1 marks an unlabeled row."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import logsumexp
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.mixture import GaussianMixture
from sklearn.naive_bayes import MultinomialNB


def gaussian_mixture(X: np.ndarray, y: np.ndarray, covariance_type: str = "full", **options: Any) -> GaussianMixture:
    """Not yet fitted, and started from the labeled means. A complete start spares it its k-means."""
    labeled = y >= 0
    means = np.array([X[y == code].mean(axis=0) for code in range(y.max() + 1)])
    n_classes, d = means.shape
    variance = (X[labeled] - means[y[labeled]]).var()
    shape = {"full": (n_classes, d, d), "tied": (d, d), "diag": (n_classes, d), "spherical": (n_classes,)}
    unit = np.eye(d) if covariance_type in ("full", "tied") else 1
    return GaussianMixture(
        n_classes,
        covariance_type=covariance_type,
        weights_init=np.full(n_classes, 1 / n_classes, X.dtype),
        means_init=means,
        precisions_init=np.full(shape[covariance_type], unit / variance, X.dtype),
        **{"reg_covar": 1e-3 * float(variance)} | options,  # with its default, float32 fails on correlated columns
    )


def gaussian_em(X: Any, y: np.ndarray, covariance_type: str = "tied") -> np.ndarray:
    """It takes dense rows only."""
    X = X.toarray() if sp.issparse(X) else X
    return gaussian_mixture(X, y, covariance_type).fit_predict(X)


def shrunk_lda(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    model = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
    return model.fit(X[y >= 0].astype(np.float64), y[y >= 0]).predict(X)


def naive_bayes(X: Any, y: np.ndarray) -> np.ndarray:
    return MultinomialNB(alpha=0.01).fit(X[y >= 0], y[y >= 0]).predict(X)


def naive_bayes_em(X: Any, y: np.ndarray, tol: float = 1e-3, max_iter: int = 100) -> np.ndarray:
    """`fit` takes no soft labels, so each step sets the model's tables itself."""
    labeled = np.flatnonzero(y >= 0)
    model, before = MultinomialNB(alpha=0.01).fit(X[labeled], y[labeled]), -np.inf
    for _ in range(max_iter):
        joint = model.predict_joint_log_proba(X)
        likelihoods = logsumexp(joint, axis=1, keepdims=True)
        if abs(likelihoods.mean() - before) < tol:
            break
        shares, before = np.exp(joint - likelihoods), likelihoods.mean()
        shares[labeled] = y[labeled, None] == model.classes_
        counts = (X.T @ shares).T + model.alpha
        model.feature_log_prob_ = np.log(counts / counts.sum(axis=1, keepdims=True))
        model.class_log_prior_ = np.log(shares.mean(axis=0))
    return joint.argmax(axis=1)
