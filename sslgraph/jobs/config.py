"""From a YAML file or a mapping, and overrides, to a checked `Job`. An error names the line and the key."""

import difflib
import os
import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from sslgraph.core.errors import InputError
from sslgraph.io.methods import DEFAULT_METHOD, METHODS
from sslgraph.io.options import DataOptions, FeatureOptions, FileOptions, LabelFile, as_list
from sslgraph.io.source import is_packed, read_utf8, reading
from sslgraph.jobs.compute import ComputeOptions
from sslgraph.jobs.schema import Job, OutputOptions, job_class, model_section
from sslgraph.jobs.yaml_text import MAX_BYTES, Document, KeyPath, parse_yaml

Config = str | os.PathLike[str] | Mapping[str, Any]

_SHORT_FORMS = {("output",): "folder", ("data", "labels"): "path", ("data", "truth"): "path"}


def load_job(config: Config, overrides: Mapping[str, Any] | None = None) -> Job:
    """`overrides` has dotted keys, such as `model.n_neighbors`. The key `data.labels+` adds a list of label files."""
    values: dict[str, Any]
    if isinstance(config, Mapping):
        values, places, folder = dict(config), {}, Path()
    else:
        path = Path(config)
        document = _read_document(path)
        values, folder = document.value, path.parent
        places = {key: f"{path.name}, line {line}: " for key, line in document.lines.items()}
    for dotted, value in (overrides or {}).items():
        key = tuple(dotted.split(".", 2 if dotted.startswith("features.columns.") else -1))
        values, places[key] = _with_value(values, key, value), ""
    values = {key: value for key, value in values.items() if value is not None or key not in Job.model_fields}

    values.setdefault("output", {})  # so that the default folder is relative to the config too
    section = values.get("model")
    method = section.get("method", DEFAULT_METHOD) if isinstance(section, Mapping) else DEFAULT_METHOD
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(
            f"{_place(places, ('model', 'method'))}model.method is {reprlib.repr(method)}, "
            f"which is not a method. {_suggestion(str(method), list(METHODS))}"
        )
    try:
        return job_class(method).model_validate(values, context=folder)
    except ValidationError as error:
        raise InputError(_explain(error, values, places, method)) from None


def file_options(values: dict[str, Any]) -> FileOptions:
    try:
        return FileOptions.model_validate(values)
    except ValidationError as error:
        raise InputError(_explain(error, values, {}, DEFAULT_METHOD)) from None


def parse_setting(setting: str) -> tuple[str, Any]:
    """The key and the value in `model.tol=1e-3`."""
    key, equals, text = setting.partition("=")
    if not equals:
        raise InputError(f"--set {setting} has no value. Write it like --set model.n_neighbors=15.")
    try:
        return key.strip(), parse_yaml(text).value if text.strip() not in ("?", "-") else text.strip()
    except InputError as error:
        raise InputError(f"--set {key}: {str(error).removeprefix('line 1: ')}") from None


def _read_document(path: Path) -> Document:
    with reading(path):
        if path.stat().st_size > MAX_BYTES or is_packed(path) or path.suffix.lower() == ".csv":
            raise InputError(f"a config is YAML text of at most {MAX_BYTES:,} bytes. For data, use `sslgraph label`.")
        document = parse_yaml(str(read_utf8(path), "utf-8-sig").replace("\xa0", " "))
        if not isinstance(document.value, dict):
            raise InputError("a config is a mapping with the keys data, features, model, output and compute.")
        return document


def _with_value(values: Any, key: KeyPath, value: Any, above: KeyPath = ()) -> Any:
    if not key:
        return value
    if isinstance(values, list) and above in _SHORT_FORMS:
        return [_with_value(item, key, value, above) for item in values]
    if not isinstance(values, Mapping):
        values = {_SHORT_FORMS[above]: values} if above in _SHORT_FORMS and values is not None else {}
    if key == ("labels+",):
        return {**values, "labels": as_list(values.get("labels")) + value}
    return {**values, key[0]: _with_value(values.get(key[0]), key[1:], value, (*above, key[0]))}


def _explain(error: ValidationError, values: Any, places: dict[KeyPath, str], method: str) -> str:
    problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    first, key = problems[0], _key_in(values, problems[0]["loc"])
    place, dotted = _place(places, key), ".".join(key)
    if first["type"] == "extra_forbidden":
        sections: dict[KeyPath, type[BaseModel]] = {
            (): Job,
            ("data",): DataOptions,
            ("features",): FeatureOptions,
            ("model",): model_section(method),
            ("output",): OutputOptions,
            ("compute",): ComputeOptions,
        }
        owner = f" of the method {method}" if key[0] == "model" else ""
        homes = [".".join((*home, key[-1])) for home, section in sections.items() if key[-1] in section.model_fields]
        valid = list(sections.get(key[:-1], LabelFile).model_fields)
        hint = f"Did you mean {homes[0]}?" if homes else _suggestion(key[-1], valid)
        return f"{place}{dotted} is not a key{owner}. {hint}"
    if first["type"] == "missing":
        return f"{place}{'.'.join(map(str, first['loc']))} is missing."
    reasons = dict.fromkeys(
        "a mapping of keys"
        if problem["type"] == "model_type"
        else problem["msg"].removeprefix("Input should be ").removeprefix("Value error, ").removeprefix("expected ")
        for problem in problems
        if _key_in(values, problem["loc"]) == key
    )
    if not key:
        return f"{_place(places, ('data',))}{', '.join(reasons)}."
    return f"{place}{dotted} is {reprlib.repr(first['input'])}. Expected: {', or '.join(reasons)}."


def _key_in(values: Any, location: tuple[Any, ...]) -> KeyPath:
    """The part of pydantic's location that is a path in the config. The rest names branches of unions."""
    if location and isinstance(location[0], int):  # an item of a list, or the one file that stands for a list
        return _key_in(values[location[0]] if isinstance(values, list) else values, location[1:])
    if location and isinstance(values, Mapping) and location[0] in values:
        return (str(location[0]), *_key_in(values[location[0]], location[1:]))
    return ()


def _place(places: dict[KeyPath, str], key: KeyPath) -> str:
    return next((places[key[:length]] for length in range(len(key), 0, -1) if key[:length] in places), "")


def _suggestion(word: str, valid: list[str]) -> str:
    nearest = difflib.get_close_matches(word.lower(), valid, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from {', '.join(valid)}."
