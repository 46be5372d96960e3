"""Each move alone must keep exact draws exact, and the check must notice a broken one."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

from pymc_mrf.field.sparse import ensemble
from pymc_mrf.field.sparse.moves.sweep import CAREFUL_BELOW
from pymc_mrf.mcmc.proposals import Proposal
from tests.checks import INTERPRETED, advance, assert_follows, assert_matches, sample, warm_step
from tests.field.sparse.cases import (
    LIKELIHOODS,
    PATH_AND_ISLAND,
    PRIORS,
    Prior,
    exact_posterior,
    model_of,
)


def check_move(model, exact, move, count=2000, **options):
    step, _ = warm_step(model, model.free_RVs, tune=100, moves=move, **options)
    name, starts = (
        model.rvs_to_values[model["nu"]].name,
        exact.resample(count, np.random.default_rng(2)),
    )
    ends = []
    for start in starts:
        point = {name: start[:4]} | ({"tau_log__": np.array(start[4])} if start.size > 4 else {})
        ends.append(np.hstack(list(advance(step, point, 2).values())))
    assert np.mean(np.abs(ends - starts).max(axis=1) > 1e-3) > 0.4
    assert_matches(np.array(ends), exact, least=800)


@pytest.mark.parametrize("move", ["hamiltonian", "segment", "gibbs"])
@pytest.mark.parametrize(
    ("case", "likelihood"),
    [
        ("intrinsic", "poisson"),
        ("intrinsic", "foreign"),
        ("island", "multinomial"),
        ("two levels", "binomial"),
        ("lattice", "poisson"),
        ("autoregression", "ranges"),
        ("all terms", "multinomial"),
    ],
)
def test_a_move_of_the_field_keeps_its_target(case, likelihood, move):
    check_move(model_of(case, likelihood), exact_posterior(case, likelihood), move)


def test_the_level_move_keeps_its_target():
    check_move(model_of("two levels", "poisson"), exact_posterior("two levels", "poisson"), "level")


def test_the_frame_of_an_empty_cell_has_its_variance_and_short_steps_keep_its_target():
    prior = Prior(PATH_AND_ISLAND, {"gamma": 0.01, "level": (0, 10)})
    with pm.Model() as model:
        pm.Poisson("y", pt.exp(prior.build()), observed=[9, 4, 0, 7])
    exact = prior.exact(lambda nu: prior.log_q(nu) + nu @ [9, 4, 0, 7] - np.exp(nu).sum(-1))
    variances = []
    for seed in range(10):
        run = warm_step(model, tune=1000, seed=seed)[0]._run
        assert run.sampler.tuning["step_size"] < CAREFUL_BELOW and not run.may_overshoot()
        root = np.array([run.sampler._place(z) - run.sampler._place(0 * z) for z in np.eye(4)])
        variances.append(root[:, 2] @ root[:, 2])
    # Each is good to about a quarter. The mean curvature would give a third of the variance.
    wanted = np.cov(exact.points[:, 2], aweights=exact.weights)
    assert np.mean(variances) == pytest.approx(wanted, rel=0.35)
    check_move(model, exact, "hamiltonian")


def check_smoothing_move(case, likelihood, move="smoothing"):
    prior, log_likelihood = PRIORS[case], LIKELIHOODS[likelihood][1]
    rank = 4 - len(prior.means)

    def log_density(nu, t):
        return prior.log_q(nu, np.exp(t)) + rank * t / 2 - t**2 / 2 + log_likelihood(nu)

    model = model_of(case, likelihood, precision=lambda: pm.LogNormal("tau"))
    check_move(model, prior.exact(log_density, extra=1), move)


@pytest.mark.parametrize(
    ("case", "likelihood"),
    [("island", "poisson"), ("island's level", "multinomial"), ("intrinsic", "foreign")],
)
def test_the_joint_move_of_precision_and_field_keeps_its_target(case, likelihood):
    check_smoothing_move(case, likelihood)


def test_a_precision_that_is_moved_without_the_field_keeps_its_target():
    check_smoothing_move("island", "poisson", "hamiltonian")


def test_shelved_frames_keep_the_target(monkeypatch):
    monkeypatch.setattr(ensemble, "SHELVED_FROM", 0)
    monkeypatch.setattr(ensemble, "SHELF_BYTES", 0)
    check_smoothing_move("island", "poisson", ["smoothing", "hamiltonian"])


def test_dropping_a_hastings_ratio_is_noticed(monkeypatch):
    change = Proposal.change
    monkeypatch.setattr(Proposal, "change", lambda *given: 0 * change(*given))
    with pytest.raises(AssertionError, match="wrong distribution"):
        check_smoothing_move("island", "poisson")


@pytest.mark.parametrize("case", ["island", "all terms"])
def test_with_no_data_the_precision_keeps_its_prior(case):
    model = model_of(case, None, precision=lambda: pm.LogNormal("tau", 0, 1.5))
    assert_follows(sample(model, own=model.free_RVs)["tau"], stats.lognorm(1.5))


def test_with_no_data_the_dependence_keeps_its_prior():
    random = {
        "precision": lambda: pm.Gamma("tau", 2, 1),
        "dependence": lambda: pm.Beta("share", 2, 1),
    }
    model = model_of("autoregression", None, **random)
    draws = sample(model, own=model.free_RVs, compile_kwargs=INTERPRETED)
    assert_follows(draws["share"], stats.beta(2, 1))
    assert_follows(draws["tau"], stats.gamma(2))
