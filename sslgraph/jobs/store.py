"""Finished stages, kept as hidden files in the output folder, so that a job that is run again starts after them.

Each file is named by a fingerprint of all that went into it, so a stale one is never found. A damaged one is ignored.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from sslgraph.core.errors import InputError
from sslgraph.core.features import Matrix, check_features
from sslgraph.core.progress import stage
from sslgraph.core.state import State
from sslgraph.graph.build import Recipe
from sslgraph.graph.cache import fingerprint, keeping_graphs
from sslgraph.graph.graphs import Graph
from sslgraph.graph.storage import export_graph, import_graph
from sslgraph.io.archive import read_archive, write_archive
from sslgraph.io.atomic import replacing
from sslgraph.io.source import reading
from sslgraph.learning.labels import encode_labels

LONG_FIT_SECONDS = 30


@dataclass
class Store:
    folder: Path
    enabled: bool
    reused: list[str] = field(default_factory=list)
    _graphs: set[Path] = field(default_factory=set)

    def fit(self, estimator: Any, X: Matrix, y: np.ndarray) -> Any:
        """Fit the estimator. Its graphs are kept, and so is the whole of it if it took long."""
        if not self.enabled or estimator.random_state is None:
            return estimator.fit(X, y)
        if any(self.folder.glob(".fit-*")) and (state := self._read(self._fit_path(estimator, X, y))):
            self.reused.append("fit")
            return estimator.import_state(state, check_features(X))
        start = perf_counter()
        with keeping_graphs(self):
            estimator.fit(X, y)
        if perf_counter() - start > LONG_FIT_SECONDS:
            self._write(estimator.export_state(), self._fit_path(estimator, X, y))
        return estimator

    def get(self, key: str, X: Matrix, recipe: Recipe) -> Graph | None:
        self._graphs.add(path := self.folder / f".graph-{key}")
        if (state := self._read(path)) is None:
            return None
        self.reused.append("graph")
        return import_graph(state, recipe, X.shape[0], X.shape[1], X)

    def put(self, key: str, graph: Graph) -> None:
        self._write(export_graph(graph, with_features=False), self.folder / f".graph-{key}")

    def tidy(self) -> None:
        """After a job has ended well: drop its fit, and the graphs that newer ones replace."""
        outdated = set(self.folder.glob(".graph-*")) - self._graphs if self._graphs else set()
        for path in (*outdated, *self.folder.glob(".fit-*")):
            path.unlink(missing_ok=True)

    def _fit_path(self, estimator: Any, X: Matrix, y: np.ndarray) -> Path:
        labels = encode_labels(y, len(y), estimator.unlabeled)
        settings = type(estimator), estimator.get_params(), labels.classes.tolist(), fingerprint(labels.codes)
        return self.folder / f".fit-{fingerprint(check_features(X), *settings)}"

    @stage("reuse")
    def _read(self, path: Path) -> State | None:
        with suppress(InputError), reading(path):
            return State(read_archive(path))
        return None

    def _write(self, tree: dict[str, Any], path: Path) -> None:
        """A job does not depend on these files, so a full disk is no error here."""
        with stage("reuse"), suppress(OSError), replacing(durable=False) as draft:
            write_archive(tree, draft(path))
