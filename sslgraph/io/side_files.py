"""Files beside the data that hold its labels or its ids: in the rows' order, or in a table that is joined by id."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from sslgraph.core.errors import InputError, silenced, warn
from sslgraph.io.ids import find_id_column, id_keys
from sslgraph.io.labels import label_text
from sslgraph.io.matrices import read_npy
from sslgraph.io.options import LabelFile
from sslgraph.io.readers import Rows, find_format, read_table
from sslgraph.io.source import reading
from sslgraph.io.table import Table, is_id_name, listing

_LABEL_NAMES = ("label", "labels", "class")
_ID_NAMES = ("id", "row", "node")


@dataclass(frozen=True)
class LabelTable:
    file_name: str
    labels: pa.Array
    ids: pa.Array | None = None
    """None if the labels are in the rows' own order."""
    picked: pa.Array | None = None
    """The ids that a list of suggestions chose for a reason, and not at random."""
    key: str | None = None
    """The data's column that the ids refer to, if that is not its own column of ids."""

    def aligned(self, rows: Rows) -> pa.Array:
        """A label for each of `rows`."""
        if self.ids is None:
            _check_length(self.file_name, self.labels, "labels", len(rows))
            return self.labels
        keys = pc.utf8_lower(pc.utf8_trim_whitespace(self.labels))
        pairs = pa.table({"id": self.ids, "label": self.labels, "key": keys}).filter(pc.not_equal(keys, ""))
        kinds = pairs.group_by("id").aggregate([("key", "count_distinct")])
        if clashes := kinds.filter(pc.greater(kinds["key_count_distinct"], 1))["id"].to_pylist():
            raise InputError(f"{self.file_name} gives different labels to the same id: {listing(sorted(clashes))}.")
        ids = id_keys(rows.content[self.key] if self.key else rows.ids.column(0))
        places = pc.index_in(ids, pairs["id"])
        strangers = pairs["id"].filter(pc.invert(pc.is_in(pairs["id"], ids.filter(places.is_valid())))).to_pylist()
        if strangers and len(strangers) == len(pairs):
            advice = "Set `ids` to a file that names the rows" if rows.table is None else "Set `id_column`"
            raise InputError(
                f"No id in {self.file_name} is among the data's: {listing(strangers, 3)} against "
                f"{listing(ids[:3].to_pylist())}. {advice}."
            )
        if strangers:
            warn(
                f"{len(strangers):,} ids in {self.file_name} are not in the data, and are not used: "
                f"{listing(strangers, 3)}."
            )
        return pairs["label"].combine_chunks().take(places).fill_null("")


def read_ids(path: Path, n_rows: int) -> pa.Table:
    file, name = LabelFile(path=path), "id"
    if find_format(path, file) == "npy":
        ids = label_text(read_npy(path))
    elif len((table := read_table(path, file, _ID_NAMES, verbatim=True)).names) == 1:
        ids = _single_column(file, table, list(_ID_NAMES), n_rows)
    elif found := find_id_column(table, []):
        name, ids = found, table[found]
    else:
        raise InputError(f"{path.name} has no column with a name like `id` whose values are all different.")
    _check_length(path.name, ids, "ids", n_rows)
    return pa.table({name: ids})


def read_labels(file: LabelFile, rows: Rows, label_name: str | None) -> LabelTable:
    """`label_name` is what the data calls its column of labels."""
    if find_format(file.path, file) == "npy":
        return LabelTable(file.path.name, label_text(read_npy(file.path)))
    id_names = [name for name in (file.id_column, rows.id_name, *_ID_NAMES) if name]
    label_names = [name for name in (file.label_column, label_name, *_LABEL_NAMES) if name]
    table = read_table(file.path, file, id_names + label_names, verbatim=True)
    if len(table.names) == 1 and not is_id_name(table.names[0]):
        return LabelTable(file.path.name, _single_column(file, table, label_names, len(rows)))
    with reading(file.path):
        return _label_table(file, table, rows, id_names, label_names)


def _label_table(file: LabelFile, table: Table, rows: Rows, id_names: list[str], label_names: list[str]) -> LabelTable:
    def column(name: str) -> pa.Array:
        return label_text(table[table.find(name, "the labels")])

    key = table.find(file.id_column, "the ids") if file.id_column else table.first_match(id_names)
    if all(map(table.match, ("label", "guess", "reason"))):  # our own suggestions: the guess must never count
        ids = id_keys(table[key or table.names[0]])
        return LabelTable(file.path.name, column("label"), ids, ids.filter(pc.not_equal(column("reason"), "random")))
    is_ours = all(map(table.match, ("label", "confidence", "source")))
    label = table.first_match(["label"] if is_ours else label_names)
    label = table.find(file.label_column, "the labels") if file.label_column else label
    others = [name for name in table.names if name != label]
    key = key or next(filter(is_id_name, others), others[0] if len(table.names) == 2 else None)
    if label is None and len(table.names) == 2:
        label = next(name for name in table.names if name != key)
    if label is None or key is None:
        raise InputError(f"its columns are {listing(table.names)}. Set its `id_column` and `label_column`.")
    labels = column(label)
    if is_ours and pc.any(pc.equal(column("source"), "inferred")).as_py():  # guesses must not become facts
        labels = pc.if_else(pc.equal(column("source"), "given"), labels, pa.scalar("", labels.type))
    is_named = table.details.get("header", True) and key != "row"
    namesake = rows.table.match(key) if rows.table and is_named else None
    return LabelTable(file.path.name, labels, id_keys(table[key]), key=namesake)


def _single_column(file: LabelFile, table: Table, names: list[str], n_rows: int) -> pa.Array:
    """An empty line is an unlabeled row, unless every row has a value anyway. Their number settles the header."""
    if len(table) == n_rows:
        return label_text(table[table.names[0]])

    def lines(header: bool | None) -> pa.Array:
        with silenced():
            again = read_table(
                file.path, file.model_copy(update={"header": header}), names, verbatim=True, keep_blank=True
            )
        return label_text(again.cells.column(0))

    values = lines(file.header)
    if len(values) < n_rows and file.header is None and not table.first_match(names):
        values = bare if len(bare := lines(header=False)) == n_rows else values
    return values if any(values[n_rows:].to_pylist()) else values[:n_rows]


def _check_length(file_name: str, values: pa.Array, what: str, n_rows: int) -> None:
    if len(values) != n_rows:
        raise InputError(f"{file_name} has {len(values):,} {what}, but the data has {n_rows:,} rows.")
