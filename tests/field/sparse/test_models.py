"""Fields on graphs beside coefficients, other fields and other steps."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.exceptions import SamplingError
from scipy import special, stats

import pymc_mrf as mrf
from tests.checks import (
    INTERPRETED,
    QUIET,
    advance,
    assert_follows,
    assert_matches,
    foreign_terms,
    sample,
    warm_step,
    warm_up,
)
from tests.field.sparse.cases import COUNTS, EXPOSURE, PRIORS, exact_posterior, model_of
from tests.reference import importance_sample

RNG = np.random.default_rng(0)
# One component is long enough for its pin to be a dense row.
MAP = mrf.Graph.from_edges([*((i, i + 1) for i in range(39)), (3, 20), (40, 41)], 43)
X = RNG.normal(size=(43, 2))
Y = 1 + X @ [0.5, -1] + np.sin(np.arange(43) / 4) + RNG.normal(0, 0.6, 43)


def convolution(centred):
    with pm.Model() as model:
        sigma, rho = pm.HalfNormal("sigma"), pm.Beta("rho", 2, 2)
        intercept, slope = pm.Normal("intercept", 0, 3), pm.Normal("slope", 0, 2, shape=2)
        if centred:
            effect = mrf.MRFLogIntensity("phi", MAP, gamma=1, precision=1 / (sigma**2 * rho))
            effect += pm.Normal("theta", 0, sigma * pt.sqrt(1 - rho), shape=43)
        else:
            phi, theta = mrf.MRFLogIntensity("phi", MAP, gamma=1), pm.Normal("theta", shape=43)
            effect = sigma * (pt.sqrt(rho) * phi + pt.sqrt(1 - rho) * theta)
        pm.Normal("y", intercept + X @ slope + effect, 0.3, observed=Y)
    return model


@pytest.fixture(scope="module")
def closed_form():
    """Return log sigma, logit rho and the coefficients, with the effects integrated out."""
    weights = MAP.adjacency.toarray()
    spatial = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights, 1e-10) + np.diag(
        np.arange(43) == 42
    )
    variances, axes = np.linalg.eigh(spatial)
    design = np.column_stack([np.ones(43), X])

    def log_density(x):
        sigma, rho, coefficients = (
            np.exp(x[:, :1]),
            special.expit(x[:, 1:2]),
            x[:, 2:] + [1, 0.5, -1],
        )
        spread = np.sqrt(sigma**2 * (rho * variances + 1 - rho) + 0.09)
        total = stats.norm.logpdf((Y - coefficients @ design.T) @ axes, 0, spread).sum(axis=1)
        total += (np.log(sigma) - sigma**2 / 2 + 2 * np.log(rho * (1 - rho)))[:, 0]
        return total + stats.norm.logpdf(coefficients, 0, [3, 2, 2]).sum(axis=1)

    exact = importance_sample(log_density, np.zeros(5), np.diag([0.3, 1, 0.2, 0.1, 0.1]))
    exact.points[:, 2:] += [1, 0.5, -1]
    return exact


@pytest.mark.parametrize(("centred", "listed"), [(True, True), (False, True), (False, False)])
def test_a_convolution_model_matches_its_closed_form(closed_form, centred, listed):
    model = convolution(centred)
    assert not foreign_terms(model, model.free_RVs)
    draws = sample(model, 4000 if listed else 1200, own=model.free_RVs if listed else None)
    columns = (
        np.log(draws["sigma"]),
        special.logit(draws["rho"]),
        draws["intercept"],
        draws["slope"],
    )
    assert_matches(np.column_stack(columns), closed_form, least=400)
    np.testing.assert_allclose(draws["phi"][:, :40].sum(axis=1), 0, atol=1e-9)


def test_a_normal_scalar_that_scales_the_field_is_a_hyperparameter():
    prior = PRIORS["intrinsic"]
    with pm.Model() as model:
        nu, log_scale = prior.build(), pm.Normal("log_scale", 0, 0.5)
        pm.Poisson("y", EXPOSURE * pt.exp(pt.exp(log_scale) * nu), observed=COUNTS)

    def log_density(nu, t):
        predictor = np.exp(t)[:, None] * nu
        return prior.log_q(nu) - 2 * t**2 + predictor @ COUNTS - np.exp(predictor) @ EXPOSURE

    assert not foreign_terms(model, model.free_RVs)
    draws = sample(model, own=model.free_RVs)
    assert_matches(np.column_stack([draws["nu"], draws["log_scale"]]), prior.exact(log_density, 1))


def test_another_steps_variable_is_read_again_whenever_it_changes():
    prior = PRIORS["two levels"]
    with pm.Model() as model:
        nu, doubled = prior.build(), pm.Bernoulli("doubled", 0.5)
        pm.Poisson("y", (1 + doubled) * EXPOSURE * pt.exp(nu), observed=COUNTS)

    def log_density(nu):
        each = [COUNTS.sum() * np.log(k) - k * np.exp(nu) @ EXPOSURE for k in (1, 2)]
        return prior.log_q(nu) + nu @ COUNTS + np.logaddexp(*each)

    assert_matches(sample(model, 2500)["nu"], prior.exact(log_density), least=200)


def test_a_batch_beside_a_field_on_a_line_and_a_potential():
    prior = PRIORS["intrinsic"]
    with pm.Model() as model:
        pair = prior.build(shape=(2, 4))
        line = mrf.MRFLogIntensity("line", mrf.Partition([0, 1, 3]), alpha=[2, 3], beta=1)
        mrf.CellCounts("y", pair, exposure=EXPOSURE, observed=[COUNTS, 0 * COUNTS])
        pm.Potential("z", pair[1] @ COUNTS - pt.exp(pair[1]) @ EXPOSURE)
    draws = sample(model, compile_kwargs=INTERPRETED)
    assert_matches(draws[pair.name][:, 0], exact_posterior("intrinsic", "multinomial"))
    assert_matches(draws[pair.name][:, 1], exact_posterior("intrinsic", "poisson"))
    assert_follows(np.exp(draws[line.name]), stats.gamma([2, 3]))


def test_new_data_are_read():
    with pm.Model() as model:
        nu = PRIORS["lattice"].build()
        pm.Poisson("y", EXPOSURE * pt.exp(nu), observed=pm.Data("counts", 10 * COUNTS[::-1]))
        step, _ = warm_step(model)
        pm.set_data({"counts": COUNTS})
    assert_matches(sample(model, step=step)["nu"], exact_posterior("lattice", "poisson"))


def test_one_seed_gives_the_same_draws_in_other_processes_and_chains_differ():
    def draws(**options):
        with model_of("island", "multinomial", precision=lambda: pm.LogNormal("tau")) as model:
            step = mrf.SegmentRescaleMetropolis(model.free_RVs)
            trace = pm.sample(5, tune=30, chains=2, step=step, random_seed=1, **QUIET, **options)
        return trace.posterior["nu"].values

    serial = draws(cores=1)
    np.testing.assert_allclose(serial, draws(cores=2, mp_ctx="spawn"), atol=1e-8)
    assert not np.allclose(*serial)


def test_a_start_with_no_density_is_refused():
    with model_of("intrinsic", "poisson") as model:
        pm.Potential("never", pt.log(-(model["nu"] ** 2).sum() - 1))
        with pytest.raises(SamplingError):
            warm_step(model)


def test_ranks_of_simulated_truths_are_uniform():
    graph, ranks = PRIORS["island"].graph, []
    with pm.Model() as model:
        counts, tau = pm.Data("counts", COUNTS), pm.LogNormal("tau", 1, 0.7)
        nu = mrf.MRFLogIntensity("nu", graph, gamma=1, precision=tau)
        intercept = pm.Normal("intercept", 1, 0.7)
        y = pm.Poisson("y", EXPOSURE * pt.exp(intercept + nu), observed=counts)
        step = mrf.SegmentRescaleMetropolis(model.free_RVs)

    def quantities(seen, nu, tau, intercept):
        log_mean = nu + intercept
        return [*nu, tau, intercept, log_mean @ seen - np.exp(log_mean) @ EXPOSURE]

    rng, start = np.random.default_rng(1), model.initial_point()
    simulated = pm.draw([y, nu, tau, intercept], 200, random_seed=1, **INTERPRETED)
    for seen, *truth in zip(*simulated, strict=True):
        pm.set_data({"counts": seen}, model=model)
        point, drawn = warm_up(step, start, 20, rng), []
        for _ in range(39):
            point = advance(step, point, 2)
            drawn.append(
                quantities(
                    seen, point["nu_pinned__"], np.exp(point["tau_log__"]), point["intercept"]
                )
            )
        ranks.append((np.less(drawn, quantities(seen, *truth)).sum(axis=0) + rng.random()) / 40)
    assert_follows(np.array(ranks), stats.uniform(), least=100)
