import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from pymc_mrf.fit.diagnostics import worst_rhat_and_ess


@pytest.mark.parametrize("memory", [-0.5, 0, 0.6, 0.95])
@pytest.mark.parametrize("record", [np.exp, np.round])
def test_the_figures_are_those_of_arviz(rng, memory, record):
    draws = record(lfilter([1], [1, -memory], rng.normal(size=(4, 1001, 3)), axis=1))
    rhat, ess = worst_rhat_and_ess(draws)
    assert rhat == pytest.approx(array_stats.rhat(draws, chain_axis=0, draw_axis=1).max())
    assert ess == pytest.approx(array_stats.ess(draws, chain_axis=0, draw_axis=1).min(), rel=0.01)


def converged(*series):
    rhat, ess = worst_rhat_and_ess(np.dstack(series))
    return rhat <= 1.01 and ess >= 400


@pytest.mark.parametrize("chains", [1, 4])
def test_a_constant_series_passes(rng, chains):
    constant, shape = np.full((chains, 2000), 3), (chains, 2000)
    alternating = np.resize([0, 1, 1, 0], shape)
    assert converged(constant)
    assert converged(constant, alternating, rng.normal(size=(*shape, 2)))


@pytest.mark.parametrize("fault", ["stuck apart", "wider", "missing"])
def test_chains_that_disagree_fail(rng, fault):
    series = rng.normal(size=(4, 1000))
    if fault == "stuck apart":
        series[:] = [[2], [2], [2], [3]]
    else:
        series[0] *= 3 if fault == "wider" else np.nan
    assert not converged(series)
