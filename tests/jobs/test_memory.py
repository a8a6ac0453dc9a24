"""A job that cannot fit stops before it reads its rows, and its advice works."""

import re

import numpy as np
import pytest

import sslgraph
from sslgraph import InputError
from sslgraph.graph.symmetry import check_size
from sslgraph.jobs.config import load_job
from sslgraph.jobs.memory import available_bytes, check_files


def job(folder, n_rows, memory, **model):
    """Its files are holes, and it has no file of labels, so it fails in another way if it gets as far as reading."""
    np.lib.format.open_memmap(folder / "X.npy", "w+", np.uint8, (n_rows, 1))
    data = {"path": folder / "X.npy", "labels": folder / "none.npy"}
    return {
        "data": data,
        "model": {"method": "harmonic", **model},
        "compute": {"memory": memory},
        "output": folder / "out",
    }


def test_every_piece_of_advice_makes_the_job_fit(tmp_path):
    with pytest.raises(
        InputError, match=r"needs about .* for 10,000,000 rows, but compute.memory allows 10.0 GB"
    ) as stop:
        sslgraph.run(job(tmp_path, 10_000_000, "10GB", n_neighbors=50))
    advice = str(stop.value)
    assert "n_neighbors to 10" in advice
    assert "method to gmm" in advice
    assert "probabilities" not in advice
    n_rows = int(re.findall(r"fit on ([\d,]+) rows", advice)[0].replace(",", ""))
    for rows, model in (10**7, {"n_neighbors": 10}), (10**7, {"method": "gmm"}), (n_rows, {"n_neighbors": 50}):
        check_files(load_job(job(tmp_path, rows, "10GB", **model)))


def test_the_machines_own_memory_is_the_default_limit(tmp_path):
    assert 1e8 < available_bytes() < 2e12
    with pytest.raises(InputError, match="this machine has"):
        sslgraph.run(job(tmp_path, 100_000_000, None, n_neighbors=1000))


def test_classes_count_once_they_are_known(tmp_path):
    config = job(tmp_path, 200_000, "600MB", method="tsvm")
    np.save(tmp_path / "none.npy", np.where(np.arange(200_000) < 900, np.arange(200_000) % 300, -1))
    check_files(load_job(config))
    with pytest.raises(InputError, match="needs about"):
        sslgraph.run(config)


def test_too_many_edges_are_refused_by_name():
    check_size(214_000_000, 10)
    with pytest.raises(InputError, match=r"past the limit of 2,147,483,647\. Lower n_neighbors"):
        check_size(215_000_000, 10)
