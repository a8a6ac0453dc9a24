"""The command line: arguments in, messages out. Heavy imports wait until a command runs, so that help is quick."""

import argparse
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
  sslgraph label friends.csv --format edges --labels known.csv""",
    "run": """sslgraph run job.yaml
  sslgraph run job.yaml --set model.method=gmm --set output=gmm-results""",
    "predict": "sslgraph predict results/model.sslg new.csv --out new_labels.csv",
    "compare": "sslgraph compare job.yaml",
    "schema": "sslgraph schema > sslgraph.schema.json",
}
_FILE_FLAGS = {
    "format": "csv, parquet, xlsx, npy, npz, svmlight, edges or mtx",
    "encoding": "such as utf-8 or cp1252",
    "delimiter": "a character, tab or space",
    "quotes": "whether double quotes enclose cells: true or false",
    "skip_rows": "lines above the header",
    "header": "whether the first row names the columns: true or false",
    "decimal": "the decimal mark: . or ,",
    "day_first": "whether 01/02/2024 is in February: true or false",
    "sheet": "the sheet of a workbook",
}
_LABEL_FLAGS = {
    "data.label_column": "the column of labels, by name or by number from 1; an empty cell is unlabeled",
    "data.labels": "a file of labels: an array, or a table joined by id; may be repeated",
    "data.id_column": "the column that names each row",
    "data.truth_column": "a column of true classes to score against",
    "data.truth": "a file of true classes to score against",
    "data.keep_labels": "keep this many labels of each class, and score against the rest",
    "model.method": f"{', '.join(METHODS)} (default: {DEFAULT_METHOD})",
    "model.unlabeled": "the value that marks an unlabeled row, or null for empty cells only",
}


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
    return _run_job(args.config, {"output.folder": args.out.absolute()} if args.out else {}, args.set)


def _label(args: argparse.Namespace) -> list[str]:
    settings = {key: value for key, value in vars(args).items() if "." in key and value is not None}
    if len(settings.get("data.labels", ())) == 1:  # so that --set can add to it
        settings["data.labels"] = settings["data.labels"][0]
    if settings.get("model.unlabeled") == "null":
        settings["model.unlabeled"] = None
    return _run_job({}, settings, args.set)


def _run_job(config: Any, settings: dict[str, Any], extra: list[str]) -> list[str]:
    from sslgraph.jobs.config import parse_setting
    from sslgraph.jobs.summary import headline

    return headline(sslgraph.run(config, settings | dict(map(parse_setting, extra))))


def _compare(args: argparse.Namespace) -> list[str]:
    from sslgraph.jobs.compare import as_lines, compare
    from sslgraph.jobs.config import parse_setting

    return as_lines(compare(args.config, dict(map(parse_setting, args.set))))


def _predict(args: argparse.Namespace) -> list[str]:
    from sslgraph.jobs.config import file_options
    from sslgraph.jobs.predict import predict_file

    given = vars(args)
    n_rows = predict_file(
        args.model,
        args.file,
        args.out,
        file_options({name: given[f"data.{name}"] for name in _FILE_FLAGS}),
        id_column=args.id_column,
        probabilities=bool(given["output.probabilities"]),
        input_columns=bool(given["output.input_columns"]),
        min_confidence=given["output.min_confidence"] or 0,
    )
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

    def flag(group: Any, key: str, purpose: str, **details: Any) -> None:
        group.add_argument(f"--{key.partition('.')[2].replace('_', '-')}", dest=key, help=purpose, **details)

    label = command("label", _label, "label the rows of a file, with no config")
    label.add_argument("data.path", metavar="FILE", help="a table, an array or a graph")
    label.add_argument("--out", dest="output.folder", metavar="FOLDER", help="where the results go (default: results)")
    for key, purpose in _LABEL_FLAGS.items():
        flag(label, key, purpose, metavar="VALUE", action="append" if key == "data.labels" else "store")

    run = command("run", _run, "run the job in a YAML config")
    run.add_argument("config", type=Path, metavar="CONFIG")
    run.add_argument("--out", type=Path, metavar="FOLDER", help="where the results go, in place of the config's output")

    predict = command("predict", _predict, "label new rows with a saved model")
    predict.add_argument("model", type=Path, metavar="MODEL")
    predict.add_argument("file", type=Path, metavar="FILE")
    predict.add_argument("--out", type=Path, required=True, metavar="FILE", help="a .csv or .parquet file to write")
    predict.add_argument("--id-column", metavar="VALUE", help=_LABEL_FLAGS["data.id_column"])

    compare = command("compare", _compare, "try each method on a job's data: accuracy, seconds and memory")
    compare.add_argument("config", type=Path, metavar="CONFIG")

    command("schema", _schema, "print the config's JSON Schema, for editors")

    for sub in label, predict:
        flag(sub, "output.probabilities", "add each class's probability", action="store_true", default=None)
        flag(sub, "output.input_columns", "add the input's own columns", action="store_true", default=None)
        flag(sub, "output.min_confidence", "leave labels below this confidence empty", type=float, metavar="0..1")
        group = sub.add_argument_group("reading the file (taken from the file by default)")
        for name, purpose in _FILE_FLAGS.items():
            flag(group, f"data.{name}", purpose, metavar="VALUE")
    for sub in label, run, compare:
        sub.add_argument(
            "--set", action="append", default=[], metavar="KEY=VALUE", help="set any config key; may be repeated"
        )
    for sub in parser, label, run, predict, compare:
        sub.add_argument(
            "-q", "--quiet", action="store_true", default=argparse.SUPPRESS, help="print only warnings and errors"
        )
    return parser
