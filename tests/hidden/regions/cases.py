"""A tiny map with every awkward feature, and its three models written out again in NumPy."""

from functools import cache
from itertools import product

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats
from scipy.special import expit, logsumexp, softmax

import pymc_mrf as mrf
from tests.checks import INTERPRETED, Z_LIMIT, effective_size

KINDS = ("potts", "logistic-normal", "grouped-continuous")
# A weighted triangle with a tail, and an island.
EDGES, WEIGHTS = np.array([(0, 1), (1, 2), (0, 2), (2, 3)]), np.array([1.0, 0.5, 1.0, 2.0])
GRAPH = mrf.Graph.from_edges(EDGES, 5, weights=WEIGHTS)
RANGES = np.array([(0, 0), (1, 3), (0, np.inf), (7, 7), (3, 3)])
EXPECTED, X = np.array([2.5, 2.0, 1.0, 2.0, 1.5]), np.array([0.5, 1.5, 1.0, 0.8, 2.0])
K_WEIGHTS, PSI, LEVELS, SLOPE = np.array([0.3, 0.2, 0.2, 0.3]), (0.2, 3.0), (2.0, 1.5), (0.1, 0.4)
CAP = K_WEIGHTS.size


def block(kind, graph=GRAPH, name="", **options):
    if kind == "potts":
        return mrf.PottsField(name, graph, **options)
    return mrf.SpatialMixture(name, graph, kind, **options)


def step_for(kind, model, vars=None, **options):
    step = mrf.PottsClusterStep if kind == "potts" else mrf.SpatialMixtureStep
    return step(vars or model.free_RVs, model=model, compile_kwargs=INTERPRETED, **options)


@cache
def tiny_model(kind, observed=True):
    with pm.Model() as model:
        risks = block(kind, k=K_WEIGHTS, psi=PSI, level_prior=LEVELS)
        slope = pm.Normal("slope", *SLOPE)
        ranges = RANGES if observed else np.full(5, np.nan)
        mrf.RegionCounts("y", risks, EXPECTED * pt.exp(X * slope), observed=ranges)
    return model


def like_weight(colours, edges=EDGES, weights=WEIGHTS):
    return (colours[..., edges[:, 0]] == colours[..., edges[:, 1]]) @ weights


def colourings(k, size):
    return np.array([*product(range(k), repeat=size)])


def exact_theta(k, psi, edges=EDGES, weights=WEIGHTS, size=5):
    like, counts = np.unique(like_weight(colourings(k, size), edges, weights), return_counts=True)
    return logsumexp(np.multiply.outer(psi, like) + np.log(counts), axis=-1)


def field_covariance(kind):
    weights = GRAPH.adjacency.toarray()
    covariance = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights)
    covariance /= stats.gmean(np.diag(covariance)[:4])
    together = np.equal.outer(GRAPH.components, GRAPH.components)
    return covariance + together * (1.5 if kind == "logistic-normal" else 1.0) ** 2


def level_weights(kind, draws):
    """Return the mixture's weights, as (draw, level, region)."""
    k, psi = draws["k"][:, None, None], draws["psi"][:, None, None]
    x, level = psi * draws["fields"], np.arange(CAP)[:, None]
    if kind == "logistic-normal":
        return softmax(np.where(level < k, x, -np.inf), axis=1)
    ends = np.where(
        level < k - 1, np.sqrt(psi**2 + np.pi**2 / 3) * draws["cuts"][..., None], np.inf
    )
    return np.diff(expit(ends - x), axis=1, prepend=0)


def _sort_first(values, counts):
    used = np.arange(CAP) < counts[:, None]
    return np.where(used, np.sort(np.where(used, values, np.inf), axis=1), values)


