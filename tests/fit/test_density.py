import numpy as np
import pymc as pm
import pytest
from numba.core import event
from scipy import stats
from scipy.special import log_softmax

import pymc_mrf as mrf

INF = np.inf
BRACKETS = [0, 10, 25, 50, 100, INF]
UNITS = [(1e-6, 0), (1e6, 1e9)]


def assert_normalised(fit, lower, upper):
    grid = np.linspace(lower, upper, 200_001)
    inside = np.trapezoid(fit.pdf(grid), grid)
    assert inside + fit.cdf(lower) + fit.sf(upper) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(("scale", "shift"), UNITS)
def test_units_do_not_change_the_problem(posed, assert_same, rng, wages, scale, shift):
    def back(x):
        return (x - shift) / scale

    skewed = rng.gamma(2, size=500)
    for x in (rng.normal(size=500), skewed, np.round(4 * skewed), wages[::20] / 500):
        assert_same(posed(x), posed(scale * x + shift), back, 1e-6)
    table, edges = {"counts": [3, 30, 45, 20, 5]}, np.array(BRACKETS)
    moved = posed(brackets=scale * edges + shift, mean=scale * 48 + shift, **table)
    assert_same(posed(brackets=edges, mean=48, **table), moved, back, 1e-6)


def test_units_do_not_change_the_fit(converged, rng):
    x, levels = rng.gamma(2, size=500), [0.05, 0.5, 0.95]
    quantiles = converged(x).draws.ppf(levels)
    # Four standard errors of the difference between two means of 400 effective draws.
    tolerance = 4 * np.sqrt(2 / 400) * quantiles.std(("chain", "draw"))
    for scale, shift in UNITS:
        other = (converged(scale * x + shift).draws.ppf(levels) - shift) / scale
        assert np.all(np.abs((other - quantiles).mean(("chain", "draw"))) < tolerance)


@pytest.mark.parametrize(("truth", "upper"), [(stats.uniform(), 1), (stats.expon(), None)])
def test_a_bound_has_no_dip_and_no_mass_beyond(converged, assert_covers, rng, truth, upper):
    x = np.append(truth.rvs(9998, random_state=rng), [0, 1])
    fit = converged(x, support=(0, upper))
    assert fit.observed.weight.sum() == 10_000
    assert fit.cdf(0) == fit.pdf(-1e-9) == fit.sf(upper or INF) == 0
    assert_covers(fit.draws.pdf([0, 0.01, 0.5, 1]), truth.pdf([0, 0.01, 0.5, 1]))
    assert fit.pdf(0) > 0.9


def test_mostly_equal_values_give_a_finite_fit(converged):
    fit = converged([4.6] * 10 + [5.7, 6.2, 7.4])
    assert np.isfinite(fit.logpdf([0, 4.6, 7.4, 20])).all()
    assert fit.median() == pytest.approx(4.6, abs=0.5)
    assert_normalised(fit, 0, 12)


@pytest.mark.parametrize(("n", "least_ratio"), [(1, 1.7), (5, 100)])
@pytest.mark.parametrize("where", [{"support": (0, 10)}, {"guess": stats.norm(3, 2)}])
def test_equal_values_need_only_a_scale(converged, n, least_ratio, where):
    fit = converged([2.0] * n, **where)
    assert fit.pdf(2.0) > least_ratio * fit.pdf(8.0)


def test_no_data_give_the_prior(converged, rng):
    fit = converged([], cells=np.linspace(0, 1, 21))
    assert fit.observed is None
    assert "this is the prior" in fit.notes[0]
    prior = pm.sample_prior_predictive(1500, model=fit.model, var_names=["nu"], random_seed=0)
    log_p = log_softmax(prior["prior/nu"].values[0], axis=1)
    # The flat guess counts as one value, which rejection sampling can allow for.
    kept = log_p[rng.random(1500) < 20 * np.exp(log_p.mean(axis=1))]
    exact = np.exp(kept[:, :6]).sum(axis=1)
    assert stats.ks_2samp(fit.draws.cdf(0.3).values.ravel()[::10], exact).pvalue > 1e-3


