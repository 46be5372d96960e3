"""Regressions and hazards take the compiled path, and their coefficients are moved exactly."""

from functools import cache

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.special import expit

import pymc_mrf as mrf
from pymc_mrf.field.moves.slopes import log_carried
from pymc_mrf.field.predictors import LinearTerm
from tests.checks import (
    INTERPRETED,
    advance,
    assert_follows,
    assert_matches,
    evaluator,
    foreign_terms,
    sample,
    warm_step,
    warm_up,
)
from tests.field import cases
from tests.field.cases import CELLS, EDGES

INDEX = np.array([0, 0, 0, 1, 2, 2, 3, 3])
X = np.array([[1, 0], [1, 0], [0.2, 1], [-1, 1], [0.5, 0], [2, 1], [1.5, 0], [3, 1]])
OFFSET = np.array([0.3, 0.3, -0.2, 0, 0.1, -0.4, 0.2, 0])
Y, TRIALS = np.array([1, 3, 0, 2, 1, 4, 0, 5]), np.array([3, 4, 2, 2, 5, 6, 1, 5])
ENTRY = np.array([1, 1, 1.2, 1.5, 3.5, 1, 3, 2])
EXIT = np.array([1.3, 3, 2.2, 6.5, 3.9, 4.4, 5, 4])
EVENTS = np.array([1, 1, 0, 0, 1, 1, 1, 0])
MEAN, SD = np.array([0.2, -0.1]), np.array([0.7, 1.2])


def hazard(nu, log_risk):
    options = {"event_observed": EVENTS, "entry": ENTRY, "log_risk": log_risk}
    return mrf.CellHazard("y", nu, CELLS, **options, observed=EXIT)


def normal(mean, sigma=0.8):
    return pm.Normal("y", mean, sigma, observed=Y)


FAMILIES = {
    "poisson": lambda nu, rest: pm.Poisson("y", pt.exp(rest + nu[INDEX]), observed=Y),
    "binomial": lambda nu, rest: pm.Binomial("y", TRIALS, logit_p=rest + nu[INDEX], observed=Y),
    "normal": lambda nu, rest: normal(rest + nu[INDEX], pm.LogNormal("sigma", 0, 0.5)),
    "hazard": hazard,
}
PLAIN = {
    **{name: lambda nu, b, f=f: f(nu, OFFSET + X @ b) for name, f in FAMILIES.items()},
    "bernoulli": lambda nu, b: pm.Bernoulli(
        "y", pm.math.invlogit(nu[INDEX] - X @ b), observed=Y > 1
    ),
    "exposure": lambda nu, b: pm.Poisson(
        "y", Y * 2 * pt.exp(nu[INDEX] + b[0] * X[:, 1]), observed=Y
    ),
    "loads": lambda nu, b: normal(3 + X[:, 0] * nu[INDEX] + pt.dot(pm.Data("x", X), b), TRIALS),
    "scaled noise": lambda nu, b: normal(nu[INDEX] + b[1], pm.HalfNormal("sigma", 2) * TRIALS),
    "replicates": lambda nu, b: pm.Normal("y", nu + b[0], observed=Y.reshape(2, 4)),
}
LOOK_ALIKES = {
    "two cells": lambda nu, b: normal(nu[INDEX] - nu[INDEX[::-1]] + X @ b),
    "product": lambda nu, b: normal(b[0] * nu[INDEX]),
    "probit": lambda nu, b: pm.Bernoulli("y", pm.math.invprobit(nu[INDEX]), observed=Y > 1),
    "curved": lambda nu, b: normal(nu[INDEX] + X @ pt.exp(b)),
    "noise of the field": lambda nu, b: normal(nu[INDEX], pt.exp(nu[0])),
    "noise of the slope": lambda nu, b: normal(nu[INDEX] + X @ b, pt.exp(b[0])),
    "risk of the field": lambda nu, b: hazard(nu, X @ b + nu[0]),
}


def build(likelihood, case="normal level", prior=None, **changes):
    with pm.Model() as model:
        slope = prior() if prior else pm.Normal("slope", MEAN, SD)
        likelihood(cases.field(case, **changes), slope)
    return model


