"""The command line: arguments in, messages out. Heavy imports wait until a command runs, so that help is quick."""

import argparse
import gc
import json
import sys
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import sslgraph
from sslgraph.core.errors import InputError
from sslgraph.io.methods import DEFAULT_METHOD, METHODS

_EXAMPLES = {
    "label": """sslgraph label data.csv --label-column species --out results/
  sslgraph label points.npy --labels labels.npy --method poisson --set model.n_neighbors=15
  sslgraph label embeddings.npy --ids ids.txt --labels known.csv
  sslgraph label friends.csv --format edges --labels known.csv""",
    "run": """sslgraph run job.yaml
  sslgraph run job.yaml --labels results/to_label.csv --set model.n_neighbors=15""",
    "predict": "sslgraph predict results/model.sslg new.csv --out new_labels.csv",
    "compare": """sslgraph compare job.yaml
  sslgraph compare data.csv --label-column species""",
    "schema": "sslgraph schema > sslgraph.schema.json",
}
# Each flag sets the config key that it is named after.
_JOB_FLAGS = {
    "data.label_column": "the column of labels, by name or by number from 1; an empty cell is unlabeled",
    "data.labels+": "a file of labels: an array, or a table joined by id; may be repeated",
    "data.truth_column": "a column of true classes to score against",
    "data.truth": "a file of true classes to score against",
    "data.keep_labels": "keep this many labels of each class, and score against the rest",
    "model.method": f"{', '.join(METHODS)} (default: {DEFAULT_METHOD})",
    "model.unlabeled": "the value that marks an unlabeled row, or null for empty cells only",
}
_ROW_FLAGS = {
    "data.id_column": "the column that names each row",
    "data.ids": "a file that names an array's rows, in their order",
    "output.probabilities": "add each class's probability",
    "output.input_columns": "add the input's own columns",
    "output.min_confidence": "leave labels below this confidence empty",
}
_FILE_FLAGS = {
    "data.format": "csv, parquet, xlsx, jsonl, npy, npz, svmlight, edges or mtx",
    "data.encoding": "such as cp1252, if it is not Unicode",
    "data.delimiter": "a character, tab or space",
    "data.quotes": "whether double quotes enclose cells: true or false",
    "data.skip_rows": "lines above the header",
    "data.header": "whether the first row names the columns: true or false",
    "data.decimal": "the decimal mark: . or ,",
    "data.day_first": "whether 01/02/2024 is in February: true or false",
    "data.sheet": "the sheet of a workbook",
}


