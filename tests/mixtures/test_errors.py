import numpy as np
import pymc as pm
import pytest
from scipy.special import expit

import pymc_mrf as mrf
from pymc_mrf.fit.study import read_subjects
from pymc_mrf.mixtures.errors.model import build
from pymc_mrf.mixtures.errors.step import StudyStep
from tests.checks import advance, warm_up
from tests.mixtures.cases import assert_same_means


def small_study(error, calibrate):
    rng = np.random.default_rng(5)
    t = rng.normal(np.resize([0.0, 1.0], 24), 0.2)
    u, age = 0.2 + t[:, None] + rng.normal(0, 0.5, (24, 2)), rng.normal(50, 5, 24)
    u[::3, 1], u[-1] = np.nan, np.nan
    x, u = (np.exp(t), np.exp(u)) if error == "lognormal" else (t, u)
    y, true = rng.random(24) < expit(2 * t - 1), np.where(np.arange(24) < 10, x.round(1), np.nan)
    design = read_subjects(y, u, true, {"age": age}, error, calibrate, None).design
    return design, build(design, {"unseen": range(14), "covariate": ["age"]}, k=[1, 1, 1])[0]


def quantities(step, model, names, draws):
    point, rows = warm_up(step, model.initial_point(), 300, 1), []
    for _ in range(draws):
        point = advance(step, point, 1)
        rows.append(
            np.hstack([np.log(point["rate"]), point["latent"][::4], *map(point.get, names)])
        )
    return np.hstack([rows, (rows - np.mean(rows, axis=0)) ** 2])


@pytest.mark.parametrize(("error", "calibrate"), [("lognormal", True), ("normal", False)])
def test_the_compiled_step_agrees_with_steps_that_read_the_models_logp(error, calibrate):
    design, model = small_study(error, calibrate)
    with model:
        own = StudyStep(model.free_RVs, design=design, sweeps=2)
        mixture = mrf.MixtureJumps(sweeps=1)
        others = [rv for rv in model.free_RVs if model.rvs_to_values[rv] not in mixture.vars]
        general = pm.step_methods.CompoundStep([mixture, pm.NUTS(others)])
    names = ["k", *(rv.name for rv in others)]
    assert_same_means(quantities(own, model, names, 8000), quantities(general, model, names, 3000))
