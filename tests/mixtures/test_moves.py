import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from pymc_mrf.mcmc.compiled import pack
from pymc_mrf.mixtures.laws import weights_of
from pymc_mrf.mixtures.moves import births, gibbs, jumps, latent, likelihood, special, splits, sweep
from pymc_mrf.mixtures.moves.state import JUMPS, Atom
from tests.checks import Z_LIMIT, assert_follows
from tests.invariance import assert_invariant
from tests.mixtures import cases
from tests.mixtures.cases import K_WEIGHTS, SIX, Chain


def coordinates(*atoms):
    return np.array([[a.mass, a.mean, np.log(a.sigma)] for a in atoms]).ravel()


def atom_of(z):
    return Atom(z[0], z[1], np.exp(z[2]))


def determinant(function, z):
    steps = 1e-6 * np.eye(z.size)
    return abs(np.linalg.det([(function(z + h) - function(z - h)) / 2e-6 for h in steps]))


def random_splits():
    for z in np.random.default_rng(0).uniform(0.1, 0.9, (20, 6)):
        yield z * [30, 5, 1, 1, 1, 2] - [0, 2, 0.5, 0, 0, 1]


def test_a_split_and_then_a_merge_change_nothing():
    for z in random_splits():
        whole, how = atom_of(z), splits.Division(*z[3:])
        assert_allclose(np.ravel(splits.merge(*splits.split(whole, how))), [*whole, *how])
        first, second = splits.split(whole, how)
        assert_allclose(births.remainder(whole, first), second)


def test_the_jacobians_match_finite_differences():
    for z in random_splits():
        whole, how = atom_of(z), splits.Division(*z[3:])
        found = determinant(
            lambda z: coordinates(*splits.split(atom_of(z), splits.Division(*z[3:]))), z
        )
        assert_allclose(splits.jacobian(whole, how), found, rtol=1e-5)
        bud, rest = splits.split(whole, how)
        found = determinant(lambda z, b=bud: coordinates(births.remainder(atom_of(z), b)), z[:3])
        assert_allclose(births.bud_jacobian(whole, rest), found, rtol=1e-4)


def test_the_branchless_functions_match_scipy():
    x = np.geomspace(1e-300, 1e300, 999)
    assert_allclose([special.log(v) for v in x], np.log(x), rtol=1e-14, atol=1e-14)
    for z in (0.0, 0.3, -2.0, 9.0, -30.0):
        for half in (1e-12, 1e-6, 1e-3, 0.5, 20.0):
            exact = np.diff(stats.norm.sf([abs(z) + half, abs(z) - half]))[0] / (2 * half)
            exact = stats.norm.pdf(z) if half < 1e-5 else exact
            found = special.mean_density(z, half, 3.0) / np.sqrt(2 * np.pi) / np.exp(3)
            assert_allclose(found, exact, rtol=1e-8)


@pytest.mark.parametrize(("z", "half"), [(0.1, 0.3), (-0.8, 2.0), (2.0, 1.0), (-40.0, 0.01)])
def test_a_rounded_value_is_drawn_within_its_interval(z, half):
    chain = Chain(SIX)
    draws = np.array([gibbs.truncated_normal(chain.m, z, half) for _ in range(4000)])
    assert_follows(draws[:, None], stats.truncnorm(z - half, z + half))


def draw_from_the_prior(chain, delta, half):
    """Set the chain to an exact draw of everything, data included."""
    rng, now = chain.rng, chain.now
    rate = rng.gamma(cases.RATE_PRIOR[0]) / cases.RATE_PRIOR[1]
    c = delta or rng.gamma(cases.CONCENTRATION_PRIOR[0]) / cases.CONCENTRATION_PRIOR[1]
    if not chain.is_process:
        now.k[0] = 1 + np.searchsorted(K_WEIGHTS.cumsum(), K_WEIGHTS.sum() * rng.random())
    now.shares[:] = rng.gamma(delta or 1.0, 1 if delta else 1 / c, now.shares.size)
    now.means[:] = rng.normal(cases.LOCATION, cases.SPREAD, now.means.size)
    now.sigmas[:] = np.sqrt(rate / rng.gamma(cases.SHAPE, size=now.means.size))
    label = np.searchsorted(current_weights(chain).cumsum(), rng.random(6))
    x = rng.normal(now.means[label], now.sigmas[label])
    chain.state.centre[:6] = np.round(x / (2 * half)) * 2 * half if half else x
    now.rate[0], now.concentration[0], now.occupied[0] = rate, c, len(set(label))
    chain.adopt(c, rate)


def current_weights(chain):
    return weights_of(chain.now.shares, None if chain.is_process else chain.now.k[0], np)


def quantities(chain):
    now, w, x = chain.now, current_weights(chain), chain.state.centre[:6, None]
    fit = np.log(np.exp(-0.5 * ((x - now.means) / now.sigmas) ** 2) / now.sigmas @ w + 1e-9).sum()
    hyperparameters = np.log(now.rate[0]), np.log(now.concentration[0])
    counts = now.k[0], now.k[0] == 1, now.k[0] == 6, now.occupied[0]
    return *counts, *hyperparameters, fit, w @ w, w[0], w @ np.log(now.sigmas), w @ now.means**2


