from pathlib import Path

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_mrf as mrf
from tests.field.cases import CELLS, EDGES

INCOMES = mrf.Partition([-np.inf, *np.linspace(0, 100, 51), np.inf])


def income_guess():
    """Section 4 of Wolpert and Lavine, in thousands of dollars."""
    workers = stats.lognorm(0.75, scale=np.exp(10.3) / 1000)
    others = stats.expon(scale=3 / np.log(2))
    masses = 0.999 * np.diff(workers.cdf(INCOMES.edges) / 3 + 2 * others.cdf(INCOMES.edges) / 3)
    masses[0] = 0.001
    return masses


def income_gamma():
    weak = mrf.elicit_gamma(INCOMES, income_guess(), z=2, upper=20)
    return weak + mrf.elicit_gamma(INCOMES, income_guess(), z=2.97, lower=20)


@pytest.mark.parametrize("n", [50, 2000])
def test_the_papers_model_converges_by_default(n, caplog):
    wages = np.loadtxt(Path(__file__).parents[2] / "examples/data/cps1988_wages.csv", skiprows=1)
    incomes = np.random.default_rng(1).choice(wages, n, replace=False) * 52 / 1000
    alpha, beta = mrf.elicit_alpha_beta(INCOMES, income_guess())
    with pm.Model():
        nu = mrf.MRFLogIntensity("nu", INCOMES, alpha=alpha, beta=beta, gamma=income_gamma())
        mrf.CellCounts("income", nu, observed=INCOMES.count(incomes))
        idata = pm.sample(random_seed=1, progressbar=False)
    assert az.rhat(idata)["nu"].max() <= 1.01
    assert [record.message for record in caplog.records if record.levelname != "INFO"] == []


def test_the_papers_rule_gives_its_known_values():
    gamma = income_gamma()
    np.testing.assert_allclose(gamma[[1, 10, 11, 49]], [0.313, 166.1, 480.2, 1077.9], rtol=2e-3)
    assert gamma[0] == gamma[50] == 0


def test_a_probability_is_shared_among_the_cells():
    z = stats.norm.ppf((1 + 0.9 ** (1 / 39)) / 2)
    np.testing.assert_allclose(
        mrf.elicit_gamma(INCOMES, income_guess(), probability=0.9, lower=20),
        mrf.elicit_gamma(INCOMES, income_guess(), z=z, lower=20),
    )


def test_gamma_compares_densities_not_masses():
    density = np.array([8.0, 4, 1, 0.1])
    gamma = mrf.elicit_gamma(CELLS, density * CELLS.widths, z=3)
    np.testing.assert_allclose(gamma[1:], 18 / np.log(density[:2] / density[2:]) ** 2)


def test_gamma_stays_finite_at_the_mode():
    gamma = mrf.elicit_gamma(mrf.Partition(np.arange(-3.5, 4)), stats.norm(), z=2)
    assert np.isfinite(gamma).all()
    assert gamma.argmax() == 3


@pytest.mark.parametrize("options", [{}, {"alpha": [1, 2, 3, 4]}, {"total": 50}])
def test_alpha_and_beta_have_the_guess_as_their_mean(options):
    alpha, beta = mrf.elicit_alpha_beta(CELLS, stats.expon(), **options)
    masses = np.diff(stats.expon.cdf(EDGES))
    masses /= masses.sum()
    np.testing.assert_allclose(alpha / beta, masses)
    np.testing.assert_allclose(
        alpha, 50 * masses if "total" in options else options.get("alpha", 2)
    )


@pytest.mark.parametrize("guess", [stats.norm(), stats.Normal()], ids=["frozen", "new style"])
def test_masses_keep_their_digits_in_both_tails(guess):
    masses = mrf.cell_masses(mrf.Partition([-np.inf, -30, -20, 20, 30, np.inf]), guess)
    far, near = stats.norm.sf([30, 20])
    np.testing.assert_allclose(masses, [far, near, 1, near, far])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mrf.cell_masses(CELLS, [1, 2]), "one mass for each of the 4 cells"),
        (lambda: mrf.cell_masses(CELLS, stats.uniform(0, 3)), "2 of 4 .* not positive"),
        (lambda: mrf.cell_masses(CELLS, [1, -1, 1, 1]), "not positive"),
        (lambda: mrf.elicit_alpha_beta(CELLS, stats.expon(), alpha=1, total=1), "not both"),
        (lambda: mrf.elicit_alpha_beta(CELLS, stats.expon(), alpha=[1, 2]), "scalar or 4 values"),
        (lambda: mrf.elicit_alpha_beta(CELLS, stats.expon(), total=0), "total are zero"),
        (lambda: mrf.elicit_gamma(CELLS, stats.expon()), "one of probability and z"),
        (lambda: mrf.elicit_gamma(CELLS, stats.expon(), probability=1), "between 0 and 1"),
        (lambda: mrf.elicit_gamma(CELLS, stats.expon(), z=-1), "z must be positive"),
        (lambda: mrf.elicit_gamma(CELLS, CELLS.widths, z=2), "guess is flat"),
    ],
)
def test_bad_beliefs_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
