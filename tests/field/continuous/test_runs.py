"""How the step reads a model: whatever it compiles, the density is the model's own."""

import pickle

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import pymc_mrf as mrf
from pymc_mrf.field.continuous.runs import ContinuousPlan
from tests.checks import advance, warm_step
from tests.field.continuous.cases import AS_WRITTEN, PARTITIONS, central_differences

CELLS = PARTITIONS["tails"]
RNG = np.random.default_rng(0)
X, Y, GROUP = RNG.standard_normal((12, 2)), RNG.exponential(2, 12), np.arange(12) % 6


def dist(nu, a, b, s, **options):
    return mrf.FieldDistribution.dist(nu, loc=a + X @ b, scale=s, **options)


def observe(nu, loc, scale, observed=Y, name="y", **options):
    mrf.FieldDistribution(name, nu, loc=loc, scale=scale, observed=observed, **options)


def latent(nu, a, b, s):
    effect = mrf.FieldDistribution("effect", nu, loc=a, scale=s, shape=6)
    pm.Normal("y", effect[GROUP] + X @ b, pm.HalfNormal("noise"), observed=Y)


def two_samples(nu, a, b, s):
    observe(nu, a + X @ b, s)
    observe(nu, b[0], 2 * s, Y[:3], "z")


def with_a_potential(nu, a, b, s):
    observe(nu, a + X @ b, s)
    pm.Potential("tie", -((nu[2] - a) ** 2))


# Each form, whether its values are compiled, and whether they stay binned as the field moves.
FORMS = {
    "linear": (lambda nu, a, b, s: observe(nu, a + X @ b, s), True, True),
    "median": (lambda nu, a, b, s: observe(nu, a + X @ b, 3 * s, identify="median"), True, True),
    "dummies": (lambda nu, a, b, s: observe(nu, b[GROUP % 2] + a * X[:, 0], s), True, True),
    "no intercept": (lambda nu, a, b, s: observe(nu, X @ b, s), True, False),
    "fixed scale": (lambda nu, a, b, s: observe(nu, a + X @ b, 2), True, False),
    "weights": (lambda nu, a, b, s: observe(nu, a + X @ b, s * (1 + GROUP)), True, False),
    "latent": (latent, True, True),
    "two samples": (two_samples, True, True),
    "potential": (with_a_potential, True, True),
    "nonlinear": (lambda nu, a, b, s: observe(nu, a, s * pt.exp(X @ b)), False, True),
    "censored": (
        lambda *v: pm.Censored("y", dist(*v), None, 2, observed=np.minimum(Y, 2)),
        False,
        True,
    ),
    "truncated": (lambda *v: pm.Truncated("y", dist(*v), lower=0, observed=Y), False, True),
}


def build(form):
    with pm.Model() as model:
        nu = mrf.MRFLogIntensity("nu", CELLS, gamma=3, level=(0, 1))
        form(nu, pm.Normal("a", 1, 3), pm.Laplace("b", 0, 1, shape=2), pm.HalfNormal("s", 3))
    return model


@pytest.mark.parametrize(("form", "compiled", "stay"), FORMS.values(), ids=FORMS)
def test_the_chain_targets_the_logp_of_the_model(form, compiled, stay):
    model, rng = build(form), np.random.default_rng(1)
    point = model.initial_point()
    options = {"initial_point": point, "compile_kwargs": AS_WRITTEN}
    plan = mrf.SegmentRescaleMetropolis(model=model, **options).plans[0]
    (field,) = plan.fields
    assert (field.compiled is not None) == compiled
    assert not compiled or field.compiled.rows(field.shear.find()).stay == stay
    assert field.sees_level == (form is with_a_potential)
    (sampler,) = field.samplers(point, plan.moves, rng)
    terms = [t for t in field.joint_terms if t is not field.rv]
    logp = model.compile_fn(
        model.logp(terms), inputs=model.value_vars, on_unused_input="ignore", **AS_WRITTEN
    )
    density, size, gaps = sampler.density, len(CELLS), []

    def joint(vector):
        density.raw[:] = vector[size:]
        return density(vector[:size])[0]

    for vector in rng.normal(0, 0.5, (3, size + density.raw.size)):
        value, point["nu"] = joint(vector), vector[:size]
        density.write_point(point["nu"])
        gaps.append(value - logp(point))
    assert np.ptp(gaps) < 1e-9
    slopes = central_differences(joint, vector)
    joint(vector)
    for in_raw in (False, True):
        np.testing.assert_allclose(density(vector[:size], in_raw)[1], slopes[:size], atol=1e-5)
    np.testing.assert_allclose(density.raw_gradient, slopes[size:], atol=1e-5)
    density.read_point(vector[:size])
    np.testing.assert_allclose(density.raw, vector[size:], atol=1e-12)


@pytest.fixture(scope="module")
def regression():
    with pm.Model() as model:
        x, y = pm.Data("x", X[:, 0]), pm.Data("values", Y)
        loc = pm.Normal("a", 0, 1e7) + pm.Normal("b", 0, 1e7) * x
        observe(mrf.StandardField("nu"), loc, pm.LogNormal("s", 0, 10), y, shape=y.shape)
    return model, *warm_step(model, model.free_RVs)


def test_a_copy_of_the_step_goes_on_as_the_original_does(regression):
    _, step, point = regression
    point = advance(step, point, 1)
    copy = pickle.loads(pm.sampling.parallel.cloudpickle.dumps(step))
    ours, theirs = advance(step, point, 3), advance(copy, point, 3)
    for name in point:
        assert not np.array_equal(ours[name], point[name])
        np.testing.assert_allclose(theirs[name], ours[name], atol=1e-6)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1), (1e4, 1e-3), (1e-2, 1e4)])
def test_new_data_in_any_units_are_found_from_a_distant_start(regression, x_unit, y_unit):
    model, step, _ = regression
    rng = np.random.default_rng(2)
    x = rng.normal(20, 1, 400)
    y = 50 + 2 * x + rng.exponential(size=400)
    pm.set_data({"x": x * x_unit, "values": y * y_unit}, model=model)
    step.setup_chain(rng, 100, 0)
    point = advance(step, model.initial_point(), 100)
    # Five posterior standard deviations.
    assert abs(point["b"] * x_unit / y_unit - 2) < 0.1
    assert abs(point["s_log__"] - np.log(y_unit)) < 0.4


def test_each_of_two_fields_carries_its_own_precision_and_nothing_listed_is_left_out():
    with pm.Model() as model:
        a = pm.Normal("a", 0, pm.HalfNormal("spread"))
        for name in "uv":
            observe(mrf.StandardField(name, CELLS), a, 2, name=f"y_{name}")
    step, point = warm_step(model, model.free_RVs, 10, compile_kwargs=AS_WRITTEN)
    assert [type(plan) for plan in step.plans] == [ContinuousPlan] * 2
    assert [name for plan in step.plans for name in plan.written if "_log__" in name] == [
        "u_precision_log__",
        "spread_log__",
        "v_precision_log__",
    ]
    later = advance(step, point, 15)
    assert not any(np.array_equal(later[name], point[name]) for name in point)
