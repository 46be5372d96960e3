"""The records that the moves share.

`x` is the log intensity of each cell and `intensity` its exponential. Up to a constant, the
log target of a chain is

    linear . x - rate . intensity + sum(count * log(sums @ intensity)) - moment terms
        + outcome terms - quadratic terms - soft terms + foreign terms,   where the walls allow.

Vectors over cells that a row may index past their end are padded with zeros.
"""

from typing import NamedTuple, Self

import numpy as np

from pymc_mrf.field.names import MOVES
from pymc_mrf.mcmc.banded import Factor
from pymc_mrf.mcmc.compiled import Foreign
from pymc_mrf.mcmc.responses import NORMAL, Responses

# What the target says about a shift of the whole field.
OWN_LEVEL = 0
"""It depends on the level, which is sampled with the rest."""
FREE_LEVEL = 1
"""Only the prior does. The level is integrated out of the target and drawn afterwards."""
PINNED_LEVEL = 2
"""The level is fixed, and the target is read at the field shifted to it."""

BLOCK, TENT, HINGE = range(3)

TUNING = np.dtype(
    [
        ("gain", float),  # of the stochastic approximation; zero after warm-up
        ("step_size", float),
        ("turn", float),  # the mean angle of a trajectory
        ("acceptance", float),  # that the step size aims at
        ("segment_scale", float, 3),  # for blocks, tents and hinges
        ("level_scale", float),
        ("segments", float),  # mean number of proposals in a sweep
        ("sites", float),
        ("swaps", int),
        ("enabled", int, len(MOVES)),
    ],
    align=True,
)


class Stencil(NamedTuple):
    """Local contrasts: term t at cell i is `rows[t, :, i] . x[i:i + 4] + offset[t, i]`."""

    rows: np.ndarray
    offset: np.ndarray
    weight: np.ndarray
    """Zero where the term is absent."""


class Sums(NamedTuple):
    """Weighted sums of intensity over runs of cells. A normaliser has a negative count."""

    first: np.ndarray
    bounds: np.ndarray
    """Sum j has `weights[bounds[j]:bounds[j + 1]]`, from cell `first[j]` on."""
    weights: np.ndarray
    count: np.ndarray  # type: ignore[assignment]


class Moments(NamedTuple):
    """Normal observations of `values[j] . p`, for the cell probabilities p."""

    values: np.ndarray
    observed: np.ndarray
    precision: np.ndarray


class Outcomes(NamedTuple):
    """Responses whose predictors are `offset + load * x[cell]`."""

    responses: Responses
    cell: np.ndarray
    load: np.ndarray
    offset: np.ndarray
    predictor: np.ndarray
    score: np.ndarray
    information: np.ndarray

    @classmethod
    def of(
        cls, responses: Responses, cell: np.ndarray, load: np.ndarray, offset: np.ndarray
    ) -> Self:
        given = cell.astype(np.uint32), load.copy(), offset.copy()
        return cls(responses, *given, *np.zeros((3, cell.size)))

    @classmethod
    def none(cls) -> Self:
        return cls.of(Responses.of(NORMAL, [], []), *np.zeros((3, 0)))


class Patches(NamedTuple):
    """Heavy tails: the scaled terms of a patch share one gamma-distributed local precision."""

    index: np.ndarray  # type: ignore[assignment]
    size: np.ndarray
    df: float


class Level(NamedTuple):
    """The level's prior: gamma if `shape` is positive, else `weights . x ~ Normal(mean, sd)`."""

    mode: int
    shape: float
    rate: np.ndarray
    weights: np.ndarray
    mean: float
    sd: float


class Target(NamedTuple):
    linear: np.ndarray
    rate: np.ndarray
    sums: Sums
    moments: Moments
    outcomes: Outcomes
    quadratic: Stencil
    """Acts on x minus the centre. The first `scaled` terms are multiplied by the precision."""
    scaled: int
    patches: Patches
    anchors: np.ndarray
    """Dense rows, each with a unit normal prior."""
    soft: Stencil
    """The penalty is the exponential of the contrast. An absent term has offset -inf."""
    walls: Stencil
    """The contrast must not be negative."""
    unimodal: bool
    """The last term of the walls holds slopes, of any sign so long as there is no valley."""
    level: Level
    foreign: Foreign
    position: np.ndarray
    alone: np.ndarray
    """The cells that no interaction touches."""
    has_mass: bool
    """Some term depends on the intensity."""
    has_outcomes: bool
    """Asking `outcomes` itself would slow a small sweep."""
    markov: bool
    """Given one auxiliary variable for each normaliser, every term is local."""


