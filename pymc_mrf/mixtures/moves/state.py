"""A normal mixture as an unordered set of atoms, which serves both of its priors.

An atom has a mass J, a mean and a standard deviation. With n values, a set of k atoms has density

    A(k) * prod_atoms[J^(delta - 1) exp(-J) p(mean, sigma)] * prod_values[sum_atoms J N(value)]

The finite mixture has A(k) = p(k) k! Gamma(k delta) / (Gamma(k delta + n) Gamma(delta)^k), and its
weights are the masses over their sum. The Dirichlet process has delta = 0 and A(k) = c^k. It has
infinitely many atoms, but only those that are heavier than `FLOOR` or hold a value are ever drawn.
The light ones among these are *held*: they and their values sit out the rest of a sweep.
"""

# The fields of a packed record can be set, unlike those of the tuple that describes it.
# mypy: disable-error-code="misc"

from math import lgamma
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from pymc_mrf.mcmc.compiled import inlined, kernel

FLOOR = 0.3
BIRTH, BUD, SPLIT, RESHAPE, NUDGE, RESCALE = range(6)
JUMPS = ("birth", "bud", "split", "reshape", "nudge", "rescale")
CHANCES = (0.12, 0.2, 0.58, 0.07, 0.03)
LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)
# Rows are padded to a multiple of this, since the remainder of a vectorised loop is slow.
LANES = 32


class Atom(NamedTuple):
    mass: float
    mean: float
    sigma: float


class Mixture(NamedTuple):
    rng: np.random.Generator

    # The data, as rows of equal values.
    rows: int
    rounded: int
    """So many rows at the start are intervals."""
    noisy: bool
    """Whether the rest are seen with normal errors, as latent values are for a time."""
    centre: np.ndarray
    blur: np.ndarray
    """Half the width of a rounded row, or the variance of a noisy row's error."""
    copies: np.ndarray
    appeal: np.ndarray
    """The chance that a new atom is placed near each row, and its running sum, as two rows."""
    label: np.ndarray
    """The atom of each value, row after row."""

    # The likelihood, with the labels of the free values summed out.
    free: np.ndarray
    """How many of each row's values are not in a held atom."""
    lift: np.ndarray
    """Is added to a row's log densities, where they would all underflow."""
    density: np.ndarray
    total: np.ndarray
    proposed: np.ndarray

    # The atoms. The first `held` are held, and the two after the first `k` are for proposals.
    k: int
    held: int
    mass: np.ndarray
    mean: np.ndarray
    sigma: np.ndarray
    members: np.ndarray
    work: np.ndarray
    slot: np.ndarray

    # The prior. A hyperprior whose shape is zero leaves its parameter fixed.
    cap: int
    is_process: bool
    log_sets: np.ndarray
    """log A(k) of the finite mixture."""
    k_cdf: np.ndarray
    """A row for each number of occupied components of the finite mixture."""
    concentration: float
    """delta for the finite mixture, c for the process."""
    location: float
    spread: float
    shape: float
    rate: float
    hyperprior: np.ndarray
    """The shapes and rates of the gamma priors of `rate` and of c, as two rows."""
    log_constant: float

    odds: np.ndarray
    """The cumulative chances of the first five kinds in `JUMPS`."""
    tried: np.ndarray
    accepted: np.ndarray

    @classmethod
    def on(
        cls,
        centre: np.ndarray,
        half_width: np.ndarray,
        copies: np.ndarray,
        latent: int,
        cap: int,
        is_process: bool,
        rng: np.random.Generator,
    ) -> "Mixture":
        """Return a state for these rows, which are in order but for the last `latent`.

        It needs `set_prior` and `adopt` before it can move.
        """
        rows, slots = centre.size, cap + 2
        padding = (0, -rows % LANES)
        length = rows + padding[1]
        return cls(
            rng,
            rows,
            (rows - latent if latent else length) if half_width.any() else 0,
            False,
            np.pad(centre.astype(float), padding, "edge" if rows else "constant"),
            np.pad(half_width.astype(float), padding),
            np.pad(copies.astype(np.int64), padding),
            np.pad(_appeal(centre, latent), ((0, 0), padding)),
            np.zeros(int(copies.sum()), np.int32),
            np.zeros(length),
            np.zeros(length),
            np.zeros((slots, length)),
            np.zeros(length),
            np.zeros(length),
            0,
            0,
            np.zeros(slots),
            np.zeros(slots),
            np.zeros(slots),
            np.zeros(slots),
            np.zeros((3, slots)),
            np.zeros(slots, np.int32),
            cap,
            is_process,
            np.full(slots, -np.inf),
            np.zeros((0, 0) if is_process else (cap + 1, cap + 1)),
            1.0,
            0.0,
            1.0,
            1.0,
            1.0,
            np.zeros((2, 2)),
            0.0,
            np.cumsum(CHANCES),
            np.zeros(len(JUMPS)),
            np.zeros(len(JUMPS)),
        )

    def set_count_prior(self, log_weights: np.ndarray, delta: float) -> None:
        """Tabulate what a finite mixture needs of p(k), which is given for k from 1 to the cap."""
        k = np.arange(1, self.cap + 1)
        ordered = log_weights + gammaln(k + 1) + gammaln(k * delta)
        ordered -= gammaln(k * delta + self.label.size)
        self.log_sets[1:-1] = ordered - k * gammaln(delta)
        log_p = ordered - gammaln(np.maximum(k - np.arange(self.cap + 1)[:, None] + 1, 0))
        top = log_p.max(axis=1, keepdims=True)
        self.k_cdf[:, 1:] = np.exp(log_p - np.where(np.isfinite(top), top, 0)).cumsum(axis=1)


