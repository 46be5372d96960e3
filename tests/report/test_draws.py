import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from pymc_mrf import Partition
from pymc_mrf.report import DensityFit


def test_each_draw_keeps_its_chain_and_place(dirichlet_tree, cells):
    idata = dirichlet_tree(np.ones(6), size=40)
    p = softmax(idata.posterior["nu"].values, axis=-1)
    idata["posterior"] = idata["posterior"].to_dataset().transpose("draw", ...)
    draws = DensityFit.from_idata(idata, cells).draws
    assert_allclose(draws.probability(cells.edges[:-1], cells.edges[1:]), p)
    assert_allclose(draws.pdf([0.2, 4]), p[..., [0, 4]] / [0.5, 2])
    assert_allclose(draws.log_contrast(0.2, 4), np.log(4 * p[..., 0] / p[..., 4]))
    assert_allclose(draws.mean(), p @ cells.centres)
    assert_allclose(draws.sf(5), p[..., -1])
    assert_allclose(draws.probability(upper=1), draws.cdf(1))


def test_dimensions(fit):
    draws = fit.draws
    assert draws.pdf(1).dims == draws.median().dims == draws.gini().dims == ("chain", "draw")
    assert_array_equal(draws.logpdf([1, 2])["x"], [1, 2])
    assert draws.ppf([0.1, 0.9]).dims == ("chain", "draw", "q")
    assert_array_equal(draws.probability(1, [2, 3])["upper"], [2, 3])
    assert draws.log_contrast([1, 2], [3, 4]).dims == ("chain", "draw", "contrast")
    lines = xr.DataArray([1, 2], {"line": ["poor", "rich"]})
    assert_array_equal(draws.cdf(lines).sel(line="rich"), draws.cdf(2))
    assert_array_equal(draws.probability(lines).sel(line="rich"), draws.sf(2))


def test_the_predictive_is_the_average(fit):
    x = [0.1, 1, 2.7, 12]
    assert_allclose(fit.draws.pdf(x).mean(["chain", "draw"]), fit.pdf(x))
    assert_allclose(fit.draws.cdf(x).mean(["chain", "draw"]), fit.cdf(x))
    assert_allclose(fit.draws.var().mean() + fit.draws.mean().var(), fit.var())


@pytest.mark.parametrize(
    ("edges", "gini"), [([0, 4], 1 / 3), ([0, np.inf], 1 / 2), ([1, 3], 1 / 6)]
)
def test_known_gini_coefficients(make_tree, edges, gini):
    fit = DensityFit.from_idata(make_tree(np.zeros((4, 1))), Partition(edges))
    assert_allclose(fit.draws.gini(), gini)


def test_modes_follow_the_prominence_rule(make_tree):
    heights = [[10, 2, 2.3, 1, 4], [1, 2, 3, 2, 1], [1, 5, 5, 1, 1], [1, 1, 1, 1, 1]]
    fit = DensityFit.from_idata(make_tree(np.log(heights)), Partition(np.arange(6)))
    expected = [[0.5, 4.5], [2.5, np.nan], [2, np.nan], [2.5, np.nan]]
    assert_allclose(fit.draws.modes().squeeze(), expected)
    assert_array_equal(fit.draws.n_modes().squeeze(), [2, 1, 1, 1])
    assert_array_equal(fit.draws.n_modes(prominence=0.01).squeeze(), [3, 1, 1, 1])
    assert_allclose(fit.modes(), [2.5])


def test_mistakes_are_named(fit, make_tree):
    with pytest.raises(ValueError, match="lower must not be above upper"):
        fit.draws.probability(3, 1)
    with pytest.raises(ValueError, match="lower and upper must have one length"):
        fit.draws.probability([1, 2], [3, 4, 5])
    with pytest.raises(ValueError, match="fewer points"):
        fit.draws.pdf(np.zeros(1_000_000))
    with pytest.raises(ValueError, match="positive mean"):
        DensityFit.from_idata(make_tree(np.zeros((4, 1))), Partition([-2, 1])).draws.gini()
