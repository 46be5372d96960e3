import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.sampling.mcmc import assign_step_methods
from scipy import stats

import pymc_mrf as mrf
from tests.checks import INTERPRETED, Z_LIMIT
from tests.hidden.regions import cases
from tests.hidden.regions.cases import EXPECTED, GRAPH, KINDS, X, block, run_chain, step_for

COUNTS = np.array([0, 2, 1, 7, 3])
SMALL = {"k": cases.K_WEIGHTS, "psi": cases.PSI, "level_prior": cases.LEVELS}


def chain(model, draws=20, kind="potts", vars=None, **start):
    return run_chain(step_for(kind, model, vars), model.initial_point() | start, draws, tune=0)


@pytest.mark.parametrize("kind", KINDS)
def test_pm_sample_assigns_the_step_to_the_whole_block(kind):
    model = cases.tiny_model(kind)
    _, assigned = assign_step_methods(model)
    ours = mrf.PottsClusterStep if kind == "potts" else mrf.SpatialMixtureStep
    assert {v.name for v in assigned[ours]} == {rv.name for rv in model.free_RVs} - {"slope"}


@pytest.mark.parametrize("kind", KINDS)
def test_prior_predictive_draws_are_whole_states(kind):
    options = {"model": cases.tiny_model(kind), "random_seed": 1, "compile_kwargs": INTERPRETED}
    prior = pm.sample_prior_predictive(40, **options).prior
    assert np.unique(prior["k"]).size > 2
    assert (prior["allocation"] < prior["k"]).all()


def test_other_steps_may_own_psi_and_the_slope():
    with pm.Model() as model:
        psi = pm.Uniform("psi", *cases.PSI, default_transform=None)
        slope = pm.Normal("slope", *cases.SLOPE)
        risks = block("potts", **SMALL | {"psi": psi})
        mrf.RegionCounts("y", risks, EXPECTED * pt.exp(X * slope), observed=cases.RANGES)
    step = step_for("potts", model, [risks.k])
    step.stop_tuning()
    before = {name: values[:300] for name, values in cases.exact_draws("potts").items()}
    points = [{name: np.array(values[i]) for name, values in before.items()} for i in range(300)]
    after = cases.stack([step.step(point)[0] for point in points])
    assert np.mean(after["k"] != before["k"]) > 0.3
    change = cases.features(after) - cases.features(before)
    assert np.all(np.abs(change.mean(axis=0)) <= Z_LIMIT * stats.sem(change))


def test_the_forms_of_a_poisson_likelihood_give_one_chain():
    def build(likelihood):
        with pm.Model() as model:
            likelihood(block("potts", **SMALL))
        return chain(model)["levels"]

    series = pd.Series(COUNTS, dtype="Int64")[::-1]
    first = build(lambda r: mrf.RegionCounts("y", r, EXPECTED, observed=series))
    halves, each = np.array([COUNTS // 2, COUNTS - COUNTS // 2]), EXPECTED / 2
    for likelihood in (
        lambda r: pm.Poisson("y", pt.exp(pt.log(r.risk) + np.log(EXPECTED)), observed=COUNTS),
        lambda r: pm.Poisson("y", r.risk * each, observed=halves),
        lambda r: [
            pm.Poisson(f"y{i}", (r.risk * each)[::-1], observed=halves[i, ::-1]) for i in (0, 1)
        ],
    ):
        np.testing.assert_allclose(build(likelihood), first)


def test_new_data_are_read():
    with pm.Model() as model:
        expected = pm.Data("expected", EXPECTED)
        mrf.RegionCounts("y", block("potts", **SMALL), expected, observed=100 * COUNTS + 100)
    step = step_for("potts", model)
    before = cases.risks_of(run_chain(step, model.initial_point(), 50)).mean()
    model.set_data("expected", 1000 * EXPECTED)
    after = cases.risks_of(run_chain(step, model.initial_point(), 50)).mean()
    assert before > 100 * after


@pytest.mark.parametrize(
    "term",
    [
        lambda r: pm.Normal("y", r.risk, observed=COUNTS),
        lambda r: pm.Potential("y", -r.psi),
        lambda r: pm.Poisson("y", r.risk + 1, observed=COUNTS),
        lambda r: pm.Poisson("y", r.risk * r.risk, observed=COUNTS),
        lambda r: pm.Poisson("y", r.risk * r.k, observed=COUNTS),
        lambda r: pm.Poisson("y", r.risk * r.levels[0], observed=COUNTS),
        lambda r: pm.Poisson("y", r.risk * pt.exp(r.allocation), observed=COUNTS),
    ],
)
def test_a_term_that_would_be_dropped_is_refused(term):
    with pm.Model() as model:
        term(block("potts", **SMALL))
    with pytest.raises(ValueError, match=r"y depends on the block.*Write RegionCounts"):
        chain(model)


def test_a_slope_with_another_use_is_refused():
    with pm.Model() as model:
        slope = pm.Normal("slope")
        mrf.RegionCounts("y", block("potts", **SMALL), pt.exp(X * slope), observed=COUNTS)
        pm.Normal("other", slope, observed=1.0)
    with pytest.raises(ValueError, match="which slope is not"):
        chain(model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "k must be a whole number"),
        ({"k": 2.5}, "k must be a whole number"),
        ({"max_k": 1000}, "max_k must be a whole number from 1 to 50"),
        ({"k": 3, "max_k": 5}, "Leave out max_k"),
        ({"k": [1, 0, 1]}, "no zero between"),
        ({"k": pt.iscalar("n")}, "k cannot be a variable"),
        ({"psi": -1}, "psi must not be negative"),
        ({"psi": (2, 1)}, "psi must be a number"),
        ({"level_prior": (0, 1)}, "level_prior must not be zero"),
        ({"level_prior": 1}, "level_prior must be a pair"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pm.Model() as model, pytest.raises(ValueError, match=message):
        block("potts", **options)
    assert not model.free_RVs


def test_a_huge_graph_is_refused_unless_k_and_psi_are_given():
    lattice = mrf.Grid(np.arange(201), np.arange(201))
    with pm.Model() as model:
        with pytest.raises(ValueError, match="79,600 edges"):
            block("potts", lattice)
        risks = block("potts", lattice, k=2, psi=0.5)
        mrf.RegionCounts("y", risks, 50.0, observed=np.repeat([20, 100], 20_000))
    assert np.array_equal(chain(model, 2)["allocation"][-1], np.repeat([0, 1], 20_000))


def test_a_bad_start_is_refused():
    with pytest.raises(ValueError, match="start of allocation must be from 0 to k - 1"):
        chain(cases.tiny_model("potts"), allocation=np.full(5, 3))


@pytest.mark.parametrize("kind", KINDS)
def test_a_pickled_step_goes_on_with_the_same_draws(kind):
    model = cases.tiny_model(kind)
    step = step_for(kind, model)
    copy = cloudpickle.loads(cloudpickle.dumps(step))
    first, second = (run_chain(s, model.initial_point(), 5, tune=10) for s in (step, copy))
    np.testing.assert_array_equal(first["levels"], second["levels"])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("graph", [GRAPH, mrf.Graph.from_edges([], 5)], ids=["edges", "none"])
def test_one_level_is_conjugate(kind, graph):
    with pm.Model() as model:
        mrf.RegionCounts("y", block(kind, graph, k=1), EXPECTED, observed=COUNTS)
    levels = chain(model, 500, kind)["levels"]
    cases.assert_means(levels, (1 + COUNTS.sum()) / (1 + EXPECTED.sum()))
