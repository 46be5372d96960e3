from functools import cache

import numpy as np
import pytest
from scipy import stats

from pymc_mrf.changepoints.moves import collapsed, heights, plain
from pymc_mrf.changepoints.moves.state import Events, Values, load, store
from pymc_mrf.changepoints.runs import Chain, Prior
from tests.invariance import assert_calibrated, assert_invariant

CAP, END, ROOM = 4, 3.0, 400
CHANCES = stats.poisson(2).pmf(np.arange(CAP + 1)) / stats.poisson(2).cdf(CAP)
EDGES, EXPOSURE = np.array([0, 0.4, 1.5, 1.7, 2.2, END]), np.array([1, 2, 0, 1, 0.5])
# The gamma priors of the heights' shape and rate.
HYPERPRIORS = {"times": (3, 2, 8, 16), "counts": (3, 2, 8, 16), "large counts": (6, 2, 8, 800)}
HYPERPRIORS["one period"] = HYPERPRIORS["large counts"]


def periods(kind):
    return (EDGES[[0, -1]], EXPOSURE[:1]) if kind == "one period" else (EDGES, EXPOSURE)


def means(edges, exposure, k, positions, levels):
    ends = np.r_[0, positions[:k], END]
    overlaps = np.diff(np.clip(edges[:, None], ends[:-1], ends[1:]), axis=0)
    return exposure * (overlaps @ levels[: k + 1])


@cache
def simulations(kind, count=3000):
    """Return draws of the variables from the prior, and of the data from them."""
    rng, (a, b, c, d), rows = np.random.default_rng(1), HYPERPRIORS[kind], []
    for k in rng.choice(CAP + 1, count, p=CHANCES):
        shape, rate = rng.gamma(a) / b, rng.gamma(c) / d
        positions = np.r_[END * np.sort(rng.random(2 * k + 1))[1::2], np.full(CAP - k, END)]
        levels = rng.gamma(shape, 1 / rate, CAP + 1)
        if kind == "times":
            ends = np.r_[0, positions, END]
            sizes = rng.poisson(levels * np.diff(ends))
            data = np.sort(rng.uniform(ends[:-1].repeat(sizes), ends[1:].repeat(sizes)))
        else:
            data = rng.poisson(means(*periods(kind), k, positions, levels))
        rows.append(((k, positions, levels, shape, rate), data))
    return rows


def new_chain(kind, rng):
    edges, exposure = periods(kind)
    events = Events(True, edges, 0 * edges, np.r_[0, np.cumsum(exposure * np.diff(edges))])
    if kind == "times":
        edges = np.r_[0, np.full(ROOM, END)]
        events = Events(False, edges, np.zeros(ROOM + 1), edges)
    values = Values(np.zeros(1, int), np.zeros(CAP), np.ones(CAP + 1), np.ones(1), np.ones(1))
    chain = Chain(events, values, Prior(np.log(CHANCES), np.array(HYPERPRIORS[kind], float)), rng)
    chain.aim(END * rng.beta(2, 5, 50))  # a lopsided proposal must not show
    return chain


def put(chain, variables, data):
    events = chain.steps.events
    if events.binned:
        events.before[1:] = data.cumsum()
    else:
        events.edges[1:] = END
        events.edges[1 : data.size + 1] = data
        events.before[:] = np.minimum(np.arange(ROOM + 1), data.size)
    for array, value in zip(chain.steps.values, variables, strict=True):
        array[:] = value
    chain.steps.rising[0] = chain.steps.rng.random() < 0.5
    load(chain.handle)


def quantities(chain, data):
    (k,), positions, levels, (shape,), (rate,) = chain.steps.values
    gaps = np.diff(positions[:k], prepend=0, append=END)
    if (events := chain.steps.events).binned:
        exposure = np.diff(events.exposure) / np.diff(events.edges)
        expected = means(events.edges, exposure, k, positions, levels)
        fit = data @ np.log(expected + 1e-300) - expected.sum()
    else:
        fit = np.log(levels[positions[:k].searchsorted(data)]).sum() - gaps @ levels[: k + 1]
    contrast = np.ptp(levels[: k + 1]) / levels[: k + 1].sum()
    return k, gaps[0], gaps[-1], gaps.min(), levels[0], levels[k], contrast, shape, rate, fit


def shift_all(handle, chain):
    for j in range(1, chain.steps.k[0] + 1):
        collapsed.shift(handle, j)


COLLAPSED = {
    "jump": lambda handle, _: collapsed.jump(handle),
    "pair": lambda handle, _: collapsed.pair_jump(handle),
    "fork": lambda handle, _: collapsed.fork_or_join(handle),
    "shift": shift_all,
}
WITH_HEIGHTS = {
    "height prior": lambda handle, _: heights.draw_height_prior(handle),
    "plain": lambda handle, _: plain.move(handle, 1.0),
    "short plain": lambda handle, _: plain.move(handle, 0.3),
}


@cache
def starts(kind):
    chain, rows = new_chain(kind, np.random.default_rng(2)), []
    for variables, data in simulations(kind):
        put(chain, variables, data)
        rows.append(quantities(chain, data))
    return np.array(rows)


@pytest.mark.parametrize(
    ("kind", "move"),
    [(kind, move) for kind in HYPERPRIORS for move in COLLAPSED]
    + [("times", move) for move in WITH_HEIGHTS],
)
def test_each_move_keeps_the_posterior(kind, move):
    chain, after = new_chain(kind, np.random.default_rng(2)), []
    apply = (COLLAPSED | WITH_HEIGHTS)[move]
    for variables, data in simulations(kind):
        put(chain, variables, data)
        for _ in range(20):
            apply(chain.handle, chain)
        if move in COLLAPSED:
            heights.draw_heights(chain.handle)
        store(chain.handle)
        after.append(quantities(chain, data))
    assert_invariant(starts(kind), np.array(after))


@pytest.mark.parametrize("kind", HYPERPRIORS)
def test_calibration_from_no_changes(kind):
    rng, draws = np.random.default_rng(3), []
    chain = new_chain(kind, rng)
    for _, data in simulations(kind)[:400]:
        put(chain, (0, END, 1, 1, 1), data)
        collapsed.advance(chain.handle, 100)
        for _ in range(9):
            collapsed.advance(chain.handle, 20)
            draws.append(quantities(chain, data))
    assert_calibrated(starts(kind)[:400], np.reshape(draws, (400, 9, -1)), rng)
