"""scikit-learn's and GraphLearning's own label propagation."""

from typing import Any

import numpy as np
import scipy.sparse as sp


def sklearn_spreading(X: Any, y: np.ndarray) -> np.ndarray:
    """Its default alpha of 0.2 and 30 iterations would leave most rows without a label."""
    from sklearn.semi_supervised import LabelSpreading

    return LabelSpreading(kernel="knn", n_neighbors=10, alpha=0.99, max_iter=1000, n_jobs=-1).fit(X, y).transduction_


def graphlearning_harmonic(W: sp.csr_array, y: np.ndarray) -> np.ndarray:
    import graphlearning

    labeled = np.flatnonzero(y >= 0)
    return graphlearning.ssl.laplace(sp.csr_matrix(W)).fit(labeled, y[labeled])
