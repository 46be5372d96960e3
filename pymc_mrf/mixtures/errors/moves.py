"""The compiled sweep of the measurement error model.

t is the true covariate on the scale of its mixture, x is t or exp(t), and u is a surrogate:

    u ~ Normal(level + slope (t - t_origin), 1 / precision)
    logit P(y = 1) = coefficients . (1, x - x_origin, known covariates)

The subjects with a known t come first.
"""

from typing import NamedTuple

import numpy as np

from pymc_mrf.mcmc.compiled import exp, inlined, kernel
from pymc_mrf.mcmc.responses import Responses, log_responses
from pymc_mrf.mixtures.moves.gibbs import renew
from pymc_mrf.mixtures.moves.latent import (
    Latent,
    blur,
    impute,
    jump_and_impute,
    restore_atoms,
    save_atoms,
    sharpen,
)
from pymc_mrf.mixtures.moves.likelihood import add, copy, log_likelihood, refresh
from pymc_mrf.mixtures.moves.special import log
from pymc_mrf.mixtures.moves.state import Mixture, accepts, gamma, log_mean_prior, set_rate
from pymc_mrf.mixtures.moves.sweep import jump_and_allocate

LEVEL, SLOPE, PRECISION = range(3)
MOVES = ("mixture", "each", "all", "slide", "error", "coefficients")
MIXTURE, EACH, ALL, SLIDE, ERROR, COEFFICIENTS = range(len(MOVES))


class Study(NamedTuple):
    responses: Responses
    design: np.ndarray
    """A row for each coefficient. The second, x - x_origin, follows the latent values."""
    is_log: bool
    t_origin: float
    x_origin: float
    t: np.ndarray
    known: int
    reference: np.ndarray
    """The latent values about which the outcome's likelihood is expanded."""
    replicates: np.ndarray
    surrogate: np.ndarray
    """Each subject's mean surrogate."""
    within: float
    """The surrogates' sum of squares about those means."""
    moments: np.ndarray
    """The mean and variance of `surrogate`, and the mean of 1 / `replicates`."""

    error: np.ndarray
    """The level, slope and precision."""
    error_prior: np.ndarray
    """Their normal means and sds, then the gamma shape and rate, as three rows."""
    error_steps: np.ndarray
    """Their rough uncertainties, at a precision of one. Zero leaves one fixed."""
    coefficients: np.ndarray
    coefficient_precision: np.ndarray
    root: np.ndarray
    """A square root of the coefficients' rough covariance."""

    offset: np.ndarray
    predictor: np.ndarray
    score: np.ndarray
    information: np.ndarray
    excess: np.ndarray
    """Two rows: each subject's log likelihood over its approximation, now and as proposed."""
    vectors: np.ndarray
    moves: np.ndarray
    """Whether each of `MOVES` is used."""


@inlined
def _x(s: Study, t: float) -> float:
    return (exp(t) if s.is_log else t) - s.x_origin


@inlined
def _miss(s: Study, i: int, t: float) -> float:
    return s.surrogate[i] - s.error[LEVEL] - s.error[SLOPE] * (t - s.t_origin)


@kernel
def set_offset(s: Study) -> None:
    """Work out the predictor without the true covariate's term."""
    s.offset.fill(0.0)
    for j in range(s.coefficients.size):
        if j != 1:
            add(s.offset, s.coefficients[j], s.design[j])


@kernel
def approximate(s: Study, latent: Latent, flattest: float) -> None:
    """Combine the surrogates' likelihood with a parabola for the outcome's."""
    effect, slope, known = s.coefficients[1], s.error[SLOPE], s.known
    offset, outcome, replicates = s.offset[known:], s.responses.value[known:], s.replicates[known:]
    surrogate, reference = s.surrogate[known:], s.reference
    guess, variance, level, origin = latent.guess, latent.variance, s.error[LEVEL], s.t_origin
    error_precision, is_log, x_origin = s.error[PRECISION], s.is_log, s.x_origin
    for i in range(reference.size):
        x = exp(reference[i]) if is_log else reference[i]
        risk = 1.0 / (1.0 + exp(-offset[i] - effect * (x - x_origin)))
        gain, weight = effect * (x if is_log else 1.0), error_precision * replicates[i] * slope
        score = weight * (surrogate[i] - level - slope * (reference[i] - origin))
        variance[i] = 1.0 / (flattest + weight * slope + gain * gain * risk * (1.0 - risk))
        guess[i] = reference[i] + variance[i] * (score + gain * (outcome[i] - risk))


