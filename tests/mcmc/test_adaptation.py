import numpy as np
import pytest
from scipy.signal import lfilter

from pymc_mrf.mcmc.adaptation import Warmup, autocorrelation_time


def autoregression(correlation, length):
    noise = np.random.default_rng(0).normal(size=(length, 3))
    return lfilter([1], [1, -correlation], noise, axis=0)


@pytest.mark.parametrize("correlation", [0, 0.5, 0.8])
def test_the_time_of_an_autoregression(correlation):
    time = autocorrelation_time(autoregression(correlation, 50_000))
    assert time == pytest.approx((1 + correlation) / (1 - correlation), rel=0.15)


def test_slow_mixing_buys_more_sweeps_and_no_overshoot():
    slow, fast = Warmup(500, 5000), Warmup(500, 5000)
    for warmup, correlation in ((slow, 0.9), (fast, 0)):
        for probe in autoregression(correlation, 500):
            warmup.advance(probe)
    assert slow.sweeps > 1 and not slow.has_room()
    assert fast.sweeps == 1 and fast.has_room()
