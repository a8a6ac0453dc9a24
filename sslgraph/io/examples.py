"""Data that needs no download."""

import numpy as np


def make_example(name: str | None, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Features and classes. `digits` is scikit-learn's copy of Alpaydin and Kaynak's 1,797 handwritten digits."""
    from sklearn import datasets

    if name == "digits":
        X, classes = datasets.load_digits(return_X_y=True)
    elif name == "moons":
        X, classes = datasets.make_moons(n_rows, noise=0.1, random_state=0)
    else:
        X, classes = datasets.make_blobs(n_rows, 16, centers=10, cluster_std=4, random_state=0)
    return X.astype(np.float32), classes
