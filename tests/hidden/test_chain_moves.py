from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import gammaln

from pymc_mrf.hidden.chain_step import new_chain
from pymc_mrf.hidden.moves import chain_gibbs, chain_jumps
from pymc_mrf.hidden.moves.chain_state import Series, Values, load, refilter, store
from pymc_mrf.mcmc.compiled import pack
from tests.invariance import assert_calibrated, assert_invariant

CAP, STICKINESS, ROUNDING = 4, 1.5, 1.5
EXPOSURE = np.array([1, 1, 0, 1, 1, 1, 1, 1.0])
PRIORS = {"poisson": [2, 0.5], "normal": [1, 2, 3, 1.5], "rounded": [1, 2, 3, 1.5]}


def stationary(matrix):
    return np.linalg.matrix_power(matrix, 2**14)[0]


def build(series, is_fixed, prior, cap=CAP):
    path = np.zeros(series.row.size, np.int8)
    values = Values(np.ones(1, int), np.ones((cap, cap)), np.ones(cap), np.ones(cap), path)
    chain = new_chain(series, values, is_fixed, np.array(prior, float), np.random.default_rng(2))
    return chain, pack(chain)


def exposure(kind):
    return EXPOSURE * (np.linspace(0.5, 2, 8) if kind == "poisson" else 1)


def small_chain(kind, is_fixed=False):
    rounding = ROUNDING * (kind == "rounded")
    series = Series(
        kind != "poisson", rounding, np.zeros(8), exposure(kind), np.ones(8), np.arange(8)
    )
    return build(series, is_fixed, [STICKINESS, *PRIORS[kind]])


@cache
def simulations(kind, count=3000):
    """Return draws of the variables from the prior, and of the data from them."""
    rng, (a, b, *rest), rows = np.random.default_rng(1), PRIORS[kind], []
    for k in rng.integers(1, CAP + 1, count):
        matrix = rng.gamma(1 + STICKINESS * np.eye(k))
        matrix /= matrix.sum(axis=1, keepdims=True)
        path, chances = [], stationary(matrix)
        for u in rng.random(8):
            path.append(chances.cumsum().searchsorted(u))
            chances = matrix[path[-1]]
        if kind == "poisson":
            level, sigmas = np.sort(rng.gamma(a, 1 / b, k)), np.ones(k)
            data = rng.poisson(level[path] * exposure(kind))
        else:
            level, sigmas = np.sort(rng.normal(a, b, k)), rng.gamma(rest[0], 1 / rest[1], k) ** -0.5
            data = rng.normal(level[path], sigmas[path])
            data = ROUNDING * np.round(data / ROUNDING) if kind == "rounded" else data
        rows.append(((matrix, level, sigmas, path), data))
    return rows


def put(chain, handle, variables, data):
    values, k = chain.values, len(variables[1])
    values.transition[:k, :k], values.level[:k], values.sigmas[:k], values.path[:] = variables
    values.k[0], chain.series.value[:] = k, data
    load(handle)
    refilter(handle)


def quantities(chain, handle):
    (k,), matrix, level, sigmas, path = chain.values
    refilter(handle)
    by_state = level[0], level[k - 1], sigmas[0], matrix[0, 0], matrix[k - 1, 0]
    along = level[path[0]], sigmas[path[3]], matrix[path[0], path[1]], matrix[path[2], path[3]]
    time = chain.current.stationary[:k]
    return k, *by_state, *along, time.min(), time[path[0]], chain.log_likelihood[0]


@cache
def starts(kind):
    (chain, handle), rows = small_chain(kind), []
    for variables, data in simulations(kind):
        put(chain, handle, variables, data)
        rows.append(quantities(chain, handle))
    return np.array(rows)


MOVES = {
    "split": lambda handle: chain_jumps.jump(handle, chain_jumps.SPLIT),
    "birth": lambda handle: chain_jumps.jump(handle, chain_jumps.BIRTH),
    "gibbs": lambda handle: chain_gibbs.advance(handle, 4),
}


@pytest.mark.parametrize(
    ("kind", "move", "is_fixed"),
    [
        *product(PRIORS, ["split", "birth"], [False]),
        *product(["normal"], ["split", "birth"], [True]),
        *product(PRIORS, ["gibbs"], [True]),
    ],
)
def test_each_move_keeps_the_posterior(kind, move, is_fixed):
    (chain, handle), after = small_chain(kind, is_fixed), []
    for variables, data in simulations(kind):
        put(chain, handle, variables, data)
        for _ in range({"split": 40, "birth": 10, "gibbs": 2}[move]):
            MOVES[move](handle)
        if move != "gibbs":
            chain_gibbs.draw_path(handle)
            store(handle)
        after.append(quantities(chain, handle))
    assert_invariant(starts(kind), np.array(after))


@pytest.mark.parametrize("kind", PRIORS)
def test_calibration_from_one_state(kind):
    (chain, handle), draws = small_chain(kind), []
    for _, data in simulations(kind)[:400]:
        put(chain, handle, (1, [1], 1, 0), data)
        chain_gibbs.advance(handle, 50)
        for _ in range(9):
            chain_gibbs.advance(handle, 15)
            draws.append(quantities(chain, handle))
    assert_calibrated(starts(kind)[:400], np.reshape(draws, (400, 9, -1)), chain.rng)


@pytest.mark.parametrize("k", [1, 2, 3, 4, 5])
def test_the_forward_algorithm_sums_over_every_path(k):
    rng, counts = np.random.default_rng(k), np.array([3, 0, 9, 3, 4])
    matrix, rates = rng.dirichlet(np.ones(k), k), np.sort(rng.gamma(2, 2, k))
    paths = np.array([*product(range(k), repeat=5)])
    chances = stationary(matrix)[paths[:, 0]] * matrix[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    expected = np.log(chances @ stats.poisson(rates[paths]).pmf(counts).prod(axis=1))
    assert log_likelihood(counts, matrix, rates) == pytest.approx(expected)


@pytest.mark.parametrize("k", [2, 3])
def test_a_long_series_does_not_underflow(k):
    counts, rates = np.tile([0, 2000], 3000), [1e-3, 2000, 9000][:k]
    expected = stats.poisson(rates[:2]).logpmf([0, 2000]).sum() * 3000 + np.log(0.01) * 5999
    found = log_likelihood(counts, 0.01 + (1 - 0.01 * k) * np.eye(k), rates)
    assert found == pytest.approx(expected - np.log(k))


def log_likelihood(counts, matrix, rates):
    series = Series.of(False, 0.0, counts, np.ones(counts.size))
    chain, handle = build(series, True, [0, 1, 1], len(rates))
    put(chain, handle, (matrix, rates, 1, 0), series.value)
    return chain.log_likelihood[0] - gammaln(counts + 1).sum()


@pytest.mark.real_data
def test_earthquake_log_likelihood(data_folder):
    """At the maximum that Zucchini and MacDonald give for a stationary chain."""
    counts = pd.read_csv(data_folder / "earthquakes.csv")["count"].to_numpy()
    matrix = [
        [0.9546243, 0.0244426, 0.0209331],
        [0.0497668, 0.8993673, 0.0508659],
        [0, 0.1966420, 0.8033580],
    ]
    found = log_likelihood(counts, matrix, [13.146, 19.721, 29.714])
    assert found == pytest.approx(-329.4603, abs=1e-4)