def _appeal(centre: np.ndarray, latent: int) -> np.ndarray:
    """Favour observed rows that lie apart, which are the likeliest to need an atom of their own."""
    chance = np.ones(centre.size)
    if not latent and np.unique(centre).size > 1:
        room = np.sqrt(np.gradient(centre))
        chance += 2 * room / room.mean()
    return np.array([chance, chance.cumsum()]) / max(chance.sum(), 1)


@kernel
def set_prior(
    m: Mixture, concentration: float, location: float, spread: float, shape: float, rate: float
) -> None:
    m.concentration, m.location, m.spread, m.shape = concentration, location, spread, shape
    set_rate(m, rate)


@kernel
def set_rate(m: Mixture, rate: float) -> None:
    m.rate = rate
    m.log_constant = m.shape * np.log(rate) - lgamma(m.shape) + np.log(2.0)


@inlined
def atom_at(m: Mixture, j: int) -> Atom:
    return Atom(m.mass[j], m.mean[j], m.sigma[j])


@inlined
def put(m: Mixture, j: int, atom: Atom) -> None:
    m.mass[j], m.mean[j], m.sigma[j] = atom


@inlined
def least_mass(m: Mixture) -> float:
    return FLOOR if m.is_process else 0.0


@kernel
def gamma(m: Mixture, shape: float) -> float:
    """Draw a unit gamma variate that does not underflow to zero."""
    return max(m.rng.standard_gamma(shape), 1e-200)


@inlined
def below(m: Mixture, count: int) -> int:
    """Draw a whole number below `count`."""
    return int(m.rng.random() * count)


@inlined
def accepts(m: Mixture, log_ratio: float) -> bool:
    return log_ratio > -m.rng.standard_exponential()


@kernel
def prior_sigma(m: Mixture) -> float:
    return np.sqrt(m.rate / gamma(m, m.shape))


@kernel
def prior_atom(m: Mixture, mass: float) -> Atom:
    return Atom(mass, m.location + m.spread * m.rng.standard_normal(), prior_sigma(m))


@inlined
def log_mean_prior(m: Mixture, mean: float) -> float:
    return -0.5 * ((mean - m.location) / m.spread) ** 2 - np.log(m.spread) - LOG_ROOT_TWO_PI


@inlined
def log_sigma_prior(m: Mixture, sigma: float) -> float:
    """Return the log density of log(sigma)."""
    return m.log_constant - 2.0 * m.shape * np.log(sigma) - m.rate / sigma**2


@kernel
def log_atom_prior(m: Mixture, j: int) -> float:
    """Return an atom's factor in the density of a set, over mass, mean and log(sigma)."""
    mass = m.mass[j]
    if not mass > least_mass(m):
        return -np.inf
    power = -1.0 if m.is_process else m.concentration - 1.0
    own = log_mean_prior(m, m.mean[j]) + log_sigma_prior(m, m.sigma[j])
    return own + power * np.log(mass) - mass


@inlined
def log_count_ratio(m: Mixture, k: int) -> float:
    """Return log A(k) - log A(m.k)."""
    if k > m.cap:
        return -np.inf
    if m.is_process:
        return (k - m.k) * np.log(m.concentration)
    return m.log_sets[k] - m.log_sets[m.k]
