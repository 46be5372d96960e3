"""Plain forms take the compiled path, look-alikes do not, and either way no term is lost."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.distributions import transforms
from pytensor.tensor.special import softmax
from scipy import special, stats

import pymc_mrf as mrf
from pymc_mrf.field.moves.target import measure_outcomes
from pymc_mrf.mcmc.compiled import pack
from tests.checks import INTERPRETED, assert_matches, evaluator, foreign_terms, sample
from tests.field import cases
from tests.field.cases import CELLS, COUNTS

E, N, TWO = np.array([0.5, 1.0, 2.0, 3.0]), COUNTS.sum(), np.array([COUNTS, COUNTS[::-1]])


def poisson(mean, observed=COUNTS):
    return lambda nu: pm.Poisson("y", mean(nu), observed=observed)


def multinomial(p, observed=COUNTS):
    return lambda nu: pm.Multinomial("y", observed.sum(axis=-1), p(nu), observed=observed)


def normalised(weights):
    return weights / weights.sum(axis=-1, keepdims=True)


PLAIN = {
    "poisson": poisson(pt.exp),
    "exposure": poisson(lambda nu: 3 * pt.exp(nu) * E),
    "divided": poisson(lambda nu: pt.exp(nu) / 3),
    "offsets": poisson(lambda nu: pt.exp(1 + nu - np.log(E))),
    "named": poisson(lambda nu: pm.Deterministic("rate", pt.exp(nu))),
    "data": poisson(lambda nu: pm.Data("e", E) * pt.exp(nu)),
    "indexed": poisson(lambda nu: pt.exp(nu[[0, 0, 3, 1]])),
    "sliced": poisson(lambda nu: pt.exp(nu[1:]), COUNTS[1:]),
    "one cell": poisson(lambda nu: pt.exp(nu[2])),
    "replicated": poisson(pt.exp, TWO),
    "softmax": multinomial(pm.math.softmax),
    "tilted": multinomial(lambda nu: softmax(nu + E)),
    "normalised": multinomial(lambda nu: normalised(E * pt.exp(nu))),
    "spelt out": multinomial(lambda nu: pt.exp(nu) / pt.exp(nu).sum()),
    "two samples": multinomial(softmax, TWO),
}
OUTCOMES = {
    "reciprocal": poisson(lambda nu: E / pt.exp(nu)),
    "negated": poisson(lambda nu: pt.exp(1 - nu)),
    "doubled": poisson(lambda nu: pt.exp(nu + nu)),
    "scaled": poisson(lambda nu: pt.exp(2 * nu)),
    "squared": poisson(lambda nu: pt.exp(nu) * pt.exp(nu)),
    "normal": lambda nu: pm.Normal("y", nu, observed=COUNTS),
}
LOOK_ALIKES = {
    "background": poisson(lambda nu: pt.exp(nu) + 1),
    "fixed total": poisson(lambda nu: N * softmax(nu)),
    "cumulative": poisson(lambda nu: pt.exp(nu.cumsum())),
    "tempered": multinomial(lambda nu: softmax(nu / 2)),
    "reversed": multinomial(lambda nu: softmax(nu[::-1])),
    "subset": multinomial(lambda nu: softmax(nu[1:]), COUNTS[1:]),
    "contaminated": multinomial(lambda nu: normalised(pt.exp(nu) + 1)),
    "potential": lambda nu: pm.Potential("y", nu @ COUNTS),
}
PLAIN_BATCHES = {
    "rows": multinomial(lambda nu: softmax(nu, axis=-1), np.tile(TWO, (2, 1))),
    "one row": multinomial(lambda nu: softmax(nu[1])),
    "chosen rows": multinomial(lambda nu: softmax(nu[[3, 0]], axis=-1), TWO),
    "column": poisson(lambda nu: pt.exp(nu[:, 1])),
    "pairs": poisson(lambda nu: pt.exp(nu[[0, 1, 1, 3], [2, 2, 0, 1]])),
    "values": lambda nu: mrf.CellDensity("y", nu[2], CELLS, observed=[1.2, 5]),
    "means": lambda nu: mrf.CellMean("y", nu, CELLS, sigma=E, observed=E + 2),
    "brackets": lambda nu: mrf.PoissonCounts("y", nu[:2], CELLS, [1, 2, 7], observed=TWO[:, :2]),
}
LOOK_ALIKE_BATCHES = {
    "column": multinomial(lambda nu: softmax(nu[:, 1])),
    "diagonal": multinomial(lambda nu: softmax(nu[np.arange(4), np.arange(4)])),
    "transposed": multinomial(lambda nu: softmax(nu.T, axis=-1), np.tile(TWO, (2, 1))),
    "other axis": multinomial(lambda nu: normalised(softmax(nu, axis=0)), np.tile(TWO, (2, 1))),
}


def build(likelihood, shape):
    with pm.Model() as model:
        likelihood(cases.field(shape=shape))
    return model


def evidence_at(evidence, nu):
    """Return the log likelihood that the arrays stand for."""
    total = evidence.counts @ nu - evidence.exposure @ np.exp(nu)
    for first, bounds, weights, counts in evidence.sums:
        for i, row in enumerate(np.split(weights, bounds[1:])[:-1]):
            total += counts[i] * np.log(row @ np.exp(nu[first[i] : first[i] + row.size]))
    for values, mean, sd in evidence.means:
        total += stats.norm.logpdf(mean, special.softmax(nu) @ values, sd)
    return total + measure_outcomes(pack(evidence.outcomes), nu)


def each(single, batches):
    pairs = [(single, (4,)), (batches, (4, 4))]
    return [pytest.param(f, shape, id=name) for forms, shape in pairs for name, f in forms.items()]


@pytest.mark.parametrize(("likelihood", "shape"), each(PLAIN | OUTCOMES, PLAIN_BATCHES))
def test_plain_forms_reduce_to_arrays_that_equal_their_logp(likelihood, shape):
    model = build(likelihood, shape)
    (field,) = mrf.SegmentRescaleMetropolis(model=model, compile_kwargs=INTERPRETED).plans[0].fields
    assert field.foreign_terms == []
    if field.linear:
        field.linear.bind(model.initial_point())
    arrays, logp = field.evidence(model.initial_point()), evaluator(model, model.observedlogp)
    misses = [
        logp(nu=nu) - sum(map(evidence_at, arrays, nu.reshape(-1, 4)))
        for nu in np.random.default_rng(1).standard_normal((4, *shape))
    ]
    assert np.ptp(misses) < 1e-9


@pytest.mark.parametrize(("likelihood", "shape"), each(LOOK_ALIKES, LOOK_ALIKE_BATCHES))
def test_look_alikes_are_left_to_pytensor(likelihood, shape):
    assert foreign_terms(build(likelihood, shape)) == ["y"]


def overdispersed(nu):
    return stats.nbinom.logpmf(COUNTS, 3, 3 / (3 + 2 * np.exp(nu))).sum(axis=-1)


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("all terms", {}),
        ("log-concave", {}),
        ("normal level", {}),
        ("pinned", {}),
        ("pinned", {"default_transform": None}),
    ],
)
def test_a_foreign_likelihood_is_exact(case, options):
    with pm.Model() as model:
        nu = mrf.MRFLogIntensity("nu", **cases.arguments(case), **options)
        pm.NegativeBinomial("y", mu=2 * pt.exp(nu), alpha=3, observed=COUNTS)
    assert_matches(sample(model)["nu"], cases.exact_posterior(case, overdispersed))


def test_a_potential_with_a_wall_beside_a_known_likelihood_is_exact():
    with cases.counted_model() as model:
        nu = model["nu"]
        pm.Potential("wall", pt.where(nu[0] > nu[2] - 1, -(nu[1] ** 2), -np.inf))
    exact = cases.exact_prior("gamma").posterior(
        lambda nu: (
            cases.multinomial(nu) + np.where(nu[:, 0] > nu[:, 2] - 1, -(nu[:, 1] ** 2), -np.inf)
        )
    )
    assert foreign_terms(model) == ["wall"]
    assert_matches(sample(model, initvals={"nu": np.zeros(4)})["nu"], exact)


def test_a_users_transform_is_respected():
    with pm.Model() as model:
        nu = mrf.MRFLogIntensity(
            "nu", **cases.arguments("gamma"), transform=transforms.ordered, initval=np.arange(4.0)
        )
        mrf.CellCounts("y", nu, observed=COUNTS)
    exact = cases.exact_prior("gamma").posterior(
        lambda nu: np.where((np.diff(nu) > 0).all(axis=-1), cases.multinomial(nu), -np.inf)
    )
    assert_matches(sample(model)["nu"], exact)
