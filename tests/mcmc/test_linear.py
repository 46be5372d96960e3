import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from pymc_mrf.mcmc.linear import LinearReader, NotLinearError
from tests.checks import INTERPRETED, evaluator

RNG = np.random.default_rng(0)
X, INDEX, SIZES = RNG.normal(size=(5, 3)), np.array([0, 3, 3, 1, 2]), np.arange(1.0, 6)

with pm.Model() as MODEL:
    effect, slope = pm.Normal("effect", shape=4), pm.Normal("slope", shape=3)
    intercept, sigma, other = pm.Normal("intercept"), pm.HalfNormal("sigma"), pm.Normal("other")
LATENTS = {effect: (4,), slope: (3,), intercept: ()}
POINT = {name: RNG.normal(size=value.shape) for name, value in MODEL.initial_point().items()}

LINEAR = [
    intercept + X @ slope + effect[INDEX],
    pt.dot(slope, X.T) - other * SIZES,
    (X * slope).sum(axis=-1) / sigma + sigma**2,
    sigma * (pt.sqrt(sigma) * effect[INDEX] - SIZES * intercept) / SIZES,
    -effect.reshape((2, 2)).T[None] + slope[:, None, None],
    effect[1:3].sum(),
    pt.log(sigma * SIZES * pt.exp(effect)[INDEX] / pt.exp(intercept)),
]


def reader():
    found = LinearReader(MODEL, LATENTS, [sigma], INTERPRETED)
    found.point = POINT
    return found


def value_of(expression):
    return evaluator(MODEL, MODEL.replace_rvs_by_values([expression])[0])(**POINT)


@pytest.mark.parametrize("expression", LINEAR)
def test_a_form_has_the_value_of_its_expression(expression):
    found = reader()
    form = found.form(expression)
    scalars = np.array([value_of(scalar) for scalar in found.scalars])
    x = np.hstack([*(POINT[rv.name] for rv in LATENTS), 1])
    total = sum(scalars[list(key)].prod() * (part @ x) for key, part in form.parts.items())
    np.testing.assert_allclose(total.reshape(form.shape), value_of(expression))


@pytest.mark.parametrize(
    "expression",
    [
        effect**2,
        intercept * effect,
        1 / effect,
        pt.exp(sigma * X) * slope,
        pt.special.softmax(effect),
    ],
)
def test_other_expressions_are_refused(expression):
    with pytest.raises(NotLinearError):
        reader().form(expression)


def test_it_names_the_variables_that_it_read():
    found = reader()
    found.form(LINEAR[1])
    assert found.names == {"other"}