class Bends(NamedTuple):
    """The log sums to straighten: `log(weights[j] . intensity) ~ tangents[j] . x + offset[j]`."""

    weights: np.ndarray
    tangents: np.ndarray
    offset: np.ndarray
    loads: np.ndarray
    """The force that a unit change in each log sum exerts."""


class Bending(NamedTuple):
    """A frame's directions for the bends, and scratch space."""

    directions: np.ndarray
    shares: np.ndarray
    inverse: np.ndarray
    excess: np.ndarray
    amounts: np.ndarray
    step: np.ndarray


class Folds(NamedTuple):
    """A wall's slack is `slack * exp(contrast / slack + skew)`, in the frame's own contrast."""

    order: int
    """Of the walls' contrasts, or 0 if they are not folded."""
    precision: float
    """At which the slacks were measured."""
    slack: np.ndarray
    inverse: np.ndarray
    skew: np.ndarray
    recursion: np.ndarray
    """Gives a cell from its contrast, the last cell and the one before."""
    fit: np.ndarray
    shapes: np.ndarray


class Expansion(NamedTuple):
    """A quadratic stand-in for all but the quadratic terms. It affects speed only."""

    point: np.ndarray
    gradient: np.ndarray
    diagonal: np.ndarray
    outcome_gradient: np.ndarray
    """The outcomes' part, at unit `Frame.fidelity`, and the coefficients' effect on it."""
    outcome_diagonal: np.ndarray
    """Empty if there are no outcomes."""
    rows: np.ndarray
    """The quadratic terms' rows, then those that carry `weights`."""
    weights: np.ndarray
    columns: np.ndarray
    relief: np.ndarray
    """A column whose curvature is negative."""
    gauge: np.ndarray
    """Unless the field has its own level, `gauge . (x - point)` is given a unit normal one."""
    bends: Bends
    wall_pull: np.ndarray
    """The force at zero slack of the last `rows`, if those are the walls."""
    folds: Folds
    roughness: float
    """A bound on the prior variance at unit precision, which sizes the factor's ridge."""


class Frame(NamedTuple):
    """The smoothing parameters, and the Gaussian that approximates the target given them."""

    precision: np.ndarray
    fidelity: np.ndarray
    """Multiplies the outcomes' log likelihood: one over the square of a noise scale."""
    local: np.ndarray
    centre: np.ndarray
    anchor_mean: np.ndarray
    weights: np.ndarray
    factor: Factor
    bending: Bending
    mean: np.ndarray
    log_det: np.ndarray
    """NaN while the Gaussian is out of date."""


class Work(NamedTuple):
    """Scratch vectors."""

    intensity: np.ndarray
    outflow: np.ndarray
    shifted: np.ndarray
    straight: np.ndarray
    deviation: np.ndarray
    force: np.ndarray
    gradient: np.ndarray
    z: np.ndarray
    momentum: np.ndarray
    velocity: np.ndarray
    normal: np.ndarray
    direction: np.ndarray
    rate: np.ndarray
    growth: np.ndarray
    patch_sums: np.ndarray
    anchor_miss: np.ndarray


class Bounces(NamedTuple):
    """The walls as a trajectory sees them, and what warm-up learns from its bounces."""

    facing: np.ndarray
    clearance: np.ndarray
    """Each wall's contrast at the frame's mean."""
    latest: np.ndarray
    """The number of hits (row 0) and their impulse (row 1) for each wall, in one trajectory."""
    total: np.ndarray
    time: np.ndarray


class Chain(NamedTuple):
    x: np.ndarray
    trial: np.ndarray
    target: Target
    expansion: Expansion
    first: Frame
    second: Frame
    active: np.ndarray
    """Which of the two frames is current. The other takes proposals."""
    work: Work
    bounces: Bounces
    tuning: np.ndarray
    tally: np.ndarray
    """Acceptance (row 0) and proposals (row 1) for each kind of move."""
    rng: np.random.Generator