@kernel
def weigh(s: Study, latent: Latent, values: np.ndarray, row: int) -> float:
    """Set a row of `excess` for these latent values, and return its sum."""
    t, excess, offset, outcome = s.t, s.excess[row], s.offset, s.responses.value
    copy(t[s.known :], values)
    effect, precision, is_log, x_origin = (
        s.coefficients[1],
        s.error[PRECISION],
        s.is_log,
        s.x_origin,
    )
    level, slope, origin = s.error[LEVEL], s.error[SLOPE], s.t_origin
    replicates, surrogate, total = s.replicates, s.surrogate, 0.0
    for i in range(t.size):
        predictor = offset[i] + effect * ((exp(t[i]) if is_log else t[i]) - x_origin)
        miss = surrogate[i] - level - slope * (t[i] - origin)
        own = outcome[i] * predictor - max(predictor, 0.0) - log(1.0 + exp(-abs(predictor)))
        excess[i] = own - 0.5 * precision * replicates[i] * miss * miss
        total += excess[i]
    excess, guess, variance = excess[s.known :], latent.guess, latent.variance
    for i in range(values.size):
        approximation = -0.5 * ((values[i] - guess[i]) ** 2 / variance[i] + log(variance[i]))
        excess[i] -= approximation
        total -= approximation
    return total


@kernel
def move_each(m: Mixture, s: Study, latent: Latent) -> None:
    weigh(s, latent, latent.value, 0)
    impute(m, latent)
    weigh(s, latent, latent.proposal, 1)
    for i in range(latent.value.size):
        if accepts(m, s.excess[1, s.known + i] - s.excess[0, s.known + i]):
            latent.value[i] = latent.proposal[i]


@kernel
def move_all(m: Mixture, s: Study, latent: Latent, jumps: int) -> None:
    before = weigh(s, latent, latent.value, 0)
    jump_and_impute(m, latent, jumps)
    if accepts(m, weigh(s, latent, latent.proposal, 1) - before):
        copy(latent.value, latent.proposal)
    else:
        restore_atoms(m, latent)
        refresh(m)


@kernel
def _log_blurred(m: Mixture, s: Study) -> float:
    """Return the terms of a blurred mixture's density that `slide` changes, over log precision."""
    total, prior = log_likelihood(m), s.error_prior
    for j in range(m.k):
        total += log_mean_prior(m, m.mean[j])
    for j in (LEVEL, SLOPE):
        total -= 0.5 * ((s.error[j] - prior[j, 0]) / prior[j, 1]) ** 2
    precision, count = s.error[PRECISION], 0.0
    for replicates in s.replicates:
        count += replicates
    total += (prior[PRECISION, 0] + count / 2) * np.log(precision)
    total -= (prior[PRECISION, 1] + s.within / 2) * precision
    return total + m.hyperprior[0, 0] * np.log(m.rate) - m.hyperprior[0, 1] * m.rate


@inlined
def _implied(s: Study) -> tuple[float, float]:
    """Return the mean and variance of t that the surrogates imply under the error model."""
    mean = s.t_origin + (s.moments[0] - s.error[LEVEL]) / s.error[SLOPE]
    return mean, (s.moments[1] - s.moments[2] / s.error[PRECISION]) / s.error[SLOPE] ** 2


@kernel
def slide(m: Mixture, s: Study, latent: Latent, flattest: float) -> None:
    """Change the error model, shift and stretch the mixture to match, and redraw the values.

    The surrogates' distribution stays much as it was, so only the validation group resists.
    """
    before = weigh(s, latent, latent.value, 0) + _log_blurred(m, s)
    (mean, variance), error = _implied(s), s.vectors[0, :3]
    copy(error, s.error)
    size = 2.0 * m.rng.random()
    s.error[PRECISION] *= np.exp(size * s.error_steps[PRECISION] * m.rng.standard_normal())
    size *= (s.error[PRECISION] * error[PRECISION]) ** -0.25
    for j in (LEVEL, SLOPE):
        s.error[j] += size * s.error_steps[j] * m.rng.standard_normal()
    new_mean, new_variance = _implied(s)
    save_atoms(m, latent)
    if variance > 0.0 and new_variance > 0.0:
        stretch = np.sqrt(new_variance / variance)
        for j in range(m.k):
            m.mean[j], m.sigma[j] = new_mean + stretch * (m.mean[j] - mean), stretch * m.sigma[j]
        set_rate(m, m.rate * stretch**2)
        approximate(s, latent, flattest)
        blur(m, latent)
        impute(m, latent)
        after = weigh(s, latent, latent.proposal, 1) + _log_blurred(m, s)
        if accepts(m, after - before + m.k * np.log(stretch)):
            copy(latent.value, latent.proposal)
            return
    copy(s.error, error)
    restore_atoms(m, latent)


