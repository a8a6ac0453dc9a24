"""The methods that a job can name and a model file can hold."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any


@dataclass(frozen=True)
class Method:
    class_name: str
    idea: str
    """How it labels a row, for a reader of the report."""
    takes_counts: bool = False
    """Its features must not be negative."""
    text_axes: int | None = None
    """It suits dense data, so a table with text is reduced to this many axes by default."""

    @property
    def estimator(self) -> Any:
        """Imported on first use, so that a job loads one family only."""
        return getattr(import_module("sslgraph"), self.class_name)

    @property
    def takes_graph(self) -> bool:
        return "affinity" in self.estimator.__dataclass_fields__


METHODS = {
    "auto": Method("AutoClassifier", "Several methods are tested on held-out labels, and the best are blended."),
    "harmonic": Method(
        "LabelPropagation", "Each row is linked to the rows most like it, and labels flow along the links."
    ),
    "spreading": Method(
        "LabelSpreading", "Labels flow between similar rows, and a wrong one can be outvoted by its neighbors."
    ),
    "poisson": Method("PoissonLearning", "Each labeled row is a source from which its class spreads to similar rows."),
    "gmm": Method(
        "SemiSupervisedGMM",
        "Each class is a cloud of points, fitted to labeled and unlabeled rows together.",
        text_axes=50,
    ),
    "naive_bayes": Method(
        "SemiSupervisedNB", "Each class has its typical words or values, learned from all rows.", takes_counts=True
    ),
    "tsvm": Method("TransductiveSVM", "A flat boundary between the classes is moved to where there are few rows."),
}
DEFAULT_METHOD = "auto"
