"""On its chart, a field's density is the model's own times the Jacobian."""

from functools import partial

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import softmax

import pymc_mrf as mrf
from pymc_mrf.field.continuous.charted_sampler import ChartedSampler
from pymc_mrf.field.continuous.moves.charted import kink_move
from pymc_mrf.field.names import SEGMENT
from tests.checks import LEVELS, advance, assert_levels, warm_step
from tests.field.continuous.cases import AS_WRITTEN, PARTITIONS, central_differences

CELLS = PARTITIONS["tails"]
Y = np.random.default_rng(0).exponential(2, 12)


def tau():
    return pm.LogNormal("tau")


CHARTED = {
    "learned": lambda: {"precision": tau()},
    "any prior of the precision": lambda: {"precision": pm.InverseGamma("tau", 3, 2)},
    "fixed, with gamma terms": lambda: {"precision": 2, "alpha": 2, "beta": 1, "delta": 0.3},
    "folded": lambda: {"precision": tau(), "constraints": mrf.LogConcave(), "df": 1},
    "monotone": lambda: {"curvature": 0, "constraints": mrf.Decreasing(), "precision": tau()},
}
UNCHARTED = {
    "unimodal": lambda: {"constraints": mrf.Unimodal()},
    "walls in part": lambda: {"constraints": mrf.LogConcave(lower=0)},
    "tied slacks": lambda: {"constraints": mrf.Decreasing()},
    "heavy tails": lambda: {"df": 3},
    "a function of the precision": lambda: {"precision": tau() ** 2},
}


def build(options):
    with pm.Model() as model:
        nu = mrf.MRFLogIntensity("nu", CELLS, **{"gamma": 1, "curvature": 2} | options())
        mrf.CellMean("centre", nu, CELLS, sigma=0.5, observed=0)
        mrf.FieldDistribution("y", nu, loc=pm.Normal("a"), scale=pm.HalfNormal("s"), observed=Y)
    return model


def field_at(sampler, position):
    sampler._at(position)
    x, weights = sampler.trial, sampler.values.level_weights
    # The level is independent of the shape, so any fixed one will do.
    return x - (weights @ x if sampler.layout.gaussian else np.log(np.exp(x).sum()))


@pytest.mark.parametrize("options", CHARTED.values(), ids=CHARTED)
def test_the_density_on_the_chart_and_its_gradient(options):
    model = build(options)
    step, point = warm_step(model, model.free_RVs, 20, compile_kwargs=AS_WRITTEN)
    sampler, name = step._run.sampler, model.rvs_to_values[model["nu"]].name
    logp = model.compile_fn(model.logp(), **AS_WRITTEN)

    field = partial(field_at, sampler)
    gaps, free = [], len(CELLS) - 1
    for _ in range(4):
        point = advance(step, point, 5)
        position = sampler._here.position.copy()
        jacobian = central_differences(lambda at: np.diff(field(at)), position)[:free]
        slopes = central_differences(lambda at: sampler._at(at)[0], position)
        value, gradient = sampler._at(position)
        np.testing.assert_allclose(gradient, slopes, atol=1e-4)
        x = field(position)
        np.testing.assert_allclose(sampler._position(np.append(x, position[free:])), position)
        sampler.density.write_point(x)
        gaps.append(value - logp(step._point | {name: x}) - np.linalg.slogdet(jacobian)[1])
    assert 0 < np.ptp(gaps) < 1e-6


@pytest.mark.parametrize("follows", [False, True])
def test_a_swap_of_kinks_is_judged_by_the_density_of_the_model_alone(follows):
    """In the model's own variables it is symmetric and keeps volumes, whatever the chart does."""
    model = build(CHARTED["folded"])
    step, point = warm_step(model, model.free_RVs, 20, compile_kwargs=AS_WRITTEN)
    sampler, name = step._run.sampler, model.rvs_to_values[model["nu"]].name
    logp, tally = model.compile_fn(model.logp(), **AS_WRITTEN), sampler.chain.tally[:, SEGMENT]

    def log_density(position):
        x = field_at(sampler, position)
        sampler.density.write_point(x)
        return logp(step._point | {name: x})

    found, wanted = [], []
    for _ in range(30):
        point = advance(step, point, 1)
        old, tally[:] = sampler._here.position.copy(), 0
        kink_move(sampler._handle, True, follows)
        new = sampler._ahead.position.copy()
        found.append(tally[0])
        wanted.append(tally[1] * np.exp(min(log_density(new) - log_density(old), 0)))
    np.testing.assert_allclose(found, wanted, atol=1e-9)
    assert np.count_nonzero(np.mod(wanted, 1) > 0.01) > 5


@pytest.mark.parametrize(("swaps", "follows"), [(False, False), (False, True), (True, False)])
def test_a_move_of_the_kinks_keeps_exact_draws_exact(swaps, follows):
    model, rng = build(CHARTED["folded"]), np.random.default_rng(2)
    sampler = warm_step(model, model.free_RVs, 20, compile_kwargs=AS_WRITTEN)[0]._run.sampler
    here, walls = sampler._here, sampler._chart.knees.size
    position, law = here.position.copy(), stats.t(5, sampler._centre[:walls], 1.5)

    def height(kinks):
        """Put them in `position`, with the raw coordinates that the move would give them."""
        position[:walls] = kinks
        if follows:
            sampler._at(position)
            sampler.density.read_point(sampler.trial)
            position[len(CELLS) - 1 :] = sampler.density.raw
        return sampler._at(position)[0]

    points = law.rvs((25_000, walls), rng)
    weights = softmax([*map(height, points)] - law.logpdf(points).sum(axis=1))
    starts, ends = rng.choice(points, 4000, p=weights), []
    for start in starts:
        here.value[0], here.position[:] = height(start), position
        for _ in range(30):
            kink_move(sampler._handle, swaps, follows)
        ends.append(here.position[:walls].copy())
    cuts = np.quantile(points, LEVELS, axis=0, weights=weights, method="inverted_cdf")
    assert_levels(np.array(ends)[..., None] <= cuts.T, 1 / np.sum(weights**2))
    assert np.isclose(ends, starts).all(axis=1).mean() < 0.5


@pytest.mark.parametrize("options", UNCHARTED.values(), ids=UNCHARTED)
def test_other_priors_keep_the_moves_of_the_field(options):
    step = mrf.SegmentRescaleMetropolis(model=build(options), compile_kwargs=AS_WRITTEN)
    assert step.plans[0].fields[0].kind is not ChartedSampler
