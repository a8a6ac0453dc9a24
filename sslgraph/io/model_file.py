"""One file for a fitted model: a zip of JSON and arrays. Nothing in it is code, and nothing is compressed.

docs/files.md gives the layout. Every later release must open what this one writes.
"""

import json
import math
import os
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from sslgraph.core.errors import InputError
from sslgraph.core.state import State
from sslgraph.io.atomic import replacing
from sslgraph.io.features import Projection, TableFeatures
from sslgraph.io.methods import METHODS
from sslgraph.io.source import reading

VERSION = 1
MAX_JSON_BYTES = 1 << 27
_MANIFEST, _CHECKSUM = "model.json", "checksum"
_STEPS: dict[str, Any] = {"table": TableFeatures, "projection": Projection}
_STEP_NAMES = {kind: name for name, kind in _STEPS.items()}


@dataclass(frozen=True)
class Origin:
    """What `sslgraph predict` must know about the file that a model was fitted on."""

    id_column: str | None = None
    first_index: int | None = None
    """The svmlight feature number of column 0."""
    numbered_columns: list[str] | None = None
    """The columns besides the labels, if the table had no header."""


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, or a pipeline that `load` gave. A graph model contains its training rows."""
    with replacing() as draft:
        write_model(model, draft(Path(path)), Origin())


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator in a model file. If the file has feature steps too, a `Pipeline` that ends with it."""
    return read_model(Path(path))[0]


def assemble(steps: list[Any], estimator: Any) -> Any:
    return (
        Pipeline([*((_STEP_NAMES[type(step)], step) for step in steps), ("model", estimator)]) if steps else estimator
    )


def take_apart(model: Any) -> tuple[list[Any], Any]:
    *steps, estimator = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    return steps, estimator


def write_model(model: Any, path: Path, origin: Origin) -> None:
    steps, estimator = take_apart(model)
    method = next((name for name, method in METHODS.items() if method.class_name == type(estimator).__name__), None)
    if method is None or any(type(step) not in _STEP_NAMES for step in steps):
        raise InputError(f"A model file holds sslgraph's own estimators and feature steps, not {model!r}.")
    arrays: dict[str, np.ndarray] = {}
    contents = {
        "parameters": {name: _plain(value) for name, value in estimator.get_params(deep=False).items()},
        "state": _without_arrays(estimator.export_state(), arrays),
        "steps": {_STEP_NAMES[type(step)]: _without_arrays(step.export_state(), arrays) for step in steps},
    }
    manifest = json.dumps(
        {"format": "sslgraph", "version": VERSION, "method": method, "origin": vars(origin), **contents}
    )
    if len(manifest) > MAX_JSON_BYTES:
        raise InputError(f"The model's vocabulary and settings exceed the limit of {MAX_JSON_BYTES:,} bytes.")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), manifest)  # with no date, so that equal models are equal files
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)
        archive.writestr(zipfile.ZipInfo(_CHECKSUM), _checksum(archive))


def read_model(path: Path) -> tuple[Any, Origin]:
    with reading(path):
        try:
            with zipfile.ZipFile(path) as archive:
                contents = _read_contents(archive, path.stat().st_size)
        except (zipfile.BadZipFile, KeyError, EOFError, json.JSONDecodeError):
            raise InputError("it is cut off, altered, or not a model file.") from None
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


def _read_contents(archive: zipfile.ZipFile, file_size: int) -> dict[str, Any]:
    members = archive.infolist()
    if archive.getinfo(_MANIFEST).file_size > MAX_JSON_BYTES:
        raise InputError(f"its {_MANIFEST} is larger than the limit of {MAX_JSON_BYTES:,} bytes.")
    if (
        any(member.compress_type != zipfile.ZIP_STORED for member in members)
        or sum(member.file_size for member in members) > file_size
    ):
        raise InputError(
            "it was altered or packed again. A model file is not compressed, and unpacks to its own size at most."
        )
    manifest = json.loads(archive.read(_MANIFEST))
    if not isinstance(manifest, dict) or manifest["format"] != "sslgraph":
        raise InputError("it is not a model file.")
    if manifest["version"] != VERSION:
        raise InputError(
            f"it has format version {manifest['version']}, and this release reads version {VERSION}. Upgrade sslgraph."
        )
    if archive.read(_CHECKSUM).decode() != _checksum(archive):
        raise InputError("it was altered after it was saved.")
    arrays = {member.filename: _read_array(archive, member) for member in members if member.filename.endswith(".npy")}
    return _with_arrays(manifest, arrays)


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(member) as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        if dtype.kind not in "biuf" or file.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
            raise InputError(f"its {member.filename} is not an array of numbers of the size that it claims.")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False).astype(dtype.newbyteorder("="), copy=False)


def _checksum(archive: zipfile.ZipFile) -> str:
    """Zip checks each member against its own CRC. This one covers those, so that a swapped member shows too."""
    sums = sorted((member.filename, member.CRC) for member in archive.infolist() if member.filename != _CHECKSUM)
    return f"{zlib.crc32(json.dumps(sums).encode()):08x}"


def _without_arrays(tree: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(tree, np.ndarray):
        arrays[name := f"arrays/{len(arrays)}.npy"] = tree
        return {"$array": name}
    return (
        {key: _without_arrays(value, arrays) for key, value in tree.items()} if isinstance(tree, dict) else _plain(tree)
    )


def _with_arrays(tree: Any, arrays: dict[str, np.ndarray]) -> Any:
    if not isinstance(tree, dict):
        return tree
    return (
        arrays[tree["$array"]]
        if "$array" in tree
        else {key: _with_arrays(value, arrays) for key, value in tree.items()}
    )


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
