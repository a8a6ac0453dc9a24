"""Write a small model file for each method that has none in the current format, and what it predicts.

Files of a released format version are never made again: every later release must open them.
"""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import sslgraph
from sslgraph.io.archive import VERSION
from sslgraph.io.methods import METHODS

HERE = Path(__file__).parent
TICKETS = HERE.parents[2] / "configs" / "tickets.csv"

if __name__ == "__main__":
    rows = pd.read_csv(TICKETS).iloc[20:26]
    for method in METHODS:
        path = HERE / f"v{VERSION}-{method}.sslg"
        if path.exists():
            continue
        job = {"data": {"path": TICKETS, "label_column": "team"}, "model": {"method": method}}
        with TemporaryDirectory() as folder:
            summary = sslgraph.run({**job, "output": folder}, {"features.reduce": 4} if method == "gmm" else {})
            shutil.copy(summary["outputs"]["model"], path)
        shares = sslgraph.load(path).predict_proba(rows).round(5).tolist()
        expected = {"rows": json.loads(rows.to_json(orient="records")), "probabilities": shares}
        path.with_suffix(".json").write_text(json.dumps(expected) + "\n")
