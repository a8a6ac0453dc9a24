"""pynndescent."""

from typing import Any

import numpy as np


def neighbors(X: Any, k: int, width: int, metric: str = "euclidean") -> tuple[np.ndarray, np.ndarray]:
    """Each row's k nearest others, from lists of `width`. Its recall is set by that width."""
    from pynndescent import NNDescent

    indices, distances = NNDescent(X, metric=metric, n_neighbors=width, random_state=0, low_memory=False).neighbor_graph
    others = np.argsort(indices[:, : k + 1] == np.arange(len(indices))[:, None], axis=1, kind="stable")[:, :k]
    return np.take_along_axis(indices, others, axis=1), np.take_along_axis(distances, others, axis=1)
