import arviz as az
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from pymc_mrf import Partition
from pymc_mrf.report import DensityFit


def test_a_pointwise_band_has_the_dirichlet_marginals(dirichlet_tree):
    alpha = np.array([3, 10, 20])
    fit = DensityFit.from_idata(dirichlet_tree(alpha), Partition([0, 1, 3, 7]))
    band, widths = fit.band([0.5, 2, 5], ci_prob=0.8), np.array([1, 2, 4])
    marginal, error = stats.beta(alpha, alpha.sum() - alpha), np.sqrt(0.09 / 4000)
    assert_allclose(marginal.cdf(band["lower"] * widths), 0.1, atol=4 * error)
    assert_allclose(marginal.cdf(band["upper"] * widths), 0.9, atol=4 * error)
    assert_allclose(band["mean"], fit.pdf(band["x"]))


@pytest.mark.parametrize("kind", ["pdf", "cdf"])
@pytest.mark.parametrize("smooth", [False, True])
def test_a_simultaneous_band_holds_fresh_curves(dirichlet_tree, kind, smooth):
    cells, grid = Partition(np.arange(21)), np.linspace(-1, 21, 100)
    fit, fresh = (
        DensityFit.from_idata(dirichlet_tree(np.full(20, 5), seed=seed), cells, smooth=smooth)
        for seed in (0, 1)
    )
    band = fit.band(grid, ci_prob=0.8, simultaneous=True, kind=kind)
    curves = getattr(fresh.draws, kind)(grid)
    inside = (curves >= band["lower"] - 1e-12) & (curves <= band["upper"] + 1e-12)
    # Monte Carlo error from both samples, and one rank's step in each of the 40 tails.
    assert abs(inside.all("x").mean() - 0.8) < 4 * np.sqrt(2 * 0.16 / 4000) + 40 / 4000


def test_too_few_draws_for_a_simultaneous_band(dirichlet_tree):
    fit = DensityFit.from_idata(dirichlet_tree(np.ones(50), size=100), Partition(np.arange(51)))
    with pytest.warns(UserWarning, match="100 draws are too few"):
        fit.band(fit.cells.centres, simultaneous=True)


def test_arguments(fit):
    with az.rc_context({"stats.ci_prob": 0.5}):
        assert fit.band([1]).identical(fit.band(1, ci_prob=0.5))
    with pytest.raises(ValueError, match=r"ci_prob must be .* got 90"):
        fit.band([1], ci_prob=90)
    with pytest.raises(ValueError, match="kind must be"):
        fit.band([1], kind="hazard")
