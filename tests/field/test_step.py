"""The step inside PyMC: beside other steps, under changed models, and across processes."""

import pickle
from copy import deepcopy

import arviz as az
import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
import pytest
from pymc.backends.zarr import ZarrTrace
from pymc.exceptions import SamplingError
from pymc.model.transform.optimization import freeze_dims_and_data
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import Competence
from scipy import stats

import pymc_mrf as mrf
from tests import reference
from tests.checks import QUIET, advance, assert_matches, foreign_terms, sample, warm_step
from tests.field import cases
from tests.field.cases import CELLS, COUNTS, multinomial, poisson

Step = mrf.SegmentRescaleMetropolis


def test_it_is_registered_and_claims_only_fields():
    with pm.Model():
        nu, other = cases.field(), pm.Normal("other", shape=4)
    assert STEP_METHODS.count(Step) == 1
    assert Step.competence(nu, True) == Competence.IDEAL
    assert Step.competence(other, True) == Competence.INCOMPATIBLE


def test_default_sampling_converges_and_reports_each_move(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    with cases.counted_model("all terms"):
        idata = pm.sample(random_seed=1)
    assert az.rhat(idata)["nu"].max() < 1.01
    last = idata.sample_stats.isel(draw=-1)
    assert (last["mrf_accept_hamiltonian"] > 0.6).all()
    assert ((last["mrf_accept_segment"] > 0.2) & (last["mrf_accept_segment"] < 0.5)).all()
    assert "Hamiltonian" in "".join(capsys.readouterr())


def test_options_are_routed_by_name():
    with cases.counted_model():
        options = {"segment_rescale_metropolis": {"moves": ["segment"]}}
        found = pm.sample(20, tune=20, chains=1, random_seed=1, **QUIET, **options).sample_stats
    assert np.isnan(found["mrf_accept_hamiltonian"]).all()
    assert np.isfinite(found["mrf_accept_segment"]).all()


@pytest.mark.parametrize("other", ["nuts", "slice", "metropolis", "owned"])
def test_an_intercept_may_have_any_step(other):
    with pm.Model() as model:
        nu, b = cases.field("pinned"), pm.Normal("b")
        pm.Poisson("y", 2 * pt.exp(nu + b), observed=COUNTS)
        steps = {"nuts": pm.NUTS, "slice": pm.Slice, "metropolis": pm.Metropolis}
        step = Step([nu, b]) if other == "owned" else steps[other]([b])
    assert foreign_terms(model, [nu]) == []
    draws = sample(model, 6000 if other == "metropolis" else 2500, step=step)
    exact = cases.exact_prior("pinned").posterior(
        lambda nu, b: poisson(nu + b[:, None]) - b**2 / 2, extra=1
    )
    assert_matches(np.column_stack([draws["nu"], draws["b"]]), exact)


def test_a_discrete_exposure_gets_a_gibbs_step():
    with pm.Model() as model:
        nu, high = cases.field(), pm.Bernoulli("high", 0.3)
        pm.Poisson("y", (2 + high) * pt.exp(nu), observed=COUNTS)
    exact = cases.exact_prior("gamma").posterior(
        lambda nu: np.logaddexp(
            np.log(0.7) + poisson(nu, 2), np.log(0.3) + poisson(nu, 3) + COUNTS.sum() * np.log(1.5)
        )
    )
    assert_matches(sample(model)["nu"], exact)


def test_imputed_counts_add_no_information():
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        pm.Poisson("y", 2 * pt.exp(cases.field()), observed=np.ma.masked_equal(COUNTS, 9))
    exact = cases.exact_prior("gamma").posterior(
        lambda nu: stats.poisson.logpmf([5, 0, 3], 2 * np.exp(nu[:, [0, 1, 3]])).sum(axis=-1)
    )
    assert_matches(sample(model, 10_000)["nu"], exact)


def test_two_fields_keep_their_own_priors_and_data():
    with pm.Model() as model:
        mrf.CellCounts("x", cases.field("unimodal", "a"), observed=cases.counts_for(5))
        mrf.PoissonCounts("y", cases.field("pinned", "b"), exposure=2, observed=COUNTS)
    draws = sample(model)
    assert_matches(draws["a"], cases.exact_posterior("unimodal", multinomial))
    assert_matches(draws["b"], cases.exact_posterior("pinned", poisson))


@pytest.mark.parametrize("together", [True, False], ids=["one step", "a step each"])
def test_two_fields_may_share_a_likelihood(together):
    with pm.Model() as model:
        a, b = cases.field("gamma", "a"), cases.field("normal level", "b")
        pm.Poisson("y", 2 * pt.exp(a + b), observed=COUNTS)
        draws = sample(model, 8000, step=Step() if together else [Step([a]), Step([b])])
    second = cases.exact_prior("normal level")

    def rest(a, *b):
        return second.log_q(np.column_stack(b)) + poisson(a + np.column_stack(b))

    exact = cases.exact_prior("gamma").posterior(rest, extra=4)
    assert_matches(np.hstack([draws["a"], draws["b"]]), exact)


def model_with_data(**options):
    with pm.Model(**options) as model:
        nu = cases.field(gamma=pm.Data("gamma", np.full(3, 50.0)))
        mrf.CellCounts("y", nu, observed=pm.Data("counts", 10 * COUNTS[::-1]))
    return model


NEW_DATA = {"gamma": np.array(cases.SMOOTH["gamma"]), "counts": COUNTS}


def test_a_step_that_is_used_again_reads_new_data():
    with model_with_data() as model:
        step = Step()
        sample(model, 20, step=step)
        pm.set_data(NEW_DATA)
    assert_matches(sample(model, step=step)["nu"], cases.exact_posterior())


def test_data_may_change_between_two_draws():
    model = model_with_data()
    step, point = warm_step(model)
    pm.set_data(NEW_DATA, model)
    draws = [(point := advance(step, point, 2))["nu"] for _ in range(3000)]
    assert_matches(np.array(draws), cases.exact_posterior())


def with_new_data(model):
    pm.set_data(NEW_DATA, model)
    return model


@pytest.mark.parametrize(
    "change",
    [
        lambda model: pm.do(model, {"gamma": NEW_DATA["gamma"], "counts": COUNTS.astype("int32")}),
        lambda model: with_new_data(model.copy()),
        lambda model: with_new_data(deepcopy(model)),
        lambda model: freeze_dims_and_data(with_new_data(model)),
    ],
    ids=["do", "copy", "deepcopy", "freeze"],
)
def test_a_transformed_model_keeps_the_compiled_path(change):
    model = change(model_with_data())
    assert foreign_terms(model) == []
    assert_matches(sample(model)["nu"], cases.exact_posterior())


def test_observing_and_fixing_variables_afterwards():
    with pm.Model() as model:
        nu = cases.field("increasing", precision=pm.Exponential("tau", 1))
        mrf.CellCounts("y", nu, n=COUNTS.sum())
    model = pm.observe(pm.do(model, {"tau": 1.0}), {"y": COUNTS})
    assert_matches(sample(model)["nu"], cases.exact_posterior("increasing"))


def test_a_copy_keeps_a_known_shape_as_a_wall():
    with cases.counted_model() as model:
        mrf.KnownShape("shape", model["nu"], mrf.Increasing())
    assert foreign_terms(model.copy()) == []
    assert_matches(sample(model.copy())["nu"], cases.exact_posterior("increasing"))


def test_without_bound_checks_constraints_hold_and_bad_data_are_refused():
    with pm.Model(check_bounds=False) as model:
        cases.counted_model("increasing", model=model)
    assert_matches(sample(model)["nu"], cases.exact_posterior("increasing"))
    assert model.compile_logp()({"nu": -np.arange(4.0)}) == -np.inf
    with model_with_data(check_bounds=False) as model:
        pm.set_data({"gamma": [1, -1, 1]})
        with pytest.raises(ValueError, match="gamma are negative"):
            sample(model)


def test_chains_start_apart_unless_told_where():
    model = cases.counted_model("log-concave")
    given = cases.exact_posterior("log-concave").points[0]

    def shape_at_start(point, seed):
        return np.diff(Step(model=model, moves="level", rng=seed).step(point)[0]["nu"])

    assert np.std([shape_at_start(model.initial_point(), s) for s in range(20)], axis=0).min() > 0.1
    np.testing.assert_allclose(shape_at_start({"nu": given}, 1), np.diff(given))


@pytest.mark.parametrize("start", [[np.nan, 0, 0, 0], [3.0, 2, 1, 0]], ids=["nan", "infeasible"])
def test_an_impossible_start_is_an_error(start):
    step = Step(model=cases.counted_model("increasing"))
    with pytest.raises(SamplingError, match="density at the start of nu"):
        step.step({"nu": np.array(start)})


def test_a_step_leaves_the_point_untouched_and_keeps_its_order():
    step, point = warm_step(cases.learned_model("pinned"))
    for _ in range(5):
        before = deepcopy(point)
        after = advance(step, point, 3)
        np.testing.assert_equal(point, before)
        assert list(after) == list(point) == ["tau_log__", "nu_pinned__"]
        point = after


@pytest.mark.parametrize("case", ["gamma", "patches", "down then up", "concave and decreasing"])
@pytest.mark.parametrize("tuning", [True, False], ids=["tuning", "tuned"])
def test_the_sampling_state_resumes_a_chain(case, tuning):
    model = cases.learned_model(case)
    step = Step(model=model)
    step.setup_chain(np.random.default_rng(1), 60, 0)
    point = advance(step, model.initial_point(), 15 if tuning else 60)
    if not tuning:
        step.stop_tuning()
    state, fresh = pickle.loads(pickle.dumps(step.sampling_state)), Step(model=model)
    fresh.sampling_state = state
    expected, resumed = advance(step, point, 10), advance(fresh, point, 10)
    for name, value in expected.items():
        np.testing.assert_allclose(resumed[name], value, atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_parallel_chains_equal_serial_ones(method):
    with cases.learned_model("concave and decreasing") as model:
        pm.Potential("foreign", -(model["nu"][0] ** 2))
    options = {"draws": 30, "tune": 60, "chains": 2, "own": model.free_RVs}
    serial = sample(model, cores=1, **options)
    np.testing.assert_equal(sample(model, cores=2, mp_ctx=method, **options), serial)
    assert not np.isin(serial["tau"][:30], serial["tau"][30:]).any()


def test_a_zarr_trace_holds_the_same_draws_and_the_stats():
    model, trace = cases.counted_model(), ZarrTrace()
    np.testing.assert_equal(sample(model, 20, tune=20, trace=trace), sample(model, 20, tune=20))
    assert "sampler_0__mrf_accept_segment" in trace.sample_stats


@pytest.mark.parametrize("case", ["all terms", "free slope"])
def test_nutpie_agrees_on_our_logp(case):
    with cases.counted_model(case) as model, pytest.warns(UserWarning, match="`step` is ignored"):
        draws = sample(model, step=pm.NUTS([model["nu"]]), nuts_sampler="nutpie", tune=500)
    assert_matches(draws["nu"], cases.exact_posterior(case))


def test_a_field_inside_a_dims_model():
    with pm.Model(coords={"cell": range(4)}) as model:
        nu = pmd.as_xtensor(cases.field(dims="cell"), dims=("cell",))
        pmd.Normal("y", nu, 1.0, observed=pmd.as_xtensor(COUNTS / 4, dims=("cell",)))
    exact = cases.exact_prior("gamma").posterior(lambda nu: -((nu - COUNTS / 4) ** 2).sum(-1) / 2)
    assert_matches(sample(model)["nu"], exact)


@pytest.mark.parametrize("counts", [[0], [7]])
def test_one_cell_is_a_gamma_variable(counts):
    with pm.Model() as model:
        nu = mrf.MRFLogIntensity("nu", mrf.Partition([0, 2]), alpha=2, beta=3, gamma=1)
        mrf.PoissonCounts("y", nu, observed=counts)
    exact = reference.Prior([0, 2], alpha=2 + counts[0], beta=4).posterior()
    assert_matches(sample(model)["nu"], exact)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda nu: Step(moves=["segments"]), "moves must be some of"),
        (lambda nu: Step(moves=[]), "moves must be some of"),
        (lambda nu: Step([pm.Normal("b")]), "needs an MRFLogIntensity"),
        (lambda nu: Step([nu, pm.Poisson("k", 1)]), "is discrete"),
    ],
)
def test_wrong_arguments_are_refused(build, message):
    with pm.Model(), pytest.raises(ValueError, match=message):
        build(mrf.MRFLogIntensity("nu", CELLS, gamma=1))
