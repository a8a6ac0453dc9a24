import pytest

from sslgraph.jobs.compute import ComputeOptions, _local_cluster


@pytest.fixture(scope="package")
def workers():
    """Two worker processes on loopback."""
    pytest.importorskip("distributed")
    with _local_cluster(ComputeOptions(backend="dask", workers=2)) as cluster:
        yield cluster


@pytest.fixture
def on_cluster(workers, monkeypatch):
    monkeypatch.setattr("sslgraph.core.partitioned.GATHER_BYTES", 200_000)  # so that small sums run on the workers too
    with workers.get_client() as client:
        yield client