@pytest.mark.parametrize("name", PLAIN)
def test_the_compiled_terms_and_their_gradient_are_the_models(name):
    model = build(PLAIN[name])
    step = mrf.SegmentRescaleMetropolis(model.free_RVs, model=model, compile_kwargs=INTERPRETED)
    assert step.plans[0].fields[0].foreign_terms == []
    point, logp = model.initial_point(), evaluator(model, model.logp())
    (sampler,) = step.begin(point, None).samplers
    rng, misses = np.random.default_rng(1), []

    def height(slope):
        point["slope"][:] = slope
        return log_carried(sampler._carriages[0])

    for slope in rng.standard_normal((3, 2)):
        sampler.x[:], sampler._work.held[:] = rng.standard_normal(4), 0
        slopes = [(height(slope + h) - height(slope - h)) / 2e-6 for h in 1e-6 * np.eye(2)]
        misses.append(height(slope) - logp(**point | {"nu": sampler.trial.copy()}))
        np.testing.assert_allclose(sampler._work.gradient[:2], slopes, rtol=1e-5, atol=1e-5)
    assert np.ptp(misses) < 1e-8


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_look_alikes_are_left_to_pytensor(name):
    model = build(LOOK_ALIKES[name])
    assert foreign_terms(model, model.free_RVs) == ["y"]


def log_likelihood(family, nu, rest, log_sigma=None):
    eta = rest + nu[:, INDEX]
    if family == "poisson":
        return (Y * eta - np.exp(eta)).sum(-1)
    if family == "binomial":
        return (Y * eta - TRIALS * np.logaddexp(0, eta)).sum(-1)
    if family == "normal":
        fit = stats.norm.logpdf(Y, eta, np.exp(log_sigma)[:, None]).sum(-1)
        return fit + stats.norm.logpdf(log_sigma, 0, 0.5)
    overlap = np.minimum(EXIT[:, None], EDGES[1:]) - np.maximum(ENTRY[:, None], EDGES[:-1])
    log_hazard = nu - np.log(np.diff(EDGES))
    at_exit = log_hazard[:, np.searchsorted(EDGES, EXIT) - 1] + rest
    covered = np.exp(log_hazard) @ np.maximum(overlap, 0).T
    return (EVENTS * at_exit - np.exp(rest) * covered).sum(-1)


@cache
def exact(family, case, prior=stats.norm):
    def rest(nu, first, second, *noise):
        slope = np.column_stack([first, second])
        own = prior.logpdf(slope, MEAN, SD).sum(-1)
        return own + log_likelihood(family, nu, OFFSET + slope @ X.T, *noise)

    return cases.exact_prior(case).posterior(rest, extra=2 + (family == "normal"))


def joint(draws):
    noise = [np.log(draws["sigma"])] if "sigma" in draws else []
    return np.column_stack([draws["nu"], draws["slope"], *noise])


@pytest.mark.parametrize(
    ("family", "case"),
    [
        ("hazard", "gammas"),
        ("hazard", "pinned"),
        ("hazard", "log-concave"),
        ("poisson", "all terms"),
        ("binomial", "down then up"),
        ("binomial", "gamma"),
        ("normal", "normal level"),
        ("normal", "increasing"),
    ],
)
def test_the_posterior_matches_importance_sampling(family, case):
    model = build(PLAIN[family], case)
    assert_matches(joint(sample(model, own=model.free_RVs)), exact(family, case))


def test_plain_sampling_borrows_the_coefficients_and_follows_the_noise():
    model = build(PLAIN["normal"])
    assert foreign_terms(model) == []
    assert_matches(joint(sample(model, 2000)), exact("normal", "normal level"))


def test_coefficients_may_have_any_prior():
    model = build(PLAIN["hazard"], prior=lambda: pm.Laplace("slope", MEAN, SD))
    assert foreign_terms(model, model.free_RVs) == []
    draws = sample(model, own=model.free_RVs)
    assert_matches(joint(draws), exact("hazard", "normal level", stats.laplace))


def test_without_information_a_hierarchy_and_the_precision_keep_their_priors():
    with pm.Model() as model:
        nu = cases.field("normal level", precision=pm.LogNormal("tau", 0, 1))
        slope = pm.Normal("slope", pm.Normal("mu"), 1, shape=2)
        pm.Binomial("y", 0 * TRIALS, logit_p=nu[INDEX] + X @ slope, observed=0 * Y)
    draws = sample(model, own=model.free_RVs)
    found = np.column_stack([np.log(draws["tau"]), draws["mu"], draws["slope"]])
    assert_follows(found, stats.norm(0, [1, 1, 2**0.5, 2**0.5]))


