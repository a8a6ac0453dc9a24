"""Semi-supervised learning on millions of rows.

Public names load on first use, so that `import sslgraph` and `sslgraph --help` cost next to nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sslgraph.auto.estimator import AutoClassifier as AutoClassifier
    from sslgraph.core.errors import DataWarning as DataWarning
    from sslgraph.core.errors import InputError as InputError
    from sslgraph.graph.build import knn_graph as knn_graph
    from sslgraph.graph.operators import energy as energy
    from sslgraph.graph.operators import laplacian as laplacian
    from sslgraph.io.model_file import load as load
    from sslgraph.io.model_file import save as save
    from sslgraph.jobs.runner import run as run
    from sslgraph.learning.splitter import LabeledKFold as LabeledKFold
    from sslgraph.linalg.solver import LaplacianSolver as LaplacianSolver
    from sslgraph.mixture.estimators import SemiSupervisedGMM as SemiSupervisedGMM
    from sslgraph.mixture.estimators import SemiSupervisedNB as SemiSupervisedNB
    from sslgraph.neighbors.search import knn as knn
    from sslgraph.propagation.estimators import LabelPropagation as LabelPropagation
    from sslgraph.propagation.estimators import LabelSpreading as LabelSpreading
    from sslgraph.propagation.estimators import PoissonLearning as PoissonLearning
    from sslgraph.propagation.propagate import propagate as propagate
    from sslgraph.svm.estimator import TransductiveSVM as TransductiveSVM

_HOMES = {
    "AutoClassifier": "auto.estimator",
    "LabeledKFold": "learning.splitter",
    "DataWarning": "core.errors",
    "InputError": "core.errors",
    "knn": "neighbors.search",
    "knn_graph": "graph.build",
    "laplacian": "graph.operators",
    "energy": "graph.operators",
    "LaplacianSolver": "linalg.solver",
    "propagate": "propagation.propagate",
    "LabelPropagation": "propagation.estimators",
    "LabelSpreading": "propagation.estimators",
    "PoissonLearning": "propagation.estimators",
    "SemiSupervisedGMM": "mixture.estimators",
    "SemiSupervisedNB": "mixture.estimators",
    "TransductiveSVM": "svm.estimator",
    "save": "io.model_file",
    "load": "io.model_file",
    "run": "jobs.runner",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
