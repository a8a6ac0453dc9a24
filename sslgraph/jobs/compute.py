"""Where a job runs: in this process alone, or with its features on a Dask cluster."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated, Any, Literal, Self

import numpy as np
from joblib import cpu_count
from pydantic import AfterValidator, BeforeValidator, ByteSize, TypeAdapter, ValidationError, model_validator

from sslgraph.core.errors import InputError, warn
from sslgraph.core.features import Matrix, check_features
from sslgraph.core.parameters import Count
from sslgraph.core.partitioned import Partitioned, part_rows
from sslgraph.io.options import Section

_LOOPBACK = "127.0.0.1"
_LEAST_BYTES = 10**8
_LEAST_WORKER_BYTES = 6 * 10**8


def size_in_bytes(size: str) -> int:
    return int(TypeAdapter(ByteSize).validate_python(size))


def _known_size(size: str) -> str:
    try:
        if size_in_bytes(size) >= _LEAST_BYTES:
            return size
    except ValidationError:
        pass
    raise ValueError("expected a size such as 8GB, of at least 100MB")


def _enough_for_a_worker(size: str) -> str:
    if size_in_bytes(size) < _LEAST_WORKER_BYTES:
        raise ValueError("expected at least 600MB, since a worker's libraries alone take half of that")
    return size


Size = Annotated[str, BeforeValidator(str), AfterValidator(_known_size)]


class ComputeOptions(Section):
    """Where the job runs."""

    backend: Literal["local", "dask"] = "local"
    """`dask` keeps the features on worker processes, and starts them unless `address` is set."""
    address: str | None = None
    """A running Dask scheduler to join, such as `tcp://scheduler:8786`. It implies `dask`."""
    workers: Count | None = None
    """One-thread workers to start. One for each core by default."""
    worker_memory: Annotated[Size, AfterValidator(_enough_for_a_worker)] | None = None
    """The limit of each worker that is started, such as `4GB`. By default they share the machine's evenly."""
    memory: Size | None = None
    """What this process may use, such as `16GB`. A job that needs more stops at once. By default, what is free."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.address and "backend" not in self.model_fields_set:
            self.backend = "dask"
        if self.backend == "local" and (self.address or self.workers or self.worker_memory):
            raise ValueError("`backend: dask`, where `address`, `workers` or `worker_memory` is set")
        if self.address and (self.workers or self.worker_memory):
            raise ValueError("no `workers` or `worker_memory` beside `address`, since that cluster is running already")
        return self

    @property
    def on_dask(self) -> bool:
        return self.backend == "dask"


@contextmanager
def cluster(options: ComputeOptions) -> Iterator[Any]:
    """The Dask client that the options ask for, as the default one, or None. A joined cluster is left running."""
    if not options.on_dask:
        yield None
        return
    try:
        import dask.array  # noqa: F401
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError(
            "compute.backend is dask, which is not installed. Run: pip install 'sslgraph[distributed]'"
        ) from None
    with ExitStack() as stack:
        scheduler = options.address or stack.enter_context(_local_cluster(options))
        try:
            client = stack.enter_context(Client(scheduler))
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at compute.address: {error}") from None
        try:
            yield client
        except KilledWorker:
            raise InputError(
                "One task ended every worker that tried it, most likely for lack of memory. Give the workers more."
            ) from None


def on_workers(X: Matrix) -> Matrix:
    """Features that were made in this process, as parts on the cluster."""
    import dask.array as da

    if isinstance(X, np.ndarray):
        return check_features(da.from_array(X, (part_rows(X.shape, X.dtype), -1), name=False))
    if not isinstance(X, Partitioned):
        warn("Sparse features and graphs stay in this process, so the Dask cluster is not used.")
    return X


@contextmanager
def _local_cluster(options: ComputeOptions) -> Iterator[Any]:
    """Whoever reaches a scheduler or a worker can run code on it, so nothing listens beyond loopback."""
    import dask
    from distributed import LocalCluster

    # A worker's libraries take hundreds of MB, so it spills early. One that paused might never go on.
    with (
        dask.config.set({"distributed.worker.memory.target": 0.35, "distributed.worker.memory.pause": False}),
        LocalCluster(
            n_workers=options.workers or cpu_count(),
            threads_per_worker=1,  # numpy's small steps between kernels hold the interpreter's lock
            memory_limit=size_in_bytes(options.worker_memory) if options.worker_memory else "auto",
            host=_LOOPBACK,
            dashboard_address=f"{_LOOPBACK}:0",
            worker_dashboard_address=f"{_LOOPBACK}:0",
            silence_logs=logging.ERROR,
        ) as started,
    ):
        yield started
