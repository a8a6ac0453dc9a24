"""How near the two hot kernels come to the machine's limits, on fashion1m."""

from collections.abc import Iterator

import numpy as np

from bench import datasets
from bench.harness import Row, timed
from sslgraph.core.executor import map_blocks
from sslgraph.graph.build import Recipe, graph_of_features
from sslgraph.linalg.blocks import BLOCK_ROWS, new_block, width_of
from sslgraph.linalg.system import System, multiply
from sslgraph.neighbors.scan import nearest


def rows() -> Iterator[Row]:
    X, rng = datasets.load("fashion1m")[0], np.random.default_rng(0)
    graph = graph_of_features(X, Recipe(10, "euclidean", "auto", "union", "auto", 0.95), rng)
    index, system = graph.index, System.of(graph.adjacency, np.zeros(len(X)), True, np.float32)

    x, out = new_block(len(X), 10) + 1, new_block(len(X), 10)
    moved = sum(part.nbytes for part in (*system.graph, *system[1:], x, out)) / 1e9
    seconds = timed(lambda: map_blocks(multiply, len(X), BLOCK_ROWS, system, x, out, width_of(x)), 5)[1]
    copy = np.empty_like(X)
    copying = timed(lambda: map_blocks(lambda a, b: np.copyto(copy[a:b], X[a:b]), len(X), BLOCK_ROWS), 5)[1]
    yield {"kernel": "graph times 10 columns, GB/s", "ours": moved / seconds, "limit": 2 * X.nbytes / 1e9 / copying}

    queries, square = np.arange(4000, dtype=np.int32), rng.random((4000, 4000), np.float32)
    seconds = timed(lambda: nearest(index.points, queries, index.points, np.arange(len(X)), 11), 2)[1]
    limit = 2 * 4000**3 / 1e9 / timed(lambda: square @ square, 3)[1]
    yield {"kernel": "distances and top-k, GFLOP/s", "ours": 2 * len(queries) * X.size / 1e9 / seconds, "limit": limit}