def program() -> int:
    """`main`, in a process of its own. Searching the libraries' objects for garbage only delays its start and end."""
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit status: 0 on success, 2 for bad input, 1 if the system fails, 130 after Ctrl-C."""
    args = _parser().parse_args(arguments)
    quiet = getattr(args, "quiet", False)
    try:
        with warnings.catch_warnings(), ExitStack() as stack:
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_: _say(f"warning: {message}", sys.stderr)  # type: ignore[assignment]
            if sys.stderr.isatty() and not quiet:
                from sslgraph.jobs.bars import showing_bars

                stack.enter_context(showing_bars())
            lines = args.command(args)
        for line in [] if quiet else lines:
            _say(line, sys.stdout)
    except InputError as error:
        _say(f"error: {error}", sys.stderr)
        return 2
    except (OSError, MemoryError) as error:
        _say(f"error: {str(error) or 'out of memory'}", sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _run(args: argparse.Namespace) -> list[str]:
    from sslgraph.jobs.summary import headline

    return headline(sslgraph.run(args.config, _overrides(args)))


def _compare(args: argparse.Namespace) -> list[str]:
    from sslgraph.jobs.compare import as_lines, compare

    if args.source.suffix.lower() in (".yaml", ".yml"):
        return as_lines(compare(args.source, _overrides(args)))
    return as_lines(compare({"data": {"path": args.source}}, _overrides(args)))


def _overrides(args: argparse.Namespace) -> dict[str, Any]:
    from sslgraph.jobs.config import parse_setting

    flags = _flags(args)
    if flags.get("model.unlabeled") == "null":
        flags["model.unlabeled"] = None
    return flags | dict(map(parse_setting, args.set))


def _flags(args: argparse.Namespace) -> dict[str, Any]:
    return {key: value for key, value in vars(args).items() if "." in key and value is not None}


def _predict(args: argparse.Namespace) -> list[str]:
    from sslgraph.jobs.config import file_options
    from sslgraph.jobs.predict import predict_file

    def given(flags: dict[str, str]) -> dict[str, Any]:
        return {key.partition(".")[2]: value for key, value in _flags(args).items() if key in flags}

    n_rows = predict_file(args.model, args.file, args.out, file_options(given(_FILE_FLAGS)), **given(_ROW_FLAGS))
    return [f"Labeled {n_rows:,} rows. The result is in {args.out}"]


def _schema(args: argparse.Namespace) -> list[str]:
    from sslgraph.jobs.schema import json_schema

    return json.dumps(json_schema(), indent=1).splitlines()


def _say(text: str, stream: Any) -> None:
    """Users' text must neither steer the terminal nor fail in its encoding."""
    text = "".join(char if char.isprintable() else " " for char in text)
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:  # type: ignore[override]
        print(f"sslgraph {sslgraph.__version__}")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    raw = argparse.RawDescriptionHelpFormatter
    firsts = "\n  ".join(examples.splitlines()[0] for examples in _EXAMPLES.values())
    parser = argparse.ArgumentParser(
        "sslgraph", description="Label many rows from a few.", epilog=f"examples:\n  {firsts}", formatter_class=raw
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, function: Any, purpose: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name, help=purpose, description=purpose, epilog=f"examples:\n  {_EXAMPLES[name]}", formatter_class=raw
        )
        sub.set_defaults(command=function)
        return sub

    label = command("label", _run, "label the rows of a file, with no config")
    label.add_argument("data.path", metavar="FILE", help="a table, an array or a graph")
    label.set_defaults(config={})

    run = command("run", _run, "run the job in a YAML config")
    run.add_argument("config", type=Path, metavar="CONFIG")

    predict = command("predict", _predict, "label new rows with a saved model")
    predict.add_argument("model", type=Path, metavar="MODEL", help="a model file, or the folder of a job's results")
    predict.add_argument("file", type=Path, metavar="FILE")
    predict.add_argument("--out", type=Path, required=True, metavar="FILE", help="a .csv or .parquet file to write")

    compare = command("compare", _compare, "try each method on a job's data: accuracy, seconds and memory")
    compare.add_argument("source", type=Path, metavar="FILE", help="a config (.yaml or .yml), or the data itself")

    command("schema", _schema, "print the config's JSON Schema, for editors")

    for sub in label, run, compare:
        where = "where the results go (default: results)"
        sub.add_argument("--out", dest="output.folder", help=where, metavar="FOLDER", type=_absolute)
        _add_flags(sub, _JOB_FLAGS)
        sub.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="set any config key")
    for sub in label, run, predict, compare:
        _add_flags(sub, _ROW_FLAGS)
        _add_flags(sub.add_argument_group("reading the file (taken from the file by default)"), _FILE_FLAGS)
    for sub in parser, label, run, predict, compare:
        hush = "print only warnings and errors"
        sub.add_argument("-q", "--quiet", action="store_true", default=argparse.SUPPRESS, help=hush)
    return parser


def _add_flags(group: Any, flags: dict[str, str]) -> None:
    special: dict[str, dict[str, Any]] = {
        "labels": {"metavar": "FILE", "type": _absolute, "action": "append"},
        "truth": {"metavar": "FILE", "type": _absolute},
        "ids": {"metavar": "FILE", "type": _absolute},
        "probabilities": {"action": "store_true", "default": None},
        "input-columns": {"action": "store_true", "default": None},
        "min-confidence": {"metavar": "0..1", "type": float},
    }
    for key, purpose in flags.items():
        name = key.partition(".")[2].removesuffix("+").replace("_", "-")
        group.add_argument(f"--{name}", dest=key, help=purpose, **special.get(name, {"metavar": "VALUE"}))


def _absolute(path: str) -> Path:
    """A flag's path is relative to the working folder, and not to the config."""
    return Path(path).absolute()
