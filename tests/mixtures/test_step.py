import pickle

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pymc.step_methods import CompoundStep
from scipy import stats

import pymc_mrf as mrf
from pymc_mrf.mcmc.graphs import Reader
from pymc_mrf.mixtures.elementwise import Coupled, likelihood_by_entry
from pymc_mrf.mixtures.laws import weights_of
from tests.checks import INTERPRETED, QUIET, advance, assert_follows, warm_up
from tests.mixtures.cases import K_WEIGHTS, SIX, assert_frequencies

PRIOR = {"span": (-1, 1), "rate_prior": (3, 12)}
RATE = stats.gamma(3, scale=1 / 12)


def chain(model, draws, between=None, variables=None, **options):
    """Return the step's points. `between` redraws what the step does not own."""
    step = mrf.MixtureJumps(variables, model=model, warn_at_cap=False, **options)
    point, points = warm_up(step, model.initial_point(), 30, 1), []
    for _ in range(draws):
        point = advance(step, point | (between(point) if between else {}), 1)
        points.append(point)
    return {name: np.array([p[name] for p in points]) for name in point}


def assert_k_follows_its_prior(k):
    assert_frequencies(k[:, None] == np.arange(1, 7), K_WEIGHTS / K_WEIGHTS.sum())


def test_without_a_likelihood_k_follows_its_prior_up_to_the_cap():
    with pm.Model() as model:
        mrf.NormalMixturePrior("", k=K_WEIGHTS, delta=2, **PRIOR)
    draws = chain(model, 4000, sweeps=1)
    assert_k_follows_its_prior(draws["k"])
    assert_follows(draws["rate"][:, None], RATE)
    assert_follows(draws["masses"][:, :1], stats.gamma(2))
    assert_follows(draws["means"][draws["k"] < 6, -1:], stats.norm())


@pytest.mark.parametrize("is_process", [False, True])
def test_latent_values_keep_the_prior_when_their_data_are_redrawn(is_process):
    """Two heavy-tailed measurements of each, which the normal approximation does not fit."""
    group, rng = np.repeat(np.arange(4), 2), np.random.default_rng(2)
    with pm.Model() as model:
        if is_process:
            mixture = mrf.DirichletProcessMixture("", **PRIOR)
        else:
            mixture = mrf.NormalMixturePrior("", k=K_WEIGHTS, **PRIOR)
        x = mrf.MixtureValues("x", mixture, shape=4)
        pm.Laplace("y", x[group], 1.5, shape=8)
    draws = chain(model, 5000, lambda p: {"y": rng.laplace(p["x"][group], 1.5)}, sweeps=1)
    assert_follows(draws["rate"][:, None], RATE)
    if is_process:
        assert_follows(draws["concentration"][:, None], stats.gamma(2, scale=0.5), least=100)
        weights = np.array([weights_of(sticks, xp=np) for sticks in draws["sticks"]])
    else:
        assert_k_follows_its_prior(draws["k"])
        pairs = zip(draws["masses"], draws["k"], strict=True)
        weights = np.array([weights_of(masses, k, np) for masses, k in pairs])
    below = stats.norm.cdf(draws["x"][:, :1], draws["means"], draws["sigmas"])
    assert_follows(np.sum(weights * below, axis=1, keepdims=True), stats.uniform())
    assert_follows(draws["means"][:, :1], stats.norm(0, 2), least=100)


def test_a_hyperparameter_of_another_step_is_read_at_every_draw():
    rng = np.random.default_rng(3)
    with pm.Model() as model:
        centre, c = pm.Normal("centre"), pm.Gamma("c", 4, 2, default_transform=None)
        options = {"concentration": c, "mean_prior": (centre, 3), "max_components": 6}
        mrf.DirichletProcessMixture("", **options, **PRIOR)

    def gibbs(point):
        precision = 1 + 6 / 9
        centre = rng.normal(point["means"].sum() / 9 / precision, precision**-0.5)
        return {
            "centre": np.array(centre),
            "c": np.array(rng.gamma(9) / (2 + sum(point["sticks"]))),
        }

    draws = chain(model, 3000, gibbs, sweeps=1)
    assert_follows(draws["centre"][:, None], stats.norm())
    assert_follows(draws["c"][:, None], stats.gamma(4, scale=0.5))


def latent_model(child):
    with pm.Model() as model:
        child(mrf.MixtureValues("x", mrf.NormalMixturePrior("m", (0, 1)), shape=3))
    return model


