"""Passes over the outputs f = Xw + b and over the weights. Column c separates the class `first + c` from the rest.

Both losses are minimized through one smooth form. A row that falls short of its margin by m = 1 - yf pulls with the
force cost * clip(multiplier + stiffness * m, 0, cap). The squared hinge has no multipliers, stiffness 2 and no cap.
With a cap of 1 the same form is the hinge's augmented Lagrangian.
"""

import numpy as np

from sslgraph.core.jit import inline, kernel
from sslgraph.core.lanes import Width, load, store, zeros
from sslgraph.linalg.blocks import BLOCK_ROWS

Targets = tuple[np.ndarray, np.ndarray, int, int]
"""Each row's class and cost, then the first class of the columns and their number."""
Spring = tuple[np.ndarray, float, float]
"""Multipliers, stiffness and cap."""
_WILD = 1e100  # its square would come near to overflowing


@inline
def _loss(shortfall: float, squared: bool) -> float:
    slack = max(shortfall, 0.0)
    return slack * slack if squared else slack


@inline
def _pull(spring: Spring, row: int, column: int, shortfall: float) -> tuple[float, float]:
    """The force for a unit cost, and its derivative."""
    multipliers, stiffness, cap = spring
    force = stiffness * shortfall + (multipliers[row, column] if len(multipliers) else 0.0)
    return min(max(force, 0.0), cap), stiffness * ((force > 0) & (force < cap))


@kernel
def sum_losses(outputs: np.ndarray, targets: Targets, squared: bool, sums: np.ndarray, start: int, stop: int) -> None:
    labels, costs, first, n_columns = targets
    losses = sums[start // BLOCK_ROWS, 0]
    for row in range(start, stop):
        for column in range(n_columns):
            sign = 2.0 * (labels[row] == first + column) - 1
            losses[column] += costs[row] * _loss(1 - sign * outputs[row, column], squared)


@kernel
def differentiate(
    outputs: np.ndarray,
    targets: Targets,
    spring: Spring,
    slopes: np.ndarray,
    curvatures: np.ndarray,
    pulling: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """The loss's two derivatives by each output, and which rows are `pulling` at all."""
    labels, costs, first, n_columns = targets
    for row in range(start, stop):
        total_force = 0.0
        for column in range(n_columns):
            sign = 2.0 * (labels[row] == first + column) - 1
            force, rate = _pull(spring, row, column, 1 - sign * outputs[row, column])
            slopes[row, column], curvatures[row, column] = -sign * costs[row] * force, costs[row] * rate
            total_force += costs[row] * force
        pulling[row] = total_force > 0


@kernel
def differentiate_along(
    outputs: np.ndarray,
    changes: np.ndarray,
    steps: np.ndarray,
    targets: Targets,
    spring: Spring,
    sums: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """The loss's two derivatives by the step, at `outputs + steps * changes`."""
    labels, costs, first, n_columns = targets
    slopes, curvatures = sums[start // BLOCK_ROWS, 0], sums[start // BLOCK_ROWS, 1]
    for row in range(start, stop):
        for column in range(n_columns):
            sign, change = 2.0 * (labels[row] == first + column) - 1, changes[row, column]
            force, rate = _pull(spring, row, column, 1 - sign * (outputs[row, column] + steps[column] * change))
            slopes[column] -= costs[row] * force * sign * change
            curvatures[column] += costs[row] * rate * change * change


@kernel
def update_multipliers(
    outputs: np.ndarray, targets: Targets, spring: Spring, sums: np.ndarray, start: int, stop: int
) -> None:
    """Make the hinge's multipliers its present forces, and sum the duality gap and the dual's rise."""
    labels, costs, first, n_columns = targets
    multipliers, stiffness, _ = spring
    gaps, rises = sums[start // BLOCK_ROWS, 0], sums[start // BLOCK_ROWS, 1]
    for row in range(start, stop):
        for column in range(n_columns):
            shortfall = 1 - (2.0 * (labels[row] == first + column) - 1) * outputs[row, column]
            force, _ = _pull(spring, row, column, shortfall)
            rises[column] += costs[row] * (force - multipliers[row, column]) ** 2 / (2 * stiffness)
            multipliers[row, column] = force
            gaps[column] += costs[row] * (max(shortfall, 0.0) - force * shortfall)


@kernel
def add_multiple(values: np.ndarray, changes: np.ndarray, steps: np.ndarray, start: int, stop: int) -> None:
    for row in range(start, stop):
        for column in range(len(steps)):
            values[row, column] += steps[column] * changes[row, column]


@kernel
def class_gains(outputs: np.ndarray, squared: bool, first: int, gains: np.ndarray, start: int, stop: int) -> None:
    """How much of its loss each row saves by belonging to a column's class."""
    for row in range(start, stop):
        for column in range(min(outputs.shape[1], gains.shape[1] - first)):
            output = outputs[row, column] if abs(outputs[row, column]) < _WILD else 0.0
            gains[row, first + column] = _loss(1 + output, squared) - _loss(1 - output, squared)


@kernel
def dot_columns(left: np.ndarray, right: np.ndarray, sums: np.ndarray, start: int, stop: int) -> None:
    products = sums[start // BLOCK_ROWS, 0]
    for row in range(start, stop):
        for column in range(len(products)):
            products[column] += left[row, column] * right[row, column]


@kernel
def unscale(
    weights: np.ndarray,
    scaled: np.ndarray,
    scales: np.ndarray,
    mean: np.ndarray,
    width: Width,
    sums: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """From the preconditioned coordinates to `weights`, summing their product with the `mean`."""
    at_mean = zeros(weights, width)
    for row in range(start, stop):
        weight = load(scaled, (row, 0), width) * load(scales, (row, 0), width)
        store(weights, (row, 0), weight)
        at_mean += mean[row] * weight
    store(sums, (start // BLOCK_ROWS, 0, 0), at_mean)


@kernel
def scale_derivative(
    weights: np.ndarray,
    back: np.ndarray,
    scales: np.ndarray,
    mean: np.ndarray,
    width: Width,
    scaled: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """The penalty's derivative plus the loss's, which is `back` once centered, in the preconditioned coordinates."""
    totals = load(back, (len(back) - 1, 0), width)
    for row in range(start, stop):
        derivative = load(weights, (row, 0), width) + load(back, (row, 0), width) - mean[row] * totals
        store(scaled, (row, 0), derivative * load(scales, (row, 0), width))
