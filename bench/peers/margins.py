"""What a user of scikit-learn would fit in place of the transductive SVM. In `y`, -1 marks an unlabeled row."""

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.svm import LinearSVC


class _SoftSVC(LinearSVC):
    """Self-training needs probabilities. These cost nothing, where calibration would take several more fits."""

    def predict_proba(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        return softmax(3 * (np.outer(scores, [-0.5, 0.5]) if scores.ndim == 1 else scores), axis=1)


def self_training(X: Any, y: np.ndarray) -> np.ndarray:
    """Ten rounds, each of which labels the surest tenth. A fixed threshold would often take no row at all."""
    model = SelfTrainingClassifier(_SoftSVC(), criterion="k_best", k_best=max(np.count_nonzero(y < 0) // 10, 1))
    return model.fit(X, y).predict(X)


def linear_svm(X: Any, y: np.ndarray) -> np.ndarray:
    """Fitted to the labeled rows alone. Given every true label, it is the unit of the SVM's time."""
    return LinearSVC().fit(X[y >= 0], y[y >= 0]).predict(X)
