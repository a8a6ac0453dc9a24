"""One file for a fitted model and its feature steps."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from sslgraph.core.errors import InputError
from sslgraph.core.state import State
from sslgraph.io.archive import read_archive, write_archive
from sslgraph.io.atomic import replacing
from sslgraph.io.features import TableFeatures
from sslgraph.io.methods import METHODS
from sslgraph.io.projection import Projection
from sslgraph.io.source import reading

_STEPS: dict[str, Any] = {"table": TableFeatures, "projection": Projection}
_STEP_NAMES = {kind: name for name, kind in _STEPS.items()}


@dataclass(frozen=True)
class Origin:
    """What `sslgraph predict` must know about the file that a model was fitted on."""

    id_column: str | None = None
    first_index: int | None = None
    """The svmlight feature number of column 0."""
    columns: list[str] | None = None
    """A table's, in their order."""
    label_columns: list[str] | None = None
    """Those of them that held labels or the truth, and that new rows may lack."""
    header: bool = True


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, or a pipeline that `load` gave. A graph model contains its training rows."""
    with replacing() as draft:
        write_model(model, draft(Path(path)), Origin())


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator in a model file. If the file has feature steps too, a `Pipeline` that ends with it."""
    return read_model(Path(path))[0]


def assemble(steps: list[Any], estimator: Any) -> Any:
    named = [(_STEP_NAMES[type(step)], step) for step in steps]
    return Pipeline([*named, ("model", estimator)]) if steps else estimator


def take_apart(model: Any) -> tuple[list[Any], Any]:
    *steps, estimator = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    return steps, estimator


def write_model(model: Any, path: Path, origin: Origin) -> None:
    steps, estimator = take_apart(model)
    method = next((name for name, method in METHODS.items() if method.class_name == type(estimator).__name__), None)
    if method is None or any(type(step) not in _STEP_NAMES for step in steps):
        raise InputError(f"A model file holds sslgraph's own estimators and feature steps, not {model!r}.")
    contents = {
        "method": method,
        "origin": vars(origin),
        "parameters": _as_json(estimator.get_params(deep=False)),
        "state": estimator.export_state(),
        "steps": {_STEP_NAMES[type(step)]: step.export_state() for step in steps},
    }
    write_archive(contents, path)


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    return value.tolist() if hasattr(value, "tolist") else value


def read_model(path: Path) -> tuple[Any, Origin]:
    with reading(path):
        contents = read_archive(path)
        state = State(contents)
        state.require(state.value("method", str) in METHODS, "method")
        estimator = METHODS[contents["method"]].estimator(**state.value("parameters", dict[str, Any]))
        estimator.import_state(state.child("state"))
        stored = state.child("steps")
        state.require(contents["steps"].keys() <= _STEPS.keys(), "steps")
        steps = [kind().import_state(stored.child(name)) for name, kind in _STEPS.items() if name in stored]
        origin = state.child("origin")
        fields = {name: origin.value(name, kind) for name, kind in Origin.__annotations__.items() if name in origin}
        origin.require(fields.get("first_index", 0) in (0, 1), "first_index")
        return assemble(steps, estimator), Origin(**fields)
