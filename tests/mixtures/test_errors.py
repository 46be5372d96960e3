"""Each move of the measurement error step, from exact draws of a model written out again."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

from benchmarks.calibration.harness import simulations
from benchmarks.calibration.mixtures import STUDY_PRIOR, measurement_error
from pymc_mrf.mixtures.errors import moves
from pymc_mrf.mixtures.errors.model import build
from pymc_mrf.mixtures.errors.step import StudyRun
from pymc_mrf.mixtures.moves.gibbs import renew
from pymc_mrf.mixtures.moves.sweep import jump_and_allocate
from tests.checks import evaluator
from tests.invariance import assert_invariant

SIZE, KNOWN, REPEATS = 7, 2, 12
STUDIES = {"lognormal, calibrated": (True, True), "normal, unbiased": (False, False)}
MOVES = ("coefficients", "error", "each", "all", "slide", "sweep")


def exact_draws(study, count):
    """Yield the model, the step's plan, and a draw from the posterior under their present data."""
    with pm.Model() as model:
        case = measurement_error(SIZE, KNOWN, *STUDIES[study])
    for point in simulations(model, case, count, np.random.default_rng(1)):
        if np.ptp((plan := case.step.plans[0]).design.true):  # or the data would be refused
            yield model, plan, {name: np.array(value) for name, value in point.items()}


@pytest.mark.parametrize("study", STUDIES)
def test_the_fitted_model_has_the_density_of_the_one_written_out(study):
    model, plan, point = next(exact_draws(study, 1))
    coords = {"unseen": range(SIZE - KNOWN), "covariate": ["age"]}
    fitted = build(plan.design, coords, **STUDY_PRIOR)[0]
    assert_allclose(*(evaluator(m, m.logp())(**point) for m in (fitted, model)))


def quantities(run):
    run.write()
    s, m, k, rate = run.study, run.state, run.point["k"][()], run.point["rate"][()]
    misses = s.replicates @ (s.surrogate - s.error[0] - s.error[1] * (s.t - s.t_origin)) ** 2
    predictor = s.coefficients @ s.design
    fit = s.responses.value @ predictor - np.logaddexp(0, predictor).sum()
    regression = fit, fit - s.coefficient_precision @ s.coefficients**2 / 2, *s.coefficients
    weights, means, sigmas = m.mass[:k] / m.mass[:k].sum(), m.mean[:k], m.sigma[:k]
    density = np.exp(-0.5 * ((s.t[:, None] - means) / sigmas) ** 2) @ (weights / sigmas)
    mixture = (
        k,
        np.log(rate),
        np.log(sigmas).mean(),
        np.mean(means**2),
        np.log(density + 1e-9).sum(),
    )
    return np.array([*regression, *mixture, *s.error, s.error[2] * misses, s.t.std(), s.t[-1]])


def stages(study):
    """Return the quantities before and after each move. Each goes on from the one before."""
    rng, rows = np.random.default_rng(2), {name: [] for name in MOVES}
    for _, plan, point in exact_draws(study, 1500):
        run = StudyRun(plan, point, rng, 0, 0, None)
        # Poor tuning leaves much for the acceptance tests to correct.
        run.reference[:], run.study.root[:] = 1.0, np.tril(np.full((3, 3), 0.3)) + 0.6 * np.eye(3)
        run.pool(np.arange(SIZE - KNOWN) % 2)
        for name in MOVES:
            renew(run.m)
            before = quantities(run)
            run.study.moves[:] = [name in (move, "sweep") for move in moves.MOVES]
            if name == "sweep":
                jump_and_allocate(run.m, 0)  # ends the sweep that `renew` began
            moves.sweep(run.m, run.s, run.handle, REPEATS, 4, 4)
            rows[name].append((before, quantities(run)))
            jump_and_allocate(run.m, 0)
    return {name: np.swapaxes(pairs, 0, 1) for name, pairs in rows.items()}


@pytest.mark.parametrize("study", STUDIES)
def test_each_move_keeps_exact_draws_exact(study, subtests):
    for name, (before, after) in stages(study).items():
        with subtests.test(name):
            assert_invariant(before, after)
