"""One class for each row, with the highest summed score that bounds on the class sizes allow.

This is a transportation problem whose dual has one offset for each class. Every row starts in the class that is best
under some offsets. Rows then move along shortest paths between classes, from those with too many to those with too
few, and the offsets follow so that each row stays in its best class. Only rows near a tie can move, so only they are
looked at, and a cold start takes its offsets from a sample.
"""

from dataclasses import dataclass

import numpy as np

from sslgraph.core.executor import map_blocks
from sslgraph.core.features import read_only
from sslgraph.core.jit import inline, kernel
from sslgraph.linalg.blocks import BLOCK_ROWS

_SAMPLE_STEP = 17  # a prime, so that classes which take turns are all sampled
_NONE = -1
_ROW, _CHILD, _SIBLING = range(3)  # the links of a node in a pairing heap


@dataclass(frozen=True)
class Assignment:
    labels: np.ndarray
    """Each row's class. int32."""
    offsets: np.ndarray
    """`labels` is `argmax(scores + offsets)` up to ties. Positive only at a lower bound, negative only at an upper."""


def apportion(shares: np.ndarray, n_rows: int) -> np.ndarray:
    """Whole counts that sum to `n_rows`, as near as can be to `shares`."""
    exact = shares / shares.sum() * n_rows
    counts = exact.astype(np.int64)
    counts[np.argsort(counts - exact, kind="stable")[: n_rows - counts.sum()]] += 1
    return counts


def assign(scores: np.ndarray, lower: np.ndarray, upper: np.ndarray, offsets: np.ndarray | None = None) -> Assignment:
    """The exact optimum for finite (n, C) `scores`, in which class c gets `lower[c]` to `upper[c]` rows.

    The `offsets` of an earlier result for similar scores make it faster.
    """
    scores, (n_rows, n_classes) = read_only(scores), scores.shape
    bounds = np.array([lower, upper], dtype=np.int64)
    if (bounds[0] > bounds[1]).any() or not bounds[0].sum() <= n_rows <= bounds[1].sum() or bounds.min() < 0:
        raise ValueError(f"No assignment of {n_rows} rows has class sizes between {lower} and {upper}.")
    market = _Market(scores, bounds, np.zeros(n_classes) if offsets is None else offsets)
    by_sample = np.sqrt(_SAMPLE_STEP * n_rows * n_classes)  # over twice the rows that a sample's offsets misplace
    if n_rows > _SAMPLE_STEP and market.misplaced() > by_sample:
        sample = scores[::_SAMPLE_STEP]
        scaled = bounds * (len(sample) / n_rows)
        rough = assign(sample, np.floor(scaled[0] * (1 - 1e-12)), np.ceil(scaled[1] * (1 + 1e-12)), offsets)
        market = _Market(scores, bounds, rough.offsets)
    n_candidates = 4 * market.misplaced() + 64 * n_classes
    while market.misplaced():
        market.exchange(n_candidates)
        n_candidates *= 4
    return Assignment(market.labels, market.prices[:-1] - market.prices[-1])