def prior_draws(kind, size, rng):
    """Return draws, and their log importance weights."""
    k, psi = rng.choice(CAP, size, p=K_WEIGHTS) + 1, rng.uniform(*PSI, size)
    levels = _sort_first(rng.gamma(LEVELS[0], 1 / LEVELS[1], (size, CAP)), k)
    draws = {"k": k, "psi": psi, "levels": levels, "slope": rng.normal(*SLOPE, size)}
    if kind == "potts":
        draws["allocation"] = (k[:, None] * rng.random((size, 5))).astype(int)
        log_weights = psi * like_weight(draws["allocation"]) + 5 * np.log(k)
        for count in range(1, CAP + 1):
            log_weights[k == count] -= exact_theta(count, psi[k == count])
        return draws, log_weights
    shape = size, CAP if kind == "logistic-normal" else 1
    draws["fields"] = rng.multivariate_normal(np.zeros(5), field_covariance(kind), shape)
    if kind == "grouped-continuous":
        draws["cuts"] = _sort_first(rng.standard_normal((size, CAP)), k - 1)
    below = level_weights(kind, draws).cumsum(axis=1)
    draws["allocation"] = np.sum(below < rng.random((size, 1, 5)), axis=1)
    return draws, np.zeros(size)


def risks_of(draws):
    return np.take_along_axis(draws["levels"], draws["allocation"], axis=1)


def log_likelihood(draws):
    mean = EXPECTED * np.exp(np.outer(draws["slope"], X)) * risks_of(draws)
    exact = stats.poisson.logpmf(RANGES[[0, 3, 4], 0], mean[:, [0, 3, 4]]).sum(axis=1)
    return exact + logsumexp(stats.poisson.logpmf([1, 2, 3], mean[:, [1]]), axis=1)


@cache
def exact_draws(kind, observed=True, size=4000):
    """Return independent draws from the posterior, or else the prior, by rejection."""
    rng, batches, ceiling = np.random.default_rng(1), [], None
    while sum(len(batch["k"]) for batch in batches) < size:
        draws, log_weights = prior_draws(kind, 100_000, rng)
        log_weights += log_likelihood(draws) if observed else 0
        # The few weights above this ceiling carry far less than the tests' error.
        ceiling = np.quantile(log_weights, 0.99995) if ceiling is None else ceiling
        kept = rng.random(log_weights.size) < np.exp(log_weights - ceiling)
        batches.append({name: values[kept] for name, values in draws.items()})
    return {name: np.concatenate([b[name] for b in batches])[:size] for name in batches[0]}


def features(draws):
    """Return quantities that see every variable in use, and how they hang together."""
    k, psi, logs = draws["k"], draws["psi"], np.log(risks_of(draws))
    like, levels = like_weight(draws["allocation"]), np.log(draws["levels"])
    last = np.take_along_axis(levels, k[:, None] - 1, axis=1)[:, 0]
    columns = [k, k == 1, k == CAP, psi, psi**2, psi * k, psi * like, like, levels[:, 0], last]
    columns += [draws["slope"], draws["slope"] ** 2, *logs.T, *logs.T**2, log_likelihood(draws)]
    if "fields" in draws:
        first = draws["fields"][:, 0]
        columns += [*first.T, *first.T**2, np.diff(first).T[0] ** 2, first[:, 0] * logs[:, 0]]
    if "cuts" in draws:
        columns += [(k > 1) * draws["cuts"][:, 0], (k > 1) * draws["cuts"][:, 0] ** 2]
    return np.column_stack(columns).astype(float)


def stack(points):
    return {name: np.array([point[name] for point in points]) for name in points[0]}


def run_chain(step, point, draws, seed=1, tune=50):
    step.setup_chain(np.random.default_rng(seed), tune, draws)
    points = []
    for count in range(tune + draws):
        if count == tune:
            step.stop_tuning()
        point, _ = step.step(point)
        points.append(point)
    return stack(points[tune:])


def assert_means(series, wanted, errors=0.0):
    """Check a chain's column means against values known to within `errors`."""
    varying = np.ptp(series, axis=0) > 0
    assert varying.all(), f"columns {np.flatnonzero(~varying)} never moved"
    z = (series.mean(axis=0) - wanted) / np.hypot(
        series.std(axis=0) / effective_size(series) ** 0.5, errors
    )
    assert np.abs(z).max() < Z_LIMIT, f"z = {z.round(1)}"


def assert_like_exact(draws, exact):
    reference = features(exact)
    assert_means(features(draws), reference.mean(axis=0), stats.sem(reference))