def test_a_precision_and_a_noise_that_jump_together_are_exact():
    with pm.Model() as model:
        nu = cases.field("normal level", precision=pm.LogNormal("tau", 0, 0.8))
        normal(nu[INDEX], pm.LogNormal("sigma", 0, 0.5))
    step, _ = warm_step(model, model.free_RVs, tune=200)
    for sampler in step._run.samplers:
        sampler.sweep = lambda: None  # leaves the hyperparameters' moves alone
    (proposal,) = step._run.proposals
    assert proposal.size == 2 and proposal.table
    prior = cases.exact_prior("normal level")

    def rest(nu, log_tau, log_sigma):
        scaling = prior.quadratic(nu - np.log(prior.centre)) * np.expm1(log_tau) + 1.5 * log_tau
        return scaling - (log_tau / 0.8) ** 2 / 2 + log_likelihood("normal", nu, 0, log_sigma)

    reference, names = prior.posterior(rest, extra=2), ["nu", "tau_log__", "sigma_log__"]
    starts, ends = reference.resample(2000, np.random.default_rng(2)), []
    for start in starts:
        point = dict(zip(names, [start[:4], *map(np.array, start[4:])], strict=True))
        ends.append(np.hstack(list(advance(step, point, 3).values())))
    assert np.mean(np.abs(ends - starts).min(axis=1) > 1e-4) > 0.7
    assert_matches(np.array(ends), reference, least=800)


def check_moves_alone(family, case, move="smoothing"):
    """Under "level", which changes no contrast, the noise is moved with the field held still."""
    model, reference = build(PLAIN[family], case), exact(family, case)
    step, _ = warm_step(model, model.free_RVs, tune=100, moves=move)
    starts, ends = reference.resample(2000, np.random.default_rng(2)), []
    for start in starts:
        point = {"nu": start[:4], "slope": start[4:6]}
        point |= {"sigma_log__": np.array(start[6])} if family == "normal" else {}
        ends.append(np.hstack(list(advance(step, point, 3).values())))
    ends = np.array(ends)
    assert np.mean(np.abs(ends - starts)[:, 4:].min(axis=1) > 1e-4) > 0.7
    assert np.mean(np.abs(np.diff(ends[:, :4]) - np.diff(starts[:, :4])).max(axis=1) > 1e-3) > 0.3
    assert_matches(ends, reference, least=800)


@pytest.mark.parametrize(
    ("family", "case", "move"),
    [
        ("hazard", "log-concave", "level"),
        ("normal", "normal level", "level"),
        ("normal", "normal level", "smoothing"),
    ],
)
def test_the_moves_of_coefficients_and_noise_keep_their_target(family, case, move):
    check_moves_alone(family, case, move)


def test_a_wrong_normaliser_of_the_noise_is_noticed(monkeypatch):
    right = LinearTerm.log_noise
    monkeypatch.setattr(
        LinearTerm, "log_noise", lambda self, point: right(self, point) + 2 * point["sigma_log__"]
    )
    with pytest.raises(AssertionError, match="wrong distribution"):
        check_moves_alone("normal", "normal level")


def test_a_pickled_step_goes_on_as_the_original_would():
    model = build(PLAIN["normal"], "increasing")
    step, point = warm_step(model, model.free_RVs)
    twin = cloudpickle.loads(cloudpickle.dumps(step))
    ours, theirs = advance(step, point, 3), advance(twin, point, 3)
    np.testing.assert_allclose(np.hstack([*ours.values()]), np.hstack([*theirs.values()]))


def test_ranks_are_uniform_on_many_cells_with_a_learned_precision():
    cells, rng = mrf.Partition(np.linspace(1, 3, 16) ** 1.5), np.random.default_rng(1)
    index = rng.integers(15, size=60)
    design = np.column_stack([index / 7 + rng.normal(0, 0.3, 60), rng.random(60) < 0.3])
    with pm.Model() as model:
        tau, slope = pm.LogNormal("tau", 2, 1), pm.Normal("slope", shape=2)
        nu = mrf.MRFLogIntensity("nu", cells, gamma=1, level=(0, 1), precision=tau)
        seen = pm.Data("seen", np.ones(60, int))
        pm.Binomial("y", 5, logit_p=nu[index] + design @ slope, observed=seen)
        step, start = mrf.SegmentRescaleMetropolis(model.free_RVs), model.initial_point()
    ranks = []
    for seed, truth in enumerate(zip(*pm.draw([tau, slope, nu], 100, random_seed=1), strict=True)):
        y = rng.binomial(5, expit(truth[2][index] + design @ truth[1]))
        seen.set_value(y.astype(seen.dtype))
        point, rows = warm_up(step, start, 60, seed), [np.hstack([np.log(truth[0]), *truth[1:]])]
        for _ in range(4):
            point = advance(step, point, 6)
            rows.append(np.hstack([point["tau_log__"], point["slope"], point["nu"]]))
        rows = np.array(rows)
        fit = stats.binom.logpmf(y, 5, expit(rows[:, 3 + index] + rows[:, 1:3] @ design.T)).sum(1)
        tests = np.column_stack([rows[:, [0, 1, 2, 3, -1]], fit])
        ranks.append((tests[1:] < tests[0]).sum(axis=0))
    counts = [np.bincount(rank, minlength=5) for rank in np.transpose(ranks)]
    assert stats.chisquare(counts, axis=1).pvalue.min() > 1e-5
