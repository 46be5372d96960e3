import numpy as np

from pymc_mrf.mcmc.compiled import exp


def test_exp_keeps_13_digits():
    x = np.linspace(-699, 699, 5001)
    np.testing.assert_allclose([exp(value) for value in x], np.exp(x), rtol=2e-13)


def test_exp_beyond_its_range():
    assert exp(-800.0) == exp(-np.inf) == 0
    assert exp(800.0) == exp(np.inf) == exp(700.0)
