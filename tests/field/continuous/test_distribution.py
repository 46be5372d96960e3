from types import SimpleNamespace

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest

import pymc_mrf as mrf
from tests.checks import INTERPRETED, assert_follows
from tests.field.continuous.cases import (
    AS_WRITTEN,
    PARTITIONS,
    Reference,
    central_differences,
    fields,
)

CELLS = PARTITIONS["tails"]
NU = fields(CELLS)[2]
Z = np.linspace(-3.3, 3.3, 23)
P = np.array([0.001, 0.04, 0.3, 0.5, 0.77, 0.99])


@pytest.mark.parametrize("identify", ["mean", "median"])
@pytest.mark.parametrize("cells", PARTITIONS.values(), ids=PARTITIONS)
def test_density_probabilities_and_quantiles_match_brute_force(cells, identify):
    nu = pt.vector("nu", shape=(len(cells),))
    dist = mrf.FieldDistribution.dist(nu, cells, loc=3, scale=2, identify=identify)
    outputs = [pt.exp(f(dist, 3 + 2 * Z)) for f in (pm.logp, pm.logcdf, pm.logccdf)]
    function = pytensor.function([nu], [*outputs, pm.icdf(dist, P)], **AS_WRITTEN)
    for field in fields(cells):
        exact = Reference(field, cells, identify)
        wanted = exact.pdf(Z) / 2, exact.cdf(Z), 1 - exact.cdf(Z), 3 + 2 * exact.ppf(P)
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(np.hstack(function(field)), np.hstack(wanted), atol=2e-6)


def test_far_tails_keep_their_digits_and_the_limits_are_right():
    dist, far = mrf.FieldDistribution.dist(NU, CELLS), np.array([3000.0, 3001.0])
    outputs = [f(dist, x) for f, x in ((pm.logp, far), (pm.logccdf, far), (pm.logp, -far))]
    outputs += [pm.logcdf(dist, -far), pm.logcdf(dist, [-np.inf, np.inf]), pm.icdf(dist, [0, 1])]
    with np.errstate(all="ignore"):
        right, above, left, below, *limits = pytensor.function([], outputs, **AS_WRITTEN)()
    for density, mass in ((right, above), (left, below)):
        np.testing.assert_allclose(mass, density - np.log(density[0] - density[1]), rtol=1e-12)
    np.testing.assert_array_equal(limits, [[-np.inf, 0], [-np.inf, np.inf]])


@pytest.mark.parametrize("identify", ["mean", "median"])
def test_gradients_match_differences_under_censoring_and_truncation(identify):
    x = pt.vector("x", shape=(len(CELLS) + 3,))
    dist = mrf.FieldDistribution.dist(x[3:], CELLS, loc=x[0], scale=x[1], identify=identify)
    censored = pm.Censored.dist(dist, [-1, -np.inf, -6], [np.inf, 0.5, 9])
    total = pm.logp(dist, x[2] + Z).sum() + pm.logp(censored, [-1, 0.5, 9]).sum()
    total += pm.logp(pm.Truncated.dist(dist, -0.5, 2), 0.3)
    function = pytensor.function([x], [total, pt.grad(total, x)], **AS_WRITTEN)
    for field in fields(CELLS)[1:3]:
        point = np.append([0.2, 1.3, 0.1], field)
        with np.errstate(all="ignore"):
            slopes = central_differences(lambda at: function(at)[0], point)
            np.testing.assert_allclose(function(point)[1], slopes, atol=1e-5)


def test_censored_and_truncated_forms_have_the_right_density_and_draws():
    exact, dist = Reference(NU, CELLS, "mean"), mrf.FieldDistribution.dist(NU, CELLS)
    censored, truncated = pm.Censored.dist(dist, -1, 0.5), pm.Truncated.dist(dist, -1, 0.5)
    values, (low, high) = np.array([-1, 0.2, 0.5]), exact.cdf([-1, 0.5])
    logs = pt.stack([pm.logp(censored, values), pm.logp(truncated, values)]).eval(**AS_WRITTEN)
    wanted = [[low, exact.pdf(0.2), 1 - high], exact.pdf(values) / (high - low)]
    np.testing.assert_allclose(np.exp(logs), wanted, atol=1e-6)
    many = [
        mrf.FieldDistribution.dist(NU, CELLS, loc=np.zeros(5000)),
        pm.Truncated.dist(dist, -1, 0.5, size=5000),
        pm.Censored.dist(dist, -1, 0.5, size=5000),
    ]
    plain, within, clipped = pm.draw(many, random_seed=1, **INTERPRETED)
    assert_follows(plain, exact)
    assert_follows(within, SimpleNamespace(cdf=lambda z: (exact.cdf(z) - low) / (high - low)))
    assert abs(np.mean(clipped == -1) - low) < 5 * np.sqrt(low * (1 - low) / 5000)


@pytest.mark.parametrize("shape", [mrf.LogConcave(), mrf.Unimodal(), mrf.Decreasing()], ids=repr)
def test_the_density_keeps_the_constraints_of_the_field_tails_included(shape):
    cells = PARTITIONS["one tail" if shape == mrf.Decreasing() else "tails"]
    nu, z = pt.vector("nu", shape=(len(cells),)), np.linspace(-8, 8, 801)
    log_density = pm.logp(mrf.FieldDistribution.dist(nu, cells), z)
    function = pytensor.function([nu], log_density, **AS_WRITTEN)
    prior = mrf.MRFLogIntensity.dist(cells, gamma=1, constraints=shape, size=30)
    for field in pm.draw(prior, random_seed=1, **AS_WRITTEN):
        heights = function(field)
        rises = np.diff(heights[np.isfinite(heights)])
        assert not np.any(rises[np.argmax(rises < -1e-9) :] > 1e-9)
        assert shape != mrf.LogConcave() or np.diff(rises).max() < 1e-9
        assert shape != mrf.Decreasing() or rises.max() < 1e-9


def test_any_form_of_input_gives_the_same_density():
    forms = [[1, 2], np.float32([1, 2]), pd.Series([1, 2], index=[7, 3]), [pt.as_tensor(1), 2]]
    logs = [pm.logp(mrf.FieldDistribution.dist(NU, CELLS, loc=v, scale=v), 0) for v in forms]
    assert np.ptp(pt.stack(logs).eval(**AS_WRITTEN), axis=0).max() == 0


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((NU, CELLS), {"scale": [1, 0]}, "1 of 2 values of scale are zero or negative"),
        ((NU, CELLS), {"loc": [1, np.nan]}, "values of loc are missing"),
        ((NU, CELLS), {"identify": "mode"}, "got 'mode'"),
        ((NU,), {}, "Pass cells"),
        ((NU[1:], CELLS), {}, "one value for each of the 8 cells"),
        ((np.array([NU, NU]), CELLS), {}, r"pass nu\[i\]"),
        (([0, 0], mrf.Partition([0, 1, np.inf])), {}, "2 or more finite cells"),
    ],
)
def test_bad_arguments_are_refused(arguments, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mrf.FieldDistribution.dist(*arguments, **options)
