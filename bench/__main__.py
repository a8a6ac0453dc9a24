"""Run benchmark suites, print each as a Markdown table, and keep it as JSON."""

import argparse
import json
import os
import pkgutil
from importlib import import_module
from pathlib import Path

from bench import suites
from bench.harness import describe_machine, markdown


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(names)}; all by default")
    parser.add_argument("--only", default="", help="run the cases whose name holds this regular expression")
    parser.add_argument("--data", type=Path, help="a folder of data sets as NAME.npz, used before any download")
    parser.add_argument("--out", type=Path, default=Path("results/bench"), help="where the JSON goes")
    args = parser.parse_args()
    if unknown := set(args.suites) - set(names):
        parser.error(f"unknown suites: {', '.join(sorted(unknown))}")
    os.environ["SSLGRAPH_BENCH_ONLY"] = args.only
    if args.data:
        os.environ["SSLGRAPH_BENCH_DATA"] = str(args.data.resolve())

    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.suites or names:
        rows = []
        for row in import_module(f"bench.suites.{name}").rows():
            print(row, flush=True)
            rows.append(row)
        print(f"\n## {name}\n\n{markdown(rows)}\n")
        (args.out / f"{name}.json").write_text(json.dumps({"machine": describe_machine(), "rows": rows}, indent=1))


if __name__ == "__main__":
    main()