def test_prior_only_keeps_the_cells_and_drops_the_data(converged, posed, rng):
    x = rng.exponential(size=500)
    options = {"support": (0, None), "constraints": mrf.Decreasing()}
    prior = converged(x, prior_only=True, **options)
    np.testing.assert_array_equal(prior.cells.edges, posed(x, **options).canvas.cells.edges)
    assert "binned" not in prior.model.named_vars and prior.observed is None
    assert np.log(prior.draws.median()).std() > 7.5 / np.sqrt(x.size)
    assert np.all(np.diff(prior.draws.pdf(np.linspace(0, 4, 30))) <= 1e-9)


def test_most_prior_draws_decay_towards_the_ends(converged, rng):
    prior = converged(rng.normal(size=2000), prior_only=True)
    assert prior.draws.probability(-3.5, 3.5).quantile(0.1) > 0.9


def test_log_concavity_does_not_pin_a_table_to_the_guess(converged, assert_covers):
    truth, edges = stats.gamma(2), np.array([0, 0.5, 1, 2, 3, 5, INF])
    counts = np.round(300 * np.diff(truth.cdf(edges)))
    fit = converged(brackets=edges, counts=counts, constraints=mrf.LogConcave())
    assert_covers(fit.draws.cdf(edges[1:-1]), truth.cdf(edges[1:-1]))
    # Half the standard error of a share among 300 values.
    assert fit.draws.cdf(2).std() > 0.014


def test_a_guess_alone_is_a_prior_around_it(converged):
    guess = stats.lognorm(0.5, scale=30)
    prior = converged(guess=guess)
    assert prior.support() == (0, INF)
    assert guess.ppf(0.1) < prior.draws.median().median() < guess.ppf(0.9)


@pytest.mark.parametrize(
    ("truth", "support", "extra"),
    [
        (stats.lognorm(2), (0, None), []),
        (stats.lognorm(2), None, []),
        (stats.cauchy(), None, []),
        (stats.norm(), None, [1e9]),
    ],
)
def test_long_tails_leave_the_bulk_resolved(converged, assert_covers, rng, truth, support, extra):
    x = np.append(truth.rvs(1000, random_state=rng), extra)
    fit = converged(x, support=support)
    bulk = truth.ppf([0.1, 0.3, 0.5, 0.7, 0.9])
    assert_covers(fit.draws.cdf(bulk), truth.cdf(bulk))
    assert_covers(fit.draws.pdf(bulk), truth.pdf(bulk))
    assert np.isfinite(fit.logpdf(10 * x.max()))


@pytest.mark.parametrize("edges", [[0, 1, 5, 10, 20], [0, 1, 5, 20]])
def test_flat_data_on_unequal_cells_are_flat(converged, edges):
    fit = converged(np.linspace(0, 20, 2001)[1:], cells=edges)
    np.testing.assert_allclose(fit.pdf([0.5, 3, 7, 15]), 0.05, rtol=0.02)


@pytest.mark.parametrize("top", [5, 0])
def test_brackets_with_empty_ones(converged, assert_covers, top):
    counts = np.array([0, 30, 45, 20, top])
    fit = converged(brackets=BRACKETS, counts=counts)
    assert np.all(fit.pdf([5, 20, 70, 150]) > 0)
    assert_normalised(fit, 0, 500)
    assert_covers(fit.draws.probability(BRACKETS[1:4], BRACKETS[2:5]), counts[1:4] / counts.sum())
    assert any("above 100" in note and "Gini" in note for note in fit.notes)
    assert 0 < fit.draws.gini().mean() < 1


def test_a_sharp_table_does_not_set_its_open_bracket_free(converged):
    # Ten thousand values: 70% gamma(3) and 30% normal(9, 0.8), whose sd is 3.13.
    counts = [575, 1658, 1808, 1289, 1244, 690, 2390, 346]
    fit = converged(brackets=[0, 1, 2, 3, 4, 6, 8, 10, INF], counts=counts)
    assert fit.std() == pytest.approx(3.13, rel=0.2)


