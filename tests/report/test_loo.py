"""With a Dirichlet prior, leaving out one of the n_i values in cell i has an exact answer."""

import arviz as az
import numpy as np
import pytest
from numpy.testing import assert_allclose

from pymc_mrf import Partition
from pymc_mrf.report import DensityFit, Observations

ALPHA = 2


def exact_scores(cells, x):
    counts, cell = cells.count(x), cells.locate(x)
    chance = (ALPHA + counts[cell] - 1) / (ALPHA * len(cells) + x.size - 1)
    return np.log(chance) + cells.geometry.log_shape(cell, x)


def tolerance(cells, draws=4000):
    """Four Monte Carlo errors: each cell adds about one to the log likelihood's variance."""
    return 4 * np.sqrt(len(cells) / draws)


@pytest.fixture
def posterior(dirichlet_tree, cells, values):
    return dirichlet_tree(ALPHA + cells.count(values))


def test_raw_values_match_the_exact_answer(posterior, cells, values):
    loo = DensityFit.from_idata(posterior, cells, observed=values).loo()
    values = values[loo.elpd_i["row"]]
    exact = exact_scores(cells, values)
    assert abs(loo.elpd - exact.sum()) < tolerance(cells)
    errors = 1 / np.sqrt(cells.count(values)[cells.locate(values)] * 4000)
    assert np.all(np.abs(loo.elpd_i - exact) < 4 * errors)
    assert_allclose(loo.se, np.sqrt(values.size * exact.var()), rtol=0.01)
    assert "200 observations" in str(loo)


def test_cell_counts_score_as_values_at_the_cells_means(posterior, cells, values):
    counts = cells.count(values)
    counted = DensityFit.from_idata(posterior, cells, counts=counts).loo()
    raw = DensityFit.from_idata(posterior, cells, observed=np.repeat(cells.centres, counts)).loo()
    assert_allclose(counted.elpd_i, raw.elpd_i)


def test_frequencies_equal_repeated_rows(fit):
    x, weight = np.array([0.3, 1.5, 2.5, 4]), np.array([3, 0, 40, 1])
    weighted, repeated = (
        DensityFit.from_idata(fit.idata, fit.cells, observed=rows, smooth=fit.smooth).loo()
        for rows in (Observations(x, x, weight), np.repeat(x, weight))
    )
    assert_allclose(weighted.elpd_i, repeated.elpd_i)
    assert_allclose(
        [weighted.elpd, weighted.se, weighted.p], [repeated.elpd, repeated.se, repeated.p]
    )


def test_the_order_of_the_rows_does_not_matter(posterior, cells, values):
    given, reversed_ = (
        DensityFit.from_idata(posterior, cells, observed=x).loo() for x in (values, values[::-1])
    )
    assert_allclose(given.elpd_i, reversed_.elpd_i)


def test_compare_across_partitions(dirichlet_tree, cells, values):
    partitions = {"fine": cells, "coarse": Partition([0, 4, np.inf], tails=1)}
    scores = {
        name: DensityFit.from_idata(
            dirichlet_tree(ALPHA + c.count(values)), c, observed=values
        ).loo()
        for name, c in partitions.items()
    }
    table = az.compare(scores, round_to="none")
    difference = exact_scores(partitions["coarse"], values) - exact_scores(cells, values)
    assert list(table.index) == ["fine", "coarse"]
    assert abs(table.loc["coarse", "elpd_diff"] - difference.sum()) < 2 * tolerance(cells)
    assert_allclose(table.loc["coarse", "dse"], np.sqrt(values.size * difference.var()), rtol=0.02)


def test_compare_reads_light_weights_as_a_small_sample(posterior, cells, values):
    rows = Observations(values, values, 0.25)
    fits = {s: DensityFit.from_idata(posterior, cells, observed=rows, smooth=s) for s in (0, 1)}
    scores = {name: fit.loo() for name, fit in fits.items()}
    table = az.compare(scores, round_to="none")
    assert_allclose(table["elpd_diff"].min(), -abs(scores[0].elpd - scores[1].elpd))
    difference = fits[0].logpdf(values) - fits[1].logpdf(values)
    assert_allclose(table["dse"].max(), np.sqrt(50 * difference.var()), rtol=0.02)


def test_brackets_censoring_and_truncation(dirichlet_tree):
    cells, alpha = Partition([0, 1, 2, 4, np.inf]), np.array([20, 30, 40, 10])
    rows = Observations([0, 2, 1.5, 0], [2, np.inf, 1.5, np.inf], least=[0, 0, 1, 0])
    loo = DensityFit.from_idata(dirichlet_tree(alpha), cells, observed=rows).loo()
    exact = np.log([49 / 99 / 2, 49 / 99, 29 / 79, 1])
    assert_allclose(loo.elpd_i.sortby("row"), exact, atol=4 * 0.15 / np.sqrt(4000))


def test_a_value_on_an_atom_belongs_to_it(with_zeros, values):
    terms = with_zeros.loo().elpd_i.values
    assert_allclose(terms[:50], np.log(50 / 251), atol=4 / np.sqrt(50 * 4000))
    rest = exact_scores(with_zeros.cells, values) + np.log(200 / 251)
    assert abs(terms[50:].sum() - rest.sum()) < tolerance(with_zeros.cells)


def test_a_hundred_million_values(dirichlet_tree):
    cells, counts = Partition([0, 1, 3]), np.array([25e6, 75e6])
    loo = DensityFit.from_idata(dirichlet_tree(counts), cells, counts=counts).loo()
    assert_allclose(loo.elpd, counts @ np.log([0.25, 0.375]) - 1, atol=tolerance(cells))
    assert (loo.n_data_points, loo.elpd_i) == (10**8, None)


def test_influential_values_give_a_warning(dirichlet_tree):
    fit = DensityFit.from_idata(dirichlet_tree([50, 0.5]), Partition([0, 1, 2]), observed=[1.5])
    with pytest.warns(UserWarning, match="Pareto shape"):
        assert fit.loo().warning


def test_arviz_cannot_score_a_multinomial_as_one_observation(posterior, cells, values):
    posterior["log_likelihood"] = posterior["posterior"].to_dataset().sum("nu_dim_0")
    fit = DensityFit.from_idata(posterior, cells, observed=values)
    with pytest.raises(TypeError, match="log likelihood not found"):
        az.loo(fit.idata)


def test_what_loo_needs(dirichlet_tree, cells):
    for options, observed, message in (
        ({}, None, "needs the data"),
        ({"group": "prior"}, [1], "needs posterior draws"),
        ({"size": 8}, [1], "at least 100 draws"),
    ):
        fit = DensityFit.from_idata(dirichlet_tree(np.ones(6), **options), cells, observed=observed)
        with pytest.raises(ValueError, match=message):
            fit.loo()
