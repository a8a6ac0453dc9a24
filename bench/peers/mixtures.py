"""What a user of scikit-learn would fit in place of the mixtures."""

from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.mixture import GaussianMixture
from sklearn.naive_bayes import MultinomialNB


def gaussian_mixture(X: np.ndarray, y: np.ndarray, covariance_type: str = "full", **options: Any) -> GaussianMixture:
    """Not yet fitted, and started from the labeled means. A complete start spares it its k-means."""
    labeled = y >= 0
    means = np.array([X[y == code].mean(axis=0) for code in range(y.max() + 1)])
    n_classes, n_columns = means.shape
    precision = 1 / (X[labeled] - means[y[labeled]]).var()
    unit = np.eye(n_columns) if covariance_type == "full" else np.ones(n_columns)
    return GaussianMixture(
        n_classes,
        covariance_type=covariance_type,
        weights_init=np.full(n_classes, 1 / n_classes, X.dtype),
        means_init=means,
        precisions_init=np.array([precision * unit] * n_classes, dtype=X.dtype),
        **options,
    )


def shrunk_lda(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    model = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
    return model.fit(X[y >= 0].astype(np.float64), y[y >= 0]).predict(X)


def naive_bayes(X: Any, y: np.ndarray) -> np.ndarray:
    return MultinomialNB(alpha=0.01).fit(X[y >= 0], y[y >= 0]).predict(X)