def test_brackets_use_a_known_mean(converged):
    table = {"brackets": BRACKETS, "counts": [0, 30, 45, 20, 5]}
    fits = [converged(**table, mean=mean) for mean in (42, 52)]
    np.testing.assert_allclose([fit.mean() for fit in fits], [42, 52], rtol=0.01)
    assert fits[0].draws.gini().mean() < fits[1].draws.gini().mean()


def test_top_coding_is_undone(converged, assert_covers, rng):
    fit = converged(np.minimum(rng.normal(size=2000), 1), censored=(None, 1))
    assert_covers(fit.draws.cdf([-1, 0, 1, 1.5]), stats.norm.cdf([-1, 0, 1, 1.5]))
    assert len(fit.modes()) == 1


def test_truncation_that_differs_by_row_is_undone(converged, assert_covers, rng):
    x, entry = rng.gamma(3, size=6000), np.maximum(rng.uniform(-1, 5, 6000), 0)
    fit = converged(x[x > entry], truncated=(entry[x > entry], None), support=(0, None))
    assert_covers(fit.draws.cdf([1, 2, 3, 5]), stats.gamma(3).cdf([1, 2, 3, 5]))
    assert fit.draws.cdf(2).std() < 0.03


def test_truncation_at_one_limit_fits_the_part_that_is_seen(converged, assert_covers, rng):
    x = rng.normal(size=2000)
    fit = converged(x[x > -0.5], truncated=(-0.5, None))
    beyond = fit.draws.sf([-0.5, 1])
    assert_covers(beyond[..., 1] / beyond[..., 0], stats.norm.sf(1) / stats.norm.sf(-0.5))
    assert "below -0.5" in fit.notes[0]


def test_intervals_from_inspections(converged, assert_covers, rng):
    x, phase = rng.normal(size=500), rng.random(500)
    lower = np.floor(x - phase) + phase
    fit = converged(intervals=(lower, lower + 1))
    assert_covers(fit.draws.cdf([-1, 0, 1]), stats.norm.cdf([-1, 0, 1]))


def test_one_seed_gives_one_result_on_any_number_of_cores(rng):
    x, draws = np.maximum(rng.normal(1, size=200), 0), []
    for cores in (1, 2):
        np.random.seed(cores)
        fit = mrf.fit_density(x, support=(0, None), point_masses=0, cores=cores, random_seed=3)
        draws.append(fit.draws.mean().values)
    np.testing.assert_array_equal(*draws)
    assert not np.array_equal(*draws[0][:2])


def test_a_short_run_warns(rng):
    with pytest.warns(UserWarning, match="may not have converged") as caught:
        fit = mrf.fit_density(rng.normal(size=50), draws=30, tune=50, chains=1, random_seed=0)
    assert caught[0].filename == __file__
    assert dict(fit.draws.mean().sizes) == {"chain": 1, "draw": 30}
    assert "may not have converged" in fit.notes[-1]


def test_a_repeat_call_compiles_nothing(rng):
    mrf.fit_density(rng.normal(size=300), random_seed=0)
    # Seeded data would be in the disk cache after one run.
    unseen = rng.gamma(3, size=1000) * np.random.default_rng().uniform(1, 2)
    unseen[0] += np.random.default_rng().random()
    with event.install_recorder("numba:compile") as recorder:
        mrf.fit_density(unseen, random_seed=0)
    assert not recorder.buffer


def test_a_fit_inside_another_model_leaves_it_alone(rng):
    with pm.Model() as outer:
        mrf.fit_density(rng.normal(size=50), random_seed=0)
    assert not outer.named_vars


def test_a_saved_fit_gives_the_same_answers(converged, rng, tmp_path):
    x = np.round(np.maximum(rng.normal(20, 15, 500), 0))
    fit = converged(x, support=(0, None), point_masses=[0])
    fit.save(tmp_path / "fit.nc")
    loaded = mrf.load(tmp_path / "fit.nc")
    np.testing.assert_array_equal(loaded.cdf([0, 7.3, 90]), fit.cdf([0, 7.3, 90]))
    assert loaded.notes == fit.notes != ()
