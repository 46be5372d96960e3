"""A step function as its moves see it, and how it passes to and from the model's variables."""

from math import lgamma
from typing import Any, NamedTuple

import numpy as np

from pymc_mrf.mcmc.compiled import inlined, kernel

KNOT = np.dtype(
    [
        ("position", float),
        # The events and the exposure up to here. Inside a period, that count is a latent variable.
        ("events", float),
        ("exposure", float),
        ("period", np.int64),
        # The distribution function and the log density of the proposal for new changes.
        ("rank", float),
        ("log_density", float),
        # These belong to the step that starts here.
        ("score", float),
        ("height", float),
        ("log_height", float),
    ]
)
Knot = Any
JUMP, SHIFT = range(2)
LEAST_HEIGHT = 1e-300


class Events(NamedTuple):
    """Exact times, or counts in periods. The edges start and end with the window."""

    binned: bool
    edges: np.ndarray
    """Exact times are edges themselves."""
    before: np.ndarray
    """The number of events up to each edge."""
    exposure: np.ndarray
    """The exposure up to each edge."""


class Values(NamedTuple):
    """The model's variables, with scalars as arrays of one."""

    k: np.ndarray
    positions: np.ndarray
    heights: np.ndarray
    shape: np.ndarray
    rate: np.ndarray


class Steps(NamedTuple):
    events: Events
    values: Values
    knots: np.ndarray
    """The start of the window, the k changes and its end."""
    spare: np.ndarray
    """Two proposed knots."""
    k: np.ndarray
    rising: np.ndarray
    """Whether the next jump is a birth."""
    log_prior: np.ndarray
    """Of each k, with the constant of the positions' density."""
    plain_chances: np.ndarray
    """The chances of a birth and of a death at each k, among Green's moves."""
    hyperprior: np.ndarray
    """The gamma priors of the heights' shape and rate, as four numbers. Empty if not learned."""
    constant: np.ndarray
    """That of the heights' log density."""
    quantiles: np.ndarray
    """Of the proposal for new changes, which is flat between them."""
    log_densities: np.ndarray
    tally: np.ndarray
    """Tries and acceptances, of jumps and of shifts."""
    rng: np.random.Generator


@inlined
def interval_of(edges: np.ndarray, x: float) -> int:
    """Return the last interval that starts at or before x, by a search with no branches."""
    low, size = 0, edges.size - 1
    while size > 1:
        half = size >> 1
        low += half * (edges[low + half] <= x)
        size -= half
    return low


@inlined
def step_at(steps: Steps, position: float) -> int:
    knots, index = steps.knots, 0
    for j in range(1, steps.k[0] + 1):
        index += knots[j].position <= position
    return index


@inlined
def place(events: Events, knot: Knot, position: float) -> None:
    """Put a knot at `position`. Its own period's events are not yet counted."""
    i = interval_of(events.edges, position)
    share = (position - events.edges[i]) / (events.edges[i + 1] - events.edges[i])
    knot.position, knot.period, knot.events = position, i, events.before[i]
    knot.exposure = events.exposure[i] + share * (events.exposure[i + 1] - events.exposure[i])


@inlined
def _log_gamma(x: float) -> float:
    """Stirling's series, good to ten digits where it is used, takes a third of libm's time."""
    if x < 10.0:
        return lgamma(x)
    inverse = 1.0 / x
    square = inverse * inverse
    series = inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260)))
    return (x - 0.5) * np.log(x) - x + 0.5 * np.log(2 * np.pi) + series


@inlined
def score(steps: Steps, left: Knot, right: Knot) -> float:
    """Return a step's factor in the log posterior, with its height integrated out."""
    shape = steps.values.shape[0] + (right.events - left.events)
    rate = steps.values.rate[0] + (right.exposure - left.exposure)
    marginal = steps.constant[0] + _log_gamma(shape) - shape * np.log(rate)
    return marginal + np.log(right.position - left.position)


@kernel
def rescore(steps: Steps) -> None:
    shape, knots = steps.values.shape[0], steps.knots
    steps.constant[0] = shape * np.log(steps.values.rate[0]) - lgamma(shape)
    for j in range(steps.k[0] + 1):
        knots[j].score = score(steps, knots[j], knots[j + 1])


@inlined
def accept(steps: Steps, kind: int, log_ratio: float) -> bool:
    accepted = steps.rng.standard_exponential() > -log_ratio
    steps.tally[kind, 0] += 1
    steps.tally[kind, 1] += accepted
    return accepted


@inlined
def insert(steps: Steps, j: int, knot: Knot) -> None:
    knots = steps.knots
    steps.k[0] += 1
    for i in range(steps.k[0] + 1, j, -1):
        knots[i] = knots[i - 1]
    knots[j] = knot


@inlined
def remove(steps: Steps, j: int) -> None:
    knots = steps.knots
    for i in range(j, steps.k[0] + 1):
        knots[i] = knots[i + 1]
    steps.k[0] -= 1


@kernel
def _count_within_period(steps: Steps, j: int) -> None:
    """Draw how many of its period's events come before knot j, given the heights."""
    events, knots, knot = steps.events, steps.knots, steps.knots[j]
    counted = max(knots[j - 1].events, knot.events)
    since = max(knots[j - 1].exposure, events.exposure[knot.period])
    early, late = knots[j - 1].height * (knot.exposure - since), 0.0
    for i in range(j, steps.k[0] + 1):
        until = min(knots[i + 1].exposure, events.exposure[knot.period + 1])
        late += knots[i].height * max(until - knots[i].exposure, 0.0)
    waiting = int(events.before[knot.period + 1] - counted)
    knot.events = counted + (steps.rng.binomial(waiting, early / (early + late)) if waiting else 0)


@kernel
def load(steps: Steps) -> None:
    """Take in the model's variables."""
    events, values, knots, quantiles = steps.events, steps.values, steps.knots, steps.quantiles
    k = steps.k[0] = values.k[0]
    first, last = knots[0], knots[k + 1]
    first.position, first.events, first.exposure, first.rank = events.edges[0], 0.0, 0.0, 0.0
    last.position, last.events = events.edges[-1], events.before[-1]
    last.exposure, last.rank = events.exposure[-1], 1.0
    for j in range(1, k + 1):
        position = values.positions[j - 1]
        place(events, knots[j], position)
        cell = interval_of(quantiles, position)
        within = (position - quantiles[cell]) / (quantiles[cell + 1] - quantiles[cell])
        knots[j].rank = (cell + within) / steps.log_densities.size
        knots[j].log_density = steps.log_densities[cell]
    for j in range(k + 1):
        knots[j].height, knots[j].log_height = values.heights[j], np.log(values.heights[j])
    if events.binned:
        for j in range(1, k + 1):
            _count_within_period(steps, j)
    rescore(steps)


@kernel
def store(steps: Steps) -> None:
    """Write the model's variables, with fresh draws of their padding."""
    values, knots, rng, k = steps.values, steps.knots, steps.rng, steps.k[0]
    start, end = knots[0].position, knots[k + 1].position
    values.k[0] = k
    for j in range(values.positions.size):
        values.positions[j] = knots[j + 1].position if j < k else end + (end - start) * rng.random()
    for j in range(values.heights.size):
        values.heights[j] = max(knots[j].height, LEAST_HEIGHT) if j <= k else rng.random()
