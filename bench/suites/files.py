"""Reading a 1,000,000 x 64 table beside pyarrow alone, writing a job's results for it, and TF-IDF."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from sklearn.feature_extraction.text import TfidfVectorizer

import sslgraph
from bench import datasets
from bench.harness import Row, isolated, selected, timed
from sslgraph.io.dataset import load_dataset
from sslgraph.io.features import TableFeatures
from sslgraph.io.options import DataOptions

FORMATS = {
    "csv": (pyarrow.csv.read_csv, pyarrow.csv.write_csv),
    "parquet": (pyarrow.parquet.read_table, pyarrow.parquet.write_table),
}


def rows() -> Iterator[Row]:
    for case in selected(["read csv", "read parquet", "write"]):
        kind = "csv" if case == "read csv" else "parquet"
        yield {"case": case, **isolated(_write if case == "write" else _read, _table_file(kind))}
    if selected(["texts"]):
        yield {"case": "texts", **isolated(_texts)}


def _table_file(kind: str) -> Path:
    path = datasets.CACHE / f"fashion1m.{kind}"
    if not path.exists():
        X, truth = datasets.load("fashion1m")
        y = datasets.hide(truth, datasets.per_class(truth, 100))
        columns = {f"x{axis}": values for axis, values in enumerate(np.ascontiguousarray(X.T))}
        draft = path.with_suffix(".partial")
        FORMATS[kind][1](pa.table({**columns, "label": pa.array(y, mask=y < 0)}), draft)
        draft.rename(path)
    return path


def _read(path: Path) -> Row:
    table, peer = timed(lambda: FORMATS[path.suffix[1:]][0](path), repeats=5)
    peer_matrix = timed(lambda: _stack(table), repeats=2)[1]
    data, ours = timed(lambda: load_dataset(DataOptions(path=path, label_column="label")), repeats=5)
    features = timed(lambda: TableFeatures().fit_transform(data.features, data.y), repeats=2)[1]
    return {
        "seconds": ours,
        "pyarrow": peer,
        "ratio": ours / peer,
        "then features": features,
        "then pyarrow to a matrix": peer_matrix,
        "ratio with both": (ours + features) / (peer + peer_matrix),
    }


def _texts() -> Row:
    """500,000 texts of 30 words, drawn by Zipf's law from 200,000 made-up ones."""
    rng = np.random.default_rng(0)
    words = np.array(["".join(letters) for letters in rng.choice(list("abcdefghijklmnop"), (200_000, 6))], object)
    texts = [" ".join(row) for row in words[rng.zipf(1.1, (500_000, 30)) % len(words)]]
    frame = pd.DataFrame({"text": texts})
    ours = timed(lambda: TableFeatures().fit_transform(frame))[1]
    peer = TfidfVectorizer(sublinear_tf=True, min_df=2, max_features=100_000, dtype=np.float32)
    theirs = timed(lambda: peer.fit_transform(texts))[1]
    return {"seconds": ours, "scikit-learn": theirs, "ratio": ours / theirs}


def _stack(table: pa.Table) -> np.ndarray:
    batches = table.drop_columns("label").to_batches(4096)
    return np.concatenate([batch.to_tensor().to_numpy() for batch in batches], dtype=np.float32)


def _write(path: Path) -> Row:
    with TemporaryDirectory(dir=datasets.CACHE) as folder:
        job = {"data": {"path": path, "label_column": "label"}, "model": {"method": "harmonic"}, "output": folder}
        summary, whole = timed(lambda: sslgraph.run(job))
        size = sum(file.stat().st_size for file in Path(folder).iterdir())
    earlier = sum(seconds for stage, seconds in summary["seconds"].items() if stage not in ("write", "report"))
    return {"seconds": whole - earlier, "whole job": whole, "written MB": round(size / 1e6)}  # with the flush to disk
