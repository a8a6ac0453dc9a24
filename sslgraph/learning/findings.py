"""What a model works out about itself after the fit, each on first use, so that the fit stays fast."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np

from sslgraph.core.errors import InputError
from sslgraph.core.features import Matrix
from sslgraph.core.state import State
from sslgraph.learning.calibration import Calibration


@dataclass(frozen=True)
class HeldOut:
    """Labeled rows, each with the logits that it got from a fit that did not see its label."""

    rows: np.ndarray
    logits: np.ndarray


@dataclass
class Findings:
    X: Matrix | None = None
    """The caller's own training rows. They are never pickled or saved."""
    held_out: HeldOut | None = None
    calibration: Calibration | None = None
    distributions: np.ndarray | None = None
    novelty: np.ndarray | None = None
    picked: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    """Rows that were suggested for a reason, and so are no fair test."""

    def features(self) -> Matrix:
        if self.X is None:
            raise InputError("This needs the training rows, which a stored model of this kind lacks. Fit it again.")
        return self.X

    def export(self) -> dict[str, Any]:
        return {
            "held_out": self.held_out and vars(self.held_out),
            "calibration": self.calibration and asdict(self.calibration),
            "picked": self.picked.astype(np.int32),
        }

    def restore(self, state: State, labeled: np.ndarray, n_classes: int) -> Self:
        self.picked = state.indices("picked", (None,), len(labeled))
        if "held_out" in state:
            rows = state.child("held_out").indices("rows", (None,), len(labeled))
            state.require(labeled[rows].all(), "held_out")
            self.held_out = HeldOut(rows, state.child("held_out").array("logits", (len(rows), n_classes), np.float32))
        if "calibration" in state:
            self.calibration = Calibration.restore(state.child("calibration"))
        return self
