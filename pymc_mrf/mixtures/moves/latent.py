"""Proposals for latent values, which are the last rows of a mixture.

Where each latent value has a likelihood of its own, a normal approximation to that makes the row
a noisy observation. The value can then be summed out of the jumps along with its label, and drawn
afresh after them. What the approximation misses decides whether all this is accepted.

Noise smooths the likelihood, so the jumps are made on a coarse copy, in which like rows are pooled.
"""

# The fields of a packed record can be set, unlike those of the tuple that describes it.
# mypy: disable-error-code="misc"

from typing import NamedTuple

import numpy as np

from pymc_mrf.mcmc.compiled import kernel
from pymc_mrf.mixtures.moves.gibbs import allocate
from pymc_mrf.mixtures.moves.jumps import jump
from pymc_mrf.mixtures.moves.likelihood import copy, log_likelihood, refresh
from pymc_mrf.mixtures.moves.state import Mixture, accepts, set_prior, set_rate

_SHARED = ("mass", "mean", "sigma", "log_sets", "hyperprior", "tried", "accepted")


class Latent(NamedTuple):
    value: np.ndarray
    proposal: np.ndarray
    guess: np.ndarray
    variance: np.ndarray
    """With `guess`, the normal approximation to each value's likelihood."""
    saved: np.ndarray
    """The masses, means and sigmas to go back to."""
    saved_k: int
    saved_rate: float
    pool: np.ndarray
    """The row of `coarse` for each row of the mixture."""
    coarse: Mixture
    """It shares the mixture's arrays of atoms."""

    @classmethod
    def of(cls, value: np.ndarray, m: Mixture, pools: np.ndarray) -> "Latent":
        """`pools` numbers the group of each value, from zero."""
        seen = m.rows - value.size
        pool = np.append(np.arange(seen), seen + pools).astype(np.uint32)
        centre, half, copies = (
            np.bincount(pool, c[: m.rows]) for c in (m.centre, m.blur, m.copies)
        )
        centre /= np.bincount(pool)
        coarse = Mixture.on(centre, half, copies, centre.size - seen, m.cap, m.is_process, m.rng)
        coarse = coarse._replace(noisy=True, **{name: getattr(m, name) for name in _SHARED})
        rows = value, value.copy(), value.copy(), np.ones(value.size)
        return cls(*rows, np.zeros((3, m.cap + 2)), 0, 1.0, pool, coarse)


@kernel
def blur(m: Mixture, latent: Latent) -> None:
    """Put the approximate likelihoods in place of the values."""
    rows = slice(m.rows - latent.value.size, m.rows)
    copy(m.centre[rows], latent.guess)
    copy(m.blur[rows], latent.variance)
    m.noisy = True
    refresh(m)


@kernel
def sharpen(m: Mixture, latent: Latent) -> None:
    """Put the values back."""
    rows = slice(m.rows - latent.value.size, m.rows)
    copy(m.centre[rows], latent.value)
    m.blur[rows].fill(0.0)
    m.noisy = False


@kernel
def impute(m: Mixture, latent: Latent) -> None:
    """Draw a proposal for each value of a blurred mixture, but for those in held atoms."""
    allocate(m)
    label = m.label[m.label.size - latent.value.size :]
    for i in range(label.size):
        j = label[i]
        if j < m.held:
            latent.proposal[i] = latent.value[i]
            continue
        trust = m.sigma[j] ** 2 / (m.sigma[j] ** 2 + latent.variance[i])
        noise = np.sqrt(trust * latent.variance[i]) * m.rng.standard_normal()
        latent.proposal[i] = m.mean[j] + trust * (latent.guess[i] - m.mean[j]) + noise


@kernel
def save_atoms(m: Mixture, latent: Latent) -> None:
    latent.saved_k, latent.saved_rate = m.k, m.rate
    copy(latent.saved[0], m.mass)
    copy(latent.saved[1], m.mean)
    copy(latent.saved[2], m.sigma)


@kernel
def restore_atoms(m: Mixture, latent: Latent) -> None:
    m.k = latent.saved_k
    set_rate(m, latent.saved_rate)
    copy(m.mass, latent.saved[0])
    copy(m.mean, latent.saved[1])
    copy(m.sigma, latent.saved[2])


@kernel
def _coarsen(m: Mixture, latent: Latent) -> None:
    """Give the coarse copy the atoms, and the mean of each pool of blurred rows."""
    c, pool, seen = latent.coarse, latent.pool, m.rows - latent.value.size
    c.k, c.held = m.k, m.held
    set_prior(c, m.concentration, m.location, m.spread, m.shape, m.rate)
    centre, variance, free = c.centre, c.blur, c.free
    free.fill(0.0)
    for i in range(m.rows):
        free[pool[i]] += m.free[i]
    copy(centre[:seen], m.centre)  # another step may own some of these
    centre[seen : c.rows].fill(0.0)
    variance[seen : c.rows].fill(0.0)
    for i in range(seen, m.rows):
        centre[pool[i]] += m.centre[i]
        variance[pool[i]] += m.blur[i]
    for i in range(seen, c.rows):
        centre[i] /= c.copies[i]
        variance[i] /= c.copies[i]
    refresh(c)


@kernel
def jump_and_impute(m: Mixture, latent: Latent, jumps: int) -> None:
    """Propose new atoms and values together. If they are refused, call `restore_atoms`."""
    coarse = latent.coarse
    save_atoms(m, latent)
    _coarsen(m, latent)
    before = log_likelihood(m) - log_likelihood(coarse)
    jump(coarse, jumps)
    m.k = coarse.k
    set_rate(m, coarse.rate)
    refresh(m)
    refresh(coarse)
    if not accepts(m, log_likelihood(m) - log_likelihood(coarse) - before):
        restore_atoms(m, latent)
        refresh(m)
    impute(m, latent)
