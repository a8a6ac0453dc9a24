"""What a user can say about a file and about the features made from it. The config schema is built from these."""

import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

from sslgraph.core.parameters import Count

Format = Literal["csv", "parquet", "xlsx", "jsonl", "npy", "npz", "svmlight", "edges", "mtx"]
Role = Literal["number", "category", "date", "text", "vector", "ignore"]


def _as_text(value: object) -> object:
    return str(value) if isinstance(value, bool | int | float) else value


def _from_config_folder(path: Path, info: ValidationInfo) -> Path:
    if "\0" in str(path):
        raise ValueError("a path cannot hold a NUL character")
    path = Path(info.context or "", os.path.expanduser(path))  # noqa: PTH111, since pathlib's fails on ~nobody
    # A link keeps its own name, which tells the format.
    return path.resolve() if path.name == ".." else Path(os.path.realpath(path.parent), path.name)


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError("expected an encoding such as utf-8, utf-16 or cp1252") from None
    return name


def _one_character(delimiter: str) -> str:
    delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(delimiter, delimiter)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
        raise ValueError("expected one ASCII character, `tab` or `space`")
    return delimiter


Name = Annotated[str, BeforeValidator(_as_text)]
File = Annotated[Path, BeforeValidator(_as_text), AfterValidator(_from_config_folder)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, defer_build=True, validate_default=True)


class FileOptions(Section):
    """How to read one file. Whatever is left out is taken from the file."""

    format: Format | None = None
    """The kind of file. `csv` is any delimited text, and `edges` is an edge list."""
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    """The text encoding, such as `cp1252`, if it is not UTF-8, UTF-16 or UTF-32."""
    delimiter: Annotated[str, AfterValidator(_one_character)] | None = None
    """The character between cells, or `tab`, or `space` for any run of blanks."""
    quotes: bool | None = None
    """Whether double quotes enclose cells. If not, they are text like any other."""
    skip_rows: Annotated[int, Field(ge=0)] | None = None
    """Lines above the header, or above the first row if there is no header."""
    header: bool | None = None
    """Whether the first row names the columns."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    day_first: bool | None = None
    """Whether 01/02/2024 is the first of February."""
    sheet: Name | None = None
    """The sheet of a workbook."""


class LabelFile(FileOptions):
    """An array with a label for each row, or a table that is joined by id."""

    path: File
    """The file."""
    id_column: Name | None = None
    """Its column of ids, if that is named differently from the data's."""
    label_column: Name | None = None
    """Its column of labels, if that is not clear."""


def as_list(value: object) -> list[object]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _path_alone(value: object) -> object:
    return value if isinstance(value, dict | LabelFile) else {"path": value}


_LabelSource = Annotated[LabelFile, BeforeValidator(_path_alone, json_schema_input_type=LabelFile | str)]


class DataOptions(FileOptions):
    """The rows and their labels."""

    path: File | None = None
    """The table, array or graph. Paths are relative to the config file."""
    example: Literal["digits", "moons", "blobs"] | None = None
    """Built-in, fully labeled data, in place of `path`."""
    rows: Annotated[int, Field(ge=20, le=100_000_000)] = 10_000
    """The size of `moons` or `blobs`."""
    label_column: Name | None = None
    """The column of labels: its name, or its number counting from 1. -1 is the last."""
    labels: Annotated[
        list[_LabelSource], BeforeValidator(as_list, json_schema_input_type=list[_LabelSource] | _LabelSource | None)
    ] = []
    """A file of labels, or a list of them. They add to those in the data, and a later one wins where two differ."""
    id_column: Name | None = None
    """The column that names each row. By default, one with a name like `id` whose values are all different."""
    ids: File | None = None
    """A file that names an array's rows, in their order: an array, a single column, or a table with a column of ids."""
    truth_column: Name | None = None
    """A column of true classes, used only to score the result."""
    truth: _LabelSource | None = None
    """A file of true classes, used only to score the result."""
    keep_labels: Count | None = None
    """Keep this many random labels of each class, hide the rest, and score against the hidden ones."""
    merge_spellings: bool = True
    """Whether labels that differ only in letter case or spacing are one class."""


class FeatureOptions(Section):
    """How the data becomes a matrix."""

    columns: dict[Name, Role] = {}
    """The role of a table's columns by name, where the guess is wrong."""
    scale: bool = True
    """Whether a table's numbers are brought to a common scale."""
    reduce: Count | None = None
    """Project onto this many axes: PCA for dense data, truncated SVD for sparse."""
    normalize: bool = False
    """Whether each row is scaled to length 1, after any reduction."""
