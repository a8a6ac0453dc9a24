"""The benchmarks' data sets and label splits. docs/benchmarks.md says what each set is and who made it."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.preprocessing import normalize

from bench import public
from bench.fashion import fashion_images, warped_fashion
from bench.glosses import embed, glosses

CACHE = Path(__file__).parent / "cache"
BOOK = ("g241c", "g241d", "digit1", "usps", "coil", "bci", "text")
N_SPLITS = 5


def _unit_vectors() -> tuple[np.ndarray, np.ndarray]:
    X, truth = warped_fashion(500_000, dims=384, seed=1)
    return normalize(X, copy=False), truth


def _embeddings() -> tuple[np.ndarray, np.ndarray]:
    texts, truth = glosses()
    return embed(texts[:200_000]), truth[:200_000]


_GENERATED: dict[str, Callable[[], tuple[np.ndarray, np.ndarray]]] = {
    "fashion1m": lambda: warped_fashion(1_000_000),
    "fashion10m": lambda: warped_fashion(10_000_000),
    "moons1m": lambda: datasets.make_moons(1_000_000, noise=0.12, random_state=0),
    "unit384": _unit_vectors,
    "minilm": _embeddings,
}


def load(name: str) -> tuple[Any, np.ndarray]:
    """Features as a user would pass them (pixels in 0..1, text as TF-IDF), and the true classes or -1."""
    if name in _GENERATED:
        features, truth = generated_files(name)
        return np.load(features), np.load(truth)
    if name == "fashion":
        images, truth = fashion_images()
        return images.astype(np.float32) / 255, truth
    if name == "glosses":
        texts, truth = glosses()
        return TfidfVectorizer(sublinear_tf=True, dtype=np.float32).fit_transform(texts), truth
    arrays = stored_arrays(name)
    truth = arrays["y"].astype(np.int64)
    if "edges" in arrays:  # a citation graph, whose adjacency matrix stands in for features
        half = sp.csr_matrix((np.ones(len(arrays["edges"])), tuple(arrays["edges"].T)), shape=(len(truth),) * 2)
        return (half + half.T).tocsr(), truth
    if "T" in arrays:  # secstr: 15 symbols of 21 in each row
        symbols = np.vstack([arrays["T"], arrays["T_extra"]]).astype(np.int32) + 21 * np.arange(15, dtype=np.int32)
        parts = np.ones(symbols.size, np.float32), symbols.ravel(), np.arange(0, symbols.size + 1, 15)
        return sp.csr_matrix(parts, shape=(len(symbols), 315)), np.r_[truth, np.full(len(arrays["T_extra"]), -1)]
    if "indptr" in arrays:
        parts = arrays["data"].astype(np.float32), arrays["indices"], arrays["indptr"]
        X = sp.csr_matrix(parts, shape=tuple(arrays["shape"]))
        return X if name in BOOK else TfidfTransformer(sublinear_tf=True).fit_transform(X).astype(np.float32), truth
    return arrays["X"].astype(np.float32) / (255 if name == "mnist" else 1), truth


def generated_files(name: str) -> tuple[Path, Path]:
    """The `.npy` files of a generated set's features and classes, made on first use."""
    paths = CACHE / f"{name}.npy", CACHE / f"{name}-truth.npy"
    if not paths[1].exists():
        CACHE.mkdir(exist_ok=True)
        for path, array in zip(paths, _GENERATED[name](), strict=True):
            np.save(path, array)
    return paths


def stored_arrays(name: str) -> Any:
    """A set's arrays, from the folder that `--data` names or else from its publisher."""
    path = Path(os.environ.get("SSLGRAPH_BENCH_DATA", CACHE)) / f"{name}.npz"
    return np.load(path) if path.exists() else public.fetch(name)


def splits(name: str, truth: np.ndarray, regime: str) -> list[np.ndarray]:
    """Rows that keep their label. few: 4 a class. many: a random 1%, plus one of each class.

    The book's sets use its 12 official splits instead (few: 10 labels, many: 100).
    """
    if name in BOOK:
        return list(stored_arrays(name)["labeled_10" if regime == "few" else "labeled_100"])
    known = np.flatnonzero(truth >= 0)
    drawn = []
    for seed in range(N_SPLITS):
        rng = np.random.default_rng(seed)
        rows = per_class(truth, 4 if regime == "few" else 1, rng)
        drawn.append(np.union1d(rows, rng.permutation(known)[: len(known) // 100 if regime == "many" else 0]))
    return drawn


def per_class(truth: np.ndarray, count: int, seed: Any = 0) -> np.ndarray:
    """`count` random rows of each class."""
    rng = np.random.default_rng(seed)
    return np.concatenate([rng.permutation(np.flatnonzero(truth == c))[:count] for c in np.unique(truth[truth >= 0])])


def hide(truth: np.ndarray, labeled: np.ndarray) -> np.ndarray:
    y = np.full(len(truth), -1)
    y[labeled] = truth[labeled]
    return y


def accuracy(predicted: np.ndarray, truth: np.ndarray, labeled: np.ndarray) -> float:
    """Percent right among the rows whose true class is known and was hidden."""
    scored = truth >= 0
    scored[labeled] = False
    return 100 * float(np.mean(predicted[scored] == truth[scored]))