def test_the_likelihood_is_split_by_entry_and_keeps_its_checks():
    def children(x):
        pm.Normal("a", 2 * x[:, None] + 1, observed=np.ones((3, 2)))
        pm.Poisson("b", x[[0, 0, 2]], observed=[1, 2, 0])
        pm.Potential("c", -(x**4))

    model, x = latent_model(children), np.array([0.5, 1.5, -0.2])
    found = Reader([likelihood_by_entry(model, [model["x"]])], INTERPRETED)({"x": x})[0]
    counts = [stats.poisson.logpmf([1, 2], 0.5).sum(), 0, -np.inf]
    assert_allclose(found, 2 * stats.norm.logpdf(1, 2 * x + 1) + counts - x**4)


@pytest.mark.parametrize("mean", [pt.sum, pt.cumsum, lambda x: x[1:] - x[:-1], lambda x: x * x[0]])
def test_a_likelihood_that_ties_entries_together_is_noticed(mean):
    model = latent_model(lambda x: pm.Potential("y", -(mean(x) ** 2)))
    with pytest.raises(Coupled):
        likelihood_by_entry(model, [model["x"]])


def test_such_latent_values_go_to_nuts():
    model = latent_model(lambda x: pm.Normal("y", x.sum(), observed=1.0))
    step = mrf.MixtureJumps(model=model, compile_kwargs=INTERPRETED)
    assert isinstance(step, CompoundStep)
    assert [type(s) for s in step.methods] == [mrf.MixtureJumps, pm.NUTS]
    assert [value.name for value in step.methods[1].vars] == ["x"]
    point, nuts = model.initial_point(), step.methods[1]
    nuts.setup_chain(np.random.default_rng(1), 0, 1)
    assert np.all(nuts.step(point)[0]["x"] != point["x"])


@pytest.fixture(scope="module")
def own_model():
    with pm.Model(coords={"row": range(6)}) as model:
        mixture = mrf.NormalMixturePrior("m", SIX, k=[1, 1, 1])
        mrf.MixtureValues("x", mixture, observed=pm.Data("data", SIX), dims="row")
    return model


def test_plain_sampling_converges_whatever_the_labels_and_predicts(own_model):
    with own_model:
        idata = pm.sample(1000, chains=4, cores=1, random_seed=1, progressbar=False, quiet=True)
        assert "mixture_split_accept" in idata["sample_stats"]
        assert not pm.stats.convergence.run_convergence_checks(idata, own_model)
        few, options = idata.isel(draw=slice(30)), {"compile_kwargs": INTERPRETED}
        new = pm.sample_posterior_predictive(few, progressbar=False, random_seed=1, **options)
        terms = pm.compute_log_likelihood(few, progressbar=False, **options)["log_likelihood"]["x"]
    assert abs(new["posterior_predictive"]["x"].median() - np.median(SIX)) < 1.5
    fit = mrf.MixtureFit.from_idata(few, "m", observed="x")
    assert_allclose(terms, fit.draws.logpdf(SIX))
    assert (fit.idata["posterior"]["occupied"] <= fit.idata["posterior"]["k"]).all()


def test_a_seed_gives_the_same_draws_in_other_processes(own_model):
    options = {"chains": 2, "tune": 20, "random_seed": 4, "model": own_model} | QUIET
    serial = pm.sample(20, cores=1, **options)["posterior"]["m_means"]
    parallel = pm.sample(20, cores=2, mp_ctx="spawn", **options)["posterior"]["m_means"]
    assert_array_equal(serial, parallel)
    assert not np.array_equal(serial[0], serial[1])


def test_new_data_are_read_and_exact_ties_among_them_refused(own_model):
    model = pickle.loads(cloudpickle.dumps(own_model))
    step = mrf.MixtureJumps(model=model)
    point = warm_up(step, model.initial_point(), 5, 1)
    pm.set_data({"data": 4 + SIX / 100}, model=model)
    point = advance(step, point, 5)
    assert abs(point["m_means"][: point["m_k"]] - 4).min() < 0.1
    pm.set_data({"data": np.ones(6)}, model=model)
    with pytest.raises(ValueError, match="no proper posterior"):
        step.step(point)


def test_two_mixtures_share_a_step_and_a_short_process_warns():
    with pm.Model() as model:
        mrf.MixtureValues("x", mrf.NormalMixturePrior("a", SIX, k=2), observed=SIX)
        mrf.MixtureValues(
            "y", mrf.DirichletProcessMixture("b", SIX, max_components=2), observed=SIX
        )
    step, point = mrf.MixtureJumps(model=model), model.initial_point()
    step.setup_chain(np.random.default_rng(1), 0, 20)
    with pytest.warns(UserWarning, match="max_components=2"):
        advance(step, point, 20)
    assert {"a_occupied", "b_occupied"} < set(step.step(point)[1][0])


def test_other_uses_of_the_components_are_refused():
    with pm.Model():
        mixture = mrf.NormalMixturePrior("m", (0, 1))
        pm.Potential("few", -mixture.k)
        with pytest.raises(ValueError, match=r"few depends on .* MixtureValues"):
            mrf.MixtureJumps()