@kernel
def redraw_error(m: Mixture, s: Study) -> None:
    """Draw each parameter of the error model given the true values."""
    for j in (LEVEL, SLOPE):
        if s.error_steps[j] > 0.0:
            precision = s.error_prior[j, 1] ** -2
            pull = precision * (s.error_prior[j, 0] - s.error[j])
            for i in range(s.t.size):
                column = 1.0 if j == LEVEL else s.t[i] - s.t_origin
                weight = s.error[PRECISION] * s.replicates[i] * column
                precision, pull = precision + weight * column, pull + weight * _miss(s, i, s.t[i])
            s.error[j] += pull / precision + m.rng.standard_normal() / np.sqrt(precision)
    if s.error_steps[PRECISION] > 0.0:
        shape, rate = s.error_prior[PRECISION, 0], s.error_prior[PRECISION, 1] + s.within / 2
        for i in range(s.t.size):
            shape += s.replicates[i] / 2
            rate += s.replicates[i] * _miss(s, i, s.t[i]) ** 2 / 2
        s.error[PRECISION] = gamma(m, shape) / rate


@kernel
def _log_posterior(s: Study, coefficients: np.ndarray, whitened: np.ndarray) -> float:
    """Return the coefficients' log density, and put its gradient times `root` in `whitened`."""
    s.predictor.fill(0.0)
    for j in range(coefficients.size):
        add(s.predictor, coefficients[j], s.design[j])
    total = log_responses(s.responses, s.predictor, s.score, s.information)
    whitened.fill(0.0)
    for j in range(coefficients.size):
        gradient, column, score = (
            -s.coefficient_precision[j] * coefficients[j],
            s.design[j],
            s.score,
        )
        total += 0.5 * gradient * coefficients[j]
        for i in range(score.size):
            gradient += column[i] * score[i]
        add(whitened, gradient, s.root[j])
    return total


@kernel
def move_coefficients(m: Mixture, s: Study) -> None:
    """Take part of a Newton step, with the noise that would leave a normal posterior invariant."""
    count = s.coefficients.size
    trial, step = s.vectors[0, :count], s.vectors[1, :count]
    ahead, back = s.vectors[2, :count], s.vectors[3, :count]
    part = min(1.3 * m.rng.random(), 1.0)
    variance = part * (2.0 - part)
    log_ratio = -_log_posterior(s, s.coefficients, ahead)
    for j in range(count):
        noise = m.rng.standard_normal()
        step[j] = part * ahead[j] + np.sqrt(variance) * noise
        log_ratio += 0.5 * noise * noise
    for j in range(count):
        trial[j] = s.coefficients[j]
        for i in range(count):
            trial[j] += s.root[j, i] * step[i]
    log_ratio += _log_posterior(s, trial, back)
    for j in range(count):
        log_ratio -= 0.5 * (step[j] + part * back[j]) ** 2 / variance
    if accepts(m, log_ratio):
        copy(s.coefficients, trial)


@kernel
def settle(m: Mixture, s: Study, latent: Latent) -> None:
    """Give the latent values back to the mixture and to the regression."""
    sharpen(m, latent)
    copy(s.t[s.known :], latent.value)
    for i in range(s.known, s.t.size):
        s.design[1, i] = _x(s, s.t[i])


@kernel
def move_latent(m: Mixture, s: Study, latent: Latent, jumps: int) -> None:
    flattest = (3.0 * m.spread) ** -2
    set_offset(s)
    approximate(s, latent, flattest)
    blur(m, latent)
    if s.moves[EACH]:
        move_each(m, s, latent)
    if s.moves[ALL] and m.cap > 1:
        move_all(m, s, latent, jumps)
    if s.moves[SLIDE] and s.error_steps[PRECISION] + s.error_steps[SLOPE] > 0.0:
        slide(m, s, latent, flattest)
    settle(m, s, latent)


@kernel
def sweep(m: Mixture, s: Study, latent: Latent, sweeps: int, jumps: int, blurred: int) -> None:
    for _ in range(sweeps):
        if s.moves[MIXTURE]:
            renew(m)
        move_latent(m, s, latent, blurred)
        if s.moves[MIXTURE]:
            jump_and_allocate(m, jumps)
        if s.moves[ERROR]:
            redraw_error(m, s)
        if s.moves[COEFFICIENTS]:
            move_coefficients(m, s)
