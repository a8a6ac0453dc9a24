"""A damaged file gives a result or an `InputError`. Seeded, and bounded by the number of tries."""

import random
from pathlib import Path

import pytest

import sslgraph
from sslgraph.io.dataset import load_dataset
from sslgraph.io.features import TableFeatures
from sslgraph.io.options import DataOptions, FileOptions
from sslgraph.io.readers import read_rows
from sslgraph.jobs.config import load_job

ROOT = Path(__file__).parents[2]
TRIES = 200
PIECES = [*(bytes([code]) for code in b'\0\xff"\n\r\t ,:-#[{!'), b"&a ", b"*a", b"nan", b"1e999", b"9" * 25]


def rows(path):
    return read_rows(path, FileOptions())


def features(path):
    data = load_dataset(DataOptions(path=path, label_column="team"))
    return TableFeatures().fit_transform(data.features, data.y)


READERS = {
    "job.yaml": (load_job, ROOT / "configs/table.yaml"),
    "model.sslg": (sslgraph.load, ROOT / "tests/io/models/v1-tsvm.sslg"),
    "a.svm": (rows, b"+1 1:0.5 3:2\n0 qid:2 2:1.5 # note\n-1 1:3 4:1e-3\n"),
    "a.edges": (rows, b"# graph\na b 1.5\nb c 2\nc 17 0.25\n17 a 1\n"),
    "a.mtx": (rows, b"%%MatrixMarket matrix coordinate real symmetric\n3 3 2\n2 1 1.5\n3 2 2\n"),
    "a.jsonl": (features, b'{"n": 2.5, "team": "a"}\n{"n": 7}\n{"n": 1, "team": "b"}\n'),
    "a.csv": (features, b"id,n,day,team\n1,2.5,2024-01-31,a\n2,7,2024-02-01,\n3,NA,2024-02-03,b\n4,1,2024-02-04,\n"),
}


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(content) + 1)
        stop = start + rng.choice([0, 0, 1, 1, 3, 20])
        content[start:stop] = rng.choice(
            [rng.choice(PIECES), rng.randbytes(stop - start), b"", content[start:stop] * 2]
        )
    return content


@pytest.mark.filterwarnings("ignore::sslgraph.core.errors.DataWarning")
@pytest.mark.parametrize("name", READERS)
def test_damaged_files(tmp_path, name):
    read, sample = READERS[name]
    sample = sample.read_bytes() if isinstance(sample, Path) else sample
    path, rng, refusals = tmp_path / name, random.Random(0), []
    for _ in range(TRIES):
        path.write_bytes(damaged(sample, rng))
        try:
            read(path)
        except sslgraph.InputError as error:
            refusals.append(str(error))
    assert 0 < len(refusals) < TRIES
    assert max(map(len, refusals)) < 600
