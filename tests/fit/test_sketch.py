import numpy as np
import pytest
from scipy import stats

import pymc_mrf as mrf
from pymc_mrf.fit.sketch import sketch


def sketch_of(truth, n=2000):
    values = truth.ppf((np.arange(n) + 0.5) / n)
    return sketch(values, np.ones(n), truth.support(), may_vanish=(True, True))


@pytest.mark.parametrize(
    ("truth", "powers", "kind"),
    [
        (stats.uniform(), (0, 0), "flat"),
        (stats.beta(2, 5), (1, 4), "flat"),
        (stats.expon(), (0, 0), "straight"),
        (stats.gamma(3), (2, 0), "straight"),
        (stats.weibull_max(1), (0, 0), "straight"),
    ],
)
def test_a_simple_shape_is_recognised(truth, powers, kind):
    found = sketch_of(truth)
    np.testing.assert_allclose(found.powers, powers, atol=0.1)
    assert getattr(found, kind) > 0.8


@pytest.mark.parametrize("truth", [stats.norm(), stats.halfnorm(), stats.truncnorm(-1, 1)])
def test_a_curved_density_is_not_taken_for_one(truth):
    found = sketch_of(truth)
    assert not any(found.powers)
    assert found.flat + found.straight < 0.01


def test_the_guess_vanishes_only_where_the_values_and_the_constraints_allow(posed, rng):
    x = rng.beta(2, 2, 1000)

    def vanishes(x, *constraints):
        guess = posed(x, support=(0, 1), constraints=constraints, prior_only=True).canvas.guess
        return list(guess[[0, -1]] < guess.max() / 5)

    assert vanishes(x) == vanishes(x, mrf.Decreasing(lower=0.5)) == [True, True]
    assert not vanishes(np.append(x, 0))[0]
    assert not vanishes(x, mrf.Decreasing())[0]
    assert not vanishes(x, mrf.Increasing())[1]
