"""The config reference in docs/jobs.md, made from the schema: python -m sslgraph.jobs.reference docs/jobs.md"""

import json
import sys
from pathlib import Path
from typing import Any

from sslgraph.io.methods import METHODS
from sslgraph.io.options import FileOptions
from sslgraph.jobs.schema import json_schema

MARK = "<!-- The rest is made by: python -m sslgraph.jobs.reference docs/jobs.md -->\n"
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_WORDS = {"string": "text", "object": "mapping", "array": "list"}


def with_reference(page: str) -> str:
    keys = {name: section.get("properties", {}) for name, section in json_schema()["$defs"].items()}
    reading = {name: keys["DataOptions"][name] for name in FileOptions.model_fields}
    tables = [
        _table("`data`", keys["DataOptions"], reading),
        _table("`data.labels` and `data.truth`, when more than a path", keys["LabelFile"], reading),
        _table("Reading a file, in `data`, `data.labels` or `data.truth`", reading, {}),
        _table("`features`", keys["FeatureOptions"], {}),
        _table("`output`", keys["OutputOptions"], {}),
        _table("`compute`", keys["ComputeOptions"], {}),
    ]
    models = {name: keys[method.class_name] for name, method in METHODS.items()}
    groups: dict[str, dict[str, Any]] = {}
    for parameters in models.values():
        for key, entry in parameters.items():
            owners = [f"`{name}`" for name, others in models.items() if others.get(key) == entry]
            groups.setdefault("every method" if len(owners) == len(models) else ", ".join(owners), {})[key] = entry
    tables += [_table(f"`model`, for {owners}", entries, {"method": None}) for owners, entries in groups.items()]
    return page.partition(MARK)[0] + MARK + "".join(tables)


def _table(title: str, entries: dict[str, Any], left_out: dict[str, Any]) -> str:
    rows = [
        f"| `{key}` | {_kind(entry)} | {_default(entry)} | {' '.join(entry.get('description', '').split())} |\n"
        for key, entry in entries.items()
        if key not in left_out
    ]
    return f"\n### {title}\n\n| Key | Values | Default | Meaning |\n|---|---|---|---|\n{''.join(rows)}" if rows else ""


def _default(entry: dict[str, Any]) -> str:
    default = entry.get("default")
    return "" if default in (None, {}) else f"`{default if isinstance(default, str) else json.dumps(default)}`"


def _kind(entry: dict[str, Any]) -> str:
    if "anyOf" in entry:
        return ", ".join(dict.fromkeys(_kind(choice) for choice in entry["anyOf"] if choice.get("type") != "null"))
    if "enum" in entry or "const" in entry:
        return ", ".join(f"`{value}`" for value in entry.get("enum", [entry.get("const")]))
    kind = "path" if entry.get("format") == "path" else entry.get("type", "mapping")
    bounds = [f"{sign} {entry[name]:,}" for name, sign in _BOUNDS.items() if name in entry]
    return " ".join([_WORDS.get(kind, kind), *bounds])


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.write_text(with_reference(target.read_text(encoding="utf-8")), encoding="utf-8")
