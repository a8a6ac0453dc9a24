"""YAML text as plain values, with the line of each key and with limits on size and nesting."""

import re
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, YAMLError, events

from sslgraph.core.errors import InputError

MAX_BYTES = 1 << 18
MAX_DEPTH = 16
MAX_VALUES = 50_000
"""With aliases expanded."""

KeyPath = tuple[str, ...]
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}


@dataclass
class Document:
    value: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)


def parse_yaml(text: str) -> Document:
    """Built from the parser's events, so that a limit stops it before the rest is read or expanded."""
    builder = _Builder(YAML(typ="safe", pure=True).parse(text))
    try:
        for event in builder.events:
            if isinstance(event, events.NodeEvent):
                if builder.n_values:
                    raise _error(event, "a second document begins here, but a config is one job")
                builder.document.value = builder.build(event, ())
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        if "'\\t'" in problem:
            problem = "YAML is indented with spaces, not tabs"
        raise InputError(f"line {mark.line + 1}: {problem}." if mark else f"{problem}.") from None
    return builder.document


class _Builder:
    def __init__(self, stream: Any) -> None:
        self.events, self.document, self.n_values = stream, Document(), 0
        self._anchors: dict[str, tuple[Any, int]] = {}

    def build(self, event: Any, path: KeyPath) -> Any:
        before = self.n_values
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise _error(event, f"*{event.anchor} refers to nothing that is complete above it")
            value, size = self._anchors[event.anchor]
            self._count(event, size)
            return value
        self._count(event, 1)
        if len(path) > MAX_DEPTH:
            raise _error(event, f"values are nested deeper than the limit of {MAX_DEPTH}")
        if isinstance(event, events.ScalarEvent):
            value = event.value if event.style or event.tag else _scalar(event.value)
        elif isinstance(event, events.MappingStartEvent):
            value = self._mapping(path)
        else:
            value = []
            while not isinstance(item := next(self.events), events.SequenceEndEvent):
                value.append(self.build(item, (*path, str(len(value)))))
        if event.anchor:
            self._anchors[event.anchor] = value, self.n_values - before
        return value

    def _mapping(self, path: KeyPath) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        while not isinstance(event := next(self.events), events.MappingEndEvent):
            if not isinstance(event, events.ScalarEvent):
                raise _error(event, "a key must be plain text")
            key = (*path, event.value)
            if event.value in mapping:
                raise _error(event, f"{'.'.join(key)} is repeated. It is first set on line {self.document.lines[key]}")
            self.document.lines[key] = event.start_mark.line + 1
            mapping[event.value] = self.build(next(self.events), key)
        return mapping

    def _count(self, event: Any, n_values: int) -> None:
        self.n_values += n_values
        if self.n_values > MAX_VALUES:
            raise _error(event, f"with its aliases expanded, the config exceeds the limit of {MAX_VALUES:,} values")


def _scalar(text: str) -> Any:
    """YAML 1.2's core types, except that 007 is text, since it is a name more often than a number."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if re.fullmatch(r"[+-]?(0|[1-9][0-9_]{0,24})(?<!_)", text):
        return int(text.replace("_", ""))
    if re.fullmatch(r"[+-]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?", text):
        return float(text)
    return text


def _error(event: Any, problem: str) -> InputError:
    return InputError(f"line {event.start_mark.line + 1}: {problem}.")
