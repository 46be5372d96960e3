"""Each likelihood against its textbook formula: pointwise, in the posterior, and in its draws."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import softmax

import pymc_mrf as mrf
from tests import reference
from tests.checks import (
    INTERPRETED,
    Z_LIMIT,
    assert_follows,
    assert_matches,
    foreign_terms,
    sample,
)
from tests.field import cases
from tests.field.cases import OPEN

CELLS, INF = cases.partition(OPEN), np.inf
NU = np.array([0.2, -0.4, 0.9, 0.0, 0.5])
COUNTS, EXPOSURE = np.array([5, 0, 9, 3, 2]), np.array([0.5, 0, 2, 1, 3])
BRACKETS, GROUPED = np.array([0.2, 1.2, 3.4, 5, INF]), np.array([4, 9, 0, 3])
X, WEIGHTS = np.array([-1.0, 1.0, 1.5, 2.0, 2.0, 3.5, 6.0]), np.array([1, 2, 0, 0.5, 1, 3, 1.5])
ENDS = np.array([[-INF, 0], [-INF, 2], [1.1, 1.3], [1.2, 3.5], [2, 2], [3, INF], [5, 7]])
ENTRY = np.array([-3, 0, -INF, 1.2, 1.9, 3, 4.5])
MEANS = np.array([1 - reference.TAIL, 1.25, 2.25, 3.5, 4 + reference.TAIL])


def mass(nu, lower, upper):
    return reference.mass(OPEN, nu, *np.broadcast_arrays(np.atleast_1d(lower), upper))


def density(nu, x=X):
    return reference.density(OPEN, nu, x)


def in_brackets(intensity):
    return intensity @ np.diff(reference.cell_cdfs(OPEN, BRACKETS), axis=0).T


def multinomial(counts, weights):
    p = weights / weights.sum(axis=-1, keepdims=True)
    return stats.multinomial.logpmf(counts, counts.sum(), p)[..., None]


def censored(nu):
    return np.hstack([mass(nu, -INF, 0.5), density(nu, [2.0]), mass(nu, [3.5, 3.5], INF)])


def intervals(nu):
    return np.where(ENDS[:, 0] == ENDS[:, 1], density(nu, [2.0]), mass(nu, *ENDS.T))


LIKELIHOODS = {
    "counts": (
        lambda nu: mrf.CellCounts("y", nu, observed=COUNTS),
        lambda nu: multinomial(COUNTS, np.exp(nu)),
    ),
    "exposure": (
        lambda nu: mrf.CellCounts("y", nu, exposure=EXPOSURE, observed=COUNTS),
        lambda nu: multinomial(COUNTS, EXPOSURE * np.exp(nu)),
    ),
    "unobserved": (
        lambda nu: mrf.CellCounts("y", nu, unobserved=[0, 3], observed=[np.nan, 0, 9, np.nan, 2]),
        lambda nu: multinomial(COUNTS[[1, 2, 4]], np.exp(nu[:, [1, 2, 4]])),
    ),
    "brackets": (
        lambda nu: mrf.BracketCounts("y", nu, CELLS, BRACKETS, observed=GROUPED),
        lambda nu: multinomial(GROUPED, in_brackets(np.exp(nu))),
    ),
    "exposed and unobserved brackets": (
        lambda nu: mrf.BracketCounts(
            "y", nu, CELLS, BRACKETS, exposure=EXPOSURE, unobserved=[2], observed=GROUPED
        ),
        lambda nu: multinomial(GROUPED, in_brackets(EXPOSURE * np.exp(nu)) * [1, 1, 0, 1]),
    ),
    "poisson": (
        lambda nu: mrf.PoissonCounts("y", nu, exposure=EXPOSURE, observed=COUNTS),
        lambda nu: stats.poisson.logpmf(COUNTS, EXPOSURE * np.exp(nu)),
    ),
    "poisson brackets": (
        lambda nu: mrf.PoissonCounts("y", nu, CELLS, BRACKETS, exposure=EXPOSURE, observed=GROUPED),
        lambda nu: stats.poisson.logpmf(GROUPED, in_brackets(EXPOSURE * np.exp(nu))),
    ),
    "mean": (
        lambda nu: mrf.CellMean("y", nu, CELLS, sigma=0.3, observed=3.0),
        lambda nu: stats.norm.logpdf(3.0, softmax(nu, axis=-1) @ MEANS, 0.3)[:, None],
    ),
    "values": (
        lambda nu: mrf.CellDensity("y", nu, CELLS, observed=X),
        lambda nu: np.log(density(nu)),
    ),
    "weights": (
        lambda nu: mrf.CellDensity("y", nu, CELLS, weights=WEIGHTS, observed=X),
        lambda nu: WEIGHTS * np.log(density(nu)),
    ),
    "rounding": (
        lambda nu: mrf.CellDensity("y", nu, CELLS, rounding=0.5, observed=X),
        lambda nu: np.log(mass(nu, X - 0.25, X + 0.25)),
    ),
    "censored": (
        lambda nu: mrf.CellDensity(
            "y", nu, CELLS, censored=(0.5, 3.5), observed=[0.5, 2, 3.5, 3.5]
        ),
        lambda nu: np.log(censored(nu)),
    ),
    "truncated": (
        lambda nu: mrf.CellDensity("y", nu, CELLS, truncated=(ENTRY, 8), observed=X),
        lambda nu: np.log(density(nu) / mass(nu, ENTRY, 8)),
    ),
    "rounded and truncated": (
        lambda nu: mrf.CellDensity(
            "y", nu, CELLS, rounding=1, truncated=(2, None), observed=[2, 4]
        ),
        lambda nu: np.log(mass(nu, [2, 3.5], [2.5, 4.5]) / mass(nu, 2, INF)),
    ),
    "intervals": (
        lambda nu: mrf.CellIntervals("y", nu, CELLS, weights=WEIGHTS, observed=ENDS),
        lambda nu: WEIGHTS * np.log(intervals(nu)),
    ),
}


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_posterior_and_pointwise_log_likelihood(name):
    build, pointwise = LIKELIHOODS[name]
    with pm.Model() as model:
        build(cases.field("infinite cells"))
        idata = pm.sample(4000, tune=300, chains=1, random_seed=1, quiet=True)
        few = idata.isel(draw=slice(5))
        logs = pm.compute_log_likelihood(few, progressbar=False, compile_kwargs=INTERPRETED)
    assert foreign_terms(model) == []
    draws = idata.posterior["nu"].values[0]
    found = logs.log_likelihood["y"].values.reshape(5, -1)
    np.testing.assert_allclose(found, pointwise(draws[:5]), atol=1e-5)
    exact = cases.exact_prior("infinite cells").posterior(lambda nu: pointwise(nu).sum(axis=-1))
    assert_matches(draws, exact)


def test_several_likelihoods_add_up():
    names = ["brackets", "poisson", "mean", "intervals"]
    with pm.Model() as model:
        nu = cases.field("gaussian infinite cells")
        for name in names:
            with pm.Model(name):
                LIKELIHOODS[name][0](nu)
    exact = cases.exact_prior("gaussian infinite cells").posterior(
        lambda nu: sum(LIKELIHOODS[name][1](nu).sum(axis=-1) for name in names)
    )
    assert_matches(sample(model)["nu"], exact)


@pytest.mark.parametrize(
    ("distribution", "weights", "total"),
    [
        (lambda: mrf.CellCounts.dist(NU, n=10**6, exposure=EXPOSURE), EXPOSURE * np.exp(NU), 1e6),
        (
            lambda: mrf.BracketCounts.dist(NU, CELLS, BRACKETS, n=10**6),
            in_brackets(np.exp(NU)),
            1e6,
        ),
        (lambda: mrf.PoissonCounts.dist(NU + 12, CELLS, BRACKETS), in_brackets(np.exp(NU + 12)), 0),
    ],
    ids=["cells", "brackets", "poisson"],
)
def test_drawn_counts_have_the_right_means(distribution, weights, total):
    expected = weights * total / weights.sum() if total else weights
    drawn = pm.draw(distribution(), random_seed=1, **INTERPRETED)
    assert np.all(abs(drawn - expected) <= Z_LIMIT * np.sqrt(expected))


def test_a_drawn_mean_is_normal_about_the_true_one():
    drawn = pm.draw(
        mrf.CellMean.dist(NU, CELLS, sigma=0.3, size=3000), random_seed=1, **INTERPRETED
    )
    assert_follows(drawn, stats.norm(softmax(NU) @ MEANS, 0.3))


def draw_values(**options):
    values = mrf.CellDensity.dist(NU, CELLS, size=20_000, **options)
    return pm.draw(values, random_seed=1, **INTERPRETED)


@pytest.mark.parametrize(
    "limits", [(-INF, INF), (1.2, 3.5), (-2, 0), (5, INF), (-INF, 2), (2, 2.5)]
)
def test_drawn_values_follow_the_truncated_density(limits):
    ranks = mass(NU, limits[0], draw_values(truncated=limits)) / mass(NU, *limits)
    assert np.all((ranks >= 0) & (ranks <= 1))
    assert_follows(ranks, stats.uniform())


def test_drawn_values_are_rounded_and_censored_as_recorded():
    values, counts = np.unique(draw_values(rounding=1, censored=(0, 5)), return_counts=True)
    np.testing.assert_array_equal(values, np.arange(6))
    cuts = np.array([-INF, 0.5, 1.5, 2.5, 3.5, 4.5, INF])
    assert stats.chisquare(counts, counts.sum() * mass(NU, cuts[:-1], cuts[1:])).pvalue > 1e-5


def test_records_with_limits_between_multiples_have_probabilities_that_add_up():
    records = mrf.CellDensity.dist(NU, CELLS, rounding=1, censored=(2.3, 4.7))
    logs = pm.logp(records, np.array([2.3, 3, 4, 4.7, 2, 5])).eval(**INTERPRETED)
    cuts = np.array([-INF, 2.5, 3.5, 4.5, INF])
    np.testing.assert_allclose(np.exp(logs), [*mass(NU, cuts[:-1], cuts[1:]), 0, 0])


@pytest.mark.parametrize("name", ["poisson brackets", "truncated", "intervals"])
def test_posterior_predictive_has_the_shape_of_the_data(name):
    with pm.Model():
        LIKELIHOODS[name][0](cases.field("infinite cells"))
        idata = pm.sample(20, tune=20, chains=1, random_seed=1, quiet=True)
        pm.sample_posterior_predictive(
            idata, extend_inferencedata=True, random_seed=1, progressbar=False
        )
    drawn = idata.posterior_predictive["y"].values[0]
    assert drawn.shape == (20, *idata.observed_data["y"].shape)
    assert np.isfinite(drawn).all()
    assert len(np.unique(drawn, axis=0)) > 10


@pytest.mark.parametrize(("closed", "cell"), [("right", [0, 0, 3]), ("left", [0, 1, 3])])
def test_a_value_on_an_edge_goes_to_the_cell_that_owns_it(closed, cell):
    cells, x = cases.partition(closed=closed), np.array([1.0, 1.5, 6.5])
    logs = pm.logp(mrf.CellDensity.dist(NU[:4], cells), x).eval(**INTERPRETED)
    np.testing.assert_allclose(logs, np.log(softmax(NU[:4]) / cells.widths)[cell])
    with pm.Model() as model:
        mrf.CellDensity("y", mrf.MRFLogIntensity("nu", cells, gamma=1), cells, observed=x)
        (evidence,) = (
            mrf.SegmentRescaleMetropolis().plans[0].fields[0].evidence(model.initial_point())
        )
    np.testing.assert_array_equal(evidence.counts, np.bincount(cell))


@pytest.mark.parametrize("nu", [[0, -60.0, -61, -62, -63], [-63, -60.0, -61, -62, 0]])
def test_an_interval_far_into_either_tail_keeps_its_digits(nu):
    found = pm.logp(mrf.CellIntervals.dist(np.array(nu), CELLS), np.array([1.0, 4.0]))
    assert found.eval(**INTERPRETED) == pytest.approx(np.log(softmax(nu)[1:4].sum()))
