"""Preconditioned conjugate gradient on a block of right-hand sides.

Every column has its own step sizes and stops by itself, but all share each pass over the matrix. The variant is
Notay's flexible CG, which tolerates a preconditioner that changes from step to step, and needs just one pass over the
vectors besides the operator's own.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from sslgraph.core.executor import map_blocks
from sslgraph.core.jit import kernel
from sslgraph.core.lanes import Width, load, store, zeros
from sslgraph.linalg.blocks import BLOCK_ROWS, new_block, width_of

Step = Callable[[np.ndarray, np.ndarray, np.ndarray], None]
"""`step(residual, z, image)` sets `z` to the preconditioned residual and `image` to `A z`."""


class ConjugateGradient:
    """The buffers of one solve, which can be used again. Fill `residual`, call `solve`, and read `solution`."""

    def __init__(self, n_rows: int, n_columns: int, dtype: Any = np.float32) -> None:
        self.residual, self.solution, self._z, self._z_image, self._direction, self._image = (
            new_block(n_rows, n_columns, dtype) for _ in range(6)
        )

    def solve(self, step: Step, goal: np.ndarray | float, max_iter: int) -> int:
        """Iterate from zero until each column's residual norm is at most its `goal`. Returns the steps taken."""
        r, x, z, z_image = self.residual, self.solution, self._z, self._z_image
        width = width_of(r)
        active = np.ones(len(width), dtype=bool)
        curvature = np.full(len(width), np.inf)  # makes the first direction z itself
        for iteration in range(1, max_iter + 1):
            step(r, z, z_image)
            z_z_image, z_image_before, z_r = self._sum(_inner_products, 3, z, z_image, self._image, r, width)
            beta = z_image_before / curvature
            curvature = z_z_image - beta * z_image_before
            active &= curvature > 0  # a zero residual, or a matrix that is not positive definite
            curvature[~active] = np.inf
            sizes = np.stack([z_r / curvature, beta * active]).astype(r.dtype)
            vectors = x, r, self._direction, self._image, z, z_image
            (squared_norms,) = self._sum(_advance, 1, *vectors, sizes, iteration > 1, width)
            active &= squared_norms > np.square(goal)
            if not active.any():
                break
        return iteration

    def _sum(self, task: Callable[..., None], n_sums: int, *args: Any) -> np.ndarray:
        n_rows, n_columns = self.residual.shape
        sums = np.zeros((n_rows // BLOCK_ROWS + 1, n_sums, n_columns))
        map_blocks(task, n_rows, BLOCK_ROWS, *args, sums)
        return sums.sum(axis=0)


@kernel
def _inner_products(
    z: np.ndarray,
    z_image: np.ndarray,
    image: np.ndarray,
    r: np.ndarray,
    width: Width,
    sums: np.ndarray,
    start: int,
    stop: int,
) -> None:
    with_own_image = with_last_image = with_residual = zeros(sums, width)
    for row in range(start, stop):
        at = (row, 0)
        here = zeros(sums, width) + load(z, at, width)  # in float64, where products neither underflow nor overflow
        with_own_image += here * load(z_image, at, width)
        with_last_image += here * load(image, at, width)
        with_residual += here * load(r, at, width)
    block = start // BLOCK_ROWS
    store(sums, (block, 0, 0), with_own_image)
    store(sums, (block, 1, 0), with_last_image)
    store(sums, (block, 2, 0), with_residual)


@kernel
def _advance(
    x: np.ndarray,
    r: np.ndarray,
    direction: np.ndarray,
    image: np.ndarray,
    z: np.ndarray,
    z_image: np.ndarray,
    sizes: np.ndarray,
    continues: bool,
    width: Width,
    sums: np.ndarray,
    start: int,
    stop: int,
) -> None:
    alpha, beta = load(sizes, (0, 0), width), load(sizes, (1, 0), width)
    squared_norms = zeros(sums, width)
    for row in range(start, stop):
        at = (row, 0)
        new_direction = load(z, at, width) - beta * load(direction, at, width)
        new_image = load(z_image, at, width) - beta * load(image, at, width)
        residual = load(r, at, width) - alpha * new_image
        store(direction, at, new_direction)
        store(image, at, new_image)
        store(r, at, residual)
        store(x, at, load(x, at, width) * continues + alpha * new_direction)
        precise = zeros(sums, width) + residual
        squared_norms += precise * precise
    store(sums, (start // BLOCK_ROWS, 0, 0), squared_norms)
