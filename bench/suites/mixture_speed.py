"""The Gaussian mixture's speed beside scikit-learn's, and its memory."""

import tracemalloc
import warnings
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from bench.datasets import accuracy, hide, load, per_class
from bench.harness import Row, selected, timed
from bench.peers.mixtures import gaussian_mixture
from sslgraph.mixture.estimators import SemiSupervisedGMM

_WARM_UP_ROWS = 20_000


def gaussians(n_rows: int, separation: float = 0.4, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Ten overlapping Gaussians in 64 dimensions, each with a random full covariance near the identity."""
    rng = np.random.default_rng(seed)
    means = (separation * rng.standard_normal((10, 64))).astype(np.float32)
    roots = (np.eye(64) + 0.03 * rng.standard_normal((10, 64, 64))).astype(np.float32)
    truth, X = rng.integers(0, 10, n_rows), rng.standard_normal((n_rows, 64), dtype=np.float32)
    for code in range(10):
        X[truth == code] = X[truth == code] @ roots[code] + means[code]
    return X, truth


def whole_fit(separation: float) -> Row:
    X, truth = gaussians(1_000_000, separation)
    labeled = per_class(truth, 10)
    y = hide(truth, labeled)
    _warm_up(X, truth, "full")
    model, seconds = timed(lambda: SemiSupervisedGMM().fit(X, y), repeats=2)
    peer = gaussian_mixture(X, y)
    predicted, peer_seconds = timed(lambda: peer.fit_predict(X))
    return _ratio(seconds, peer_seconds) | {
        "accuracy": f"{accuracy(model.transduction_, truth, labeled):.2f}",
        "peer accuracy": f"{accuracy(predicted, truth, labeled):.2f}",
        "note": f"chose {model.covariance_type_}, weight {model.unlabeled_weight_:.3g}; "
        f"{model.n_passes_:.1f} passes against {peer.n_iter_}",
    }


def one_pass(covariance_type: str) -> Row:
    """The cost of a pass is what further steps add to a fit of one step."""
    X, truth = load("fashion1m")
    y = hide(truth, per_class(truth, 100))
    _warm_up(X, truth, covariance_type)

    def ours(max_iter: int) -> float:
        options = {"unlabeled_weight": 1, "batch_size": None, "tol": 0, "max_iter": max_iter}
        return timed(lambda: SemiSupervisedGMM(covariance_type=covariance_type, **options).fit(X, y), repeats=2)[1]

    def theirs(max_iter: int) -> float:
        peer = gaussian_mixture(X, y, covariance_type, tol=0, max_iter=max_iter)
        return timed(lambda: peer.fit(X))[1]

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        first, peer_first = ours(1), theirs(1)
        row = _ratio((ours(4) - first) / 3, (theirs(4) - peer_first) / 3)
    return row | {"note": f"a whole fit of one step: {first:.2f} s against {peer_first:.2f} s"}


def memory(n_rows: int) -> Row:
    """The peak of all allocations during a fit to a memory map, less the fitted attributes that have a row each."""
    part, truth = gaussians(min(n_rows, 1_000_000))
    _warm_up(part, truth, "full")
    y = hide(np.resize(truth, n_rows), per_class(truth, 10))
    with TemporaryDirectory() as folder:
        path = Path(folder) / "X.npy"
        stored = np.lib.format.open_memmap(path, "w+", part.dtype, (n_rows, part.shape[1]))
        stored.reshape(-1, *part.shape)[:] = part
        stored.flush()
        tracemalloc.start()
        model = SemiSupervisedGMM().fit(np.load(path, mmap_mode="r"), y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    output = sum(value.nbytes for value in vars(model).values() if getattr(value, "shape", ())[:1] == (n_rows,))
    return {"note": f"{(peak - output) / 1e6:.0f} MB beyond {output / 1e6:.0f} MB of output"}


def rows() -> Iterator[Row]:
    cases = {
        "fit, gaussians 0.4": lambda: whole_fit(0.4),
        "fit, gaussians 0.6": lambda: whole_fit(0.6),
        "pass, fashion1m, full": lambda: one_pass("full"),
        "pass, fashion1m, diag": lambda: one_pass("diag"),
        "memory, 100,000 rows": lambda: memory(100_000),
        "memory, 1,000,000 rows": lambda: memory(1_000_000),
        "memory, 10,000,000 rows": lambda: memory(10_000_000),
    }
    for case in selected(cases):
        yield {"case": case, **cases[case]()}


def _warm_up(X: np.ndarray, truth: np.ndarray, covariance_type: str) -> None:
    X, truth = X[:_WARM_UP_ROWS], truth[:_WARM_UP_ROWS]
    y = hide(truth, per_class(truth, 10))
    SemiSupervisedGMM(covariance_type=covariance_type, unlabeled_weight=1, tol=1).fit(X, y)
    gaussian_mixture(X, y, covariance_type, tol=10).fit(X)


def _ratio(seconds: float, peer_seconds: float) -> Row:
    return {"seconds": seconds, "peer seconds": peer_seconds, "speed-up": peer_seconds / seconds}