class _Market:
    """A flow from rows through classes to a sink, the last node. Each class passes on a quota within its bounds."""

    def __init__(self, scores: np.ndarray, bounds: np.ndarray, offsets: np.ndarray) -> None:
        self.scores, self.bounds, self.prices = scores, bounds, np.append(offsets, 0.0)
        self.labels, self.leads = np.full(len(scores), _NONE, np.int32), np.empty(len(scores))
        counts = self._rank()
        self.quotas = np.where(offsets > 0, bounds[0], np.where(offsets < 0, bounds[1], np.clip(counts, *bounds)))
        self.excess = np.append(counts - self.quotas, self.quotas.sum() - len(scores))

    def misplaced(self) -> int:
        return int(np.abs(self.excess).sum()) // 2

    def exchange(self, n_candidates: int) -> None:
        """Place as many rows as can be placed by moving only the `n_candidates` that are nearest to a tie."""
        n_rows, n_classes = self.scores.shape
        radius = np.partition(self.leads, n_candidates)[n_candidates] if n_candidates < n_rows else np.inf
        candidates = np.flatnonzero(self.leads <= radius)
        n_nodes = (2 * len(candidates) + n_classes) * n_classes  # only the pages in use take memory
        heaps = np.full((n_classes, n_classes), _NONE), np.empty(n_nodes), np.empty((n_nodes, 3), np.int64)
        paths = np.empty(n_classes + 1), np.empty((n_classes + 1, 2), np.int64), np.empty(n_classes + 1, np.bool_)
        flow = self.bounds, self.quotas, self.excess, self.prices
        _exchange(self.scores, self.labels, candidates, self.prices.copy(), radius, flow, heaps, paths)
        if self.misplaced():
            self._rank()

    def _rank(self) -> np.ndarray:
        n_rows, n_classes = self.scores.shape
        counts = np.zeros((n_rows // BLOCK_ROWS + 1, n_classes), np.int64)
        map_blocks(_rank, n_rows, BLOCK_ROWS, self.scores, self.prices, self.labels, self.leads, counts)
        return counts.sum(axis=0)


@kernel
def _rank(
    scores: np.ndarray,
    prices: np.ndarray,
    labels: np.ndarray,
    leads: np.ndarray,
    counts: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Give each row without a class its best one, and find how far that leads the next best."""
    for row in range(start, stop):
        best, first, second = 0, -np.inf, -np.inf
        for column in range(scores.shape[1]):
            value = scores[row, column] + prices[column]
            best = column if value > first else best
            second = max(second, min(first, value))
            first = max(first, value)
        leads[row] = first - second
        if labels[row] == _NONE:
            labels[row] = best
        counts[start // BLOCK_ROWS, labels[row]] += 1


@kernel
def _exchange(
    scores: np.ndarray,
    labels: np.ndarray,
    candidates: np.ndarray,
    old_prices: np.ndarray,
    radius: float,
    flow: tuple,
    heaps: tuple,
    paths: tuple,
) -> None:
    """Augment along shortest paths, until prices would drift so far apart that a row left out might want to move."""
    _, quotas, excess, prices = flow
    distances, steps, _ = paths
    sink, n_used = len(quotas), np.int64(0)
    for row in candidates:
        n_used = _offer(scores, row, labels[row], old_prices, radius, heaps, n_used)
    for source in range(sink + 1):
        while excess[source] > 0:
            node = _nearest_deficit(source, labels, flow, heaps, paths)
            if node == _NONE or n_used + sink * sink > len(heaps[1]):
                return
            length, least, most = distances[node], np.inf, -np.inf
            for other in range(sink):
                drift = prices[other] + min(distances[other], length) - old_prices[other]
                least, most = min(least, drift), max(most, drift)
            if most - least > radius:
                return
            for other in range(sink + 1):
                prices[other] += min(distances[other], length)
            excess[source] -= 1
            excess[node] += 1
            while node != source:
                before, row = steps[node, 0], steps[node, 1]
                if node == sink:
                    quotas[before] += 1
                elif before == sink:
                    quotas[node] -= 1
                else:
                    labels[row] = node
                    n_used = _offer(scores, row, node, old_prices, radius, heaps, n_used)
                node = before


@inline
def _nearest_deficit(source: int, labels: np.ndarray, flow: tuple, heaps: tuple, paths: tuple) -> int:
    """Dijkstra's search. `steps` gets the node before each node, and the row that would move between the two."""
    bounds, quotas, excess, prices = flow
    roots, losses, links = heaps
    distances, steps, settled = paths
    sink = len(quotas)
    for node in range(sink + 1):
        distances[node], settled[node] = np.inf, False
    distances[source], here = 0.0, source
    while here != _NONE and excess[here] >= 0:
        settled[here], nearest, least = True, _NONE, np.inf
        for node in range(sink + 1):
            if settled[node]:
                continue
            loss, row = np.inf, _NONE
            if node == sink:
                loss = 0.0 if quotas[here] < bounds[1, here] else np.inf
            elif here == sink:
                loss = 0.0 if quotas[node] > bounds[0, node] else np.inf
            else:
                top = roots[here, node]
                while top != _NONE and labels[links[top, _ROW]] != here:  # it has moved since it was offered
                    top = roots[here, node] = _pop(top, losses, links)
                if top != _NONE:
                    loss, row = losses[top], links[top, _ROW]
            distance = distances[here] + max(loss + prices[here] - prices[node], 0.0)
            if distance < distances[node]:
                distances[node], steps[node, 0], steps[node, 1] = distance, here, row
            if distances[node] < least:
                nearest, least = node, distances[node]
        here = nearest
    return here


@inline
def _offer(scores: np.ndarray, row: int, own: int, prices: np.ndarray, radius: float, heaps: tuple, n_used: int) -> int:
    """Enter `row` in the heap of moves from its `own` class to each class within `radius`."""
    roots, losses, links = heaps
    for other in range(scores.shape[1]):
        loss = np.float64(scores[row, own]) - scores[row, other]
        if other != own and loss + prices[own] - prices[other] <= radius:
            losses[n_used] = loss
            links[n_used, _ROW], links[n_used, _CHILD], links[n_used, _SIBLING] = row, _NONE, _NONE
            roots[own, other] = _meld(n_used, roots[own, other], losses, links)
            n_used += 1
    return n_used


@inline
def _meld(first: int, second: int, losses: np.ndarray, links: np.ndarray) -> int:
    if second == _NONE:
        return first
    if losses[second] < losses[first]:
        first, second = second, first
    links[second, _SIBLING], links[first, _CHILD] = links[first, _CHILD], second
    return first


@inline
def _pop(root: int, losses: np.ndarray, links: np.ndarray) -> np.int64:
    """The heap without its root: the children are melded in pairs, and then the pairs from last to first."""
    child, pairs, rest = links[root, _CHILD], np.int64(_NONE), np.int64(_NONE)
    while child != _NONE:
        partner = links[child, _SIBLING]
        following = _NONE if partner == _NONE else links[partner, _SIBLING]
        pair = _meld(child, partner, losses, links)
        links[pair, _SIBLING], pairs, child = pairs, pair, following
    while pairs != _NONE:
        following = links[pairs, _SIBLING]
        rest, pairs = _meld(pairs, rest, losses, links), following
    return rest
