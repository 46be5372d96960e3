"""Proposals for latent values, which are the last rows of a mixture.

Where each latent value has a likelihood of its own, a normal approximation to that makes the row
a noisy observation. The value can then be summed out of the jumps along with its label, and drawn
afresh after them. What the approximation misses decides whether all this is accepted.
"""

# The fields of a packed record can be set, unlike those of the tuple that describes it.
# mypy: disable-error-code="misc"

from typing import NamedTuple

import numpy as np

from pymc_mrf.mcmc.compiled import kernel
from pymc_mrf.mixtures.moves.gibbs import allocate
from pymc_mrf.mixtures.moves.jumps import ODDS, jump
from pymc_mrf.mixtures.moves.likelihood import copy, refresh
from pymc_mrf.mixtures.moves.state import Mixture, set_rate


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

    @classmethod
    def of(cls, value: np.ndarray, cap: int) -> "Latent":
        value = np.array(value, float)
        return cls(
            value, value.copy(), value.copy(), np.ones(value.size), np.zeros((3, cap + 2)), 0, 1.0
        )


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
def jump_and_impute(m: Mixture, latent: Latent, jumps: int) -> None:
    """Propose new atoms and values together. If they are refused, call `restore_atoms`."""
    save_atoms(m, latent)
    jump(m, jumps, ODDS)
    impute(m, latent)
