"""The records that a sparse block's moves share.

`x` holds every field and normal coefficient. Each term of the log target, prior or likelihood, is
a normal, Poisson or binomial response to one row of `predictor = entries @ x + offsets`. The rows
run: pins, other normal rows, Poisson rows, binomial rows, guides. A pin holds a weighted mean of
`x` at a fixed value. A guide has no term, and carries the curvature of the foreign ones.
"""

from typing import NamedTuple

import numpy as np

from pymc_mrf.field.names import MOVES
from pymc_mrf.mcmc.compiled import Foreign
from pymc_mrf.mcmc.responses import Responses
from pymc_mrf.mcmc.sparse import SparseFactor

TUNING = np.dtype(
    [
        ("gain", float),
        ("step_size", float),
        ("turn", float),
        ("acceptance", float),
        ("widest", float),  # the largest variance of a count's predictor
        ("scale", float, len(MOVES)),  # of each kind of move's proposals
        ("rate", float, len(MOVES)),  # the mean number of each in a sweep
    ],
    align=True,
)


class Lists(NamedTuple):
    """List i is `members[starts[i]:starts[i + 1]]`."""

    starts: np.ndarray
    members: np.ndarray


class Multipliers(NamedTuple):
    """Each is a product of the hyperparameters' scalars, raised to a power."""

    scalars: Lists
    power: np.ndarray
    rows: np.ndarray
    """How many normal rows have it as their precision, and need its normalising constant."""


class Parts(NamedTuple):
    """Part i adds `base[i]` times a multiplier to an entry or, past those, to an offset."""

    entry: np.ndarray
    base: np.ndarray
    multiplier: np.ndarray


class Factored(NamedTuple):
    """A faster form of the rows from `first` until `stop`: a table with a line for each sample."""

    first: int
    stop: int
    cells: int
    runs: np.ndarray
    """Lines (latent, start, at, length): it adds these `shapes` to the curves, from `at` on."""
    shapes: np.ndarray
    pairs: np.ndarray
    """The sample and the curve of each weight."""
    weights: np.ndarray
    curves: np.ndarray


class Target(NamedTuple):
    columns: Lists
    """Of each row's entries."""
    entries: np.ndarray
    """At the present hyperparameters, as is `normal.size`. The offsets follow the entries."""
    parts: Parts
    """Of those entries alone that the hyperparameters change."""
    factored: Factored
    multipliers: Multipliers
    pins: int
    normal: Responses
    precision: Parts
    poisson: Responses
    binomial: Responses
    foreign: Foreign


class Expansion(NamedTuple):
    """Row r's term is about `pull[r] * predictor - weights[r] * predictor**2 / 2`."""

    point: np.ndarray
    weights: np.ndarray
    pull: np.ndarray
    slots: np.ndarray
    """Where the product of each pair of entries in a row goes, in the factor."""
    dense: np.ndarray
    """The rows that are too long for that, in order."""
    factored: np.ndarray
    """The factored rows have no slots. This is their part of the factor's values, once for all."""


class Neighbourhood(NamedTuple):
    """For each entry of `x`."""

    neighbours: Lists
    entries: Lists
    rows: np.ndarray
    """Of `entries.members`."""
    pin: np.ndarray
    """The row that pins it, or -1."""
    share: np.ndarray
    """Its weight in that row."""


class Frame(NamedTuple):
    """The Gaussian that approximates the target, at or near some value of the hyperparameters."""

    factor: SparseFactor
    mean: np.ndarray
    log_det: np.ndarray


class Work(NamedTuple):
    """Scratch space."""

    z: np.ndarray
    momentum: np.ndarray
    gradient: np.ndarray
    direction: np.ndarray
    multipliers: np.ndarray
    misses: np.ndarray
    dense: np.ndarray
    predictor: np.ndarray
    score: np.ndarray
    information: np.ndarray
    change: np.ndarray
    support: np.ndarray
    touched: np.ndarray
    is_reached: np.ndarray
    is_touched: np.ndarray


class Block(NamedTuple):
    x: np.ndarray
    trial: np.ndarray
    target: Target
    expansion: Expansion
    neighbourhood: Neighbourhood
    work: Work
    tuning: np.ndarray
    tally: np.ndarray
    rng: np.random.Generator