@pytest.mark.parametrize("kind", ["gibbs", *JUMPS])
@pytest.mark.parametrize("delta", [0.7, None], ids=["finite", "process"])
def test_each_move_alone_keeps_exact_draws_exact(delta, kind):
    half = 0.75 if kind in ("gibbs", "rescale") else 0.0
    chain, changes = Chain(SIX, K_WEIGHTS if delta else None, delta, half), []
    if not half:
        chain.state.odds[:] = np.arange(len(JUMPS) - 1) >= JUMPS.index(kind)
    for _ in range(2500):
        draw_from_the_prior(chain, delta, half)
        before = quantities(chain)
        for _ in range(3 * bool(half)):
            gibbs.renew(chain.m)
            likelihood.refresh(chain.m)
            for _ in range(4 * (kind == "rescale")):
                jumps.rescale(chain.m)
            gibbs.allocate(chain.m)
        sweep.advance(chain.m, chain.v, 3 * (not half), 40)
        changes.append(np.subtract(quantities(chain), before, dtype=float))
    changes = np.array(changes)[:, np.std(changes, axis=0) > 0]
    z = changes.mean(axis=0) / changes.std(axis=0) * np.sqrt(len(changes))
    assert np.abs(z).max() < Z_LIMIT, z.round(1)
    assert changes.shape[1] >= 8
    assert kind == "gibbs" or chain.state.accepted[JUMPS.index(kind)] > 2500


@pytest.mark.parametrize("delta", [0.7, None], ids=["finite", "process"])
def test_jumps_on_badly_pooled_rows_keep_exact_draws_exact(delta):
    """The noise is normal, so that only the pooling is left to correct."""
    chain, pairs = Chain(SIX, K_WEIGHTS if delta else None, delta), []
    noisy = latent.Latent.of(np.zeros(6), chain.state, np.arange(6) // 2)
    noisy.variance[:], handle = np.geomspace(0.1, 2, 6), pack(noisy)

    def with_misfit():
        return *quantities(chain), np.sum((noisy.guess - noisy.value) ** 2 / noisy.variance)

    for _ in range(2000):
        draw_from_the_prior(chain, delta, 0.0)
        noisy.value[:] = chain.state.centre[:6]
        noisy.guess[:] = chain.rng.normal(noisy.value, noisy.variance**0.5)
        before = with_misfit()
        for _ in range(3):
            gibbs.renew(chain.m)
            latent.blur(chain.m, handle)
            latent.jump_and_impute(chain.m, handle, 20)
            noisy.value[:] = noisy.proposal
            latent.sharpen(chain.m, handle)
        sweep.publish(chain.m, chain.v)
        pairs.append((before, with_misfit()))
    assert_invariant(*np.array(pairs, float).swapaxes(0, 1))


def events(labels):
    """Return whether there are 1 to 6 clusters, and whether each pair shares one."""
    first, second = np.triu_indices(6, 1)
    clusters = 1 + (np.diff(np.sort(labels), axis=1) > 0).sum(axis=1)
    return np.hstack([clusters[:, None] == np.arange(1, 7), labels[:, first] == labels[:, second]])


def sampled_labels(chain, draws):
    labels = np.empty((draws, 6), int)
    for row in labels:
        sweep.advance(chain.m, chain.v, 3, 8)
        row[:] = chain.state.label
    return labels[100:]


def assert_matches_enumeration(chain, prior, draws=20_000, slack=0.0):
    every, exact = cases.partitions(6), cases.partition_posterior(prior)
    seen, possible = events(sampled_labels(chain, draws)), events(every)
    cases.assert_frequencies(seen, exact @ possible, slack)
    code = 2 ** np.arange(15)
    cases.assert_frequencies((seen[:, 6:] @ code)[:, None] == possible[:, 6:] @ code, exact, slack)


def test_the_process_mixture_matches_all_203_partitions_of_six_points():
    c = np.linspace(0.005, 15, 1500)
    weights = stats.gamma.pdf(c, cases.CONCENTRATION_PRIOR[0], 0, 1 / cases.CONCENTRATION_PRIOR[1])
    assert len(cases.partitions(6)) == 203
    assert_matches_enumeration(Chain(SIX), lambda sizes: cases.process_prior(sizes, c) @ weights)


def test_the_finite_mixture_matches_them_too():
    def prior(sizes):
        return K_WEIGHTS @ [cases.finite_prior(sizes, k, 0.7) for k in range(1, 7)]

    assert_matches_enumeration(Chain(SIX, K_WEIGHTS, 0.7), prior)


def test_the_process_mixture_is_the_limit_of_the_finite_one():
    possible = events(cases.partitions(6))
    limit = cases.partition_posterior(lambda sizes: cases.process_prior(sizes, 1.5)) @ possible
    gaps = []
    for k in (10, 100, 1000):
        finite = cases.partition_posterior(lambda s, k=k: cases.finite_prior(s, k, 1.5 / k))
        gaps.append(np.abs(finite @ possible - limit).max())
    assert_allclose(np.divide(gaps[:-1], gaps[1:]), 10, rtol=0.15)
    chain = Chain(SIX, np.eye(100)[-1], 1.5 / 100)
    assert_matches_enumeration(chain, lambda s: cases.process_prior(s, 1.5), 10_000, gaps[1])


def test_a_value_far_from_every_atom_joins_the_nearest():
    chain = Chain(np.array([0.0, 1e6]), np.eye(2)[1], 1.0)
    chain.now.means[:] = 5e5, 0
    chain.adopt(1.0, 1.0)
    assert chain.state.label.tolist() == [1, 0]
